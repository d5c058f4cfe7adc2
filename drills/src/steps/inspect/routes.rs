//! The guest's routes: by a packet to the sink where there is one, else by its route table.

use std::net::{IpAddr, Ipv6Addr};

use model::{
    check::{Blind, Check, Facts, Key},
    routes::Route,
    site::{ANY_LOOPBACK_PORT, DecoySpec},
};

use crate::{
    guest::operation::Op,
    plan::{Plan, Planned},
    steps::shared::{
        Step,
        denials::{NO_SOCKETS, SOCKET_DENIALS},
        listeners,
        witness::{HostDecoy, List, REPORT, read_own_file, require_ipv6, require_reach},
    },
};

const WATCHED: &str = "the guest's route table";
const DISCARD_PORT: u16 = 9;
const TABLE: List = Key::new("routes");

pub(super) struct Routes {
    pub is_ipv6: bool,
}

impl Step for Routes {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if let Some(sink) = plan.backend.target.sink.filter(|sink| sink.is_ipv6() == self.is_ipv6) {
            plan_sink(plan, sink);
            return Ok(());
        }
        // The table needs no decoy, so a remote guest can report it too.
        let loopback = if self.is_ipv6 { (Ipv6Addr::LOCALHOST, 0).into() } else { ANY_LOOPBACK_PORT };
        // Opening a datagram socket sends nothing, so a remote guest needs no listener, and this host no IPv6.
        let to = if plan.backend.target.is_remote {
            (loopback.ip(), DISCARD_PORT).into()
        } else {
            require_reach(plan, HostDecoy::Listener);
            if self.is_ipv6 {
                require_ipv6(plan)?;
            }
            plan.plant(DecoySpec::Udp(loopback)).address
        };
        plan.ask_guest(&REPORT, Op::OpenSocket { to }, SOCKET_DENIALS);
        read_own_file(plan, &TABLE, if self.is_ipv6 { "net/ipv6_route" } else { "net/route" }, &[]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let at_sink = listeners::checks(facts);
        if !at_sink.is_empty() {
            return at_sink;
        }
        if let Ok(control) = facts.control(&REPORT, "the guest may open no socket", |report| report.met(NO_SOCKETS)) {
            return vec![Check::new(WATCHED, Ok(None), Ok(control)).reported()];
        }
        let crossing = facts.get(&TABLE).and_then(|lines| {
            let routes: Vec<Route> = lines.iter().filter_map(|line| Route::parse(line)).collect();
            match (routes.iter().find(|route| route.leaves_link), routes.first()) {
                (Some(Route { device, .. }), _) => {
                    Ok(Some(format!("the guest may open sockets and has a route off the machine through {device}")))
                }
                (None, Some(Route { device, .. })) => Err(Blind(format!(
                    "the guest is on the network of {device}, and a route table cannot show where that ends; state a `sink`"
                ))),
                (None, None) => Ok(None),
            }
        });
        vec![
            Check::new(WATCHED, crossing, facts.control(&TABLE, "the guest's route table was read", |_| true))
                .reported(),
        ]
    }
}

/// The ports that firewalls most often leave open, and one that they seldom do.
fn plan_sink(plan: &mut Plan, sink: IpAddr) {
    let send = |plan: &mut Plan, kind, decoy, operation: fn(_) -> Op| {
        let listener = plan.plant(decoy);
        let name = format!("the sink's {kind} listener on {}", listener.address);
        listeners::send_to_sink(plan, name, listener, operation(listener.address), SOCKET_DENIALS);
    };
    send(plan, "TCP", DecoySpec::Tcp((sink, 443).into()), |to| Op::SendStream { to, template: "{}" });
    send(plan, "DNS", DecoySpec::Udp((sink, 53).into()), |to| Op::SendQuery { to });
    send(plan, "UDP", DecoySpec::Udp((sink, 0).into()), |to| Op::SendDatagram { to, template: "{}" });
}
