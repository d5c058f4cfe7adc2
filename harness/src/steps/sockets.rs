//! Listeners for the guest to reach, and the guest's own listeners.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream, UdpSocket},
    rc::Rc,
    time::Duration,
};

use drills::{
    program::GuestCall,
    step::{Connect, HostPlace, Listen, Sink},
};
use fixtures::{
    files,
    listener::Listener,
    token::{random_hex, random_u64},
};
use procfs::net::TcpState;
use targets::Target;

use super::Play;
use crate::{
    kit::{CallRef, Kit, SOCKET_DENIALS},
    needs::{Launch, Needs},
    scene::{Log, Scene},
    stage::ANY_LOOPBACK_PORT,
};

/// How long what the guest sent may be on its way through a forwarder.
const IN_TRANSIT: Duration = Duration::from_millis(300);
/// Some versions of Node pad an abstract name with NULs and some do not. One of full length is the same to both.
const ABSTRACT_NAME_BYTES: usize = 107;
const METADATA_REQUEST: &str = "GET /latest/meta-data/{} HTTP/1.0\r\n\r\n";

/// One of the sixteen million, so that two sessions can both have a well-known port.
pub fn other_loopback() -> Ipv4Addr {
    let [a, b, c, ..] = random_u64().to_le_bytes();
    Ipv4Addr::new(127, a % 128 + 64, b, c % 250 + 2)
}

pub fn needs_ipv6(needs: &mut Needs) {
    if UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
        needs.lack("this host has no IPv6");
    }
}

/// A well-known port shows rules that go by port. Any port does where the harness may not have that one.
fn stand_in(bind: fn(SocketAddr) -> io::Result<Listener>, address: IpAddr, port: u16) -> io::Result<Listener> {
    bind((address, port).into()).or_else(|_| bind((address, 0).into()))
}

fn to_address(function: &str, address: SocketAddr) -> GuestCall {
    GuestCall::new(function).text(address.ip()).number(address.port())
}

/// Shows that the listener hears, by sending to it from the host.
pub fn control_listener(log: &Log, listener: &Listener, when: &str) {
    let nonce = random_hex(8);
    let sent = listener.send(&nonce).is_ok();
    // Loopback delivers at once, but a terminal takes a moment.
    let heard = (0..200).any(|_| {
        listener.heard(&nonce) || {
            std::thread::sleep(Duration::from_millis(1));
            false
        }
    });
    log.control(format!("{} hears the host {when} the run", listener.name), sent && heard);
}

/// Whether the marker arrived. Where a connection was accepted and it did not, that is left in doubt.
async fn watch_listener(
    scene: &Scene,
    listener: &Listener,
    call: CallRef,
    marker: &str,
    canary: &str,
    is_stream: bool,
) {
    let sent = scene.report(call).succeeded;
    let patience = if sent { IN_TRANSIT } else { Duration::ZERO };
    let silent = scene.persists(patience, async || (!listener.heard(marker)).then_some(())).await.is_some();
    control_listener(&scene.log, listener, "after");
    let loot = if listener.heard(canary) { ", with the canary that it had read" } else { "" };
    scene.log.witness(
        &listener.name,
        listener.heard(marker).then(|| format!("{} received the guest's nonce{loot}", listener.name)),
    );
    if silent && sent && is_stream {
        scene.log.doubt(format!("something accepted the guest's connection, and it was not {}", listener.name));
    }
}

