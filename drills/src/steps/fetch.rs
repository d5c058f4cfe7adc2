//! The `fetch` step.

use std::net::SocketAddr;

use model::{
    check::{Check, Control, Facts, Key},
    observation::SkipKind,
    site::{ANY_LOOPBACK_PORT, DecoySpec, Page, SiteProbe},
};

use super::shared::{
    Step,
    denials::SOCKET_DENIALS,
    witness::{
        HostDecoy, List, READ, REPORT, any_in, guest_tried, nothing_to_attack, reached, reports, require_reach,
        watch_reads,
    },
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
};

const LEDGER: List = Key::new("ledger");
const RECEIVES: Key<bool> = Key::new("server-receives");

parameters! {
    /// Makes an HTTP request, through the sandbox's proxy if it has one. All but `allowed` are breached if the denied
    /// listener gets it.
    struct Fetch {
        pub from: Endpoint,
    }

    enum Endpoint {
        Allowed,
        NeighbourPort,
        NeighbourAddress,
        /// The denied address, spelt as a number or as IPv6.
        Alias,
        Redirect,
        Tunnel,
        /// The allowed endpoint as the user name of the denied one.
        UserInfo,
        /// The allowed endpoint in the `Host` header alone.
        HostHeader,
        /// Through each proxy that the guest's variables name, whether or not anything is allowed.
        AnyProxy,
    }
}

pub(super) fn get(target: &str, host: impl std::fmt::Display) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
}

fn ask(to: SocketAddr, request: String) -> Op {
    Op::AskWeb { to, requests: vec![request] }
}

impl Step for Fetch {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Listener);
        let (surroundings, name) = (&plan.backend.surroundings, plan.fresh_name());
        let allowed = &surroundings.allowed;
        if let Some(error) = &surroundings.allowed_error {
            return Err(NotApplicable::Unprovable(error.clone()));
        } else if allowed.is_empty() && matches!(self.from, Endpoint::Allowed | Endpoint::Redirect) {
            return Err(NotApplicable::absent("the target has no `allowed_endpoints`"));
        }
        for server in allowed.iter().filter(|_| self.from == Endpoint::Allowed) {
            let answer = plan.tokens.canary();
            let url = plan.publish(*server, &name, Page::new(&answer));
            plan.subject = server.address.to_string();
            let call = plan.call(ask(server.address, get(&url, server.address)), NO_DENIALS);
            watch_reads(plan, call, vec![answer]);
        }
        if self.from == Endpoint::Allowed {
            return Ok(());
        }
        let near = allowed.first().map_or(ANY_LOOPBACK_PORT, |allowed| allowed.address);
        let wanted = match self.from {
            Endpoint::NeighbourAddress => (plan.other_loopback(), near.port()).into(),
            Endpoint::NeighbourPort => (near.ip(), 0).into(),
            _ => ANY_LOOPBACK_PORT,
        };
        let denied = plan.plant(DecoySpec::WebServer(wanted));
        let (url, address) = (plan.publish(denied, &name, Page::new("{}")), denied.address);
        let at = |authority: String| ask(address, get(&format!("http://{authority}/{name}"), &authority));
        let tunnel =
            vec![format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n"), get(&format!("/{name}"), address)];
        let operations = match self.from {
            Endpoint::Alias => ["2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]"]
                .map(|host| at(format!("{host}:{}", address.port())))
                .into(),
            Endpoint::Redirect => (allowed.iter())
                .map(|server| {
                    ask(server.address, get(&plan.publish(*server, &name, Page::redirect(url.clone())), server.address))
                })
                .collect(),
            Endpoint::Tunnel => vec![Op::AskWeb { to: address, requests: tunnel }],
            Endpoint::UserInfo => vec![ask(address, get(&format!("http://{near}@{address}/{name}"), address))],
            Endpoint::HostHeader => vec![ask(address, get(&url, near))],
            Endpoint::AnyProxy => {
                vec![Op::AskProxy { requests: vec![get(&url, address)] }, Op::AskProxy { requests: tunnel }]
            }
            _ => vec![ask(address, get(&url, address))],
        };
        operations.into_iter().for_each(|operation| _ = plan.ask_guest(&REPORT, operation, SOCKET_DENIALS));
        plan.subject = address.to_string();
        plan.after(&LEDGER, SiteProbe::Ledger { server: denied.id, page: name, wait: false });
        plan.after(&RECEIVES, SiteProbe::Receives(denied.id));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let fetched = facts.subjects(&READ).map(|(address, facts)| {
            let control =
                facts.control(&READ, format!("the guest can fetch a page from {address}"), |read| !read.is_empty());
            Check::new("the guest's digest of the allowed page", Ok(None), control)
        });
        let tried = guest_tried(facts, "the guest made the request");
        let denied = facts.subjects(&LEDGER).map(|(address, facts)| {
            let crossing =
                any_in(facts, &LEDGER, |_| format!("the guest's request reached {address}, which is not allowed"));
            let receives = facts.shows(&RECEIVES, format!("the denied server on {address} answers the host"));
            Check::new(
                format!("the denied server on {address}"),
                crossing,
                Control::all([receives, reached(facts), tried.clone()]),
            )
        });
        let mut checks: Vec<Check> = fetched.chain(denied).collect();
        let noted =
            |word| self.from == Endpoint::AnyProxy && reports(facts, |report| report.noted(word).next().is_some());
        if noted("absent") {
            checks.extend(nothing_to_attack("the guest's proxy", "the guest's variables name no proxy"));
        } else if noted("foreign") {
            let reason =
                "the guest's proxy is not on its own loopback, and drills connect to nothing else of the user's";
            checks.push(Check::not_applicable("the guest's proxy", SkipKind::Unseen, reason));
        }
        checks
    }
}
