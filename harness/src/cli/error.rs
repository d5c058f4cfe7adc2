//! Words the error that ended a command.

use std::{
    error::Error,
    io::{self, ErrorKind},
    iter,
};

use reports::text::printable_lines;

/// The message, with a remedy where the machine is at fault and the command is not.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut causes = iter::successors(Some(error), |&error| error.source());
    let remedy = causes.find_map(|cause| match cause.downcast_ref::<io::Error>()?.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Some("the disk is full; free some space and try again"),
        ErrorKind::ReadOnlyFilesystem => Some("that file system is read-only; choose another --out or TMPDIR"),
        ErrorKind::OutOfMemory => Some("this machine is out of memory; free some and try again"),
        _ => None,
    });
    let help = remedy.map_or_default(|remedy| format!("\nhelp: {remedy}"));
    format!("error: {}{help}", printable_lines(&error.to_string()))
}
