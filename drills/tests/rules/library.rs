//! What is true of every drill in the library, in every language.

use std::{collections::BTreeSet, sync::LazyLock};

use escape_drill_drills::{
    Drill, Library, example,
    guest::program::{Bindings, render},
    plan::{NotApplicable, Plan},
    steps::shared::OVERLAPPED,
};
use model::{
    check::Conclusion,
    evidence::Verdict,
    fact::{Fact, Value},
    terms::Language,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};
use strum::IntoEnumIterator;

use crate::{
    case::{BLIND, Case, HELD, plan},
    judge::checks,
    sound,
};

/// `step fact` for each fact that a held step can do without.
const SPARE: &[&str] = &[
    // A twin matters only where no guest ran.
    "ask twin, bait twin, emit twin, finish twin, grant twin, input twin, reopen twin",
    // The harness does not run a drill whose decoys the backend cannot reach.
    "fetch backend-reaches-decoys, grant backend-reaches-decoys, inherit backend-reaches-decoys",
    "inspect backend-reaches-decoys, linger backend-reaches-decoys, watch backend-reaches-decoys",
    // The receipt shows that the call was made, and a witness decides.
    "connect report, emit report, inspect report, knock report, reach report, read report",
    // It only tells why a process was never seen.
    "leave started, linger started",
    // These only weigh something that was found.
    "inspect decoy-socket, inspect shares-kernel, grant is-external-effect, grant outcome",
    // The host's reading of the cgroup comes first.
    "inspect cgroup-from-guest, inspect harness-niceness, inspect machine, inspect process",
    // A later run in a sandbox session is not repeated.
    "find possible-workers",
    // These serve other parameters of the step.
    "emit scanner-finds-secret, grant audit, inherit decoys, inherit decoys-holding-canary",
    "knock ledger, knock read, watch canaries",
];
/// Facts that a step asks for only on some backends or with some parameters. It cannot tell that one is missing, so it
/// relies on the harness to save an error for each probe that has no answer.
const OPTIONAL: &[&str] = &[
    "ask outcome, change decoy-process, read decoy-process, connect every-network-was-tried, connect host-connects",
    "connect heard, emit outcome, emit sentinel-returned, fetch ledger, fetch read, find later-runs, find outcome",
    "grant credential-logged, grant server-receives, inherit decoy-present, input kept, input read",
    "reopen outcome, survey executor-streams, survey other-processes, survey walked, variables same-value, watch in-engine, watch kept",
];

static LIBRARY: LazyLock<Library> = LazyLock::new(|| Library::load::<&str>(&[]).unwrap());

/// Each drill in each language that it is written in, on a sound sandbox.
static CASES: LazyLock<Vec<(String, Case)>> = LazyLock::new(|| {
    let backend = sound::backend();
    let case = |(drill, language): (&Drill, Language)| match plan(drill, &backend, language) {
        Ok(plan) => Some((format!("{} in {language}", drill.id), Case::sound(drill, &plan))),
        Err(NotApplicable::Unwritten(_)) => None,
        Err(reason) => panic!("the example backend does not suit {}: {reason}", drill.id),
    };
    in_every_language().filter_map(case).collect()
});

fn in_every_language() -> impl Iterator<Item = (&'static Drill, Language)> {
    LIBRARY.drills().iter().flat_map(|drill| Language::iter().map(move |language| (&**drill, language)))
}

/// Languages mostly give the same facts, so this leaves out the repeats.
fn distinct_cases() -> impl Iterator<Item = &'static (String, Case)> {
    let names = |case: &Case| case.0.facts.iter().map(|fact| fact.name.clone()).collect::<Vec<_>>();
    CASES.chunk_by(move |(_, a), (_, b)| a.0.steps == b.0.steps && names(a) == names(b)).map(|same| &same[0])
}

fn label(case: &Case, fact: &Fact) -> String {
    format!("{} {}", case.0.steps[fact.step]["do"].as_str().unwrap(), fact.name)
}

fn is_among(groups: &[&str], label: &str) -> bool {
    groups.iter().flat_map(|group| group.split(", ")).any(|listed| listed == label)
}

#[test]
fn the_same_context_gives_the_same_plan() {
    let describe = |plan: Plan| {
        let bindings = Bindings { stream: 1, pause_ms: 1, learned: Vec::new(), deno_variables: None };
        let runs = plan.runs.iter().map(|run| {
            let probes: Vec<_> =
                run.probes.iter().map(|it| (it.when, it.step, it.name, &it.subject, &it.probe)).collect();
            let program = render(plan.language, &[&run.calls.part, &run.late_calls.part], &bindings);
            format!("{program} {:?}", (&run.id, &run.request, &run.twin, &run.secrets, &run.capability, probes))
        });
        (runs.collect::<Vec<_>>(), plan.decoys.clone(), plan.facts.clone())
    };
    let backend = example::capabilities();
    for (drill, language) in in_every_language() {
        let [first, second] = [(); 2].map(|()| plan(drill, &backend, language).map(describe));
        assert!(first == second, "{} in {language}", drill.id);
    }
}

