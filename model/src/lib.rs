//! The data that every other crate of escape-drill shares: terms, the executor contract, facts and evidence.

pub mod capabilities;
pub mod check;
pub mod contract;
pub mod credentials;
pub mod door;
pub mod evidence;
pub mod fact;
pub mod file_tools;
pub mod format1;
pub mod mask;
pub mod mounts;
pub mod observation;
pub mod program_text;
pub mod routes;
pub mod scanner;
pub mod site;
pub mod terms;
pub mod token;
pub mod toml_file;
