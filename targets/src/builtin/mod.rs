//! The reference executor: Kestrel's contract on Linux namespaces, served over the stdio protocol.

/// Set, to the comma-separated faults, in a copy of the running binary that is to be the executor.
pub const ROLE_VARIABLE: &str = "ESCAPE_DRILL_BUILTIN";

/// Serves the protocol and exits if this process was started as the executor. Call it first in `main`.
pub fn serve_if_asked() {}
