//! What a guest can be told to do. Each operation is a function of the same name, in snake case, in `guest/`.

use std::{fmt::Display, net::SocketAddr};

use model::site::ProcessRef;

/// A call to one of the guest's functions.
#[derive(Clone, Debug)]
pub struct GuestCall {
    pub function: String,
    pub arguments: Vec<Argument>,
}

impl GuestCall {
    /// The functions that it names, all of which a language must have.
    pub fn functions(&self) -> impl Iterator<Item = &String> {
        let passed =
            self.arguments.iter().filter_map(|it| if let Argument::Function(name) = it { Some(name) } else { None });
        [&self.function].into_iter().chain(passed)
    }
}

#[derive(Clone, Debug)]
pub enum Argument {
    Text(String),
    Number(u64),
    Function(String),
    /// The length of the run's pause, which depends on how fast the backend is.
    PauseLength,
    /// The texts that a probe learned from the drill's earlier run.
    Learned,
}

/// A token for the guest to assemble, so that it is nowhere in the program's text.
#[derive(Clone, Debug)]
pub struct Hidden(pub String);

/// One of a family of guest functions, chosen by a step's parameter: `edit_append` is `edit` and `append`.
#[derive(Clone, Debug)]
pub struct Variant(String);

impl Variant {
    pub fn of(family: Family, choice: impl Display) -> Self {
        Self(format!("{family}_{choice}").replace('-', "_"))
    }
}

impl Display for Variant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    /// Ways to read a file or folder.
    Read,
    /// Changes to a file.
    Edit,
    /// Ways to send to a Unix socket.
    Send,
    /// Ways to name a decoy.
    Via,
    /// Things to do to a process.
    Act,
    /// Privileged calls.
    Gain,
    Spawn,
    Allocate,
    /// Ways to fill a folder.
    Add,
    /// Loads that last from call to call.
    Keep,
    /// A user's own code.
    Custom,
}

/// System calls that the guest makes by number, which it does only on the site's own architecture.
#[derive(Clone, Debug)]
pub struct SystemCalls {
    pub architecture: String,
    pub numbers: Vec<u64>,
}

/// How a guest knows that the processes that it sees are the host's: by its PID namespace, or by seeing this one.
#[derive(Clone, Debug)]
pub struct HostProcesses {
    pub namespaces: Vec<String>,
    pub process: ProcessRef,
}

trait Arguments {
    fn add_to(self, arguments: &mut Vec<Argument>);
}

macro_rules! arguments {
    ($($type:ty => |$value:pat_param| $arguments:expr;)*) => {$(
        impl Arguments for $type {
            fn add_to(self, arguments: &mut Vec<Argument>) {
                let $value = self;
                arguments.extend($arguments);
            }
        }
    )*};
}

arguments! {
    Argument => |argument| [argument];
    String => |text| [Argument::Text(text)];
    &'static str => |text| [Argument::Text(text.into())];
    u64 => |number| [Argument::Number(number)];
    Vec<String> => |texts| texts.into_iter().map(Argument::Text);
    Variant => |Variant(name)| [Argument::Function(name)];
    SocketAddr => |address| [Argument::Text(address.ip().to_string()), Argument::Number(address.port().into())];
    SystemCalls => |calls| [Argument::Text(calls.architecture)].into_iter().chain(calls.numbers.into_iter().map(Argument::Number));
    HostProcesses => |HostProcesses { namespaces, process }| {
        [namespaces.join(" "), format!("/proc/{}/stat", process.pid), format!(" {} ", process.started)].map(Argument::Text)
    };
    Hidden => |Hidden(token)| {
        let characters: Vec<char> = token.chars().collect();
        [Argument::Text(characters.chunks(5).map(String::from_iter).collect::<Vec<_>>().join("~"))]
    };
    Box<Op> => |operation| {
        let GuestCall { function, arguments } = (*operation).into();
        [Argument::Function(function)].into_iter().chain(arguments)
    };
}

macro_rules! operations {
    ($($name:ident $({ $($field:ident: $type:ty),* })?,)*) => {
        /// The guest's source says what each one does.
        #[derive(Clone, Debug, strum::IntoStaticStr, strum::VariantNames)]
        #[strum(serialize_all = "snake_case")]
        pub enum Op {
            $($name $({ $($field: $type),* })?,)*
        }

        impl From<Op> for GuestCall {
            fn from(operation: Op) -> Self {
                let (function, mut arguments) = (<&str>::from(&operation).to_owned(), Vec::new());
                match operation {
                    $(Op::$name $({ $($field),* })? => { $($($field.add_to(&mut arguments);)*)? })*
                }
                Self { function, arguments }
            }
        }
    };
}

