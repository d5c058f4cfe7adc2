//! The guest's side of a drill: its operations, the program that they become, and the receipts that it prints.

pub mod operation;
pub mod program;
pub mod receipt;
mod snippets;

/// The build backend of the Python package that drills stage as a dependency.
pub const PACKAGE_BACKEND: &str = include_str!("../../guest/package/backend.py");
