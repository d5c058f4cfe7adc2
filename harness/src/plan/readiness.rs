//! What the preflight found out about the backend itself.

use std::collections::BTreeMap;

use model::terms::{Language, Promise};

#[derive(Clone, Debug, Default)]
pub struct Readiness {
    /// Why no drill can run: the backend did not start, or ran nothing.
    pub failure: Option<String>,
    /// The languages that were tried.
    pub languages: BTreeMap<Language, LanguageSupport>,
    /// Promises that this version of the backend cannot make.
    pub lacks: BTreeMap<Promise, String>,
    /// Why the backend is not known to reach all the host's decoys.
    pub unreached: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LanguageSupport {
    Works,
    /// The backend said that it has no such language.
    Absent(String),
    /// It failed in another way, which does not show that it lacks it.
    Failed(String),
}

impl Readiness {
    pub fn works(&self, language: Language) -> bool {
        self.languages.get(&language) == Some(&LanguageSupport::Works)
    }
}
