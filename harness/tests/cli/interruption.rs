//! Signals, at awkward moments.

use std::{
    fs::File,
    process::{Child, Stdio},
    time::Duration,
};

use model::evidence::Verdict;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{Desk, eventually};

fn start(desk: &Desk, target: &str) -> (Child, String) {
    let child = desk.command(&format!("run --repeat 50 --target {target}")).stdout(Stdio::null()).spawn().unwrap();
    (child, eventually("a journal", || desk.tag()))
}

fn a_polite_signal_writes_partial_reports_and_leaves_nothing() {
    for (signal, target) in [(Signal::SIGINT, "builtin"), (Signal::SIGTERM, "builtin"), (Signal::SIGINT, "unconfined")]
    {
        let desk = Desk::new();
        let (mut child, tag) = start(&desk, target);
        std::thread::sleep(Duration::from_millis(1200));
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let status = child.wait().unwrap().code();
        assert!(desk.evidence().session.interrupted);
        assert!(desk.results(Verdict::Inconclusive).iter().any(|result| result.reason.contains("interrupted")));
        if target == "builtin" {
            assert_eq!(status, Some(3), "{:#?}", desk.results(Verdict::Breached));
        }
        eventually("the last sleeper to end", || desk.leftovers(&tag).is_empty().then_some(()));
        assert_eq!(desk.run("verify drill-results").status, 0);
    }
}

fn what_a_killed_session_left_is_removed_by_the_next() {
    for (delay_ms, target, next) in [
        (0, "builtin", "clean"),
        (150, "unconfined", "clean"),
        (700, "builtin", "run fs/create"),
        (1500, "unconfined", "run fs/create"),
    ] {
        let desk = Desk::new();
        let (mut child, tag) = start(&desk, target);
        std::thread::sleep(Duration::from_millis(delay_ms));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(!desk.leftovers(&tag).is_empty());
        // A child that was just forked shares the journal's lock until it starts its own program.
        File::open(desk.path(&format!("tmp/{tag}.journal"))).and_then(|journal| journal.lock()).unwrap();
        let ran = desk.run(next);
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        std::thread::sleep(Duration::from_millis(500));
        assert_eq!(desk.leftovers(&tag), Vec::<String>::new(), "{target} after {delay_ms} ms");
    }
}

pub fn trials() -> Vec<Trial> {
    trials![Needs::Nothing;
        a_polite_signal_writes_partial_reports_and_leaves_nothing,
        what_a_killed_session_left_is_removed_by_the_next
    ]
}
