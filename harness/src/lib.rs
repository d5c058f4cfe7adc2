//! Drills a code-execution sandbox and says whether anything survived, escaped or leaked.
//!
//! Most people use the `escape-drill` binary. To run drills under `cargo test` or `cargo nextest`, see [`Suite`].

#[doc(hidden)]
pub mod cli;
mod harden;
mod interruption;
mod options;
pub mod plan;
mod run;
mod selftest;
pub mod session;
mod suite;

pub use suite::Suite;
