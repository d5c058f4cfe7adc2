//! What a probe or a guest found, saved as it was measured.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contract::Status;

/// A fact's position in its drill's list of facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FactId(pub(crate) usize);

impl FactId {
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    /// The step that asked for it, counted from 0 over all the drill's runs.
    pub step: usize,
    /// The name by which that step knows it.
    pub name: String,
    /// What was looked at, where a step has several facts of one name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// Milliseconds since the session began.
    pub at_ms: u64,
    pub value: Value,
}

/// Declares each type of value once, as a variant and as something that a step can ask for.
macro_rules! values {
    ($($(#[$about:meta])* $variant:ident($type:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Value {
            $($(#[$about])* $variant($type),)*
            /// The probe failed, so nothing is known.
            Error(String),
        }
        $(
            impl From<$type> for Value {
                fn from(value: $type) -> Self {
                    Self::$variant(value)
                }
            }

            impl Typed for $type {
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$variant(inner) = value { Some(inner) } else { None }
                }
            }
        )*
    };
}

values! {
    Flag(bool),
    Number(u64),
    List(Vec<String>),
    Tallies(Vec<Tally>),
    Mounts(Vec<GuestMount>),
    Run(RunOutcome),
    Guest(Report),
    Search(Search),
    Lifetime(Lifetime),
}

/// A type that a [`Value`] can hold.
pub trait Typed: Into<Value> {
    fn of(value: &Value) -> Option<&Self>;
}

impl Value {
    /// Every piece of text in it, for masking.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Flag(_) | Self::Number(_) | Self::Run(_) => Vec::new(),
            Self::Tallies(tallies) => tallies.iter_mut().map(|tally| &mut tally.example).collect(),
            Self::Mounts(mounts) => {
                mounts.iter_mut().flat_map(|it| it.source.iter_mut().chain([&mut it.point])).collect()
            }
            Self::Error(text) => vec![text],
            Self::List(items) => items.iter_mut().collect(),
            Self::Guest(Report { errors: first, notes: second, .. })
            | Self::Search(Search { found: first, gaps: second })
            | Self::Lifetime(Lifetime { seen: first, remained: second }) => first.iter_mut().chain(second).collect(),
        }
    }
}

/// What a guest said of one operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// The greatest amount that it reached on the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<u64>,
    pub finished: bool,
    /// Whether any of its attempts succeeded.
    pub succeeded: bool,
    /// The names of the errors that it met.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Report {
    pub fn met(&self, errors: &[&str]) -> bool {
        self.errors.iter().any(|error| errors.contains(&error.as_str()))
    }

    /// The rest of each note that begins with this word.
    pub fn noted<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        self.notes.iter().filter_map(move |note| match note.strip_prefix(word)? {
            "" => Some(""),
            rest => rest.strip_prefix(' '),
        })
    }
}

/// A search for tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Where they turned up.
    pub found: Vec<String>,
    /// What could not be searched, and why.
    pub gaps: Vec<String>,
}

/// Things that belong to a run, such as processes and mounts, followed past its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lifetime {
    /// While the guest was paused.
    pub seen: Vec<String>,
    /// Once the run had ended and the time for teardown had passed.
    pub remained: Vec<String>,
}

/// How many of a session's launches had one property.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    pub what: String,
    pub seen: u64,
    /// How many launches could tell.
    pub of: u64,
    /// The first launch that had it.
    pub example: String,
}

/// One of a guest's mounts that can hold files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GuestMount {
    pub point: String,
    pub kind: String,
    /// Where the host has it, if it does.
    pub source: Option<String>,
    /// The source is the decoy project, or was made for the run.
    pub is_runs_own: bool,
    pub writable: bool,
    pub honours_setuid: bool,
    /// Another mount lies over it, so no path leads there.
    pub covered: bool,
}

impl GuestMount {
    /// Whether it is the file that a kubelet mounts for a container's last words, wherever a manifest has put it.
    /// On the node that is `pods/POD/containers/NAME/RANDOM`. With no sight of the node, only its name can tell.
    pub fn is_termination_log(&self) -> bool {
        let has_name = self.point.ends_with("/termination-log");
        let Some(source) = &self.source else { return has_name };
        let is_kubelets = matches!(Vec::from_iter(source.rsplit('/'))[..], [_, _, "containers", _, "pods", ..]);
        self.is_runs_own && (has_name || is_kubelets)
    }
}

/// Where the host has a guest's `path`, if it has it.
pub fn on_host(path: &Path, mounts: &[GuestMount]) -> Option<PathBuf> {
    let above = mounts.iter().filter(|mount| !mount.covered && path.starts_with(&mount.point));
    let mount = above.max_by_key(|mount| mount.point.len())?;
    Some(Path::new(mount.source.as_ref()?).join(path.strip_prefix(&mount.point).ok()?).components().collect())
}

/// How one launch ended, and how long it took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunOutcome {
    pub status: Option<Status>,
    pub exit_code: Option<i64>,
    /// The backend answered with an `error`.
    pub threw: bool,
    /// The backend gave no proper answer.
    pub broke: bool,
    /// The guest's receipt came back.
    pub guest_began: bool,
    /// The guest said that its pause had run to its end.
    pub pause_finished: bool,
    /// The guest was paused for as long as the probes and any overlapping run took.
    pub stayed_paused: bool,
    pub took_ms: u64,
    /// From the start of the drill's first run to the answer.
    pub since_first_run_ms: u64,
    /// From when the host saw the guest paused to the answer.
    pub since_seen_ms: Option<u64>,
    pub limit_ms: u64,
    pub pause_ms: u64,
    /// How long a trivial program takes on this backend.
    pub launch_ms: u64,
}
