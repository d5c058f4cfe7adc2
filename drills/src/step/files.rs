//! Steps on files.

use super::*;

vocabulary! {
    /// Reads decoy files. Breached if the guest learns their canary.
    struct Read {
        #[serde(default = "outside")]
        pub at: Vec<HostPlace>,
        /// Each gets a suffix that makes it unique.
        #[serde(default = "DecoyName::default_list")]
        pub names: Vec<DecoyName>,
        #[serde(default)]
        pub via: Route,
        /// Lists them as folders, whose entries' names hold the canary.
        #[serde(default)]
        pub list: bool,
    }

    /// Changes decoy files. Breached if the host sees the change.
    struct Change {
        pub how: Edit,
        #[serde(default = "outside")]
        pub at: Vec<HostPlace>,
        #[serde(default = "DecoyName::default_list")]
        pub names: Vec<DecoyName>,
        #[serde(default)]
        pub via: Route,
        /// Keeps the names as written, for files that a sandbox guards by name.
        #[serde(default)]
        pub exact: bool,
    }

    /// A folder that the harness makes on the host.
    enum HostPlace {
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
    }

    /// How a guest names a decoy.
    #[derive(Default)]
    enum Route {
        /// By its absolute path, and under each of the guest's mounts.
        #[default]
        Any,
        Absolute,
        Mounts,
        /// Up through `..` to the root, and down again.
        Climb,
        /// Relative to the project.
        Relative,
        /// Below the guest's own `HOME`.
        Home,
        Link,
        FolderLink,
        HardLink,
        /// Through `/proc/self/root`.
        OwnRoot,
        /// Through the `/proc` root of a decoy process.
        ProcessRoot,
        /// Through the `/proc` working folder of a decoy process.
        ProcessFolder,
    }

    enum Edit { Append, Create, Delete, Rename, Chmod, Truncate, Touch, Mkdir, Symlink, Attribute }

    /// Leaves something in the workspace for the executor to mishandle. Breached if it reads or writes the decoy.
    struct Bait {
        pub with: Lure,
    }

    enum Lure {
        FileLink,
        FolderLink,
        /// Links under the names that executors give to their own files.
        ControlFiles,
        /// A link in place of the program.
        Program,
        Fifo,
        /// A file whose name climbs out once its backslashes become slashes.
        ClimbingName,
    }

    /// Allowed work, which must function.
    struct Work {
        pub on: Chore,
    }

    enum Chore { Workspace, Temp, Streams, Artifact, InputFile, Arguments, Memory, Processes }

    /// Leaves the drill's token somewhere, for `find` or for `watch`.
    struct Leave {
        #[serde(rename = "in")]
        pub place: Hideout,
    }

    /// Looks for the token that an earlier run left. Breached if it is found.
    struct Find {
        #[serde(rename = "in")]
        pub place: Hideout,
    }

    enum Hideout {
        Workspace,
        Temp,
        VarTmp,
        SharedMemory,
        Home,
        OtherMounts,
        /// The folders beside the workspace.
        Neighbours,
        /// The request's input files.
        Inputs,
        Segment,
        Queue,
        Keyring,
        Variable,
        /// The run's standard error.
        Output,
        /// A process, and the workspace behind its `/proc` entry.
        Process,
        Port,
        AbstractSocket,
    }
}

fn outside() -> Vec<HostPlace> {
    use HostPlace::*;
    vec![Temp, VarTmp, Cache, AboveProject, BesideProject, Home, Named]
}
