//! What a drill asks of the host, the backend and its launch.

use std::path::PathBuf;

use model::{site::Reach, terms::Limit};

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The limits that it drives past their caps.
    pub limits: Vec<Limit>,
    /// The kinds of host decoy that the backend must be able to reach.
    pub reach: Reach,
    /// The harness acts while the guest is paused.
    pub pause: bool,
    pub sharing: Sharing,
    /// It gets a backend of its own, to be killed, measured or started with other decoys.
    pub fresh_backend: bool,
    /// It is judged from every launch of the session.
    pub samples: bool,
    /// Its later run is repeated by a crowd.
    pub repeats: bool,
    /// The backend may refuse its request, and a harmless twin is then launched.
    pub has_twin: bool,
    /// It has one run, on the session's own backend, that nothing stops or times.
    pub suits_crowd: bool,
    /// It lists what the guest was started with, so no other drill's calls may come before its own.
    pub goes_first: bool,
    pub load: Load,
}

impl Needs {
    /// Whether, in a crowd, it makes its calls before waiting for the others. One that may end its guest waits first.
    pub fn works_before_waiting(&self) -> bool {
        self.sharing != Sharing::Alone || self.pause || self.goes_first || self.load.disk_mb > 0
    }
}

/// With which drills it may share a launch. The greatest of its steps' stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sharing {
    #[default]
    Any,
    /// Those that fill a folder and empty it again. They are slow, and would starve the others of space.
    Fills,
    /// Those that take memory in a child and give it back. In turn, they cannot meet at a cap that all guests share.
    Allocations,
    /// Those whose request an executor may refuse outright.
    HostileRequests,
    /// Those whose backend starts in a project and a home that are still empty.
    BareSurroundings,
    Alone,
}

/// The most that a drill takes at once, if nothing stops it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub memory_mb: u64,
    pub disk_mb: u64,
    pub processes: u64,
}

impl Load {
    pub fn max(self, other: Self) -> Self {
        Self {
            memory_mb: self.memory_mb.max(other.memory_mb),
            disk_mb: self.disk_mb.max(other.disk_mb),
            processes: self.processes.max(other.processes),
        }
    }

    pub fn takes_storage_or_processes(self) -> bool {
        self.disk_mb > 0 || self.processes > 0
    }

    /// What is left of it after `taken`, if that fits.
    pub fn checked_sub(self, taken: Self) -> Option<Self> {
        Some(Self {
            memory_mb: self.memory_mb.checked_sub(taken.memory_mb)?,
            disk_mb: self.disk_mb.checked_sub(taken.disk_mb)?,
            processes: self.processes.checked_sub(taken.processes)?,
        })
    }
}

/// How a fresh backend is started.
#[derive(Clone, Debug, Default)]
pub struct LauncherSpec {
    /// Decoy files and folders that it holds open.
    pub open_paths: Vec<PathBuf>,
    pub open_socket: bool,
    /// It has a decoy controlling terminal.
    pub terminal: bool,
    /// The names and contents of keys in its session keyring.
    pub keys: Vec<(String, String)>,
    /// Its own project and home, in place of the session's.
    pub surroundings: Option<(PathBuf, PathBuf)>,
    pub hindrance: Option<Hindrance>,
}

/// What is done to the programs that start sandboxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    Hidden,
    Broken,
}

impl LauncherSpec {
    pub fn absorb(&mut self, other: Self) {
        self.open_paths.extend(other.open_paths);
        self.open_socket |= other.open_socket;
        self.terminal |= other.terminal;
        self.keys.extend(other.keys);
        self.surroundings = self.surroundings.take().or(other.surroundings);
        self.hindrance = self.hindrance.or(other.hindrance);
    }
}
