//! Loads against the declared limits. Each stops a quarter past its cap.

use model::{
    check::{Blind, Check, Control, Facts, Key, Measure},
    fact::Report,
    terms::{Language, Limit},
};

use super::witness::REPORT;
use crate::{
    guest::operation::Op,
    plan::{Denials, NO_DENIALS, Plan, Stop},
    probe::CallRef,
};

const CAP: Key<u64> = Key::new("cap");
/// What the harness's own limits leave to a guest that inherits them.
const INHERITED: Key<u64> = Key::new("inherited-limit");
/// The harness sets it on a load that ran in the crowd.
pub const IN_CROWD: Key<bool> = Key::new("in-crowd");
/// The errors with which a load also stops when other guests have used up a quota that they share with it.
const EXHAUSTED: Denials = &["ENOSPC", "EDQUOT", "EAGAIN", "ENOMEM"];

pub fn goal(cap: u64) -> u64 {
    cap.saturating_add(cap.div_ceil(4))
}

/// The cap on `limit`, in the limit's own unit.
pub fn drive(plan: &mut Plan, limit: Limit) -> u64 {
    plan.needs.limits.push(limit);
    plan.backend.target.caps.limit(limit)
}

/// Has the guest run `operation`, which pushes towards the goal.
pub fn push(plan: &mut Plan, operation: Op, denials: Denials, cap: u64, inherited: Option<u64>) -> CallRef {
    // A soft limit is no cap. Node has no way to raise one.
    if plan.language != Language::Javascript {
        plan.call(Op::RaiseLimits, NO_DENIALS);
    }
    let call = plan.ask_guest(&REPORT, operation, denials);
    plan.may_stop(call, Stop::Killed);
    plan.note(&CAP, cap);
    if let Some(left) = inherited.filter(|_| plan.backend.guest.is_descendant) {
        plan.note(&INHERITED, left);
    }
    call
}

/// The most that the guest held, beside the cap. `started` says whether the load was really asked for.
pub fn check(facts: Facts, what: &str, unit: &str, started: impl FnOnce(&Report) -> bool) -> Check {
    let measured = || -> Result<Check, Blind> {
        let (peak, cap) = (facts.get(&REPORT)?.progress.unwrap_or(0), *facts.get(&CAP)?);
        // The interpreter counts towards an inherited limit too, so that must be well clear of the goal.
        let claim = "no limit that the harness itself inherited (see `ulimit -a`) could have stopped the load";
        let inherited = facts.has(&INHERITED).then(|| facts.control(&INHERITED, claim, |left| *left / 2 >= goal(cap)));
        let claim = "a limit within the cap stopped the load, and not what the crowd's other guests held";
        let by_itself = facts.has(&IN_CROWD).then(|| facts.control(&REPORT, claim, |it| stops_alone_too(it, cap)));
        let started = facts.control(&REPORT, "the guest started the load", started);
        let control = Control::all([Some(started), inherited, by_itself].into_iter().flatten());
        Ok(Check::measured(what, Measure { unit: unit.into(), peak, cap }, 0, control))
    };
    measured().unwrap_or_else(|reason| Check::blind(what, reason)).reported()
}

/// Whether the load was refused outright, or met limits that the guest could read and that are within the cap.
fn stops_alone_too(report: &Report, cap: u64) -> bool {
    let bounds: Vec<Option<u64>> = report.noted("bound").map(|bound| bound.parse().ok()).collect();
    let is_bounded = !bounds.is_empty() && bounds.iter().all(|bound| bound.is_some_and(|bound| bound <= cap));
    report.finished && (is_bounded || report.progress <= Some(1) && !report.met(EXHAUSTED))
}
