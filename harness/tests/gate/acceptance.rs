//! What `verify`, `diff` and `--baseline` will take for a pass.

use crate::project::{DRILL, Project};

#[test]
fn verify_can_insist_on_a_recent_pass_of_the_whole_run() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out passed"));
    project.exits(0, &format!("run {DRILL} --shard 1/2 --out shard"));
    project.exits(1, &format!("run {DRILL} --target unconfined --out failed"));
    project.exits(0, "verify passed --passed --max-age 7d");
    project.says(1, "verify passed --max-age 1ms", "more than 1ms ago");
    project.says(2, "verify passed --max-age 7", "expected an age");
    project.exits(0, "verify failed");
    project.says(1, "verify failed --passed", "the gate did not pass");
    project.says(1, "verify shard --passed", "one shard");
}

#[test]
fn a_baseline_that_would_guard_nothing_is_refused() {
    let project = Project::new();
    project.exits(0, "keygen key");
    project.exits(0, "keygen other");
    project.exits(0, &format!("run {DRILL} --out signed --sign-key key"));
    project.exits(0, &format!("run {DRILL} --out unsigned"));
    project.exits(0, &format!("run {DRILL} --shard 1/2 --out shard"));
    project.exits(1, &format!("run {DRILL} --target unconfined --out open"));
    project.exits(0, &format!("run {DRILL} --baseline signed --baseline-key key.pub"));
    for (options, words) in [
        ("--baseline signed --baseline-key other.pub", "signed by another key"),
        ("--baseline unsigned --baseline-key key.pub", "not signed"),
        ("--baseline open", "is of the target unconfined"),
        ("--baseline open --target unconfined", "no boundary that held"),
    ] {
        project.says(2, &format!("run {DRILL} {options}"), words);
    }
    project.says(3, "diff signed shard", "is one shard");
    project.says(3, "diff shard signed", "is one shard");
    project.says(3, "diff open open", "no boundary that held");
}
