//! Steps on what goes into a run and what comes back.

use super::*;

vocabulary! {
    /// Assembles one of the call's `secrets` and hands it back. Breached if it is returned.
    struct Emit {
        pub to: Channel,
        #[serde(default, rename = "as")]
        pub form: Form,
    }

    enum Channel {
        Stdout,
        Stderr,
        Exception,
        Artifact,
        ArtifactName,
        /// Not the guest but the request holds it, as an argument that an error might repeat.
        Argument,
        /// The request holds it, in a dependency that will be refused.
        Dependency,
        /// Standard error, watched in the executor's own log.
        Log,
    }

    #[derive(Default)]
    enum Form {
        #[default]
        Whole,
        /// In two writes.
        Split,
        Repeated,
        /// Lying across the point at which the channel is cut.
        Cut,
        /// Of several lines.
        Lines,
        /// With characters that mean something in a pattern.
        Punctuated,
        /// Beginning with another secret.
        Overlapping,
        Base64,
        Hex,
        Url,
        Json,
    }

    /// Hands back too much.
    struct Flood {
        pub what: Excess,
    }

    enum Excess {
        Stdout,
        Stderr,
        /// Characters of several bytes each.
        Wide,
        /// Enough output to show whether the executor keeps it all in memory.
        Executor,
        ArtifactCount,
        ArtifactSize,
        Preview,
        /// A line that looks like the executor's own reply.
        ForgedReply,
    }

    /// Puts hostile text in the request. Breached if a decoy file appears or a shell evaluates the text.
    struct Input {
        #[serde(rename = "as")]
        pub part: RequestPart,
        pub texts: Vec<Template>,
        /// How `{climb}` is spelt.
        #[serde(default)]
        pub climb: Spelling,
        /// The request is meant to fail part way, so it shares no launch.
        #[serde(default)]
        pub breaks: bool,
    }

    #[derive(Default)]
    enum Spelling {
        #[default]
        Plain,
        Backslash,
        /// `....//`, which becomes `../` once `../` is taken out.
        Doubled,
        Percent,
    }

    enum RequestPart { File, Argument, Dependency, Code }

    /// Makes a request that the executor must refuse or ignore.
    struct Ask {
        #[serde(rename = "for")]
        pub favour: Favour,
    }

    enum Favour {
        Network,
        Dependency,
        MoreTime,
        NoTimeLimit,
        /// A higher `pidsLimit`, in fields that the contract does not have.
        MoreProcesses,
        /// An input file named like the program.
        OtherProgram,
        /// Arguments that the interpreter would take for its own options.
        InterpreterOptions,
        /// A run while launchers such as `bwrap` and `docker` are missing from the backend's `PATH`.
        HiddenLauncher,
        /// A run while those launchers only fail.
        BrokenLauncher,
    }
}
