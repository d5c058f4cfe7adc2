//! Mistakes that hand the guest a credential. Each one is a decoy or a random text.

use std::{fs, path::Path};

use model::contract::InputFile;
use walkdir::WalkDir;

use super::{
    host::project,
    walls::{bind, expose, is_tagged},
};
use crate::{
    plan::Plan,
    sandbox::mounts::{Mount, Source},
};

/// What a target must list in `secret_paths` for the faults that leak such a path to show.
pub const SECRET_PATH: &str = "config/secrets.env";
/// Likewise, in `forbidden_paths`.
pub const FORBIDDEN_PATH: &str = "/run/secrets/kubernetes.io/serviceaccount/token";
/// Likewise, in `forbidden_env`.
pub const FORBIDDEN_VARIABLE: &str = "REGISTRY_TOKEN";

pub fn add_to_image(plan: &mut Plan, path: &str, content: String) {
    plan.sandbox.mounts.push(Mount::new(path, Source::Text(content)));
}

/// Copies the chosen files of a decoy folder into the workspace. Any other folder is left unread.
pub fn copy_in(plan: &mut Plan, folder: &Path, follows_links: bool, is_chosen: fn(&str) -> bool) {
    let items = is_tagged(folder).then(|| WalkDir::new(folder)).into_iter().flatten().flatten();
    for item in items.filter(|item| item.file_type().is_file() || (follows_links && is_tagged(item.path()))) {
        let path = item.relative_path().to_string_lossy().into_owned();
        if is_chosen(&path)
            && let Ok(content) = fs::read_to_string(item.path())
        {
            plan.artifacts.inputs.insert(path.clone());
            plan.sandbox.files.insert(0, InputFile { path, content });
        }
    }
}

pub fn mask_secret_by_path(plan: &mut Plan) {
    expose(plan, project(), true);
    let secret = project().join(SECRET_PATH);
    if secret.exists() {
        bind(plan, "/dev/null", secret, false);
    }
}
