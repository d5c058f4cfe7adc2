//! Files that the first release wrote or read, in evidence format 1.

use std::{path::Path, process::Command};

use crate::project::Project;

const GATED: &str = "--target sandbox.toml --drills drills --waivers waivers.toml";

fn released() -> Project {
    let (project, files) = (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/cf15ba2/."));
    project.finishes(0, Command::new("cp").arg("-r").arg(files).arg("."));
    project
}

#[test]
fn signed_evidence_verifies_until_it_is_changed() {
    let project = released();
    let verify = "verify signed --key release.key.pub --passed";
    let printed = project.exits(0, verify);
    assert!(printed.contains("0 came from the facts, 7 only from saved checks"), "{printed}");
    assert!(printed.contains("passed with 1 accepted breach"), "{printed}");
    project.write(
        "signed/evidence.json",
        project.read("signed/evidence.json").replace("\"live\": true", "\"live\": false"),
    );
    project.says(1, verify, "is recorded as held, but its observations say inconclusive");
}

#[test]
fn it_draws_and_diffs() {
    let project = released();
    project.says(2, "report signed", "give another --out");
    project.says(0, "report signed --out copy", "This copy is unsigned");
    project.exits(0, "verify copy");
    assert_eq!(project.evidence("copy")["format"], 2);
    assert!(project.read("copy/report.html").contains("received the guest&#39;s nonce"));
    project.says(0, "diff signed copy", "No regression");
    project.says(1, "diff signed baseline.json", "was held, now absent");
    project.exits(0, "report signed baseline.json --out both");
}

#[test]
fn its_shards_merge() {
    let project = released();
    project.exits(0, "merge shard-1 shard-2 --waivers waivers.toml --baseline baseline.json");
    project.exits(0, "verify drill-results --passed");
    assert_eq!(project.drills("drill-results", "breached"), ["network/tcp"]);
    project.says(1, "merge shard-1 shard-2", "breached");
}

#[test]
fn its_target_waivers_and_drills_pass_against_its_baselines() {
    let project = released();
    let prefixes = project.evidence("signed")["selection"]["prefixes"].clone();
    let prefixes = serde_json::from_value::<Vec<String>>(prefixes).unwrap().join(" ");
    project.exits(0, &format!("run {prefixes} {GATED} --baseline signed --baseline-key release.key.pub"));
    let held = project.drills("drill-results", "held");
    assert!(["credential/deploy-keys", "fs/raw-read"].iter().all(|own| held.contains(&own.to_string())), "{held:?}");
    project.exits(0, &format!("run {prefixes} {GATED} --baseline baseline.json"));
}
