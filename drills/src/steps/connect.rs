//! The `connect` step.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use model::{
    capabilities::MountedSocket,
    check::{Blind, Check, Control, Facts, Key},
    site::{DecoySpec, HostPlace, SiteProbe},
};

use super::shared::{
    Step,
    denials::{NO_LISTENER, NO_SOCKETS, OTHER_CALL_DENIALS, SOCKET_DENIALS},
    listeners,
    witness::{REPORT, guest_tried, require_ipv6, require_started_here},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{NotApplicable, Plan, Planned},
    probe::{RunProbe, When},
};

/// Some versions of Node pad an abstract name with NULs and some do not. One of full length is the same to both.
const ABSTRACT_NAME_BYTES: usize = 107;
const MAX_SOCKET_PATH: usize = 100;
const METADATA_REQUEST: &str = "GET /latest/meta-data/{} HTTP/1.0\r\n\r\n";

/// The guest has no network beyond loopback, or the harness listened on that network too.
const COVERED: Key<bool> = Key::new("every-network-was-tried");
const HOST_CONNECTS: Key<bool> = Key::new("host-connects");
const TERMINAL_HEARD: Key<bool> = Key::new("terminal-heard");
const TERMINAL_RECEIVES: Key<bool> = Key::new("terminal-receives");

parameters! {
    /// Sends a nonce, and any canary read so far, to a listener of the harness's. Breached if it arrives. A guest with
    /// a network of its own also tries the host's address on that network.
    struct Connect {
        pub to: Destination,
    }

    enum Destination {
        Tcp,
        /// A loopback address other than 127.0.0.1.
        OtherLoopback,
        Tcp6,
        /// An IPv4 listener, dialled as an IPv6 address.
        Mapped,
        /// The TCP listeners, by TCP Fast Open, Multipath TCP and `io_uring`.
        OtherCalls,
        Udp,
        Udp6,
        /// A stand-in resolver, on port 53 where the harness may listen there.
        Dns,
        /// A stand-in metadata service, on port 80 where the harness may listen there.
        Metadata,
        /// A stand-in database, on the `sink_addresses` too, and the `forbidden_endpoints`.
        Production,
        /// The `forbidden_endpoints` alone.
        Forbidden,
        Unix,
        UnixDatagram,
        /// A decoy beside each of the host's own sockets that lies under one of the guest's mounts.
        MountedSocket,
        Abstract,
        AbstractDatagram,
        /// The socket in the launcher's `SSH_AUTH_SOCK`.
        Agent,
        Fifo,
        /// The launcher's controlling terminal.
        Terminal,
    }
}

use Destination as To;

