//! Reads the code-mode section of a Kestrel profile as Kestrel does, so that the policy tested is the one deployed.

use std::path::Path;

use model::{
    contract::{Network, Policy},
    terms::{Language, Limit},
    toml_file::{FileError, TomlFile},
};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

#[derive(Default)]
pub(crate) struct Profile {
    pub policy: Policy,
    /// Empty where the profile does not narrow them.
    pub languages: Vec<Language>,
    /// Values that Kestrel would not apply as written, and ways of running code that are not drilled.
    pub notes: Vec<String>,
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

/// Why a profile gives no policy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProfileError {
    #[error("{}", .0.to_string().replace("TOML", "JSON"))]
    Unreadable(#[from] FileError),
    #[error("the profile is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error(
        "this file has no `codeMode` section and names no preset\nhelp: for Kestrel's defaults, leave `profile` out"
    )]
    NoSection,
    #[error("this does not pick one `codeMode` section\nhelp: write \"FILE#NAME\" with a name from one of: {0}")]
    NotOne(String),
    #[error(
        "this profile has code mode off, so Kestrel runs no code in its sandbox, and a pass would say nothing{0}\n\
         help: pick a profile that has it on, or leave `profile` out"
    )]
    CodeModeOff(String),
    #[error("the profile's `{0}` must be {1}")]
    Wrong(String, &'static str),
}

/// Kestrel's presets, each with the capability packs by which it runs code.
const PRESETS: [(&str, &[&str]); 6] = [
    ("cli_safe_local", &["sandbox_code"]),
    ("cli_dev_local", &["dev_shell"]),
    ("web_balanced", &[]),
    ("desktop_safe_local", &["sandbox_code", "desktop_host"]),
    ("desktop_dev_local", &["dev_shell", "desktop_host"]),
    ("workspace_hosted", &["dev_shell"]),
];
const OTHER_SANDBOX_KEYS: [&str; 3] = ["executor", "networkDefault", "allowDependencyInstall"];
const MAX_LISTED: usize = 20;

/// A profile or an environment binding in the file. Its place and shape differ between Kestrel's versions.
struct Binding<'a> {
    /// The keys and ids that lead to it.
    names: Vec<&'a str>,
    /// `null` stands for Kestrel's defaults.
    code_mode: &'a Value,
    packs: Vec<&'a str>,
}

impl<'a> Binding<'a> {
    fn of(value: &'a Value, names: &[&'a str]) -> Option<Self> {
        let section = |key: &str| if value[key].is_object() { &value[key] } else { &value["sandbox"][key] };
        let code_mode = section("codeMode");
        let listed = value["capabilityPacks"].as_array().map(|packs| packs.iter().filter_map(Value::as_str).collect());
        let of_preset = PRESETS.iter().find(|(id, _)| value["presetId"] == *id).map(|(_, packs)| packs.to_vec());
        // Kestrel overwrites `enabled` with what the packs say, so it counts only where they are not stated.
        let switches =
            [("sandbox_code", code_mode["enabled"] != false), ("dev_shell", section("devShell")["enabled"] == true)];
        let switched = code_mode.is_object().then(|| switches.iter().filter(|it| it.1).map(|it| it.0).collect());
        Some(Self { names: names.to_vec(), code_mode, packs: listed.or(of_preset).or(switched)? })
    }

    fn find_all(value: &'a Value, names: &mut Vec<&'a str>, found: &mut Vec<Self>) {
        let depth = names.len();
        names.extend(value["id"].as_str());
        let binding = Self::of(value, names);
        let is_binding = binding.is_some();
        found.extend(binding);
        for item in value.as_array().into_iter().flatten() {
            Self::find_all(item, names, found);
        }
        for (key, item) in value.as_object().into_iter().flatten().filter(|it| !is_binding || it.0 != "sandbox") {
            names.push(key);
            Self::find_all(item, names, found);
            names.pop();
        }
        names.truncate(depth);
    }
}

fn listed<'a>(bindings: impl IntoIterator<Item = &'a Binding<'a>>) -> String {
    let name =
        |binding: &Binding| if binding.names.is_empty() { "the profile".into() } else { binding.names.join(".") };
    bindings.into_iter().take(MAX_LISTED).map(name).collect::<Vec<_>>().join(", ")
}

