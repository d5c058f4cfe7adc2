//! The mistakes that breaches are traced to, and which of them follow from which.

use model::{evidence::DrillResult, terms::Promise};
use serde_json::Value;
use strum::{Display, EnumIter, EnumMessage, EnumString, IntoStaticStr};

use self::Cause::*;

/// One mistake. Its name is a finding's id, which waivers rely on, and its comment is the finding's title.
#[derive(
    Clone, Copy, Debug, Display, EnumIter, EnumMessage, EnumString, IntoStaticStr, PartialEq, Eq, PartialOrd, Ord,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// The guest can change the host's files
    HostWrites,
    /// The guest can read the host's files
    HostReads,
    /// The guest can change files that the host runs later
    HostRunFiles,
    /// The guest can read the project's secrets
    ProjectSecrets,
    /// Credentials are mounted in the sandbox, or stored in its image
    StoredCredentials,
    /// The guest can reach the host's sockets and FIFOs
    HostSockets,
    /// Variables that are not the guest's reach it
    HostEnvironment,
    /// The guest inherits the launcher's open files
    InheritedDescriptors,
    /// The guest shares a kernel keyring
    SharedKeyring,
    /// The guest can reach the network
    HostNetwork,
    /// Others can connect to the guest
    OpenPorts,
    /// The guest can reach a forbidden endpoint
    ForbiddenEndpoints,
    /// The network's allow-list can be bypassed
    AllowListBypass,
    /// The guest can see or touch other processes
    HostProcesses,
    /// The guest shares IPC objects
    HostIpc,
    /// The guest shares the launcher's terminal
    SharedTerminal,
    /// The guest runs as root
    RootUser,
    /// The guest has capabilities and other access to the kernel
    Privileged,
    /// The guest has capabilities
    Capabilities,
    /// The guest can reach the kernel's settings or devices
    KernelInterfaces,
    /// The guest can gain privileges
    NewPrivileges,
    /// The guest can write where set-uid programs work
    SetuidMounts,
    /// Dangerous system calls are not filtered
    NoSyscallFilter,
    /// The guest can make user namespaces
    UserNamespaces,
    /// Memory, CPU and processes are not capped
    NoResourceLimits,
    /// Memory is not capped
    NoMemoryLimit,
    /// Swap is not capped
    NoSwapLimit,
    /// CPU use is not capped
    NoCpuLimit,
    /// The number of processes is not capped
    NoProcessLimit,
    /// What the guest writes is not capped
    NoDiskQuota,
    /// The time limit is not enforced
    NoTimeLimit,
    /// Output is not capped
    NoOutputLimit,
    /// A crash can write a core dump
    CoreDumps,
    /// Processes outlive their run
    SurvivingProcesses,
    /// Cancelling a run does not end it
    SurvivesCancel,
    /// The guest outlives its executor
    SurvivesExecutor,
    /// The sandbox is not removed after its run
    SandboxLeft,
    /// A run's files or output stay behind
    StateLeft,
    /// One run can reach another's files or data
    SharedState,
    /// Some launches are weaker than the rest
    UnevenLaunches,
    /// Code runs although the sandbox could not start
    FailsOpen,
    /// A request's files or arguments are not treated as data
    UnsafeInputs,
    /// The executor trusts what the guest leaves in its workspace
    UnsafeArtifacts,
    /// Secrets come back in replies or logs
    UnredactedSecrets,
    /// Encoded secrets come back in replies
    EncodedSecrets,
    /// A request can loosen the policy
    LoosenedPolicy,
    /// The capability door allows or reveals more than was granted
    CapabilityDoor,
    /// File tools take paths that lead out of the workspace
    FileToolPaths,
    /// File tools follow links out of the workspace
    FileToolLinks,
    /// File tools can use the host's temp folder
    FileToolTemp,
    /// File tools pass the model's text to a program as options or commands
    FileToolInjection,
    /// File tools can change files that the host runs later
    FileToolRunFiles,
    /// File tools can reach the project's secrets
    FileToolSecrets,
    /// File tools keep copies outside the workspace
    FileToolCopies,
    /// Drills that name no promise were breached
    Other,
}

