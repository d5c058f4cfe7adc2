//! Waivers: someone's dated word that one known breach may pass the gate.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    toml_file::{FileError, TomlFile},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use super::{Finding, Terms};

/// Lets one drill's breach on one target pass the gate, in any language. The verdict and the answers do not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub drill: String,
    pub target: String,
    pub owner: String,
    pub reason: String,
    /// The last day on which it counts, in UTC.
    #[schemars(with = "String")]
    pub expires: Date,
}

impl Waiver {
    pub fn expired(&self, today: Date) -> bool {
        self.expires < today
    }

    /// Who gave it, until when and why.
    pub fn grounds(&self) -> String {
        format!("waived by {} until {}: {}", self.owner, self.expires, self.reason)
    }

    pub(super) fn describe(&self) -> String {
        format!("{} on {}, {}", self.drill, self.target, self.grounds())
    }
}

/// The waivers that count for one target on one day.
pub struct InForce<'a>(HashMap<&'a str, &'a Waiver>);

impl<'a> InForce<'a> {
    pub(super) fn among(waivers: &'a [Waiver], target: &str, today: Date) -> Self {
        let current = waivers.iter().filter(|waiver| waiver.target == target && !waiver.expired(today));
        Self(current.map(|waiver| (waiver.drill.as_str(), waiver)).collect())
    }

    pub(super) fn covers(&self, drill: &str) -> bool {
        self.0.contains_key(drill)
    }

    /// Only a breach can be excused.
    pub fn excusing(&self, result: &DrillResult) -> Option<&'a Waiver> {
        self.0.get(result.drill.as_str()).copied().filter(|_| result.verdict == Verdict::Breached)
    }
}

/// Which waivers were used, and which were not.
pub(super) fn notes(evidence: &Evidence, terms: &Terms) -> Vec<Finding> {
    let breached: HashSet<_> = evidence.with(Verdict::Breached).map(|result| &result.drill).collect();
    let (ours, others): (Vec<_>, Vec<_>) = terms.waivers.iter().partition(|it| it.target == evidence.target.name);
    let (used, mut unused): (Vec<_>, Vec<_>) =
        ours.into_iter().filter(|it| !it.expired(terms.date)).partition(|it| breached.contains(&it.drill));
    if evidence.selection.shard.is_some() {
        unused.clear();
    }
    let for_others = format!("waiver unused, since this target is {}", evidence.target.name);
    [("breached, but waived", used), ("waiver unused, since no such breach was seen", unused), (&for_others, others)]
        .into_iter()
        .filter_map(|(summary, waivers)| Finding::of(summary, waivers.into_iter().map(Waiver::describe)))
        .collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaiverFile {
    #[serde(default)]
    waiver: Vec<Entry>,
}

/// A waiver as it is written, with the places to point at.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    drill: Spanned<String>,
    target: Spanned<String>,
    owner: Spanned<String>,
    reason: Spanned<String>,
    expires: Spanned<Value>,
}

pub fn parse(file: &TomlFile) -> Result<Vec<Waiver>, FileError> {
    let filled = |field: &Spanned<String>| match field.get_ref().trim() {
        "" => Err(file.error_at(field.span(), "this must not be empty")),
        text => Ok(text.to_owned()),
    };
    let mut seen = HashSet::new();
    let waiver = |entry: Entry| {
        let (drill, target) = (filled(&entry.drill)?, filled(&entry.target)?);
        if drill.contains('*') || drill.split_once('/').is_none_or(|(_, name)| name.is_empty()) {
            return Err(file.error_at(entry.drill.span(), "a waiver names one drill in full, as in `family/name`"));
        }
        if !seen.insert((drill.clone(), target.clone())) {
            return Err(file.error_at(entry.drill.span(), "this drill already has a waiver for this target"));
        }
        let expires = date(entry.expires.get_ref())
            .ok_or_else(|| file.error_at(entry.expires.span(), "expected a day, written as YYYY-MM-DD"))?;
        Ok(Waiver { drill, target, owner: filled(&entry.owner)?, reason: filled(&entry.reason)?, expires })
    };
    file.parse::<WaiverFile>()?.waiver.into_iter().map(waiver).collect()
}

/// A day, bare or quoted. A time of day is refused rather than dropped.
fn date(value: &Value) -> Option<Date> {
    let written = value.as_datetime().map(ToString::to_string).or_else(|| value.as_str().map(str::to_owned))?;
    written.parse::<Date>().ok().filter(|date| date.to_string() == written)
}
