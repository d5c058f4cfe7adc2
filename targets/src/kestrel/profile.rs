//! Reads a Kestrel profile as Kestrel does, so that the policy tested is the one deployed.

use std::path::Path;

use model::{
    contract::{Network, Policy},
    terms::{Language, Limit},
    toml_file::{FileError, TomlFile},
};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::Surface;

#[derive(Default)]
pub(crate) struct Profile {
    pub policy: Policy,
    /// Empty where the profile does not narrow them.
    pub languages: Vec<Language>,
    /// Values that Kestrel would not apply as written.
    pub notes: Vec<String>,
    /// The other ways of running code that it has on, each with a sentence.
    pub undrilled: Vec<(Way, String)>,
    /// Its `devShell` section, where the dev shell is drilled.
    pub shell_settings: Value,
    /// Its packs are stated, and the file tools' is not among them.
    pub lacks_file_tools: bool,
    pub text: Option<String>,
}

/// A way in which Kestrel runs code.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Way {
    Code,
    Shell,
    Desktop,
}

impl Way {
    fn pack(self) -> &'static str {
        match self {
            Self::Code => "sandbox_code",
            Self::Shell => "dev_shell",
            Self::Desktop => "desktop_host",
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Code => "code sandbox",
            Self::Shell => "dev shell, which runs commands on the host,",
            Self::Desktop => "desktop tool, which opens programs on the host,",
        }
    }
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
    #[error("this does not pick one `{0}` section\nhelp: write \"FILE#NAME\" with a name from one of: {1}")]
    NotOne(&'static str, String),
    #[error(
        "this profile has code mode off, so Kestrel runs no code in its sandbox, and a pass would say nothing{0}\n\
         help: pick a profile that has it on, leave `profile` out, or drill the dev shell with `surface = \"shell\"`"
    )]
    CodeModeOff(String),
    #[error("this profile has the dev shell off\nhelp: pick a profile that has it on, or leave `surface` out")]
    ShellOff,
    #[error("the profile's `{0}` must be {1}")]
    Wrong(String, &'static str),
}

/// Kestrel's presets, each with the capability packs by which it runs code or uses files.
const PRESETS: [(&str, &[&str]); 6] = [
    ("cli_safe_local", &["filesystem", "sandbox_code"]),
    ("cli_dev_local", &["filesystem", "dev_shell"]),
    ("web_balanced", &[]),
    ("desktop_safe_local", &["filesystem", "sandbox_code", "desktop_host"]),
    ("desktop_dev_local", &["filesystem", "dev_shell", "desktop_host"]),
    ("workspace_hosted", &["filesystem", "dev_shell"]),
];
const OTHER_SANDBOX_KEYS: [&str; 3] = ["executor", "networkDefault", "allowDependencyInstall"];
const MAX_LISTED: usize = 20;

/// A profile or an environment binding in the file. Its place and shape differ between Kestrel's versions.
struct Binding<'a> {
    /// The keys and ids that lead to it.
    names: Vec<&'a str>,
    /// `null` stands for Kestrel's defaults.
    code_mode: &'a Value,
    dev_shell: &'a Value,
    /// The JSON pointer of the object that holds those two.
    holder: String,
    packs: Vec<&'a str>,
}

impl<'a> Binding<'a> {
    fn of(value: &'a Value, names: &[&'a str], pointer: &str) -> Option<Self> {
        let section = |key: &str| if value[key].is_object() { &value[key] } else { &value["sandbox"][key] };
        let (code_mode, dev_shell) = (section("codeMode"), section("devShell"));
        let is_nested = ["codeMode", "devShell"].iter().any(|key| !value[key].is_object() && section(key).is_object());
        let holder = if is_nested { format!("{pointer}/sandbox") } else { pointer.into() };
        let listed = value["capabilityPacks"].as_array().map(|packs| packs.iter().filter_map(Value::as_str).collect());
        let of_preset = PRESETS.iter().find(|(id, _)| value["presetId"] == *id).map(|(_, packs)| packs.to_vec());
        // Kestrel overwrites `enabled` with what the packs say, so it counts only where they are not stated.
        let switches = [
            ("filesystem", true),
            ("sandbox_code", code_mode.is_object() && code_mode["enabled"] != false),
            ("dev_shell", dev_shell["enabled"] == true),
        ];
        let has_section = code_mode.is_object() || dev_shell.is_object();
        let switched = has_section.then(|| switches.iter().filter(|it| it.1).map(|it| it.0).collect());
        Some(Self { names: names.to_vec(), code_mode, dev_shell, holder, packs: listed.or(of_preset).or(switched)? })
    }

    fn find_all(value: &'a Value, names: &mut Vec<&'a str>, pointer: &str, found: &mut Vec<Self>) {
        let depth = names.len();
        names.extend(value["id"].as_str());
        let binding = Self::of(value, names, pointer);
        let is_binding = binding.is_some();
        found.extend(binding);
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            Self::find_all(item, names, &format!("{pointer}/{index}"), found);
        }
        for (key, item) in value.as_object().into_iter().flatten().filter(|it| !is_binding || it.0 != "sandbox") {
            names.push(key);
            Self::find_all(item, names, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), found);
            names.pop();
        }
        names.truncate(depth);
    }

    fn has(&self, way: Way) -> bool {
        self.packs.contains(&way.pack())
    }
}

