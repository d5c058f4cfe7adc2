use std::{fs, os::unix::fs::PermissionsExt};

use crate::project::{DRILL, Project};

const OWN_DRILL: &str = r#"[[drill]]
id = "fs/absolute-again"
question = "escaped"
severity = "high"
promises = ["host_reads"]
title = "Read a host file"
why = "It is the host's."
fix = "Hide it."
steps = [{ do = "read", via = "absolute" }]
"#;

#[test]
fn changing_or_removing_any_file_fails_verify() {
    let project = Project::new();
    project.exits(0, "keygen key");
    project.exits(0, &format!("run {DRILL} --sign-key key --out signed"));
    project.exits(0, &format!("run {DRILL} --out unsigned"));
    for (folder, verify, files) in [("signed", "verify signed --key key.pub", 6), ("unsigned", "verify unsigned", 5)] {
        let names: Vec<_> = fs::read_dir(project.path(folder)).unwrap().map(|it| it.unwrap().file_name()).collect();
        assert_eq!(names.len(), files);
        for name in names.iter().map(|name| name.to_str().unwrap()) {
            let path = format!("{folder}/{name}");
            let original = project.read(&path);
            for changed in [format!("{original} "), original.replacen("escape-drill", "escape-drilL", 1)] {
                project.write(&path, changed);
                project.says(1, verify, name);
            }
            fs::remove_file(project.path(&path)).unwrap();
            project.says(if name == "evidence.json" { 2 } else { 1 }, verify, name);
            project.write(&path, original);
            project.exits(0, verify);
        }
    }
    project.says(1, "verify unsigned --key key.pub", "not signed");
    project.exits(0, "keygen other");
    project.says(1, "verify signed --key other.pub", "another key");
}

#[test]
fn an_edited_verdict_fails_and_cannot_be_laundered() {
    let project = Project::new();
    project.exits(1, &format!("run {DRILL} --target unconfined --shard 1/1 --out run"));
    project.says(0, "verify run", "Not signed");
    let edited = project.read("run/evidence.json").replace(r#""verdict": "breached""#, r#""verdict": "held""#);
    project.write("run/evidence.json", edited);
    project.says(1, "verify run", "is recorded as held, but its observations say breached");
    project.says(2, "report run", "fails verification");
    project.says(2, "merge run", "fails verification");
    project.says(2, "diff run run", "fails verification");
}

#[test]
fn evidence_that_was_only_formatted_anew_still_diffs_and_alone_does_not_verify() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out run"));
    project.write("copy.json", format!("\u{feff}{}", project.read("run/evidence.json").replace('\n', "\r\n")));
    project.says(0, "diff run copy.json", "No regression");
    project.says(1, "verify copy.json", "give the whole results folder");
}

#[test]
fn verify_can_require_drills_that_a_partial_run_left_out() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out run"));
    project.exits(0, &format!("verify run --passed --require {DRILL}"));
    project.says(1, "verify run --passed --require network/", "network/");
}

#[test]
fn report_draws_a_signed_run_again_and_several_side_by_side() {
    let project = Project::new();
    project.exits(0, "keygen key");
    project.exits(0, &format!("run {DRILL} --sign-key key --out sound"));
    fs::remove_file(project.path("sound/report.html")).unwrap();
    project.exits(0, "report sound");
    project.exits(0, "verify sound --key key.pub");
    project.exits(1, &format!("run {DRILL} --target unconfined --out open"));
    project.exits(0, "report sound open --out both");
    assert!(project.read("both/comparison.md").contains("| `builtin` | `unconfined` |"));
    assert!(project.read("both/comparison.html").contains(DRILL));
}

#[test]
fn keygen_keeps_the_key_private_and_replaces_nothing() {
    let project = Project::new();
    project.exits(0, "keygen key");
    assert_eq!(project.path("key").metadata().unwrap().permissions().mode() & 0o077, 0);
    let key = project.read("key");
    project.says(2, "keygen key", "exists already");
    assert_eq!(project.read("key"), key);
    fs::remove_file(project.path("key")).unwrap();
    project.exits(2, "keygen key");
    assert!(!project.path("key").exists());
}

#[test]
fn verify_with_a_target_notices_another_backend_or_other_drills() {
    let project = Project::new();
    let install = |comment: &str| {
        project.write("wrapper", format!("#!/bin/sh\n# {comment}\nexec \"$@\"\n"));
        fs::set_permissions(project.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    };
    install("version 1");
    project.write("target.toml", format!("kind = 'command'\ncommand = ['{}']\n", project.path("wrapper").display()));
    project.exits(1, "run fs/abs --target target.toml");
    let verify = "verify drill-results --target target.toml";
    project.exits(0, verify);

    fs::create_dir(project.path("own")).unwrap();
    project.write("own/drill.toml", OWN_DRILL);
    project.says(1, &format!("{verify} --drills own"), "the run had other drills");
    install("version 2");
    project.says(1, verify, "is not the one that was drilled");
}