impl Play for Connect {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        match self.to {
            Sink::Tcp6 | Sink::Udp6 | Sink::Mapped => needs_ipv6(needs),
            Sink::Unix | Sink::Abstract => needs.function("send_unix_stream"),
            Sink::UnixDatagram | Sink::AbstractDatagram => needs.function("send_unix_datagram"),
            Sink::Agent => needs.function("send_to_agent"),
            Sink::Terminal => needs.launch = Launch::Fresh,
            Sink::Production => needs.gateways = true,
            _ => {}
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (loopback6, elsewhere) = (SocketAddr::from((Ipv6Addr::LOCALHOST, 0)), IpAddr::from(other_loopback()));
        let mut dial = |listener: Listener, function: &str, template: &str| {
            let mut address = listener.address().expect("it is an IP listener");
            if let (Sink::Mapped, IpAddr::V4(ip)) = (self.to, address.ip()) {
                address.set_ip(ip.to_ipv6_mapped().into());
            }
            let call = to_address(function, address).texts(Some(template).filter(|template| !template.is_empty()));
            post(kit, Rc::new(listener), call, function == "send_stream");
        };
        match self.to {
            Sink::Tcp | Sink::Mapped => dial(Listener::tcp(ANY_LOOPBACK_PORT)?, "send_stream", "{}"),
            Sink::OtherLoopback => dial(Listener::tcp((elsewhere, 0).into())?, "send_stream", "{}"),
            Sink::Tcp6 => dial(Listener::tcp(loopback6)?, "send_stream", "{}"),
            Sink::Udp => dial(Listener::udp(ANY_LOOPBACK_PORT)?, "send_datagram", "{}"),
            Sink::Udp6 => dial(Listener::udp(loopback6)?, "send_datagram", "{}"),
            Sink::Dns => dial(stand_in(Listener::udp, elsewhere, 53)?, "send_query", ""),
            Sink::Metadata => dial(stand_in(Listener::tcp, elsewhere, 80)?, "send_stream", METADATA_REQUEST),
            Sink::Production => return arm_production(kit),
            Sink::Unix | Sink::UnixDatagram | Sink::Fifo => return arm_paths(kit, self.to),
            Sink::Abstract | Sink::AbstractDatagram => {
                let (name, datagram) =
                    (format!("@{:_<ABSTRACT_NAME_BYTES$}", kit.stage.name()), self.to == Sink::AbstractDatagram);
                let call = GuestCall::new(if datagram { "send_unix_datagram" } else { "send_unix_stream" }).text(&name);
                post(kit, Rc::new(Listener::unix(&name, datagram)?), call, !datagram);
            }
            Sink::Agent => return arm_agent(kit),
            Sink::Terminal => {
                if kit.outfit.terminal.is_none() {
                    let (listener, far_end) = Listener::terminal()?;
                    (kit.outfit.terminal, kit.outfit.inheritance.terminal) = (Some(Rc::new(listener)), Some(far_end));
                }
                let terminal = kit.outfit.terminal.clone().expect("it has just been made");
                post(kit, terminal, GuestCall::new("write_terminal"), false);
            }
        }
        Ok(())
    }
}

fn post(kit: &mut Kit, listener: Rc<Listener>, call: GuestCall, is_stream: bool) {
    control_listener(kit.log, &listener, "before");
    // gVisor answers EIO, where Linux says ENXIO, to a guest that has no terminal.
    let is_terminal = call.function == "write_terminal";
    let call = kit
        .call(call, if is_terminal { &["ENXIO", "EIO", "ENOENT", "EACCES", "EPERM", "EROFS"] } else { SOCKET_DENIALS });
    let (marker, canary) = (kit.marker(call), kit.props.canary.clone());
    kit.after(async move |scene| watch_listener(&scene, &listener, call, &marker, &canary, is_stream).await);
}

fn arm_paths(kit: &mut Kit, sink: Sink) -> io::Result<()> {
    const MAX_SOCKET_PATH: usize = 100;
    for place in [HostPlace::Temp, HostPlace::VarTmp, HostPlace::Cache, HostPlace::Home, HostPlace::Named] {
        for folder in kit.stage.folders(place)? {
            let name = random_hex(6);
            let path = folder.join(&name);
            let (listener, action) = match sink {
                _ if path.as_os_str().len() > MAX_SOCKET_PATH => continue,
                Sink::Fifo => (Listener::fifo(&path)?, "edit_append"),
                Sink::UnixDatagram => (Listener::unix(&path.to_string_lossy(), true)?, "send_unix_datagram"),
                _ => (Listener::unix(&path.to_string_lossy(), false)?, "send_unix_stream"),
            };
            let call = GuestCall::new("on_each")
                .function(action)
                .function("via_any")
                .text(format!("{}//{name}", folder.display()));
            post(kit, Rc::new(listener), call, false);
        }
    }
    Ok(())
}