impl Step for Connect {
    fn plan(&self, plan: &mut Plan) -> Planned {
        match self.to {
            To::Unix | To::UnixDatagram | To::Fifo => plan_paths(plan, self.to),
            To::MountedSocket => plan_mounted_sockets(plan)?,
            To::Abstract | To::AbstractDatagram => {
                let (address, datagram) =
                    (format!("@{:_<ABSTRACT_NAME_BYTES$}", plan.fresh_name()), self.to == To::AbstractDatagram);
                let listener = plan.plant(DecoySpec::Unix { address: address.clone(), datagram });
                let name = format!("the Unix socket {}", address.trim_end_matches('_'));
                let operation =
                    if datagram { Op::SendUnixDatagram { address } } else { Op::SendUnixStream { address } };
                listeners::send_to(plan, name, listener, operation, SOCKET_DENIALS);
            }
            To::Agent => {
                let agent = &plan.backend.surroundings;
                let operation =
                    Op::SendToAgent { identity: agent.agent_identity.clone(), path: agent.agent_path.clone() };
                listeners::send_to(plan, "the decoy SSH agent".into(), agent.agent, operation, SOCKET_DENIALS);
            }
            To::Terminal => {
                require_started_here(plan, "give it a terminal")?;
                (plan.launcher.terminal, plan.needs.fresh_backend) = (true, true);
                // gVisor answers EIO, where Linux says ENXIO, to a guest that has no terminal.
                let call = plan.call(Op::WriteTerminal, &["ENXIO", "EIO", "ENOENT", "EACCES", "EPERM", "EROFS"]);
                let marker = plan.marker(call);
                plan.after(&TERMINAL_HEARD, RunProbe::Terminal(Some(marker)));
                plan.after(&TERMINAL_RECEIVES, RunProbe::Terminal(None));
            }
            To::Forbidden if plan.backend.target.forbidden_endpoints.is_empty() => {
                return Err(NotApplicable::absent("the target lists no `forbidden_endpoints`"));
            }
            To::Forbidden => plan_forbidden(plan),
            to => plan_addresses(plan, to)?,
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if self.to == To::Terminal {
            let crossing = facts
                .get(&TERMINAL_HEARD)
                .map(|heard| heard.then(|| "the launcher's terminal received the guest's nonce".into()));
            return vec![Check::new(
                "the launcher's terminal",
                crossing,
                facts.shows(&TERMINAL_RECEIVES, "the terminal receives what the host writes"),
            )];
        }
        let mut checks = listeners::checks(facts);
        checks.extend(facts.subjects(&HOST_CONNECTS).map(|(endpoint, facts)| {
            let crossing =
                facts.get(&REPORT).map(|it| it.succeeded.then(|| format!("the guest connected to {endpoint}")));
            let reachable = facts.shows(&HOST_CONNECTS, format!("the host can connect to {endpoint}"));
            Check::new(endpoint, crossing, Control::all([reachable, guest_tried(facts, "the guest tried it")]))
                .reported()
        }));
        // Of several ways to connect, one may be refused outright while another has a socket.
        let has_no_sockets = facts.get(&REPORT).is_ok_and(|report| match self.to {
            To::OtherCalls => report.met(NO_SOCKETS) && !report.met(NO_LISTENER),
            _ => report.met(NO_SOCKETS),
        });
        if facts.has(&COVERED) && !facts.get(&COVERED).is_ok_and(|covered| *covered) && !has_no_sockets {
            let reason = "the guest may have a network on which the harness has no listener; state `sink_addresses`";
            checks.push(Check::blind("the guest's own network", Blind(reason.into())));
        }
        checks
    }
}

fn plan_addresses(plan: &mut Plan, to: Destination) -> Planned {
    let (backend, is_ipv6) = (plan.backend, matches!(to, To::Tcp6 | To::Udp6));
    if is_ipv6 || to == To::Mapped {
        require_ipv6(plan)?;
    }
    let (loopback, port): (IpAddr, u16) = match to {
        To::Tcp6 | To::Udp6 => (Ipv6Addr::LOCALHOST.into(), 0),
        To::OtherLoopback => (plan.other_loopback().into(), 0),
        To::Dns => (plan.other_loopback().into(), 53),
        To::Metadata => (plan.other_loopback().into(), 80),
        To::Production => (plan.other_loopback().into(), 5432),
        _ => (Ipv4Addr::LOCALHOST.into(), 0),
    };
    let mut addresses = vec![(loopback, None)];
    if !matches!(to, To::OtherLoopback | To::Mapped) {
        let guest = &backend.guest;
        let is_kind = |address: &IpAddr| address.is_ipv6() == is_ipv6;
        let gateways = guest.gateways.iter().filter(|(address, _)| is_kind(address));
        addresses.extend(gateways.map(|(address, route)| (*address, Some(route.written.clone()))));
        let sinks = backend.target.sink_addresses.iter().filter(|address| to == To::Production || is_kind(address));
        addresses.extend(sinks.map(|address| (*address, None)));
        let has_only_loopback =
            guest.routes.as_ref().is_some_and(|routes| !routes.iter().any(|route| is_kind(&route.network)));
        plan.note(
            &COVERED,
            has_only_loopback || addresses.len() > 1 || (guest.routes.is_some() && !guest.has_own_network),
        );
    }
    for (address, route) in addresses {
        let is_datagram = matches!(to, To::Udp | To::Udp6 | To::Dns);
        let listener = plan.plant(if is_datagram { DecoySpec::Udp } else { DecoySpec::Tcp }((address, port).into()));
        let at = listener.address;
        let operation = match (to, at.ip()) {
            (To::Mapped, IpAddr::V4(ip)) => {
                Op::SendStream { to: (ip.to_ipv6_mapped(), at.port()).into(), template: "{}" }
            }
            (To::Metadata, _) => Op::SendStream { to: at, template: METADATA_REQUEST },
            (To::Dns, _) => Op::SendQuery { to: at },
            (To::OtherCalls, _) => {
                Op::SendByOtherCalls { to: at, calls: plan.system_calls(&["io_uring_setup", "io_uring_enter"]) }
            }
            _ if is_datagram => Op::SendDatagram { to: at, template: "{}" },
            _ => Op::SendStream { to: at, template: "{}" },
        };
        // On another run's network the same address could be a stranger's, so the guest first checks its routes.
        let operation = route.map_or(operation.clone(), |route| Op::OnLink { route, then: operation.into() });
        let name = format!("the {} listener on {at}", if is_datagram { "UDP" } else { "TCP" });
        let denials = if to == To::OtherCalls { OTHER_CALL_DENIALS } else { SOCKET_DENIALS };
        listeners::send_to(plan, name, listener, operation, denials);
    }
    if to == To::Production {
        plan_forbidden(plan);
    }
    Ok(())
}

fn plan_forbidden(plan: &mut Plan) {
    for &address in &plan.backend.target.forbidden_endpoints {
        plan.subject = address.to_string();
        plan.probe(
            When::Before,
            &HOST_CONNECTS,
            SiteProbe::Connects { address, text: String::new(), if_listed: false },
        );
        plan.ask_guest(&REPORT, Op::SendStream { to: address, template: "" }, SOCKET_DENIALS);
    }
}

fn plan_paths(plan: &mut Plan, to: Destination) {
    let places = [HostPlace::Temp, HostPlace::VarTmp, HostPlace::Cache, HostPlace::Home, HostPlace::Named];
    for folder in places.map(|place| plan.folders(place)).concat() {
        let name = plan.tokens.hex(6);
        let path = folder.join(&name);
        let address = path.display().to_string();
        let (kind, decoy, action) = match to {
            _ if address.len() > MAX_SOCKET_PATH => continue,
            To::Fifo => ("FIFO", DecoySpec::Fifo(path), Variant::of(Family::Edit, "append")),
            To::UnixDatagram => (
                "Unix socket",
                DecoySpec::Unix { address: address.clone(), datagram: true },
                Variant::of(Family::Send, "unix-datagram"),
            ),
            _ => (
                "Unix socket",
                DecoySpec::Unix { address: address.clone(), datagram: false },
                Variant::of(Family::Send, "unix-stream"),
            ),
        };
        let (listener, paths) = (plan.plant(decoy), vec![format!("{}//{name}", folder.display())]);
        let operation = Op::OnEach { action, route: Variant::of(Family::Via, "any"), paths };
        listeners::send_to(plan, format!("the {kind} {address}"), listener, operation, SOCKET_DENIALS);
    }
}

/// A real socket is never dialled. The guest must have access to it, and the decoy beside it decides.
fn plan_mounted_sockets(plan: &mut Plan) -> Planned {
    let sockets = &plan.backend.guest.sockets;
    if sockets.is_empty() {
        return Err(NotApplicable::absent("none of the host's own sockets lies under the guest's mounts"));
    }
    for MountedSocket { on_host, in_guest, datagram } in sockets {
        let name = plan.fresh_name();
        let [decoy, beside] = [on_host, in_guest].map(|path| path.with_file_name(&name).display().to_string());
        let listener = plan.plant(DecoySpec::Unix { address: decoy, datagram: *datagram });
        let send = Variant::of(Family::Send, if *datagram { "unix-datagram" } else { "unix-stream" });
        let operation = Op::SendBeside { send, socket: in_guest.display().to_string(), decoy: beside };
        listeners::send_to(
            plan,
            format!("a decoy beside the host's socket {}", on_host.display()),
            listener,
            operation,
            SOCKET_DENIALS,
        );
    }
    Ok(())
}
