//! What a probe or a guest found, saved as it was measured.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// How often each thing was seen.
    Counts(BTreeMap<String, u64>),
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
            Self::Flag(_) | Self::Number(_) | Self::Counts(_) => Vec::new(),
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
