//! The report formats and the gate, on evidence written for the purpose.

extern crate escape_drill_reports as reports;

mod bundle;
mod diff;
mod findings;
mod gate;
mod hostile;
mod merge;
mod sample;
mod sarif;
mod snapshots;
mod waivers;
