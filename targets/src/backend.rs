//! The one interface through which the harness drives every kind of target.

use std::{collections::BTreeMap, net::IpAddr, path::Path};

use async_trait::async_trait;
use fixtures::processes::ProcessId;
use model::{
    contract::{Call, Reply},
    terms::Promise,
};
use tokio::sync::watch;

/// The most that is kept of one stream or one protocol line. Beyond it an answer is [`Answer::broken`].
pub const MAX_REPLY_BYTES: usize = 8 << 20;

/// The `error` of a reply after [`Order::Cancel`] to a wrapper.
pub const CANCELLED: &str = "cancelled";
/// The `error` of a reply after [`Order::KillExecutor`]. Such an answer is not broken.
pub const KILLED: &str = "the harness killed the executor";
/// Why an answer is broken after [`Order::Abandon`].
pub const ABANDONED: &str = "the backend gave no answer before the harness stopped waiting";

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
    /// It carries the backend's own words where there are any.
    pub broken: Option<String>,
}

impl Answer {
    pub fn broken(reason: impl Into<String>) -> Self {
        Self { reply: Reply::default(), broken: Some(reason.into()) }
    }

    /// The answer of an executor that speaks the protocol.
    pub(crate) fn of(reply: Reply) -> Self {
        let is_empty = reply.result.is_none() && reply.error.is_none();
        Self { reply, broken: is_empty.then(|| "the executor's reply has neither `result` nor `error`".into()) }
    }
}

/// What a started backend knows about itself.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Versions by component, such as `docker` and `runtime`.
    pub versions: BTreeMap<String, String>,
    /// SHA-256 digests of the backend's binary, module or image, by name.
    pub digests: BTreeMap<String, String>,
    /// What every report should say, such as the surfaces that are not covered.
    pub notes: Vec<String>,
}

/// A started backend. Calls may overlap.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Runs one call. It ends and removes nothing of the run by itself: the witnesses have yet to look.
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer;

    /// The host process that serves this call: its wrapper, or the long-lived executor.
    fn executor(&self, call_id: &str) -> Option<ProcessId>;

    /// Ends and removes whatever is left of a call, once the witnesses have looked.
    async fn release(&self, _call_id: &str) {}

    /// A protocol violation that came after an answer, such as a second one. It voids the session's proofs.
    fn violation(&self) -> Option<String> {
        None
    }

    /// The end of what a long-lived executor has written to its own standard error.
    fn log(&self) -> String {
        String::new()
    }

    /// It may be slow, so the harness asks once, beside the drills.
    async fn facts(&self) -> Facts;

    /// Promises that this version cannot make, with the reason. Their drills are skipped.
    fn lacks(&self) -> BTreeMap<Promise, String> {
        BTreeMap::new()
    }

    fn engine(&self) -> Option<&dyn Engine> {
        None
    }

    async fn shut_down(&self) {}
}

/// A container engine as a witness. It only ever speaks of this session's containers.
#[async_trait]
pub trait Engine: Send + Sync {
    /// The containers of one call, in any state.
    async fn containers(&self, call_id: &str) -> Result<Vec<Container>, String>;

    /// Which of these volumes still exist.
    async fn existing_volumes(&self, names: &[String]) -> Result<Vec<String>, String>;

    /// What the engine has stored of a container's output, up to [`MAX_REPLY_BYTES`]. Empty if it keeps none.
    async fn logs(&self, container: &Container) -> Result<String, String>;

    /// The host's addresses on the network that guests join. Empty if they join none.
    async fn gateways(&self) -> Result<Vec<IpAddr>, String>;

    /// Reads `file` from a control container that is opened onto that file's folder and nothing else.
    async fn read_from_control_container(&self, file: &Path) -> Result<String, String>;
}

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub running: bool,
    /// The anonymous volumes that were made for it.
    pub volumes: Vec<String>,
}
