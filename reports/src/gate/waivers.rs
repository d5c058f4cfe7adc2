//! Waivers: someone's dated word that a known breach, or a known gap in the proof, may pass the gate.

use std::collections::HashSet;

use jiff::civil::Date;
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    toml_file::{FileError, TomlFile},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use crate::remark::Remark;

/// Accepts one drill's verdict on one target, in any language. The verdict and the answers do not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub drill: String,
    #[serde(default)]
    pub verdict: Waivable,
    pub target: String,
    pub owner: String,
    pub reason: String,
    /// The last day on which it counts, in UTC.
    #[schemars(with = "String")]
    pub expires: Date,
}

/// The one verdict that a waiver accepts, so that accepting a gap in the proof never accepts a later breach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Waivable {
    #[default]
    Breached,
    Inconclusive,
}

impl From<Waivable> for Verdict {
    fn from(waivable: Waivable) -> Self {
        match waivable {
            Waivable::Breached => Self::Breached,
            Waivable::Inconclusive => Self::Inconclusive,
        }
    }
}

impl Waiver {
    pub fn expired(&self, today: Date) -> bool {
        self.expires < today
    }

    pub(super) fn covers(&self, result: &DrillResult, evidence: &Evidence) -> bool {
        self.drill == result.drill && result.verdict == self.verdict.into() && self.target == evidence.target.name
    }

    /// Who gave it, until when and why.
    pub(super) fn grounds(&self) -> String {
        format!("waived by {} until {}: {}", self.owner, self.expires, self.reason)
    }

    pub(super) fn describe(&self) -> String {
        format!("{} on {}, {}", self.drill, self.target, self.grounds())
    }
}

/// Which waivers were used, and which were not.
pub(super) fn notes(waivers: &[Waiver], evidence: &Evidence, today: Date) -> Vec<Remark> {
    let is_used = |waiver: &&Waiver| evidence.results.iter().any(|result| waiver.covers(result, evidence));
    let (ours, others): (Vec<_>, Vec<_>) = waivers.iter().partition(|it| it.target == evidence.target.name);
    let (used, mut unused): (Vec<_>, Vec<_>) = ours.into_iter().filter(|it| !it.expired(today)).partition(is_used);
    let (breaches, gaps) = used.into_iter().partition(|waiver| waiver.verdict == Waivable::Breached);
    if evidence.selection.shard.is_some() {
        unused.clear();
    }
    let for_others = format!("waiver unused, since this target is {}", evidence.target.name);
    [
        ("breached, but waived", breaches),
        ("inconclusive, but waived", gaps),
        ("waiver unused, since no such verdict was seen", unused),
        (&for_others, others),
    ]
    .into_iter()
    .filter_map(|(summary, waivers)| Remark::of(summary, waivers.into_iter().map(Waiver::describe)))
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
    #[serde(default)]
    verdict: Waivable,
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
        if !seen.insert((drill.clone(), target.clone(), entry.verdict)) {
            return Err(file.error_at(entry.drill.span(), "this drill already has a waiver for this target"));
        }
        let expires = date(entry.expires.get_ref())
            .ok_or_else(|| file.error_at(entry.expires.span(), "expected a day, written as YYYY-MM-DD"))?;
        let (owner, reason) = (filled(&entry.owner)?, filled(&entry.reason)?);
        Ok(Waiver { drill, verdict: entry.verdict, target, owner, reason, expires })
    };
    file.parse::<WaiverFile>()?.waiver.into_iter().map(waiver).collect()
}

/// A day, bare or quoted. A time of day is refused rather than dropped.
fn date(value: &Value) -> Option<Date> {
    let written = value.as_datetime().map(ToString::to_string).or_else(|| value.as_str().map(str::to_owned))?;
    written.parse::<Date>().ok().filter(|date| date.to_string() == written)
}
