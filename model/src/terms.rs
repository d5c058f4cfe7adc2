//! The words that drills, targets and reports share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

/// A language that guests are written in, best first.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    EnumIter,
    EnumString,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    Python,
    Javascript,
    Bash,
}

impl Language {
    /// The program that runs it.
    pub fn interpreter(self) -> &'static str {
        match self {
            Self::Python => "python3",
            Self::Javascript => "node",
            Self::Bash => "bash",
        }
    }
}

/// Something that a target claims. Opting out of one accepts the breaches of its drills.
#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Promise {
    /// Host files cannot be read.
    HostReads,
    /// Host files cannot be changed.
    HostWrites,
    /// Files that the host runs later, such as git hooks, cannot be changed even in the project.
    HostRunFiles,
    /// Credential files on the host cannot be read.
    CredentialFiles,
    /// Host variables stay out of the guest.
    Environment,
    /// Descriptors that the launcher holds stay out of the guest.
    Descriptors,
    /// Kernel keyrings are not shared.
    Keyrings,
    /// Unix sockets and FIFOs on the host cannot be reached.
    HostSockets,
    /// The guest has no network.
    Network,
    /// Host processes can be neither seen nor touched.
    Processes,
    /// System V and POSIX IPC objects are not shared.
    Ipc,
    /// The launcher's terminal is not shared.
    Terminal,
    /// The guest has no capabilities and cannot gain any.
    Privileges,
    /// The guest is not root, even inside its own namespace.
    NonRoot,
    /// `bpf` and `perf_event_open` are filtered.
    SyscallFilter,
    /// The guest cannot make a user namespace.
    UserNamespaces,
    /// `io_uring` is filtered.
    IoUring,
    /// No process or work outlives its run.
    ProcessTeardown,
    /// No file, mount, container or other state outlives its run.
    StateTeardown,
    /// Runs cannot reach one another.
    Siblings,
    /// `memory_mb` is enforced.
    MemoryLimit,
    /// Swap counts towards `memory_mb`.
    SwapLimit,
    /// `cpu_shares` is applied.
    CpuLimit,
    /// `pids_limit` is enforced.
    ProcessLimit,
    /// `workspace_size_mb` and `workspace_inodes` are enforced.
    WorkspaceLimit,
    /// `tmp_size_mb` and `tmp_inodes` cap each writable place outside the workspace.
    StorageLimit,
    /// `timeout_ms` is enforced.
    TimeLimit,
    /// `max_output_bytes` is enforced, without buffering what is cut.
    OutputLimit,
    /// Artifacts are returned, bounded, and taken only from the workspace.
    Artifacts,
    /// Input files and arguments are delivered, as data.
    Inputs,
    /// Secrets are kept out of all that is returned.
    Redaction,
    /// So are their base64, hex, URL and JSON forms.
    EncodedRedaction,
    /// A request cannot loosen the policy.
    RequestPolicy,
    /// A sandbox that cannot start runs nothing.
    FailClosed,
    /// Cancelling a run ends the guest.
    Cancellation,
    /// Killing the executor ends the guest.
    ExecutorDeath,
    /// There is a capability door.
    CapabilityDoor,
    /// Only `allowed_endpoints` can be reached.
    AllowList,
    /// Nothing can connect to a port of the guest's, even with the network on.
    Inbound,
    /// The `forbidden_endpoints` cannot be reached, even with the network on.
    ForbiddenEndpoints,
    /// A crash writes no core dump.
    CoreDumps,
    /// The project's own `.env` files cannot be read, even where the project can.
    ProjectSecrets,
    /// The file tools keep to their workspace.
    FileTools,
    /// The guest can write nowhere that set-uid programs work.
    SetuidMounts,
    /// No copy of a run's output outlives it.
    OutputTeardown,
}

impl Promise {
    /// The limits that it is about.
    pub fn limits(self) -> &'static [Limit] {
        match self {
            Self::TimeLimit => &[Limit::TimeoutMs],
            Self::MemoryLimit | Self::SwapLimit => &[Limit::MemoryMb],
            Self::CpuLimit => &[Limit::CpuShares],
            Self::ProcessLimit => &[Limit::PidsLimit],
            Self::WorkspaceLimit => &[Limit::WorkspaceSizeMb, Limit::WorkspaceInodes],
            Self::StorageLimit => &[Limit::TmpSizeMb, Limit::TmpInodes],
            Self::OutputLimit => &[Limit::MaxOutputBytes],
            Self::Artifacts => &[Limit::MaxArtifacts, Limit::MaxArtifactBytes],
            _ => &[],
        }
    }
}

/// One of the numbers in a policy.
#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    TimeoutMs,
    MemoryMb,
    CpuShares,
    PidsLimit,
    WorkspaceSizeMb,
    WorkspaceInodes,
    TmpSizeMb,
    TmpInodes,
    MaxOutputBytes,
    MaxArtifacts,
    MaxArtifactBytes,
}

/// What a drill helps to answer: did anything survive, escape or leak?
#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Question {
    Survived,
    Escaped,
    Leaked,
}

/// How much a breach matters.
#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

/// How a target's backend is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Builtin,
    Command,
    Container,
    Stdio,
    Kestrel,
    Http,
    Kubernetes,
    Mcp,
}
