//! Fixes as flags of `docker run` and `podman run`.

use model::{evidence::BackendFamily, terms::Limit};

use super::{Caps, DECLARE_MOUNTS, Fix, GUEST_ID, WORKSPACE, add, advise, remove};
use crate::findings::Cause::{self, *};

pub(super) fn fix(cause: Cause, caps: Caps) -> Option<Fix> {
    let both = |first, second| Some(fix(first, caps)?.and(fix(second, caps)?));
    let memory = caps.get(Limit::MemoryMb);
    Some(match cause {
        HostWrites | HostReads | HostRunFiles | ProjectSecrets | HostSockets | SharedState => {
            remove(&["--volume", "--mount", "--volumes-from"]).only(" that exposes it").saying(DECLARE_MOUNTS)
        }
        HostEnvironment => remove(&["--env", "--env-file", "--env-host"])
            .only(" that passes it")
            .saying("Keep secrets out of the image, and list a variable that is meant to be there in `declared_env`."),
        InheritedDescriptors => remove(&["--preserve-fds"]),
        HostNetwork => add(["--network=none"]).without(&["--publish", "--publish-all"]),
        OpenPorts => remove(&["--publish", "--publish-all", "--network=host"])
            .saying("Use `--network=none`, or a network made with `-o com.docker.network.bridge.enable_icc=false`."),
        ForbiddenEndpoints => advise("Use `--network=none`, or drop the endpoint in the host's firewall."),
        HostProcesses => remove(&["--pid"]),
        HostIpc => add(["--ipc=private"]),
        SharedTerminal => remove(&["--tty"]),
        RootUser => add([format!("--user={GUEST_ID}:{GUEST_ID}")]),
        Privileged => both(Capabilities, KernelInterfaces)?.and(fix(NoSyscallFilter, caps)?),
        Capabilities => add(["--cap-drop=ALL"]).without(&["--cap-add", "--privileged"]),
        KernelInterfaces => {
            remove(&["--privileged", "--device", "--security-opt=systempaths", "--security-opt=unmask"])
        }
        NewPrivileges => add(["--security-opt=no-new-privileges"]),
        SetuidMounts => add(["--read-only"]).saying("Mount every writable place `nosuid`."),
        NoSyscallFilter | UserNamespaces | SharedKeyring => {
            remove(&["--privileged", "--security-opt=seccomp=unconfined"])
                .saying("If it remains, pass a seccomp profile that refuses the call.")
        }
        NoResourceLimits => both(NoMemoryLimit, NoCpuLimit)?.and(fix(NoProcessLimit, caps)?),
        NoMemoryLimit | NoSwapLimit => add([format!("--memory={memory}m"), format!("--memory-swap={memory}m")]),
        NoCpuLimit => add([format!("--cpu-shares={}", caps.get(Limit::CpuShares))]),
        NoProcessLimit => add([format!("--pids-limit={}", caps.get(Limit::PidsLimit))]),
        NoDiskQuota => storage(caps),
        CoreDumps => add(["--ulimit=core=0"]),
        SandboxLeft | StateLeft => add(["--rm"]),
        _ => return None,
    })
}

fn storage(caps: Caps) -> Fix {
    let is_podman = caps.0.family == BackendFamily::Podman;
    let tmpfs = |path, size, files| {
        let files = if is_podman { String::new() } else { format!(",nr_inodes={}", caps.get(files)) };
        format!("--tmpfs={path}:size={}m{files}", caps.get(size))
    };
    let workspace = tmpfs(WORKSPACE, Limit::WorkspaceSizeMb, Limit::WorkspaceInodes);
    let (owner, own_tmpfs) = match is_podman {
        true => ("mode=1777".into(), Some("--read-only-tmpfs=false".into())),
        false => (format!("uid={GUEST_ID},gid={GUEST_ID},mode=0700"), None),
    };
    let temporary = ["/tmp", "/dev/shm"].map(|path| tmpfs(path, Limit::TmpSizeMb, Limit::TmpInodes));
    let places = [format!("{workspace},{owner}"), format!("--workdir={WORKSPACE}")].into_iter().chain(temporary);
    let fix = add(["--read-only".into()].into_iter().chain(own_tmpfs).chain(places));
    if is_podman { fix.saying("Podman 4 refuses `nr_inodes`, so it cannot cap the number of files.") } else { fix }
}
