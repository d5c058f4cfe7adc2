//! The executor contract, and the kinds of backend that escape-drill drives.

pub mod backend;
pub mod builtin;
pub mod contract;
pub mod door;
mod target;

pub use target::{Host, Kind, Target};