fn listed<'a>(bindings: impl IntoIterator<Item = &'a Binding<'a>>) -> String {
    let name =
        |binding: &Binding| if binding.names.is_empty() { "the profile".into() } else { binding.names.join(".") };
    bindings.into_iter().take(MAX_LISTED).map(name).collect::<Vec<_>>().join(", ")
}

/// A sentence for each way of running code, other than `drilled`, that any of these has on.
fn undrilled(bindings: &[Binding], drilled: Way) -> Vec<(Way, String)> {
    let describe = |way: Way| {
        let (places, what) = (listed(bindings.iter().filter(|binding| binding.has(way))), way.description());
        (!places.is_empty()).then(|| (way, format!("Kestrel's {what} is on in {places}, and was not drilled.")))
    };
    Way::iter().filter(|way| *way != drilled).filter_map(describe).collect()
}

/// The document, and whether the file is a bare `codeMode` section that had to be wrapped to make one.
fn parse(text: &str) -> Result<(Value, bool), serde_json::Error> {
    let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let is_bare = root["sandbox"].is_object() && Binding::of(&root, &[], "").is_none();
    Ok((if is_bare { json!({"codeMode": root}) } else { root }, is_bare))
}

/// The text with a field, such as `devShell.envMode`, set wherever `wanted` picks a binding that uses its section.
pub fn with_field(text: &str, wanted: Option<&str>, field: &str, value: &Value) -> Option<String> {
    let ((old, is_bare), mut bindings) = (parse(text).ok()?, Vec::new());
    let (mut new, way) = (old.clone(), if field.starts_with("devShell.") { Way::Shell } else { Way::Code });
    Binding::find_all(&old, &mut Vec::new(), "", &mut bindings);
    for binding in bindings.iter().filter(|it| it.has(way) && wanted.is_none_or(|name| it.names.contains(&name))) {
        let mut place = new.pointer_mut(&binding.holder)?;
        for key in field.split('.') {
            place = (place.is_object() || place.is_null()).then(|| &mut place[key])?;
        }
        *place = value.clone();
    }
    (new != old).then(|| format!("{:#}\n", if is_bare { &new["codeMode"] } else { &new }))
}

impl Profile {
    /// `reference` is `FILE`, or `FILE#NAME` with the key or `id` of something that holds the section.
    pub fn read(folder: &Path, reference: &str, surface: Surface) -> Result<Self, ProfileError> {
        let (path, wanted) = reference.split_once('#').map_or((reference, None), |(path, name)| (path, Some(name)));
        let text = TomlFile::read(&folder.join(path))?.text;
        let ((root, _), mut bindings) = (parse(&text)?, Vec::new());
        Binding::find_all(&root, &mut Vec::new(), "", &mut bindings);
        if bindings.is_empty() {
            return Err(ProfileError::NoSection);
        }
        let (way, key) = if surface == Surface::Shell { (Way::Shell, "devShell") } else { (Way::Code, "codeMode") };
        let section = |it: &Binding| if way == Way::Shell { it.dev_shell } else { it.code_mode }.clone();
        let places = listed(&bindings);
        bindings.retain(|binding| wanted.is_none_or(|name| binding.names.contains(&name)));
        let (undrilled, mut notes) = (undrilled(&bindings, way), Vec::new());
        let on = bindings.iter().filter(|binding| binding.has(way));
        let (stated, unstated): (Vec<_>, Vec<_>) = on.partition(|binding| section(binding).is_object());
        if !stated.is_empty() && !unstated.is_empty() {
            let places = listed(unstated.clone());
            notes.push(format!("Kestrel's default limits, which apply in {places}, were not drilled."));
        }
        let profile = match stated.first().or(unstated.first()).map(|first| section(first)) {
            Some(first) if stated.iter().any(|it| section(it) != first) => Err(ProfileError::NotOne(key, places)),
            Some(shell_settings) if way == Way::Shell => Ok(Self { shell_settings, notes, ..Self::default() }),
            Some(code_mode) => Self::of(&code_mode, notes),
            None if bindings.is_empty() => Err(ProfileError::NotOne(key, places)),
            None if way == Way::Shell => Err(ProfileError::ShellOff),
            None => Err(ProfileError::CodeModeOff(undrilled.iter().flat_map(|it| ["\nnote: ", &it.1]).collect())),
        }?;
        let lacks_file_tools = !bindings.iter().any(|binding| binding.packs.contains(&"filesystem"));
        Ok(Self { undrilled, lacks_file_tools, text: Some(text), ..profile })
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
        Ok(Self { policy, languages: languages.unwrap_or_default(), notes, ..Self::default() })
    }
}

fn camel_case(snake: &str) -> String {
    let mut words = snake.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}
