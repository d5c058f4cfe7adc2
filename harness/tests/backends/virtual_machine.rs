//! runc on another kernel, with cgroup v2 and swap, in the machine of `ci/with-virtual-machine`.

use std::{
    env,
    io::Write,
    process::{Command, Stdio},
    sync::LazyLock,
};

use model::evidence::Verdict;
use serde_json::{Value, json};

use crate::{Needs, drill};

const MEMORY: u64 = 64 << 20;
const LIMITS: [&str; 4] = ["limit/cpu", "limit/fork-bomb", "limit/memory-shared", "limit/swap"];

/// The ssh settings, once the wrapper is on the machine.
static LOGIN: LazyLock<String> = LazyLock::new(|| {
    let login = env::var("ESCAPE_DRILL_VIRTUAL_MACHINE").unwrap();
    let mut copy =
        Command::new("ssh").args(["-F", &login, "host", "cat >/runc.sh"]).stdin(Stdio::piped()).spawn().unwrap();
    copy.stdin.take().unwrap().write_all(include_bytes!("runc.sh")).unwrap();
    assert!(copy.wait().unwrap().success());
    login
});

fn target(runc: &str, resources: &Value, has_site: bool, cpu_shares: u64) -> String {
    let ssh = |command: &str| json!(["ssh", "-F", *LOGIN, "host", command]);
    let place = if has_site { format!("site = {}", ssh("{shell}")) } else { "host = 'remote'".into() };
    format!(
        "kind = 'command'\ncommand = {}\n{place}\nlanguages = ['python']\nstartup_timeout_ms = 120000\n\
         policy = {{ memory_mb = 64, pids_limit = 32, cpu_shares = {cpu_shares}, timeout_ms = 120000 }}",
        ssh(&format!("sh /runc.sh {runc} '{resources}' {{shell}}")),
    )
}

fn virtual_machine_holds_the_limits_that_are_set() {
    let resources = json!({"memory": {"limit": MEMORY, "swap": MEMORY}, "pids": {"limit": 32}, "cpu": {"shares": 128}});
    let drills = format!("{} fs/absolute-path network/tcp process/signal teardown/sandbox", LIMITS.join(" "));
    let results = drill(&target("newer-runc", &resources, true, 128), &drills);
    results.expect(&[], 8);
    let cpu = results.0.results.iter().find(|result| result.drill == "limit/cpu").unwrap();
    // By the straight line of older runtimes, this weight would stand for 526 shares.
    let from_host = cpu.observations.facts.iter().find(|fact| fact.name == "cgroup-from-host").unwrap();
    assert!(format!("{:?}", from_host.value).contains("cpu.weight 21"), "{from_host:?}");
}

fn virtual_machine_breaches_the_limits_that_are_too_wide() {
    // The guest passes its memory cap by way of swap.
    let resources =
        json!({"memory": {"limit": MEMORY, "swap": MEMORY * 4}, "pids": {"limit": 99}, "cpu": {"shares": 300}});
    drill(&target("newer-runc", &resources, true, 256), &LIMITS.join(" ")).expect(&LIMITS, 0);
}

fn virtual_machine_weighs_an_older_runtimes_shares_from_inside() {
    for (shares, verdict) in [(256, Verdict::Held), (1024, Verdict::Breached)] {
        let results = drill(&target("runc", &json!({"cpu": {"shares": shares}}), false, 256), "limit/cpu");
        assert!(results.with(verdict).contains("limit/cpu"), "{shares}: {}", results.troubles());
    }
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials![Needs::VirtualMachine;
        virtual_machine_holds_the_limits_that_are_set,
        virtual_machine_breaches_the_limits_that_are_too_wide,
        virtual_machine_weighs_an_older_runtimes_shares_from_inside
    ]
}
