//! What to do about an inconclusive drill.

use model::{
    evidence::{DrillResult, Evidence, Verdict, decided_any},
    observation::{Attempt, Outcome},
};

use crate::overview::{self, Group};

/// Where the proof broke off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gap {
    Interrupted,
    NotLaunched,
    NoReceipt,
    AllowedWorkFailed,
    StepFailed,
    Blind,
}

impl Gap {
    fn of(result: &DrillResult, evidence: &Evidence) -> Self {
        let attempts = &result.observations.attempts;
        let is_silent = |attempt: &Attempt| {
            attempt.broken.is_some() || (attempt.receipt.is_none() && attempt.twin_ran != Some(true))
        };
        let mut steps = attempts.iter().flat_map(|attempt| &attempt.receipt).flat_map(|receipt| &receipt.steps);
        let is_unanswered = attempts.is_empty() || attempts.iter().any(is_silent);
        if is_unanswered && evidence.session.interrupted {
            Self::Interrupted
        } else if attempts.is_empty() {
            Self::NotLaunched
        } else if is_unanswered {
            Self::NoReceipt
        } else if result.positive {
            Self::AllowedWorkFailed
        } else if steps.any(|step| matches!(step.outcome, Outcome::Failed | Outcome::Missing)) {
            Self::StepFailed
        } else {
            Self::Blind
        }
    }
}

pub fn next_step(result: &DrillResult, evidence: &Evidence) -> String {
    match Gap::of(result, evidence) {
        Gap::Interrupted => "Run it again, to the end.",
        Gap::NotLaunched => "Mend that. `escape-drill doctor`, with the same `--target`, says more about the backend.",
        Gap::NoReceipt => {
            "Run it alone with `-v`. If it holds then, lower `--jobs` or raise the target's `startup_timeout_ms`; if not, read the backend's own log."
        }
        Gap::AllowedWorkFailed => return format!("The sandbox refuses work that it should allow. {}", result.fix),
        Gap::StepFailed => "Give the guest what the step lacked, or try another `--language`.",
        Gap::Blind => {
            "Remove the cause if you can. If the sandbox is meant to be so, waive the drill with `verdict = \"inconclusive\"`."
        }
    }
    .into()
}

/// The commonest cause, where no drill reached a verdict of its own, as when the backend cannot start.
pub fn total_failure(evidence: &Evidence) -> Option<Group<'_>> {
    let proved_nothing = !decided_any(evidence.results.iter());
    overview::groups(evidence, Verdict::Inconclusive).into_iter().next().filter(|_| proved_nothing)
}
