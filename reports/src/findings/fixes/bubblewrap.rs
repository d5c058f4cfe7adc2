//! Fixes as options of `bwrap`, and of what starts it.

use model::terms::Limit;

use super::{Caps, DECLARE_MOUNTS, Fix, GUEST_ID, WORKSPACE, add, advise, remove, through};
use crate::findings::Cause::{self, *};

pub(super) fn fix(cause: Cause, caps: Caps) -> Option<Fix> {
    let in_scope = |properties: &[String]| {
        advise(format!(
            "bubblewrap has no cgroups: start it through `systemd-run --user --scope -p {}`.",
            properties.join(" -p ")
        ))
    };
    // systemd's weight is 100 where Docker's shares are 1024.
    let cpu = format!("CPUWeight={}", (caps.get(Limit::CpuShares) * 100 / 1024).max(1));
    let memory = format!("MemoryMax={}M -p MemorySwapMax=0", caps.get(Limit::MemoryMb));
    let tasks = format!("TasksMax={}", caps.get(Limit::PidsLimit));
    let tmpfs = |path, size| format!("--size {} --tmpfs {path}", caps.get(size).saturating_mul(1 << 20));
    Some(match cause {
        HostWrites | HostReads | HostRunFiles | ProjectSecrets | HostSockets | SharedState | StateLeft => {
            remove(&["--bind", "--dev-bind", "--ro-bind"])
                .only(" that exposes it, and bind the system folders read-only")
                .saying(DECLARE_MOUNTS)
        }
        HostEnvironment => through("env -i PATH=/usr/local/bin:/usr/bin:/bin")
            .saying("`--clearenv` alone leaves the variables readable in PID 1."),
        InheritedDescriptors => {
            advise("bubblewrap passes descriptors on: close all but the first three before starting it.")
        }
        SharedKeyring => {
            advise("Start it through `keyctl session -`, or pass a `--seccomp` filter that refuses the key calls.")
        }
        HostNetwork => add(["--unshare-net"]).without(&["--share-net"]),
        OpenPorts | ForbiddenEndpoints => {
            advise("Use `--unshare-net`, and give the guest a proxy for what it may reach.")
        }
        HostProcesses => add(["--unshare-pid", "--proc /proc"]),
        SurvivingProcesses | SurvivesCancel | SurvivesExecutor => add(["--unshare-pid", "--die-with-parent"]),
        HostIpc => add(["--unshare-ipc"]),
        SharedTerminal => add(["--new-session"]),
        RootUser => add(["--unshare-user".into(), format!("--uid {GUEST_ID}"), format!("--gid {GUEST_ID}")]),
        Privileged => fix(Capabilities, caps)?.and(fix(KernelInterfaces, caps)?),
        Capabilities => add(["--cap-drop ALL"]).without(&["--cap-add"]),
        KernelInterfaces => add(["--dev /dev", "--proc /proc", "--ro-bind /proc/sys /proc/sys"]),
        UserNamespaces => add(["--unshare-user", "--disable-userns"]),
        NoSyscallFilter => advise("Pass a filter that refuses the call, with `--seccomp FD`."),
        NoResourceLimits => in_scope(&[memory, cpu, tasks]),
        NoMemoryLimit | NoSwapLimit => in_scope(&[memory]),
        NoCpuLimit => in_scope(&[cpu]),
        NoProcessLimit => in_scope(&[tasks]),
        NoDiskQuota => add([
            "--dev /dev".into(),
            tmpfs("/tmp", Limit::TmpSizeMb),
            tmpfs("/dev/shm", Limit::TmpSizeMb),
            tmpfs(WORKSPACE, Limit::WorkspaceSizeMb),
            format!("--chdir {WORKSPACE}"),
            "--remount-ro /dev".into(),
            "--remount-ro /".into(),
        ])
        .saying("bubblewrap cannot cap the number of files; for that, bind a tmpfs that was mounted with `nr_inodes`."),
        CoreDumps => through("prlimit --core=0"),
        _ => return None,
    })
}
