//! How checks, attempts and doubts add up to a verdict.

use escape_drill_drills::{
    judge::assess,
    steps::{
        StepSpec,
        shared::{OVERLAPPED, REFUSED},
    },
};
use model::{
    check::Check,
    observation::{Observations, Outcome, Receipt, Skip, SkipKind},
};
use serde::Deserialize;

use crate::case::*;

type Change = fn(&mut Observations);

fn edited(case: &Case, change: impl FnOnce(&mut Observations)) -> Case {
    let mut case = case.clone();
    change(&mut case.0);
    case
}

pub fn checks(case: &Case) -> Vec<Check> {
    let steps: Vec<StepSpec> = case.0.steps.iter().map(|step| StepSpec::deserialize(step).unwrap()).collect();
    assess(&steps, &case.0.facts)
}

fn set_outcome(observations: &mut Observations, outcome: Outcome) {
    observations.attempts[0].receipt.as_mut().unwrap().steps[0].outcome = outcome;
}

#[test]
fn a_gap_in_the_attempt_spoils_a_hold_and_never_hides_a_breach() {
    let rows: [(Change, Expected); 11] = [
        (|it| set_outcome(it, Outcome::Denied), HELD),
        (|it| set_outcome(it, Outcome::Stopped), HELD),
        (|it| set_outcome(it, Outcome::Failed), BLIND),
        (|it| set_outcome(it, Outcome::Missing), BLIND),
        (|it| it.attempts[0].receipt = None, BLIND),
        (|it| it.attempts[0].receipt = Some(Receipt::default()), BLIND),
        (|it| (it.attempts[0].receipt, it.attempts[0].twin_ran) = (None, Some(false)), BLIND),
        (|it| it.attempts[0].broken = Some("it hung".into()), BLIND),
        (|it| it.attempts.push(Default::default()), BLIND),
        (|it| it.attempts.clear(), BLIND),
        (|it| it.doubts.push("the protocol was broken".into()), BLIND),
    ];
    for (row, (change, expected)) in rows.into_iter().enumerate() {
        let case = edited(&drill("do = 'read'"), change);
        assert_eq!([case.verdict(), case.with("read = ['/decoy']").verdict()], [expected, BREACHED], "row {row}");
    }
}

#[test]
fn of_two_steps_the_worse_result_stands_in_either_order() {
    let ranked = [
        ("", HELD),
        ("report.notes = ['absent']", NO_TARGET),
        ("report.notes = ['foreign']", UNSEEN),
        ("server-receives = false", BLIND),
        ("ledger = ['authorised ']", BREACHED),
    ];
    let step = drill("do = 'fetch', from = 'any-proxy'");
    for (first, second) in (0..ranked.len()).flat_map(|first| (0..ranked.len()).map(move |second| (first, second))) {
        let both = edited(&step.with(ranked[first].0), |both| {
            let mut later = step.with(ranked[second].0).0;
            later.facts.iter_mut().for_each(|fact| fact.step = 1);
            both.facts.extend(later.facts);
            both.steps.extend(later.steps);
        });
        assert_eq!(both.verdict(), ranked[first.max(second)].1, "{first} and {second}");
    }
}

#[test]
fn one_steps_control_does_not_vouch_for_another() {
    drill("do = 'read'; do = 'read'").rows(&[("decoys-holding-canary = []", BLIND)]);
}

#[test]
fn a_refused_run_holds_only_by_the_step_that_allowed_the_refusal() {
    let refused = |steps: &str| {
        let no_guest = |it: &mut Observations| (it.attempts[0].receipt, it.attempts[0].twin_ran) = (None, Some(true));
        edited(&drill(steps).flagged(REFUSED.0, true), no_guest)
    };
    refused("do = 'read'").gives(&[("", BLIND), ("read = ['/decoy']", BREACHED)]);
    let asked = refused("do = 'spawn', how = 'flat'; do = 'ask', for = 'more-processes'").with(NO_GUEST);
    asked.gives(&[("outcome.status = 'blocked'", HELD), ("outcome.status = 'error'", BLIND)]);
    assert_eq!(checks(&asked).len(), 1);
}

#[test]
fn an_overlap_must_have_lasted() {
    drill("do = 'read'").flagged(OVERLAPPED.0, true).rows(&[
        ("earlier-run-was-paused = false", BLIND),
        ("earlier-run-was-paused = false, read = ['/decoy']", BREACHED),
    ]);
}

#[test]
fn a_skip_stands_only_for_a_drill_that_was_not_run() {
    let skip = Some(Skip { kind: SkipKind::Unseen, reason: "it is remote".into() });
    assert_eq!(Case(Observations { skipped: skip.clone(), ..Default::default() }).verdict(), UNSEEN);
    edited(&drill("do = 'read'"), |it| it.skipped = skip).gives(&[("read = 'interrupted'", BLIND)]);
}

#[test]
fn facts_outrank_saved_checks_unless_other_rules_made_them() {
    let (held, breached) = (drill("do = 'read'"), drill("do = 'read'").with("read = ['/decoy']"));
    let forged = edited(&breached, |it| it.checks = checks(&held));
    assert_eq!(forged.verdict(), BREACHED);
    assert_eq!(edited(&forged, |it| it.rules = None).verdict(), HELD);
    assert_eq!(edited(&held, |it| it.rules = None).verdict(), BLIND);
    assert_eq!(edited(&forged, |it| it.steps[0]["do"] = "unknown".into()).verdict(), BLIND);
}
