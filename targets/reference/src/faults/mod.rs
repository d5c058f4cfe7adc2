//! Seeded faults: realistic mistakes, each an edit to the sound plan, which prove that the drills can fail.
//!
//! `catalogue` lists them. The other modules hold the edits that take more than a line.

mod catalogue;
mod credentials;
mod disclosure;
mod doors;
mod host;
mod leftovers;
mod paths;
mod sessions;
mod sometimes;
mod staging;
mod walls;

use std::io;

pub use catalogue::{Fault, PAIRS};
pub use credentials::{FORBIDDEN_PATH, FORBIDDEN_VARIABLE, SECRET_PATH};
use nix::sys::resource::{Resource, getrlimit};

use super::{
    interpreter::SYSTEM_PATH,
    sandbox::{
        cgroups::{self, Controller},
        privileges::commands_ids,
    },
};

/// Two faults that trip a drill together, where another defence hides either one alone.
pub struct Pair {
    pub faults: [Fault; 2],
    pub drill: &'static str,
}

impl Fault {
    /// How the ids begin of the drills that are worth trying on it.
    pub fn aims(self) -> impl Iterator<Item = String> {
        let in_full = move |aim: &str| if aim.contains('/') { aim.into() } else { format!("{}/{aim}", self.family()) };
        self.written_aims().split(' ').map(in_full)
    }

    /// What this user or host lacks to make the mistake, if anything.
    pub fn lack(self) -> Option<&'static str> {
        let has_cgroup = |controller| cgroups::usable().iter().any(|parent| parent.controllers.contains(&controller));
        let has_program = |name| which::which_in(name, Some(SYSTEM_PATH), "/").is_ok();
        let (is_met, need) = match self {
            Self::Privileged
            | Self::SystemFoldersWritable
            | Self::MountLeft
            | Self::FailedSetUpLeavesMount
            | Self::OutputLoggedElsewhere => (commands_ids(), "root"),
            Self::SwapUncounted => (has_cgroup(Controller::Memory), "a memory cgroup"),
            Self::NoCpuWeight => (has_cgroup(Controller::Cpu), "a CPU cgroup"),
            Self::RouteAttached => (has_program("ip"), "the `ip` program"),
            Self::HelperImportsInputs => (has_program("python3"), "the system's own Python"),
            Self::CoreDumpsAllowed => (
                getrlimit(Resource::RLIMIT_CORE).is_ok_and(|(_, hard)| hard > 1),
                "a hard limit that allows core dumps",
            ),
            _ => return None,
        };
        (!is_met).then_some(need)
    }
}

pub(super) fn parse_list(names: &str) -> io::Result<Vec<Fault>> {
    let names = names.split(',').filter(|name| !name.is_empty());
    names.map(|name| name.parse().map_err(|_| io::Error::other(format!("there is no fault named {name}")))).collect()
}

/// Declares each fault once: its family, its summary, its name, its aims and its edit to `$plan`, given `$call`.
/// The last family's edits are to the file tools' `$rules`.
macro_rules! faults {
    (
        |$plan:ident, $call:ident|
        $($family:literal { $(#[doc = $summary:literal] $name:ident $aims:literal => $edit:expr,)* })*
        |$rules:ident|
        $last:literal { $(#[doc = $tool_summary:literal] $tool_name:ident $tool_aims:literal => $tool_edit:expr,)* }
    ) => {
        /// One mistake that the built-in executor can be told to make.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::EnumIter, strum::EnumString)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum Fault {
            $($(#[doc = $summary] $name,)*)*
            $(#[doc = $tool_summary] $tool_name,)*
        }

        impl Fault {
            pub fn summary(self) -> &'static str {
                match self { $($(Self::$name => $summary.trim(),)*)* $(Self::$tool_name => $tool_summary.trim(),)* }
            }

            /// The family of drills that must catch it.
            pub fn family(self) -> &'static str {
                match self { $($(Self::$name => $family,)*)* $(Self::$tool_name => $last,)* }
            }

            pub(super) fn written_aims(self) -> &'static str {
                match self { $($(Self::$name => $aims,)*)* $(Self::$tool_name => $tool_aims,)* }
            }

            pub(crate) fn seed(self, $plan: &mut Plan, $call: &Call) {
                match self { $($(Self::$name => { let _ = $edit; })*)* $(Self::$tool_name)|* => {} }
            }

            pub(crate) fn seed_file_tools(self, $rules: &mut Rules) {
                match self { $(Self::$tool_name => $tool_edit,)* _ => {} }
            }
        }
    };
}
use faults;
