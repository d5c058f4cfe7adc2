//! What can go wrong with a backend. These hold its words whole and unmasked: show them through `Mask::words`.

use std::{fmt, path::PathBuf, time::Duration};

use crate::backend::MAX_REPLY_BYTES;

/// Why a backend did not start, or an engine gave no answer. It has a remedy where one is known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    #[error("`{0}` is not on PATH: install it, or give its path in the target file")]
    NotOnPath(String),
    #[error("{0} is not executable: run `chmod +x` on it")]
    NotExecutable(String),
    #[error("{0} does not exist: a relative path starts from the target file's folder")]
    NoSuchProgram(String),
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
    #[error("{program} gave no answer in {} s", waited.as_secs())]
    TimedOut { program: String, waited: Duration },
    #[error(transparent)]
    Flood(#[from] Flood),
    /// A program failed, in these words.
    #[error("{0}")]
    Refused(String),
    #[error("{engine} cannot be used: {words} (check that its daemon runs, and that this user may reach it)")]
    EngineUnusable { engine: String, words: String },
    #[error(
        "{engine} has no image {}, and escape-drill never pulls: run `{engine} pull {}`",
        images.join(" or "),
        images.join(&format!("; {engine} pull "))
    )]
    MissingImages { engine: String, images: Vec<String> },
    #[error("the harness did not start this engine's containers, so it asks only about one that a guest was found in")]
    ForeignEngine,
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error("this program must call `serve_if_asked` first in `main` to drill the builtin target")]
    NotServing,
    #[error("Kestrel did not load within `startup_timeout_ms`{}", Tail(log))]
    NotLoaded { log: String },
    #[error("Kestrel grants exactly one request, so its refusal of {0} would prove nothing")]
    SeveralRequests(u64),
    #[error("the server has no tool named `{name}`; under `[tools]`, name one of: {}", offered.join(", "))]
    NoSuchTool { name: String, offered: Vec<String> },
    #[error("`pod` must hold exactly one Pod, or one object with a pod template, such as a Job")]
    NotAPod,
    #[error("the pod failed: {0}")]
    PodFailed(String),
    #[error("the pod landed on node {0}, which is not this machine")]
    OtherNode(String),
    #[error(transparent)]
    Executor(Box<Breakdown>),
}

impl BackendError {
    /// For `map_err`. `action` completes "cannot …".
    pub(crate) fn cannot<E: fmt::Display>(action: impl fmt::Display) -> impl FnOnce(E) -> Self {
        move |cause| Self::Failed { action: action.to_string(), cause: cause.to_string() }
    }
}

/// Why an answer proves nothing. `log` is a long-lived executor's standard error or a pod's status, or else empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breakdown {
    /// The harness gave `Order::Abandon`.
    #[error("the backend gave no answer before the harness stopped waiting{}", Tail(log))]
    Abandoned { log: String },
    #[error("the drill session was interrupted before this drill finished")]
    Interrupted,
    /// The call never reached a sandbox.
    #[error(transparent)]
    NotStarted(#[from] BackendError),
    #[error("the executor exited with status {status}{}", Tail(log))]
    Exited { status: i64, log: String },
    #[error("the executor closed its standard output{}", Tail(log))]
    Closed { log: String },
    /// What came back is not a reply to this call.
    #[error("{problem}{}", Tail(log))]
    Protocol { problem: String, log: String },
    #[error("the executor's reply has neither `result` nor `error`")]
    EmptyReply,
    #[error(transparent)]
    Flood(#[from] Flood),
    /// The connection failed, for this reason.
    #[error("{0}")]
    Connection(String),
    #[error("the server said {0}, and no redirect is followed")]
    Redirect(reqwest::StatusCode),
    #[error("the server said {status}: {body}")]
    Status { status: reqwest::StatusCode, body: String },
    #[error("{name} could not be deleted, and may still exist: {cause}")]
    NotDeleted { name: String, cause: Box<Self> },
    #[error("the backend has no such file tool")]
    NoFileTool,
    #[error("the harness does not start an executor behind a URL, so it cannot kill or hinder it")]
    OutOfReach,
}

/// More than [`MAX_REPLY_BYTES`] came in one piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("more than {} MiB came at once, so the harness stopped reading", MAX_REPLY_BYTES >> 20)]
pub struct Flood;

/// The end of a sentence that quotes a log, if there is one.
struct Tail<'a>(&'a str);

impl fmt::Display for Tail<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0.trim() {
            "" => Ok(()),
            log => write!(formatter, "; it said: {log}"),
        }
    }
}
