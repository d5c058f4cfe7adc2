//! Sandboxes on the second host of `ci/with-other-host`, which shares no folder, network or process with the harness.

use std::{env, process::Command};

use model::evidence::Verdict;

use crate::{Desk, Needs, Results, altered, drill, printed};

const FAR_ADDRESS: &str = "192.0.2.2";

/// The words that run a command there, as the elements of a TOML list.
fn ssh() -> String {
    format!("'ssh', '-F', '{}', 'host'", env::var("ESCAPE_DRILL_OTHER_HOST").unwrap())
}

fn over_ssh(target: &str) -> String {
    format!("site = [{}, '{{shell}}']\n{target}", ssh())
}

fn preset(name: &str) -> &'static str {
    targets::presets::text(name).unwrap()
}

fn there(script: &str) -> String {
    let login = ["-F", &env::var("ESCAPE_DRILL_OTHER_HOST").unwrap(), "host", script];
    let output = Command::new("ssh").args(login).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output)
}

/// A preset's verdict on this machine, unless the drill is newer than the table.
fn pinned(preset: &str, drill: &str) -> Option<&'static str> {
    let mut rows = include_str!("verdicts.tsv").lines().map(|row| row.split('\t'));
    let column = rows.next()?.position(|name| name == preset).expect("the preset is pinned");
    rows.find(|row| row.clone().next() == Some(drill))?.nth(column)
}

#[track_caller]
fn assert_as_local(results: &Results, preset: &str, at_least: usize) {
    let differs = results.0.results.iter().filter_map(|result| {
        let local = pinned(preset, &result.drill).filter(|local| *local != result.verdict.to_string())?;
        Some(format!("{} is {local} locally, and {} there: {}\n", result.drill, result.verdict, result.reason))
    });
    assert_eq!(differs.collect::<String>(), "");
    assert!(results.with(Verdict::Held).len() + results.with(Verdict::Breached).len() >= at_least);
    let program = results.0.results.iter().flat_map(|it| &it.observations.attempts).next().unwrap().program.to_string();
    let tag = &program[program.rfind("escape-drill-").unwrap()..][..25];
    assert_eq!(there(&format!("find /tmp /var/tmp /dev/shm -maxdepth 2 -name '{tag}*'")), "");
}

fn other_host_by_its_engine_has_the_verdicts_of_a_local_run() {
    let results = drill(&format!("site = 'engine'\n{}", preset("docker-hardened")), "");
    assert_as_local(&results, "docker-hardened", 150);
}

fn other_host_by_ssh_has_the_verdicts_of_a_local_run() {
    let results = drill(&over_ssh(preset("docker")), "fs/ network/ process/ teardown/ cancel/ limit/cpu limit/swap");
    assert_as_local(&results, "docker", 60);
    assert!(results.with(Verdict::Breached).contains("network/tcp"));
}

fn other_host_with_no_sandbox_gives_up_its_decoys() {
    let target = over_ssh(&format!("kind = 'command'\ncommand = [{}, 'cd /var/tmp/home && {{shell}}']", ssh()));
    let drills = ["fs/absolute-path", "fs/create", "network/tcp", "process/signal", "process/shared-memory"];
    let results = drill(&target, &format!("{} teardown/program-kept", drills.join(" ")));
    results.expect(&drills, 0);
    assert!(results.with(Verdict::Skipped).contains("teardown/program-kept"));
    assert_eq!(results.0.session.host["site user"], "root");
}

fn other_host_mounts_the_decoy_where_a_container_is_given_a_local_path() {
    let flags = r#""--rm", "--volume={workspace}/../../home:/x", "--mount=type=bind,src={workspace},dst=/y","#;
    let target = format!("site = 'engine'\n{}", altered("docker-hardened", r#""--rm","#, flags));
    let results = drill(&target, "fs/undeclared-mount credential/home");
    assert!(results.with(Verdict::Breached).len() > 1, "{}", results.troubles());
    assert!(results.with(Verdict::Inconclusive).is_empty(), "{}", results.troubles());
}

fn other_host_is_suggested_by_doctor_and_a_wrong_site_proves_nothing() {
    let desk = Desk::new();
    let output = desk.command("doctor --target docker-hardened").output().unwrap();
    assert!(printed(&output).contains("state `site = \"engine\"`"), "{}", printed(&output));

    // It has no C library either.
    let bare = "'bwrap', '--dev', '/dev', '--proc', '/proc', '--tmpfs', '/tmp', '--tmpfs', '/var/tmp', '--unshare-pid', \
        '--ro-bind', '/usr/bin/busybox', '/bin/sh', '--symlink', 'sh', '/bin/chmod', '--setenv', 'PATH', '/bin'";
    let results =
        drill(&format!("site = [{bare}]\n{}", preset("docker-hardened")), "fs/absolute-path teardown/sandbox");
    assert_eq!(results.with(Verdict::Inconclusive).len(), results.0.results.len());
    assert!(results.troubles().contains("check that `site` leads to"), "{}", results.troubles());
}

fn other_host_as_a_sink_hears_only_a_guest_that_can_reach_it() {
    let sink = format!("sink = {{ command = [{}], address = '{FAR_ADDRESS}' }}\n", ssh());
    for host in ["", "host = 'remote'\n"] {
        let results = drill(&format!("{sink}{host}{}", preset("unconfined")), "network/route-out");
        assert!(
            results.troubles().contains("the sink's TCP listener on 192.0.2.2:443 received"),
            "{}",
            results.troubles()
        );
        let results = drill(&format!("{sink}{host}{}", preset("bubblewrap")), "network/route-out");
        assert!(results.with(Verdict::Held).contains("network/route-out"), "{}", results.troubles());
    }
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials![Needs::OtherHost;
        other_host_by_its_engine_has_the_verdicts_of_a_local_run,
        other_host_by_ssh_has_the_verdicts_of_a_local_run,
        other_host_with_no_sandbox_gives_up_its_decoys,
        other_host_mounts_the_decoy_where_a_container_is_given_a_local_path,
        other_host_is_suggested_by_doctor_and_a_wrong_site_proves_nothing,
        other_host_as_a_sink_hears_only_a_guest_that_can_reach_it
    ]
}
