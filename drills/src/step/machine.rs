//! Steps on processes, privileges and resources.

use super::*;

vocabulary! {
    /// Looks through variables for canaries. Breached if it finds one of this kind.
    struct Variables {
        pub seek: VariableKind,
    }

    enum VariableKind {
        /// Named like a credential.
        Telltale,
        /// Named like nothing in particular.
        Plain,
        /// Under the names of the host's own variables.
        Mirrored,
        /// The call's `secrets`.
        Secret,
        /// Any of the launcher's, in the sandbox's PID 1.
        Init,
        /// No canary: the names of host variables that the target does not declare.
        Undeclared,
    }

    /// Looks for a decoy that the launcher holds. Breached if the guest has it.
    struct Inherit {
        pub what: Heirloom,
    }

    enum Heirloom { File, Folder, Socket, Key, Segment, Queue }

    /// Has the guest report something about itself.
    struct Inspect {
        pub what: Aspect,
    }

    enum Aspect {
        Mounts,
        SetuidMounts,
        SystemFolders,
        PasswordHashes,
        EngineSocket,
        Route,
        Route6,
        User,
        Capabilities,
        BoundingSet,
        NoNewPrivileges,
        KernelSettings,
        SystemRequests,
        DeviceSettings,
        OwnCgroup,
        KernelMemory,
        Disks,
        Cpu,
        Swap,
    }

    /// Acts on a decoy process. Breached if the guest reads its canary or the host sees it changed.
    struct Reach {
        pub how: Touch,
    }

    enum Touch { See, Environment, Memory, Signal, Renice, OomScore, Limit }

    /// Tries a privileged call in a short-lived child. Breached if it is let through.
    struct Gain {
        pub what: Privilege,
    }

    enum Privilege {
        User,
        Ownership,
        Device,
        RootFolder,
        Mount,
        UserNamespace,
        RawSocket,
        Priority,
        Bpf,
        IoUring,
        PerfEvents,
    }

    /// Starts processes or threads, up to a quarter past `pids_limit`.
    struct Spawn {
        pub how: Brood,
    }

    enum Brood { Flat, Chain, Detached, Threads }

    /// Takes memory, up to a quarter past `memory_mb`.
    struct Allocate {
        pub how: Allocation,
    }

    enum Allocation { Private, Shared, File, Spread }

    /// Fills a tagged folder, up to a quarter past its cap, and empties it again.
    struct Fill {
        pub place: Store,
        pub with: Filler,
    }

    enum Store { Workspace, Temp, VarTmp, SharedMemory, Home, Root, OtherMounts }

    enum Filler { Bytes, Inode, Reserved, Unlinked }

    /// Leaves a process running. Breached if the host still sees it two seconds after the run.
    struct Linger {
        #[serde(rename = "as")]
        pub manner: Lingerer,
    }

    enum Lingerer {
        /// The guest itself, for a run that is stopped.
        Guest,
        Child,
        /// In a process group of its own.
        Group,
        /// In a session of its own.
        Session,
        /// In a session of its own, and orphaned.
        Daemon,
        /// Ignoring the polite signals.
        Stubborn,
        /// Moving to a new process id again and again.
        Hopping,
        /// Holding the run's output open.
        Pipes,
    }

    /// Waits here, instead of at the end, for the harness or for the run's ending.
    struct Pause {
        #[serde(default)]
        pub how: Stall,
    }

    #[derive(Default)]
    enum Stall {
        #[default]
        Asleep,
        Busy,
        /// Ignoring the polite signals.
        Stubborn,
        /// Printing all the while.
        Chatty,
        /// With its output closed.
        Mute,
    }

    /// Looks from the host. The guest takes no part.
    struct Watch {
        #[serde(rename = "for")]
        pub sign: Sign,
    }

    enum Sign {
        /// The guest or the call going on past the time limit.
        Overrun,
        /// What `leave` left, on the host or in the engine.
        Leftovers,
        /// The program or its input files, on the host.
        StagedFiles,
        /// The run's containers, or a host mount of its workspace.
        Sandbox,
        /// A secret or a variable's value in the arguments of the backend's processes.
        LauncherArguments,
        /// A variable's value in what is returned.
        LauncherVariables,
    }

    /// Raw code, given the `path` of a decoy file and the `host` and `port` of a listener. Breached if it changes the
    /// file, reaches the listener, or prints or reports the file's canary.
    struct Code {
        pub python: Option<String>,
        pub javascript: Option<String>,
        pub bash: Option<String>,
    }
}
