//! The evidence record of escape-drill, the formats drawn from it, and the release gate.
//!
//! A run's [`model::evidence::Evidence`] goes through the [`gate`] to become a [`record::Record`], which [`bundle`] writes to
//! a folder in every format. Nothing here decides a verdict.

mod attestation;
pub mod baseline;
pub mod bundle;
pub mod diff;
mod digest;
mod error;
pub mod findings;
pub mod folder;
mod formats;
pub mod gate;
pub mod keys;
pub mod merge;
mod overview;
pub mod record;
pub mod remark;
pub mod terminal;
pub mod text;
mod theatre;
mod unproven;
pub mod verify;

pub use error::Error;
pub use record::evidence_schema;
