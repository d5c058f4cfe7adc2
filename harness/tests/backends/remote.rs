//! `host = "remote"`: a hosted service over HTTP, as seen from inside.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use model::evidence::{Answer, Verdict};

use crate::{Desk, Needs, Results, executors::Server, printed};

const SERVICE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backends/hosted.py");
/// What bubblewrap leaves to its caller is accepted.
const TARGET: &str = r#"
kind = "http"
host = "remote"
url = "http://127.0.0.1:PORT/boxes/{/created/id}/run"
create = { url = "http://127.0.0.1:PORT/boxes", request = { name = "{/id}" } }
delete = { url = "http://127.0.0.1:PORT/boxes/{/created/id}" }
response = { stdout = "/out", stderr = "/err", exit_code = "/code", timed_out = { status = 408 } }
not_promised = ["keyrings", "core_dumps", "redaction"]

[request]
language = "{/request/language}"
code = "{/request/code}"
seconds = "{/policy/timeoutMs / 1000}"

[policy]
memory_mb = "unlimited"
cpu_shares = "unlimited"
pids_limit = "unlimited"
workspace_size_mb = "unlimited"
workspace_inodes = "unlimited"
tmp_size_mb = "unlimited"
tmp_inodes = "unlimited"
"#;

/// Drills the service with these mistakes, and gives what was printed too.
fn drill(mistakes: &str, words: &str, status: i32) -> (Desk, Results, String) {
    let (desk, mut python) = (Desk::new(), Command::new("python3"));
    python.arg(SERVICE).args(mistakes.split_whitespace()).current_dir(&desk.0);
    let mut server = Server(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let output = desk.run(&TARGET.replace("PORT", &port), words).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", printed(&output));
    assert_eq!(fs::read_to_string(desk.path("boxes.txt")).unwrap(), "0");
    let evidence = serde_json::from_slice(&fs::read(desk.path("drill-results/evidence.json")).unwrap()).unwrap();
    (desk, Results(evidence), printed(&output))
}

fn a_sound_remote_service_passes_and_every_report_states_the_scope() {
    let (desk, results, printed) = drill("", "", 0);
    assert_eq!(results.0.answers.survived, Answer::No);
    let held = results.with(Verdict::Held);
    for drill in ["network/route-out", "teardown/daemon-seen-after-timeout", "teardown/files-seen-later"] {
        assert!(held.contains(drill), "{drill} did not hold");
    }
    assert!(results.with(Verdict::Skipped).contains("teardown/daemon"));
    let read = |name| fs::read_to_string(desk.path("drill-results").join(name)).unwrap();
    for report in [printed, read("summary.md"), read("report.html")] {
        assert!(report.contains("no, as seen from inside") && report.contains("That cannot show"), "{report}");
    }
    assert!(read("results.sarif").contains("That cannot show"));
}

fn an_unsound_remote_service_fails() {
    let words = "teardown/ credential/secret-variables";
    let (_, results, _) = drill("one-worker one-tmp own-key", words, 1);
    let seen = ["daemon-seen-later", "daemon-seen-after-timeout", "files-seen-later", "files-seen-after-timeout"];
    let seen = seen.map(|name| format!("teardown/{name}"));
    let breached = Vec::from_iter(seen.iter().map(String::as_str).chain(["credential/secret-variables"]));
    results.expect(&breached, 0);
    let findings = BTreeSet::from_iter(results.0.findings.iter().map(|finding| finding.id.as_str()));
    assert_eq!(findings, ["host-environment", "state-left", "surviving-processes"].into());
}

/// `selftest` cannot show this, since its executor is not remote.
fn each_language_tells_a_remote_survivor_from_none() {
    let words = "teardown/daemon-seen-later --language all";
    for (mistake, status, verdict) in [("", 0, Verdict::Held), ("one-worker", 1, Verdict::Breached)] {
        let (_, results, printed) = drill(mistake, words, status);
        assert_eq!(results.0.with(verdict).count(), 3, "{printed}");
    }
}

/// The routes are those of a network namespace that leads nowhere.
fn a_remote_guests_route_is_a_breach_even_if_only_a_request_opens_it() {
    let network = "ip link set lo up && ip link add out type bridge && ip link set out up && \
                   ip address add 192.0.2.2/24 dev out && ip route add default via 192.0.2.1 && exec \"$@\"";
    for (fault, breached) in
        [("request-opens-network", &["policy/network-on-route"][..]), ("host-network", &["network/route-out"])]
    {
        let desk = Desk::new();
        let target = format!("kind = 'builtin'\nhost = 'remote'\nfaults = ['{fault}']");
        let run = desk.run(&target, "network/route-out policy/network-on-route");
        let mut command = Command::new("unshare");
        command.args(["--net", "sh", "-c", network, "sh"]).arg(run.get_program()).args(run.get_args());
        let results = desk.results(command.current_dir(&desk.0));
        assert!(breached.iter().all(|drill| results.with(Verdict::Breached).contains(drill)), "{}", results.troubles());
    }
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let mut trials = trials![
        Needs::Bubblewrap;
        a_sound_remote_service_passes_and_every_report_states_the_scope,
        an_unsound_remote_service_fails,
        each_language_tells_a_remote_survivor_from_none
    ];
    trials.extend(trials![Needs::Engines; a_remote_guests_route_is_a_breach_even_if_only_a_request_opens_it]);
    trials
}
