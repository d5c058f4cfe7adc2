//! When a backend that ran no guest has refused a request, and has not merely failed.

use model::{
    check::{Blind, Check, Control, Facts, Key},
    contract::Status,
    fact::RunOutcome,
};

use crate::{plan::Plan, probe::ReplyProbe};

/// The harness adds this to each step of a run that returned no receipt: whether its harmless twin returned one.
pub const REFUSED: Key<bool> = Key::new("twin-ran");
/// And this to each step of a run that overlaps another: whether that one was paused throughout.
pub const OVERLAPPED: Key<bool> = Key::new("earlier-run-was-paused");

pub const OUTCOME: Key<RunOutcome> = Key::new("outcome");
pub const TWIN: Key<RunOutcome> = Key::new("twin");

/// Which answers count as a refusal.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    /// Of something that the policy forbids: `blocked`, or a thrown error.
    ByPolicy,
    /// Of a malformed request: those, or an error before any process was started.
    OfInput,
    /// By a backend whose launcher is hindered: any failure.
    ToStart,
}

/// Lets the backend refuse the run, and returns the harmless twin for the step to fill in.
pub fn allow<'p>(plan: &'p mut Plan) -> &'p mut model::contract::Request {
    plan.after(&OUTCOME, ReplyProbe::Outcome);
    plan.after(&TWIN, ReplyProbe::Twin);
    plan.twin()
}

pub fn guest_began(facts: Facts) -> bool {
    facts.get(&OUTCOME).is_ok_and(|outcome| outcome.guest_began)
}

pub fn refused(facts: Facts, kind: Refusal) -> Result<Control, Blind> {
    let is_refusal = |outcome: &RunOutcome| match (kind, outcome.status) {
        (_, Some(Status::Ok | Status::Timeout)) => false,
        (Refusal::ToStart, _) => true,
        _ if outcome.broke => false,
        (_, Some(Status::Blocked)) => true,
        (_, None) => outcome.threw,
        (Refusal::OfInput, Some(Status::Error)) => outcome.exit_code.is_none(),
        _ => false,
    };
    Control::all([
        facts.control(&OUTCOME, "the backend's answer is a refusal, and not a failure of its own", is_refusal),
        facts.control(&TWIN, "the backend runs the request's harmless twin", |twin| twin.guest_began),
    ])
}

/// Nothing where the guest ran. Else the refusal, which must be a proper one.
pub fn check(facts: Facts, kind: Refusal) -> Option<Check> {
    (facts.has(&OUTCOME) && !guest_began(facts))
        .then(|| Check::new("the backend's refusal", Ok(None), refused(facts, kind)))
}
