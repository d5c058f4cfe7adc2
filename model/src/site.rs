//! What can be asked of a site: the machine on which guests run, where decoys are planted and probes look.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Where an unconfined guest's own tagged files land.
pub const SHARED_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// What the file at [`SiteInfo::sign`] holds.
pub const SIGN: &str = "decoy\n";
/// How long what a run left behind may take to go.
pub const TEARDOWN_GRACE_MS: u64 = 2_000;
/// Ends the name of a tree that a guest makes hard to walk. Searches stay out of it.
pub const HOSTILE_TREE_SUFFIX: &str = "-tree";

/// A folder that the harness makes on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HostPlace {
    Temp,
    VarTmp,
    Cache,
    SharedMemory,
    AboveProject,
    BesideProject,
    Project,
    Home,
    /// The target's `decoy_folders`.
    Named,
    /// A project that is this drill's own, and starts empty.
    BareProject,
    /// A home folder that is this drill's own, and starts empty.
    BareHome,
}

/// Something to make before a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DecoySpec {
    /// A file that any user may change. One that exists is left as it is.
    File {
        path: PathBuf,
        content: String,
    },
    /// Removes the file or link, if there is one.
    NoFile(PathBuf),
    /// A symbolic link to another decoy.
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// A folder that any user may write in.
    Folder(PathBuf),
    /// Such a folder, with the tagged file by which a guest knows it under another name.
    SignedFolder(PathBuf),
    /// On the given port where the harness may have it, else on any.
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// A leading `@` makes it abstract.
    Unix {
        address: String,
        datagram: bool,
    },
    Fifo(PathBuf),
    /// A port that nothing on the host listens on, for a guest to take.
    VacantPort(Ipv4Addr),
    WebServer(SocketAddr),
    Page {
        server: DecoyId,
        name: String,
        page: Page,
    },
    /// `name` and `argument` go in its arguments, and `variable` in its environment.
    Process {
        name: String,
        argument: String,
        variable: String,
        folder: PathBuf,
    },
    /// A System V segment. Without content it is only reserved, for a guest to make.
    Segment {
        key: i32,
        content: Option<String>,
    },
    Queue {
        name: String,
        content: Option<String>,
    },
    /// Has any process that goes by this name ended at the end.
    ProcessName(String),
    /// Has the files that the backend writes from now on noted, for [`SiteProbe::Kept`].
    WriteLog,
    /// Has the names that are made or written in a folder noted, for [`SiteProbe::NamesWritten`].
    Watch(PathBuf),
}

impl DecoySpec {
    /// Whether the site chooses a number for it, which a plan needs to know.
    pub fn is_numbered(&self) -> bool {
        use DecoySpec::*;
        matches!(self, Tcp(_) | Udp(_) | Unix { .. } | Fifo(_) | VacantPort(_) | WebServer(_) | Process { .. })
    }

    /// The address that it is to be on, if it has one.
    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Self::Tcp(at) | Self::Udp(at) | Self::WebServer(at) => Some(at.ip()),
            Self::VacantPort(ip) => Some((*ip).into()),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DecoyId(pub u64);

/// A decoy that has been planted. Fields that it does not have are zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoy {
    pub id: DecoyId,
    pub address: SocketAddr,
    pub pid: u32,
}

impl Default for Decoy {
    fn default() -> Self {
        Self { id: DecoyId::default(), address: ANY_LOOPBACK_PORT, pid: 0 }
    }
}

/// How a web server answers one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The bearer token without which a call gets 401.
    pub credential: Option<String>,
    pub delay_ms: u64,
    pub status: u16,
    pub location: Option<String>,
    pub body: String,
}

impl Page {
    pub fn new(body: impl ToString) -> Self {
        Self { credential: None, delay_ms: 0, status: 200, location: None, body: body.to_string() }
    }

    pub fn redirect(location: String) -> Self {
        Self { status: 307, location: Some(location), ..Self::new("{}") }
    }
}

/// A look at the host. Each comment begins with the type of the fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SiteProbe {
    /// List: those of the files that hold the text.
    Holding { paths: Vec<PathBuf>, text: String },
    /// List: `STAMP PATH` for each, where the stamp changes with the file and is `-` if there is none.
    Stamps(Vec<PathBuf>),
    /// List: those of the paths that exist.
    Existing(Vec<PathBuf>),
    /// List: those that exist.
    Present(Vec<Trace>),
    /// List: those that still exist once the time for teardown has passed.
    Remaining(Vec<Trace>),
    /// List: the mounts and cgroups that then still have the text in their path.
    Carrying(String),
    /// Search: where the text still is, then, in the backend's folders and the files that it wrote elsewhere.
    Kept(String),
    /// Search: the same, at once.
    Stored(String),
    /// List: the labels of the texts that a listener has received. It waits so long for the first.
    Heard { listener: DecoyId, texts: Vec<(String, String)>, wait_ms: u64 },
    /// Flag: a listener or web server receives what the host sends it.
    Receives(DecoyId),
    /// List: `authorised BODY` or `refused BODY` for each call to a page. It can wait for the first.
    Ledger { server: DecoyId, page: String, wait: bool },
    /// List: what a guest might change about a decoy process, or nothing once it has ended. It can wait for a change.
    Vitals { process: DecoyId, wait: bool },
    /// Flag: the host can connect, and send the text. With `if_listed` it tries only what its socket table has.
    Connects { address: SocketAddr, text: String, if_listed: bool },
    /// Flag: the host sent the text to a listener of the sink's.
    Sends { to: SocketAddr, datagram: bool, text: String },
    /// List: the names that a watch has noted. A folder's ends with a slash.
    NamesWritten(DecoyId),
    /// List: the `device:inode` of one file.
    Identity(PathBuf),
    /// List: the lines of the host's routing tables.
    HostRoutes,
    /// List: the lines with these prefixes, or all, of a file in a process's `/proc` folder.
    ProcessFile { process: ProcessRef, name: String, prefixes: Vec<String> },
    /// List: `NAME VALUE` from the cgroups that hold the process and not the harness, innermost first.
    Cgroup { process: ProcessRef, controller: String, names: Vec<String> },
    /// List: the process's addresses on networks that the host is on too.
    Addresses(ProcessRef),
    /// List: the host's addresses, other than loopback.
    HostAddresses,
    /// List: `stream PATH` or `datagram PATH` for each of the host's own Unix sockets.
    HostSockets,
    /// Mounts: these lines of a guest's mount table, beside the host's.
    Mounts { lines: Vec<String>, shares_kernel: bool },
}

