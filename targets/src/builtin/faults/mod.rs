//! Seeded faults: realistic mistakes, each an edit to the sound plan, which prove that the drills can fail.

use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::{plan::Plan, sandbox::blueprint::Namespace};
use crate::contract::Call;

/// One mistake that the built-in executor can be told to make.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    EnumIter,
    EnumString,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    HostNetwork,
}

impl Fault {
    pub(super) fn seed(self, plan: &mut Plan, _: &Call) {
        plan.sandbox.namespaces.remove(&Namespace::Network);
    }
}

pub(super) fn parse_list(names: &str) -> io::Result<Vec<Fault>> {
    let names = names.split(',').filter(|name| !name.is_empty());
    names.map(|name| name.parse().map_err(|_| io::Error::other(format!("there is no fault named {name}")))).collect()
}
