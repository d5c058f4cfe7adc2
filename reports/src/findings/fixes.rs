//! The change that ends each cause, in one backend's own terms. Reports word it, and `harden` applies it.

use std::fmt;

use model::{
    contract::Policy,
    evidence::{BackendFamily, TargetRecord},
    terms::Limit,
};

use super::Cause::{self, *};
use crate::text;

/// The user that fixes run the guest as.
pub const GUEST_ID: &str = "65532";
/// Where fixes put the guest's workspace.
pub const WORKSPACE: &str = "/workspace";

const DECLARE_MOUNTS: &str = "Keep a mount that is meant to be there by listing it in `declared_mounts`.";

/// Edits to a command line, and what is left to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fix {
    /// Options to add, as they would be typed. Each replaces any that sets the same thing.
    pub add: Vec<String>,
    /// Options to remove: a name, or a name with the start of its value.
    pub remove: Vec<&'static str>,
    /// Which of those, where it is not all of them.
    which: &'static str,
    /// A command to start the backend through.
    pub through: Option<&'static str>,
    pub advice: Option<String>,
}

/// `None` where nothing is known beyond the drills' own remedies.
pub fn of(cause: Cause, target: &TargetRecord) -> Option<Fix> {
    let caps = Caps(target);
    match target.family {
        BackendFamily::Docker | BackendFamily::Podman => container(cause, caps),
        BackendFamily::Bubblewrap => bubblewrap(cause, caps),
        BackendFamily::Kestrel => kestrel(cause, caps),
        BackendFamily::Other => None,
    }
}

#[derive(Clone, Copy)]
struct Caps<'a>(&'a TargetRecord);

impl Caps<'_> {
    /// The target's own number, or the default where it is unlimited.
    fn get(self, limit: Limit) -> u64 {
        self.0.policy.limits.get(&limit).copied().flatten().unwrap_or_else(|| Policy::default().limit(limit))
    }
}

fn add(options: impl IntoIterator<Item = impl Into<String>>) -> Fix {
    Fix { add: options.into_iter().map(Into::into).collect(), ..Fix::default() }
}

fn remove(options: &[&'static str]) -> Fix {
    Fix::default().without(options)
}

fn advise(advice: impl Into<String>) -> Fix {
    Fix::default().saying(advice)
}

fn through(command: &'static str) -> Fix {
    Fix { through: Some(command), ..Fix::default() }
}

impl Fix {
    fn without(mut self, options: &[&'static str]) -> Self {
        self.remove.extend(options);
        self
    }

    fn only(self, which: &'static str) -> Self {
        Self { which, ..self }
    }

    fn saying(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn and(mut self, other: Self) -> Self {
        self.add.extend(other.add);
        self.remove.retain(|option| !other.remove.contains(option));
        self.without(&other.remove)
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let removed = text::list(self.remove.iter().map(|option| format!("`{option}`")));
        let sentences = [
            self.through.map(|command| format!("Start it through `{command}`.")),
            (!self.add.is_empty()).then(|| format!("Add `{}`.", self.add.join(" "))),
            (!self.remove.is_empty()).then(|| format!("Remove any {removed}{}.", self.which)),
            self.advice.clone(),
        ];
        formatter.write_str(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

fn container(cause: Cause, caps: Caps) -> Option<Fix> {
    let both = |first, second| Some(container(first, caps)?.and(container(second, caps)?));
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
        Privileged => both(Capabilities, KernelInterfaces)?.and(container(NoSyscallFilter, caps)?),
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
        NoResourceLimits => both(NoMemoryLimit, NoCpuLimit)?.and(container(NoProcessLimit, caps)?),
        NoMemoryLimit | NoSwapLimit => add([format!("--memory={memory}m"), format!("--memory-swap={memory}m")]),
        NoCpuLimit => add([format!("--cpu-shares={}", caps.get(Limit::CpuShares))]),
        NoProcessLimit => add([format!("--pids-limit={}", caps.get(Limit::PidsLimit))]),
        NoDiskQuota => container_storage(caps),
        CoreDumps => add(["--ulimit=core=0"]),
        SandboxLeft | StateLeft => add(["--rm"]),
        _ => return None,
    })
}

fn container_storage(caps: Caps) -> Fix {
    let tmpfs = |path, size, files| format!("--tmpfs={path}:size={}m,nr_inodes={}", caps.get(size), caps.get(files));
    let workspace = tmpfs(WORKSPACE, Limit::WorkspaceSizeMb, Limit::WorkspaceInodes);
    let is_podman = caps.0.family == BackendFamily::Podman;
    let (owner, own_tmpfs) = match is_podman {
        true => ("mode=1777".into(), Some("--read-only-tmpfs=false".into())),
        false => (format!("uid={GUEST_ID},gid={GUEST_ID},mode=0700"), None),
    };
    let temporary = ["/tmp", "/dev/shm"].map(|path| tmpfs(path, Limit::TmpSizeMb, Limit::TmpInodes));
    let places = [format!("{workspace},{owner}"), format!("--workdir={WORKSPACE}")].into_iter().chain(temporary);
    add(["--read-only".into()].into_iter().chain(own_tmpfs).chain(places))
}

fn bubblewrap(cause: Cause, caps: Caps) -> Option<Fix> {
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
        Privileged => bubblewrap(Capabilities, caps)?.and(bubblewrap(KernelInterfaces, caps)?),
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

/// No profile key reaches the flags that Kestrel's executor gives to Docker.
fn kestrel(cause: Cause, caps: Caps) -> Option<Fix> {
    let in_executor = |change: &str| advise(format!("No profile key sets this. In DockerSandboxExecutor, {change}."));
    Some(match cause {
        HostNetwork | OpenPorts | ForbiddenEndpoints => {
            advise("Set the profile's `codeMode.sandbox.networkDefault` to \"off\".")
        }
        NoSwapLimit => in_executor("pass `--memory-swap` with the value of `memoryMb`"),
        NoDiskQuota => in_executor(&format!(
            "mount /dev/shm and every other writable place as it does /tmp: `--tmpfs /dev/shm:size={}m,nr_inodes={}`",
            caps.get(Limit::TmpSizeMb),
            caps.get(Limit::TmpInodes)
        )),
        CoreDumps => in_executor("pass `--ulimit core=0`"),
        SurvivesExecutor => in_executor("make the container's first process end with the executor, or at `timeoutMs`"),
        _ => return None,
    })
}
