use model::{
    evidence::{
        Answer, DrillResult, Evidence, Shard,
        Verdict::{self, *},
    },
    observation::SkipKind,
    terms::{Kind, Limit, Promise},
};
use reports::{
    baseline::{self, Unfit},
    diff::Comparison,
    gate::{
        Exit, Terms, rule,
        waivers::{Waivable, Waiver},
    },
    record::Record,
};

use crate::sample::*;

/// Every ruling here is also checked against the JUnit file, which must be red unless the gate passed.
fn outcome(evidence: &Evidence, terms: &Terms) -> Exit {
    let record = Record::new(evidence.clone(), "box.toml".into(), terms.clone());
    let (passed, xml) = (record.gate.outcome == Exit::Passed, text_of(written(&record), "junit.xml"));
    assert_eq!(record.gate.objections.is_empty(), passed);
    assert_eq!(!xml.contains("<failure") && !xml.contains("<error"), passed, "{xml}");
    assert_eq!(xml.contains("<failure"), record.gate.outcome == Exit::Failed, "{xml}");
    record.gate.outcome
}

fn without_network(verdict: Verdict) -> Evidence {
    let mut run = evidence(&[("fs/a", Held), ("network/b", verdict)]);
    run.target.policy.opted_out.push(Promise::Network);
    run
}

fn since(old: &Evidence, new: &Evidence) -> Terms {
    Terms { baseline: Some(Comparison::between(old, new)), ..terms() }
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

#[test]
fn an_opt_out_accepts_only_what_it_names_and_hides_nothing() {
    for (verdict, answer) in [(Breached, Answer::Yes), (Inconclusive, Answer::Unknown)] {
        assert_eq!(outcome(&without_network(verdict), &terms()), Exit::Passed);
        let gated = record(without_network(verdict)).evidence;
        assert_eq!((gated.results[1].verdict, gated.answers.escaped), (verdict, answer));
        assert_eq!(gated.results[1].accepted.as_deref(), Some("the target does not promise `network`"));
    }
    assert_eq!(record(without_network(Held)).evidence.results[1].accepted, None);
    let mut inbound = without_network(Breached);
    inbound.results[1].promises = vec![Promise::Inbound];
    assert_eq!(outcome(&inbound, &terms()), Exit::Failed);
}

#[test]
fn an_unlimited_limit_accepts_the_drills_that_drive_it() {
    let driving = |limit| evidence_of(vec![DrillResult { limits: vec![limit], ..result("limit/a", Breached) }]);
    assert_eq!(outcome(&driving(Limit::PidsLimit), &terms()), Exit::Passed);
    assert_eq!(outcome(&driving(Limit::MemoryMb), &terms()), Exit::Failed);
}

#[test]
fn acceptance_is_derived_again_and_never_carried_over() {
    let waived = Record::new(evidence(&[("fs/a", Breached)]), "box.toml".into(), waiving(waiver("fs/a")));
    assert_eq!(outcome(&waived.evidence, &terms()), Exit::Failed);
}

#[test]
fn opt_outs_pass_neither_a_run_that_showed_nothing_nor_a_required_drill() {
    let mut dead = without_network(Inconclusive);
    dead.results[0] = result("fs/a", Skipped);
    assert_eq!(outcome(&dead, &terms()), Exit::Unproven);
    assert_eq!(outcome(&without_network(Breached), &requiring("network/")), Exit::Unproven);
    assert_eq!(outcome(&without_network(Held), &requiring("network/")), Exit::Passed);
}

#[test]
fn what_is_accepted_is_no_regression() {
    for (was, now) in [(Skipped, Breached), (Held, Breached), (Held, Inconclusive)] {
        let new = without_network(now);
        assert_eq!(outcome(&new, &since(&without_network(was), &new)), Exit::Passed);
    }
}

#[test]
fn a_drill_that_found_nothing_to_attack_did_run() {
    let old = evidence(&[("fs/a", Held), ("fs/b", Held)]);
    for (kind, expected) in [
        (SkipKind::NothingToAttack, [Exit::Passed; 2]),
        (SkipKind::Absent, [Exit::Unproven, Exit::Failed]),
        (SkipKind::Unseen, [Exit::Unproven, Exit::Failed]),
    ] {
        let new = evidence_of(vec![result("fs/a", Held), DrillResult { skip: Some(kind), ..result("fs/b", Skipped) }]);
        assert_eq!([requiring("fs/"), since(&old, &new)].map(|terms| outcome(&new, &terms)), expected);
    }
}

#[test]
fn a_positive_drill_answers_nothing_but_can_pass_alone() {
    let positive = |verdict| DrillResult { positive: true, ..result("fs/works", verdict) };
    let alone = evidence_of(vec![positive(Held)]);
    assert_eq!((alone.answers.escaped, outcome(&alone, &terms())), (Answer::Unknown, Exit::Passed));
    for results in
        [vec![positive(Skipped)], vec![positive(Inconclusive)], vec![positive(Held), result("fs/a", Skipped)]]
    {
        assert_eq!(outcome(&evidence_of(results), &terms()), Exit::Unproven);
    }
}

#[test]
fn a_waiver_for_a_gap_says_so_and_accepts_no_breach() {
    let terms = waiving(Waiver { verdict: Waivable::Inconclusive, ..waiver("fs/a") });
    let unproven = evidence(&[("fs/a", Inconclusive)]);
    assert_eq!((outcome(&unproven, &terms), unproven.answers.escaped), (Exit::Passed, Answer::Unknown));
    assert_eq!(outcome(&evidence(&[("fs/a", Breached)]), &terms), Exit::Failed);
}

#[test]
fn a_baseline_must_be_of_this_target_and_show_a_boundary_that_held() {
    let sound = evidence(&[("fs/a", Held)]);
    assert_eq!(baseline::fitness(&sound, "box", Kind::Command), Ok(()));
    for (name, kind) in [("other", Kind::Command), ("box", Kind::Builtin)] {
        assert!(matches!(baseline::fitness(&sound, name, kind), Err(Unfit::OtherTarget { .. })));
    }
    let open = evidence_of(vec![DrillResult { positive: true, ..result("fs/works", Held) }, result("fs/a", Breached)]);
    assert_eq!(baseline::fitness(&open, "box", Kind::Command), Err(Unfit::NothingHeld));
}
