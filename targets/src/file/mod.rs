//! Reads a target file into a [`Target`].

mod policy;
mod private;
mod promises;
mod shape;
mod site;
mod source;
mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Component, Path},
    time::Duration,
};

use model::{
    file_tools::FileTool,
    terms::{Kind, Limit},
    toml_file::{FileError, TomlFile},
};
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;

use self::{
    shape::{Cap, TargetFile},
    source::Source,
};
use crate::{Target, kestrel::profile::Profile, target::Spec};

pub(crate) use self::{policy::require_local, promises::absence};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(15);
/// A pod may have to be scheduled and have its image pulled.
const POD_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// The JSON Schema of target files.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(TargetFile)
}

/// `path` is `None` for a preset.
pub(crate) fn resolve(text: TomlFile, path: Option<&Path>) -> Result<Target, FileError> {
    let text = text.quoting_only(private::is_public);
    let source = Source::new(&text, path)?;
    refuse_misplaced_keys(&source)?;
    let file: TargetFile = text.parse()?;
    spec::refuse_keys_of_other_kinds(file.kind, &source)?;
    check_lists(&file, &source)?;
    let profile = match &file.profile {
        Some(reference) => {
            Profile::read(&source.folder, reference, file.surface).map_err(|why| source.error(&["profile"], why))?
        }
        None => Profile::default(),
    };
    let policy = policy::resolve(&file, profile.policy.clone(), &source)?;
    let unlimited: BTreeSet<Limit> =
        Limit::iter().filter(|limit| file.policy.cap(*limit) == Some(Cap::Unlimited)).collect();
    let mut caps = policy.clone();
    unlimited.iter().for_each(|limit| *caps.limit_mut(*limit) = profile.policy.limit(*limit));
    let file_tools =
        BTreeSet::from_iter(FileTool::iter().filter(|it| file.has_file_tool(*it) && !profile.lacks_file_tools));
    let (promises, opted_out) = promises::resolve(&file, &policy, &source)?;
    let (accepted, undrilled): (Vec<_>, Vec<_>) =
        profile.undrilled.iter().partition(|(way, _)| file.accept_undrilled.contains(way));
    let undrilled = undrilled.into_iter().map(|(way, sentence)| {
        format!("{sentence} Turn it off, pick another profile with `#NAME`, or add \"{way}\" to `accept_undrilled`.")
    });
    let stem = path.and_then(Path::file_stem).map(|stem| stem.to_string_lossy().into_owned());
    let mut languages = file.languages.clone().unwrap_or(profile.languages.clone());
    languages.sort();
    languages.dedup();
    let (spec, env) = (spec::resolve(&file, &profile, &source)?, variables(&file, &source)?);
    let of_headers = if let Spec::Http(spec) = &spec { spec.private_values.as_slice() } else { &[] };
    let startup_timeout = if file.kind == Kind::Kubernetes { POD_STARTUP_TIMEOUT } else { STARTUP_TIMEOUT };
    let mut mask = private::mask(&file, env.values().chain(of_headers));
    profile.text.iter().for_each(|text| mask.add_secrets_in(&[text]));
    if let Spec::Kubernetes(spec) = &spec {
        mask.add_secrets_in(&[&spec.pod]);
    }
    Ok(Target {
        image_ids: Default::default(),
        mask,
        runs_code: file.runs_code(),
        file_tools,
        undrilled: undrilled.collect(),
        files: spec::named_files(&file, &source),
        site: site::site(&file, &source)?,
        sink: site::sink(&file, &source)?,
        spec,
        env,
        unlimited,
        caps,
        name: file.name.or(stem).unwrap_or_else(|| text.name.clone()),
        reference: text.name.clone(),
        digest: hex::encode(Sha256::digest(&text.text)),
        kind: file.kind,
        languages,
        policy,
        promises,
        opted_out,
        host: file.host,
        lifetime: file.lifetime,
        declared_mounts: file.declared_mounts,
        declared_env: file.declared_env.into_iter().collect(),
        passed_env: file.pass_env.into_iter().collect(),
        secret_paths: file.secret_paths,
        forbidden_paths: file.forbidden_paths,
        forbidden_env: file.forbidden_env,
        notes: [file.notes, profile.notes.clone(), accepted.into_iter().map(|it| it.1.clone()).collect()].concat(),
        decoy_folders: file.decoy_folders.iter().map(|folder| source.folder.join(folder)).collect(),
        sink_addresses: file.sink_addresses,
        forbidden_endpoints: file.forbidden_endpoints,
        sandbox_process: file.sandbox_process,
        concurrency: file.concurrency.map(Into::into),
        startup_timeout: file.startup_timeout_ms.map_or(startup_timeout, |ms| Duration::from_millis(ms.get().into())),
    })
}

