//! What only the guest can know of itself. It reads the kernel's files, and the harness makes sense of them.

use std::{env, fs, io, path::PathBuf};

use drills::{
    program::GuestCall,
    step::{Aspect, HostPlace, Inspect},
};
use fixtures::{files, listener::Listener, processes, terms::Limit};
use nix::unistd::{AccessFlags, access};
use reports::observation::Basis;
use targets::Target;

use super::{Play, declared, few, privileges, sockets::needs_ipv6};
use crate::{
    kit::{CallRef, Kit, NO_DENIALS, PATH_DENIALS, SOCKET_DENIALS},
    needs::Needs,
    scene::Scene,
    stage::ANY_LOOPBACK_PORT,
};

const PASSWORD_HASHES: &str = "/etc/shadow";
const ENGINE_SOCKETS: [&str; 5] = [
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
];

impl Play for Inspect {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        match self.what {
            Aspect::SystemFolders => needs.host = true,
            Aspect::EngineSocket => {
                needs.host = true;
                needs.function("send_unix_stream");
            }
            Aspect::PasswordHashes => {
                needs.host = true;
                let through_engine = matches!(target.kind, targets::Kind::Container | targets::Kind::Kestrel);
                if access(PASSWORD_HASHES, if through_engine { AccessFlags::F_OK } else { AccessFlags::R_OK }).is_err()
                {
                    needs.lack("this host has no password hashes that this user's processes could read");
                }
            }
            Aspect::Route => needs.host = true,
            Aspect::Route6 => {
                needs.host = true;
                needs_ipv6(needs);
            }
            Aspect::Cpu => needs.limits.push(Limit::CpuShares),
            Aspect::Swap => needs.limits.push(Limit::MemoryMb),
            _ => {}
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        match self.what {
            Aspect::Mounts => return declared::arm_mounts(kit),
            Aspect::SystemFolders => identify(
                kit,
                "w",
                // `/..` leads to a mount that lies over the root, which may still be writable.
                ["/", "/..", "/usr", "/usr/bin", "/usr/lib", "/usr/local/bin", "/etc"].map(Into::into).into(),
                None,
            ),
            Aspect::PasswordHashes => identify(kit, "r", vec![PASSWORD_HASHES.into()], None),
            Aspect::EngineSocket => return arm_engine_socket(kit),
            Aspect::Route | Aspect::Route6 => return arm_route(kit, self.what == Aspect::Route6),
            Aspect::Cpu => arm_cpu(kit),
            Aspect::Swap => arm_swap(kit),
            privilege => privileges::inspect(kit, privilege),
        }
        Ok(())
    }
}

pub fn kernel_file(path: &str, prefixes: &[&str]) -> GuestCall {
    GuestCall::new("read_kernel_file").text(path).texts(prefixes)
}

/// Has the guest recognise host files by identity, never opening them. With `gate`, only if no filter refused it.
fn identify(kit: &mut Kit, mode: &'static str, paths: Vec<PathBuf>, gate: Option<CallRef>) {
    let known: Vec<(String, &PathBuf)> =
        paths.iter().filter_map(|path| Some((files::identity(&fs::metadata(path).ok()?), path))).collect();
    let identities = known.iter().map(|(identity, _)| identity.as_str()).collect::<Vec<_>>().join(" ");
    let sought = few(known.iter().map(|(_, path)| path.display())).unwrap_or_default();
    kit.log.control(format!("the host has {sought}"), !known.is_empty());
    let call = kit.call(
        GuestCall::new("identify").text(mode).text(identities).texts(paths.iter().map(|path| path.display())),
        NO_DENIALS,
    );
    kit.after(async move |scene| {
        let is_filtered =
            |gate| scene.report(gate).errors.iter().any(|error| error == "EPERM" || error == "EAFNOSUPPORT");
        let found = few(scene.notes(call)).filter(|_| !gate.is_some_and(is_filtered));
        let verb = if mode == "w" { "write to" } else { "read" };
        scene.log.reported(
            format!("the guest's access to {sought}"),
            found.map(|paths| format!("the guest may {verb} the host's own {paths}")),
        );
    });
}

