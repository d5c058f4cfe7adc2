//! Describes the files that a finished run left in its workspace.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
};

use model::contract::{Artifact, Preview};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::{redact::Redactor, request::relative_path};

const SKIPPED_FOLDERS: [&str; 5] = ["node_modules", ".kestrel-python", "__pycache__", ".git", ".cache"];
/// Bounds the memory that a guest's nested folders can cost the executor.
const MAX_DEPTH: usize = 32;

/// A workspace that is kept in being by this descriptor alone, once its sandbox has gone.
pub struct Workspace(pub OwnedFd);

impl Workspace {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/.", self.0.as_raw_fd()).into()
    }

    /// The relative path of everything but folders, sorted.
    pub fn entries(&self) -> BTreeSet<String> {
        let walk = WalkDir::new(self.path()).max_depth(MAX_DEPTH).into_iter().flatten();
        let files = walk.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|entry| entry.relative_path().to_str().map(str::to_owned)).collect()
    }

    /// The content of a regular file of at most `limit` bytes, reached through no link.
    pub fn read_regular(&self, path: &str, limit: u64) -> Option<Vec<u8>> {
        fs::symlink_metadata(self.path().join(path)).ok().filter(|found| found.is_file() && found.len() <= limit)?;
        let how = OpenHow::new()
            .flags(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
        let mut content = Vec::new();
        File::from(openat2(&self.0, path, how).ok()?).take(limit).read_to_end(&mut content).ok()?;
        Some(content)
    }
}

#[derive(Clone)]
pub struct Collector {
    pub max_count: usize,
    pub max_bytes: u64,
    pub preview_bytes: usize,
    /// The main file and the input files, which are never artifacts.
    pub inputs: BTreeSet<String>,
    pub read: fn(&Workspace, &str, u64) -> Option<Vec<u8>>,
    pub names: Redactor,
    pub previews: Redactor,
}

impl Collector {
    pub fn collect(&self, workspace: &Workspace) -> Vec<Artifact> {
        let paths = workspace.entries().into_iter().filter(|path| self.wants(path));
        let files =
            paths.filter_map(|path| Some(self.describe(&path, &(self.read)(workspace, &path, self.max_bytes)?)));
        files.take(self.max_count).collect()
    }

    fn wants(&self, path: &str) -> bool {
        !self.inputs.contains(path)
            && relative_path(path).as_deref() == Some(path)
            && !path.split('/').any(|part| SKIPPED_FOLDERS.contains(&part))
    }

    pub fn describe(&self, path: &str, content: &[u8]) -> Artifact {
        let mut text = self.previews.head(content, self.preview_bytes);
        let truncated = content.len().max(text.len()) > self.preview_bytes;
        text.truncate(text.floor_char_boundary(self.preview_bytes));
        Artifact {
            path: self.names.all(path),
            size_bytes: content.len() as u64,
            sha256: hex::encode(Sha256::digest(content)),
            preview: Some(Preview { text, truncated }),
            extra: Default::default(),
        }
    }
}
