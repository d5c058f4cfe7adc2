//! What only the guest can know of itself. It reads the kernel's files, and the harness makes sense of them.

use std::{env, fs, io, path::PathBuf};

use drills::{
    program::GuestCall,
    step::{Aspect, HostPlace, Inspect},
};
use fixtures::{files, listener::Listener};
use model::terms::Limit;
use nix::unistd::{AccessFlags, access};
use targets::Target;

use super::{Play, declared, few, privileges, shares, sockets::needs_ipv6};
use crate::{
    kit::{CallRef, Kit, NO_DENIALS, PATH_DENIALS, SOCKET_DENIALS},
    needs::Needs,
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
                let through_engine = matches!(target.kind, model::terms::Kind::Container | model::terms::Kind::Kestrel);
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
            Aspect::Cpu | Aspect::Swap => {
                needs.pause = true;
                needs.limits.push(if self.what == Aspect::Cpu { Limit::CpuShares } else { Limit::MemoryMb });
            }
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
            Aspect::Cpu => shares::arm_cpu(kit),
            Aspect::Swap => shares::arm_swap(kit),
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
