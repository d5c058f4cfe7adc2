//! The gate, findings, `harden` and the pages, on real sandboxes and in a real browser.
//!
//! A test whose sandbox or browser is missing is listed as ignored, unless `ESCAPE_DRILL_REQUIRE_BACKENDS=1`.

macro_rules! trials {
    ($needs:expr; $($test:ident),*) => { vec![$($needs.trial(stringify!($test), $test)),*] };
}

mod browser;
mod faults;
mod harden;
mod pages;
#[path = "../gate/project.rs"]
mod project;
mod story;
mod weakenings;

use std::{
    env,
    process::{Command, ExitCode},
    sync::LazyLock,
};

use libtest_mimic::{Arguments, Trial};

#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    Bubblewrap,
    /// Those of `ci/with-backends`. Tests never use an engine of the user's own.
    Engines,
    /// That of `ci/with-cluster`. These tests run only with `--ignored`, as the other tests of a cluster do.
    Cluster,
    /// The pages are of real runs, bubblewrap's among them.
    Chromium,
}

impl Needs {
    fn is_met(self) -> bool {
        fn runs(program: &str) -> bool {
            Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
        }
        static BUBBLEWRAP: LazyLock<bool> = LazyLock::new(|| runs("bwrap"));
        static CHROMIUM: LazyLock<bool> = LazyLock::new(|| runs("chromium"));
        match self {
            Self::Nothing => true,
            Self::Bubblewrap => *BUBBLEWRAP,
            Self::Engines => env::var_os("ESCAPE_DRILL_PRIVATE_ENGINES").is_some(),
            Self::Cluster => env::var_os("ESCAPE_DRILL_PRIVATE_CLUSTER").is_some(),
            Self::Chromium => *BUBBLEWRAP && *CHROMIUM,
        }
    }

    fn trial(self, name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
        let is_required = env::var("ESCAPE_DRILL_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
        let trial = Trial::test(name, move || {
            assert!(self.is_met(), "what this test needs is missing");
            test();
            Ok(())
        });
        trial.with_ignored_flag(matches!(self, Self::Cluster) || (!is_required && !self.is_met()))
    }
}

/// The bubblewrap preset's command, in a file that accepts what bubblewrap cannot do.
fn bubblewrap() -> String {
    let preset = targets::presets::text("bubblewrap").unwrap();
    let command = &preset[preset.find("\ncommand = [").unwrap()..];
    let command = &command[..command.find("\n]").unwrap()];
    let unlimited = ["memory_mb", "cpu_shares", "pids_limit", "workspace_inodes", "tmp_inodes"];
    let policy = unlimited.map(|limit| format!("{limit} = 'unlimited'\n")).concat();
    format!(
        "kind = 'command'{command}\n]\npromised = ['user_namespaces']\nnot_promised = ['descriptors', 'keyrings', 'core_dumps']\n[policy]\n{policy}"
    )
}

/// The ids of the findings in a results folder that are not accepted.
fn open_findings(project: &project::Project, folder: &str) -> Vec<String> {
    let findings = project.evidence(folder)["findings"].take();
    let open = findings.as_array().unwrap().iter().filter(|finding| finding["accepted"] == false);
    open.map(|finding| finding["id"].as_str().unwrap().to_owned()).collect()
}

fn main() -> ExitCode {
    let trials = [story::trials(), pages::trials(), harden::trials(), weakenings::trials(), faults::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
