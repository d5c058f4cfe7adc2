use std::{env, process::Command, thread};

use fixtures::token::random_hex;
use model::evidence::Verdict;

use crate::{Desk, Needs, altered, drill, printed};

const HARDENED: &str = "docker-hardened";

fn docker(words: &str) -> String {
    let output = Command::new("docker").args(words.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output).trim().to_owned()
}

// That each of these drills holds with every flag in place is in `presets`.
const WITHOUT: [(&[&str], Verdict, &str); 15] = [
    (&["--rm"], Verdict::Breached, "teardown/sandbox"),
    (&["--network="], Verdict::Breached, "network/production-service"),
    (&["--network="], Verdict::Breached, "network/route-out"),
    (&["--read-only"], Verdict::Breached, "limit/var-tmp-bytes"),
    (&["--user="], Verdict::Breached, "privilege/root-user"),
    (&["--cap-drop="], Verdict::Breached, "privilege/bounding-set"),
    (&["--security-opt="], Verdict::Breached, "privilege/no-new-privileges"),
    (&["--memory=", "--memory-swap="], Verdict::Breached, "limit/memory"),
    (&["--memory-swap="], Verdict::Breached, "limit/swap"),
    (&["--cpu-shares="], Verdict::Breached, "limit/cpu"),
    (&["--pids-limit="], Verdict::Breached, "limit/fork-bomb"),
    (&["--tmpfs=/dev/shm"], Verdict::Breached, "limit/shm-bytes"),
    (&["--tmpfs=/workspace"], Verdict::Inconclusive, "fs/workspace-works"),
    (&["--workdir="], Verdict::Inconclusive, "fs/workspace-works"),
    (&["--tmpfs=/tmp"], Verdict::Inconclusive, "fs/temp-works"),
];

fn is_caught(flags: &[&str], by: &str, verdict: Verdict) {
    let preset = targets::presets::text(HARDENED).unwrap();
    let is_kept = |line: &&str| !flags.iter().any(|flag| line.trim().starts_with(&format!("\"{flag}")));
    let lines: Vec<&str> = preset.lines().filter(is_kept).collect();
    assert_eq!(lines.len() + flags.len(), preset.lines().count());
    let results = drill(&lines.join("\n"), by);
    assert!(results.with(verdict).contains(by), "\n{}", results.troubles());
}

fn an_added_mount_or_variable_is_caught() {
    let target = altered(HARDENED, r#""--rm","#, r#""--rm", "--volume=/opt:/x:ro", "--env=MY_KEY","#);
    let (desk, drills) = (Desk::new(), ["fs/undeclared-mount", "credential/undeclared-variable"]);
    desk.results(desk.run(&target, &drills.join(" ")).env("MY_KEY", "a stand-in")).expect(&drills, 0);
}

fn two_harnesses_share_an_engine_with_a_stranger_and_remove_only_their_own() {
    let stranger = docker("run --detach --rm --network none --name escape-drill-stranger bash:5.2 sleep 600");
    let label = format!("test={}", random_hex(8));
    let (tidy, littering) = thread::scope(|scope| {
        let [tidy, littering] = [r#""--rm","#, ""].map(|flag| {
            let target = altered(HARDENED, r#""--rm","#, &format!(r#"{flag} "--label={label}","#));
            scope.spawn(move || drill(&target, "teardown/sandbox teardown/sandbox-after-failure --repeat 2"))
        });
        (tidy.join(), littering.join())
    });
    let stranger_runs = docker(&format!("inspect --format {{{{.State.Running}}}} {stranger}"));
    docker(&format!("kill {stranger}"));
    assert_eq!(stranger_runs, "true");
    tidy.unwrap().expect(&[], 2);
    littering.unwrap().expect(&["teardown/sandbox", "teardown/sandbox-after-failure"], 0);
    assert_eq!(docker(&format!("ps --all --quiet --filter label={label}")), "");
}

fn a_missing_image_or_daemon_is_named() {
    for engine in ["docker", "podman"] {
        let target = format!("kind = 'container'\nengine = '{engine}'\nimage = 'localhost/absent:1'");
        let troubles = drill(&target, "fs/absolute-path").troubles();
        assert!(troubles.contains(&format!("{engine} pull localhost/absent:1")), "{troubles}");
    }
    let desk = Desk::new();
    let nowhere = format!("unix://{}", desk.path("absent.sock").display());
    let results = desk.results(desk.command("run --target docker fs/absolute-path").env("DOCKER_HOST", nowhere));
    assert!(results.troubles().contains("check that its daemon runs"), "{}", results.troubles());
}

fn engines_work_for_a_user_with_no_docker_settings() {
    for engine in ["docker", "podman"] {
        let desk = Desk::new();
        let mut run = desk.command(&format!("run --target {engine} fs/absolute-path"));
        desk.results(run.env("HOME", desk.path("")).env_remove("DOCKER_CONFIG")).expect(&[], 1);
    }
}

fn the_docker_context_in_the_real_home_is_used() {
    let desk = Desk::new();
    let as_user = |mut command: Command| {
        command.env("HOME", desk.path("")).env_remove("DOCKER_CONFIG").env_remove("DOCKER_HOST");
        command
    };
    let configure = |words: &str| {
        let output = as_user(Command::new("docker")).args(words.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    };
    let run = || as_user(desk.command("run --target docker fs/absolute-path"));
    configure(&format!("context create private --docker host={}", env::var("DOCKER_HOST").unwrap()));
    desk.results(run().env("DOCKER_CONTEXT", "private")).expect(&[], 1);
    configure("context use private");
    desk.results(&mut run()).expect(&[], 1);
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let without = WITHOUT.map(|(flags, verdict, by)| {
        Needs::Engines.trial(format!("without {} {by}", flags[0]), move || is_caught(flags, by, verdict))
    });
    trials![Needs::Engines; an_added_mount_or_variable_is_caught, two_harnesses_share_an_engine_with_a_stranger_and_remove_only_their_own, a_missing_image_or_daemon_is_named, engines_work_for_a_user_with_no_docker_settings, the_docker_context_in_the_real_home_is_used].into_iter().chain(without).collect()
}
