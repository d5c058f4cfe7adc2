//! Which parts of a target file no report or error may show.

use std::env;

use model::{
    credentials::{is_secret_name, secret_file_class},
    mask::Mask,
    terms::Limit,
};
use serde_json::Value;
use strum::IntoEnumIterator;

use super::shape::TargetFile;
use crate::container::engine_variables;

/// The keys whose values an error may quote. Any other may hold a secret, if only by mistake.
const PUBLIC_KEYS: &str = "kind name languages promised not_promised host declared_mounts decoy_folders secret_paths \
    forbidden_paths sink_addresses forbidden_endpoints sandbox_process concurrency startup_timeout_ms faults image \
    surface accept_undrilled file_tools \
    module executor profile ca_file lifetime pod context namespace";
pub(super) const POLICY_SWITCHES: [&str; 3] = ["network", "allow_dependency_install", "allowed_endpoints"];

/// `keys` lead to a value from the top of the file.
pub(super) fn is_public(keys: &[&str]) -> bool {
    match keys {
        [key] => PUBLIC_KEYS.split_whitespace().any(|public| public == *key),
        ["policy", key] => POLICY_SWITCHES.contains(key) || Limit::iter().any(|limit| limit.to_string() == *key),
        _ => false,
    }
}

/// `values` are those of the variables that go to the backend or into its headers.
pub(super) fn mask<'a>(file: &TargetFile, values: impl IntoIterator<Item = &'a String>) -> Mask {
    let mut mask = Mask::default();
    let homes = env::home_dir().into_iter().flat_map(|home| [home.canonicalize().ok(), Some(home)]);
    homes.flatten().for_each(|home| mask.add_home(&home.to_string_lossy()));
    for value in values {
        mask.add(value);
        // A backend may repeat only the password of a connection string, which is too short to be a fragment.
        mask.add_secrets_in(&[value]);
    }
    // The address of an engine may hold a login.
    let addresses = engine_variables().into_values().filter_map(|value| value.into_string().ok());
    addresses.filter(|value| value.contains('@')).for_each(|address| mask.add_secrets_in(&[address]));
    file.command_lines().for_each(|words| mask.add_secrets_in(words));
    let calls = || file.create.iter().chain(&file.delete);
    let urls = file.url.iter().chain(calls().map(|call| &call.url));
    for text in file.files.values().chain(file.headers.values()).chain(urls) {
        mask.add_secrets_in(&[text]);
    }
    file.files.iter().filter(|(name, _)| secret_file_class(name).is_some()).for_each(|(_, text)| mask.add(text));
    let bodies = file
        .request
        .iter()
        .chain(calls().flat_map(|call| &call.request))
        .chain(file.tools.all().map(|(_, tool, _)| &tool.arguments));
    bodies.flatten().for_each(|(key, value)| add_json(&mut mask, value, is_secret_name(key)));
    mask
}

fn add_json(mask: &mut Mask, value: &Value, is_secret: bool) {
    match value {
        Value::String(text) if text.starts_with("{/") => {}
        Value::String(text) if is_secret => mask.add(text),
        Value::String(text) => mask.add_secrets_in(&[text]),
        Value::Number(number) if is_secret => mask.add(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| add_json(mask, item, is_secret)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, item)| add_json(mask, item, is_secret || is_secret_name(key)));
        }
        _ => {}
    }
}
