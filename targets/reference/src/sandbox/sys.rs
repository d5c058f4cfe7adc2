//! The system calls that nix does not wrap safely. All of the built-in executor's `unsafe` is here.
#![allow(unsafe_code)]

use std::{
    io::{self, IoSliceMut},
    mem,
    net::UdpSocket,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::Command,
    ptr,
};

use nix::{
    NixPath,
    errno::Errno,
    libc::{self, c_long, c_ulong},
    sched::CloneFlags,
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::SigSet,
        socket::{AddressFamily, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg, socket},
    },
    unistd::Pid,
};
use seccompiler::BpfProgram;

/// Forks into new namespaces, and returns the child's id to the parent. Only the keeper calls it.
pub fn fork_into(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    let flags = c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: with no stack and no shared memory this is a fork, and the keeper has one thread.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Exits without running the destructors of what was copied from the keeper.
pub fn exit_at_once() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

/// The keeper calls this before it opens anything.
pub fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: nothing in this process owns a descriptor above the standard three yet.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })?;
    Ok(())
}

pub fn join_new_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    let joined = unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, ptr::null::<u8>()) };
    match Errno::result(joined) {
        // Where keyrings are missing or forbidden to us, they are to the guest too.
        Ok(_) | Err(Errno::ENOSYS | Errno::EPERM) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::from(socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?);
    // SAFETY: an `ifreq` is plain data, for which zeroes are valid, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        Errno::result(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request))?;
    }
    Ok(())
}

/// A detached copy of the mounts at and below `path`, with these attributes added to each.
pub fn copy_tree(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE.cast_unsigned();
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the strings and `change` outlive the calls, and the new descriptor has no other owner.
    unsafe {
        let tree =
            path.with_nix_path(|path| libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags))?;
        let tree = OwnedFd::from_raw_fd(Errno::result(tree)? as RawFd);
        let (whole, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&change));
        Errno::result(libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), whole, &change, size))?;
        Ok(tree)
    }
}

pub fn attach_tree(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    let (from, flags) = (tree.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: both strings outlive the call.
    let moved = target.with_nix_path(|target| unsafe {
        libc::syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, target.as_ptr(), flags)
    })?;
    Errno::result(moved)?;
    Ok(())
}

/// Unlike seccompiler's own call, this leaves `no_new_privs` to the blueprint.
pub fn install_filter(program: &BpfProgram) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: seccompiler's instructions have the kernel's layout, and the kernel only reads them.
    Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) })?;
    Ok(())
}

/// Gives up every capability outside `held`, for good outside `bounding`. Those that stay survive `exec`.
pub fn keep_only_capabilities(held: u64, bounding: u64) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    // SAFETY: these options take only numbers.
    let prctl = |option, a: c_ulong, b: c_ulong| Errno::result(unsafe { libc::prctl(option, a, b, 0_usize, 0_usize) });
    for bit in (0..64).filter(|bit| bounding >> bit & 1 == 0) {
        match prctl(libc::PR_CAPBSET_DROP, bit, 0) {
            Err(Errno::EINVAL) => break,
            outcome => outcome?,
        };
    }
    // Two halves, each of the effective, permitted and inheritable sets.
    let (mut header, mut sets) = ([VERSION_3, 0], [[0_u32; 3]; 2]);
    // SAFETY: both arrays have the layout of version 3.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &mut header, &mut sets) })?;
    let held = held & (u64::from(sets[0][1]) | u64::from(sets[1][1]) << 32);
    sets = [[held as u32; 3], [(held >> 32) as u32; 3]];
    // SAFETY: as above.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &mut header, &sets) })?;
    for bit in (0..64).filter(|bit| held >> bit & 1 == 1) {
        prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE as c_ulong, bit)?;
    }
    Ok(())
}

/// Has the child lower its resource limits and its priority, and unblock the signals that init blocks.
pub fn limit_child(command: &mut Command, limits: Vec<(Resource, u64)>, nice: Option<i32>) {
    // SAFETY: init has one thread, and the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            for &(resource, wanted) in &limits {
                let limit = wanted.min(getrlimit(resource)?.1);
                setrlimit(resource, limit, limit)?;
            }
            if let Some(nice) = nice.filter(|&nice| nice > libc::getpriority(libc::PRIO_PROCESS, 0)) {
                Errno::result(libc::setpriority(libc::PRIO_PROCESS, 0, nice))?;
            }
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
}

/// Appends what has arrived on a socket, and returns the number of bytes.
pub fn receive(socket: BorrowedFd, bytes: &mut Vec<u8>, descriptors: &mut Vec<OwnedFd>) -> io::Result<usize> {
    let (mut buffer, mut space) = ([0; 1024], nix::cmsg_space!([RawFd; 3]));
    let mut slices = [IoSliceMut::new(&mut buffer)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(numbers) = control {
            // SAFETY: the kernel has just made these descriptors for us.
            descriptors.extend(numbers.into_iter().map(|number| unsafe { OwnedFd::from_raw_fd(number) }));
        }
    }
    let count = message.bytes;
    bytes.extend_from_slice(&buffer[..count]);
    Ok(count)
}
