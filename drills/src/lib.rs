//! The drill format, the library, and the guest programs that drills become.

mod drill;
pub mod judge;
mod library;
pub mod names;
pub mod program;
pub mod receipt;
mod snippets;
pub mod step;

pub use drill::{Drill, DrillId, Ending, FAMILIES, Run, Start};
pub use library::{Library, file_schema};

/// The build backend of the Python package that drills stage as a dependency.
pub const PACKAGE_BACKEND: &str = include_str!("../guest/package/backend.py");
