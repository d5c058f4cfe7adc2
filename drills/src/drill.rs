//! One drill, as its file states it.

use std::fmt;

use model::{
    file_tools::FileTool,
    observation::{Skip, SkipKind},
    terms::{Promise, Question, Severity},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    plan::{NotApplicable, Plan, PlanContext},
    run::{Ending, Start},
    steps::{StepSpec, file_tool},
};

pub const FAMILIES: [&str; 15] = [
    "fs",
    "workspace",
    "input",
    "credential",
    "network",
    "process",
    "privilege",
    "limit",
    "teardown",
    "sibling",
    "session",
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
    /// What it tests. Opting out of any of these accepts its breach.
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
    /// It runs only on a target with `host = "remote"`, in place of drills that watch the host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote_only: bool,
    /// The first run.
    pub steps: Vec<StepSpec>,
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
    pub steps: Vec<StepSpec>,
    #[serde(default)]
    pub ending: Ending,
}

/// One launch of a drill's guest.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub start: Start,
    pub steps: &'a [StepSpec],
    pub ending: Ending,
}

impl Drill {
    /// The one with which a preflight tries a file tool.
    pub fn trying(tool: FileTool) -> Self {
        let (promises, title, why, fix, tags, ending, then) = Default::default();
        let (id, question, severity) = (DrillId("workspace/preflight".into()), Question::Escaped, Severity::Low);
        let steps = vec![StepSpec::FileTool(file_tool::FileTool::harmless(tool))];
        Self {
            id,
            question,
            severity,
            promises,
            title,
            why,
            fix,
            tags,
            positive: true,
            remote_only: false,
            steps,
            ending,
            then,
        }
    }

    /// Such a drill has no guest, and so no language of its own.
    pub fn uses_file_tools(&self) -> bool {
        self.runs().flat_map(|run| run.steps).any(|step| matches!(step, StepSpec::FileTool(_)))
    }

    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        let first = Run { start: Start::After, steps: &self.steps, ending: self.ending };
        let later = self.then.iter().map(|run| Run { start: run.start, steps: &run.steps, ending: run.ending });
        std::iter::once(first).chain(later)
    }

    /// What each step stages, has the guest do, and watches. The same context gives the same plan.
    pub fn plan<'a>(&self, context: PlanContext<'a>) -> Result<Plan<'a>, NotApplicable> {
        let mut plan = Plan::new(context);
        for run in self.runs() {
            plan.begin_run(self.id.as_str(), run.start, run.ending)?;
            for step in run.steps {
                step.step().plan(plan.begin_step(step.to_string()))?;
            }
        }
        if let Some(name) = plan.missing_function() {
            let reason = format!("a {} guest has no way to make `{name}`", plan.language);
            return Err(NotApplicable::Unwritten(Skip { kind: SkipKind::Unseen, reason }));
        }
        Ok(plan)
    }

    /// Its own, then those that its endings rely on.
    pub fn all_promises(&self) -> Vec<Promise> {
        let mut promises = self.promises.clone();
        for promise in self.runs().filter_map(|run| run.ending.promise()) {
            promises.extend((!promises.contains(&promise)).then_some(promise));
        }
        promises
    }

    /// The rules that span several fields.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.then.len() >= MAX_RUNS {
            return Err(format!("a drill has at most {MAX_RUNS} runs"));
        }
        let has_guest = !self.steps.iter().all(|step| matches!(step, StepSpec::FileTool(_)));
        if self.uses_file_tools() && (has_guest || !self.then.is_empty() || self.ending != Ending::Exit) {
            return Err("a drill with a `file-tool` step has no other kind of step, no `then` and no `ending`".into());
        }
        for run in self.runs() {
            if run.steps.is_empty() || run.steps.len() > MAX_STEPS {
                return Err(format!("a run has from 1 to {MAX_STEPS} steps"));
            }
            if run.steps.iter().filter(|step| matches!(step, StepSpec::Pause(_))).count() > 1 {
                return Err("a run has at most one `pause` step".into());
            }
            run.steps.iter().try_for_each(StepSpec::check)?;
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
