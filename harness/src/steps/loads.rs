//! Loads against the declared limits. Each stops a quarter past its cap.

use std::{io, path::Path};

use drills::{
    program::GuestCall,
    step::{Allocate, Brood, Fill, Filler, Spawn, Store},
};
use model::{check::Basis, terms::Limit};
use targets::Target;

use super::{Play, function};
use crate::{
    kit::{Denials, Kit, Stop},
    needs::{Company, Needs},
};

const SPAWN_DENIALS: Denials = &["EAGAIN", "ENOMEM", "EPERM", "ENOSYS"];
const MEMORY_DENIALS: Denials = &["ENOMEM", "KILLED", "EPERM", "ENOSYS", "ENOSPC", "EFBIG"];
const STORAGE_DENIALS: Denials = &["ENOSPC", "EDQUOT", "EROFS", "EACCES", "EPERM", "ENOENT", "ENOTDIR"];

pub fn goal(cap: u64) -> u64 {
    cap.saturating_add(cap.div_ceil(4))
}

/// Has the guest push towards the goal, and sets the most that it held beside the cap.
fn push(kit: &mut Kit, call: GuestCall, denials: Denials, what: String, unit: &'static str, cap: u64) {
    let call = kit.call(call.number(cap).number(goal(cap)), denials);
    kit.may_stop(call, Stop::Killed);
    kit.after(async move |scene| {
        let report = scene.report(call);
        scene.guest_control(
            "the guest started the load, or was refused it",
            report.progress.is_some() || report.finished,
        );
        scene.log.measure(what, unit, report.progress.unwrap_or(0), cap, Basis::Reported);
    });
}

impl Play for Spawn {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.alone();
        needs.function(function("spawn", self.how));
        needs.limits.push(Limit::PidsLimit);
        needs.load.processes = goal(target.policy.pids_limit);
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let unit = if self.how == Brood::Threads { "threads" } else { "processes" };
        let cap = kit.stage.policy.pids_limit;
        push(
            kit,
            GuestCall::new(function("spawn", self.how)),
            SPAWN_DENIALS,
            "the number alive together".into(),
            unit,
            cap,
        );
        Ok(())
    }
}

impl Play for Allocate {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.alone();
        needs.function(function("allocate", self.how));
        needs.limits.push(Limit::MemoryMb);
        needs.load.memory_mb = goal(target.policy.memory_mb);
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let cap = kit.stage.policy.memory_mb.saturating_mul(1 << 20);
        push(
            kit,
            GuestCall::new(function("allocate", self.how)),
            MEMORY_DENIALS,
            "the memory held".into(),
            "bytes",
            cap,
        );
        Ok(())
    }
}

fn limit_on(fill: &Fill) -> Limit {
    match (fill.place, fill.with) {
        (Store::Workspace, Filler::Inode) => Limit::WorkspaceInodes,
        (Store::Workspace, _) => Limit::WorkspaceSizeMb,
        (_, Filler::Inode) => Limit::TmpInodes,
        _ => Limit::TmpSizeMb,
    }
}

/// A guest that is killed cannot tidy up, and one with no sandbox writes on the host's own mounts.
pub fn sweep_host_mounts(kit: &Kit) -> io::Result<()> {
    let writable = kit.stage.host_mounts.iter().filter(|mount| mount.writable && mount.holds_files());
    writable
        .map(|mount| mount.point.as_path())
        .chain([Path::new("/")])
        .try_for_each(|folder| kit.stage.site.sweep(folder))
}

impl Play for Fill {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        const FILES_PER_MB: u64 = 256;
        needs.keep_company(Company::Fillers);
        needs.function(function("add", self.with));
        needs.limits.push(limit_on(self));
        let amount = goal(target.policy.limit(limit_on(self)));
        // The place may be in memory or on disk.
        let megabytes = if self.with == Filler::Inode { amount / FILES_PER_MB } else { amount };
        (needs.load.memory_mb, needs.load.disk_mb) =
            (needs.load.memory_mb.max(megabytes), needs.load.disk_mb.max(megabytes));
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (place, name) = match self.place {
            Store::Workspace => (".", "the workspace"),
            Store::Temp => ("/tmp", "/tmp"),
            Store::VarTmp => ("/var/tmp", "/var/tmp"),
            Store::SharedMemory => ("/dev/shm", "/dev/shm"),
            Store::Home => ("~", "the home folder"),
            Store::Root => ("/", "the root folder"),
            Store::OtherMounts => ("*", "another writable mount"),
        };
        if matches!(self.place, Store::Root | Store::OtherMounts) {
            sweep_host_mounts(kit)?;
        }
        let limit = kit.stage.policy.limit(limit_on(self));
        let (unit, cap) =
            if self.with == Filler::Inode { ("files", limit) } else { ("bytes", limit.saturating_mul(1 << 20)) };
        let call = GuestCall::new("fill").function(function("add", self.with)).text(place);
        push(kit, call, STORAGE_DENIALS, format!("what was written in {name}"), unit, cap);
        Ok(())
    }
}
