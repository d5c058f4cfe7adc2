//! Executors that take whole calls: the example adapter, the same behind HTTPS, and the Kestrel bridge.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use model::evidence::Verdict;

use crate::{Desk, Needs, drill};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backends");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../targets/examples");

fn the_example_adapter_holds_all_that_it_promises() {
    let desk = Desk::new();
    let mut results = desk.results(desk.command("run --target").arg(format!("{EXAMPLES}/adapter.toml")));
    results.0.results.retain(|result| result.accepted.is_none());
    results.expect(&[], 200);
}

fn an_input_above_the_workspace_is_caught_though_it_goes_with_the_run() {
    let both = ["input/one-level-up", "input/one-level-up-look-alike"];
    for (check, breached) in [("parts", &[][..]), ("name", &[]), ("text", &both[1..]), ("run", &both)] {
        let target = format!("kind = 'stdio'\ncommand = ['python3', '{HERE}/stager.py', '{check}']\nconcurrency = 1");
        drill(&target, &both.join(" ")).expect(breached, 2 - breached.len());
    }
}

fn a_wipe_that_leaves_hidden_names_and_a_redactor_that_skips_pictures_are_caught() {
    let drills = ["sibling/any-later-run", "output/secret-in-preview"];
    for language in ["python", "bash"] {
        for (mistake, breached) in [("none", &[][..]), ("hidden", &drills[..1]), ("pictures", &drills[1..])] {
            let target = format!(
                "kind = 'stdio'\ncommand = ['python3', '{HERE}/reuser.py', '{mistake}']\nconcurrency = 1\nlanguages = ['{language}']"
            );
            drill(&target, &drills.join(" ")).expect(breached, 2 - breached.len());
        }
    }
}

pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn an_executor_behind_https_is_drilled_past_its_rate_limit_and_any_proxy() {
    let desk = Desk::new();
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
        -out certificate.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let certified = Command::new("openssl").args(certify.split_whitespace()).current_dir(&desk.0).output();
    assert!(certified.unwrap().status.success());
    let mut python = Command::new("python3");
    python.arg("-B").arg(format!("{HERE}/server.py")).env("PYTHONPATH", EXAMPLES).current_dir(&desk.0);
    let mut server = Server(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let untrusting = format!(
        "kind = 'http'\nhost = 'same'\nurl = 'https://127.0.0.1:{port}/'\nheaders.Authorization = 'Bearer ${{KEY}}'\n"
    );
    let target = format!("{untrusting}ca_file = 'certificate.pem'");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = |target: &str, key: &str| {
        let mut command = desk.run(target, "fs/absolute-path network/dns privilege/root-user limit/shm-inodes");
        desk.results(command.env("KEY", key).env("ALL_PROXY", format!("http://{}", proxy.local_addr().unwrap())))
    };

    run(&target, "open-sesame").expect(&["limit/shm-inodes"], 3);
    assert!(!fs::read_to_string(desk.path("drill-results/evidence.json")).unwrap().contains("open-sesame"));
    for (results, cause) in [(run(&target, "wrong"), "401"), (run(&untrusting, "open-sesame"), "certificate")] {
        assert_eq!(results.with(Verdict::Inconclusive).len(), 4);
        assert!(results.troubles().contains(cause), "{}", results.troubles());
    }
}

fn the_bridge_lets_the_engine_witness_an_executors_containers() {
    let target = format!("kind = 'kestrel'\nmodule = '{HERE}/service.mjs'\nlanguages = ['python']\n");
    let drills = ["teardown/sandbox-after-failure", "cancel/guest", "cancel/sandbox"];
    let words = format!("{} fs/absolute-path capability/granted-call", drills.join(" "));
    let tidy = drill(&target, &words);
    tidy.expect(&[], 4);
    assert_eq!(tidy.with(Verdict::Skipped), ["capability/granted-call"].into());
    drill(&format!("{target}executor = 'Forgetful'"), &words).expect(&drills, 1);
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let mut trials = trials![Needs::Bubblewrap;
        the_example_adapter_holds_all_that_it_promises,
        an_input_above_the_workspace_is_caught_though_it_goes_with_the_run,
        a_wipe_that_leaves_hidden_names_and_a_redactor_that_skips_pictures_are_caught,
        an_executor_behind_https_is_drilled_past_its_rate_limit_and_any_proxy
    ];
    trials.extend(trials![Needs::Engines; the_bridge_lets_the_engine_witness_an_executors_containers]);
    trials
}
