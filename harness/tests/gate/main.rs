//! The evidence and the gate, through the real binary.

mod acceptance;
mod bad_files;
mod earlier_results;
mod project;
mod released;
mod selection;
mod tampering;
