//! `escape-drill selftest`.

use std::{num::NonZeroUsize, thread::available_parallelism};

use clap::Args;
use drills::Library;
use indicatif::ProgressBar;
use reports::gate::Exit;

use super::{Outcome, print};
use crate::{interruption, selftest};

/// Show that the drills can fail, by seeding faults in the built-in sandbox
#[derive(Args)]
#[command(after_help = "Examples:\n  escape-drill selftest\n  escape-drill selftest network/ fs/symlink")]
pub struct Selftest {
    /// Test the drills whose ids begin with these, and the faults that are aimed at them [default: all]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
    /// How many faults may be on trial at once [default: three a core, at most 12]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Selftest {
    pub fn run(self) -> Outcome {
        let drills = Library::load::<&str>(&[])?.select(&self.prefixes)?;
        let sessions = self.jobs.map_or((available_parallelism().map_or(1, usize::from) * 3).min(12), usize::from);
        let (runtime, interruption) = interruption::runtime()?;
        let spinner = ProgressBar::new_spinner();
        let progress = &|subject| spinner.set_message(format!("drilling {subject}"));
        let matrix = runtime.block_on(selftest::Selftest { drills, sessions, interruption, progress }.run());
        spinner.finish_and_clear();
        let matrix = matrix?;
        print(&matrix.to_string())?;
        Ok(if matrix.passes() { Exit::Passed } else { Exit::Failed })
    }
}
