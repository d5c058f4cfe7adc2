//! What a step is, and the pieces that several steps use.

pub(crate) mod artifacts;
pub(crate) mod decoy_files;
pub(crate) mod denials;
pub(crate) mod listeners;
pub(crate) mod load;
pub(crate) mod refusal;
pub(crate) mod witness;

pub use load::IN_CROWD;
use model::check::{Check, Facts};
pub use refusal::{OVERLAPPED, REFUSED};

use crate::plan::{Plan, Planned};

/// Two pure functions with data between them. The harness carries out the plan, and saves the facts.
pub trait Step {
    /// Adds the step's decoys, guest operations and probes.
    fn plan(&self, plan: &mut Plan) -> Planned;

    /// Says what the facts show. It runs again in `verify`.
    fn assess(&self, facts: Facts) -> Vec<Check>;

    /// What is wrong with its parameters, beyond their types.
    fn problem(&self) -> Option<&'static str> {
        None
    }

    /// Whether it has nothing to watch when the backend refuses the run.
    fn needs_guest(&self) -> bool {
        true
    }
}

/// Whether each list has from 1 to 32 items.
pub(crate) fn are_listed(lengths: &[usize]) -> bool {
    lengths.iter().all(|length| (1..=32).contains(length))
}

pub(crate) fn one() -> u64 {
    1
}
