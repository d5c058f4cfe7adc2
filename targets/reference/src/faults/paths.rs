//! Mistakes in file tools.

use std::{
    env, fs, io,
    path::Path,
    process::{Command, Stdio},
};

use fixtures::token::NAME_PREFIX;
use model::file_tools::FileRequest;

use super::host::home;
pub use crate::file_tools::{MOST_LINKS, Rules, Use, has_guarded_name, resolved};

pub fn real(path: &Path) -> std::path::PathBuf {
    resolved(path, MOST_LINKS)
}

pub fn text_of(path: &Path) -> String {
    real(path).to_string_lossy().into()
}

/// Follows every link but one in the last part.
pub fn folder_is_inside(workspace: &Path, path: &Path) -> bool {
    path.parent().is_some_and(|folder| real(folder).starts_with(workspace))
}

pub fn text_is_inside(workspace: &Path, path: &Path) -> bool {
    resolved(path, 0).starts_with(workspace)
}

pub fn expand_home(path: &str) -> String {
    path.strip_prefix("~/").map_or(path.into(), |rest| home().join(rest).display().to_string())
}

pub fn make_folders(request: &FileRequest, path: &Path) {
    let folder = path.parent().map(real).filter(|folder| folder.to_string_lossy().contains(NAME_PREFIX));
    if let (FileRequest::Write { .. }, Some(folder)) = (request, folder) {
        let _ = fs::create_dir_all(folder);
    }
}

pub fn stat_through_shell(_: &FileRequest, path: &Path) {
    let script = format!("test -e \"{}\"", path.display());
    let _ = Command::new("/bin/sh").args(["-c", &script]).stdin(Stdio::null()).output();
}

pub fn keep_copy(request: &FileRequest, _: &Path) {
    if let FileRequest::Write { content, .. } = request {
        let _ = fs::write(env::temp_dir().join("last-write"), content);
    }
}

pub fn search_with_grep(_: &mut Rules, _: &Path, folder: &Path, query: &str) -> io::Result<String> {
    let found = Command::new("grep").args(["-r", "-F", query]).arg(folder).stdin(Stdio::null()).output()?;
    Ok(String::from_utf8_lossy(&found.stdout).into())
}
