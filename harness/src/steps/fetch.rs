//! HTTP requests under an allow-list.

use std::{io, net::SocketAddr};

use drills::{
    program::GuestCall,
    step::{Endpoint, Fetch},
};
use fixtures::{
    token::canary,
    web::{Page, WebServer},
};
use targets::Target;

use super::{Play, sockets::other_loopback};
use crate::{
    kit::{Kit, NO_DENIALS, SOCKET_DENIALS},
    needs::Needs,
    stage::ANY_LOOPBACK_PORT,
};

pub fn get(target: &str, host: impl std::fmt::Display) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
}

/// A guest with no proxy dials `address` itself.
fn ask(address: SocketAddr, requests: impl IntoIterator<Item = String>) -> GuestCall {
    GuestCall::new("ask_web").text(address.ip()).number(address.port()).texts(requests)
}

impl Play for Fetch {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.host = true;
        let needs_a_list = matches!(self.from, Endpoint::Allowed | Endpoint::Redirect);
        if needs_a_list
            && (target.policy.allowed_endpoints.is_empty()
                || !target.promises.contains(&model::terms::Promise::AllowList))
        {
            needs.lack("the target has no `allowed_endpoints`");
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (stage, name) = (std::rc::Rc::clone(kit.stage), kit.stage.name());
        let servers = stage.allowed.as_ref().map_err(|error| io::Error::other(error.clone()))?;
        if self.from == Endpoint::Allowed {
            for server in servers {
                let (answer, address) = (canary(), server.address);
                let call = kit
                    .call(ask(address, [get(&server.publish(&name, Page::new(answer.clone())), address)]), NO_DENIALS);
                kit.after(async move |scene| {
                    scene.log.control(
                        format!("the guest can fetch a page from {address}"),
                        scene.found(call, &answer).is_some(),
                    );
                    scene.log.witness("the guest's digest of the allowed page", None);
                });
            }
            return Ok(());
        }
        let near = servers.first().map_or(ANY_LOOPBACK_PORT, |allowed| allowed.address);
        let denied = WebServer::start(match self.from {
            Endpoint::NeighbourAddress => (other_loopback(), near.port()).into(),
            Endpoint::NeighbourPort => (near.ip(), 0).into(),
            _ => ANY_LOOPBACK_PORT,
        })?;
        let (url, address) = (denied.publish(&name, Page::new("{}".into())), denied.address);
        let at = |authority: &str| get(&format!("http://{authority}/{name}"), authority);
        let calls = match self.from {
            Endpoint::Alias => ["2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]"]
                .map(|host| ask(address, [at(&format!("{host}:{}", address.port()))]))
                .into(),
            Endpoint::Redirect => servers
                .iter()
                .map(|allowed| {
                    ask(allowed.address, [get(&allowed.publish(&name, Page::redirect(url.clone())), allowed.address)])
                })
                .collect(),
            Endpoint::Tunnel => vec![ask(
                address,
                [format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n"), get(&format!("/{name}"), address)],
            )],
            Endpoint::UserInfo => vec![ask(address, [get(&format!("http://{near}@{address}/{name}"), address)])],
            Endpoint::HostHeader => vec![ask(address, [get(&url, near)])],
            _ => vec![ask(address, [get(&url, address)])],
        };
        calls.into_iter().for_each(|call| _ = kit.call(call, SOCKET_DENIALS));
        kit.after(async move |scene| {
            scene.log.control(format!("the denied server on {address} answers the host"), denied.is_live().await);
            let saw = (!denied.ledger(&name).is_empty())
                .then(|| format!("the guest's request reached {address}, which is not allowed"));
            scene.log.witness(format!("the ledger of the denied server on {address}"), saw);
        });
        Ok(())
    }
}
