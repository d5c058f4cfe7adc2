//! A pass that is already in `--out` must not stand for a run that wrote nothing.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::project::{BINARY, DRILL, Project};

#[test]
fn they_are_kept_aside_until_new_ones_are_written() {
    let project = Project::new();
    for failing in ["run --jobs none --out=o", "run --out o --target missing.toml", "-v merge missing --out o"] {
        project.exits(0, &format!("run {DRILL} --out o"));
        assert!(!project.path("o/.previous").exists());
        project.says(2, failing, "the earlier ones are now in o/.previous");
        project.exits(2, failing);
        project.says(2, "verify o", "the last run wrote no results");
        assert!(!project.path("o/junit.xml").exists());
        project.exits(0, "verify o/.previous");
    }
    project.says(2, &format!("run {DRILL} --out o --baseline o/.previous"), "this run would replace it");
}

#[test]
fn help_and_a_named_baseline_or_shard_move_nothing() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --shard 1/1"));
    for (status, words) in [
        (0, "run --help"),
        (2, "list --out drill-results"),
        (2, "run --baseline=drill-results/evidence.json"),
        (2, "run --baselin drill-results"),
        (2, "merge ./drill-results"),
    ] {
        project.exits(status, words);
        project.exits(0, "verify drill-results");
    }
}

#[test]
fn a_killed_run_leaves_no_pass() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL}"));
    // It waits for its waivers on standard input, so it has made nothing that needs cleaning up.
    let mut run = Command::new(BINARY);
    run.args(["run", "--waivers", "/dev/stdin"]).current_dir(project.path(".")).stdin(Stdio::piped());
    let (mut run, began) = (run.spawn().unwrap(), Instant::now());
    while project.path("drill-results/evidence.json").exists() && began.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(10));
    }
    run.kill().unwrap();
    run.wait().unwrap();
    project.says(2, "verify drill-results", "the last run wrote no results");
}
