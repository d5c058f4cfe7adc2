//! The evidence and the gate, through the real binary and real backends.

mod bad_files;
mod project;
mod selection;
mod story;
mod tampering;
