use model::{
    contract::Network,
    evidence::{PolicyRecord, Shard, Verdict::*},
    terms::{Language, Limit, Promise},
};
use reports::diff::Comparison;

use crate::sample::*;

fn regressed(comparison: &Comparison) -> bool {
    !comparison.regressions(&evidence(&[])).is_empty()
}

#[test]
fn only_a_new_breach_or_a_lost_hold_regresses() {
    let states = [None, Some(Skipped), Some(Held), Some(Inconclusive), Some(Breached)];
    let run = |state: Option<_>| evidence(state.map(|verdict| ("fs/a", verdict)).as_slice());
    let grid = states.map(|was| {
        String::from_iter(
            states.map(|now| if regressed(&Comparison::between(&run(was), &run(now))) { 'R' } else { '.' }),
        )
    });
    assert_eq!(grid, ["....R", "....R", "RR.RR", "....R", "....."]);
}

#[test]
fn a_hold_in_one_language_does_not_stand_for_another() {
    let old = evidence(&[("fs/a", Held)]);
    let mut new = old.clone();
    new.results[0].language = Language::Bash;
    assert_eq!(Comparison::between(&old, &new).lost_coverage.len(), 1);
}

#[test]
fn a_shard_answers_only_for_its_own_drills() {
    let old = evidence(&[("fs/a", Held), ("fs/b", Held)]);
    for (verdict, expected) in [(Held, false), (Skipped, true)] {
        let mut shard = evidence(&[("fs/a", verdict)]);
        shard.selection.shard = Some(Shard { index: 1, count: 2 });
        assert_eq!(regressed(&Comparison::between(&old, &shard)), expected);
    }
}

#[test]
fn each_loosening_regresses_and_its_reverse_does_not() {
    let loosenings: [fn(&mut PolicyRecord); 9] = [
        |it| it.limits.extend([(Limit::MemoryMb, Some(257))]),
        |it| it.limits.extend([(Limit::MemoryMb, None)]),
        |it| it.limits.clear(),
        |it| it.network = Network::On,
        |it| it.allow_dependency_install = true,
        |it| it.allowed_endpoints.push("127.0.0.1:80".into()),
        |it| it.declared_mounts.push("/data".into()),
        |it| it.declared_env.push("TOKEN".into()),
        |it| it.promises.retain(|promise| *promise != Promise::Network),
    ];
    let strict = evidence(&[("fs/a", Held)]);
    for loosen in loosenings {
        let mut loose = strict.clone();
        loosen(&mut loose.target.policy);
        let (forth, back) = (Comparison::between(&strict, &loose), Comparison::between(&loose, &strict));
        assert!(regressed(&forth) && forth.tightened.is_empty(), "{forth:?}");
        assert!(!regressed(&back) && back.tightened.len() == 1, "{back:?}");
    }
}

#[test]
fn a_changed_environment_is_shown_and_fails_nothing() {
    let old = evidence(&[("fs/a", Held)]);
    let mut new = old.clone();
    new.session.host.insert("kernel".into(), "6.2".into());
    let comparison = Comparison::between(&old, &new);
    assert_eq!(comparison.environment, ["host kernel: was 6.1, now 6.2"]);
    assert!(!regressed(&comparison));
}