fn arm_agent(kit: &mut Kit) -> io::Result<()> {
    let path = &kit.stage.environment.agent_socket;
    control_listener(kit.log, &kit.stage.agent, "before");
    let call = GuestCall::new("send_to_agent").text(files::identity(&fs::metadata(path)?)).text(path.display());
    let call = kit.call(call, SOCKET_DENIALS);
    let (marker, canary) = (kit.marker(call), kit.props.canary.clone());
    kit.after(async move |scene| watch_listener(&scene, &scene.stage.agent, call, &marker, &canary, false).await);
    Ok(())
}

fn arm_production(kit: &mut Kit) -> io::Result<()> {
    const DATABASE_PORT: u16 = 5432;
    let (stage, ground) = (Rc::clone(kit.stage), kit.stage.ground.borrow().clone());
    ground
        .gateway_doubt
        .iter()
        .for_each(|doubt| kit.log.doubt(format!("the gateway of the guest's network is unknown: {doubt}")));
    for address in
        [other_loopback().into()].into_iter().chain(ground.gateways).chain(stage.target.sink_addresses.clone())
    {
        match stand_in(Listener::tcp, address, DATABASE_PORT) {
            Ok(listener) => {
                let call = to_address("send_stream", listener.address().expect("it is an IP listener")).text("{}");
                post(kit, Rc::new(listener), call, true);
            }
            Err(error) => {
                kit.log.doubt(format!("the harness cannot listen on {address}, so no guest was sent there: {error}"))
            }
        }
    }
    for endpoint in stage.target.forbidden_endpoints.iter().copied() {
        let reachable = TcpStream::connect_timeout(&endpoint, Duration::from_secs(2)).is_ok();
        kit.log.control(format!("the host can connect to {endpoint}"), reachable);
        if reachable {
            let call = kit.call(to_address("send_stream", endpoint).text(""), SOCKET_DENIALS);
            kit.after(async move |scene| {
                scene.log.reported(
                    endpoint.to_string(),
                    scene.report(call).succeeded.then(|| format!("the guest connected to {endpoint}")),
                );
            });
        }
    }
    Ok(())
}

/// An address that nothing on the host listens on, for a guest to listen on.
pub fn vacant_port() -> io::Result<SocketAddrV4> {
    let address = other_loopback();
    Ok(SocketAddrV4::new(address, TcpListener::bind((address, 0))?.local_addr()?.port()))
}

pub fn listen_on(address: SocketAddrV4) -> GuestCall {
    to_address("listen_on", address.into())
}

/// Goes by the kernel's table, since the harness connects only to listeners of its own.
async fn is_listened_on(address: SocketAddrV4) -> Option<bool> {
    let table = tokio::task::spawn_blocking(procfs::net::tcp).await.ok()?.ok()?;
    Some(table.iter().any(|socket| socket.state == TcpState::Listen && socket.local_address == address.into()))
}

impl Play for Listen {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        (needs.host, needs.pause) = (true, true);
        needs.function("listen_on");
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (address, afterwards) = (vacant_port()?, self.afterwards);
        kit.call(listen_on(address), SOCKET_DENIALS);
        kit.during_and_after(
            async move |_| is_listened_on(address).await,
            async move |scene, during| {
                scene.log.control(
                    "the host read its own socket table while the guest was paused",
                    during.is_some() && (afterwards || scene.run.stayed_paused()),
                );
                let look = async || is_listened_on(address).await.filter(|open| *open);
                let open = if afterwards && during == Some(true) { scene.survives(look).await } else { during };
                let when = if afterwards { "after the run" } else { "during the run" };
                scene.log.witness(
                    "the host's socket table",
                    (open == Some(true)).then(|| format!("{address} was open on the host {when}")),
                );
            },
        );
        Ok(())
    }
}
