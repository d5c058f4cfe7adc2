use model::{
    evidence::{BackendFamily, DrillResult, Evidence, Shard, Verdict::*},
    terms::{Limit, Promise, Severity},
};
use proptest::prelude::*;
use reports::{
    gate::{
        Exit, Terms,
        waivers::{Subject, Waiver},
    },
    record::Record,
    terminal::{self, Detail},
};
use strum::IntoEnumIterator;

use crate::sample::*;

/// A run with one breach for each list of promises.
fn breaching(promises: &[&[Promise]]) -> Evidence {
    let breach = |(n, promises): (usize, &&[Promise])| DrillResult {
        promises: promises.to_vec(),
        ..result(&format!("fs/{n}"), Breached)
    };
    let mut run = evidence_of(promises.iter().enumerate().map(breach).collect());
    run.target.policy.opted_out.clear();
    run
}

fn ids(run: Evidence) -> Vec<String> {
    record(run).evidence.findings.into_iter().map(|finding| finding.id).collect()
}

fn waiving(id: &str, run: Evidence) -> Exit {
    let waivers = vec![Waiver { subject: Subject::Finding(id.into()), ..waiver("") }];
    Record::new(run, "box.toml".into(), Terms { waivers, ..terms() }).gate.outcome
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_breach_is_in_one_finding_and_under_one_claim(
        promises in prop::collection::vec(prop::sample::subsequence(Vec::from_iter(Promise::iter()), 0..3).prop_shuffle(), 1..60),
        opted_out in prop::sample::subsequence(Vec::from_iter(Promise::iter()), 0..9),
    ) {
        let mut run = breaching(&Vec::from_iter(promises.iter().map(Vec::as_slice)));
        run.target.policy.opted_out = opted_out;
        let record = record(run);
        let mut grouped = Vec::from_iter(record.evidence.findings.iter().flat_map(|finding| &finding.drills));
        let mut breached = Vec::from_iter(record.evidence.results.iter().map(|result| &result.drill));
        grouped.sort();
        breached.sort();
        prop_assert_eq!(grouped, breached);
        prop_assert_eq!(record.evidence.findings.iter().all(|it| it.accepted), record.gate.outcome == Exit::Passed);
        let summary = text_of(written(&record), "summary.md");
        let claimed = summary.lines().filter_map(|line| line.split_once("**theatre** | ")?.1.split(' ').next());
        prop_assert_eq!(claimed.map(|count| count.parse::<usize>().unwrap()).sum::<usize>(), promises.len());
    }
}

#[test]
fn what_follows_from_a_mistake_is_part_of_its_finding() {
    use Promise::*;
    let cases: [(&[&[Promise]], &[&str]); 7] = [
        (&[&[HostReads], &[CredentialFiles], &[HostWrites], &[StateTeardown]], &["host-writes"]),
        (&[&[Network], &[Inbound], &[RequestPolicy, Network]], &["host-network"]),
        (&[&[RequestPolicy, Network]], &["loosened-policy"]),
        (&[&[MemoryLimit], &[SwapLimit], &[CpuLimit]], &["no-memory-limit", "no-cpu-limit"]),
        (&[&[MemoryLimit], &[ProcessLimit], &[CpuLimit]], &["no-resource-limits"]),
        (&[&[WorkspaceLimit], &[StorageLimit]], &["no-disk-quota"]),
        (&[&[]], &["other"]),
    ];
    for (promises, expected) in cases {
        assert_eq!(ids(breaching(promises)), expected);
    }
}

#[test]
fn a_breach_that_counts_is_not_folded_into_an_accepted_one_and_comes_first() {
    let mut run = breaching(&[&[Promise::Network], &[Promise::Inbound], &[Promise::Ipc]]);
    run.results[0].severity = Severity::Critical;
    run.results[1].severity = Severity::Low;
    run.target.policy.opted_out.push(Promise::Network);
    assert_eq!(ids(run), ["host-ipc", "open-ports", "host-network"]);
}

#[test]
fn a_fix_has_the_backends_terms_and_the_targets_numbers() {
    let fix = |family| {
        let mut run = breaching(&[&[Promise::MemoryLimit]]);
        run.target.family = family;
        run.target.policy.limits.insert(Limit::MemoryMb, Some(300));
        record(run).evidence.findings.remove(0).fix
    };
    assert_eq!(fix(BackendFamily::Docker), "Add `--memory=300m --memory-swap=300m`.");
    assert!(fix(BackendFamily::Bubblewrap).contains("MemoryMax=300M"));
    assert_eq!(fix(BackendFamily::Other), "Close the hole.");
}

#[test]
fn one_waiver_accepts_a_whole_finding_and_no_other() {
    use Promise::*;
    assert_eq!(waiving("no-disk-quota", breaching(&[&[WorkspaceLimit], &[StorageLimit]])), Exit::Passed);
    assert_eq!(waiving("no-disk-quota", breaching(&[&[WorkspaceLimit], &[Network]])), Exit::Failed);
    assert_eq!(waiving("host-reads", breaching(&[&[HostReads], &[HostWrites]])), Exit::Failed);
}

#[test]
fn a_shard_leaves_a_waived_finding_to_the_merge() {
    let whole = breaching(&[&[Promise::HostReads]]);
    let mut shard = whole.clone();
    shard.selection.shard = Some(Shard { index: 1, count: 2 });
    assert_eq!([waiving("host-writes", shard.clone()), waiving("host-writes", whole)], [Exit::Passed, Exit::Failed]);
    assert_eq!(waiving("host-network", shard), Exit::Failed);
}

#[test]
fn only_the_full_summary_names_every_breach() {
    let record = record(breaching(&[&[Promise::HostReads][..]; 40]));
    let [brief, full] = [Detail::Brief, Detail::Full].map(|detail| terminal::summary(&record, detail));
    assert!(brief.lines().count() < 20 && !brief.contains("fs/39") && full.contains("fs/39"), "{brief}");
}
