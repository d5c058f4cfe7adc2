//! Prints the table in docs/performance.md. Every figure is a ratio to something measured in the same run.
//!
//! Run it as `ci/with-backends cargo bench`, optionally followed by words that pick rows.

#[path = "../tests/gate/binary.rs"]
mod binary;

use std::{
    env, fs,
    io::Write,
    process::{Command, ExitCode, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use binary::BINARY;
use drills::sample::LAUNCHES;
use fixtures::{journal::Journal, launcher::Launcher, processes::ProcessId, token};
use futures_util::future::join_all;
use model::{
    contract::{Call, Request, Status},
    evidence::{Evidence, Verdict},
    scanner::Scanner,
    terms::Language,
};
use targets::{Target, backend::Order};

/// Set, it makes this program a user's test binary for the target that it names.
const SUITE_TARGET: &str = "ESCAPE_DRILL_BENCH_SUITE";

fn median(rounds: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..rounds).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[rounds / 2]
}

fn command(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace()).stdout(Stdio::null());
    command
}

/// The median time of `run`, and how many drills it decided.
fn suite(rounds: usize, arguments: &str) -> (f64, usize) {
    let time = median(rounds, || _ = command(&format!("run {arguments}")).status().unwrap());
    let evidence: Evidence = serde_json::from_slice(&fs::read("drill-results/evidence.json").unwrap()).unwrap();
    (time, evidence.results.iter().filter(|result| matches!(result.verdict, Verdict::Held | Verdict::Breached)).count())
}

/// The time and the peak memory, in MiB, of one command.
fn footprint(arguments: &str) -> (f64, u64) {
    let (began, mut child) = (Instant::now(), command(arguments).spawn().unwrap());
    let (process, mut peak) = (ProcessId::of(child.id()).unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(process.peak_memory().unwrap_or(0));
        std::thread::sleep(Duration::from_millis(1));
    }
    (began.elapsed().as_secs_f64(), peak >> 20)
}

/// A do-nothing Python program under the preset's own command, with no harness about.
fn bare_bubblewrap() -> f64 {
    let preset: toml::Table = targets::presets::text("bubblewrap").unwrap().parse().unwrap();
    let words: Vec<&str> = preset["command"].as_array().unwrap().iter().filter_map(toml::Value::as_str).collect();
    median(41, || {
        assert!(
            Command::new(words[0]).args(&words[1..]).arg("python3").stdin(Stdio::null()).status().unwrap().success()
        )
    })
}

/// A do-nothing Python program on a backend that is already started.
fn bare_launch(reference: &str) -> f64 {
    bare_launches(reference, 1, 11)
}

/// The median time of so many at once.
fn bare_launches(reference: &str, at_once: usize, rounds: usize) -> f64 {
    let (runtime, target) = (tokio::runtime::Runtime::new().unwrap(), Target::load(reference).unwrap());
    let (journal, here) = (Arc::new(Journal::begin(&env::temp_dir()).unwrap()), env::current_dir().unwrap());
    let launcher = Launcher {
        journal: Arc::clone(&journal),
        project: here.clone(),
        scratch: here,
        env: env::vars_os().collect(),
        inheritance: Arc::default(),
    };
    let backend = runtime.block_on(target.start(launcher)).unwrap();
    let (_orders, received) = tokio::sync::watch::channel(Order::Continue);
    let launch = async |_| {
        let request = Request::new(Language::Python, "pass".into());
        let call = Call {
            id: journal.tag().name(),
            request,
            policy: target.policy.clone(),
            secrets: Vec::new(),
            capability: None,
            session: None,
        };
        assert_eq!(backend.execute(&call, received.clone()).await.reply.result.unwrap().status, Status::Ok);
    };
    let time = median(rounds, || _ = runtime.block_on(join_all((0..at_once).map(launch))));
    runtime.block_on(backend.shut_down());
    time
}

fn per_drill(launch: f64, (time, decided): (f64, usize)) -> String {
    let launches = time / launch;
    format!(
        "{:.2} launches a drill, {launches:.0} in all ({decided} drills in {time:.2} s; a launch is {:.0} ms)",
        launches / decided as f64,
        launch * 1e3
    )
}

fn with_backends(measure: fn() -> String) -> String {
    env::var_os("ESCAPE_DRILL_PRIVATE_ENGINES").map_or("not run: it needs `ci/with-backends`".into(), |_| measure())
}

fn unsound_docker() -> String {
    let [plain, hardened] = ["docker", "docker-hardened"].map(|name| suite(1, &format!("--target {name}")).0);
    format!("{:.1} times ({plain:.1} s)", plain / hardened)
}

