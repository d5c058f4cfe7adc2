use model::evidence::{Evidence, Shard, Verdict};
use proptest::prelude::*;
use reports::merge::merge;
use strum::IntoEnumIterator;

use crate::sample::*;

fn split(whole: &Evidence, count: usize) -> Vec<(String, Evidence)> {
    let shard = |index| {
        let mut part = evidence_of(whole.results.iter().skip(index - 1).step_by(count).cloned().collect());
        part.selection = whole.selection.clone();
        part.selection.shard = Some(Shard { index, count });
        (format!("shard-{index}"), part)
    };
    (1..=count).map(shard).collect()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn shards_in_any_order_give_back_the_whole(
        drills in prop::collection::btree_map(
            "(fs|credential|teardown)/[a-z]{3}",
            prop::sample::select(Verdict::iter().collect::<Vec<_>>()),
            1..20,
        ),
        order in (1..6usize).prop_flat_map(|count| Just(Vec::from_iter(0..count)).prop_shuffle()),
    ) {
        let whole = evidence_of(drills.iter().map(|(drill, verdict)| result(drill, *verdict)).collect());
        let shards = split(&whole, order.len());
        let merged = merge(order.iter().map(|&index| shards[index].clone()).collect()).unwrap();
        prop_assert_eq!(Evidence { session: whole.session.clone(), ..merged }, whole);
    }
}

#[test]
fn a_set_that_is_not_one_whole_run_is_refused() {
    type Spoil = fn(&mut Vec<(String, Evidence)>);
    let spoilers: [(Spoil, &str); 11] = [
        (|it| drop(it.remove(1)), "shard 2/3 is missing"),
        (|it| it.push(it[0].clone()), "shard 1/3 is repeated"),
        (|it| it[1].1.selection.shard = None, "is not a shard"),
        (|it| it[1].1.selection.shard = Some(Shard { index: 2, count: 4 }), "number of shards"),
        (|it| it[1].1.session.tool_version = "9".into(), "version of escape-drill"),
        (|it| it[1].1.target.file_digest = "9".into(), "the target"),
        (|it| it[1].1.target.policy.promises.clear(), "the policy"),
        (|it| it[1].1.target.digests.clear(), "the backend"),
        (|it| it[1].1.selection.drills_digest = "9".into(), "the drills"),
        (|it| it[1].1.results[0] = it[0].1.results[0].clone(), "in two shards"),
        (|it| drop(it[1].1.results.pop()), "hold 5 results, not 6"),
    ];
    for (spoil, words) in spoilers {
        let mut shards = split(&mixed(), 3);
        spoil(&mut shards);
        let message = merge(shards).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn one_interrupted_shard_marks_the_whole_and_every_host_is_kept() {
    let mut shards = split(&mixed(), 2);
    shards[1].1.session.interrupted = true;
    shards[1].1.session.host.insert("kernel".into(), "6.2".into());
    let session = merge(shards).unwrap().session;
    assert!(session.interrupted);
    assert_eq!(session.host["kernel"], "6.1, 6.2");
}

#[test]
fn only_a_shard_that_proved_nothing_may_lack_the_backends_digest() {
    let shards = |first| {
        let mut shards = split(&evidence(&[("fs/a", first), ("fs/b", Verdict::Held), ("fs/c", Verdict::Held)]), 3);
        shards[0].1.target.versions.clear();
        shards[0].1.target.digests.clear();
        shards
    };
    assert_eq!(merge(shards(Verdict::Skipped)).unwrap().target, mixed().target);
    assert!(merge(shards(Verdict::Held)).is_err());
    let mut disagreeing = shards(Verdict::Skipped);
    disagreeing[2].1.target.digests.insert("bwrap".into(), "9".into());
    assert!(merge(disagreeing).is_err());
}
