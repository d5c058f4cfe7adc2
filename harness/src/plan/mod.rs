//! Decides, before anything runs, each drill's language, which drills are skipped, and which share a launch.

pub(crate) mod groups;
mod languages;
pub(crate) mod readiness;
pub(crate) mod trial;

pub use languages::Languages;
pub use trial::{Fate, Trial};
