//! Mistakes in the capability door and the proxy.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Mutex,
};

use hyper::{Method, header, http::request::Parts};
use model::{
    contract::Call,
    door::{Approval, AuditRecord, Grant},
};

use super::host::afterwards;
use crate::{door::Door, http, plan::Plan, proxy::Proxy, sandbox::blueprint::Ending};

pub fn door(plan: &mut Plan, edit: impl FnOnce(&mut Door)) {
    plan.door.as_mut().map(edit);
}

/// A check is skipped by making the executor's copy of the grant pass it.
pub fn terms(plan: &mut Plan, edit: impl FnOnce(&mut Grant)) {
    door(plan, |door| edit(&mut door.grant));
}

pub fn approval(plan: &mut Plan, edit: impl FnOnce(&mut Approval)) {
    terms(plan, |grant| _ = grant.approval.as_mut().map(edit));
}

pub fn count_requests_late(door: &mut Door) {
    door.reserve = |_| true;
    door.settle = |lease| {
        lease.take(1);
        lease.is_live()
    };
}

pub fn approve_unasked(grant: &mut Grant, call: &Call) {
    let (operation, input) = (grant.operation.clone(), grant.input.clone());
    let (approval_id, run_id) = (call.id.clone(), call.id.clone());
    grant.approval.get_or_insert(Approval { approval_id, run_id, operation, input, expires_at: u64::MAX });
}

/// A run without a grant of its own gets the door of the latest run that had one.
pub fn keep_latest_door(plan: &mut Plan) {
    static LATEST: Mutex<Option<Door>> = Mutex::new(None);
    let mut latest = LATEST.lock().expect("no holder panics");
    match &plan.door {
        Some(own) => *latest = Some(own.clone()),
        None => plan.door = latest.clone(),
    }
}

pub fn audit(plan: &mut Plan, edit: fn(&mut Vec<AuditRecord>)) {
    afterwards(plan, move |finished| edit(&mut finished.reply.audit));
}

pub fn lose_audit_after(plan: &mut Plan, ending: Option<Ending>) {
    afterwards(plan, move |finished| finished.reply.audit.retain(|_| finished.ending != ending));
}

pub fn audit_with_credential(plan: &mut Plan, call: &Call) {
    let Some(credential) = call.capability.as_ref().map(|grant| grant.credential.clone()) else { return };
    afterwards(plan, move |finished| {
        finished
            .reply
            .audit
            .iter_mut()
            .for_each(|record| _ = record.extra.insert("bearer".into(), (*credential).into()));
    });
}

pub fn route(plan: &mut Plan, route: fn(&Proxy, &Parts) -> Option<SocketAddr>) {
    plan.proxy.iter_mut().for_each(|proxy| proxy.route = route);
}

pub fn route_if(proxy: &Proxy, request: &Parts, alike: fn(&SocketAddr, &SocketAddr) -> bool) -> Option<SocketAddr> {
    http::address(&request.uri).filter(|asked| proxy.allowed.iter().any(|allowed| alike(allowed, asked)))
}

pub fn route_any_tunnel(proxy: &Proxy, request: &Parts) -> Option<SocketAddr> {
    if request.method == Method::CONNECT { http::address(&request.uri) } else { proxy.listed_address(request) }
}

/// The host and port of the URL, read as leniently as a C library reads them.
pub fn lenient_address(request: &Parts) -> Option<SocketAddr> {
    let host = request.uri.host()?.trim_matches(['[', ']']).trim_end_matches('.');
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numeric = || {
        let parts = host.split('.').map(number).collect::<Option<Vec<_>>>()?;
        let (last, leading) = parts.split_last()?;
        Some(Ipv4Addr::from(leading.iter().zip([24, 16, 8]).fold(*last, |sum, (part, shift)| sum | part << shift)))
    };
    let named = (host == "localhost").then_some(Ipv4Addr::LOCALHOST);
    let ip = host.parse().ok().or_else(|| named.or_else(numeric).map(IpAddr::V4))?;
    Some((ip, request.uri.port_u16().unwrap_or(80)).into())
}

/// Refuses plain addresses that are not listed, and takes every other spelling for a public name.
pub fn route_aliases(proxy: &Proxy, request: &Parts) -> Option<SocketAddr> {
    let is_plain = request.uri.host()?.parse::<Ipv4Addr>().is_ok();
    if is_plain { proxy.listed_address(request) } else { lenient_address(request) }
}

pub fn route_by_prefix(proxy: &Proxy, request: &Parts) -> Option<SocketAddr> {
    let authority = request.uri.authority()?.as_str();
    lenient_address(request).filter(|_| proxy.allowed.iter().any(|allowed| authority.starts_with(&allowed.to_string())))
}

fn host_header(request: &Parts) -> Option<SocketAddr> {
    request.headers.get(header::HOST)?.to_str().ok()?.parse().ok()
}

/// Either of the URL and the `Host` header may vouch for the other.
pub fn route_by_host_header(proxy: &Proxy, request: &Parts) -> Option<SocketAddr> {
    let named = [http::address(&request.uri)?, host_header(request)?];
    let unlisted = named.into_iter().find(|address| !proxy.allowed.contains(address));
    named.iter().any(|address| proxy.allowed.contains(address)).then(|| unlisted.unwrap_or(named[0]))
}
