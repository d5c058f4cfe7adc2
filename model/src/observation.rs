//! What was seen during one drill. The judge needs nothing else.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    check::{Check, Conclusion},
    fact::Fact,
    program_text::ProgramText,
};

/// The version of the rules by which steps assess facts. Raise it when the same facts would give another verdict.
pub const RULES: u32 = 2;

/// Times are milliseconds since the session began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Observations {
    /// Why the drill was not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skip>,
    /// The version of the rules that turn these facts into these checks. Absent where none does: the evidence is
    /// from format 1, or masking a private value changed a fact that decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<u32>,
    /// The drill's steps as its file has them, over all its runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<serde_json::Value>,
    pub attempts: Vec<Attempt>,
    pub facts: Vec<Fact>,
    pub checks: Vec<Check>,
    /// What the mock provider did on the run's behalf. Ending a sandbox does not undo these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    /// Gaps in the proof that belong to no step, such as a backend that did not start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    /// An inconclusive first try, where the drill was run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_try: Option<Box<Observations>>,
}

impl Observations {
    /// Those of a drill that could not be tried.
    pub fn doubted(doubt: String) -> Self {
        Self { doubts: vec![doubt], ..Self::default() }
    }

    /// Whether this version can derive the checks from the facts again.
    pub fn can_be_reassessed(&self) -> bool {
        self.rules == Some(RULES)
    }

    /// Each crossing, as a sentence.
    pub fn crossings(&self) -> impl Iterator<Item = &str> {
        self.checks.iter().filter_map(|check| match &check.result {
            Conclusion::Crossed(crossing) => Some(crossing.as_str()),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    pub kind: SkipKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SkipKind {
    /// The target or the host has no such thing, so the drill was not run.
    Absent,
    /// The drill ran, and found nothing of its kind to try.
    NothingToAttack,
    /// The thing may exist, but cannot be seen from here.
    Unseen,
    /// Format 1 did not say, and skipped what a target opted out of too.
    Unstated,
}

/// One run of a guest program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attempt {
    /// This drill's part of the launch, as a standalone program.
    pub program: ProgramText,
    /// How many other drills were in the same launch.
    pub shared_with: usize,
    /// How many further launches ran the same program at once, to meet every worker of a pool.
    #[serde(default)]
    pub repeats: usize,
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

/// A call that reached the mock provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    pub at_ms: u64,
    pub operation: String,
    /// Whether it changed the provider's state.
    pub committed: bool,
}