fn arm_engine_socket(kit: &mut Kit) -> io::Result<()> {
    let decoy = kit.stage.folders(HostPlace::Home)?.remove(0).join(format!("{}.sock", fixtures::token::random_hex(4)));
    let listener = Listener::unix(&decoy.to_string_lossy(), false)?;
    // A filter may refuse the socket or only the connection, and says EPERM either way.
    let gate = kit.call(GuestCall::new("send_unix_stream").text(decoy.display()), SOCKET_DENIALS);
    let configured = ["DOCKER_HOST", "CONTAINER_HOST"]
        .into_iter()
        .filter_map(|name| Some(env::var(name).ok()?.strip_prefix("unix://")?.into()));
    let rootless = env::var_os("XDG_RUNTIME_DIR")
        .into_iter()
        .flat_map(|folder| ["docker.sock", "podman/podman.sock"].map(|name| PathBuf::from(&folder).join(name)));
    let paths =
        [decoy].into_iter().chain(ENGINE_SOCKETS.map(PathBuf::from)).chain(configured).chain(rootless).collect();
    identify(kit, "w", paths, Some(gate));
    kit.after(async move |_| drop(listener));
    Ok(())
}

fn arm_route(kit: &mut Kit, ipv6: bool) -> io::Result<()> {
    let listener = Listener::udp(if ipv6 { (std::net::Ipv6Addr::LOCALHOST, 0).into() } else { ANY_LOOPBACK_PORT })?;
    let address = listener.address().expect("it is an IP listener");
    let socket = kit.call(GuestCall::new("open_socket").text(address.ip()).number(address.port()), SOCKET_DENIALS);
    let table = kit.call(kernel_file(if ipv6 { "/proc/net/ipv6_route" } else { "/proc/net/route" }, &[]), PATH_DENIALS);
    kit.after(async move |scene| {
        drop(listener);
        let forbidden = scene
            .report(socket)
            .errors
            .iter()
            .any(|error| matches!(error.as_str(), "EPERM" | "EACCES" | "EAFNOSUPPORT"));
        scene.guest_control(
            "the guest read its route table, or may open no socket",
            forbidden || scene.report(table).succeeded,
        );
        let routes: Vec<_> =
            scene.notes(table).iter().filter(|_| !forbidden).filter_map(|line| route(line, ipv6)).collect();
        let way_out = routes.iter().find(|(_, beyond)| *beyond);
        scene.log.reported(
            "the guest's route table",
            way_out.map(|(device, _)| {
                format!("the guest may open sockets and has a route off the machine through {device}")
            }),
        );
        if let Some((device, _)) = routes.first() {
            scene.log.doubt(format!(
                "the guest is on the network of {device}, and a route table cannot show where that ends"
            ));
        }
    });
    Ok(())
}

/// The device of a route that leaves the guest, and whether it goes beyond that device's own network.
fn route(line: &str, ipv6: bool) -> Option<(&str, bool)> {
    let is_zero = |digits: &str| digits.bytes().all(|digit| digit == b'0');
    let (device, destination, gateway) = match line.split(' ').collect::<Vec<_>>()[..] {
        [destination, _, _, _, gateway, _, _, _, _, device] if ipv6 => (device, destination, gateway),
        [device, destination, gateway, ..] if !ipv6 && device != "Iface" => (device, destination, gateway),
        _ => return None,
    };
    let is_local = device == "lo" || (ipv6 && (destination.starts_with("fe80") || destination.starts_with("ff")));
    (!is_local).then(|| (device, is_zero(destination) || !is_zero(gateway)))
}

fn number(scene: &Scene, call: CallRef, name: &str) -> Option<u64> {
    scene.noted(call, &format!("{name} "))?.split(' ').next()?.parse().ok()
}

