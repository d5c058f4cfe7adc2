//! A session's options.

use std::{path::PathBuf, sync::Arc};

use drills::Drill;
use model::evidence::Shard;
use targets::Target;

use crate::{plan::Languages, run::preflight::SharedPreflight};

pub const DEFAULT_CEILING_PROCESSES: u64 = 2_048;

/// What to run, and how.
#[derive(Clone)]
pub struct Options {
    pub target: Target,
    pub drills: Vec<Arc<Drill>>,
    /// How the drills were chosen, for the record and for the commands that reproduce them.
    pub prefixes: Vec<String>,
    pub drill_folders: Vec<PathBuf>,
    pub languages: Languages,
    pub shard: Option<Shard>,
    pub repeat: u32,
    /// How many launches may be in progress.
    pub jobs: usize,
    /// Whether drills that cannot disturb one another share a launch.
    pub share: bool,
    pub ceiling_mb: Option<u64>,
    pub ceiling_processes: u64,
    /// Set for a single test of a `cargo nextest` run, which also has no use for the backend's versions.
    pub shared_preflight: Option<SharedPreflight>,
}

impl Options {
    pub fn new(target: Target, drills: Vec<Arc<Drill>>) -> Self {
        // Many launches only wait, so there are more of them than cores.
        let jobs = (std::thread::available_parallelism().map_or(1, usize::from) * 5).min(16);
        // With a site they also wait for its link.
        let jobs = if target.site.is_some() { jobs * 2 } else { jobs };
        let (prefixes, drill_folders) = Default::default();
        let languages = Languages::Best;
        Self {
            target,
            drills,
            prefixes,
            drill_folders,
            languages,
            shard: None,
            repeat: 1,
            jobs,
            share: true,
            shared_preflight: None,
            ceiling_mb: None,
            ceiling_processes: DEFAULT_CEILING_PROCESSES,
        }
    }
}
