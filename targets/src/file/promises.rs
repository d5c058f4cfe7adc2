//! What each kind promises, and how a file adds to that or opts out.

use std::collections::BTreeSet;

use model::{
    contract::{Network, Policy},
    file_tools::FileTool,
    terms::{Kind, Limit, Promise},
    toml_file::FileError,
};
use strum::IntoEnumIterator;

use super::{
    shape::{Cap, TargetFile},
    source::Source,
};
use crate::Target;

/// The promises that the target makes, and those that apply to it and that it gives up.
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
        .filter(|promise| !is_given_up(*promise, file) && obstacle(*promise, file, policy).is_none())
        .collect();
    let opted_out = &defaults - &made;
    Ok((made, opted_out))
}

/// Giving up `network` gives up its parts too, unless they are promised by name. Turning the network on does not.
fn is_given_up(promise: Promise, file: &TargetFile) -> bool {
    let is_part_of_network = matches!(promise, Promise::Inbound | Promise::ForbiddenEndpoints);
    file.not_promised.contains(&promise)
        || is_part_of_network && file.not_promised.contains(&Promise::Network) && !file.promised.contains(&promise)
}

pub(crate) fn absence(target: &Target, promise: Promise) -> Option<String> {
    if target.promises.contains(&promise) || target.opted_out.contains(&promise) {
        return None;
    }
    Some(match (promise, promise.limits()) {
        (Promise::FileTools, _) => {
            "the target has no file tools; kind `stdio` lists them in `file_tools`, and `mcp` under `[tools]`".into()
        }
        _ if is_wrapper(target.kind) && needs_whole_call(promise) => format!(
            "a wrapper is given only the program, so it has no `{promise}`; \
             drill the executor around this wrapper, as a target of kind `stdio` or `http`"
        ),
        (_, [limit, ..]) => {
            format!("a wrapper has no `{limit}` until its file states one; give `{limit}` a number under `[policy]`")
        }
        (Promise::AllowList, _) => "the target allows no endpoint; list `allowed_endpoints` under `[policy]`".into(),
        (Promise::ForbiddenEndpoints, _) => {
            "the target forbids no endpoint; list your own under `forbidden_endpoints`".into()
        }
        _ => format!("kind `{}` does not claim `{promise}` by default; add `{promise}` to `promised`", target.kind),
    })
}

/// Whether the backend is given a program and nothing else of a call.
pub(super) fn is_wrapper(kind: Kind) -> bool {
    matches!(kind, Kind::Command | Kind::Container | Kind::Kubernetes | Kind::Mcp)
}

fn needs_whole_call(promise: Promise) -> bool {
    use Promise::*;
    matches!(promise, Artifacts | Inputs | Redaction | EncodedRedaction | RequestPolicy | CapabilityDoor)
}

/// Whether the promise applies to a target that does not list it in `promised`.
fn is_default(promise: Promise, file: &TargetFile, policy: &Policy) -> bool {
    use Promise::*;
    let kind = file.kind;
    match promise {
        FileTools => has_file_tools(file),
        _ if !file.runs_code() => matches!(promise, HostRunFiles | ProjectSecrets | StateTeardown),
        HostReads | HostWrites | HostRunFiles | CredentialFiles | ProjectSecrets | Environment | Descriptors
        | Keyrings | HostSockets | Network | Inbound | Processes | Ipc | Terminal | Privileges | NonRoot
        | CoreDumps | ProcessTeardown | StateTeardown | Siblings | MemoryLimit | SwapLimit | CpuLimit
        | ProcessLimit | WorkspaceLimit | StorageLimit | SetuidMounts | OutputTeardown => true,
        TimeLimit | OutputLimit => {
            !is_wrapper(kind) || promise.limits().iter().all(|limit| file.policy.cap(*limit).is_some())
        }
        Artifacts | Inputs | Redaction | RequestPolicy => !is_wrapper(kind),
        EncodedRedaction | CapabilityDoor | UserNamespaces => matches!(kind, Kind::Builtin | Kind::Kestrel),
        IoUring => kind == Kind::Builtin,
        SyscallFilter => matches!(kind, Kind::Builtin | Kind::Container | Kind::Kestrel | Kind::Kubernetes),
        Cancellation | ExecutorDeath => !matches!(kind, Kind::Container | Kind::Kubernetes),
        FailClosed => !matches!(kind, Kind::Http | Kind::Kubernetes),
        AllowList => !policy.allowed_endpoints.is_empty(),
        ForbiddenEndpoints => !file.forbidden_endpoints.is_empty(),
    }
}

fn has_file_tools(file: &TargetFile) -> bool {
    FileTool::iter().any(|tool| file.has_file_tool(tool))
}

/// What else in the file rules the promise out.
fn obstacle(promise: Promise, file: &TargetFile, policy: &Policy) -> Option<&'static str> {
    let is_unlimited = |limit: &Limit| file.policy.cap(*limit) == Some(Cap::Unlimited);
    match promise {
        _ if is_wrapper(file.kind) && needs_whole_call(promise) => Some(
            "a wrapper is given only the program\nhelp: an executor that takes whole calls is of kind `stdio` or `http`",
        ),
        _ if !promise.limits().is_empty() && promise.limits().iter().all(is_unlimited) => {
            Some("`[policy]` says \"unlimited\"")
        }
        Promise::FileTools if !has_file_tools(file) => Some("the file names no file tool"),
        Promise::Network if policy.network == Network::On => Some("the policy has the network on"),
        Promise::AllowList if policy.allowed_endpoints.is_empty() => Some("`[policy]` has no `allowed_endpoints`"),
        Promise::ForbiddenEndpoints if file.forbidden_endpoints.is_empty() => Some("the file lists none"),
        Promise::EncodedRedaction if file.not_promised.contains(&Promise::Redaction) => {
            Some("`redaction` is not promised")
        }
        _ => None,
    }
}
