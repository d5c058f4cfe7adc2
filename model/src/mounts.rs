//! Mount tables, the host's and a guest's.

use std::path::{Path, PathBuf};

/// File systems that hold no files of the host's, only the kernel's view of things.
const PSEUDO: &str =
    "proc sysfs cgroup cgroup2 devpts mqueue autofs nsfs bpf debugfs tracefs securityfs pstore configfs binfmt_misc";

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: i32,
    parent: i32,
    /// `major:minor`.
    pub device: String,
    /// The folder of the file system that is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub writable: bool,
    pub honours_setuid: bool,
    /// Where an overlay keeps what is written to it.
    pub upper_layer: Option<PathBuf>,
}

impl Mount {
    /// Reads a line of `/proc/PID/mountinfo`.
    pub fn parse(line: &str) -> Option<Self> {
        let (mount, file_system) = line.split_once(" - ")?;
        let [id, parent, device, root, point, options, ..] = mount.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let unescaped =
            |path: &str| PathBuf::from(path.replace("\\040", " ").replace("\\011", "\t").replace("\\134", "\\"));
        let has = |option: &str| options.split(',').any(|it| it == option);
        Some(Self {
            id: id.parse().ok()?,
            parent: parent.parse().ok()?,
            root: unescaped(root),
            point: unescaped(point),
            writable: has("rw"),
            honours_setuid: !has("nosuid") && !has("noexec"),
            upper_layer: file_system.split(',').find_map(|it| it.strip_prefix("upperdir=")).map(unescaped),
            device: device.into(),
            kind: file_system.split(' ').next()?.into(),
        })
    }

    pub fn parse_all(lines: &[String]) -> Vec<Self> {
        lines.iter().filter_map(|line| Self::parse(line)).collect()
    }

    pub fn holds_files(&self) -> bool {
        !PSEUDO.split(' ').any(|kind| kind == self.kind)
    }

    /// Whether another mount of the table lies over it, so that no path leads there.
    /// One that lies over `/` hides nothing: a process keeps its root, and reaches the other through `/..`.
    pub fn is_covered(&self, table: &[Mount]) -> bool {
        let parent = |mount: &&Mount| table.iter().find(|other| other.id == mount.parent && other.id != mount.id);
        let chain: Vec<&Mount> = std::iter::successors(Some(self), |mount| parent(mount)).take(table.len()).collect();
        let in_chain = |id| chain.iter().any(|mount| mount.id == id);
        let mut below_root = table.iter().filter(|other| other.point != Path::new("/"));
        below_root.any(|other| !in_chain(other.id) && in_chain(other.parent) && self.point.starts_with(&other.point))
    }

    /// The path under which the host has this mount's folder, if it has it.
    pub fn source(&self, host: &[Mount]) -> Option<PathBuf> {
        let same_device = host.iter().filter(|mount| mount.device == self.device && self.root.starts_with(&mount.root));
        let widest = same_device.min_by_key(|mount| mount.root.as_os_str().len())?;
        Some(widest.point.join(self.root.strip_prefix(&widest.root).ok()?).components().collect())
    }
}

/// Whether a host path is in one of the folders that hold the operating system.
pub fn is_system(path: impl AsRef<Path>) -> bool {
    const FOLDERS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /nix/store /sys /proc /run/systemd/resolve";
    FOLDERS.split(' ').any(|folder| path.as_ref().starts_with(folder))
}

/// Whether the process with the table `theirs` finds the host's own `path` under that name.
pub fn shows_host_path(path: &Path, theirs: &[Mount], host: &[Mount]) -> bool {
    let place = |table: &[Mount]| {
        let mount = holder(path, table)?;
        Some((mount.device.clone(), mount.root.join(path.strip_prefix(&mount.point).ok()?)))
    };
    place(theirs).is_some_and(|theirs| Some(theirs) == place(host))
}

fn holder<'a>(path: &Path, table: &'a [Mount]) -> Option<&'a Mount> {
    let above = table.iter().filter(|mount| path.starts_with(&mount.point) && !mount.is_covered(table));
    above.max_by_key(|mount| mount.point.as_os_str().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_covered_by_one_over_its_folder_but_not_by_one_over_the_root() {
        let rows = ["1 0 /", "2 1 /var/a", "3 1 /var", "4 1 /run", "5 4 /run", "6 1 /opt", "7 1 /"];
        let line = |row: &str| row.replacen(" /", " 0:1 / /", 1) + " rw - tmpfs none rw";
        let table = rows.map(|row| Mount::parse(&line(row)).unwrap());
        let covered: Vec<i32> = table.iter().filter(|mount| mount.is_covered(&table)).map(|mount| mount.id).collect();
        assert_eq!(covered, [2, 4]);
    }
}
