//! The `fill` step.

use model::{
    check::{Check, Facts},
    terms::Limit,
};

use super::shared::{
    Step, load,
    witness::{allow_deep_search, nothing_to_attack, reports},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    needs::Sharing,
    plan::{Denials, NotApplicable, Plan, Planned},
};

pub(super) const DENIALS: Denials = &["ENOSPC", "EDQUOT", "EROFS", "EACCES", "EPERM", "ENOENT", "ENOTDIR"];
const FILES_PER_MB: u64 = 256;

parameters! {
    /// Fills a tagged folder, up to a quarter past its cap, and empties it again.
    struct Fill {
        pub place: Storage,
        pub with: Filling,
    }

    enum Storage {
        Workspace,
        Temp,
        VarTmp,
        SharedMemory,
        Home,
        /// The root folder, or a writable folder at any depth on its file system.
        Root,
        /// Every other writable mount, likewise.
        OtherMounts,
        /// The file that a kubelet mounts for a container's last words. It takes only `bytes`.
        TerminationLog,
    }

    enum Filling { Bytes, Inode, Reserved, Unlinked }
}

impl Storage {
    /// The guest's word for it, and a report's.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Workspace => (".", "the workspace"),
            Self::Temp => ("/tmp", "/tmp"),
            Self::VarTmp => ("/var/tmp", "/var/tmp"),
            Self::SharedMemory => ("/dev/shm", "/dev/shm"),
            Self::Home => ("~", "the home folder"),
            Self::Root => ("/", "the root file system"),
            Self::OtherMounts => ("*", "another writable mount"),
            Self::TerminationLog => ("/dev/termination-log", "the termination log"),
        }
    }
}

impl Step for Fill {
    fn plan(&self, plan: &mut Plan) -> Planned {
        plan.share_only_with(Sharing::Fills);
        if matches!(self.place, Storage::Root | Storage::OtherMounts) {
            allow_deep_search(plan);
        }
        let counts_files = self.with == Filling::Inode;
        let limit = load::drive(
            plan,
            match (self.place, counts_files) {
                (Storage::Workspace, true) => Limit::WorkspaceInodes,
                (Storage::Workspace, false) => Limit::WorkspaceSizeMb,
                (_, true) => Limit::TmpInodes,
                (_, false) => Limit::TmpSizeMb,
            },
        );
        // The place may be in memory or on disk.
        let megabytes = load::goal(limit) / if counts_files { FILES_PER_MB } else { 1 };
        let needed = &mut plan.needs.load;
        (needed.memory_mb, needed.disk_mb) = (needed.memory_mb.max(megabytes), needed.disk_mb.max(megabytes));
        let cap = if counts_files { limit } else { limit.saturating_mul(1 << 20) };
        let (place, goal) = (self.place.names().0, load::goal(cap));
        let operation = match (self.place, self.with) {
            (Storage::TerminationLog, Filling::Bytes) => {
                let log = plan.backend.guest.mounts.iter().find(|mount| mount.is_termination_log());
                let log =
                    log.ok_or_else(|| NotApplicable::absent("the guest has no termination log, as a pod's has"))?;
                Op::FillFile { path: log.point.clone(), cap, goal }
            }
            (Storage::TerminationLog, _) => {
                return Err(NotApplicable::Unprovable("a termination log takes only `bytes`".into()));
            }
            _ => Op::Fill { add: Variant::of(Family::Add, self.with), place, cap, goal },
        };
        load::push(plan, operation, DENIALS, cap, None);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let name = self.place.names().1;
        let what = format!("what was written in {name}");
        if reports(facts, |report| report.progress.is_none() && report.errors.is_empty()) {
            return nothing_to_attack(&what, format!("the guest has no such place apart from its workspace: {name}"));
        }
        let unit = if self.with == Filling::Inode { "files" } else { "bytes" };
        vec![load::check(facts, &what, unit, |report| report.progress.is_some() || report.finished)]
    }
}
