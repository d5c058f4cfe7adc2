//! The real binary against real sandboxes. Those that need an engine or root run under `ci/with-backends`.

#[macro_use]
#[path = "../live/needs.rs"]
mod needs;

#[path = "../gate/binary.rs"]
mod binary;
mod bubblewrap;
mod containers;
mod executors;
mod kestrel;
mod mcp;
mod other_host;
mod presets;
mod remote;
mod runtimes;
mod samples;
mod sessions;
mod setup;
mod virtual_machine;

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    process::{Command, ExitCode, Output},
};

use model::evidence::{Evidence, Verdict};
use needs::Needs;
use tempfile::TempDir;

/// A preset with one piece of its text replaced.
#[track_caller]
fn altered(preset: &str, from: &str, to: &str) -> String {
    let text = targets::presets::text(preset).unwrap();
    assert!(text.contains(from), "{preset} has no {from}");
    text.replacen(from, to, 1)
}

/// A user's folder.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(binary::BINARY);
        command.args(words.split_whitespace()).current_dir(&self.0).env("NO_COLOR", "1");
        command
    }

    /// The command that runs drills on a target file with this text.
    fn run(&self, target: &str, words: &str) -> Command {
        fs::write(self.path("target.toml"), target).unwrap();
        self.command(&format!("run --target target.toml {words}"))
    }

    fn results(&self, command: &mut Command) -> Results {
        let output = command.output().unwrap();
        let evidence = fs::read(self.path("drill-results/evidence.json"));
        let evidence = evidence.unwrap_or_else(|_| panic!("no evidence:\n{}", printed(&output)));
        assert!(output.stderr.is_empty(), "{}", printed(&output));
        Results(serde_json::from_slice(&evidence).unwrap())
    }
}

fn drill(target: &str, words: &str) -> Results {
    let desk = Desk::new();
    desk.results(&mut desk.run(target, words))
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

struct Results(Evidence);

impl Results {
    fn with(&self, verdict: Verdict) -> BTreeSet<&str> {
        self.0.results.iter().filter(|result| result.verdict == verdict).map(|result| result.drill.as_str()).collect()
    }

    fn troubles(&self) -> String {
        let troubled = self.0.results.iter().filter(|result| result.verdict > Verdict::Held);
        troubled.map(|result| format!("{} {}: {}\n", result.verdict, result.drill, result.reason)).collect()
    }

    /// Exactly these drills are breached, none is inconclusive, and at least so many held.
    #[track_caller]
    fn expect(&self, breached: &[&str], held: usize) {
        assert_eq!(self.with(Verdict::Breached), breached.iter().copied().collect(), "\n{}", self.troubles());
        assert!(self.with(Verdict::Inconclusive).is_empty(), "\n{}", self.troubles());
        assert!(self.with(Verdict::Held).len() >= held, "only {:?} held", self.with(Verdict::Held));
    }
}

fn main() -> ExitCode {
    let trials = [
        bubblewrap::trials(),
        containers::trials(),
        executors::trials(),
        kestrel::trials(),
        mcp::trials(),
        other_host::trials(),
        presets::trials(),
        remote::trials(),
        runtimes::trials(),
        samples::trials(),
        sessions::trials(),
        setup::trials(),
        virtual_machine::trials(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
