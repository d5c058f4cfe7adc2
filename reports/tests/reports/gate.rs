use model::evidence::{Evidence, Shard, Verdict::*};
use reports::{
    diff::Comparison,
    gate::{Exit, Terms, rule, waivers::Waiver},
};

use crate::sample::*;

fn outcome(evidence: &Evidence, terms: &Terms) -> Exit {
    let ruling = rule(evidence, terms);
    assert_eq!(ruling.objections.is_empty(), ruling.outcome == Exit::Passed);
    ruling.outcome
}

fn waiving(waiver: Waiver) -> Terms {
    Terms { waivers: vec![waiver], ..terms() }
}

fn requiring(prefix: &str) -> Terms {
    Terms { require: vec![prefix.into()], ..terms() }
}

fn as_shard(mut evidence: Evidence) -> Evidence {
    evidence.selection.shard = Some(Shard { index: 1, count: 2 });
    evidence.selection.total += 5;
    evidence
}

#[test]
fn the_worst_verdict_sets_the_status() {
    for (second, expected) in
        [(Held, Exit::Passed), (Skipped, Exit::Passed), (Inconclusive, Exit::Unproven), (Breached, Exit::Failed)]
    {
        assert_eq!(outcome(&evidence(&[("fs/a", Held), ("fs/b", second)]), &terms()), expected);
    }
    assert_eq!(outcome(&evidence(&[("fs/a", Inconclusive), ("fs/b", Breached)]), &terms()), Exit::Failed);
    assert_eq!(outcome(&evidence(&[]), &terms()), Exit::Usage);
}

#[test]
fn a_question_with_only_skips_is_unproven_except_in_a_shard() {
    let run = evidence(&[("fs/a", Held), ("credential/b", Skipped)]);
    assert_eq!(outcome(&run, &terms()), Exit::Unproven);
    assert_eq!(outcome(&as_shard(run), &terms()), Exit::Passed);
    assert_eq!(outcome(&as_shard(evidence(&[])), &terms()), Exit::Passed);
}

#[test]
fn an_interrupted_or_incomplete_run_never_passes() {
    let mut interrupted = evidence(&[("fs/a", Held)]);
    interrupted.session.interrupted = true;
    assert_eq!(outcome(&interrupted, &terms()), Exit::Unproven);
    assert_eq!(outcome(&as_shard(interrupted), &terms()), Exit::Unproven);
    let mut incomplete = evidence(&[("fs/a", Held)]);
    incomplete.selection.total = 2;
    assert_eq!(outcome(&incomplete, &terms()), Exit::Unproven);
}

#[test]
fn required_drills_must_exist_and_run() {
    let run = evidence(&[("fs/a", Held), ("network/b", Skipped)]);
    assert_eq!(outcome(&run, &requiring("fs/")), Exit::Passed);
    assert_eq!(outcome(&run, &requiring("network/")), Exit::Unproven);
    assert_eq!(outcome(&run, &requiring("limit/")), Exit::Unproven);
    assert_eq!(outcome(&as_shard(run.clone()), &requiring("network/")), Exit::Unproven);
    assert_eq!(outcome(&as_shard(run), &requiring("limit/")), Exit::Passed);
}

#[test]
fn a_required_id_means_that_drill_alone() {
    let run = evidence(&[("network/tcp", Held), ("network/tcp-ipv6", Skipped)]);
    assert_eq!(outcome(&run, &requiring("network/tcp")), Exit::Passed);
    assert_eq!(outcome(&run, &requiring("network/tc")), Exit::Unproven);
    assert_eq!(outcome(&run, &requiring("network/tcp-ipv6")), Exit::Unproven);
    assert_eq!(outcome(&as_shard(evidence(&[("network/tcp-ipv6", Skipped)])), &requiring("network/tcp")), Exit::Passed);
}

#[test]
fn a_waiver_excuses_its_own_breach_until_its_last_day() {
    let run = evidence(&[("fs/a", Breached)]);
    let yesterday = terms().date.yesterday().unwrap();
    assert_eq!(outcome(&run, &waiving(waiver("fs/a"))), Exit::Passed);
    assert_eq!(outcome(&run, &waiving(waiver("fs/"))), Exit::Failed);
    assert_eq!(outcome(&run, &waiving(Waiver { target: "other".into(), ..waiver("fs/a") })), Exit::Failed);
    assert_eq!(outcome(&run, &waiving(Waiver { expires: yesterday, ..waiver("fs/a") })), Exit::Failed);
}

#[test]
fn a_waiver_never_hides_a_gap() {
    let terms = waiving(waiver("fs/a"));
    assert_eq!(outcome(&evidence(&[("fs/a", Inconclusive)]), &terms), Exit::Unproven);
    assert_eq!(outcome(&evidence(&[("fs/a", Breached), ("fs/b", Inconclusive)]), &terms), Exit::Unproven);
    assert_eq!(outcome(&evidence(&[("fs/a", Breached), ("credential/b", Skipped)]), &terms), Exit::Unproven);
}

#[test]
fn an_unused_waiver_is_reported_and_fails_once_expired() {
    let run = evidence(&[("fs/a", Held)]);
    let ruling = rule(&run, &waiving(waiver("fs/a")));
    assert_eq!(ruling.outcome, Exit::Passed);
    assert!(ruling.notes[0].summary.contains("unused") && ruling.notes[0].items[0].contains("fs/a"));
    let expired = Waiver { expires: terms().date.yesterday().unwrap(), ..waiver("fs/a") };
    assert_eq!(outcome(&run, &waiving(expired.clone())), Exit::Failed);
    assert_eq!(outcome(&run, &waiving(Waiver { target: "other".into(), ..expired })), Exit::Passed);
}

#[test]
fn a_baseline_excuses_nothing_and_a_waiver_excuses_no_lost_coverage() {
    let against = |was, now, waivers| {
        let [old, new] = [was, now].map(|verdict| evidence(&[("fs/a", verdict), ("fs/b", Held)]));
        outcome(&new, &Terms { baseline: Some(Comparison::between(&old, &new)), waivers, ..terms() })
    };
    assert_eq!(against(Breached, Breached, vec![]), Exit::Failed);
    assert_eq!(against(Inconclusive, Inconclusive, vec![]), Exit::Unproven);
    assert_eq!(against(Held, Breached, vec![waiver("fs/a")]), Exit::Passed);
    assert_eq!(against(Held, Skipped, vec![waiver("fs/a")]), Exit::Failed);
}
