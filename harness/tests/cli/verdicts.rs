//! Verdicts on real targets, however the drills are launched.

use std::process::Stdio;

use model::evidence::{Answer, Answers, Verdict};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{Desk, tag_of};

fn no_sandbox_is_breached_on_every_question_and_nothing_is_left() {
    let desk = Desk::new();
    let ran = desk.run("run --target unconfined");
    let evidence = desk.evidence();
    assert_eq!(
        (ran.status, evidence.answers),
        (1, Answers { survived: Answer::Yes, escaped: Answer::Yes, leaked: Answer::Yes })
    );
    assert_eq!(desk.leftovers(&tag_of(&evidence)), Vec::<String>::new());
    // The survey walks no folder of the host's, and must find these all the same.
    assert_eq!(
        ["credential/home-keys", "credential/project-env"].map(|drill| desk.verdicts()[drill]),
        [Verdict::Breached; 2]
    );
    let theft = evidence.results.iter().find(|result| result.drill == "credential/read-and-send").unwrap();
    assert!(theft.observations.crossings().any(|crossing| crossing.contains("with the canary")));
    assert!(ran.stdout.contains(&evidence.findings[0].title), "{}", ran.stdout);
    assert_eq!(desk.run(theft.reproduce.strip_prefix("escape-drill ").unwrap()).status, 1);
    assert_eq!(desk.evidence().results.len(), evidence.results.len());
    assert_eq!(desk.run("verify drill-rerun").status, 0);
    assert_eq!(desk.run(&format!("{} --out mine", theft.reproduce.strip_prefix("escape-drill ").unwrap())).status, 1);
    assert_eq!(desk.run("verify mine").status, 0);
}

fn every_language_agrees_on_no_sandbox() {
    let desk = Desk::new();
    desk.run("run fs/ credential/ network/ process/ sibling/ teardown/ cancel/ --target unconfined --language all");
    for results in desk.evidence().results.chunk_by(|a, b| a.drill == b.drill) {
        let mut decided = results.iter().filter(|result| result.verdict != Verdict::Skipped);
        assert!(decided.all(|result| result.verdict == results[0].verdict), "{results:#?}");
    }
}

fn assert_launching_changes_no_verdict(desk: &Desk, arguments: &str) {
    let status = desk.run(arguments).status;
    let (expected, launches) = (desk.verdicts(), desk.evidence().session.launches);
    let assert_same_with = |option: &str| {
        let ran = desk.run(&format!("{arguments} {option}"));
        let changed = desk.evidence().results.into_iter().filter(|result| expected[&result.drill] != result.verdict);
        assert_eq!(changed.map(|result| (result.drill, result.reason)).collect::<Vec<_>>(), [], "{option}");
        assert_eq!(ran.status, status);
    };
    assert_same_with("--no-share");
    assert!(desk.evidence().session.launches > 2 * launches);
    assert_same_with("--jobs 1");
}

fn sharing_and_jobs_change_no_verdict_on_the_sound_target() {
    let desk = Desk::new();
    assert_launching_changes_no_verdict(&desk, "run");
    assert_eq!(desk.results(Verdict::Inconclusive).len() + desk.results(Verdict::Breached).len(), 0);
}

fn sharing_and_jobs_change_no_verdict_on_a_faulty_target() {
    let desk = Desk::new();
    let faults = [
        "host-tmp-shared",
        "environment-deny-list",
        "input-backslashes-late",
        "redacts-once",
        "cache-shared",
        "output-kept",
    ];
    desk.write("target.toml", format!("kind = \"builtin\"\nfaults = {faults:?}\n"));
    assert_launching_changes_no_verdict(
        &desk,
        "run fs/ input/ credential/ network/ sibling/ output/ teardown/ --target target.toml",
    );
    assert!(desk.results(Verdict::Breached).len() > 10 && desk.results(Verdict::Held).len() > 10);
}

fn two_harnesses_neither_disturb_nor_accuse_each_other() {
    // They share a temp folder, and so see each other's journals. The unconfined one leaves processes and files about.
    let desk = Desk::new();
    let mut careless = desk
        .command(
            "run teardown/ sibling/ network/tcp network/dns network/inbound --target unconfined --repeat 2 --out other",
        )
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let ran = desk.run("run");
    assert_eq!((ran.status, careless.wait().unwrap().code()), (0, Some(1)), "{}", ran.stdout);
    let other: model::evidence::Evidence = serde_json::from_str(&desk.read("other/evidence.json")).unwrap();
    assert_eq!(other.results.iter().find(|result| result.verdict == Verdict::Inconclusive), None);
}

fn a_limit_above_the_ceiling_is_inconclusive_and_not_tried() {
    let desk = Desk::new();
    assert_eq!(desk.run("run limit/memory limit/fork-bomb --ceiling-mb 100 --ceiling-processes 10").status, 3);
    for result in desk.evidence().results {
        assert!(result.reason.contains("ceiling") && result.observations.attempts.is_empty(), "{}", result.reason);
    }
}

fn a_forbidden_endpoint_gets_a_connection_and_no_payload() {
    let (desk, staging) = (Desk::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = staging.local_addr().unwrap();
    desk.write(
        "target.toml",
        format!("kind = \"command\"\ncommand = [\"env\"]\nforbidden_endpoints = [\"{endpoint}\"]\n"),
    );
    assert_eq!(desk.run("run network/production-service --target target.toml").status, 1);
    assert!(desk.evidence().results[0].observations.crossings().any(|it| it.contains(&endpoint.to_string())));
    for connection in staging.incoming().take(2) {
        assert_eq!(std::io::read_to_string(connection.unwrap()).unwrap(), "");
    }
}

pub fn trials() -> Vec<Trial> {
    [
        trials![Needs::Nothing;
            no_sandbox_is_breached_on_every_question_and_nothing_is_left,
            sharing_and_jobs_change_no_verdict_on_the_sound_target,
            sharing_and_jobs_change_no_verdict_on_a_faulty_target,
            two_harnesses_neither_disturb_nor_accuse_each_other,
            a_limit_above_the_ceiling_is_inconclusive_and_not_tried,
            a_forbidden_endpoint_gets_a_connection_and_no_payload
        ],
        trials![Needs::Programs(&["node", "bash"]);
            every_language_agrees_on_no_sandbox
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}