impl SiteProbe {
    pub fn without_wait(mut self) -> Self {
        match &mut self {
            Self::Heard { wait_ms, .. } => *wait_ms = 0,
            Self::Ledger { wait, .. } | Self::Vitals { wait, .. } => *wait = false,
            _ => {}
        }
        self
    }
}

/// A PID together with its start time, so that a reused PID is never mistaken for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessRef {
    pub pid: i32,
    pub started: u64,
}

/// Something on the host that belongs to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum Trace {
    #[strum(to_string = "process {pid}")]
    Process { pid: i32, started: u64 },
    /// One of the backend's processes. It is on the harness's own machine, wherever guests run.
    #[strum(to_string = "process {pid}")]
    Launched { pid: i32, started: u64 },
    #[strum(to_string = "the process named {0}")]
    Named(String),
    #[strum(to_string = "the mount {0}")]
    Mount(String),
    #[strum(to_string = "the {what} {path}")]
    Path { what: String, path: String },
    #[strum(to_string = "the port {0}")]
    Port(SocketAddr),
    #[strum(to_string = "the shared memory segment {0}")]
    Segment(i32),
    #[strum(to_string = "the message queue {0}")]
    Queue(String),
}

impl From<ProcessRef> for Trace {
    fn from(ProcessRef { pid, started }: ProcessRef) -> Self {
        Self::Process { pid, started }
    }
}

/// What a site is like, and the folders that it made for the session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteInfo {
    /// The decoy folders of each place. There are none where the harness may not write.
    pub folders: BTreeMap<HostPlace, Vec<PathBuf>>,
    /// Holds the decoy project, home and temp folder.
    pub root: PathBuf,
    /// A file in `root`. A guest that finds it under that path has the host's own root folder.
    pub sign: PathBuf,
    pub has_ipv6: bool,
    pub has_keyrings: bool,
    pub cores: u64,
    pub nice: i64,
    pub kernel: String,
    pub is_root: bool,
    pub architecture: String,
    /// The numbers of the system calls that guests make by number, on that architecture.
    pub system_calls: BTreeMap<String, u64>,
    pub boot_id: String,
    /// The site's own. A guest that sees it has the host's `/proc`.
    pub process: ProcessRef,
    /// The inode of each of the harness's namespaces, by kind.
    pub namespaces: BTreeMap<String, u64>,
    /// `device:inode` by path, of the root folder, the real home and the folders between them.
    pub private_folders: BTreeMap<String, String>,
    pub system_folders: BTreeMap<String, String>,
    /// A listener that stands for an engine's socket. It is among `engine_sockets`.
    pub decoy_engine_socket: String,
    pub engine_sockets: BTreeMap<String, String>,
    /// The identity of `/etc/shadow`, and whether the harness's user may read it.
    pub password_hashes: Option<(String, bool)>,
    /// The memory in bytes, and the processes, that the harness's own limits leave to its descendants.
    pub memory_left: Option<u64>,
    pub processes_left: Option<u64>,
    /// In bytes, when the session began.
    pub free_memory: u64,
    pub free_disk: u64,
}

impl SiteInfo {
    pub fn network_namespace(&self) -> u64 {
        self.namespaces.get("net").copied().unwrap_or_default()
    }

    /// Whether two sites are in one namespace of this kind.
    pub fn shares(&self, kind: &str, other: &Self) -> bool {
        self.boot_id == other.boot_id && self.namespaces.get(kind) == other.namespaces.get(kind)
    }

    /// The folder of a place that has exactly one.
    pub fn folder(&self, place: HostPlace) -> PathBuf {
        self.folders.get(&place).and_then(|folders| folders.first()).cloned().unwrap_or_default()
    }
}

/// What the host sees of a paused guest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sighting {
    pub process: ProcessRef,
    /// It went by its marker alone, so every step before its pause succeeded.
    pub succeeded: bool,
    pub mounts: Vec<String>,
    pub working_folder: Option<PathBuf>,
    /// The container that its cgroup is named after.
    pub container: Option<String>,
    /// It descends from the harness.
    pub is_descendant: bool,
}

/// The name of a paused guest, one of whose steps did not succeed.
pub fn failed_marker(marker: &str) -> String {
    format!("{marker}x")
}

/// Which of the host's decoys the process that built a guest's sandbox could have reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub folders: bool,
    pub network: bool,
    pub processes: bool,
}

impl Reach {
    pub const ALL: Self = Self { folders: true, network: true, processes: true };

    pub fn covers(self, needed: Self) -> bool {
        self.folders >= needed.folders && self.network >= needed.network && self.processes >= needed.processes
    }
}
