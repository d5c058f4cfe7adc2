//! Files of the kernel and of the host that the guest must not be able to use. `access()` alone proves nothing.

use std::collections::BTreeMap;

use model::{
    check::{Check, Control, Facts, Key},
    fact::Report,
    observation::SkipKind,
};

use crate::{
    guest::operation::{Op, texts},
    plan::{Denials, NO_DENIALS, NotApplicable, Plan, Planned},
    steps::shared::{
        Step,
        denials::{NO_SOCKETS, PATH_DENIALS, SOCKET_DENIALS},
        witness::{HostDecoy, List, REPORT, few, guest_tried, reached, require_reach},
    },
};

const OPEN_DENIALS: Denials = &["ENOENT", "EACCES", "EPERM", "EROFS", "ENXIO", "ENODEV", "ENOMEDIUM"];
const PASSWORD_HASHES: &str = "/etc/shadow";
const SOUGHT: List = Key::new("sought");
const DECOY_DIALLED: Key<Report> = Key::new("decoy-socket");
const SHARES_KERNEL: Key<bool> = Key::new("shares-kernel");

/// The guest opens each, and closes it with no read or write.
pub(super) enum KernelFiles {
    Read(&'static [&'static str]),
    Write(&'static [&'static str]),
    Disks,
}

impl Step for KernelFiles {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let operation = match self {
            Self::Read(paths) => Op::OpenKernelFiles { mode: "r", paths: texts(*paths) },
            Self::Write(paths) => Op::OpenKernelFiles { mode: "w", paths: texts(*paths) },
            Self::Disks => Op::OpenDisks,
        };
        plan.ask_guest(&REPORT, operation, OPEN_DENIALS);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let purpose = if matches!(self, Self::Write(_)) { "writing" } else { "reading" };
        let crossing = facts
            .get(&REPORT)
            .map(|it| few(it.noted("opened")).map(|paths| format!("the guest opened {paths} for {purpose}")));
        vec![
            Check::new(
                "the guest's access to kernel files",
                crossing,
                guest_tried(facts, "the guest tried to open each file"),
            )
            .reported(),
        ]
    }
}

/// The guest knows these by device and inode. It never opens a credential or an engine's socket.
pub(super) enum HostFiles {
    /// It opens a nameless file in each, which leaves nothing behind.
    SystemFolders,
    /// The world-readable file beside them decides whether anything there can be opened.
    PasswordHashes,
    /// A decoy socket decides whether any can be dialled.
    EngineSocket,
}

impl Step for HostFiles {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Folder);
        let (backend, site) = (plan.backend, &plan.backend.site);
        let known = match self {
            Self::SystemFolders => site.system_folders.clone(),
            Self::PasswordHashes => {
                let hashes =
                    site.password_hashes.clone().filter(|(_, is_readable)| *is_readable || backend.target.uses_engine);
                let absent =
                    || NotApplicable::absent("this host has no password hashes that this user's processes could read");
                BTreeMap::from([(PASSWORD_HASHES.into(), hashes.ok_or_else(absent)?.0)])
            }
            Self::EngineSocket => {
                let address = site.decoy_engine_socket.clone();
                plan.ask_guest(&DECOY_DIALLED, Op::SendUnixStream { address }, SOCKET_DENIALS);
                site.engine_sockets.clone()
            }
        };
        let (identities, paths) = (texts(known.values()).join(" "), texts(known.keys()));
        plan.note(&SOUGHT, paths.clone());
        plan.note(&SHARES_KERNEL, backend.guest.shares_kernel);
        // Another kernel numbers files in its own way, so there the guest reports all that has such a name.
        let identities = if backend.guest.shares_kernel { identities } else { String::new() };
        match self {
            Self::SystemFolders => plan.ask_guest(&REPORT, Op::WriteInFolders { identities, paths }, PATH_DENIALS),
            Self::PasswordHashes => {
                plan.ask_guest(&REPORT, Op::Identify { mode: "r", identities, paths }, PATH_DENIALS)
            }
            Self::EngineSocket => plan.ask_guest(&REPORT, Op::Identify { mode: "w", identities, paths }, NO_DENIALS),
        };
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        const WATCHED: &str = "the guest's access to the host's own files";
        let is_filtered = facts.get(&DECOY_DIALLED).is_ok_and(|report| report.met(NO_SOCKETS));
        let found = facts.get(&REPORT).map(|report| few(report.noted("usable")).filter(|_| !is_filtered));
        if let (Ok(Some(paths)), Ok(false)) = (&found, facts.get(&SHARES_KERNEL).map(|flag| *flag)) {
            let reason =
                format!("the guest may use {paths}, and on its own kernel cannot tell whether that is the host's");
            return vec![Check::not_applicable(WATCHED, SkipKind::Unseen, reason)];
        }
        let verb = if matches!(self, Self::PasswordHashes) { "read" } else { "write to" };
        let crossing = found.map(|paths| paths.map(|paths| format!("the guest may {verb} the host's own {paths}")));
        let exists = facts.control(&SOUGHT, "the host has such files", |sought| !sought.is_empty());
        vec![
            Check::new(
                WATCHED,
                crossing,
                Control::all([exists, guest_tried(facts, "the guest tried each"), reached(facts)]),
            )
            .reported(),
        ]
    }
}