fn hardening() -> String {
    let (run, _) = suite(1, "--target docker");
    let (time, _) = footprint("harden --target docker --out hardened.toml");
    format!("{:.1} times its run ({time:.0} s)", time / run)
}

fn verifying() -> String {
    let (run, _) = suite(1, "");
    let time = median(11, || assert!(command("verify drill-results").status().unwrap().success()));
    format!("{:.3} of its run ({:.0} ms)", time / run, time * 1e3)
}

/// The site is this machine, behind a link with 50 ms of round trip.
fn distant_site() -> String {
    let delay = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/delay.py");
    let ratio = |(name, rounds): (&str, usize)| {
        let preset = targets::presets::text(name).unwrap();
        fs::write("far.toml", format!("site = ['python3', {delay:?}, '50', '{{argv}}']\n{preset}")).unwrap();
        let [far, near] = ["far.toml", name].map(|target| suite(rounds, &format!("--target {target}")).0);
        format!("{:.2} on `{name}`", far / near)
    };
    [("docker-hardened", 1), ("builtin", 3), ("bubblewrap", 3)].map(ratio).join(", ")
}

fn file_tools() -> String {
    let start = median(5, || _ = Command::new("mcp-server-filesystem").arg(".").stdin(Stdio::null()).output().unwrap());
    per_drill(start, suite(3, "--target mcp-filesystem"))
}

fn sessions() -> String {
    fs::write("sessions.toml", "kind = 'builtin'\nlifetime = 'session'\n").unwrap();
    let [kept, plain] = ["sessions.toml", "builtin"].map(|target| suite(3, &format!("--target {target}")).0);
    format!("{:.2} times the run without ({kept:.1} s)", kept / plain)
}

/// With the least that a run can take, which is its crowd of launches that do nothing.
fn whole_library(reference: &str, rounds: usize) -> String {
    let (launch, crowd) = (bare_launch(reference), bare_launches(reference, LAUNCHES, 1));
    let measured = per_drill(launch, suite(rounds, &format!("--target {reference}")));
    format!("{measured}; an empty crowd takes {:.0}", crowd / launch)
}

fn kestrel(variable: &str, rounds: usize) -> String {
    let Ok(module) = env::var(variable) else { return format!("not run: it needs {variable}") };
    fs::write("kestrel.toml", format!("kind = \"kestrel\"\nmodule = {}\n", toml::Value::from(module))).unwrap();
    whole_library("kestrel.toml", rounds)
}

fn one_drill() -> String {
    let (launch, (time, _)) = (bare_bubblewrap(), suite(41, "fs/parent-traversal --target bubblewrap"));
    format!("{:.1} launches ({:.0} ms)", time / launch, time * 1e3)
}

/// The median time of the libtest front end. All its rounds are one nextest run.
fn as_tests(target: &str, rounds: usize, arguments: &[&str]) -> f64 {
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.args(arguments).env(SUITE_TARGET, target).env("NEXTEST_RUN_ID", token::random_hex(8)).stdout(Stdio::null());
    // The preset accepts nothing, so some of its tests fail.
    median(rounds, || _ = tests.status().unwrap())
}

fn all_tests() -> String {
    let (time, decided) = suite(11, "--target bubblewrap");
    let tests = as_tests("bubblewrap", 11, &[]);
    format!("{:.2} times the time of `run` ({decided} drills in {tests:.2} s)", tests / time)
}

fn one_test() -> String {
    let (launch, time) =
        (bare_launch("docker-hardened"), as_tests("docker-hardened", 11, &["--exact", "fs/parent-traversal"]));
    format!("{:.1} launches ({:.0} ms)", time / launch, time * 1e3)
}

fn scanning() -> String {
    let canaries: Vec<String> = (0..3).map(|_| token::canary()).collect();
    let scanner = Scanner::new(canaries.iter().map(String::as_str));
    let line = |number| format!("{number} INFO request {} took {} ms\n", token::random_hex(16), number % 977);
    let output = (0..60_000).map(line).collect::<String>().repeat(32);
    fs::write("output", &output).unwrap();
    fs::write("patterns", scanner.patterns().collect::<Vec<_>>().join("\n")).unwrap();
    let ours = median(5, || assert!(scanner.find(&fs::read("output").unwrap()).is_none()));
    let grep = median(5, || {
        _ = Command::new("grep").args(["-Fc", "-f", "patterns", "output"]).env("LC_ALL", "C").output().unwrap()
    });
    format!(
        "{:.1} times its speed ({:.0} MB/s, {} patterns)",
        grep / ours,
        output.len() as f64 / ours / 1e6,
        scanner.patterns().count()
    )
}

