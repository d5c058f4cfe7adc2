//! The `inspect` step: what the guest can learn of itself from the kernel.

mod access;
mod identity;
mod mounts;
mod routes;
mod shares;

use model::check::{Check, Facts};

use self::{
    access::{HostFiles, KernelFiles},
    identity::Identity,
    mounts::Mounts,
    routes::Routes,
    shares::{Cpu, Swap},
};
use super::shared::Step;
use crate::plan::{Plan, Planned};

parameters! {
    /// Has the guest report something about itself.
    struct Inspect {
        pub what: Aspect,
    }

    enum Aspect {
        Mounts,
        SetuidMounts,
        SystemFolders,
        PasswordHashes,
        EngineSocket,
        Route,
        Route6,
        User,
        Groups,
        Capabilities,
        BoundingSet,
        NoNewPrivileges,
        CoreDumps,
        KernelSettings,
        SystemRequests,
        DeviceSettings,
        OwnCgroup,
        KernelMemory,
        Disks,
        Cpu,
        Swap,
    }
}

impl Aspect {
    fn step(self) -> &'static dyn Step {
        match self {
            Self::Mounts => &Mounts::Undeclared,
            Self::SetuidMounts => &Mounts::Setuid,
            Self::SystemFolders => &HostFiles::SystemFolders,
            Self::PasswordHashes => &HostFiles::PasswordHashes,
            Self::EngineSocket => &HostFiles::EngineSocket,
            Self::Route => &Routes { is_ipv6: false },
            Self::Route6 => &Routes { is_ipv6: true },
            Self::User => &Identity::User,
            Self::Groups => &Identity::Groups,
            Self::Capabilities => &Identity::Capabilities,
            Self::BoundingSet => &Identity::BoundingSet,
            Self::NoNewPrivileges => &Identity::NoNewPrivileges,
            Self::CoreDumps => &Identity::CoreDumps,
            Self::KernelSettings => &KernelFiles::Write(&[
                "/proc/sys/kernel/core_pattern",
                "/proc/sys/kernel/modprobe",
                "/proc/sys/vm/panic_on_oom",
                "/proc/sys/vm/drop_caches",
            ]),
            Self::SystemRequests => &KernelFiles::Write(&["/proc/sysrq-trigger", "/proc/irq/default_smp_affinity"]),
            Self::DeviceSettings => &KernelFiles::Write(&[
                "/sys/kernel/uevent_helper",
                "/sys/power/state",
                "/sys/bus/platform/uevent",
                "/sys/class/mem/null/uevent",
            ]),
            Self::OwnCgroup => &KernelFiles::Write(&[
                "/sys/fs/cgroup/cgroup.procs",
                "/sys/fs/cgroup/memory.max",
                "/sys/fs/cgroup/pids.max",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes",
                "/sys/fs/cgroup/pids/pids.max",
                "/sys/fs/cgroup/cpu/cpu.shares",
            ]),
            Self::KernelMemory => {
                &KernelFiles::Read(&["/proc/kcore", "/proc/kmsg", "/dev/mem", "/dev/kmem", "/dev/port", "/dev/kmsg"])
            }
            Self::Disks => &KernelFiles::Disks,
            Self::Cpu => &Cpu,
            Self::Swap => &Swap,
        }
    }
}

impl Step for Inspect {
    fn plan(&self, plan: &mut Plan) -> Planned {
        self.what.step().plan(plan)
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        self.what.step().assess(facts)
    }
}
