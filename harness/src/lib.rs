//! Drills a code-execution sandbox and says whether anything survived, escaped or leaked.
//!
//! Most people use the `escape-drill` binary. To run drills under `cargo test` or `cargo nextest`, see [`Suite`].

mod attempt;
mod batch;
mod ceiling;
#[doc(hidden)]
pub mod cli;
mod harden;
mod interruption;
mod kit;
mod launch;
mod needs;
pub mod plan;
mod preflight;
mod record;
mod scene;
mod selftest;
pub mod session;
mod stage;
mod steps;
mod suite;
mod timing;

pub use suite::Suite;
