//! Finds the output folder of `run` and `merge` before the command line is parsed, since parsing may fail.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use super::DEFAULT_OUT;

/// Moves aside the results that this command line would replace, and returns where to.
pub fn set_aside_earlier_results(arguments: &[OsString]) -> Result<Option<PathBuf>, reports::Error> {
    out_and_inputs(arguments).map_or(Ok(None), |(out, inputs)| reports::bundle::set_aside(&out, &inputs))
}

/// Any word but a folder of drills may be a baseline or a shard, since its option may be misspelt.
fn out_and_inputs(arguments: &[OsString]) -> Option<(PathBuf, Vec<PathBuf>)> {
    let mut words = arguments.iter().skip(1).flat_map(|argument| option_and_value(argument));
    words.find(|word| !word.as_bytes().starts_with(b"-")).filter(|command| *command == "run" || *command == "merge")?;
    let (mut out, mut inputs) = (OsStr::new(DEFAULT_OUT), Vec::new());
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("--out") => out = words.next()?,
            Some("--drills") => drop(words.next()),
            _ => inputs.push(word.into()),
        }
    }
    Some((out.into(), inputs))
}

/// Splits `--option=value` in two.
fn option_and_value(argument: &OsStr) -> impl Iterator<Item = &OsStr> {
    let parts = if argument.as_bytes().starts_with(b"--") { 2 } else { 1 };
    argument.as_bytes().splitn(parts, |byte| *byte == b'=').map(OsStr::from_bytes)
}
