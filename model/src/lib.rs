//! The data that every other crate of escape-drill shares: terms, the executor contract, facts and evidence.

pub mod check;
pub mod contract;
pub mod credentials;
pub mod door;
pub mod evidence;
pub mod fact;
pub mod format1;
pub mod mask;
pub mod observation;
pub mod terms;
pub mod toml_file;
