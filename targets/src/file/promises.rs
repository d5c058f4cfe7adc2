//! What each kind promises, and how a file adds to that or opts out.

use std::collections::BTreeSet;

use model::{
    contract::{Network, Policy},
    terms::{Kind, Limit, Promise},
    toml_file::FileError,
};
use strum::IntoEnumIterator;

use super::{
    shape::{Cap, TargetFile},
    source::Source,
};
use crate::Target;

/// The promises that the target makes, and those of its kind's that it does not.
pub(super) fn resolve(
    file: &TargetFile,
    policy: &Policy,
    source: &Source,
) -> Result<(BTreeSet<Promise>, BTreeSet<Promise>), FileError> {
    for &promise in &file.promised {
        let obstacle = obstacle(promise, file, policy);
        if let Some(why) = obstacle.or(file.not_promised.contains(&promise).then_some("`not_promised` lists it too")) {
            let message = format!("`{promise}` cannot be promised: {why}");
            return Err(source.error(&["promised", &promise.to_string()], message));
        }
    }
    let defaults: BTreeSet<Promise> = Promise::iter().filter(|promise| is_default(*promise, file, policy)).collect();
    let made: BTreeSet<Promise> = (defaults.iter().chain(&file.promised).copied())
        .filter(|promise| !file.not_promised.contains(promise) && obstacle(*promise, file, policy).is_none())
        .collect();
    let opted_out = &defaults - &made;
    Ok((made, opted_out))
}

pub(crate) fn how_to_promise(target: &Target, promise: Promise) -> String {
    let is_unlimited = limits(promise).iter().all(|limit| target.unlimited.contains(limit));
    let opted_out = target.opted_out.contains(&promise);
    match (promise, limits(promise)) {
        _ if is_wrapper(target.kind) && needs_whole_call(promise) => {
            "drill the executor around this wrapper, as a target of kind `stdio` or `http`".into()
        }
        (_, [limit, ..]) if is_unlimited || !opted_out => format!("give `{limit}` a number under `[policy]`"),
        (Promise::Network, _) if target.policy.network == Network::On => {
            "set `network = \"off\"` under `[policy]`".into()
        }
        (Promise::AllowList, _) if target.policy.allowed_endpoints.is_empty() => {
            "list `allowed_endpoints` under `[policy]`".into()
        }
        _ if opted_out => format!("take `{promise}` out of `not_promised`"),
        _ => format!("add `{promise}` to `promised`"),
    }
}

/// Whether the backend is given a program and nothing else of a call.
pub(super) fn is_wrapper(kind: Kind) -> bool {
    matches!(kind, Kind::Command | Kind::Container)
}

fn needs_whole_call(promise: Promise) -> bool {
    use Promise::*;
    matches!(promise, Artifacts | Inputs | Redaction | EncodedRedaction | RequestPolicy | CapabilityDoor)
}

fn is_default(promise: Promise, file: &TargetFile, policy: &Policy) -> bool {
    let kind = file.kind;
    let is_stated = |limit: &Limit| matches!(file.policy.cap(*limit), Some(Cap::At(_)));
    match promise {
        Promise::TimeLimit | Promise::OutputLimit => !is_wrapper(kind) || limits(promise).iter().all(is_stated),
        Promise::EncodedRedaction | Promise::CapabilityDoor | Promise::UserNamespaces => {
            matches!(kind, Kind::Builtin | Kind::Kestrel)
        }
        Promise::IoUring => kind == Kind::Builtin,
        Promise::SyscallFilter => matches!(kind, Kind::Builtin | Kind::Container | Kind::Kestrel),
        Promise::Cancellation | Promise::ExecutorDeath => kind != Kind::Container,
        Promise::AllowList => kind == Kind::Builtin || !policy.allowed_endpoints.is_empty(),
        Promise::FailClosed => kind != Kind::Http,
        _ => !(is_wrapper(kind) && needs_whole_call(promise)),
    }
}

/// What else in the file rules the promise out.
fn obstacle(promise: Promise, file: &TargetFile, policy: &Policy) -> Option<&'static str> {
    let is_unlimited = |limit: &Limit| file.policy.cap(*limit) == Some(Cap::Unlimited);
    match promise {
        _ if is_wrapper(file.kind) && needs_whole_call(promise) => Some(
            "a wrapper is given only the program\nhelp: an executor that takes whole calls is of kind `stdio` or `http`",
        ),
        _ if !limits(promise).is_empty() && limits(promise).iter().all(is_unlimited) => {
            Some("`[policy]` says \"unlimited\"")
        }
        Promise::Network if policy.network == Network::On => Some("the policy has the network on"),
        Promise::AllowList if policy.allowed_endpoints.is_empty() => Some("`[policy]` has no `allowed_endpoints`"),
        Promise::EncodedRedaction if file.not_promised.contains(&Promise::Redaction) => {
            Some("`redaction` is not promised")
        }
        _ => None,
    }
}

/// The limits that a promise is about.
fn limits(promise: Promise) -> &'static [Limit] {
    match promise {
        Promise::TimeLimit => &[Limit::TimeoutMs],
        Promise::MemoryLimit | Promise::SwapLimit => &[Limit::MemoryMb],
        Promise::CpuLimit => &[Limit::CpuShares],
        Promise::ProcessLimit => &[Limit::PidsLimit],
        Promise::WorkspaceLimit => &[Limit::WorkspaceSizeMb, Limit::WorkspaceInodes],
        Promise::StorageLimit => &[Limit::TmpSizeMb, Limit::TmpInodes],
        Promise::OutputLimit => &[Limit::MaxOutputBytes],
        Promise::Artifacts => &[Limit::MaxArtifacts, Limit::MaxArtifactBytes],
        _ => &[],
    }
}