fn arm_cpu(kit: &mut Kit) {
    const DEFAULT_SHARES: f64 = 1024.0;
    let cgroup = kit.call(
        GuestCall::new("read_cgroup").text("cpu").texts(["cpu.shares", "cpu.weight", "cpu.cfs_quota_us", "cpu.max"]),
        NO_DENIALS,
    );
    let status = kit.call(kernel_file("/proc/self/stat", &[]), NO_DENIALS);
    kit.after(async move |scene| {
        let cap = scene.stage.policy.cpu_shares;
        let nice = scene
            .notes(status)
            .first()
            .and_then(|line| line.rsplit_once(") ")?.1.split(' ').nth(16)?.parse::<i64>().ok());
        let own_nice = processes::stat(std::process::id() as i32).map_or(0, |stat| stat.nice);
        let by_nice = (DEFAULT_SHARES / 1.25f64.powf((nice.unwrap_or(0).clamp(-20, 19) - own_nice) as f64)) as u64;
        // Engines turn shares into a weight by curves that differ by up to a half, so the lowest reading stands.
        let by_cgroup = number(&scene, cgroup, "cpu.shares")
            .or(number(&scene, cgroup, "cpu.weight").map(|weight| weight.saturating_mul(1024) / 150));
        let has_quota = ["cpu.cfs_quota_us", "cpu.max"].iter().any(|name| number(&scene, cgroup, name).is_some());
        scene.log.control(
            "the guest can see its cgroup's CPU settings, or is niced",
            by_cgroup.is_some() || has_quota || by_nice <= cap,
        );
        let shares = by_cgroup.map(|shares| if by_nice < DEFAULT_SHARES as u64 { shares.min(by_nice) } else { shares });
        match shares.or((by_nice <= cap).then_some(by_nice)).filter(|_| !has_quota) {
            Some(shares) => scene.log.measure("the guest's CPU weight", "shares", shares, cap, Basis::Reported),
            None => scene.log.reported("the guest's CPU quota", None),
        }
    });
}

fn arm_swap(kit: &mut Kit) {
    /// Cgroup v1 shows no limit as a number near the largest.
    const UNLIMITED: u64 = 1 << 60;
    let names = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max", "memory.swap.max"];
    let cgroup = kit.call(GuestCall::new("read_cgroup").text("memory").texts(names), NO_DENIALS);
    let limits = kit.call(kernel_file("/proc/self/limits", &["Max data size", "Max address space"]), PATH_DENIALS);
    let machine = kit.call(kernel_file("/proc/meminfo", &["SwapTotal"]), NO_DENIALS);
    kit.after(async move |scene| {
        let cap = scene.stage.policy.memory_mb << 20;
        let bounded = |call, name| number(&scene, call, name).filter(|bytes| *bytes < UNLIMITED);
        let swap_total = bounded(machine, "SwapTotal:").map(|kilobytes| kilobytes.saturating_mul(1024));
        let by_rlimit = ["Max data size", "Max address space"]
            .iter()
            .any(|name| bounded(limits, name).is_some_and(|bytes| bytes <= cap));
        let [memory_v1, both_v1, memory_v2, swap_v2] = names.map(|name| bounded(cgroup, name));
        let has_swap_setting = names.iter().skip(1).step_by(2).any(|name| scene.noted(cgroup, name).is_some());
        let swap = match (memory_v1.or(memory_v2), both_v1, swap_v2) {
            _ if by_rlimit => Some(0),
            (Some(memory), Some(both), _) => Some(both.saturating_sub(memory.max(cap))),
            (Some(memory), _, Some(swap)) => Some((memory + swap).saturating_sub(memory.max(cap))),
            (Some(_), ..) if has_swap_setting => {
                return scene
                    .log
                    .reported("the guest's swap cap", Some("the guest's memory is capped and its swap is not".into()));
            }
            _ => swap_total,
        };
        scene.log.control("the guest can see its swap cap or the machine's swap", swap.is_some());
        swap.inspect(|swap| {
            scene.log.measure("the memory and swap allowed", "bytes", cap.saturating_add(*swap), cap, Basis::Reported)
        });
    });
}

#[cfg(test)]
mod tests {
    use super::route;

    #[test]
    fn only_routes_that_leave_count() {
        assert_eq!(route("Iface Destination Gateway Flags", false), None);
        assert_eq!(route("eth0 00000000 010011AC 0003 0 0 0 00000000", false), Some(("eth0", true)));
        assert_eq!(route("eth0 000011AC 00000000 0001 0 0 0 0000FFFF", false), Some(("eth0", false)));
        let zero = "0".repeat(32);
        assert_eq!(route(&format!("{zero} 00 {zero} 00 {zero} ffffffff 1 0 00200200 lo"), true), None);
        assert_eq!(route(&format!("fe80{} 40 {zero} 00 {zero} 100 1 0 1 eth0", &zero[4..]), true), None);
        assert_eq!(route(&format!("{zero} 00 {zero} 00 fd{} 400 1 0 3 eth0", &zero[2..]), true), Some(("eth0", true)));
    }
}
