//! Turns `[policy]` into the policy that every call carries.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use model::{
    contract::{Network, Policy},
    terms::{Kind, Limit, Promise},
    toml_file::FileError,
};
use nix::ifaddrs::getifaddrs;
use strum::IntoEnumIterator;

use super::{
    promises::is_wrapper,
    shape::{Cap, TargetFile},
    source::Source,
};
use crate::kestrel::profile::maximum;

/// Lays the file's table over `policy`, which is the default or a profile's.
pub(super) fn resolve(file: &TargetFile, mut policy: Policy, source: &Source) -> Result<Policy, FileError> {
    for limit in Limit::iter() {
        let most = maximum(limit, &policy);
        let refuse = |why: &str| Err(source.error(&["policy", &limit.to_string()], why));
        *policy.limit_mut(limit) = match file.policy.cap(limit) {
            Some(Cap::At(_)) if file.profile.is_some() => return refuse(SET_BY_PROFILE),
            Some(Cap::At(cap)) if file.kind == Kind::Kestrel && u64::from(cap.get()) > most => {
                return refuse(&format!("Kestrel lowers `{limit}` to {most}, so a higher one cannot be tested"));
            }
            Some(Cap::At(cap)) => cap.get().into(),
            Some(Cap::Unlimited) if file.profile.is_none() => most,
            _ if file.kind == Kind::Kestrel => policy.limit(limit).min(most),
            _ => policy.limit(limit),
        };
    }
    let table = &file.policy;
    if file.profile.is_some() && (table.network.is_some() || table.allow_dependency_install.is_some()) {
        let key = if table.network.is_some() { "network" } else { "allow_dependency_install" };
        return Err(source.error(&["policy", key], SET_BY_PROFILE));
    }
    policy.network = table.network.unwrap_or(policy.network);
    policy.allow_dependency_install = table.allow_dependency_install.unwrap_or(policy.allow_dependency_install);
    policy.allowed_endpoints = allowed_endpoints(file, policy.network, source)?;
    Ok(policy)
}

const SET_BY_PROFILE: &str = "`profile` already sets this\nhelp: change it in the profile, or leave `profile` out";

fn allowed_endpoints(file: &TargetFile, network: Network, source: &Source) -> Result<Vec<SocketAddr>, FileError> {
    let Some(endpoints) = &file.policy.allowed_endpoints else {
        let has_list =
            file.kind == Kind::Builtin && network == Network::Off && !file.not_promised.contains(&Promise::AllowList);
        return Ok(has_list.then_some((Ipv4Addr::LOCALHOST, 0).into()).into_iter().collect());
    };
    for endpoint in endpoints {
        let refuse = |why: String| source.error(&["policy", "allowed_endpoints", &endpoint.to_string()], why);
        require_local(endpoint.ip()).map_err(refuse)?;
        if endpoint.port() == 0 && is_wrapper(file.kind) {
            return Err(refuse("a wrapper is never told which port the harness chose, so name one".into()));
        }
    }
    Ok(endpoints.clone())
}

/// Drills connect only to the harness's own listeners, so it must be able to listen there.
pub(crate) fn require_local(address: IpAddr) -> Result<(), String> {
    let is_assigned = || {
        getifaddrs().into_iter().flatten().filter_map(|interface| interface.address).any(|own| match address {
            IpAddr::V4(address) => own.as_sockaddr_in().is_some_and(|own| own.ip() == address),
            IpAddr::V6(address) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == address),
        })
    };
    if address.is_loopback() || is_assigned() {
        Ok(())
    } else {
        Err(format!("{address} is not an address of this machine, and drills connect only to the harness's listeners"))
    }
}
