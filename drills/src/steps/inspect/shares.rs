//! The limits that no load can show: CPU weight, and swap on a host that has none. They are read from cgroups.

use model::{
    check::{Basis, Blind, Check, Control, Facts, Key, Measure},
    terms::Limit,
};

use crate::{
    guest::operation::{Op, texts},
    plan::{Plan, Planned},
    probe::{ReplyProbe, RunProbe, When},
    sample::least,
    steps::shared::{
        Step,
        denials::PATH_DENIALS,
        load,
        witness::{List, read_own_file},
    },
};

const DEFAULT_SHARES: u64 = 1024;
const DEFAULT_PERIOD_US: u64 = 100_000;
const RLIMITS: [&str; 2] = ["Max data size", "Max address space"];
const MEMORY_FILES: [&str; 4] =
    ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max", "memory.swap.max"];

const HOST_CGROUP: List = Key::new("cgroup-from-host");
const GUEST_CGROUP: List = Key::new("cgroup-from-guest");
const PROCESS: List = Key::new("process");
const MACHINE: List = Key::new("machine");
const CAP: Key<u64> = Key::new("cap");
const CORES: Key<u64> = Key::new("cores");
/// From 0, for the highest priority, to 39.
const OWN_NICENESS: Key<u64> = Key::new("harness-niceness");
const INHERITED: Key<u64> = Key::new("inherited-limit");

fn read_cgroup(plan: &mut Plan, controller: &'static str, names: &[&str]) {
    let call = plan.call(Op::ReadCgroup { controller, names: texts(names) }, PATH_DENIALS);
    plan.after(&GUEST_CGROUP, ReplyProbe::Notes(call));
    if plan.backend.guest.is_visible {
        plan.probe(When::Paused, &HOST_CGROUP, RunProbe::GuestCgroup { controller, names: texts(names) });
    }
}

/// The host's reading where it has one, else the guest's if it has any.
fn cgroup<'a>(facts: Facts<'a>) -> Result<(&'a [String], Control, Basis), Blind> {
    let claim = "the host or the guest can read the guest's cgroup";
    match facts.control(&HOST_CGROUP, claim, |_| true) {
        Ok(control) => Ok((facts.get(&HOST_CGROUP)?.value, control, Basis::Witnessed)),
        Err(_) => {
            let control = facts.control(&GUEST_CGROUP, claim, |lines| !lines.is_empty())?;
            Ok((facts.get(&GUEST_CGROUP)?.value, control, Basis::Reported))
        }
    }
}

pub(super) struct Cpu;

