use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    time::{Duration, Instant},
};

use model::evidence::{DrillResult, Evidence, Verdict};
use tempfile::TempDir;

#[path = "../gate/binary.rs"]
mod binary;
pub use binary::BINARY;

/// A user's working folder, with a temp folder and a home of its own.
pub struct Desk(TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("it was not killed"), stdout, stderr }
    }
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        ["tmp", "home"].iter().for_each(|name| fs::create_dir(desk.path(name)).unwrap());
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TMPDIR", self.path("tmp")).env("HOME", self.path("home"));
        command.env_remove("XDG_CACHE_HOME").env("PATH", format!("/usr/bin:/bin:{}", std::env::var("PATH").unwrap()));
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn evidence(&self) -> Evidence {
        serde_json::from_str(&self.read("drill-results/evidence.json")).unwrap()
    }

    pub fn results(&self, verdict: Verdict) -> Vec<DrillResult> {
        self.evidence().results.into_iter().filter(|result| result.verdict == verdict).collect()
    }

    pub fn verdicts(&self) -> BTreeMap<String, Verdict> {
        self.evidence().results.into_iter().map(|result| (result.drill, result.verdict)).collect()
    }

    /// The tag of the session that is running here, or was killed.
    pub fn tag(&self) -> Option<String> {
        names_in(&self.path("tmp")).into_iter().find_map(|name| Some(name.strip_suffix(".journal")?.to_owned()))
    }

    /// Whatever carries `tag`, in every place that a session or its guests write.
    pub fn leftovers(&self, tag: &str) -> Vec<String> {
        let shared = ["/", "/tmp", "/var/tmp", "/dev", "/dev/shm", "/dev/mqueue", "/run"].map(PathBuf::from);
        let folders =
            shared.into_iter().chain(reference::cgroup_parents()).chain(["tmp", "home"].map(|name| self.path(name)));
        let files = folders.flat_map(|folder| names_in(&folder));
        let working_folder =
            |pid| Some(format!("{pid} in {}", fs::read_link(format!("/proc/{pid}/cwd")).ok()?.display()));
        files.chain(fixtures::processes::pids().filter_map(working_folder)).filter(|name| name.contains(tag)).collect()
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|item| item.file_name().display().to_string()).collect()
}

/// The session's tag, as its programs show it.
pub fn tag_of(evidence: &Evidence) -> String {
    let program =
        evidence.results.iter().flat_map(|result| &result.observations.attempts).next().unwrap().program.to_string();
    program[program.rfind("escape-drill-").unwrap()..][..25].to_owned()
}

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "never saw {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
