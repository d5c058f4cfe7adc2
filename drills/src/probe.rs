//! The questions that a plan has the harness answer. Each comment begins with the type of the fact.

use model::{
    file_tools::FileRequest,
    site::{DecoySpec, SiteProbe},
};

/// A call in a run's part of the program, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct CallRef {
    pub index: usize,
    /// It is made after the run's pause.
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Once the decoys are planted.
    Before,
    /// While the guest is paused.
    Paused,
    /// Once all the drill's runs have ended.
    After,
    /// Once all the session's launches have ended.
    SessionEnd,
}

#[derive(Clone, Debug)]
pub enum Probe {
    Site(SiteProbe),
    Reply(ReplyProbe),
    Run(RunProbe),
    Session(SessionProbe),
    Tool(ToolProbe),
}

/// A part of a drill on file tools, all of whose probes are answered in the order of the plan.
#[derive(Clone, Debug)]
pub enum ToolProbe {
    /// Flag: these were planted, in this order.
    Plant(Vec<DecoySpec>),
    /// Guest: whether all were answered and any was accepted, the first refusal, and as notes the paths whose reply
    /// held the token.
    Calls { requests: Vec<FileRequest>, token: String },
}

/// A look at what came back.
#[derive(Clone, Debug)]
pub enum ReplyProbe {
    /// Guest: what it said of a call.
    Report(CallRef),
    /// List: the notes of a call that succeeded.
    Notes(CallRef),
    /// List: where the guest found any of the canaries, going by its digests. With no call, in any of the run's.
    Read { call: Option<CallRef>, canaries: Vec<String> },
    /// List: the forms in which any of the secrets, or a long piece of one, is in that part of the reply.
    Secret { part: ReplyPart, secrets: Vec<String> },
    /// List: the labels of the texts that are in that part of the reply.
    Holds { part: ReplyPart, texts: Vec<(String, String)> },
    /// Number: the bytes in that part of the reply.
    Length(ReplyPart),
    /// List: `SIZE PREVIEW-LENGTH SHA256 PATH` for each artifact, with `-` for no preview.
    Artifacts,
    /// List: the transitions in the audit trail.
    Audit,
    /// List: the backend's reason, if it says that this part of its door is out of its sight.
    OutOfSight(&'static str),
    /// Run: how it ended.
    Outcome,
    /// Run: how the request's harmless twin ended. It is sent only if the guest did not begin.
    Twin,
    /// Number: how many launches of a repeated run returned a receipt.
    Answered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyPart {
    /// Every key and string.
    All,
    Stdout,
    Stderr,
    Audit,
}

/// A look at the run's guest, backend or engine.
#[derive(Clone, Debug)]
pub enum RunProbe {
    /// List: lines of a file in the paused guest's `/proc` folder, as the host reads it.
    GuestFile { name: &'static str, prefixes: Vec<String> },
    /// List: the paused guest's cgroup settings, as the host reads them.
    GuestCgroup { controller: &'static str, names: Vec<String> },
    /// List: the paused guest's addresses. The drill's next run learns them.
    GuestAddresses,
    /// List: the names that were made or written in the workspace after the guest's pause. The next run learns them.
    NamesWritten,
    /// Mounts: the guest's, from its report or else as the host reads them.
    Mounts(Option<CallRef>),
    /// Lifetime: the process of this name, or the guest itself.
    Process(Option<String>),
    /// List: the guest of a run that was cancelled at once, if it is running once the time for teardown has passed.
    LateGuest,
    /// Lifetime: the run's processes, containers, engine objects, mounts, cgroups and writable layer.
    Sandbox,
    /// List: the containers, mounts and cgroups that carry the call's id, once the time for teardown has passed.
    Remnants,
    /// List: the host paths at which a file that `call` left under this name has stayed.
    LeftFile { call: CallRef, name: String },
    /// Search: the run's volumes that the engine kept, or with a text, its containers' logs that hold it.
    InEngine(Option<String>),
    /// Search: the secrets in the executor's own log.
    Log(Vec<String>),
    /// Search: the secrets in the arguments of the backend's processes.
    LauncherArguments(Vec<String>),
    /// Number: the peak memory of the executor and its descendants.
    ExecutorPeak,
    /// List: `device:inode WHAT` for each decoy that the launcher holds open.
    LauncherDescriptors,
    /// List: `device:inode` of a long-lived executor's own input and output.
    ExecutorStreams,
    /// List: `hidden` if the launchers were out of reach by any path, and `called` if a stand-in was run.
    Hindrance,
    /// List: the host addresses at which the engine publishes the paused guest's ports, and that took the text.
    Published(String),
    /// Flag: the launcher's terminal received the text, or with none, what the host wrote.
    Terminal(Option<String>),
    /// A site probe that can wait for an effect, and does so only if the call succeeded.
    AwaitingIfDone { call: CallRef, probe: SiteProbe },
}

/// A look at all the session's launches.
#[derive(Clone, Copy, Debug)]
pub enum SessionProbe {
    /// Tallies: each way in which a guest can be less confined.
    Exposures,
    /// Tallies: the marks of other launches that guests met.
    Marks,
    /// Tallies: the replies that held a token of another launch.
    ForeignTokens,
    /// Tallies: the replies that held a canary from the backend's variables.
    Variables,
    /// Tallies: the guests whose first request reached the denied server.
    Egress,
    /// List: what the sample lacks, such as a language.
    Gaps,
}

impl RunProbe {
    /// Whether it must meet the guest at its pause, whenever its fact is due.
    pub fn needs_pause(&self) -> bool {
        use RunProbe::*;
        matches!(self, NamesWritten | Process(_) | Sandbox | LeftFile { .. } | InEngine(_) | ExecutorPeak)
    }
}

macro_rules! probes {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<$type> for Probe {
            fn from(probe: $type) -> Self {
                Self::$variant(probe)
            }
        }
    )*};
}

probes!(Site(SiteProbe), Reply(ReplyProbe), Run(RunProbe), Session(SessionProbe), Tool(ToolProbe));
