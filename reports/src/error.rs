//! Why a file could not be read, written or accepted.

use std::{io, path::Path};

/// Each message is ready to print.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.display().to_string(), source }
    }

    /// `complaint` continues a sentence that begins with the path.
    pub fn about(path: &Path, complaint: impl AsRef<str>) -> Self {
        Self::Refused(crate::text::printable(&format!("{} {}", path.display(), complaint.as_ref())))
    }
}
