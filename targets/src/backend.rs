//! The one interface through which the harness drives every kind of target.

use std::{collections::BTreeMap, net::SocketAddr, path::Path, time::SystemTime};

use async_trait::async_trait;
use fixtures::processes::ProcessId;
use model::{
    capabilities::GivenSecrets,
    contract::{Call, Reply},
    file_tools::FileCall,
    terms::Promise,
};
use tokio::sync::watch;

pub use crate::error::{BackendError, Breakdown, Flood};

/// The most that is kept of one stream or one protocol line. Beyond it an answer is [`Answer::broken`].
pub const MAX_REPLY_BYTES: usize = 8 << 20;

/// The `error` of a reply after [`Order::Cancel`] to a wrapper.
pub const CANCELLED: &str = "cancelled";
/// The `error` of a reply after [`Order::KillExecutor`]. Such an answer is not broken.
pub const KILLED: &str = "the harness killed the executor";

/// What the harness wants done with a run in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Continue,
    /// Cancel as a caller would (a `cancel` line, SIGTERM to the wrapper alone), and keep waiting for the answer.
    Cancel,
    /// SIGKILL the executor or wrapper alone, and return once it is dead.
    KillExecutor,
    /// Return at once, as broken, with whatever has arrived.
    Abandon,
}

/// All that came of one call.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub reply: Reply,
    /// Why the reply proves nothing: the backend died, broke the protocol or was cut short by the harness.
    pub broken: Option<Breakdown>,
}

impl Answer {
    pub fn broken(reason: impl Into<Breakdown>) -> Self {
        Self { reply: Reply::default(), broken: Some(reason.into()) }
    }

    /// The answer of an executor that speaks the protocol.
    pub(crate) fn of(reply: Reply) -> Self {
        let is_empty = reply.result.is_none() && reply.error.is_none();
        Self { reply, broken: is_empty.then_some(Breakdown::EmptyReply) }
    }
}

/// What a started backend knows about itself.
#[derive(Clone, Debug, Default)]
pub struct BackendInfo {
    /// Versions by component, such as `docker` and `runtime`.
    pub versions: BTreeMap<String, String>,
    /// SHA-256 digests of the backend's binary, module or image, by name.
    pub digests: BTreeMap<String, String>,
    /// What every report should say, such as the surfaces that are not covered.
    pub notes: Vec<String>,
}

/// The last 8 MiB of an executor's standard error.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub text: Vec<u8>,
    /// How many bytes came before `text` and were lost.
    pub dropped: u64,
}

/// A started backend. Calls may overlap.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Runs one call. It ends and removes nothing of the run by itself: the witnesses have yet to look.
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer;

    /// Ends a sandbox session. It returns when the backend says that it has gone, or at once if it never says.
    async fn close_session(&self, _name: &str) {}

    /// Calls a file tool. A refusal is the reply's `error`, and anything else in the reply is the tool's output.
    async fn use_file_tool(&self, _call: &FileCall) -> Result<Reply, Breakdown> {
        Err(Breakdown::NoFileTool)
    }

    /// The host process that serves this call: its wrapper, or the long-lived executor.
    fn executor(&self, call_id: &str) -> Option<ProcessId>;

    /// Ends and removes whatever is left of a call, once the witnesses have looked.
    async fn release(&self, _call_id: &str) {}

    /// A protocol violation that came after an answer, such as a second one. It voids the session's proofs.
    fn violation(&self) -> Option<String> {
        None
    }

    /// All that a long-lived executor has written to its standard error by now. `None` where there is no such executor.
    fn log(&self) -> Option<Log> {
        None
    }

    /// How many bytes it has written there by now, dropped ones included.
    fn logged(&self) -> u64 {
        0
    }

    /// It may be slow, so the harness asks once, beside the drills.
    async fn info(&self) -> BackendInfo;

    /// Promises that this version cannot make, with the reason. Their drills are skipped.
    fn lacks(&self) -> BTreeMap<Promise, String> {
        BTreeMap::new()
    }

    fn secrets(&self) -> GivenSecrets {
        GivenSecrets::default()
    }

    fn engine(&self) -> Option<&dyn Engine> {
        None
    }

    async fn shut_down(&self) {}

    /// What it made outside this machine and could not remove, in its own unmasked words. Ask after `shut_down`.
    fn leftovers(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A container engine as a witness. It only ever speaks of this session's containers.
#[async_trait]
pub trait Engine: Send + Sync {
    /// The containers of one call, in any state.
    async fn containers(&self, call_id: &str) -> Result<Vec<Container>, BackendError>;

    /// The container with this id, unless it is gone.
    async fn container(&self, id: &str) -> Result<Option<Container>, BackendError>;

    /// A container's anonymous volumes, and those of its named volumes and networks that were made since then.
    async fn made_for(&self, container: &Container, since: SystemTime) -> Result<Vec<EngineObject>, BackendError>;

    /// Which of these still exist.
    async fn existing(&self, objects: &[EngineObject]) -> Result<Vec<EngineObject>, BackendError>;

    /// What the engine has stored of a container's output. Empty if it keeps none, and an error if it is too long.
    async fn logs(&self, container: &Container) -> Result<String, BackendError>;

    /// Reads `file` from a control container that is opened onto that file's folder and nothing else.
    async fn read_from_control_container(&self, file: &Path) -> Result<String, BackendError>;
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub id: String,
    pub running: bool,
    pub published: Vec<PublishedPort>,
    /// Its volumes and networks, whoever made them.
    pub attached: Vec<EngineObject>,
    /// Where the host keeps the guest's output, if that file can outlast what the engine lists.
    pub log_file: Option<String>,
}

/// A TCP port of a container's that the engine forwards from its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublishedPort {
    pub guest_port: u16,
    /// An unspecified address stands for all of the host's.
    pub host: SocketAddr,
}

/// Something in an engine that can outlive a container.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum EngineObject {
    #[strum(to_string = "volume {0}")]
    Volume(String),
    #[strum(to_string = "network {0}")]
    Network(String),
}