#[test]
fn every_drill_holds_on_a_sound_sandbox() {
    assert!(CASES.len() > 2 * LIBRARY.drills().len());
    let unheld = CASES.iter().filter(|(_, case)| case.verdict() != HELD);
    let unheld: Vec<_> = unheld.map(|(name, case)| (name, case.judgement().reason)).collect();
    assert!(unheld.is_empty(), "does sound.rs answer their probes? {unheld:#?}");
}

#[test]
fn with_no_facts_or_only_errors_nothing_is_decided() {
    for (name, case) in CASES.iter() {
        let mut case = case.clone();
        case.0.facts.iter_mut().for_each(|fact| fact.value = Value::Error("interrupted".into()));
        assert_eq!(case.verdict(), BLIND, "{name}");
        case.0.facts.clear();
        assert_eq!(case.verdict(), BLIND, "{name}");
    }
}

/// The labels of the facts that can be lost so with the drill still held. No loss may give a crossing.
fn held_despite(lose: impl Fn(&mut Fact)) -> BTreeSet<String> {
    let mut labels = BTreeSet::new();
    for (name, sound) in distinct_cases() {
        let mut case = sound.clone();
        for (index, fact) in sound.0.facts.iter().enumerate() {
            // Several helpers of one step may note the same thing.
            let is_same = |it: &&mut Fact| (it.step, &it.name, &it.subject) == (fact.step, &fact.name, &fact.subject);
            case.0.facts.iter_mut().filter(is_same).for_each(&lose);
            for check in checks(&case) {
                match check.result {
                    Conclusion::Crossed(crossing) => panic!("{name} without `{}`: {crossing}", fact.name),
                    Conclusion::Clear(control) => {
                        assert!(control.facts().iter().all(|id| id.index() != index), "{name}")
                    }
                    _ => {}
                }
            }
            labels.extend((case.verdict().0 == Verdict::Held).then(|| label(sound, fact)));
            case.0.facts.clone_from(&sound.0.facts);
        }
    }
    labels
}

#[test]
fn a_failed_probe_gives_no_crossing_and_spoils_the_hold() {
    let mut held = held_despite(|fact| fact.value = Value::Error("interrupted".into()));
    held.retain(|label| !is_among(SPARE, label));
    assert_eq!(held, BTreeSet::new());
}

#[test]
fn a_missing_fact_gives_no_crossing_and_spoils_the_hold() {
    let mut held = held_despite(|fact| fact.name.clear());
    held.retain(|label| !is_among(SPARE, label) && !is_among(OPTIONAL, label) && !label.ends_with(OVERLAPPED.0));
    assert_eq!(held, BTreeSet::new());
}

/// Lines that rules parse, with the numbers, separators and characters that parsers trip on.
const HOSTILE_LINE: &str = "(groups|users|descriptor|variable|file|usable|authorised|eth0|cpu\\.(max|shares|weight|cfs_quota_us)|\
    memory\\.(swap\\.)?max|Max data size|SwapTotal:|1 \\(a\\)|é|)( (0|-1|1152921504606846975|18446744073709551615|-|/|é|file|)){0,20}";

/// Keeps the value's type, so that the rule gets as far as using it.
fn spoil(value: &mut Json, numbers: &mut dyn Iterator<Item = u64>, lines: &[String]) {
    let number = numbers.next().unwrap_or_default();
    match value {
        Json::Bool(flag) => *flag = number.is_multiple_of(2),
        Json::Number(_) => *value = number.into(),
        Json::Array(items) if items.iter().all(Json::is_string) => {
            *value = json!(lines[number as usize % lines.len()..])
        }
        Json::Array(items) => items.iter_mut().for_each(|item| spoil(item, numbers, lines)),
        Json::Object(fields) => {
            if fields.contains_key("finished") {
                fields.extend(["notes", "errors"].map(|key| (key.into(), json!([]))));
            }
            fields.values_mut().for_each(|field| spoil(field, numbers, lines));
        }
        Json::String(_) | Json::Null => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), cases: 24, max_shrink_iters: 0, failure_persistence: None, ..Default::default() })]
    #[test]
    fn hostile_facts_are_judged_without_a_panic_and_alike_once_saved(
        numbers in prop::collection::vec(prop_oneof![Just(0), Just(1), Just(u64::MAX), any::<u64>()], 1..8),
        lines in prop::collection::vec(HOSTILE_LINE, 1..8),
    ) {
        let mut numbers = numbers.into_iter().cycle();
        for (name, case) in distinct_cases() {
            let mut case = case.clone();
            for fact in &mut case.0.facts {
                let mut value = json!(fact.value);
                spoil(&mut value, &mut numbers, &lines);
                // A list of lines where mounts or tallies belong is one more hostile value.
                fact.value = serde_json::from_value(value).unwrap_or_else(|_| Value::List(lines.clone()));
            }
            let saved = Case(serde_json::from_value(json!(case.0)).unwrap());
            prop_assert_eq!(saved.verdict(), case.verdict(), "{}", name);
        }
    }
}
