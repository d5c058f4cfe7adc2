//! The gate, findings, `harden` and the pages, on real sandboxes and in a real browser.
//!
//! A test whose sandbox or browser is missing is listed as ignored, unless `ESCAPE_DRILL_REQUIRE_BACKENDS=1`.

#[macro_use]
mod needs;

mod browser;
mod cluster;
mod faults;
mod harden;
mod pages;
#[path = "../gate/project.rs"]
mod project;
mod story;
mod weakenings;

use std::process::ExitCode;

use libtest_mimic::Arguments;
use needs::Needs;

/// The bubblewrap preset's command, in a file that accepts what bubblewrap cannot do.
fn bubblewrap() -> String {
    let preset = targets::presets::text("bubblewrap").unwrap();
    let command = &preset[preset.find("\ncommand = [").unwrap()..];
    let command = &command[..command.find("\n]").unwrap()];
    let unlimited = ["memory_mb", "cpu_shares", "pids_limit", "workspace_inodes", "tmp_inodes"];
    let policy = unlimited.map(|limit| format!("{limit} = 'unlimited'\n")).concat();
    format!(
        "kind = 'command'{command}\n]\npromised = ['user_namespaces']\nnot_promised = ['descriptors', 'keyrings', 'core_dumps']\n[policy]\n{policy}"
    )
}

/// The ids of the findings in a results folder that are not accepted.
fn open_findings(project: &project::Project, folder: &str) -> Vec<String> {
    let findings = project.evidence(folder)["findings"].take();
    let open = findings.as_array().unwrap().iter().filter(|finding| finding["accepted"] == false);
    open.map(|finding| finding["id"].as_str().unwrap().to_owned()).collect()
}

fn main() -> ExitCode {
    let trials =
        [story::trials(), pages::trials(), harden::trials(), weakenings::trials(), faults::trials(), cluster::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
