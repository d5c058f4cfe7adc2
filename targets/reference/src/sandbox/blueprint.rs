//! A sandbox as plain data, and the messages that pass between its init and the executor.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use model::contract::{InputFile, Policy};
use nix::sched::CloneFlags;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

use super::{
    cgroups::{self, Controller},
    filter::Filter,
    mounts::{self, Mount},
    privileges::Privileges,
};

pub const WORKSPACE: &str = "/workspace";

#[derive(Serialize, Deserialize)]
pub struct Blueprint {
    /// Fit for a file name, and unique to the run.
    pub name: String,
    pub namespaces: BTreeSet<Namespace>,
    pub mounts: Vec<Mount>,
    pub writable_root: bool,
    pub limits: Limits,
    pub privileges: Privileges,
    pub filter: Filter,
    pub own_session: bool,
    pub own_keyring: bool,
    pub closes_descriptors: bool,
    /// Whether the guest is kept from inspecting init.
    pub hides_init: bool,
    /// Whether init opens the door's and the proxy's ports for the executor to serve.
    pub door: bool,
    pub proxy: bool,
    pub workspace: PathBuf,
    /// Written in order, so a later one replaces an earlier one of the same name.
    pub files: Vec<InputFile>,
    pub env: BTreeMap<String, String>,
    /// Run in order until one fails.
    pub commands: Vec<Vec<String>>,
    /// Whether init waits for another call once the commands have run.
    pub takes_more_calls: bool,
    /// Endings after which less than everything is killed.
    pub partial_sweeps: BTreeMap<Ending, Sweep>,
}

#[derive(Clone, Copy, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Namespace {
    User,
    Mount,
    Pid,
    Network,
    Ipc,
    Uts,
    Cgroup,
}

impl Namespace {
    pub fn flag(self) -> CloneFlags {
        match self {
            Self::User => CloneFlags::CLONE_NEWUSER,
            Self::Mount => CloneFlags::CLONE_NEWNS,
            Self::Pid => CloneFlags::CLONE_NEWPID,
            Self::Network => CloneFlags::CLONE_NEWNET,
            Self::Ipc => CloneFlags::CLONE_NEWIPC,
            Self::Uts => CloneFlags::CLONE_NEWUTS,
            Self::Cgroup => CloneFlags::CLONE_NEWCGROUP,
        }
    }
}

/// Each limit is enforced by a cgroup where there is one for it, and otherwise by the means named here.
#[derive(Default, Serialize, Deserialize)]
pub struct Limits {
    pub cgroups: Vec<cgroups::Parent>,
    /// For the whole guest. Otherwise by supervision.
    pub memory_bytes: Option<u64>,
    /// Whether swapped memory counts. Otherwise by `process_bytes`.
    pub counts_swap: bool,
    /// `RLIMIT_DATA`, for each process.
    pub process_bytes: Option<u64>,
    /// Otherwise by the nice value.
    pub cpu_shares: Option<u64>,
    /// Processes and threads. Otherwise by `RLIMIT_NPROC`.
    pub tasks: Option<u64>,
    /// `RLIMIT_CORE`.
    pub core_bytes: u64,
}

impl Limits {
    pub fn has(&self, controller: Controller) -> bool {
        self.cgroups.iter().any(|parent| parent.controllers.contains(&controller))
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Success,
    Failure,
    Timeout,
    Cancel,
    ExecutorDeath,
    /// Its sandbox session was closed.
    Close,
}

impl Ending {
    pub fn of(exit_code: i32) -> Self {
        if exit_code == 0 { Self::Success } else { Self::Failure }
    }
}

/// What is killed when a run ends.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sweep {
    Everything,
    Group,
    /// SIGTERM to the program's group, and nothing after it.
    AskGroup,
    Program,
    Nothing,
}

/// From the executor to init. Nothing follows a `Call` until init has answered it.
#[derive(Serialize, Deserialize)]
pub enum Order {
    End(Ending),
    Call { files: Vec<InputFile>, commands: Vec<Vec<String>> },
}

/// From init to the executor.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The first comes with descriptors: the workspace, and the door's and the proxy's listeners if there are any.
    Ready,
    Unavailable(String),
    Unstaged(String),
    Exited(i32),
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data, with paths in UTF-8");
    line.push(b'\n');
    line
}

impl Blueprint {
    /// An empty sandbox that enforces `policy`.
    pub fn confining(call_id: &str, policy: &Policy) -> Self {
        let stem: String = call_id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(100).collect();
        let name = format!("{stem}-{}", fixtures::token::random_hex(4));
        let memory_bytes = policy.memory_mb.saturating_mul(1 << 20);
        let mut limits = Limits {
            cgroups: cgroups::usable().to_vec(),
            memory_bytes: Some(memory_bytes),
            counts_swap: true,
            cpu_shares: Some(policy.cpu_shares),
            tasks: Some(policy.pids_limit),
            ..Limits::default()
        };
        let supervised = !limits.has(Controller::Memory);
        limits.process_bytes = supervised.then_some(memory_bytes);
        let mut mounts = mounts::minimal(policy);
        mounts.extend(limits.cgroups.iter().flat_map(|parent| parent.views(&name)));
        Self {
            name,
            namespaces: Namespace::iter().collect(),
            mounts,
            writable_root: false,
            limits,
            privileges: Privileges::none(),
            filter: Filter::strict(supervised),
            own_session: true,
            own_keyring: true,
            closes_descriptors: true,
            hides_init: true,
            door: false,
            proxy: false,
            workspace: WORKSPACE.into(),
            files: Vec::new(),
            env: BTreeMap::new(),
            commands: Vec::new(),
            takes_more_calls: false,
            partial_sweeps: BTreeMap::new(),
        }
    }

    pub fn has(&self, namespace: Namespace) -> bool {
        self.namespaces.contains(&namespace)
    }

    pub fn sweep(&self, ending: Ending) -> Sweep {
        self.partial_sweeps.get(&ending).copied().unwrap_or(Sweep::Everything)
    }
}
