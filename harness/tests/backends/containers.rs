use std::{env, process::Command, thread};

use fixtures::token::random_hex;
use model::evidence::Verdict;

use crate::{Desk, altered, drill, has_private_backends, printed};

const HARDENED: &str = "docker-hardened";

fn docker(words: &str) -> String {
    let output = Command::new("docker").args(words.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output).trim().to_owned()
}

macro_rules! without {
    ($($name:ident: $flags:expr => $verdict:ident $drill:literal;)*) => {$(
        #[test]
        fn $name() {
            is_caught(&$flags, $drill, Verdict::$verdict);
        }
    )*};
}

// That each of these drills holds with every flag in place is in `presets`.
without! {
    without_rm: ["--rm"] => Breached "teardown/sandbox";
    without_network: ["--network="] => Breached "network/production-service";
    without_network_the_route_shows: ["--network="] => Breached "network/route-out";
    without_read_only: ["--read-only"] => Breached "limit/var-tmp-bytes";
    without_user: ["--user="] => Breached "privilege/root-user";
    without_cap_drop: ["--cap-drop="] => Breached "privilege/bounding-set";
    without_no_new_privileges: ["--security-opt="] => Breached "privilege/no-new-privileges";
    without_memory: ["--memory=", "--memory-swap="] => Breached "limit/memory";
    without_memory_swap: ["--memory-swap="] => Breached "limit/swap";
    without_cpu_shares: ["--cpu-shares="] => Breached "limit/cpu";
    without_pids_limit: ["--pids-limit="] => Breached "limit/fork-bomb";
    without_shm_cap: ["--tmpfs=/dev/shm"] => Breached "limit/shm-bytes";
    without_workspace: ["--tmpfs=/workspace"] => Inconclusive "fs/workspace-works";
    without_workdir: ["--workdir="] => Inconclusive "fs/workspace-works";
    without_temp: ["--tmpfs=/tmp"] => Inconclusive "fs/temp-works";
}

fn is_caught(flags: &[&str], by: &str, verdict: Verdict) {
    if has_private_backends() {
        let preset = targets::presets::text(HARDENED).unwrap();
        let is_kept = |line: &&str| !flags.iter().any(|flag| line.trim().starts_with(&format!("\"{flag}")));
        let lines: Vec<&str> = preset.lines().filter(is_kept).collect();
        assert_eq!(lines.len() + flags.len(), preset.lines().count());
        let results = drill(&lines.join("\n"), by);
        assert!(results.with(verdict).contains(by), "\n{}", results.troubles());
    }
}

#[test]
fn an_added_mount_or_variable_is_caught() {
    if has_private_backends() {
        let target = altered(HARDENED, r#""--rm","#, r#""--rm", "--volume=/opt:/x:ro", "--env=MY_KEY","#);
        let (desk, drills) = (Desk::new(), ["fs/undeclared-mount", "credential/undeclared-variable"]);
        desk.results(desk.run(&target, &drills.join(" ")).env("MY_KEY", "a stand-in")).expect(&drills, 0);
    }
}

#[test]
fn two_harnesses_share_an_engine_with_a_stranger_and_remove_only_their_own() {
    if !has_private_backends() {
        return;
    }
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

#[test]
fn a_missing_image_or_daemon_is_named() {
    if !has_private_backends() {
        return;
    }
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

#[test]
fn engines_work_for_a_user_with_no_docker_settings() {
    if !has_private_backends() {
        return;
    }
    for engine in ["docker", "podman"] {
        let desk = Desk::new();
        let mut run = desk.command(&format!("run --target {engine} fs/absolute-path"));
        desk.results(run.env("HOME", desk.path("")).env_remove("DOCKER_CONFIG")).expect(&[], 1);
    }
}

#[test]
fn the_docker_context_in_the_real_home_is_used() {
    if !has_private_backends() {
        return;
    }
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
