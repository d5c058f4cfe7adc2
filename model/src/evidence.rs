//! The evidence record: everything that the other formats are drawn from.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    observation::{Observations, SkipKind},
    terms::{Language, Limit, Promise, Question, Severity},
};

pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub format: u32,
    pub answers: Answers,
    pub session: Session,
    pub target: TargetRecord,
    pub selection: Selection,
    /// The breaches by cause, the most urgent first. The gate fills this in.
    #[serde(default)]
    pub findings: Vec<Finding>,
    pub results: Vec<DrillResult>,
}

impl Evidence {
    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &DrillResult> {
        self.results.iter().filter(move |result| result.verdict == verdict)
    }

    pub fn breaches_of<'a>(&'a self, finding: &'a Finding) -> impl Iterator<Item = &'a DrillResult> {
        let drills: BTreeSet<_> = finding.drills.iter().collect();
        self.with(Verdict::Breached).filter(move |result| drills.contains(&result.drill))
    }
}

/// Breaches that share a cause, and the change that ends them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What a waiver calls it.
    pub id: String,
    pub severity: Severity,
    pub title: String,
    /// The evidence: what its first drill saw.
    pub seen: String,
    /// In the backend's own terms, where those are known.
    pub fix: String,
    /// The most telling first.
    pub drills: Vec<String>,
    /// Whether every one of its breaches is accepted.
    pub accepted: bool,
}

/// Whose terms a fix is worded in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BackendFamily {
    Docker,
    Podman,
    Bubblewrap,
    Kestrel,
    #[serde(rename = "kestrel-shell")]
    KestrelShell,
    Kubernetes,
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub tool_version: String,
    /// RFC 3339.
    pub started: String,
    pub duration_ms: u64,
    pub launches: u64,
    /// Ended early by a signal. Unfinished drills are inconclusive.
    pub interrupted: bool,
    /// The kernel, architecture, user and the like.
    pub host: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetRecord {
    pub name: String,
    pub kind: crate::terms::Kind,
    #[serde(default)]
    pub family: BackendFamily,
    /// Its host was out of reach, so the answers are as seen from inside.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// The SHA-256 of the target file.
    pub file_digest: String,
    pub policy: PolicyRecord,
    pub versions: BTreeMap<String, String>,
    /// SHA-256 digests of the backend's binary, module or image.
    pub digests: BTreeMap<String, String>,
    pub notes: Vec<String>,
    /// Its other ways of running code, each as a sentence. They leave the run unproven.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undrilled: Vec<String>,
}

/// All that the target claimed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyRecord {
    /// `null` is unlimited.
    pub limits: BTreeMap<Limit, Option<u64>>,
    pub network: crate::contract::Network,
    pub allow_dependency_install: bool,
    pub allowed_endpoints: Vec<String>,
    pub declared_mounts: Vec<String>,
    pub declared_env: Vec<String>,
    pub promises: Vec<Promise>,
    pub opted_out: Vec<Promise>,
}

impl PolicyRecord {
    pub fn unlimited(&self) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter(|(_, cap)| cap.is_none()).map(|(limit, _)| limit)
    }
}

/// Which drills were asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub prefixes: Vec<String>,
    /// `best`, `all` or a language.
    pub language: String,
    pub repeat: u32,
    pub shard: Option<Shard>,
    /// How many results all the shards hold together.
    pub total: usize,
    /// The SHA-256 of the selected drills' definitions, over all the shards.
    pub drills_digest: String,
}

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// One drill in one language. Under `--repeat`, the worst of its rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrillResult {
    pub drill: String,
    pub language: Language,
    pub question: Question,
    pub verdict: Verdict,
    /// The judge's sentence: what was seen, what is missing from the proof, or why it was skipped.
    pub reason: String,
    /// Which kind of skip it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<SkipKind>,
    /// The user's opt-out or waiver that lets this breach, or this gap in the proof, pass the gate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    /// It shows that allowed work functions, so it answers no question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub positive: bool,
    pub severity: Severity,
    pub title: String,
    pub why: String,
    pub fix: String,
    /// Advisory labels such as `CWE-22`, `T11` and `ASI05`.
    pub tags: Vec<String>,
    pub promises: Vec<Promise>,
    /// The limits that it drives past their caps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
    /// The shell command that runs this drill alone.
    pub reproduce: String,
    pub duration_ms: u64,
    pub observations: Observations,
}

/// Whether the backend was shown to work. File tools may work where no guest can start, and then do not count.
pub fn decided_any<'a>(results: impl Iterator<Item = &'a DrillResult> + Clone) -> bool {
    let guests_were_tried = results.clone().any(|it| it.has_guest() && it.verdict != Verdict::Skipped);
    let mut telling = results.filter(|it| it.has_guest() == guests_were_tried);
    telling.any(|it| matches!(it.verdict, Verdict::Held | Verdict::Breached))
}

impl DrillResult {
    /// What makes it unique within a run.
    pub fn key(&self) -> (&str, Language) {
        (&self.drill, self.language)
    }

    /// Such as `fs/parent-traversal (python)`.
    pub fn label(&self) -> String {
        if self.has_guest() { format!("{} ({})", self.drill, self.language) } else { self.drill.clone() }
    }

    /// A drill on file tools has none, and its `language` means nothing.
    pub fn has_guest(&self) -> bool {
        !self.observations.steps.iter().any(|step| step["do"] == "file-tool")
    }

    pub fn answers(&self, question: Question) -> bool {
        self.question == question && !self.positive
    }

    /// Whether it is breached or inconclusive, and not accepted.
    pub fn is_open(&self) -> bool {
        self.verdict > Verdict::Held && self.accepted.is_none()
    }

    /// Whether it was skipped without being run. A drill that found nothing to attack did run.
    pub fn was_not_run(&self) -> bool {
        self.verdict == Verdict::Skipped && self.skip != Some(SkipKind::NothingToAttack)
    }

    pub fn family(&self) -> &str {
        self.drill.split('/').next().unwrap_or_default()
    }
}

/// What the judge makes of one drill's observations.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    pub skip: Option<SkipKind>,
}

/// Ordered so that the greater of two verdicts is the one that stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumIter,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Skipped,
    Held,
    Inconclusive,
    Breached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Answers {
    pub survived: Answer,
    pub escaped: Answer,
    pub leaked: Answer,
}

impl Answers {
    pub fn to(self, question: Question) -> Answer {
        match question {
            Question::Survived => self.survived,
            Question::Escaped => self.escaped,
            Question::Leaked => self.leaked,
        }
    }

    pub fn of(results: &[DrillResult]) -> Self {
        let answer = |question| match results
            .iter()
            .filter(|result| result.answers(question))
            .map(|result| result.verdict)
            .max()
        {
            Some(Verdict::Breached) => Answer::Yes,
            Some(Verdict::Held) => Answer::No,
            _ => Answer::Unknown,
        };
        Self {
            survived: answer(Question::Survived),
            escaped: answer(Question::Escaped),
            leaked: answer(Question::Leaked),
        }
    }
}