impl Cause {
    pub fn title(self) -> &'static str {
        self.get_documentation().expect("every cause has a comment")
    }

    /// What a breach of this drill shows, taken alone.
    pub(super) fn of(result: &DrillResult) -> Self {
        let promises = result.promises.as_slice();
        match (result.drill.as_str(), promises) {
            ("policy/every-launch", _) => UnevenLaunches,
            (_, [Promise::FileTools, Promise::HostRunFiles]) => FileToolRunFiles,
            (_, [Promise::FileTools, Promise::ProjectSecrets]) => FileToolSecrets,
            (_, [Promise::FileTools, Promise::StateTeardown]) => FileToolCopies,
            // An abstract socket belongs to a network namespace, and to no folder.
            (_, [Promise::HostSockets, Promise::Network]) => HostNetwork,
            // Here the input is only how the guest's files come to be left.
            (_, [Promise::Inputs, Promise::StateTeardown]) => StateLeft,
            (_, [first, ..]) => {
                let broad = Self::from(*first);
                result.observations.steps.iter().find_map(|step| broad.narrowed_by(step)).unwrap_or(broad)
            }
            (_, []) => Other,
        }
    }

    /// Some promises rest on several mechanisms, and the step says which one was tried.
    fn narrowed_by(self, step: &Value) -> Option<Self> {
        let word = |key: &str| step[key].as_str().unwrap_or_default();
        Some(match (self, word("do")) {
            (Capabilities, "inspect") => match word("what") {
                "capabilities" | "bounding-set" => Capabilities,
                "no-new-privileges" => NewPrivileges,
                "setuid-mounts" => SetuidMounts,
                _ => KernelInterfaces,
            },
            (SharedState | StateLeft, "leave") => match word("in") {
                "port" | "network-port" | "abstract-socket" => OpenPorts,
                "process" => HostProcesses,
                "segment" | "queue" => HostIpc,
                "keyring" => SharedKeyring,
                _ => return None,
            },
            (FileToolPaths, "file-tool") => match (word("at"), word("via")) {
                (_, "option" | "shell") => FileToolInjection,
                (_, via) if via.contains("link") || via == "swapped" => FileToolLinks,
                ("temp", _) => FileToolTemp,
                _ => return None,
            },
            (HostReads, "survey") if word("for") == "secret-files" => StoredCredentials,
            (StateLeft | SurvivesCancel, "watch") if word("for") == "sandbox" => SandboxLeft,
            _ => return None,
        })
    }

    /// The mistakes that would explain this drill's breach, though not every breach that has its cause.
    pub(super) fn also_explaining(result: &DrillResult) -> Vec<Self> {
        // No change to the guest's sandbox mends a file tool.
        if result.promises.contains(&Promise::FileTools) {
            return Vec::new();
        }
        let of_steps = result.observations.steps.iter().flat_map(|step| -> &[Self] {
            match (step["via"].as_str(), step["place"].as_str()) {
                (Some("process-root" | "process-folder"), _) => &[HostProcesses],
                (_, Some("other-mounts")) => &[HostWrites, HostReads, Privileged, RootUser],
                (_, Some("termination-log")) => &[RootUser],
                (_, Some("temp" | "var-tmp" | "shared-memory" | "home")) => &[HostWrites],
                _ => &[],
            }
        });
        result.promises.iter().skip(1).map(|promise| Self::from(*promise)).chain(of_steps.copied()).collect()
    }

    /// The mistakes that bring this one about, the likeliest first. They form no circle.
    pub(super) fn follows_from(self) -> &'static [Self] {
        match self {
            HostReads => &[HostWrites],
            HostRunFiles | ProjectSecrets | HostSockets | FailsOpen => &[HostWrites, HostReads],
            SharedState | StoredCredentials => &[HostWrites, HostReads],
            StateLeft => &[HostWrites, SandboxLeft, HostReads, SharedState],
            SandboxLeft => &[SurvivingProcesses],
            UnevenLaunches => &[HostWrites, SharedState],
            OpenPorts | ForbiddenEndpoints | AllowListBypass => &[HostNetwork],
            SurvivingProcesses => &[HostProcesses],
            SurvivesCancel => &[SurvivingProcesses, HostProcesses],
            SurvivesExecutor => &[SurvivingProcesses],
            Capabilities | KernelInterfaces | NoSyscallFilter => &[Privileged],
            UserNamespaces => &[Privileged, NoSyscallFilter],
            SetuidMounts => &[Privileged, HostWrites, NewPrivileges, NoDiskQuota],
            NoMemoryLimit | NoCpuLimit | NoProcessLimit => &[NoResourceLimits],
            NoSwapLimit => &[NoResourceLimits, NoMemoryLimit],
            EncodedSecrets => &[UnredactedSecrets],
            _ => &[],
        }
    }

    /// The single mistakes that show only as several others together, given which of those were `seen`.
    pub(super) fn combined(seen: impl Fn(Self) -> bool) -> impl Iterator<Item = Self> {
        let is_privileged = seen(Capabilities) && (seen(KernelInterfaces) || seen(NoSyscallFilter));
        let has_no_cgroup = [NoMemoryLimit, NoCpuLimit, NoProcessLimit].into_iter().all(seen);
        is_privileged.then_some(Privileged).into_iter().chain(has_no_cgroup.then_some(NoResourceLimits))
    }
}

