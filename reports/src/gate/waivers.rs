//! Waivers: someone's dated word that a known breach, or a known gap in the proof, may pass the gate.

use std::{collections::HashSet, ops::Range};

use jiff::civil::Date;
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    toml_file::{FileError, TomlFile, nearest},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use toml::{Spanned, Value};

use crate::{
    findings::{self, Cause},
    remark::Remark,
};

/// Accepts one drill's verdict, or one finding, on one target, in any language. The verdict and the answers do not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(default)]
    pub verdict: Waivable,
    pub target: String,
    pub owner: String,
    pub reason: String,
    /// The last day on which it counts, in UTC.
    #[schemars(with = "String")]
    pub expires: Date,
}

/// What a waiver names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Drill(String),
    Finding(String),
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
        let is_named = || match &self.subject {
            Subject::Drill(id) => *id == result.drill,
            // A shard lacks the other breaches that decide which finding this one is in, so `merge` has the last word.
            Subject::Finding(id) if evidence.selection.shard.is_some() => findings::could_hold(id, result),
            Subject::Finding(id) => {
                evidence.findings.iter().any(|it| it.id == *id && it.drills.contains(&result.drill))
            }
        };
        result.verdict == self.verdict.into() && self.target == evidence.target.name && is_named()
    }

    /// Who gave it, until when and why.
    pub(super) fn grounds(&self) -> String {
        format!("waived by {} until {}: {}", self.owner, self.expires, self.reason)
    }

    pub(super) fn describe(&self) -> String {
        let (Subject::Drill(id) | Subject::Finding(id)) = &self.subject;
        format!("{id} on {}, {}", self.target, self.grounds())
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
    drill: Option<Spanned<String>>,
    finding: Option<Spanned<String>>,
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
        let ((subject, span), target) = (subject(&entry, file)?, filled(&entry.target)?);
        if !seen.insert((subject.clone(), target.clone(), entry.verdict)) {
            return Err(file.error_at(span, "this already has a waiver for this target"));
        }
        let expires = date(entry.expires.get_ref())
            .ok_or_else(|| file.error_at(entry.expires.span(), "expected a day, written as YYYY-MM-DD"))?;
        let (owner, reason) = (filled(&entry.owner)?, filled(&entry.reason)?);
        Ok(Waiver { subject, verdict: entry.verdict, target, owner, reason, expires })
    };
    file.parse::<WaiverFile>()?.waiver.into_iter().map(waiver).collect()
}

fn subject(entry: &Entry, file: &TomlFile) -> Result<(Subject, Range<usize>), FileError> {
    let (named, is_drill) = match (&entry.drill, &entry.finding) {
        (Some(drill), None) => (drill, true),
        (None, Some(finding)) => (finding, false),
        _ => return Err(file.error_at(entry.target.span(), "a waiver has either `drill` or `finding`")),
    };
    let id = named.get_ref().trim();
    let complaint = match is_drill {
        true if id.contains('*') || id.split_once('/').is_none_or(|(_, name)| name.is_empty()) => {
            "a waiver names one drill in full, as in `family/name`\nhelp: to accept a whole finding, write `finding`"
                .into()
        }
        true => return Ok((Subject::Drill(id.into()), named.span())),
        false if id.parse::<Cause>().is_err() => match nearest(id, Cause::iter().map(Into::into)).first() {
            Some(near) => format!("there is no such finding\nhelp: did you mean `{near}`?"),
            None => "there is no such finding".into(),
        },
        false if entry.verdict != Waivable::Breached => {
            "a finding holds only breaches; name each inconclusive drill".into()
        }
        false => return Ok((Subject::Finding(id.into()), named.span())),
    };
    Err(file.error_at(named.span(), complaint))
}

/// A day, bare or quoted. A time of day is refused rather than dropped.
fn date(value: &Value) -> Option<Date> {
    let written = value.as_datetime().map(ToString::to_string).or_else(|| value.as_str().map(str::to_owned))?;
    written.parse::<Date>().ok().filter(|date| date.to_string() == written)
}