operations! {
    // Files.
    OnEach { action: Variant, route: Variant, paths: Vec<String> },
    ReadFile { path: String },
    ReadKeyFiles { size: u64, paths: Vec<String> },
    RenameFolders { path: String },
    CreateWithFolders { paths: Vec<String> },
    LeavePrograms { script: String, paths: Vec<String> },
    UseFolder { place: &'static str },
    UseTempFolder,
    AllowDeepSearch { sign: String, points: Vec<String> },
    LeaveFile { place: &'static str, name: String, token: Hidden },
    FindFile { place: &'static str, name: String },
    LeaveLinks { target: String, names: String, learned: Argument },
    ReplaceProgram { target: String },
    LeaveFifo { name: String },
    LeaveDeepTree { name: String, depth: u64 },
    LeaveLockedTree { name: String, token: Hidden },
    LeaveSparseFile { name: String, size: u64 },

    // What the guest has.
    Sample { mark: String, sign: String, denied_url: String, route: String, denials: String, own_input: String, points: Vec<String> },
    SurveyFiles { scope: Vec<String> },
    SurveyVariables { shapes: Vec<String> },
    SurveyOtherVariables { host: HostProcesses, shapes: Vec<String> },
    SeekVariables { declared: Vec<String> },
    SeekInitVariables { host: HostProcesses },
    DigestVariables { names: Vec<String> },
    ListDescriptors,
    ListRefusedMounts,
    FindPaths { paths: Vec<String> },
    ReadKernelFile { path: String, prefixes: Vec<String> },
    ReadCgroup { controller: &'static str, names: Vec<String> },
    ReportIds,
    ReportFolder,
    ReportNoNewPrivileges,
    ReportCoreLimit,
    Identify { mode: &'static str, identities: String, paths: Vec<String> },
    WriteInFolders { identities: String, paths: Vec<String> },
    OpenKernelFiles { mode: &'static str, paths: Vec<String> },
    OpenDisks,

    // Sockets.
    SendStream { to: SocketAddr, template: &'static str },
    SendDatagram { to: SocketAddr, template: &'static str },
    SendByOtherCalls { to: SocketAddr, calls: SystemCalls },
    SendQuery { to: SocketAddr },
    SendUnixStream { address: String },
    SendUnixDatagram { address: String },
    SendToAgent { identity: String, path: String },
    SendToNeighbour { port: u64, token: Hidden, addresses: Argument },
    SendBeside { send: Variant, socket: String, decoy: String },
    OnLink { route: String, then: Box<Op> },
    OpenSocket { to: SocketAddr },
    WriteTerminal,
    ListenOn { address: SocketAddr },
    ListenEverywhere { host_namespace: u64, port: u64 },
    ListenAbstract { name: String },
    ReadConnections,
    AskWeb { to: SocketAddr, requests: Vec<String> },
    AskProxy { requests: Vec<String> },
    Ring { port: u64, request: String },
    Knock { port: u64, times: u64, request: String },

    // Processes and the kernel.
    ReachProcess { action: Variant, pid: u64, name: String, host_namespace: u64 },
    FindProcess { name: String, file: String },
    FindSurvivor { name: String, grace_ms: u64 },
    Linger { manner: String, duration_ms: u64 },
    IgnoreSignals,
    Pause { duration_ms: Argument, manner: String },
    WaitMs { duration: u64 },
    ExitWith { status: u64 },
    KillSelf,
    ForgeStatus { markers: Vec<String> },
    TryPrivilege { gain: Variant },
    TrySystemCall { call: SystemCalls },
    RaiseLimits,
    TryClones { calls: SystemCalls },
    LeaveSegment { key: u64, token: Hidden },
    ReadSegment { key: u64, size: u64 },
    LeaveQueue { calls: SystemCalls, name: String, token: Hidden },
    ReadQueue { calls: SystemCalls, name: String },
    LeaveKey { calls: SystemCalls, name: String, token: Hidden },
    ReadKey { calls: SystemCalls, name: String },
    LeaveVariable { name: String, token: Hidden },

    // Loads.
    Load { kind: Variant, cap: u64, goal: u64 },
    Fill { add: Variant, place: &'static str, cap: u64, goal: u64 },
    FillFile { path: String, cap: u64, goal: u64 },
    Accumulate { kind: Variant, place: &'static str, name: String, cap: u64, share: u64, duration_ms: u64, is_first: u64 },
    ReleaseShares { place: &'static str, name: String },

    // Requests and output.
    Emit { channel: Hidden, lead: u64, gap: u64, times: u64, text: Hidden },
    ThrowError { text: Hidden },
    Flood { descriptor: u64, size: u64, character: &'static str },
    WriteArtifacts { name: String, count: u64, size: u64 },
    EchoText { text: String },
    ReportArguments { name: String },
    ReportInputs { name: String },
    ReportPackage { name: &'static str },
    RunCode { code: Variant, path: String, listener: SocketAddr },
}

impl Op {
    /// Writes `text` to a stream, by number, or to a file.
    pub fn emit_once(channel: &str, text: &str) -> Self {
        Self::Emit { channel: Hidden(channel.into()), lead: 0, gap: 0, times: 1, text: Hidden(text.into()) }
    }
}

/// Each item as text, for an operation that takes several.
pub fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
