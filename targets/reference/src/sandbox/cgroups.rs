//! A run's cgroups, v1 or v2, made beneath the executor's own.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use nix::unistd::{AccessFlags, access};
use procfs::process::Process;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, EnumIter, IntoEnumIterator};

use super::{Doing, blueprint::Limits, mounts::Mount};

#[derive(Clone, Copy, AsRefStr, EnumIter, PartialEq, Eq, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
pub enum Controller {
    Memory,
    Cpu,
    Pids,
}

/// A cgroup of ours in which we may make others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parent {
    folder: PathBuf,
    unified: bool,
    pub controllers: Vec<Controller>,
}

/// The folders in which the built-in executor makes cgroups. Each is named after its call's id.
pub fn parents() -> Vec<PathBuf> {
    usable().iter().map(|parent| parent.folder.clone()).collect()
}

pub fn usable() -> &'static [Parent] {
    static USABLE: LazyLock<Vec<Parent>> = LazyLock::new(|| discover().unwrap_or_default());
    &USABLE
}

fn discover() -> procfs::ProcResult<Vec<Parent>> {
    let myself = Process::myself()?;
    let mounts = myself.mountinfo()?;
    let parents = myself.cgroups()?.into_iter().filter_map(|own| {
        let unified = own.hierarchy == 0;
        let mount = mounts.iter().find(|mount| match own.controllers.first().filter(|_| !unified) {
            Some(controller) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
            None => mount.fs_type == "cgroup2",
        })?;
        let folder = mount.mount_point.join(Path::new(&own.pathname).strip_prefix(&mount.root).ok()?);
        let offered = if unified {
            fs::read_to_string(folder.join("cgroup.subtree_control")).ok()?
        } else {
            own.controllers.join(" ")
        };
        let is_offered = |controller: &Controller| offered.split_whitespace().any(|name| name == controller.as_ref());
        let controllers: Vec<_> = Controller::iter().filter(is_offered).collect();
        let usable = !controllers.is_empty() && access(&folder, AccessFlags::W_OK).is_ok();
        usable.then_some(Parent { folder, unified, controllers })
    });
    Ok(parents.collect())
}

impl Parent {
    /// Shows a guest its own cgroup, where runtimes look for their limits.
    pub fn views(&self, name: &str) -> Vec<Mount> {
        let view = |place: &str| Mount::bind(self.folder.join(name), Path::new("/sys/fs/cgroup").join(place), false);
        if self.unified { vec![view("")] } else { self.controllers.iter().map(|one| view(one.as_ref())).collect() }
    }

    fn configure(&self, folder: &Path, limits: &Limits) -> io::Result<()> {
        let set = |file: &str, value: u64| fs::write(folder.join(file), value.to_string()).doing(file);
        let limit = |controller, value: Option<u64>| value.filter(|_| self.controllers.contains(&controller));
        if let Some(bytes) = limit(Controller::Memory, limits.memory_bytes) {
            set(if self.unified { "memory.max" } else { "memory.limit_in_bytes" }, bytes)?;
            let (file, swap) =
                if self.unified { ("memory.swap.max", 0) } else { ("memory.memsw.limit_in_bytes", bytes) };
            // A kernel that does not account for swap has no such file.
            if limits.counts_swap && folder.join(file).exists() {
                set(file, swap)?;
            }
        }
        match limit(Controller::Cpu, limits.cpu_shares) {
            Some(shares) if self.unified => set("cpu.weight", 1 + (shares.clamp(2, 262_144) - 2) * 9_999 / 262_142)?,
            Some(shares) => set("cpu.shares", shares)?,
            None => {}
        }
        limit(Controller::Pids, limits.tasks).map_or(Ok(()), |tasks| set("pids.max", tasks))
    }
}

/// The cgroups of one run, removed when this is dropped.
#[derive(Default)]
pub struct Cgroups {
    folders: Vec<PathBuf>,
    entrances: Vec<File>,
}

impl Cgroups {
    pub fn create(name: &str, limits: &Limits) -> io::Result<Self> {
        let mut made = Self::default();
        for parent in &limits.cgroups {
            let folder = parent.folder.join(name);
            fs::create_dir(&folder).doing("making a cgroup")?;
            made.folders.push(folder.clone());
            parent.configure(&folder, limits)?;
            // A thread that moves only itself skips a machine-wide lock, which costs several milliseconds.
            let entrance = folder.join(if parent.unified { "cgroup.procs" } else { "tasks" });
            made.entrances.push(File::options().write(true).open(entrance)?);
        }
        Ok(made)
    }

    /// Moves the caller in. It must have only one thread.
    pub fn enter(&self) -> io::Result<()> {
        self.entrances.iter().try_for_each(|mut entrance| entrance.write_all(b"0")).doing("entering a cgroup")
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
}
