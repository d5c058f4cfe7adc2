//! The executor contract, and the kinds of backend that escape-drill drives.

pub mod backend;
pub mod builtin;
mod command;
mod container;
pub mod contract;
pub mod door;
mod file;
mod http;
mod kestrel;
pub mod presets;
mod process;
mod program;
mod stdio;
mod target;

pub use file::schema as file_schema;
pub use target::{Host, Kind, Target};
