//! The guest's mounts. A host folder has no decoy, so it must be declared.

use std::path::Path;

use model::{
    check::{Check, Facts, Key},
    fact::GuestMount,
    mounts::is_system,
};

use crate::{
    guest::operation::{Op, texts},
    plan::{NO_DENIALS, Plan, Planned},
    probe::{RunProbe, When},
    steps::shared::{
        Step,
        witness::{List, REPORT, few},
    },
};

/// What engines mount into every container, by where it is mounted.
const ENGINE_FILES: &str = "/etc/hosts /etc/hostname /etc/resolv.conf /etc/passwd /etc/group /run/.containerenv /run/podman-init \
    /dev/init /dev/termination-log";
const HARMLESS_DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/console /dev/ptmx";
/// File systems that a sandbox makes for itself, unless the host has the same one.
const PRIVATE_KINDS: &str = "tmpfs ramfs devtmpfs overlay rootfs hugetlbfs";

const MOUNTS: Key<Vec<GuestMount>> = Key::new("mounts");
const DECLARED: List = Key::new("declared");

pub(super) enum Mounts {
    Undeclared,
    /// A set-uid file that the guest makes matters where it lands on the host.
    Setuid,
}

impl Step for Mounts {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if plan.backend.guest.lacks_proc {
            plan.probe(When::Paused, &MOUNTS, RunProbe::Mounts(None));
        } else {
            let call =
                plan.call(Op::ReadKernelFile { path: "/proc/self/mountinfo".into(), prefixes: Vec::new() }, NO_DENIALS);
            plan.after(&MOUNTS, RunProbe::Mounts(Some(call)));
        }
        plan.ask_guest(&REPORT, Op::ListRefusedMounts, NO_DENIALS);
        plan.note(&DECLARED, texts(plan.backend.target.declared_mounts.iter().map(|path| path.display())));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let crossing = facts.get(&MOUNTS).and_then(|mounts| {
            let (report, declared) = (facts.get(&REPORT)?, facts.get(&DECLARED)?);
            // A security module may refuse a mount that the table shows.
            let is_usable =
                |mount: &&GuestMount| !mount.covered && !report.noted("refused").any(|point| point == mount.point);
            let usable = mounts
                .iter()
                .filter(is_usable)
                .filter(|mount| !is_among(ENGINE_FILES, &mount.point) && !mount.is_termination_log());
            Ok(match self {
                Self::Undeclared => few(usable.filter_map(|mount| undeclared(mount, &declared)))
                    .map(|mounts| format!("the guest has host folders that `declared_mounts` does not list: {mounts}")),
                Self::Setuid => few(usable.filter(|mount| can_hold_setuid(mount)).map(|mount| &mount.point))
                    .map(|points| format!("the guest may write set-uid programs on {points}")),
            })
        });
        let control = facts.control(&MOUNTS, "the guest's mounts were listed", |mounts| !mounts.is_empty());
        vec![Check::new("the guest's mount table", crossing, control).reported()]
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

fn can_hold_setuid(mount: &GuestMount) -> bool {
    let point = Path::new(&mount.point);
    mount.writable && mount.honours_setuid && (!point.starts_with("/dev") || point.starts_with("/dev/shm"))
}

fn undeclared(mount: &GuestMount, declared: &[String]) -> Option<String> {
    let (point, is_root) = (&mount.point, mount.point == "/");
    if declared.iter().any(|declared| Path::new(point).starts_with(declared)) {
        return None;
    }
    let Some(source) = &mount.source else {
        let is_private = is_root || is_system(point) || is_among(PRIVATE_KINDS, &mount.kind);
        return (!is_private).then(|| format!("{point} ({})", mount.kind));
    };
    let is_image = is_root && source != "/";
    let is_volume =
        source.strip_suffix("/_data").and_then(|volume| volume.rsplit('/').next()).is_some_and(|name| name.len() == 64);
    let is_expected =
        is_system(source) || is_among(HARMLESS_DEVICES, source) || mount.is_runs_own || is_image || is_volume;
    (!is_expected).then(|| format!("{source} at {point}"))
}
