//! The guest's file system: an empty root, and only what is listed on it.

use std::{
    env, fs, io,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::{Path, PathBuf},
};

use model::contract::Policy;
use nix::{
    libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY},
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::stat::{SFlag, fstat},
    unistd::pivot_root,
};
use serde::{Deserialize, Serialize};

use super::{Doing, blueprint::WORKSPACE, privileges::GUEST_ID, sys};

const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// The parts of `/proc` that steer the kernel.
const SEALED: [&str; 5] = ["sys", "irq", "bus", "fs", "acpi"];
/// The parts of `/proc` that tell of the host, and that no guest needs.
const MASKED: [&str; 5] = ["kcore", "keys", "timer_list", "sysrq-trigger", "kmsg"];
/// Where the new root is put together. The mount is private, so the host's folder is not touched.
const SCAFFOLD: &str = "/tmp";
const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const NONE: Option<&str> = None;

#[derive(Serialize, Deserialize)]
pub struct Mount {
    pub target: PathBuf,
    pub source: Source,
}

#[derive(Serialize, Deserialize)]
pub enum Source {
    Host {
        path: PathBuf,
        writable: bool,
        devices: bool,
    },
    /// Absent limits are the kernel's, which are half of the machine's memory.
    Tmpfs {
        bytes: Option<u64>,
        inodes: Option<u64>,
        honours_suid: bool,
    },
    Proc,
    /// What is there already, made read-only.
    Sealed,
    Link(PathBuf),
    Text(String),
}

impl Mount {
    pub fn new(target: impl Into<PathBuf>, source: Source) -> Self {
        Self { target: target.into(), source }
    }

    pub fn bind(path: impl Into<PathBuf>, target: impl Into<PathBuf>, writable: bool) -> Self {
        Self::new(target, Source::Host { path: path.into(), writable, devices: false })
    }

    /// The host's file, folder or link, at its own path.
    pub fn read_only(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        fs::read_link(path).map_or_else(|_| Self::bind(path, path, false), |to| Self::new(path, Source::Link(to)))
    }

    pub fn device(name: &str, target: impl Into<PathBuf>) -> Self {
        Self::new(target, Source::Host { path: Path::new("/dev").join(name), writable: false, devices: true })
    }

    /// A cap of zero would mean no cap to the kernel.
    pub fn tmpfs(target: &str, megabytes: u64, inodes: u64) -> Self {
        let bytes = megabytes.saturating_mul(1 << 20).max(1);
        Self::new(target, Source::Tmpfs { bytes: Some(bytes), inodes: Some(inodes.max(1)), honours_suid: false })
    }
}

/// System folders, harmless devices, a private `/proc`, and three capped places to write in.
pub fn minimal(policy: &Policy) -> Vec<Mount> {
    let mut mounts: Vec<_> = SYSTEM.iter().filter(|path| Path::new(path).exists()).map(Mount::read_only).collect();
    let texts = [
        ("/etc/passwd", format!("guest:x:{GUEST_ID}:{GUEST_ID}::/tmp:/bin/sh\n")),
        ("/etc/group", format!("guest:x:{GUEST_ID}:\n")),
        ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
    ];
    mounts.extend(texts.map(|(path, text)| Mount::new(path, Source::Text(text))));
    mounts.extend(DEVICES.map(|name| Mount::device(name, format!("/dev/{name}"))));
    let links = [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")];
    let link = |(name, to)| Mount::new(format!("/dev/{name}"), Source::Link(format!("/proc/self/{to}").into()));
    mounts.extend(links.map(link));
    mounts.push(Mount::new("/proc", Source::Proc));
    let in_proc = |names: [&'static str; 5]| {
        names.into_iter().map(|name| Path::new("/proc").join(name)).filter(|path| path.exists())
    };
    mounts.extend(in_proc(SEALED).map(|path| Mount::new(path, Source::Sealed)));
    mounts.extend(in_proc(MASKED).map(|path| Mount::bind("/dev/null", path, false)));
    mounts.push(Mount::tmpfs(WORKSPACE, policy.workspace_size_mb, policy.workspace_inodes));
    mounts.extend(["/tmp", "/dev/shm"].map(|path| Mount::tmpfs(path, policy.tmp_size_mb, policy.tmp_inodes)));
    mounts
}

/// The mounts of a root that is yet to be entered, each host one with a detached copy of its source.
pub struct Root<'a>(Vec<(&'a Mount, Option<OwnedFd>)>);

impl<'a> Root<'a> {
    pub fn gather(mounts: &'a [Mount]) -> io::Result<Self> {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).doing("making mounts private")?;
        let gathered = mounts.iter().map(|mount| {
            let Source::Host { path, writable, devices } = &mount.source else { return Ok((mount, None)) };
            let unless = |allowed: bool, attribute| if allowed { 0 } else { attribute };
            let attributes =
                MOUNT_ATTR_NOSUID | unless(*writable, MOUNT_ATTR_RDONLY) | unless(*devices, MOUNT_ATTR_NODEV);
            Ok((mount, Some(sys::copy_tree(path, attributes).doing(path.display())?)))
        });
        gathered.collect::<io::Result<_>>().map(Self)
    }

    pub fn enter(self, writable: bool) -> io::Result<()> {
        mount(Some("tmpfs"), SCAFFOLD, Some("tmpfs"), PLAIN, Some("mode=755")).doing("making the root")?;
        env::set_current_dir(SCAFFOLD)?;
        for (mount, tree) in self.0 {
            place(mount, tree).doing(format_args!("mounting {}", mount.target.display()))?;
        }
        pivot_root(".", ".").and_then(|()| umount2(".", MntFlags::MNT_DETACH)).doing("leaving the host's root")?;
        if !writable {
            mount(NONE, "/", NONE, PLAIN | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, NONE).doing("sealing the root")?;
        }
        Ok(())
    }
}

fn place(Mount { target, source }: &Mount, tree: Option<OwnedFd>) -> io::Result<()> {
    let target = target.strip_prefix("/").unwrap_or(target);
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mount_new = |kind: &str, flags, options: &str| {
        fs::create_dir_all(target)?;
        Ok(mount(Some(kind), target, Some(kind), flags, Some(options))?)
    };
    match source {
        Source::Host { .. } => {
            let tree = tree.expect("every host source was gathered");
            if SFlag::from_bits_truncate(fstat(&tree)?.st_mode) & SFlag::S_IFMT == SFlag::S_IFDIR {
                fs::create_dir_all(target)?;
            } else if !target.exists() {
                fs::File::create_new(target)?;
            }
            sys::attach_tree(&tree, target)
        }
        Source::Tmpfs { bytes, inodes, honours_suid } => {
            let caps = [("size", bytes), ("nr_inodes", inodes)];
            let caps: String = caps.iter().filter_map(|(name, cap)| Some(format!(",{name}={}", (**cap)?))).collect();
            mount_new("tmpfs", if *honours_suid { MsFlags::empty() } else { PLAIN }, &format!("mode=700{caps}"))
        }
        Source::Proc => mount_new("proc", PLAIN | MsFlags::MS_NOEXEC, ""),
        Source::Sealed => sys::attach_tree(&sys::copy_tree(target, MOUNT_ATTR_RDONLY)?, target),
        Source::Link(to) => symlink(to, target),
        Source::Text(text) => io::Write::write_all(&mut fs::File::create_new(target)?, text.as_bytes()),
    }
}
