//! Reads the code-mode section of a Kestrel profile as Kestrel does, so that the policy tested is the one deployed.

use std::path::Path;

use model::{
    contract::{Network, Policy},
    terms::{Language, Limit},
    toml_file::TomlFile,
};
use serde::Deserialize;
use serde_json::Value;
use strum::IntoEnumIterator;

#[derive(Default)]
pub(crate) struct Profile {
    pub policy: Policy,
    /// Empty where the profile does not narrow them.
    pub languages: Vec<Language>,
}

/// The most that Kestrel allows. It holds a tmpfs to the size of the memory.
pub(crate) fn maximum(limit: Limit, policy: &Policy) -> u64 {
    match limit {
        Limit::TimeoutMs => 300_000,
        Limit::MemoryMb => 8_192,
        Limit::CpuShares => 2_048,
        Limit::PidsLimit => 1_024,
        Limit::WorkspaceSizeMb | Limit::TmpSizeMb => policy.memory_mb,
        Limit::WorkspaceInodes | Limit::TmpInodes => 1_000_000,
        Limit::MaxOutputBytes => 512_000,
        Limit::MaxArtifacts => 200,
        Limit::MaxArtifactBytes => 2_000_000,
    }
}

impl Profile {
    /// `reference` is `FILE`, or `FILE#NAME` with the key or `id` of something that holds the section.
    pub fn read(folder: &Path, reference: &str) -> Result<Self, String> {
        let (path, wanted) = reference.split_once('#').map_or((reference, None), |(path, name)| (path, Some(name)));
        let file = TomlFile::read(&folder.join(path)).map_err(|error| error.0.replace("TOML", "JSON"))?;
        let root: Value = serde_json::from_str(file.text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("{path} is not JSON: {error}"))?;
        let mut sections = Vec::new();
        find_sections(&root, &mut Vec::new(), &mut sections);
        if sections.is_empty() && root["sandbox"].is_object() {
            sections.push((Vec::new(), &root));
        }
        let places: Vec<String> = sections.iter().take(20).map(|(names, _)| names.join(".")).collect();
        sections.retain(|(names, _)| wanted.is_none_or(|name| names.contains(&name)));
        match sections.as_slice() {
            [] if places.is_empty() => Err(format!(
                "{path} has no `codeMode` section\nhelp: without one Kestrel uses its defaults, so leave `profile` out"
            )),
            [(_, first), rest @ ..] if rest.iter().all(|(_, other)| other == first) => Self::of(first),
            _ => Err(format!(
                "this does not pick one `codeMode` section\nhelp: write \"{path}#NAME\" with a name from one of: {}",
                places.join(", ")
            )),
        }
    }

    fn of(section: &Value) -> Result<Self, String> {
        let (sandbox, mut policy) = (&section["sandbox"], Policy::default());
        for limit in Limit::iter() {
            let stated = sandbox[camel_case(&limit.to_string())].as_f64().filter(|number| *number >= 1.0);
            let number = stated.map_or(policy.limit(limit), |number| number as u64);
            *policy.limit_mut(limit) = number.min(maximum(limit, &policy));
        }
        let wrong = |key: &str, error| format!("the profile's `{key}` is wrong: {error}");
        let network = Option::<Network>::deserialize(&sandbox["networkDefault"]);
        policy.network = network.map_err(|error| wrong("networkDefault", error))?.unwrap_or_default();
        policy.allow_dependency_install = sandbox["allowDependencyInstall"] == true;
        let languages = Option::deserialize(&section["languages"]).map_err(|error| wrong("languages", error))?;
        Ok(Self { policy, languages: languages.unwrap_or_default() })
    }
}

/// Collects each `codeMode` with the keys and ids that lead to it. Its place differs between profile versions.
fn find_sections<'a>(value: &'a Value, names: &mut Vec<&'a str>, found: &mut Vec<(Vec<&'a str>, &'a Value)>) {
    let depth = names.len();
    names.extend(value["id"].as_str());
    for item in value.as_array().into_iter().flatten() {
        find_sections(item, names, found);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        if key == "codeMode" && item.is_object() {
            found.push((names.clone(), item));
        } else {
            names.push(key);
            find_sections(item, names, found);
            names.pop();
        }
    }
    names.truncate(depth);
}

fn camel_case(snake: &str) -> String {
    let mut words = snake.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}
