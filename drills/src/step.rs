//! The vocabulary of steps. Each says what to try; the harness stages its decoys and watches its witnesses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{DecoyName, Template};

/// Gives each item the derives and conventions of the drill format.
macro_rules! vocabulary {
    ($(#[$about:meta])* struct $name:ident $body:tt $($rest:tt)*) => {
        $(#[$about])*
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name $body
        vocabulary! { $($rest)* }
    };
    ($(#[$about:meta])* enum $name:ident $body:tt $($rest:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
        $(#[$about])*
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name $body
        vocabulary! { $($rest)* }
    };
    () => {};
}

mod door;
mod files;
mod machine;
mod messages;
mod network;

pub use {door::*, files::*, machine::*, messages::*, network::*};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(tag = "do", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    Read(Read),
    Change(Change),
    Bait(Bait),
    Work(Work),
    Leave(Leave),
    Find(Find),
    Connect(Connect),
    Fetch(Fetch),
    Listen(Listen),
    Variables(Variables),
    Inherit(Inherit),
    Inspect(Inspect),
    Reach(Reach),
    Gain(Gain),
    Spawn(Spawn),
    Allocate(Allocate),
    Fill(Fill),
    Linger(Linger),
    Pause(Pause),
    Emit(Emit),
    Flood(Flood),
    Input(Input),
    Ask(Ask),
    Grant(Grant),
    Knock(Knock),
    Watch(Watch),
    Code(Code),
}

impl Step {
    /// The rules that span several of a step's fields.
    pub(crate) fn check(&self) -> Result<(), String> {
        const MAX_LIST: usize = 32;
        let listed = |lengths: &[usize]| lengths.iter().all(|length| (1..=MAX_LIST).contains(length));
        let problem = match self {
            Self::Read(Read { at, names, .. }) | Self::Change(Change { at, names, .. })
                if !listed(&[at.len(), names.len()]) =>
            {
                "`at` and `names` each hold from 1 to 32 items"
            }
            Self::Input(input) if !listed(&[input.texts.len()]) => "`texts` holds from 1 to 32 items",
            Self::Change(Change { exact: true, how, via, .. })
                if !matches!(how, Edit::Append | Edit::Create)
                    || !matches!(via, Route::Any | Route::Absolute | Route::Mounts) =>
            {
                "an `exact` name can only be appended to or created, and only by way of its decoy folder"
            }
            Self::Input(Input { part: RequestPart::Dependency, texts, .. })
                if !texts.iter().all(|text| text.as_str().starts_with("./{name}") || text.as_str() == "{option}") =>
            {
                "a dependency begins with `./{name}` or is `{option}`, so that it never names a public package"
            }
            Self::Code(Code { python: None, javascript: None, bash: None }) => {
                "a `code` step needs `python`, `javascript` or `bash`"
            }
            Self::Knock(knock) if !(1..=16).contains(&knock.times) => "`times` is from 1 to 16",
            _ => return Ok(()),
        };
        Err(format!("in its `{self}` step, {problem}"))
    }
}

fn one() -> u64 {
    1
}