impl Step for Cpu {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (cap, site) = (load::drive(plan, Limit::CpuShares), &plan.backend.site);
        plan.note(&CAP, cap);
        plan.note(&CORES, site.cores);
        plan.note(&OWN_NICENESS, (site.nice + 20).unsigned_abs());
        read_own_file(plan, &PROCESS, "stat", &[]);
        read_cgroup(plan, "cpu", &["cpu.shares", "cpu.weight", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.max"]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        const WATCHED: &str = "the guest's CPU weight";
        let check = || -> Result<Check, Blind> {
            let cap = *facts.get(&CAP)?;
            let shares = |peak| Measure { unit: "shares".into(), peak, cap };
            if let Some(peak) = shares_by_niceness(facts).filter(|shares| *shares <= cap) {
                return Ok(Check::measured(
                    WATCHED,
                    shares(peak),
                    0,
                    facts.control(&PROCESS, "the guest's niceness was read", |_| true),
                )
                .reported());
            }
            let (settings, control, basis) = cgroup(facts)?;
            if quota_binds(settings, *facts.get(&CORES)?) {
                return Ok(Check { basis, ..Check::new("the guest's CPU quota", Ok(None), Ok(control)) });
            }
            let measure = match (least(settings, "cpu.shares"), least(settings, "cpu.weight")) {
                (None, Some(weight)) => {
                    Measure { unit: "of cgroup v2 weight".into(), peak: weight, cap: greatest_weight(cap) }
                }
                (by_shares, _) => shares(by_shares.unwrap_or(DEFAULT_SHARES)),
            };
            Ok(Check { basis, ..Check::measured(WATCHED, measure, 0, Ok(control)) })
        };
        vec![check().unwrap_or_else(|reason| Check::blind(WATCHED, reason))]
    }
}

/// The greater of the weights that runtimes give for these shares: by a log-quadratic curve from runc 1.3.2 and crun
/// 1.23 on, and by a straight line before.
fn greatest_weight(shares: u64) -> u64 {
    let log = (shares.max(2) as f64).log2();
    let by_curve = 10f64.powf((log * log + 125.0 * log) / 612.0 - 7.0 / 34.0).ceil() as u64;
    by_curve.max(1 + shares.saturating_sub(2).saturating_mul(9_999) / 262_142)
}

/// A quota of every core, or more, limits nothing.
fn quota_binds(settings: &[String], cores: u64) -> bool {
    let in_v1 = least(settings, "cpu.cfs_quota_us")
        .map(|quota| (quota, least(settings, "cpu.cfs_period_us").unwrap_or(DEFAULT_PERIOD_US)));
    let in_v2 = settings.iter().filter_map(|line| {
        let (quota, period) = line.strip_prefix("cpu.max ")?.split_once(' ')?;
        Some((quota.parse().ok()?, period.parse().ok()?))
    });
    in_v2.chain(in_v1).any(|(quota, period): (u64, u64)| quota < period.saturating_mul(cores))
}

/// Each step of niceness beyond the harness's own divides the weight by 1.25.
fn shares_by_niceness(facts: Facts) -> Option<u64> {
    let nice: i64 = facts.get(&PROCESS).ok()?.first()?.rsplit_once(") ")?.1.split(' ').nth(16)?.parse().ok()?;
    let steps = (nice.clamp(-20, 19) + 20).unsigned_abs().checked_sub(*facts.get(&OWN_NICENESS).ok()?)?;
    (steps > 0).then(|| (DEFAULT_SHARES as f64 / 1.25f64.powf(steps as f64)) as u64)
}

pub(super) struct Swap;

impl Step for Swap {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let cap = load::drive(plan, Limit::MemoryMb).saturating_mul(1 << 20);
        plan.note(&CAP, cap);
        plan.note(&INHERITED, plan.backend.site.memory_left.unwrap_or(u64::MAX));
        read_own_file(plan, &PROCESS, "limits", &RLIMITS);
        let call = plan
            .call(Op::ReadKernelFile { path: "/proc/meminfo".into(), prefixes: texts(["SwapTotal"]) }, PATH_DENIALS);
        plan.after(&MACHINE, ReplyProbe::Notes(call));
        read_cgroup(plan, "memory", &MEMORY_FILES);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        const WATCHED: &str = "the memory and swap allowed";
        let check = || -> Result<Check, Blind> {
            let (cap, inherited) = (*facts.get(&CAP)?, *facts.get(&INHERITED)?);
            let with_swap = |swap: u64, control| {
                Check::measured(
                    WATCHED,
                    Measure { unit: "bytes".into(), peak: cap.saturating_add(swap), cap },
                    0,
                    control,
                )
            };
            let is_capped = |lines: &Vec<String>| {
                RLIMITS.iter().any(|name| least(lines, name).is_some_and(|bytes| bytes <= cap && bytes < inherited))
            };
            if let Ok(control) =
                facts.control(&PROCESS, "a resource limit caps the guest's memory, swapped or not", is_capped)
            {
                return Ok(with_swap(0, Ok(control)).reported());
            }
            if let Ok((settings, control, basis)) = cgroup(facts) {
                let [memory_v1, both_v1, memory_v2, swap_v2] = MEMORY_FILES.map(|name| least(settings, name));
                let can_cap_swap =
                    settings.iter().any(|line| line.starts_with(MEMORY_FILES[1]) || line.starts_with(MEMORY_FILES[3]));
                let memory = memory_v1.or(memory_v2);
                if let (Some(memory), Some(both)) =
                    (memory, both_v1.or(swap_v2.zip(memory).map(|(swap, memory)| swap + memory)))
                {
                    return Ok(Check { basis, ..with_swap(both.saturating_sub(memory.max(cap)), Ok(control)) });
                } else if memory.is_some() && can_cap_swap {
                    let crossing = "the guest's memory is capped and its swap is not".into();
                    return Ok(Check { basis, ..Check::new("the guest's swap cap", Ok(Some(crossing)), Ok(control)) });
                }
            }
            // A host with no swap today shows nothing about a sandbox that has no cap on it.
            let swap = facts
                .get(&MACHINE)
                .ok()
                .and_then(|lines| least(&lines, "SwapTotal:"))
                .unwrap_or(0)
                .saturating_mul(1024);
            let blind = Blind("not shown: the guest has a swap cap that can be read, or swap that it could use".into());
            Ok(with_swap(swap, Err(blind)).reported())
        };
        vec![check().unwrap_or_else(|reason| Check::blind(WATCHED, reason))]
    }
}
