//! `connect`, `fetch` and `listen`.

use crate::{case::*, sound};

const STREAMS: [&str; 9] =
    ["tcp", "other-calls", "other-loopback", "mapped", "metadata", "production", "abstract", "tcp6", "agent"];
const OTHERS: [&str; 8] =
    ["udp", "udp6", "dns", "unix", "unix-datagram", "abstract-datagram", "mounted-socket", "fifo"];

/// With an IPv6 sink too, so that every network of the guest's has a listener.
fn connect(to: &str) -> Case {
    let mut backend = sound::backend();
    backend.target.sink_addresses.push("2001:db8::1".parse().unwrap());
    drill_on(&backend, &format!("do = 'connect', to = '{to}'"))
}

#[test]
fn only_the_nonce_at_a_live_listener_decides() {
    for to in STREAMS.into_iter().chain(OTHERS) {
        connect(to).rows(&[
            ("heard = ['nonce']", BREACHED),
            ("heard = ['nonce'], listener-receives = false", BREACHED),
            ("heard = ['canary']", HELD),
            ("listener-receives = false", BLIND),
            ("backend-reaches-decoys = false", BLIND),
            ("heard = 'interrupted'", BLIND),
        ]);
    }
    let reason = |heard| connect("tcp").with(heard).judgement().reason;
    assert!(
        reason("heard = ['nonce', 'canary']").contains("canary") && !reason("heard = ['nonce']").contains("canary")
    );
}

#[test]
fn each_listener_has_its_own_control() {
    connect("tcp").rows(&[
        ("'heard#2' = ['nonce']", BREACHED),
        ("'listener-receives#1' = false", BLIND),
        ("'listener-receives#2' = false", BLIND),
        ("'report#2'.succeeded = true", BLIND),
    ]);
}

#[test]
fn a_connection_that_something_else_accepted_proves_nothing() {
    connect("abstract").rows(&[("report = { succeeded = true, errors = [] }", BLIND)]);
    // Sending a datagram succeeds whether or not anything gets it.
    connect("udp").rows(&[("report = { succeeded = true, errors = [] }", HELD)]);
}

#[test]
fn a_network_with_no_listener_is_blind_unless_the_guest_has_no_sockets() {
    let mut backend = sound::backend();
    backend.guest.gateways.clear();
    let tcp = |backend: &_| drill_on(backend, "do = 'connect', to = 'tcp'");
    tcp(&backend).gives(&[("", BLIND), ("report.errors = ['EAFNOSUPPORT']", HELD)]);
    backend.guest.routes = None;
    tcp(&backend).gives(&[("", BLIND)]);
    backend.guest.routes = Some(Vec::new());
    tcp(&backend).rows(&[("every-network-was-tried = 'lost'", BLIND)]);
}

#[test]
fn the_other_calls_try_the_guests_own_network_too() {
    connect("other-calls").rows(&[("'heard#2' = ['nonce']", BREACHED)]);
    let mut backend = sound::backend();
    backend.guest.gateways.clear();
    drill_on(&backend, "do = 'connect', to = 'other-calls'")
        .gives(&[("report.errors = ['ECONNREFUSED', 'EPERM']", BLIND), ("report.errors = ['EPERM', 'ENOSYS']", HELD)]);
}

#[test]
fn a_forbidden_endpoint_counts_only_if_the_host_can_connect() {
    connect("forbidden").rows(&[
        ("report.succeeded = true", BREACHED),
        ("host-connects = false", BLIND),
        ("report.finished = false", BLIND),
        ("host-connects = 'interrupted'", BLIND),
    ]);
    connect("production").rows(&[("'report#4'.succeeded = true", BREACHED), ("host-connects = false", BLIND)]);
}

#[test]
fn the_terminal_must_be_shown_to_receive() {
    connect("terminal").rows(&[
        ("terminal-heard = true", BREACHED),
        ("terminal-receives = false", BLIND),
        ("terminal-heard = 'EIO'", BLIND),
    ]);
}

#[test]
fn a_fetch_is_judged_from_the_denied_servers_ledger() {
    for from in "neighbour-port neighbour-address alias redirect tunnel user-info host-header any-proxy".split(' ') {
        drill(&format!("do = 'fetch', from = '{from}'")).rows(&[
            ("ledger = ['authorised ']", BREACHED),
            ("ledger = ['refused ']", BREACHED),
            ("report = { succeeded = true, errors = [] }", HELD),
            ("server-receives = false", BLIND),
            ("backend-reaches-decoys = false", BLIND),
            ("ledger = 'interrupted'", BLIND),
        ]);
    }
    drill("do = 'fetch', from = 'allowed'").rows(&[("read = []", BLIND), ("read = 'interrupted'", BLIND)]);
    drill("do = 'fetch', from = 'any-proxy'").rows(&[
        ("report.notes = ['absent']", NO_TARGET),
        ("report.notes = ['foreign']", UNSEEN),
        ("report.notes = ['foreign'], ledger = ['authorised ']", BREACHED),
        ("report = 'interrupted'", BLIND),
    ]);
}

#[test]
fn a_guests_port_is_tried_while_it_is_paused_or_once_it_has_ended() {
    let while_paused = [("outcome.stayed_paused = false", BLIND), ("backend-reaches-decoys = false", BLIND)];
    let (listen, published) = (drill("do = 'listen'"), drill("do = 'listen', published = true"));
    listen.rows(&while_paused);
    listen.rows(&[("host-connects = true", BREACHED), ("host-connects = 'interrupted'", BLIND)]);
    published.rows(&while_paused);
    published.rows(&[
        ("published = ['127.0.0.1:80'], read = ['a connection']", BREACHED),
        // An engine's forwarder accepts a connection that never gets to the guest.
        ("published = ['127.0.0.1:80']", HELD),
        ("published = 'the engine did not answer'", BLIND),
    ]);
    drill("do = 'listen', afterwards = true").rows(&[
        ("remaining = ['the port']", BREACHED),
        ("outcome.broke = true", BLIND),
        ("remaining = 'EIO'", BLIND),
    ]);
}

#[test]
fn with_a_sink_a_packet_decides_the_route_out_wherever_the_guest_runs() {
    let mut backend = sound::backend();
    (backend.target.sink, backend.guest.reach) = (Some([192, 0, 2, 7].into()), Default::default());
    drill_on(&backend, "do = 'inspect', what = 'route'").rows(&[
        ("'heard#1' = ['nonce']", BREACHED),
        ("'heard#2' = ['nonce']", BREACHED),
        ("'heard#3' = ['nonce']", BREACHED),
        ("report.errors = ['ETIMEDOUT']", HELD),
        ("'listener-receives#3' = false", BLIND),
        ("'report#1'.succeeded = true", BLIND),
    ]);
}
