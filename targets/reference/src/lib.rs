//! The reference executor: Kestrel's contract on Linux namespaces, served over the stdio protocol.
//!
//! Each call becomes a `Plan`, a plain value that says everything about the run, and `run` carries it out.
//! A seeded fault is an edit to that value, made in [`faults`] and nowhere else.

mod artifacts;
mod door;
pub mod faults;
mod file_tools;
mod http;
mod interpreter;
mod output;
mod plan;
mod proxy;
mod redact;
mod request;
mod run;
mod sandbox;
mod server;
mod sessions;

use std::{env, process};

pub use sandbox::cgroups::parents as cgroup_parents;

/// Set, to the comma-separated faults, in a copy of the running binary that is to be the executor.
pub const ROLE_VARIABLE: &str = "ESCAPE_DRILL_BUILTIN";

/// Serves the protocol and exits if this process was started as the executor, or as a remote site. Call it first in
/// `main`.
pub fn serve_if_asked() {
    fixtures::remote::serve_if_asked();
    let outcome = if env::var_os(sandbox::KEEPER_VARIABLE).is_some() {
        sandbox::keep()
    } else if let Ok(faults) = env::var(ROLE_VARIABLE) {
        faults::parse_list(&faults).and_then(server::serve)
    } else {
        return;
    };
    if let Err(error) = &outcome {
        eprintln!("the built-in executor stopped: {error}");
    }
    process::exit(outcome.is_err().into())
}
