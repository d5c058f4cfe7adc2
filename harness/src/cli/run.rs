//! `escape-drill run`.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use clap::Args;
use drills::Library;
use model::evidence::Shard;
use reports::terminal::Detail;
use targets::Target;

use super::{Outcome, evidence::GateArgs, progress};
use crate::{interruption, options::DEFAULT_CEILING_PROCESSES, plan::Languages, session::Options};

const EXAMPLES: &str = "\
Examples:
  escape-drill run --target bubblewrap
  escape-drill run fs/ credential/ --target sandbox.toml --language all
  escape-drill run --target sandbox.toml --baseline certified/evidence.json --require network/";

/// Drill a sandbox and write the reports
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// Run the drills whose ids begin with these [default: all]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
    /// A preset's name or a target file
    #[arg(long, value_name = "NAME|FILE", default_value = "builtin")]
    target: String,
    /// python, javascript, bash, all, or the best that the target has for each drill
    #[arg(long, value_name = "NAME|all", default_value = "best")]
    language: Languages,
    /// How many launches may be in progress, while the machine has room [default: five a core, at most 16; twice that with a site]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run part I of N, for `merge` to join
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<Shard>,
    /// Run each drill N times; the worst verdict stands
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Add the drills in this folder
    #[arg(long, value_name = "DIR")]
    drills: Vec<PathBuf>,
    /// Give every drill a launch of its own
    #[arg(long)]
    no_share: bool,
    /// The memory, and the disk, that all loads together may take [default: half of what is free]
    #[arg(long, value_name = "MIB")]
    ceiling_mb: Option<u64>,
    /// The processes that all loads together may start
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CEILING_PROCESSES)]
    ceiling_processes: u64,
    #[command(flatten)]
    gate: GateArgs,
}

fn parse_shard(text: &str) -> Result<Shard, String> {
    let shard = text
        .split_once('/')
        .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
    shard
        .filter(|shard| (1..=shard.count).contains(&shard.index))
        .ok_or_else(|| "expected I/N with I from 1 to N, such as 2/4".into())
}

impl Run {
    pub fn run(self, detail: Detail) -> Outcome {
        let target = Target::load(&self.target)?;
        let drills = Library::load(&self.drills)?.select(&self.prefixes)?;
        let gate = self.gate.open((&target).into())?;
        let defaults = Options::new(target, drills);
        let options = Options {
            prefixes: self.prefixes,
            drill_folders: self.drills,
            languages: self.language,
            shard: self.shard,
            repeat: self.repeat.get(),
            jobs: self.jobs.map_or(defaults.jobs, usize::from),
            share: !self.no_share,
            ceiling_mb: self.ceiling_mb,
            ceiling_processes: self.ceiling_processes,
            ..defaults
        };
        let (runtime, interruption) = interruption::runtime()?;
        let outcome = runtime.block_on(progress::run(options, interruption, detail))?;
        super::warn_of_leftovers(&outcome.leftovers);
        let exit = gate.conclude(outcome.evidence, detail);
        // A digest of the backend may still be being taken for a session that was interrupted.
        runtime.shutdown_background();
        exit
    }
}