/// A key on the wrong side of the `[policy]` heading is spelt right, so "unknown field" would not help.
fn refuse_misplaced_keys(source: &Source) -> Result<(), FileError> {
    let switches = private::POLICY_SWITCHES.map(String::from);
    if let Some(key) = Limit::iter().map(|limit| limit.to_string()).chain(switches).find(|key| source.has(key)) {
        return Err(source.error(&[&key], format!("`{key}` belongs under `[policy]`")));
    }
    match ["languages", "promised", "not_promised"].into_iter().find(|key| source.has_in("policy", key)) {
        Some(key) => Err(source.error(&["policy", key], format!("`{key}` belongs above `[policy]`"))),
        None => Ok(()),
    }
}

fn check_lists(file: &TargetFile, source: &Source) -> Result<(), FileError> {
    if file.languages.as_ref().is_some_and(Vec::is_empty) {
        return Err(source.error(&["languages"], "`languages` is empty\nhelp: leave it out, and the harness finds out"));
    }
    // A site checks these two lists itself.
    for address in file.sink_addresses.iter().filter(|_| file.site.is_none()) {
        policy::require_local(*address).map_err(|why| source.error(&["sink_addresses", &address.to_string()], why))?;
    }
    if let Some(mount) = file.declared_mounts.iter().find(|mount| mount.is_relative()) {
        let keys = ["declared_mounts", &mount.to_string_lossy()];
        return Err(source.error(&keys, "a declared mount is an absolute path, as the guest sees it"));
    }
    if let Some(path) = file.forbidden_paths.iter().find(|path| !path.starts_with('/') || path.contains('\0')) {
        return Err(source.error(&["forbidden_paths", path], "a forbidden path is absolute, as the guest sees it"));
    }
    if let Some(path) = file.secret_paths.iter().find(|path| !stays_inside(path)) {
        let message = "a secret path names a file in the project or under `~/`, with no `..`";
        return Err(source.error(&["secret_paths", path], message));
    }
    match file.decoy_folders.iter().find(|folder| file.site.is_none() && !source.folder.join(folder).is_dir()) {
        Some(folder) => Err(source.error(&["decoy_folders", &folder.to_string_lossy()], "this folder does not exist")),
        None => Ok(()),
    }
}

/// A decoy is written at this path, so it must not lead out of the decoy project or home.
fn stays_inside(path: &str) -> bool {
    let relative = Path::new(path.trim_prefix("~/"));
    relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        && relative.file_name().is_some()
        && !relative.to_string_lossy().starts_with('~')
        && !path.contains('\0')
}

/// `pass_env` and `[env]` together. A passed variable that is not set is left out.
fn variables(file: &TargetFile, source: &Source) -> Result<BTreeMap<String, String>, FileError> {
    let lists = [("pass_env", &file.pass_env), ("forbidden_env", &file.forbidden_env)];
    let listed = lists.into_iter().flat_map(|(key, names)| names.iter().map(move |name| (key, name)));
    let mut names = listed.chain(file.env.keys().map(|name| ("env", name)));
    if let Some((key, name)) = names.find(|(_, name)| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(source.error(&[key, name], "this is not a variable's name\nhelp: values go under `[env]`"));
    }
    let passed = file.pass_env.iter().filter_map(|name| Some((name.clone(), env::var(name).ok()?)));
    Ok(passed.chain(file.env.clone()).collect())
}
