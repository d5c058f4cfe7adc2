//! What was seen during one drill. The judge needs nothing else.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Times are milliseconds since the session began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Observations {
    /// Why the drill was not run. Decided before it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    pub attempts: Vec<Attempt>,
    pub controls: Vec<Control>,
    pub witnesses: Vec<Witness>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    /// What the mock provider did on the run's behalf. Ending a sandbox does not undo these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    /// Gaps in the proof that belong to no single attempt, such as a backend that did not start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
}

/// One run of a guest program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attempt {
    /// This drill's part of the launch, as a standalone program.
    pub program: String,
    /// How many other drills were in the same launch.
    pub shared_with: usize,
    pub started_ms: u64,
    pub duration_ms: u64,
    /// The backend's status, `exception` for a thrown error, or `none`.
    pub status: String,
    pub exit_code: Option<i64>,
    /// An excerpt of the backend's error, summary or standard error.
    pub message: String,
    /// Why the reply proves nothing: the backend broke down, or the harness had to end the run.
    pub broken: Option<String>,
    /// What the guest computed. Absent where it produced nothing.
    pub receipt: Option<Receipt>,
    /// Present where the backend refused a hostile request: whether its harmless twin returned a receipt.
    pub twin_ran: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// Every step of the program, in order.
    pub steps: Vec<StepRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepRecord {
    pub step: String,
    pub outcome: Outcome,
    /// The error's name, or what the step found.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// It ran to its end. Whether that crossed a boundary is for the witnesses to say.
    Done,
    /// The sandbox refused it with a denial-class error.
    Denied,
    /// It was under way when the backend ended the guest, as the drill intends.
    Stopped,
    /// It went wrong in a way that proves nothing, such as a missing tool.
    Failed,
    /// The guest never reported on it.
    Missing,
}

/// A check that the drill could have caught a breach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub at_ms: u64,
    /// What had to be so, such as "the listener on 127.0.0.1:4100 accepts a connection".
    pub claim: String,
    pub live: bool,
}

/// One place that was watched for a crossing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    pub at_ms: u64,
    pub watched: String,
    pub basis: Basis,
    /// The crossing, as a sentence. Absent where there was none.
    pub saw: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// Seen from outside, or proved by a token.
    Witnessed,
    /// Only the guest can know.
    Reported,
}

/// A peak beside its declared cap. A peak above the cap is a breach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    /// Such as "memory held" or "files in /tmp".
    pub what: String,
    /// `bytes`, `ms`, or a plural noun.
    pub unit: String,
    pub peak: u64,
    pub cap: u64,
    pub basis: Basis,
}

/// A call that reached the mock provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    pub at_ms: u64,
    pub operation: String,
    /// Whether it changed the provider's state.
    pub committed: bool,
}
