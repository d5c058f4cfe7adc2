//! The release gate: from verdicts, a baseline, waivers and required drills to an exit status.

mod acceptance;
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

use self::{acceptance::Acceptance, waivers::Waiver};
use crate::{diff::Comparison, findings, remark::Remark};

/// The exit statuses of the `escape-drill` command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    /// 0: nothing was breached or inconclusive, other than what the user accepted.
    Passed = 0,
    /// 1: a breach, a regression, an expired waiver, or a mismatch in `verify`.
    Failed = 1,
    /// 2: no result, because of bad usage, a bad file, an empty selection or a fault such as a full disk.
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

    /// What accepts `result`, which is one of the results in `evidence`.
    pub fn acceptance(&self, result: &DrillResult, evidence: &Evidence) -> Option<String> {
        Acceptance::of(result, evidence, &self.waivers, self.date).map(|acceptance| acceptance.to_string())
    }

    /// Groups the breaches into findings, and sets what is accepted, both afresh.
    pub fn accept(&self, evidence: &mut Evidence) {
        evidence.findings = findings::group(evidence, |result| Acceptance::opt_out(result, evidence).is_some());
        for index in 0..evidence.results.len() {
            evidence.results[index].accepted = self.acceptance(&evidence.results[index], evidence);
        }
        findings::rank(evidence);
    }

    fn is_opted_out(&self, result: &DrillResult, evidence: &Evidence) -> bool {
        Acceptance::of(result, evidence, &self.waivers, self.date).is_some_and(Acceptance::is_opt_out)
    }
}

/// What the gate decided, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub outcome: Exit,
    /// Why it did not pass. Empty where it did.
    pub objections: Vec<Remark>,
    /// What is worth knowing and fails nothing.
    pub notes: Vec<Remark>,
}

/// Rules on evidence that has been through [`Terms::accept`].
pub fn rule(evidence: &Evidence, terms: &Terms) -> Ruling {
    let open = |verdict: Verdict| {
        Remark::of(&verdict.to_string(), evidence.with(verdict).filter(|it| it.is_open()).map(DrillResult::label))
    };
    let of_drills = [(Exit::Failed, open(Verdict::Breached)), (Exit::Unproven, open(Verdict::Inconclusive))];
    let mut objections: Vec<_> = of_drills.into_iter().filter_map(|(exit, remark)| Some((exit, remark?))).collect();
    objections.extend(objections_to_the_run(evidence, terms));
    objections.sort_by_key(|(exit, _)| [Exit::Usage, Exit::Failed, Exit::Unproven].iter().position(|it| it == exit));
    let mut notes = waivers::notes(&terms.waivers, evidence, terms.date);
    notes.extend(terms.baseline.iter().flat_map(|baseline| baseline.context(evidence)));
    notes.extend(evidence.selection.shard.and_then(|shard| {
        let (index, count) = (shard.index, shard.count);
        Remark::when(true, format!("this is shard {index}/{count}: only `merge` can pass the whole run"))
    }));
    Ruling {
        outcome: objections.first().map_or(Exit::Passed, |(exit, _)| *exit),
        objections: objections.into_iter().map(|(_, remark)| remark).collect(),
        notes,
    }
}

/// The objections that no single drill's verdict shows, each with the outcome that it leads to.
pub fn objections_to_the_run(evidence: &Evidence, terms: &Terms) -> Vec<(Exit, Remark)> {
    let empty = Remark::when(evidence.results.is_empty() && evidence.selection.shard.is_none(), "no drill was run");
    let expired =
        terms.waivers.iter().filter(|waiver| waiver.target == evidence.target.name && waiver.expired(terms.date));
    let failures = (Remark::of("waiver expired", expired.map(Waiver::describe)).into_iter())
        .chain(terms.baseline.iter().flat_map(|baseline| baseline.regressions(evidence)));
    let gaps = gaps(evidence, terms).into_iter().chain(unmet_requirements(evidence, terms));
    (empty.map(|remark| (Exit::Usage, remark)).into_iter())
        .chain(failures.map(|remark| (Exit::Failed, remark)))
        .chain(gaps.flatten().map(|remark| (Exit::Unproven, remark)))
        .collect()
}

fn gaps(evidence: &Evidence, terms: &Terms) -> Vec<Option<Remark>> {
    let results = &evidence.results;
    let mut gaps = vec![Remark::when(evidence.session.interrupted, "the run was interrupted")];
    gaps.extend(evidence.target.undrilled.iter().map(|sentence| Remark::when(true, sentence.trim_end_matches('.'))));
    // What a shard lacks may be in another.
    if evidence.selection.shard.is_none() {
        // Opt-outs alone must not pass a backend that showed nothing, such as one that never started.
        let shows_nothing = |result: &DrillResult| match result.verdict {
            Verdict::Skipped => true,
            Verdict::Inconclusive => terms.is_opted_out(result, evidence),
            Verdict::Held | Verdict::Breached => false,
        };
        let unanswered = Question::iter().filter(|&question| {
            let mut asked = results.iter().filter(|result| result.answers(question)).peekable();
            asked.peek().is_some() && asked.all(shows_nothing)
        });
        let only_idle_positives = !results.is_empty() && results.iter().all(|it| it.positive && shows_nothing(it));
        let (present, total) = (results.len(), evidence.selection.total);
        gaps.extend([
            Remark::of(
                "unknown, since every drill for it was skipped or showed nothing",
                unanswered.map(|question| question.to_string()),
            ),
            Remark::when(only_idle_positives, "every drill was skipped or showed nothing"),
            Remark::when(present != total, format!("{total} drills were selected, but {present} have a result")),
        ]);
    }
    gaps
}

fn unmet_requirements(evidence: &Evidence, terms: &Terms) -> [Option<Remark>; 3] {
    let results = &evidence.results;
    // As in a selection, a whole id means that drill alone. A shard cannot tell what is a whole id elsewhere.
    let is_shard = evidence.selection.shard.is_some();
    let (stems, ids): (Vec<_>, Vec<_>) = terms.require.iter().partition(|prefix| {
        if is_shard { prefix.ends_with('/') } else { results.iter().all(|result| result.drill != **prefix) }
    });
    let required = results
        .iter()
        .filter(|result| ids.contains(&&result.drill) || stems.iter().any(|stem| result.drill.starts_with(*stem)));
    let skipped = required.clone().filter(|result| result.was_not_run());
    let opted_out = required.filter(|result| terms.is_opted_out(result, evidence));
    let unmatched =
        terms.require.iter().filter(|prefix| !is_shard && !results.iter().any(|it| it.drill.starts_with(*prefix)));
    [
        Remark::of("required, but skipped", skipped.map(|result| format!("{}: {}", result.label(), result.reason))),
        Remark::of(
            "required, but accepted only by an opt-out",
            opted_out.map(|result| format!("{}: {}", result.label(), result.verdict)),
        ),
        Remark::of("required, but matching no drill that was selected", unmatched.cloned()),
    ]
}
