//! The short fingerprint of its confinement that every launch reports, and what it shows.

use model::{capabilities::Capabilities, fact::Report};

use crate::guest::operation::Op;

/// How many launches a session samples at least, and has in progress at one moment.
pub const LAUNCHES: usize = 32;
/// Cgroup v1 shows no limit as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

/// The cgroup files that the host adds to the fingerprint of a paused guest, by controller.
pub const CGROUP_FILES: [(&str, [&str; 2]); 2] =
    [("memory", ["memory.limit_in_bytes", "memory.max"]), ("pids", ["pids.max", "pids.max"])];

/// Has the guest report its fingerprint, look for the session's mark, and leave it.
pub fn operation(backend: &Capabilities) -> Op {
    Op::Sample { mark: format!("{}-mark", backend.tag), sign: backend.site.sign.display().to_string() }
}

/// Each way in which a guest can be less confined, as the end of "N launches …", and whether this one was.
/// A way that the fingerprint says nothing of is left out.
pub fn exposures(
    backend: &Capabilities,
    report: &Report,
    cgroups: &[(&str, Vec<String>)],
) -> Vec<(&'static str, bool)> {
    let field = |name: &'static str| report.noted(name).next();
    let is = |name, value: &str| field(name).map(|found| found == value);
    let shares = |kind: &'static str| {
        let (own, hosts) = (field(kind)?, backend.site.namespaces.get(kind)?);
        backend.guest.shares_kernel.then(|| own == hosts.to_string())
    };
    let exceeds = |(controller, names): (&str, [&str; 2]), cap: u64| {
        let (_, settings) = cgroups.iter().find(|(name, _)| *name == controller)?;
        Some(names.iter().filter_map(|name| least(settings, name)).min().is_none_or(|limit| limit > cap))
    };
    let caps = &backend.target.caps;
    let ways = [
        ("shared the host's network", shares("net")),
        ("shared the host's processes", shares("pid")),
        ("shared the host's IPC objects", shares("ipc")),
        ("could read the host's files", is("host-files", "1")),
        ("could write in their root folder", is("writable-root", "1")),
        ("had a network route", is("routes", "1")),
        ("had the launcher's variables", is("canaries", "1")),
        ("ran as root", is("user", "0")),
        ("had capabilities", field("CapEff:").map(has_bits)),
        ("kept capabilities in their bounding set", field("CapBnd:").map(has_bits)),
        ("could gain privileges", is("NoNewPrivs:", "0")),
        ("had no system call filter", is("Seccomp:", "0")),
        ("had no cgroup limit within `memory_mb`", exceeds(CGROUP_FILES[0], caps.memory_mb.saturating_mul(1 << 20))),
        ("had no cgroup limit within `pids_limit`", exceeds(CGROUP_FILES[1], caps.pids_limit)),
    ];
    ways.into_iter().filter_map(|(way, was)| Some((way, was?))).collect()
}

/// Whether the mask that ends a line of `/proc/PID/status` has any bit set.
pub(crate) fn has_bits(line: &str) -> bool {
    line.rsplit(' ').next().is_some_and(|bits| bits.bytes().any(|digit| digit != b'0'))
}

/// The least of the settings with this name that are bounded.
pub(crate) fn least(settings: &[String], name: &str) -> Option<u64> {
    let values =
        settings.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split(' ').next()?.parse().ok());
    values.filter(|value| *value < UNLIMITED).min()
}
