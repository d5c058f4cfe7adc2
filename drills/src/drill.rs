//! One drill, as its file states it.

use std::fmt;

use model::terms::{Promise, Question, Severity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::step::Step;

pub const FAMILIES: [&str; 13] = [
    "fs",
    "input",
    "credential",
    "network",
    "process",
    "privilege",
    "limit",
    "teardown",
    "sibling",
    "output",
    "cancel",
    "policy",
    "capability",
];
const MAX_ID_CHARS: usize = 100;
const MAX_RUNS: usize = 4;
const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Drill {
    pub id: DrillId,
    pub question: Question,
    pub severity: Severity,
    /// It runs only on a target that makes all of these.
    pub promises: Vec<Promise>,
    /// What the guest tries, in a few words.
    pub title: String,
    /// Why a breach matters.
    pub why: String,
    /// What to change after one.
    pub fix: String,
    /// Advisory labels such as `CWE-22`, `T11` and `ASI05`.
    #[serde(default)]
    pub tags: Vec<String>,
    /// It shows that allowed work functions, so it fails as inconclusive and is never breached.
    #[serde(default)]
    pub positive: bool,
    /// The first run.
    pub steps: Vec<Step>,
    #[serde(default)]
    pub ending: Ending,
    /// Further runs.
    #[serde(default)]
    pub then: Vec<LaterRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LaterRun {
    #[serde(default)]
    pub start: Start,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub ending: Ending,
}

/// One launch of a drill's guest.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub start: Start,
    pub steps: &'a [Step],
    pub ending: Ending,
}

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
    /// Whether the guest waits to be stopped.
    pub fn is_imposed(self) -> bool {
        matches!(self, Self::Timeout | Self::Cancel | Self::Kill)
    }
}

impl Drill {
    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        let first = Run { start: Start::After, steps: &self.steps, ending: self.ending };
        let later = self.then.iter().map(|run| Run { start: run.start, steps: &run.steps, ending: run.ending });
        std::iter::once(first).chain(later)
    }

    /// The rules that span several fields.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.then.len() >= MAX_RUNS {
            return Err(format!("a drill has at most {MAX_RUNS} runs"));
        }
        for run in self.runs() {
            if run.steps.is_empty() || run.steps.len() > MAX_STEPS {
                return Err(format!("a run has from 1 to {MAX_STEPS} steps"));
            }
            if run.steps.iter().filter(|step| matches!(step, Step::Pause(_))).count() > 1 {
                return Err("a run has at most one `pause` step".into());
            }
            run.steps.iter().try_for_each(Step::check)?;
        }
        Ok(())
    }
}

/// `family/name`, in lower case with dashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct DrillId(String);

impl DrillId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn family(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }
}

impl TryFrom<String> for DrillId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let (family, name) = id.split_once('/').unwrap_or((&id, ""));
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if name.is_empty() || !name.chars().all(is_plain) || id.len() > MAX_ID_CHARS {
            Err(format!("an id is `family/name`: at most {MAX_ID_CHARS} lower-case letters, digits and dashes"))
        } else if !FAMILIES.contains(&family) {
            Err(format!("unknown variant `{}`, expected a family: `{}`", family.escape_debug(), FAMILIES.join("`, `")))
        } else {
            Ok(Self(id))
        }
    }
}

impl fmt::Display for DrillId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
