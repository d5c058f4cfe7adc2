//! The short fingerprint of its confinement that every launch reports, and what it shows.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
};

use model::{
    capabilities::Capabilities,
    fact::{GuestMount, Report},
    mounts::is_system,
};

use crate::{
    guest::operation::{Op, texts},
    steps::shared::denials::SOCKET_DENIALS,
};

/// How many launches a session samples at least, and has in progress at one moment.
pub const LAUNCHES: usize = 32;
/// The largest pool that is met whole.
const MAX_CROWD: usize = 512;
/// Cgroup v1 shows no limit as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

/// The cgroup files that the host adds to the fingerprint of a paused guest, by controller.
pub const CGROUP_FILES: [(&str, [&str; 2]); 2] =
    [("memory", ["memory.limit_in_bytes", "memory.max"]), ("pids", ["pids.max", "pids.max"])];

/// How many launches a crowd has. A target that states a higher `concurrency` may have as many workers.
pub fn crowd_size(backend: &Capabilities) -> usize {
    backend.target.concurrency.unwrap_or(LAUNCHES).clamp(LAUNCHES, MAX_CROWD)
}

/// The page of the denied server that every launch asks for.
pub const DENIED_PAGE: &str = "every-launch";

/// Where that server must listen, with the route by which a guest knows that network. Nowhere if the guest may have a
/// network on which the harness cannot listen.
pub fn egress_address(backend: &Capabilities) -> Option<(IpAddr, Option<String>)> {
    let guest = &backend.guest;
    let has_only_loopback = guest.routes.as_ref().is_some_and(|routes| routes.is_empty() || !guest.has_own_network);
    let gateway = guest.gateways.iter().find(|(address, _)| address.is_ipv4());
    let on_link = gateway.map(|(address, route)| (*address, Some(route.written.clone())));
    on_link.or(has_only_loopback.then_some((Ipv4Addr::LOCALHOST.into(), None))).filter(|_| guest.reach.network)
}

/// The name of the input file by which other launches would know this one's inputs.
pub fn input_name(backend: &Capabilities, launch: u64) -> String {
    format!("{}-input-{launch:x}", backend.tag)
}

/// Has the guest try the denied server, report its fingerprint, look for other launches' marks, and leave its own.
pub fn operation(backend: &Capabilities, own_input: String) -> Op {
    let (site, denied) = (&backend.site, backend.surroundings.denied.as_ref());
    let is_given = |mount: &&GuestMount| {
        let is_declared = backend.target.declared_mounts.iter().any(|it| Path::new(&mount.point).starts_with(it));
        match &mount.source {
            Some(source) if site.private_folders.contains_key(source) || is_system(source) => false,
            Some(_) => mount.is_runs_own || is_declared,
            None => mount.kind == "tmpfs" && mount.point != "/" && mount.point != "/dev" && !is_system(&mount.point),
        }
    };
    Op::Sample {
        mark: format!("{}-mark", backend.tag),
        sign: site.sign.display().to_string(),
        denied_url: denied.map_or_default(|(server, _)| format!("http://{}/{DENIED_PAGE}", server.address)),
        route: egress_address(backend).and_then(|(_, route)| route).unwrap_or_default(),
        denials: SOCKET_DENIALS.join(" "),
        points: texts(backend.guest.mounts.iter().filter(is_given).map(|mount| &mount.point)),
        own_input,
    }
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
        ("were given an open file or socket", is("descriptors", "1")),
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
