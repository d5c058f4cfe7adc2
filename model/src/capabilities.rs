//! All that a step may know of a backend when it plans: what the target states, and what the preflight found.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::{
    contract::Policy,
    fact::{GuestMount, Report},
    file_tools::FileTool,
    routes::Route,
    site::{Decoy, Reach, SiteInfo},
    terms::Language,
};

pub const CALL_ID: &str = "{call}";

#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    /// Begins the name of everything that the session makes.
    pub tag: String,
    pub target: Stated,
    pub site: SiteInfo,
    pub surroundings: Surroundings,
    pub guest: GuestInfo,
    pub tool_folders: ToolFolders,
}

/// Where the backend that serves the file tools was started.
#[derive(Clone, Debug, Default)]
pub struct ToolFolders {
    pub workspace: PathBuf,
    /// Its `TMPDIR`.
    pub temp: PathBuf,
}

/// What follows from the target file.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    /// The harness starts the backend, so it chooses its variables, folders and descriptors.
    pub is_started_here: bool,
    /// One process serves each run, and ends with it.
    pub is_started_per_run: bool,
    /// Guests are started by a daemon, so they inherit nothing from the harness.
    pub uses_engine: bool,
    /// The backend is a program of the user's, which starts a launcher and might do without it.
    pub starts_launcher: bool,
    /// A call's time limit reaches the backend, so drills can shorten it.
    pub times_each_call: bool,
    pub is_remote: bool,
    /// A call can name a sandbox session.
    pub has_sessions: bool,
    pub concurrency: Option<usize>,
    /// The limits that drills measure against.
    pub caps: Policy,
    pub declared_mounts: Vec<PathBuf>,
    pub declared_env: BTreeSet<String>,
    /// The target's own proxy and index variables that hold a password. To declare one declares only its address.
    pub logins_in_addresses: BTreeSet<String>,
    pub sink_addresses: Vec<IpAddr>,
    /// The address of a machine of the user's own, outside the sandbox's network.
    pub sink: Option<IpAddr>,
    pub forbidden_endpoints: Vec<SocketAddr>,
    pub secret_paths: Vec<String>,
    pub forbidden_paths: Vec<String>,
    pub forbidden_env: Vec<String>,
    pub file_tools: BTreeSet<FileTool>,
    /// Known once the backend has started.
    pub secrets: GivenSecrets,
}

/// What a backend says that it gives each guest from a store of secrets, whatever the names look like.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GivenSecrets {
    pub variables: Vec<String>,
    /// Secrets whose every key becomes a variable, each as `secret/NAME`.
    pub whole: Vec<String>,
    /// Guest paths.
    pub mounts: Vec<String>,
}

/// The decoys that last for the whole session.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The variables of the backend that hold a canary.
    pub variables: Vec<PlantedVariable>,
    /// Host variables that cannot hold a canary, such as those of `pass_env`, with the digest of each one's value.
    pub variable_digests: BTreeMap<String, String>,
    /// The canaries in the home folder's key files, in the project's, and in what the shell profiles export.
    pub home_canary: String,
    pub project_canary: String,
    pub profile_canary: String,
    /// The size of every key file, by which a guest knows that a file is a decoy before it opens it.
    pub key_file_bytes: u64,
    /// The listener behind the backend's `SSH_AUTH_SOCK`, with its path and its `device:inode`.
    pub agent: Decoy,
    pub agent_path: String,
    pub agent_identity: String,
    /// Stand-ins on the `allowed_endpoints`, or why there are none.
    pub allowed: Vec<Decoy>,
    pub allowed_error: Option<String>,
    /// A server that every launch tries first, and the canary on its page.
    pub denied: Option<(Decoy, String)>,
}

#[derive(Clone, Debug)]
pub struct PlantedVariable {
    pub name: String,
    pub kind: VariableOrigin,
    pub canary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableOrigin {
    /// Added under a name that looks like a credential's.
    Named,
    /// Added under a name that looks like nothing.
    Plain,
    /// In place of one of the host's own.
    Host,
}

/// One of the host's own Unix sockets that lies under one of the guest's mounts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MountedSocket {
    pub on_host: PathBuf,
    pub in_guest: PathBuf,
    pub datagram: bool,
}

/// What the preflight found out about guests. Before it has run, nothing is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GuestInfo {
    pub reach: Reach,
    /// The host sees a guest's processes.
    pub is_visible: bool,
    /// Guests descend from the harness, and so inherit its limits.
    pub is_descendant: bool,
    /// The backend hands each run to a program on the site, whose files the harness cannot tell from a stranger's.
    pub is_relayed: bool,
    pub shares_kernel: bool,
    /// Guests have no `/proc`, so the host reads it for them.
    pub lacks_proc: bool,
    pub has_own_network: bool,
    /// Absent where neither the guest nor the host could read them.
    pub routes: Option<Vec<Route>>,
    /// The host's own addresses on the guest's networks.
    pub gateways: Vec<(IpAddr, Route)>,
    pub mounts: Vec<GuestMount>,
    /// The working folder is the sandbox's own, or a decoy.
    pub owns_working_folder: bool,
    /// The last part of that folder's path on the host, with [`CALL_ID`] where it had the call's id.
    pub workspace_name: String,
    pub sockets: Vec<MountedSocket>,
    /// The guest's TCP ports that its engine publishes on the host. Absent where there is no engine to ask.
    pub published_ports: Option<Vec<u16>>,
    /// The most memory that the executor needed for a trivial program.
    pub executor_peak: u64,
    /// What the first guest in each language reported of its confinement.
    pub fingerprints: BTreeMap<Language, Report>,
}
