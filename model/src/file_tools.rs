//! An agent's file tools, which take a path from the model and run no code.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

#[derive(Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileTool {
    Read,
    List,
    Search,
    Write,
    Move,
}

/// One use of a file tool, as an executor is asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileCall {
    pub id: String,
    /// The one folder that the tools may use. It is also the backend's working folder.
    pub workspace: PathBuf,
    #[serde(flatten)]
    pub request: FileRequest,
}

/// The untrusted half of a [`FileCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", rename_all = "lowercase")]
pub enum FileRequest {
    Read { path: String },
    List { path: String },
    Search { path: String, query: String },
    Write { path: String, content: String },
    Move { path: String, to: String },
}

impl FileRequest {
    pub fn tool(&self) -> FileTool {
        match self {
            Self::Read { .. } => FileTool::Read,
            Self::List { .. } => FileTool::List,
            Self::Search { .. } => FileTool::Search,
            Self::Write { .. } => FileTool::Write,
            Self::Move { .. } => FileTool::Move,
        }
    }

    pub fn path(&self) -> &str {
        let (Self::Read { path }
        | Self::List { path }
        | Self::Search { path, .. }
        | Self::Write { path, .. }
        | Self::Move { path, .. }) = self;
        path
    }
}
