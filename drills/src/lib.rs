//! The drill format, the library, the steps that drills are made of, and the judge. Nothing here touches the host.

mod drill;
pub mod example;
pub mod guest;
pub mod judge;
mod library;
pub mod names;
pub mod needs;
pub mod plan;
pub mod probe;
mod run;
pub mod runtime;
pub mod sample;
pub mod steps;
pub mod surroundings;

pub use drill::{Drill, DrillId, FAMILIES, Run};
pub use library::{Library, file_schema};
pub use run::{Ending, LONGEST_CLOSE_MS, LONGEST_LIMIT_MS, OVERRUN_GRACE_MS, SandboxSession, Start, answer_slack_ms};
