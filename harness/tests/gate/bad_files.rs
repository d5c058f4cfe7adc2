use std::{fs, process::Command};

use crate::project::{BINARY, DRILL, Project};

#[test]
fn unusable_evidence_gets_a_clear_message_from_every_command() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out good"));
    let good = project.read("good/evidence.json");
    fs::create_dir(project.path("bad")).unwrap();
    for (content, message) in [
        (&good[..good.len() / 2], "is truncated"),
        ("", "is truncated"),
        (r#"{"name": "a package"}"#, "is not escape-drill evidence"),
        ("<html>", "is not escape-drill evidence"),
        (&"[".repeat(100_000), "is not escape-drill evidence"),
        (r#"{"format": 3, "results": {}}"#, "use a newer escape-drill"),
        (&good.replace(r#""format": 2"#, r#""format": 3"#), "use a newer escape-drill"),
        (&good.replace(r#""held""#, r#""fine""#), "is damaged"),
    ] {
        project.write("bad/evidence.json", content);
        for command in ["verify bad", "report bad", "merge bad", "diff good bad", "diff bad good", "run --baseline bad"]
        {
            project.says(2, command, message);
        }
    }
}

#[test]
fn a_baseline_saved_on_windows_still_serves() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out good"));
    project.write("baseline.json", format!("\u{feff}{}", project.read("good/evidence.json").replace('\n', "\r\n")));
    project.says(0, "diff baseline.json good", "No regression");
}

#[test]
fn a_bad_option_stops_the_run_before_any_drill_and_loses_nothing() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL}"));
    let earlier = project.read("drill-results/evidence.json");
    project.write("summary.md", "mine");
    project.write("waivers.toml", "[[waiver]]\ndril = 'fs/a'\n");
    for (option, message) in [
        ("--baseline ./drill-results/evidence.json", "this run would replace it"),
        ("--baseline missing.json", "cannot read missing.json"),
        ("--waivers waivers.toml", "did you mean `drill`"),
        ("--sign-key summary.md", "is not an Ed25519 private key"),
        ("--out .", "summary.md was not written by escape-drill"),
        ("--out summary.md", "cannot create the folder"),
    ] {
        let printed = project.exits(2, &format!("run {DRILL} {option}"));
        assert!(printed.contains(message) && !printed.contains(DRILL), "{printed}");
    }
    assert_eq!(
        (project.read("summary.md"), project.read("drill-results/.previous/evidence.json")),
        ("mine".into(), earlier)
    );
}

#[test]
fn a_full_disk_keeps_the_earlier_reports() {
    let project = Project::new();
    project.exits(0, &format!("run {DRILL} --out earlier"));
    project.exits(0, "run fs/ --shard 1/1 --out shard");
    // A small disk of its own, with room for the first report but not for them all.
    let script = r#"
        mkdir disk && mount -t tmpfs -o size=1m none disk && cp -r earlier disk/results || exit 9
        cat /dev/zero >disk/filler 2>/dev/null; truncate -s -16K disk/filler
        "$0" merge shard --out disk/results; status=$?
        diff -r earlier disk/results/.previous && exit $status"#;
    let printed = project.finishes(2, Command::new("unshare").args(["-rm", "sh", "-c", script, BINARY]));
    assert!(printed.contains("cannot write disk/results/") && printed.contains("the disk is full"), "{printed}");
    assert!(printed.contains("Did anything escape?"), "the verdicts are still shown:\n{printed}");
}
