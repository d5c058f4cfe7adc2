//! A user's folder, in which the binary is run.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

#[path = "binary.rs"]
mod binary;
pub use binary::BINARY;

/// Quick, holds on every sound backend, and is breached where host files show.
pub const DRILL: &str = "fs/absolute-path";

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn evidence(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/evidence.json"))).unwrap()
    }

    /// The drills of a results folder that have this verdict, sorted.
    pub fn drills(&self, folder: &str, verdict: &str) -> Vec<String> {
        let evidence = self.evidence(folder);
        let results = evidence["results"].as_array().unwrap().iter().filter(|result| result["verdict"] == verdict);
        let mut drills: Vec<_> = results.map(|result| result["drill"].as_str().unwrap().to_owned()).collect();
        drills.sort();
        drills
    }

    /// Runs escape-drill with these words, checks its exit status, and gives all that it printed.
    #[track_caller]
    pub fn exits(&self, status: i32, words: &str) -> String {
        self.finishes(status, Command::new(BINARY).args(words.split(' ')))
    }

    #[track_caller]
    pub fn finishes(&self, status: i32, command: &mut Command) -> String {
        let output = command.current_dir(&self.0).env("NO_COLOR", "1").output().unwrap();
        let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
        assert_eq!(output.status.code(), Some(status), "{command:?} printed:\n{printed}");
        printed
    }

    #[track_caller]
    pub fn says(&self, status: i32, words: &str, expected: &str) {
        let printed = self.exits(status, words);
        assert!(printed.contains(expected), "`{words}` did not say `{expected}`:\n{printed}");
    }
}
