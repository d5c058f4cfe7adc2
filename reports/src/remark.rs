//! What the gate and a comparison have to say.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A statement, and the things that it is true of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    pub summary: String,
    pub items: Vec<String>,
}

impl Remark {
    /// Nothing, where there are no items.
    pub(crate) fn of(summary: &str, items: impl Iterator<Item = String>) -> Option<Self> {
        Some(Self { summary: summary.to_owned(), items: items.collect() }).filter(|remark| !remark.items.is_empty())
    }

    pub(crate) fn when(holds: bool, summary: impl Into<String>) -> Option<Self> {
        holds.then(|| Self { summary: summary.into(), items: Vec::new() })
    }

    /// On one line.
    pub fn sentence(&self) -> String {
        if self.items.is_empty() {
            self.summary.clone()
        } else {
            format!("{}: {}", self.summary, self.items.join("; "))
        }
    }
}
