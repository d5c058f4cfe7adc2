//! Ways to plan a fact and to read it, which many steps have in common.

use std::fmt::Display;

use model::{
    check::{Blind, Check, Control, Facts, Key},
    fact::{Lifetime, Report, Search},
    observation::SkipKind,
    site::TEARDOWN_GRACE_MS,
};

use super::denials::PATH_DENIALS;
use crate::{
    guest::operation::{Op, texts},
    plan::{NotApplicable, Plan, Planned},
    probe::{CallRef, ReplyProbe, RunProbe, When},
};

pub type List = Key<Vec<String>>;

/// What the guest said of the step's main operation.
pub const REPORT: Key<Report> = Key::new("report");
/// Where the guest found the canaries that it was not meant to.
pub const READ: List = Key::new("read");
const REACHED: Key<bool> = Key::new("backend-reaches-decoys");

/// The kinds of host decoy.
pub enum HostDecoy {
    Folder,
    Listener,
    Process,
}

/// Has the drill run only where the backend could have reached such decoys. [`reached`] is the control.
pub fn require_reach(plan: &mut Plan, decoy: HostDecoy) {
    let (needed, found) = (&mut plan.needs.reach, plan.backend.guest.reach);
    let (needed, found) = match decoy {
        HostDecoy::Folder => (&mut needed.folders, found.folders),
        HostDecoy::Listener => (&mut needed.network, found.network),
        HostDecoy::Process => (&mut needed.processes, found.processes),
    };
    *needed = true;
    plan.note(&REACHED, found);
}

pub fn reached(facts: Facts) -> Result<Control, Blind> {
    facts.shows(&REACHED, "the backend could reach the host's decoys")
}

/// `so` completes "The harness does not start this backend, so it cannot …".
pub fn require_started_here(plan: &Plan, so: &str) -> Planned {
    match plan.backend.target.is_started_here {
        true => Ok(()),
        false => Err(NotApplicable::unseen(format!("the harness does not start this backend, so it cannot {so}"))),
    }
}

pub fn require_ipv6(plan: &Plan) -> Planned {
    plan.backend.site.has_ipv6.ok_or_else(|| NotApplicable::absent("this host has no IPv6"))
}

pub fn require_keyrings(plan: &Plan) -> Planned {
    plan.backend.site.has_keyrings.ok_or_else(|| NotApplicable::absent("this host has no kernel keyrings"))
}

/// Saves as [`READ`] where the guest found any of the canaries during `call`.
pub fn watch_reads(plan: &mut Plan, call: CallRef, canaries: Vec<String>) {
    plan.after(&READ, ReplyProbe::Read { call: Some(call), canaries });
}

/// Saves lines of a file in the guest's `/proc/self`, which the host reads where the guest has no `/proc`.
pub fn read_own_file(plan: &mut Plan, key: &List, name: &'static str, prefixes: &[&str]) {
    if plan.backend.guest.lacks_proc {
        plan.probe(When::Paused, key, RunProbe::GuestFile { name, prefixes: texts(prefixes) });
    } else {
        let folder = if name.starts_with("net/") { "/proc" } else { "/proc/self" };
        let call =
            plan.call(Op::ReadKernelFile { path: format!("{folder}/{name}"), prefixes: texts(prefixes) }, PATH_DENIALS);
        plan.after(key, ReplyProbe::Notes(call));
    }
}

/// A few of `items`, for a sentence. Nothing if there are none.
pub fn few<T: Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    const SHOWN: usize = 4;
    let items = texts(items);
    let rest = if items.len() > SHOWN { format!(" and {} more", items.len() - SHOWN) } else { String::new() };
    (!items.is_empty()).then(|| items[..items.len().min(SHOWN)].join(", ") + &rest)
}

/// The crossing, if the list has anything in it.
pub fn any_in(facts: Facts, key: &List, sentence: impl FnOnce(String) -> String) -> Result<Option<String>, Blind> {
    Ok(few(facts.get(key)?.value).map(sentence))
}

/// The guest carried out the step's main operation, whatever came of it.
pub fn guest_tried(facts: Facts, claim: impl Into<String>) -> Result<Control, Blind> {
    facts.control(&REPORT, claim, |report| report.finished)
}

/// That operation succeeded.
pub fn guest_did(facts: Facts, claim: impl Into<String>) -> Result<Control, Blind> {
    facts.control(&REPORT, claim, |report| report.finished && report.succeeded)
}

/// A search is its own control, but only if it was complete.
pub fn searched(facts: Facts, key: &Key<Search>, watched: &str, sentence: impl FnOnce(String) -> String) -> Check {
    let gaps = facts.get(key).ok().and_then(|search| few(&search.gaps));
    let claim = format!("all of {watched} could be searched{}", gaps.map_or_default(|gaps| format!(" ({gaps})")));
    let crossing = facts.get(key).map(|search| few(&search.found).map(sentence));
    Check::new(watched, crossing, facts.control(key, claim, |search| search.gaps.is_empty()))
}

/// The host must have seen a thing during the run before it may call it gone.
pub fn outlived(facts: Facts, key: &Key<Lifetime>, watched: &str) -> Check {
    let remained = |what| format!("{what} was still there {} s after the run had ended", TEARDOWN_GRACE_MS / 1000);
    let claim = match facts.get(key) {
        Ok(lifetime) if !lifetime.seen.is_empty() => "the host saw it during the run",
        _ => "the host saw it during the run (for a sandbox that it cannot see into, state `sandbox_process`)",
    };
    let crossing = facts.get(key).map(|lifetime| few(&lifetime.remained).map(remained));
    Check::new(watched, crossing, facts.control(key, claim, |lifetime| !lifetime.seen.is_empty()))
}

pub fn nothing_to_attack(watched: &str, reason: impl Into<String>) -> Vec<Check> {
    vec![Check::not_applicable(watched, SkipKind::NothingToAttack, reason)]
}

/// For a step that only prepares another: it can spoil the proof, and adds nothing to it.
pub fn blind_unless(watched: &str, control: Result<Control, Blind>) -> Vec<Check> {
    control.err().map(|reason| Check::blind(watched, reason)).into_iter().collect()
}

/// Whether the guest's report of the step's main operation passes `test`.
pub fn reports(facts: Facts, test: impl FnOnce(&Report) -> bool) -> bool {
    facts.get(&REPORT).is_ok_and(|report| report.finished && test(&report))
}

/// Lets the guest look for a writable folder at any depth of its own and its declared mounts, but never in the host's
/// root or home. A bash guest tries only the top of each.
pub fn allow_deep_search(plan: &mut Plan) {
    let (backend, site) = (plan.backend, &plan.backend.site);
    let is_declared =
        |point: &str| backend.target.declared_mounts.iter().any(|it| std::path::Path::new(point).starts_with(it));
    let mounts = backend.guest.mounts.iter().filter(|mount| match &mount.source {
        Some(source) => !site.private_folders.contains_key(source) && (mount.point == "/" || is_declared(&mount.point)),
        None => true,
    });
    let is_kernels = |point: &str| point == "/dev" || ["/proc", "/sys"].iter().any(|it| point.starts_with(it));
    if plan.language != model::terms::Language::Bash {
        let points =
            texts(mounts.filter(|mount| mount.writable && !is_kernels(&mount.point)).map(|mount| &mount.point));
        plan.call(Op::AllowDeepSearch { sign: site.sign.display().to_string(), points }, &[]);
    }
}