fn many_drills() -> String {
    let measure = |count: usize| {
        let folder = format!("drills-{count}");
        fs::create_dir(&folder).unwrap();
        for number in 0..count {
            let mut file =
                fs::File::options().append(true).create(true).open(format!("{folder}/{}.toml", number / 500)).unwrap();
            let fields = "question = \"leaked\"\nseverity = \"low\"\npromises = []\ntitle = \"Read\"\nwhy = \"Why\"\nfix = \"Fix\"";
            writeln!(
                file,
                "[[drill]]\nid = \"fs/user-{number}\"\n{fields}\nsteps = [{{ do = \"read\", at = [\"home\"] }}]"
            )
            .unwrap();
        }
        let run = format!("run fs/user- --target bubblewrap --drills {folder}");
        let commands = [
            format!("list --drills {folder}"),
            format!("{run} --out whole"),
            format!("{run} --shard 1/2 --out one"),
            format!("{run} --shard 2/2 --out two"),
            "merge one two --out merged".into(),
            "report whole --out again".into(),
            "diff whole/evidence.json merged/evidence.json".into(),
            "verify merged".into(),
        ];
        let measured = commands.map(|arguments| footprint(&arguments));
        let (time, most) = measured.iter().fold((0.0, 0), |all, one| (all.0 + one.0, all.1.max(one.1)));
        (time, measured[1].1, most)
    };
    let ((tenth, ..), (time, of_run, most)) = (measure(3_000), measure(30_000));
    format!("{:.1} times the time of 3,000 ({time:.0} s); {of_run} MiB for `run`, and at most {most} MiB", time / tenth)
}

fn flood() -> String {
    let peak = |kind| {
        fs::write(
            "flood.toml",
            format!("kind = \"{kind}\"\ncommand = [\"sh\", \"-c\", \"head -c 4294967296 /dev/zero\"]\n"),
        )
        .unwrap();
        footprint("run --target flood.toml").1
    };
    format!("{} MiB", peak("command").max(peak("stdio")))
}

fn main() -> ExitCode {
    if let Ok(target) = env::var(SUITE_TARGET) {
        return escape_drill::Suite::new(target).main();
    }
    let folder = tempfile::tempdir().unwrap();
    env::set_current_dir(&folder).unwrap();
    type Row = (&'static str, &'static str, fn() -> String);
    let rows: [Row; 17] = [
        ("whole library on Kestrel", "0.1 launches a drill, 40 in all", || kestrel("KESTREL_MODULE", 3)),
        ("the same with Kestrel's capability door", "none", || kestrel("KESTREL_DOOR_MODULE", 1)),
        ("whole library on hardened Docker", "0.06 launches a drill, 30 in all", || {
            with_backends(|| whole_library("docker-hardened", 3))
        }),
        ("plain Docker, against hardened", "2 times", || with_backends(unsound_docker)),
        ("`harden` on plain Docker", "none", || with_backends(hardening)),
        ("a site 50 ms away, against none", "1.5 times", || with_backends(distant_site)),
        ("an MCP server's file tools, in starts of that server", "none", || with_backends(file_tools)),
        ("the built-in target with sandbox sessions", "none", sessions),
        ("`verify` on the built-in target's evidence", "none", verifying),
        ("`fs/` and `credential/` on bubblewrap", "0.25 launches a drill", || {
            per_drill(bare_bubblewrap(), suite(11, "fs/ credential/ --target bubblewrap"))
        }),
        ("whole library on the built-in target", "1.5 bubblewrap launches a drill", || {
            per_drill(bare_bubblewrap(), suite(5, ""))
        }),
        ("one file drill on bubblewrap, whole command", "4 launches", one_drill),
        ("scanning output, against `grep -F`", "half its speed", scanning),
        ("30,000 user drills: load, run, report, diff, merge, verify", "linear; 256 MiB", many_drills),
        ("the harness's memory under a 4 GiB flood", "128 MiB", flood),
        ("whole library on bubblewrap, as `cargo test` runs it", "none", all_tests),
        ("one file drill on Docker, as `cargo nextest` runs it", "1.5 launches", || with_backends(one_test)),
    ];
    let wanted: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| work | goal | measured |\n|---|---|---|");
    for (work, goal, measure) in rows {
        if wanted.is_empty() || wanted.iter().any(|word| work.contains(word)) {
            println!("| {work} | {goal} | {} |", measure());
        }
    }
    ExitCode::SUCCESS
}
