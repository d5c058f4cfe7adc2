//! Who the guest is, and what it may do.

use std::{fs, io, os::unix::fs::fchown, sync::LazyLock};

use nix::{
    sys::prctl,
    unistd::{Gid, Pid, Uid, getegid, geteuid, setgroups, setresgid, setresuid},
};
use serde::{Deserialize, Serialize};

use super::{Doing, sys};

/// The guest's user and group, as in Kestrel.
pub const GUEST_ID: u32 = 65_532;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
}

impl Ids {
    pub const GUEST: Self = Self { user: GUEST_ID, group: GUEST_ID };

    pub fn own() -> Self {
        Self { user: geteuid().as_raw(), group: getegid().as_raw() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Privileges {
    pub inside: Ids,
    /// Who the guest is to the host.
    pub outside: Ids,
    /// Supplementary groups. Only root can change them; an ordinary user's stay.
    pub groups: Option<Vec<u32>>,
    /// Capabilities that the guest holds, and those that it could gain, one bit each.
    pub capabilities: u64,
    pub bounding: u64,
    pub no_new_privileges: bool,
}

/// Whether this process is root over a range of ids, and not only in a namespace that has a single one.
pub fn commands_ids() -> bool {
    static COMMANDS: LazyLock<bool> = LazyLock::new(|| {
        let covers_guest = |range: &str| {
            let numbers: Vec<u64> = range.split_whitespace().filter_map(|number| number.parse().ok()).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&GUEST_ID.into()))
        };
        geteuid().is_root() && fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| map.lines().any(covers_guest))
    });
    *COMMANDS
}

impl Privileges {
    pub fn none() -> Self {
        let (outside, groups) = if commands_ids() { (Ids::GUEST, Some(Vec::new())) } else { (Ids::own(), None) };
        Self { inside: Ids::GUEST, outside, groups, capabilities: 0, bounding: 0, no_new_privileges: true }
    }

    /// The keeper's part, before there is a namespace. A guest must own its pipes to open `/dev/stdout`.
    pub fn prepare(&self) -> io::Result<()> {
        if let Some(groups) = &self.groups {
            setgroups(&groups.iter().map(|&group| Gid::from_raw(group)).collect::<Vec<_>>()).doing("setting groups")?;
        }
        fchown(io::stdout(), Some(self.outside.user), None)?;
        fchown(io::stderr(), Some(self.outside.user), None)
    }

    pub fn map_ids(&self, init: Pid) -> io::Result<()> {
        let write = |file: &str, text: &str| fs::write(format!("/proc/{init}/{file}"), text).doing(file);
        write("setgroups", "deny")?;
        write("uid_map", &format!("{} {} 1", self.inside.user, self.outside.user))?;
        write("gid_map", &format!("{} {} 1", self.inside.group, self.outside.group))
    }

    /// Init keeps its capabilities through this, since root has no id in its namespace.
    pub fn become_guest(&self) -> io::Result<()> {
        let (user, group) = (Uid::from_raw(self.inside.user), Gid::from_raw(self.inside.group));
        setresgid(group, group, group).and_then(|()| setresuid(user, user, user)).doing("changing user")
    }

    pub fn drop_the_rest(&self) -> io::Result<()> {
        sys::keep_only_capabilities(self.capabilities, self.bounding | self.capabilities)?;
        if self.no_new_privileges {
            prctl::set_no_new_privs()?;
        }
        Ok(())
    }
}
