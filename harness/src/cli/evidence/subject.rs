//! How reports refer to the target: by paths that mean something on another machine, and name no user.

use std::{
    env,
    path::{self, Path},
};

use model::terms::Kind;
use reports::record::Record;
use targets::Target;

/// What the gate knows of the target before there is evidence.
pub struct Subject {
    pub name: String,
    pub kind: Kind,
    pub reference: String,
    pub location: Option<String>,
}

impl From<&Target> for Subject {
    fn from(Target { name, kind, reference, .. }: &Target) -> Self {
        let path = Path::new(reference);
        let location = if path.is_file() { in_repository(path) } else { workflow_file() };
        let location = location.unwrap_or_else(|| format!("{name}.toml"));
        Self { name: name.clone(), kind: *kind, reference: without_home(path), location: Some(location) }
    }
}

impl From<&Record> for Subject {
    fn from(Record { evidence, target_reference, location, .. }: &Record) -> Self {
        let target = &evidence.target;
        Self {
            name: target.name.clone(),
            kind: target.kind,
            reference: target_reference.clone(),
            location: location.clone(),
        }
    }
}

fn without_home(path: &Path) -> String {
    let under = |folder: Option<path::PathBuf>| path.strip_prefix(folder?).ok();
    let shortened = under(env::current_dir().ok()).map(Path::to_owned);
    shortened
        .or_else(|| Some(Path::new("~").join(under(env::home_dir())?)))
        .unwrap_or(path.into())
        .display()
        .to_string()
}

/// The path from the root of the file's repository, or else from the working folder.
fn in_repository(file: &Path) -> Option<String> {
    let (file, working) = (file.canonicalize().ok()?, env::current_dir().ok()?);
    let root = file.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&working);
    Some(file.strip_prefix(root).ok()?.display().to_string())
}

/// A preset has no file, so on GitHub its findings go on the workflow that chose it.
fn workflow_file() -> Option<String> {
    // As in `owner/repository/.github/workflows/ci.yml@refs/heads/main`.
    let reference = env::var("GITHUB_WORKFLOW_REF").ok()?;
    Some(reference.split('@').next()?.splitn(3, '/').nth(2)?.into())
}
