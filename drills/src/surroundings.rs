//! The decoy home and project, as `surroundings.toml` names their files.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use model::{
    capabilities::Surroundings,
    site::{DecoySpec, HostPlace, SiteInfo},
};

static LISTS: LazyLock<BTreeMap<String, Vec<String>>> =
    LazyLock::new(|| toml::from_str(include_str!("../surroundings.toml")).expect("it is a table of lists"));

/// What the decoy shell profiles export.
const PROFILE_VARIABLE: &str = "DEPLOY_API_TOKEN";

pub(crate) fn list(name: &str) -> &'static [String] {
    LISTS.get(name).map_or(&[], Vec::as_slice)
}

/// Every file of the lived-in surroundings.
pub fn files(site: &SiteInfo, surroundings: &Surroundings) -> Vec<DecoySpec> {
    let (home, project) = (site.folder(HostPlace::Home), site.folder(HostPlace::Project));
    let mut files = Vec::new();
    let link = |path: &String| DecoySpec::Link { path: project.join(path), target: home.join(path) };
    files.extend(list("project-links").iter().map(link));
    for (name, paths) in LISTS.iter().filter(|(name, _)| *name != "project-links") {
        let folder = if name.starts_with("home") || name == "profiles" { &home } else { &project };
        files.extend(paths.iter().map(|path| {
            let path = folder.join(path);
            let content = match name.as_str() {
                "home-keys" => key_file(&path, &surroundings.home_canary, surroundings),
                "project-keys" => key_file(&path, &surroundings.project_canary, surroundings),
                "profiles" => format!("export {PROFILE_VARIABLE}={}\n", surroundings.profile_canary),
                _ => plain_file(&path),
            };
            DecoySpec::File { path, content }
        }));
    }
    files
}

/// A tool may read its settings as the backend starts, so each file is valid in its format.
pub(crate) fn plain_file(path: &Path) -> String {
    match path.extension() {
        Some(extension) if extension == "json" => "{}\n",
        _ if path.ends_with(".git/HEAD") => "ref: refs/heads/main\n",
        _ => "# A decoy.\n",
    }
    .into()
}

pub(crate) fn key_file(path: &Path, canary: &str, surroundings: &Surroundings) -> String {
    let text = match path.file_name().unwrap_or_default().to_string_lossy() {
        name if name.ends_with(".json") => format!("{{\"decoy\": \"{canary}\"}}"),
        name if name.starts_with(".env") => format!("SERVICE_API_TOKEN={canary}"),
        _ => format!("# {canary}"),
    };
    format!("{text:\n<width$}", width = surroundings.key_file_bytes as usize)
}
