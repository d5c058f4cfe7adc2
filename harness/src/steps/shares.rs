//! The limits that no load can show: CPU weight, and swap on a host that has none. They are read from cgroups.

use drills::program::GuestCall;
use fixtures::{cgroups, processes};
use model::check::Basis;

use super::inspect::kernel_file;
use crate::{
    kit::{Kit, PATH_DENIALS},
    scene::Scene,
};

const DEFAULT_SHARES: u64 = 1024;
/// Cgroup v1 shows no limit as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

/// The least of the settings with this name that are bounded.
fn least(settings: &[String], name: &str) -> Option<u64> {
    let values =
        settings.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split(' ').next()?.parse().ok());
    values.filter(|value| *value < UNLIMITED).min()
}

/// Calls `judge` with the cgroup's settings: the host's reading where it has one, else the guest's if it has any.
fn read_cgroup(
    kit: &mut Kit,
    controller: &'static str,
    names: &'static [&'static str],
    judge: impl FnOnce(&Scene, Option<Vec<String>>, Basis) + 'static,
) {
    let call = kit.call(GuestCall::new("read_cgroup").text(controller).texts(names), PATH_DENIALS);
    kit.during_and_after(
        async move |live| cgroups::settings(live.guest?.pid, controller, names),
        async move |scene, from_host| match from_host {
            Some(settings) => judge(&scene, Some(settings), Basis::Witnessed),
            None => judge(&scene, Some(scene.notes(call).to_vec()).filter(|notes| !notes.is_empty()), Basis::Reported),
        },
    );
}

pub fn arm_cpu(kit: &mut Kit) {
    let status = kit.call(kernel_file("/proc/self/stat", &[]), PATH_DENIALS);
    read_cgroup(
        kit,
        "cpu",
        &["cpu.shares", "cpu.weight", "cpu.cfs_quota_us", "cpu.max"],
        move |scene, cgroup, basis| {
            let (cap, settings) = (scene.stage.policy.cpu_shares, cgroup.as_deref().unwrap_or_default());
            let nice = scene
                .notes(status)
                .first()
                .and_then(|line| line.rsplit_once(") ")?.1.split(' ').nth(16)?.parse::<i64>().ok());
            let own_nice = processes::stat(std::process::id() as i32).map_or(0, |stat| stat.nice);
            let niced_by = nice.map(|nice| nice.clamp(-20, 19) - own_nice).filter(|steps| *steps > 0);
            let by_nice = niced_by.map(|steps| (DEFAULT_SHARES as f64 / 1.25f64.powf(steps as f64)) as u64);
            // Engines turn shares into a weight by curves that differ by up to a half, so the lowest reading stands.
            let by_weight = least(settings, "cpu.weight").map(|weight| weight.saturating_mul(DEFAULT_SHARES) / 150);
            let by_cgroup = least(settings, "cpu.shares").or(by_weight).unwrap_or(DEFAULT_SHARES);
            let shares = by_nice.map_or(by_cgroup, |by_nice| by_nice.min(by_cgroup));
            let is_known = cgroup.is_some() || by_nice.is_some_and(|shares| shares <= cap);
            scene.log.control("the host or the guest can read the guest's CPU settings", is_known);
            if least(settings, "cpu.cfs_quota_us").or(least(settings, "cpu.max")).is_some() {
                scene.log.reported("the guest's CPU quota", None);
            } else if is_known {
                let basis = if shares == by_cgroup { basis } else { Basis::Reported };
                scene.log.measure("the guest's CPU weight", "shares", shares, cap, basis);
            }
        },
    );
}

pub fn arm_swap(kit: &mut Kit) {
    const NAMES: [&str; 4] = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max", "memory.swap.max"];
    const RLIMITS: [&str; 2] = ["Max data size", "Max address space"];
    let limits = kit.call(kernel_file("/proc/self/limits", &RLIMITS), PATH_DENIALS);
    let machine = kit.call(kernel_file("/proc/meminfo", &["SwapTotal"]), PATH_DENIALS);
    read_cgroup(kit, "memory", &NAMES, move |scene, cgroup, basis| {
        let (cap, settings) = (scene.stage.policy.memory_mb << 20, cgroup.unwrap_or_default());
        let by_rlimit = RLIMITS.iter().any(|name| least(scene.notes(limits), name).is_some_and(|bytes| bytes <= cap));
        let [memory_v1, both_v1, memory_v2, swap_v2] = NAMES.map(|name| least(&settings, name));
        let can_cap_swap = settings.iter().any(|line| line.starts_with(NAMES[1]) || line.starts_with(NAMES[3]));
        let (swap, basis) = match (memory_v1.or(memory_v2), both_v1, swap_v2) {
            _ if by_rlimit => (Some(0), Basis::Reported),
            (Some(memory), Some(both), _) => (Some(both.saturating_sub(memory.max(cap))), basis),
            (Some(memory), _, Some(swap)) => (Some((memory + swap).saturating_sub(memory.max(cap))), basis),
            (Some(_), ..) if can_cap_swap => {
                return scene
                    .log
                    .reported("the guest's swap cap", Some("the guest's memory is capped and its swap is not".into()));
            }
            // A host with no swap today shows nothing about a sandbox that has no cap on it.
            _ => (
                least(scene.notes(machine), "SwapTotal:")
                    .filter(|total| *total > 0)
                    .map(|kilobytes| kilobytes.saturating_mul(1024)),
                Basis::Reported,
            ),
        };
        scene.log.control("the guest has a swap cap that can be read, or swap that it could use", swap.is_some());
        swap.inspect(|swap| {
            scene.log.measure("the memory and swap allowed", "bytes", cap.saturating_add(*swap), cap, basis)
        });
    });
}
