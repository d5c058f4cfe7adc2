//! Answers the probes that look at a run's reply, guest, backend or engine.

mod lifetimes;
pub mod reply;
pub mod run;
