//! Applies a finding's fix to the text of a target file. All else in the file, comments included, stays as it is.

mod bubblewrap;
mod command_line;
mod container;
mod pod;
mod yaml;

use std::{collections::BTreeSet, path::Path};

use model::evidence::{BackendFamily, Evidence};
use reports::findings::{Cause, fixes};
use toml_edit::{Array, DocumentMut, Item, TomlError, Value};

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

/// The text of a target file, and of the manifest or Kestrel profile that it names if that is a file of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Sources {
    pub target: String,
    pub manifest: Option<String>,
}

impl Sources {
    /// `manifest` is the text of the target's pod or profile, wherever that is.
    pub fn new(target: String, manifest: Option<&str>) -> Result<Self, TomlError> {
        let is_apart = inline_manifest(&mut target.parse()?).is_none();
        Ok(Self { target, manifest: manifest.filter(|_| is_apart).map(str::to_owned) })
    }

    /// Has the target file name another file for its manifest.
    pub fn with_manifest_at(&self, path: &str) -> Result<Self, TomlError> {
        let mut document: DocumentMut = self.target.parse()?;
        let picked = picked_profile(&document).map_or_default(|name| format!("#{name}"));
        let key = if document.contains_key("profile") { "profile" } else { "pod" };
        replace(&mut document[key], format!("{path}{picked}").into());
        Ok(Self { target: document.to_string(), ..self.clone() })
    }

    /// With the fix for `cause` applied. Nothing changes where no setting can fix that.
    pub fn fixed(&self, cause: Cause, evidence: &Evidence) -> Result<Self, TomlError> {
        let Some(fix) = fixes::of(cause, &evidence.target) else { return Ok(self.clone()) };
        let (mut document, context) = (self.target.parse::<DocumentMut>()?, Context::new(cause, evidence));
        let edit_pod = |manifest: &str| pod::edit(manifest, cause, &fix, &context);
        let mut edit_words = |key: &str, edit: fn(&Array, Cause, &fixes::Fix, &Context) -> Array| {
            let before = document.get(key).and_then(Item::as_array).cloned().unwrap_or_default();
            let after = edit(&before, cause, &fix, &context);
            (command_line::words(&before) != command_line::words(&after))
                .then(|| document[key] = toml_edit::value(after))
        };
        let change = match (evidence.target.family, &self.manifest) {
            (BackendFamily::Docker | BackendFamily::Podman, _) => edit_words("run_args", container::edit),
            (BackendFamily::Bubblewrap, _) => edit_words("command", bubblewrap::edit),
            (BackendFamily::Kubernetes, Some(old)) => {
                return Ok(Self { manifest: edit_pod(old).or_else(|| Some(old.clone())), ..self.clone() });
            }
            (BackendFamily::Kubernetes, None) => inline_manifest(&mut document).and_then(|item| {
                let new = edit_pod(item.as_str()?)?;
                replace(item, format!("'''\n{new}'''").parse().unwrap_or_else(|_| new.into()));
                Some(())
            }),
            (BackendFamily::Kestrel | BackendFamily::KestrelShell, Some(old)) => {
                let edit = |text: String, (field, value): &(String, _)| {
                    targets::edit_kestrel_profile(&text, picked_profile(&document), field, value).unwrap_or(text)
                };
                return Ok(Self { manifest: Some(fix.set.iter().fold(old.clone(), edit)), ..self.clone() });
            }
            // With no profile, `[policy]` stands for its `sandbox` section, where the network is all that a fix sets.
            (BackendFamily::Kestrel, None) => fix.set.first().and_then(|(_, value)| {
                replace(document.get_mut("policy")?.as_table_like_mut()?.get_mut("network")?, value.as_str()?.into());
                Some(())
            }),
            (BackendFamily::KestrelShell, None) | (BackendFamily::Other, _) => None,
        };
        Ok(change.map_or_else(|| self.clone(), |()| Self { target: document.to_string(), manifest: None }))
    }
}

fn picked_profile(document: &DocumentMut) -> Option<&str> {
    Some(document.get("profile")?.as_str()?.split_once('#')?.1)
}

fn inline_manifest(document: &mut DocumentMut) -> Option<&mut Item> {
    let name = document.get("pod")?.as_str()?.strip_prefix("{files}/")?.to_owned();
    document.get_mut("files")?.get_mut(name)
}

/// Keeps the space and comments around the old value.
fn replace(item: &mut Item, mut new: Value) {
    *new.decor_mut() = item.as_value().map(Value::decor).cloned().unwrap_or_default();
    *item = Item::Value(new);
}

#[cfg(test)]
mod tests;
