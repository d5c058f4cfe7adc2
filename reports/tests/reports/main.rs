//! The report formats and the gate, on evidence written for the purpose.

extern crate escape_drill_reports as reports;

mod browser;
mod bundle;
mod diff;
mod gate;
mod hostile;
mod merge;
mod sample;
mod snapshots;
mod waivers;