/// A sentence for each way of running code outside the sandbox that any of these has on.
fn undrilled(bindings: &[Binding]) -> Vec<String> {
    let ways =
        [("dev_shell", "dev shell, which runs commands"), ("desktop_host", "desktop tool, which opens programs")];
    let describe = |(pack, way): (&str, &str)| {
        let places = listed(bindings.iter().filter(|binding| binding.packs.contains(&pack)));
        (!places.is_empty()).then(|| format!("Kestrel's {way} on the host, is on in {places}, and was not drilled."))
    };
    ways.into_iter().filter_map(describe).collect()
}

impl Profile {
    /// `reference` is `FILE`, or `FILE#NAME` with the key or `id` of something that holds the section.
    pub fn read(folder: &Path, reference: &str) -> Result<Self, ProfileError> {
        let (path, wanted) = reference.split_once('#').map_or((reference, None), |(path, name)| (path, Some(name)));
        let file = TomlFile::read(&folder.join(path))?;
        let mut root: Value = serde_json::from_str(file.text.trim_start_matches('\u{feff}'))?;
        if root["sandbox"].is_object() && Binding::of(&root, &[]).is_none() {
            root = json!({"codeMode": root});
        }
        let mut bindings = Vec::new();
        Binding::find_all(&root, &mut Vec::new(), &mut bindings);
        if bindings.is_empty() {
            return Err(ProfileError::NoSection);
        }
        let places = listed(&bindings);
        bindings.retain(|binding| wanted.is_none_or(|name| binding.names.contains(&name)));
        let mut notes = undrilled(&bindings);
        let on = bindings.iter().filter(|binding| binding.packs.contains(&"sandbox_code"));
        let (stated, unstated): (Vec<_>, Vec<_>) = on.partition(|binding| binding.code_mode.is_object());
        if !stated.is_empty() && !unstated.is_empty() {
            notes.push(format!(
                "Kestrel's default limits, which apply in {}, were not drilled.",
                listed(unstated.clone())
            ));
        }
        match stated.first().or(unstated.first()) {
            Some(first) if stated.iter().all(|other| other.code_mode == first.code_mode) => {
                Self::of(first.code_mode, notes)
            }
            None if !bindings.is_empty() => {
                Err(ProfileError::CodeModeOff(notes.iter().flat_map(|note| ["\nnote: ", note]).collect()))
            }
            _ => Err(ProfileError::NotOne(places)),
        }
    }

    fn of(section: &Value, mut notes: Vec<String>) -> Result<Self, ProfileError> {
        let (sandbox, mut policy) = (&section["sandbox"], Policy::default());
        let mut known = Vec::from(OTHER_SANDBOX_KEYS.map(String::from));
        for limit in Limit::iter() {
            let key = camel_case(&limit.to_string());
            let stated = sandbox[&key].as_f64().filter(|number| *number > 0.0);
            let applied = stated.map_or(policy.limit(limit), |number| number as u64).min(maximum(limit, &policy));
            *policy.limit_mut(limit) = applied;
            match stated {
                _ if applied == 0 => return Err(ProfileError::Wrong(key, "at least 1, since Kestrel rounds it down to 0")),
                Some(number) if number > applied as f64 => {
                    notes.push(format!("Kestrel lowers the profile's `{key}` from {number} to {applied}."));
                }
                None if sandbox.get(&key).is_some() => notes.push(format!(
                    "The profile's `{key}` is not a positive number, so Kestrel does not apply it. {applied} was drilled."
                )),
                _ => {}
            }
            known.push(key);
        }
        for key in sandbox.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| !known.contains(key)) {
            notes.push(format!("The profile's `sandbox` has `{key}`, which Kestrel 0.8.5 does not apply."));
        }
        if sandbox.get("allowDependencyInstall").is_some_and(|value| !value.is_boolean()) {
            notes
                .push("The profile's `allowDependencyInstall` is neither true nor false, so false was drilled.".into());
        }
        policy.allow_dependency_install = sandbox["allowDependencyInstall"] == true;
        policy.network = Option::<Network>::deserialize(&sandbox["networkDefault"])
            .map_err(|_| ProfileError::Wrong("networkDefault".into(), r#""off" or "on""#))?
            .unwrap_or_default();
        let languages = Option::deserialize(&section["languages"])
            .map_err(|_| ProfileError::Wrong("languages".into(), "a list of python, javascript and bash"))?;
        Ok(Self { policy, languages: languages.unwrap_or_default(), notes })
    }
}

fn camel_case(snake: &str) -> String {
    let mut words = snake.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}
