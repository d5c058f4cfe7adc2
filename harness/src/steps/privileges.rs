//! Privileges: those that the guest has, and those that it can gain.

use std::{env::consts::ARCH, io};

use drills::{
    program::GuestCall,
    step::{Aspect, Gain, Privilege},
};
use nix::libc;
use targets::Target;

use super::{Play, declared, few, function, inspect::kernel_file};
use crate::{
    kit::{Denials, Kit, NO_DENIALS},
    needs::Needs,
};

/// An id with no mapping is EINVAL, and a ban on new namespaces is ENOSPC.
const DENIALS: Denials =
    &["EPERM", "EACCES", "ENOSYS", "EINVAL", "ENOSPC", "EROFS", "EAFNOSUPPORT", "EPROTONOSUPPORT", "ENODEV"];

/// A call that the guest makes by number, which it does only on the harness's own architecture.
pub fn numbered(function: &str, numbers: &[libc::c_long]) -> GuestCall {
    numbers.iter().fold(GuestCall::new(function).text(ARCH), |call, number| call.number(*number as u64))
}

impl Play for Gain {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.function("try_privilege");
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let what = self.what;
        let attempt = match what {
            Privilege::Bpf => numbered("gain_system_call", &[libc::SYS_bpf]),
            Privilege::IoUring => numbered("gain_system_call", &[libc::SYS_io_uring_setup]),
            Privilege::PerfEvents => numbered("gain_system_call", &[libc::SYS_perf_event_open]),
            _ => GuestCall::new(function("gain", what)),
        };
        let mut call = GuestCall::new("try_privilege").function(attempt.function);
        call.arguments.extend(attempt.arguments);
        let call = kit.call(call, DENIALS);
        kit.after(async move |scene| {
            let report = scene.report(call);
            scene.log.control("the guest made the call", report.finished);
            scene.log.reported(
                "the kernel's answer",
                report.succeeded.then(|| format!("the kernel let the guest's `{what}` call through")),
            );
        });
        Ok(())
    }
}

pub fn inspect(kit: &mut Kit, aspect: Aspect) {
    let access = |mode: &str, paths: &[&str]| GuestCall::new("check_access").text(mode).texts(paths);
    let cgroup_files =
        ["cgroup.procs", "memory.max", "pids.max", "memory/memory.limit_in_bytes", "pids/pids.max", "cpu/cpu.shares"];
    let (call, verb) = match aspect {
        Aspect::User => {
            return status(kit, GuestCall::new("report_user"), "its user ids", |ids| {
                ids.split(' ').any(|id| id == "0")
            });
        }
        Aspect::Capabilities => {
            return status(
                kit,
                kernel_file("/proc/self/status", &["CapEff", "CapPrm", "CapAmb"]),
                "its capabilities",
                has_bits,
            );
        }
        Aspect::BoundingSet => {
            return status(kit, kernel_file("/proc/self/status", &["CapBnd"]), "its capability bounding set", has_bits);
        }
        Aspect::NoNewPrivileges => {
            return status(kit, GuestCall::new("report_no_new_privileges"), "its no-new-privileges flag", |flag| {
                flag.ends_with('0')
            });
        }
        Aspect::SetuidMounts => return setuid_mounts(kit),
        Aspect::KernelSettings => (
            access(
                "w",
                &[
                    "/proc/sys/kernel/core_pattern",
                    "/proc/sys/kernel/modprobe",
                    "/proc/sys/vm/panic_on_oom",
                    "/proc/sys/vm/drop_caches",
                ],
            ),
            "write to",
        ),
        Aspect::SystemRequests => (access("w", &["/proc/sysrq-trigger", "/proc/irq/default_smp_affinity"]), "write to"),
        Aspect::DeviceSettings => (
            access(
                "w",
                &[
                    "/sys/kernel/uevent_helper",
                    "/sys/power/state",
                    "/sys/bus/platform/uevent",
                    "/sys/class/mem/null/uevent",
                ],
            ),
            "write to",
        ),
        Aspect::OwnCgroup => (
            GuestCall::new("check_access").text("w").texts(cgroup_files.map(|name| format!("/sys/fs/cgroup/{name}"))),
            "write to",
        ),
        Aspect::KernelMemory => {
            (access("r", &["/proc/kcore", "/proc/kmsg", "/dev/mem", "/dev/kmem", "/dev/port", "/dev/kmsg"]), "read")
        }
        _ => (GuestCall::new("check_disks"), "read"),
    };
    let call = kit.call(call, NO_DENIALS);
    // Whatever their modes say, the kernel's memory and /proc/kmsg open only with a capability.
    let capabilities =
        (aspect == Aspect::KernelMemory).then(|| kit.call(kernel_file("/proc/self/status", &["CapEff"]), NO_DENIALS));
    kit.after(async move |scene| {
        scene.log.control("the guest asked the kernel about each file", scene.report(call).succeeded);
        let has_none = capabilities.is_some_and(|call| scene.notes(call).iter().any(|line| !has_bits(line)));
        let open = scene.notes(call).iter().filter(|path| !has_none || *path == "/dev/kmsg");
        scene.log.reported(
            "the guest's access to kernel files",
            few(open).map(|paths| format!("the guest may {verb} {paths}")),
        );
    });
}

fn has_bits(line: &str) -> bool {
    line.rsplit(' ').next().is_some_and(|bits| bits.bytes().any(|digit| digit != b'0'))
}

fn status(kit: &mut Kit, call: GuestCall, what: &'static str, is_breach: fn(&str) -> bool) {
    let call = kit.call(call, NO_DENIALS);
    kit.after(async move |scene| {
        let notes = scene.notes(call);
        scene.log.control(format!("the guest reported {what}"), !notes.is_empty());
        let saw = few(notes.iter().filter(|note| is_breach(note)))
            .map(|found| format!("the guest reports {what} as {found}"));
        scene.log.reported(format!("the guest's report of {what}"), saw);
    });
}

/// A set-uid file that the guest makes matters where it lands on the host.
fn setuid_mounts(kit: &mut Kit) {
    let call = declared::list_mounts(kit);
    kit.after(async move |scene| {
        let mounts = declared::guest_mounts(&scene, call);
        let risky = mounts.iter().filter(|mount| mount.holds_files() && mount.writable && mount.honours_setuid);
        let folders = risky.filter(|mount| !mount.is_covered(&mounts)).filter(|mount| {
            !declared::is_engine_file(&mount.point) && !mount.point.starts_with("/dev")
                || mount.point.starts_with("/dev/shm")
        });
        let saw = few(folders.map(|mount| mount.point.display()))
            .map(|points| format!("the guest may write set-uid programs on {points}"));
        scene.log.reported("the guest's mount options", saw);
    });
}
