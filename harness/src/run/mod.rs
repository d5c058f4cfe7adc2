//! Carries out plans: plants their decoys, launches their guests and answers their probes.

mod attempt;
pub mod backend;
pub mod batch;
pub mod ceiling;
pub mod context;
mod crowd;
pub mod file_tools;
mod launch;
mod launch_counts;
mod machines;
pub mod member;
pub mod pace;
mod paused;
pub mod preflight;
mod probes;
pub mod program;
pub mod record;
pub mod round;
pub mod samples;
mod sandbox_session;
pub mod timing;
pub mod tries;
mod twin;
