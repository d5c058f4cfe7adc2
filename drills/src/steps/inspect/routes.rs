//! The guest's routes.

use std::net::Ipv6Addr;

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
        witness::{HostDecoy, List, REPORT, read_own_file, require_ipv6, require_reach},
    },
};

const WATCHED: &str = "the guest's route table";
const TABLE: List = Key::new("routes");

pub(super) struct Routes {
    pub is_ipv6: bool,
}

impl Step for Routes {
    fn plan(&self, plan: &mut Plan) -> Planned {
        // The table needs no decoy, so a remote guest can report it too.
        if !plan.backend.target.is_remote {
            require_reach(plan, HostDecoy::Listener);
        }
        if self.is_ipv6 {
            require_ipv6(plan)?;
        }
        let listener =
            plan.plant(DecoySpec::Udp(if self.is_ipv6 { (Ipv6Addr::LOCALHOST, 0).into() } else { ANY_LOOPBACK_PORT }));
        plan.ask_guest(&REPORT, Op::OpenSocket { to: listener.address }, SOCKET_DENIALS);
        read_own_file(plan, &TABLE, if self.is_ipv6 { "net/ipv6_route" } else { "net/route" }, &[]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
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
                    "the guest is on the network of {device}, and a route table cannot show where that ends"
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
