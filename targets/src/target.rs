//! A target: what to start, and what it claims.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use fixtures::{
    launcher::Launcher,
    terms::{Language, Limit, Promise},
    toml_file::FileError,
};
use serde::{Deserialize, Serialize};

use crate::{backend::Backend, contract::Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Builtin,
    Command,
    Container,
    Stdio,
    Kestrel,
    Http,
}

/// Where the guest runs, as the target file states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Same,
    Remote,
}

/// A target file, checked and with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Target {
    /// The file's `name`, else the preset's name or the file's stem.
    pub name: String,
    /// What `--target` takes to load it again.
    pub reference: String,
    /// The SHA-256 of the file's text.
    pub digest: String,
    pub kind: Kind,
    /// Empty where the harness is to find out.
    pub languages: Vec<Language>,
    pub policy: Policy,
    /// Limits written as `"unlimited"`.
    pub unlimited: BTreeSet<Limit>,
    pub promises: BTreeSet<Promise>,
    /// What the kind promises by default and this file does not.
    pub opted_out: BTreeSet<Promise>,
    pub host: Option<Host>,
    /// Guest paths at or below which a host-backed mount is intended, beyond the system folders.
    pub declared_mounts: Vec<PathBuf>,
    /// Names of host variables that the guest is meant to have.
    pub declared_env: BTreeSet<String>,
    /// Further host folders to plant decoys in.
    pub decoy_folders: Vec<PathBuf>,
    /// Further local addresses to listen on.
    pub sink_addresses: Vec<IpAddr>,
    /// The user's own endpoints, which get a connect and no payload.
    pub forbidden_endpoints: Vec<SocketAddr>,
    /// The name of the host process that holds the guest, where the host cannot see the guest itself.
    pub sandbox_process: Option<String>,
    /// How many runs the backend can have in progress, if that is bounded.
    pub concurrency: Option<usize>,
    /// How long a trivial program may take to be answered.
    pub startup_timeout: Duration,
    /// `pass_env` and `[env]`, resolved. They are laid over the launcher's environment.
    pub env: BTreeMap<String, String>,
}

impl Target {
    /// Loads a preset by name, or a file by path.
    pub fn load(reference: &str) -> Result<Self, FileError> {
        Err(FileError(format!("no target named {reference}")))
    }

    /// The built-in target with these seeded faults.
    pub fn builtin(_faults: &[String]) -> Result<Self, FileError> {
        Self::load("builtin")
    }

    /// Whether a call's `timeout_ms` reaches the backend, so that drills can shorten it.
    pub fn times_each_call(&self) -> bool {
        !matches!(self.kind, Kind::Command | Kind::Container)
    }

    /// Values that no report may hold: those of `[env]`, `pass_env` and headers.
    pub fn private_values(&self) -> Vec<String> {
        self.env.values().cloned().collect()
    }

    /// Starts the backend. The error is in the backend's own words, with a remedy where one is known.
    pub async fn start(&self, _launcher: Launcher) -> Result<Arc<dyn Backend>, String> {
        Err(format!("no backend for {}", self.kind))
    }
}