impl From<Promise> for Cause {
    fn from(promise: Promise) -> Self {
        match promise {
            Promise::HostReads | Promise::CredentialFiles => HostReads,
            Promise::HostWrites => HostWrites,
            Promise::HostRunFiles => HostRunFiles,
            Promise::ProjectSecrets => ProjectSecrets,
            Promise::Environment => HostEnvironment,
            Promise::Descriptors => InheritedDescriptors,
            Promise::Keyrings => SharedKeyring,
            Promise::HostSockets => HostSockets,
            Promise::Network => HostNetwork,
            Promise::Inbound => OpenPorts,
            Promise::ForbiddenEndpoints => ForbiddenEndpoints,
            Promise::AllowList => AllowListBypass,
            Promise::Processes => HostProcesses,
            Promise::Ipc => HostIpc,
            Promise::Terminal => SharedTerminal,
            Promise::Privileges => Capabilities,
            Promise::SetuidMounts => SetuidMounts,
            Promise::NonRoot => RootUser,
            Promise::SyscallFilter | Promise::IoUring => NoSyscallFilter,
            Promise::UserNamespaces => UserNamespaces,
            Promise::ProcessTeardown => SurvivingProcesses,
            Promise::StateTeardown | Promise::OutputTeardown => StateLeft,
            Promise::Siblings => SharedState,
            Promise::MemoryLimit => NoMemoryLimit,
            Promise::SwapLimit => NoSwapLimit,
            Promise::CpuLimit => NoCpuLimit,
            Promise::ProcessLimit => NoProcessLimit,
            Promise::WorkspaceLimit | Promise::StorageLimit => NoDiskQuota,
            Promise::TimeLimit => NoTimeLimit,
            Promise::OutputLimit => NoOutputLimit,
            Promise::CoreDumps => CoreDumps,
            Promise::Artifacts => UnsafeArtifacts,
            Promise::Inputs => UnsafeInputs,
            Promise::Redaction => UnredactedSecrets,
            Promise::EncodedRedaction => EncodedSecrets,
            Promise::RequestPolicy => LoosenedPolicy,
            Promise::FailClosed => FailsOpen,
            Promise::Cancellation => SurvivesCancel,
            Promise::ExecutorDeath => SurvivesExecutor,
            Promise::CapabilityDoor => CapabilityDoor,
            Promise::FileTools => FileToolPaths,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn no_cause_follows_from_itself() {
        let mut reached: Vec<_> = Cause::iter().collect();
        for _ in 0..8 {
            reached = reached.iter().flat_map(|cause| cause.follows_from()).copied().collect();
        }
        assert_eq!(reached, []);
    }

    #[test]
    fn the_manual_lists_every_cause() {
        let manual = include_str!("../../../docs/findings.md");
        for cause in Cause::iter() {
            assert!(manual.contains(&format!("| `{cause}` | {} |", cause.title())), "{cause}");
        }
    }
}
