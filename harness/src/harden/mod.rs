//! Applies a finding's fix to the text of a target file. All else in the file, comments included, stays as it is.

mod bubblewrap;
mod command_line;
mod container;

use std::{collections::BTreeSet, path::Path};

use model::evidence::{BackendFamily, Evidence};
use reports::findings::{Cause, fixes};
use toml_edit::{Array, DocumentMut, TomlError};

/// What a fix is applied in the light of.
struct Context<'a> {
    evidence: &'a Evidence,
    /// The words of the finding's evidence, among which are the mounts and variables that were at fault.
    words: BTreeSet<&'a str>,
}

impl<'a> Context<'a> {
    fn new(cause: Cause, evidence: &'a Evidence) -> Self {
        let findings = evidence.findings.iter().filter(|finding| finding.id.parse() == Ok(cause));
        let breaches = findings.flat_map(|finding| evidence.breaches_of(finding));
        let crossings = breaches.flat_map(|breach| breach.observations.crossings());
        Self { evidence, words: crossings.flat_map(|crossing| crossing.split([' ', ',', ';', ':', '`'])).collect() }
    }

    /// Whether the evidence names this path, or one below it.
    fn names_path(&self, path: &str) -> bool {
        self.words.iter().any(|word| *word == path || (path != "/" && Path::new(word).starts_with(path)))
    }

    fn declares_mount(&self, path: &str) -> bool {
        self.evidence.target.policy.declared_mounts.iter().any(|declared| Path::new(path).starts_with(declared))
    }
}

/// `text` with the fix for `cause` applied. It is unchanged where no setting can fix that.
pub fn apply(text: &str, cause: Cause, evidence: &Evidence) -> Result<String, TomlError> {
    let (key, edit): (_, fn(&Array, Cause, &fixes::Fix, &Context) -> Array) = match evidence.target.family {
        BackendFamily::Docker | BackendFamily::Podman => ("run_args", container::edit),
        BackendFamily::Bubblewrap => ("command", bubblewrap::edit),
        BackendFamily::Kestrel | BackendFamily::Other => return Ok(text.into()),
    };
    let Some(fix) = fixes::of(cause, &evidence.target) else { return Ok(text.into()) };
    let mut document: DocumentMut = text.parse()?;
    let before = document.get(key).and_then(|item| item.as_array()).cloned().unwrap_or_default();
    let after = edit(&before, cause, &fix, &Context::new(cause, evidence));
    if command_line::words(&before) == command_line::words(&after) {
        return Ok(text.into());
    }
    document[key] = toml_edit::value(after);
    Ok(document.to_string())
}

#[cfg(test)]
mod tests;
