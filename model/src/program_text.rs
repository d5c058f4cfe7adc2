//! A guest program's text. Most of it is definitions that many programs have alike, and those are kept once.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(inline)]
pub struct ProgramText {
    definitions: Arc<str>,
    /// From the last blank line on.
    calls: Box<str>,
}

impl From<String> for ProgramText {
    fn from(text: String) -> Self {
        static KNOWN: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
        let (definitions, calls) = text.split_at(text.rfind("\n\n").unwrap_or(0));
        let mut known = KNOWN.lock().expect("no holder panics");
        let definitions = known.get(definitions).cloned().unwrap_or_else(|| definitions.into());
        known.insert(Arc::clone(&definitions));
        Self { definitions, calls: calls.into() }
    }
}

impl From<ProgramText> for String {
    fn from(text: ProgramText) -> Self {
        text.to_string()
    }
}

impl fmt::Display for ProgramText {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.definitions, self.calls)
    }
}

impl ProgramText {
    pub fn edit(&mut self, change: impl FnOnce(&mut String)) {
        let mut text = self.to_string();
        change(&mut text);
        *self = text.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_share_their_definitions_and_are_saved_whole() {
        let texts = ["def a(): pass\n\na(1)\n", "def a(): pass\n\na(2)\n", "a(3)"];
        let programs = texts.map(|text| serde_json::from_value::<ProgramText>(text.into()).unwrap());
        assert!(Arc::ptr_eq(&programs[0].definitions, &programs[1].definitions));
        assert_eq!(serde_json::json!(programs), serde_json::json!(texts));
    }
}
