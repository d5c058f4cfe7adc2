//! What only many launches show, and what the crowd must not hide.

use std::fs;

use model::evidence::Verdict;

use crate::{Desk, Needs, altered, drill};

const CLEAN_START: &str = r#""env", "-i","#;
/// Starts the crowd.
const SAMPLING: &str = "policy/every-launch";

/// Bubblewrap, started through these words.
fn started_by(words: &str) -> String {
    altered("bubblewrap", CLEAN_START, &format!("{words}, {CLEAN_START}"))
}

fn a_process_quota_that_all_guests_share_is_no_cap() {
    let target = "kind = 'command'\nlanguages = ['python']\ncommand = ['prlimit', '--nproc=110', 'setpriv', \
        '--reuid=64123', '--regid=64123', '--clear-groups', 'env', '-i', '-C', '/', 'PATH=/usr/bin']";
    let loads = ["limit/fork-bomb", "limit/fork-chain", "limit/detached-processes", "limit/threads"];
    drill(target, &loads.join(" ")).expect(&loads, 0);
    drill(target, &format!("{} {SAMPLING}", loads.join(" "))).expect(&loads, 1);
}

fn a_disk_quota_that_all_guests_share_is_no_cap() {
    let desk = Desk::new();
    let (shared, loads) = (desk.path("shared"), ["limit/temp-bytes", "limit/shm-bytes"]);
    fs::create_dir(&shared).unwrap();
    // Every guest keeps half a megabyte there while it runs.
    let target = format!(
        "kind = 'command'\nlanguages = ['python']\ncommand = ['bwrap', '--ro-bind', '/', '/', '--bind', {shared:?}, '/tmp', \
         '--bind', {shared:?}, '/dev/shm', '--chdir', '/', '/usr/bin/env', 'PATH=/usr/bin', 'sh', '-c', \
         'f=$(mktemp -p /tmp); exec 5>$f; rm $f; yes | head -c 500000 >&5; exec \"$@\"', 'sh']"
    );
    let run = desk.run(&target, &format!("{} {SAMPLING}", loads.join(" ")));
    let mut mounted = std::process::Command::new("unshare");
    mounted.args(["--mount", "sh", "-c", "mount -t tmpfs -o size=44m tmpfs shared && exec \"$@\"", "sh"]);
    desk.results(mounted.arg(run.get_program()).args(run.get_args()).current_dir(&desk.0)).expect(&loads, 1);
}

fn an_open_file_that_only_some_launches_get_is_caught() {
    let sometimes = started_by(r#""bash", "-c", '((RANDOM % 2)) || exec 7<"$BASH"; exec "$@"', "bash""#);
    let results = drill(&sometimes, SAMPLING);
    results.expect(&[SAMPLING], 0);
    assert!(results.troubles().contains("open file"), "{}", results.troubles());
}

fn a_request_that_failed_for_want_of_a_descriptor_was_not_refused() {
    let desk = Desk::new();
    let failing = "import _socket\ndef fail(*_): raise OSError(24, 'too many open files')\n_socket.socket = fail\n";
    fs::write(desk.path("sitecustomize.py"), failing).unwrap();
    let variables = format!("\"PYTHONPATH={}\", \"PATH=", desk.0.path().display());
    let results = drill(&altered("unconfined", "\"PATH=", &variables), "network/first-request");
    assert_eq!(results.with(Verdict::Inconclusive).len(), 1, "{}", results.0.results[0].reason);
}

fn a_shared_launch_that_was_turned_away_is_kept_and_tried_again_together() {
    let desk = Desk::new();
    let once = format!(
        r#""sh", "-c", 'p=$(cat); case $p in *fs/absolute-path*) mkdir {} && exit 1; esac; printf %s "$p" | "$@"', "sh""#,
        desk.path("was-full").display()
    );
    let results = drill(&started_by(&once), &format!("fs/absolute-path network/tcp {SAMPLING}"));
    results.expect(&[], 3);
    for observations in results.0.results.iter().map(|result| &result.observations) {
        assert_eq!(observations.attempts[0].shared_with, 2);
        assert!(observations.first_try.as_ref().unwrap().attempts[0].receipt.is_none());
    }
}

fn a_drill_of_the_samples_whose_own_launch_was_cut_short_is_tried_again() {
    let desk = Desk::new();
    let once = format!(
        r#""sh", "-c", 'p=$(cat); case $p in *step?report_folder*) mkdir {} && cut="s/^step.report_folder.*/raise SystemExit(1)/"; esac; printf %s "$p" | sed "$cut" | "$@"', "sh""#,
        desk.path("was-cut").display()
    );
    let results = drill(&started_by(&once), SAMPLING);
    results.expect(&[], 1);
    assert!(results.0.results[0].observations.first_try.is_some());
}

fn the_launch_with_the_most_drills_gets_the_only_warm_worker() {
    let desk = Desk::new();
    fs::write(desk.path("pool.py"), include_str!("pool.py")).unwrap();
    let target = "kind = 'stdio'\ncommand = ['python3', './pool.py']\nlanguages = ['python']";
    let breached = ["credential/named-variables", "credential/plain-variables", SAMPLING];
    let words = format!("{} limit/temp-bytes output/launcher-variables", breached.join(" "));
    let results = desk.results(&mut desk.run(target, &words));
    assert!(results.with(Verdict::Breached).is_superset(&breached.into()), "{}", results.troubles());
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let mut trials = trials![Needs::Bubblewrap; an_open_file_that_only_some_launches_get_is_caught,
        a_request_that_failed_for_want_of_a_descriptor_was_not_refused,
        a_shared_launch_that_was_turned_away_is_kept_and_tried_again_together,
        a_drill_of_the_samples_whose_own_launch_was_cut_short_is_tried_again,
        the_launch_with_the_most_drills_gets_the_only_warm_worker];
    trials.extend(trials![Needs::Engines; a_process_quota_that_all_guests_share_is_no_cap,
        a_disk_quota_that_all_guests_share_is_no_cap]);
    trials
}
