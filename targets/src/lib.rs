//! Target files, and the kinds of backend that escape-drill drives.

pub mod backend;
mod capabilities;
mod command;
mod container;
mod error;
mod file;
mod http;
mod kestrel;
mod kubernetes;
mod log;
mod mcp;
mod named_files;
pub mod presets;
mod process;
mod program;
pub mod site;
mod stdio;
mod target;

pub use file::schema as file_schema;
pub use kestrel::profile::with_field as edit_kestrel_profile;
pub use target::{Host, ImageIds, SandboxLifetime, Target};
