//! The real binary against real sandboxes. Those that need an engine or root run under `ci/with-backends`.

mod bubblewrap;
mod containers;
mod executors;
mod presets;
mod setup;

use std::{
    collections::BTreeSet,
    env, fs,
    path::PathBuf,
    process::{Command, Output},
};

use model::evidence::{Evidence, Verdict};
use tempfile::TempDir;

/// Whether a test can go on. A missing backend skips it, unless all are required.
fn available(is_there: bool, what: &str) -> bool {
    let is_required = env::var("ESCAPE_DRILL_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
    assert!(is_there || !is_required, "{what} is missing");
    if !is_there {
        eprintln!("skipped: {what} is missing");
    }
    is_there
}

/// Tests never use an engine of the user's own.
fn has_private_backends() -> bool {
    available(env::var_os("ESCAPE_DRILL_PRIVATE_ENGINES").is_some(), "ci/with-backends")
}

fn has_bubblewrap() -> bool {
    let tried = Command::new("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "python3", "-V"]).output();
    available(tried.is_ok_and(|output| output.status.success()), "bubblewrap")
}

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
        let mut command = Command::new(env!("CARGO_BIN_EXE_escape-drill"));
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
