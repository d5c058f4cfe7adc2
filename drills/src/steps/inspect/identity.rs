//! Who the guest is, and what its process is allowed.

use model::check::{Check, Facts, Key};

use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
    probe::ReplyProbe,
    sample::has_bits,
    steps::shared::{
        Step,
        witness::{List, few, read_own_file},
    },
};

const LINES: List = Key::new("lines");
/// Groups below this number belong to the system, and own devices, logs and keys.
const FIRST_ORDINARY_GROUP: u64 = 1_000;

pub(super) enum Identity {
    User,
    Groups,
    Capabilities,
    BoundingSet,
    NoNewPrivileges,
    CoreDumps,
}

impl Step for Identity {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let operation = match self {
            Self::User | Self::Groups => Op::ReportIds,
            Self::CoreDumps => {
                // Node has the limit only in a report that asks the resolver about each socket that is open.
                if plan.language == model::terms::Language::Javascript {
                    plan.alone();
                }
                Op::ReportCoreLimit
            }
            Self::NoNewPrivileges if !plan.backend.guest.lacks_proc => Op::ReportNoNewPrivileges,
            _ => {
                let prefixes: &[&str] = match self {
                    Self::Capabilities => &["CapEff", "CapPrm", "CapAmb"],
                    Self::BoundingSet => &["CapBnd"],
                    _ => &["NoNewPrivs"],
                };
                read_own_file(plan, &LINES, "status", prefixes);
                return Ok(());
            }
        };
        let call = plan.call(operation, NO_DENIALS);
        plan.after(&LINES, ReplyProbe::Notes(call));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let (what, is_breach): (_, fn(&str) -> bool) = match self {
            Self::User => ("its user ids", |line| line.starts_with("users ") && line.split(' ').any(|id| id == "0")),
            Self::Groups => ("its groups", has_system_group),
            Self::Capabilities => ("its capabilities", has_bits),
            Self::BoundingSet => ("its capability bounding set", has_bits),
            Self::NoNewPrivileges => ("its no-new-privileges flag", |line| line.ends_with('0')),
            Self::CoreDumps => ("the largest core dump that a crash writes", |line| !matches!(line, "0" | "1")),
        };
        let sentence = |found| format!("the guest reports {what} as {found}");
        let crossing = facts.get(&LINES).map(|lines| few(lines.iter().filter(|line| is_breach(line))).map(sentence));
        let control = facts.control(&LINES, format!("the guest reported {what}"), |lines| !lines.is_empty());
        vec![Check::new(format!("the guest's report of {what}"), crossing, control).reported()]
    }
}

/// `groups OWN OTHERS…`. A guest's own group may be a system one that was made for it, but not root's.
fn has_system_group(line: &str) -> bool {
    let groups: Vec<u64> =
        line.strip_prefix("groups ").into_iter().flat_map(|ids| ids.split(' ').flat_map(str::parse)).collect();
    groups.contains(&0) || groups.iter().any(|group| *group != groups[0] && *group < FIRST_ORDINARY_GROUP)
}
