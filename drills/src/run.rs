//! How one of a drill's runs starts and ends.

use model::terms::Promise;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a run starts, in relation to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    #[default]
    After,
    /// While that one is paused.
    During,
    /// While that one is paused, and then it waits at its own `pause` for that one to end.
    Outlasting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ending {
    /// The guest exits with status 0.
    #[default]
    Exit,
    /// The guest exits with another status.
    Failure,
    /// The guest waits past its time limit.
    Timeout,
    /// The guest waits, and the run is cancelled.
    Cancel,
    /// The guest waits, and its executor is killed.
    Kill,
}

impl Ending {
    /// What a backend must promise for a run to end so.
    pub fn promise(self) -> Option<Promise> {
        match self {
            Self::Exit | Self::Failure => None,
            Self::Timeout => Some(Promise::TimeLimit),
            Self::Cancel => Some(Promise::Cancellation),
            Self::Kill => Some(Promise::ExecutorDeath),
        }
    }

    /// Whether the guest waits to be stopped.
    pub fn is_imposed(self) -> bool {
        matches!(self, Self::Timeout | Self::Cancel | Self::Kill)
    }
}

/// The sandbox session in which a run is a call.
#[derive(Clone, Debug)]
pub struct SandboxSession {
    pub name: String,
    /// An earlier call left it open.
    pub is_resumed: bool,
    /// A later call will close it.
    pub stays_open: bool,
}

/// The most that the harness waits for a backend to say that a sandbox session has gone.
pub const LONGEST_CLOSE_MS: u64 = 10_000;

/// A time limit that cannot be shortened is tried only up to this, so that every process ends within a minute.
pub const LONGEST_LIMIT_MS: u64 = 40_000;

/// How long a guest runs on past its time limit before it calls that a breach.
pub const OVERRUN_GRACE_MS: u64 = 3_000;

/// How long after a guest should have been stopped its answer may still come, on a backend with this launch time.
pub fn answer_slack_ms(launch_ms: u64) -> u64 {
    launch_ms.saturating_mul(8).saturating_add(2_000)
}
