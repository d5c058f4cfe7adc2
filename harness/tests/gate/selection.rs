//! Shards and required drills.

use crate::project::{DRILL, Project};

#[test]
fn merged_shards_equal_one_run() {
    let project = Project::new();
    project.exits(0, "run fs/ --out whole");
    for index in 1..=3 {
        project.exits(0, &format!("run fs/ --shard {index}/3 --out {index} --baseline whole"));
    }
    project.exits(0, "keygen key");
    project.exits(0, "merge 3 1 2 --out merged --baseline whole --sign-key key");
    project.exits(0, "verify merged --key key.pub --target builtin");
    assert_eq!(project.drills("merged", "held"), project.drills("whole", "held"));

    project.says(2, "merge 1 2 3", "merge needs that option too");
    project.says(2, "merge 1 2 --baseline whole", "shard 3/3 is missing");
    project.says(2, "merge 1 2 3 2 --baseline whole", "shard 2/3 is repeated");
    project.says(2, "merge 1 2 3 --baseline whole --out 1", "would replace");
    project.exits(0, &format!("run {DRILL} --shard 3/3 --out other"));
    project.says(2, "merge 1 2 other --baseline whole", "not shards of one run");
    project.says(2, "run fs/ --baseline 1", "merge the shards first");
}

#[test]
fn what_a_shard_cannot_see_is_judged_at_the_merge() {
    let project = Project::new();
    project.exits(0, "run fs/ --out whole");
    for index in 1..=2 {
        project.exits(0, &format!("run {DRILL} --shard {index}/2 --out {index} --require network/"));
    }
    project.says(3, "merge 1 2", "required, but matching no drill");
    project.says(1, "merge 1 2 --baseline whole", "was held, now absent");
}

#[test]
fn a_required_drill_must_not_be_skipped() {
    let project = Project::new();
    // A wrapper has no artifacts.
    project.write("target.toml", "kind = 'command'\ncommand = ['env']\n");
    let run = "run fs/workspace-works output/artifacts-work --target target.toml";
    project.exits(0, &format!("{run} --require fs/"));
    project.says(3, &format!("{run} --require fs/ --require output/"), "required, but skipped");
    project.says(3, &format!("{run} --require limit/"), "required, but matching no drill");
}
