//! The release gate: from verdicts, a baseline, waivers and required drills to an exit status.

pub mod waivers;

use std::process::ExitCode;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    terms::Question,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use self::waivers::{InForce, Waiver};
use crate::diff::Comparison;

/// The exit statuses of the `escape-drill` command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    /// 0: nothing was breached or inconclusive.
    Passed = 0,
    /// 1: a breach, a regression, an expired waiver, or a mismatch in `verify`.
    Failed = 1,
    /// 2: bad usage, a bad file, or no drill selected.
    Usage = 2,
    /// 3: no breach, but the proof is incomplete.
    Unproven = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// All that the gate weighs besides the evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// The day, in UTC, against which waivers expire.
    #[schemars(with = "String")]
    pub date: Date,
    /// Prefixes of drills that must run.
    pub require: Vec<String>,
    pub waivers: Vec<Waiver>,
    pub baseline: Option<Comparison>,
}

impl Terms {
    /// No baseline, waiver or required drill.
    pub fn today() -> Self {
        let date = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        Self { date, require: Vec::new(), waivers: Vec::new(), baseline: None }
    }

    pub fn waivers_in_force(&self, evidence: &Evidence) -> InForce<'_> {
        InForce::among(&self.waivers, &evidence.target.name, self.date)
    }
}

/// What the gate decided, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub outcome: Exit,
    /// Why it did not pass. Empty where it did.
    pub objections: Vec<Finding>,
    /// What is worth knowing and fails nothing.
    pub notes: Vec<Finding>,
}

/// A statement, and the things that it is true of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub summary: String,
    pub items: Vec<String>,
}

impl Finding {
    /// Nothing, where there are no items.
    pub(crate) fn of(summary: &str, items: impl Iterator<Item = String>) -> Option<Self> {
        Some(Self { summary: summary.to_owned(), items: items.collect() }).filter(|found| !found.items.is_empty())
    }

    fn when(holds: bool, summary: impl Into<String>) -> Option<Self> {
        holds.then(|| Self { summary: summary.into(), items: Vec::new() })
    }
}

/// Failures and gaps are found apart, so excusing a failure can never hide a gap.
pub fn rule(evidence: &Evidence, terms: &Terms) -> Ruling {
    let (failures, gaps) = (failures(evidence, terms), gaps(evidence, terms));
    let empty = Finding::when(evidence.results.is_empty() && evidence.selection.shard.is_none(), "no drill was run");
    let outcome = match (&empty, failures.is_empty(), gaps.is_empty()) {
        (Some(_), ..) => Exit::Usage,
        (None, false, _) => Exit::Failed,
        (None, true, false) => Exit::Unproven,
        (None, true, true) => Exit::Passed,
    };
    let mut notes = waivers::notes(evidence, terms);
    notes.extend(terms.baseline.iter().flat_map(Comparison::context));
    notes.extend(evidence.selection.shard.and_then(|shard| {
        let (index, count) = (shard.index, shard.count);
        Finding::when(true, format!("this is shard {index}/{count}: only `merge` can pass the whole run"))
    }));
    Ruling { outcome, objections: empty.into_iter().chain(failures).chain(gaps).collect(), notes }
}

fn failures(evidence: &Evidence, terms: &Terms) -> Vec<Finding> {
    let in_force = terms.waivers_in_force(evidence);
    let unexcused = evidence.with(Verdict::Breached).filter(|result| in_force.excusing(result).is_none());
    let expired =
        terms.waivers.iter().filter(|waiver| waiver.target == evidence.target.name && waiver.expired(terms.date));
    (Finding::of("breached", unexcused.map(DrillResult::label)).into_iter())
        .chain(Finding::of("waiver expired", expired.map(Waiver::describe)))
        .chain(terms.baseline.iter().flat_map(|baseline| baseline.regressions(|drill| in_force.covers(drill))))
        .collect()
}

fn gaps(evidence: &Evidence, terms: &Terms) -> Vec<Finding> {
    let results = &evidence.results;
    // As in a selection, a whole id means that drill alone. A shard cannot tell what is a whole id elsewhere.
    let is_shard = evidence.selection.shard.is_some();
    let (stems, ids): (Vec<_>, Vec<_>) = terms.require.iter().partition(|prefix| {
        if is_shard { prefix.ends_with('/') } else { results.iter().all(|result| result.drill != **prefix) }
    });
    let required = |result: &&DrillResult| {
        ids.contains(&&result.drill) || stems.iter().any(|stem| result.drill.starts_with(*stem))
    };
    let required_skips = evidence.with(Verdict::Skipped).filter(required);
    let mut gaps = vec![
        Finding::when(evidence.session.interrupted, "the run was interrupted"),
        Finding::of("inconclusive", evidence.with(Verdict::Inconclusive).map(DrillResult::label)),
        Finding::of("required, but skipped", required_skips.map(|skip| format!("{}: {}", skip.label(), skip.reason))),
    ];
    // What a shard lacks may be in another.
    if !is_shard {
        let unanswered = Question::iter().filter(|&question| {
            let verdicts = results.iter().filter(|result| result.question == question).map(|result| result.verdict);
            verdicts.max() == Some(Verdict::Skipped)
        });
        let unmatched = terms.require.iter().filter(|prefix| !results.iter().any(|it| it.drill.starts_with(*prefix)));
        let (present, total) = (results.len(), evidence.selection.total);
        gaps.extend([
            Finding::of("unknown, since every drill for it was skipped", unanswered.map(|it| it.to_string())),
            Finding::of("required, but matching no drill that was selected", unmatched.cloned()),
            Finding::when(present != total, format!("{total} drills were selected, but {present} have a result")),
        ]);
    }
    gaps.into_iter().flatten().collect()
}
