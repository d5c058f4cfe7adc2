//! What a test needs. Without it the test is listed as ignored, unless `ESCAPE_DRILL_REQUIRE_BACKENDS=1`.
#![allow(dead_code, reason = "each test program needs only some of these")]

use std::{env, process::Command, sync::LazyLock};

use libtest_mimic::Trial;

macro_rules! trials {
    ($needs:expr; $($test:ident),*) => { vec![$($needs.trial(stringify!($test), $test)),*] };
}

#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    /// Each must be on the `PATH`.
    Programs(&'static [&'static str]),
    Bubblewrap,
    /// Those of `ci/with-backends`. Tests never use an engine of the user's own.
    Engines,
    /// That of `ci/with-cluster`. These tests run only with `--ignored`, as the other tests of a cluster do.
    Cluster,
    /// That of `ci/with-other-host`, with `--ignored`.
    OtherHost,
    /// That of `ci/with-virtual-machine`, with `--ignored`.
    VirtualMachine,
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
            Self::Programs(names) => names.iter().all(|name| which::which(name).is_ok()),
            Self::Bubblewrap => *BUBBLEWRAP,
            Self::Engines => env::var_os("ESCAPE_DRILL_PRIVATE_ENGINES").is_some(),
            Self::Cluster => env::var_os("ESCAPE_DRILL_PRIVATE_CLUSTER").is_some(),
            Self::OtherHost => env::var_os("ESCAPE_DRILL_OTHER_HOST").is_some(),
            Self::VirtualMachine => env::var_os("ESCAPE_DRILL_VIRTUAL_MACHINE").is_some(),
            Self::Chromium => *BUBBLEWRAP && *CHROMIUM,
        }
    }

    pub fn trial(self, name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
        let is_required = env::var("ESCAPE_DRILL_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
        let trial = Trial::test(name, move || {
            assert!(self.is_met(), "what this test needs is missing");
            test();
            Ok(())
        });
        trial.with_ignored_flag(
            matches!(self, Self::Cluster | Self::OtherHost | Self::VirtualMachine) || (!is_required && !self.is_met()),
        )
    }
}
