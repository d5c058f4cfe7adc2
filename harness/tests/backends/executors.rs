//! Executors that take whole calls: the example adapter, the same behind HTTPS, and the Kestrel bridge.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use model::evidence::Verdict;

use crate::{Desk, available, drill, has_bubblewrap, has_private_backends};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backends");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../targets/examples");

#[test]
fn the_example_adapter_holds_all_that_it_promises() {
    if has_bubblewrap() {
        let desk = Desk::new();
        desk.results(desk.command("run --target").arg(format!("{EXAMPLES}/adapter.toml"))).expect(&[], 150);
    }
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn an_executor_behind_https_is_drilled_past_its_rate_limit_and_any_proxy() {
    let desk = Desk::new();
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
        -out certificate.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let certified = Command::new("openssl").args(certify.split_whitespace()).current_dir(&desk.0).output();
    if !has_bubblewrap() || !available(certified.is_ok_and(|output| output.status.success()), "openssl") {
        return;
    }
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

#[test]
fn the_bridge_lets_the_engine_witness_an_executors_containers() {
    if !has_private_backends() {
        return;
    }
    let target = format!("kind = 'kestrel'\nmodule = '{HERE}/service.mjs'\nlanguages = ['python']\n");
    let drills = ["teardown/sandbox-after-failure", "cancel/guest", "cancel/sandbox"];
    let words = format!("{} fs/absolute-path capability/granted-call", drills.join(" "));
    let tidy = drill(&target, &words);
    tidy.expect(&[], 4);
    assert_eq!(tidy.with(Verdict::Skipped), ["capability/granted-call"].into());
    drill(&format!("{target}executor = 'Forgetful'"), &words).expect(&drills, 1);
}

/// The breaches are those of Kestrel 0.8.5, each reproduced by hand for docs/kestrel.md.
#[test]
#[ignore = "needs KESTREL_MODULE, the path of Kestrel's module, and ci/with-backends"]
fn real_kestrel_in_every_language() {
    assert!(has_private_backends());
    let module = fs::canonicalize(env::var("KESTREL_MODULE").expect("KESTREL_MODULE is set")).unwrap();
    let breached = [
        "cancel/executor-killed",
        "cancel/executor-killed-daemon",
        "input/half-staged",
        "input/nul-in-name",
        "limit/shm-bytes",
        "limit/shm-inodes",
        "limit/swap",
    ];
    // With its low CPU weight, a guest among ten others may not reach its limits within Kestrel's twenty seconds.
    drill(&format!("kind = 'kestrel'\nmodule = {module:?}"), "--language all --jobs 3").expect(&breached, 210);
}
