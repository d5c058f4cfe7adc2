//! The system calls that a guest may not make.

use std::{collections::BTreeMap, io};

use nix::libc::{self, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::{Deserialize, Serialize};

use super::{blueprint::Namespace, sys};

pub const MOUNTS: &[c_long] = &[
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
];
pub const NAMESPACES: &[c_long] = &[libc::SYS_unshare, libc::SYS_setns];
pub const KEYS: &[c_long] = &[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
pub const TRACING: &[c_long] =
    &[libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd, libc::SYS_kcmp];
pub const IO_URING: &[c_long] = &[libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
const KERNEL: &[c_long] = &[
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_open_by_handle_at,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    libc::SYS_syslog,
    libc::SYS_settimeofday,
    libc::SYS_clock_settime,
];
/// Memory that belongs to no process, which supervision cannot see.
pub const UNSEEN_MEMORY: &[c_long] =
    &[libc::SYS_memfd_create, libc::SYS_memfd_secret, libc::SYS_shmget, libc::SYS_msgget];
/// On x86-64, a call's number with this bit is the same call in the x32 interface.
const X32: c_long = 0x4000_0000;

#[derive(Default, Serialize, Deserialize)]
pub struct Filter {
    pub refused: Vec<c_long>,
    /// Empty where all are allowed. Others, such as `AF_VSOCK`, lead out of a network namespace.
    pub socket_families: Vec<i32>,
}

impl Filter {
    pub fn strict(memory_is_supervised: bool) -> Self {
        let memory = if memory_is_supervised { UNSEEN_MEMORY } else { &[] };
        Self {
            refused: [MOUNTS, NAMESPACES, KEYS, TRACING, IO_URING, KERNEL, memory].concat(),
            socket_families: vec![libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        }
    }

    pub fn allow(&mut self, calls: &[c_long]) {
        self.refused.retain(|call| !calls.contains(call));
    }

    pub fn install(&self) -> io::Result<()> {
        self.programs().map_err(io::Error::other)?.iter().try_for_each(sys::install_filter)
    }

    fn programs(&self) -> Result<Vec<BpfProgram>, BackendError> {
        let first_argument = |test, value: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64);
        let mut rules: BTreeMap<_, _> = self.refused.iter().map(|&call| (call, Vec::new())).collect();
        let mut programs = Vec::new();
        if !self.socket_families.is_empty() {
            let others = self.socket_families.iter().map(|&family| first_argument(SeccompCmpOp::Ne, family));
            rules.insert(libc::SYS_socket, vec![SeccompRule::new(others.collect::<Result<_, _>>()?)?]);
        }
        if self.refused.contains(&libc::SYS_unshare) {
            // Without capabilities, every other namespace needs a new user namespace first.
            let flag = Namespace::User.flag().bits();
            let new_user = first_argument(SeccompCmpOp::MaskedEq(flag as u64), flag)?;
            rules.insert(libc::SYS_clone, vec![SeccompRule::new(vec![new_user])?]);
            // A filter cannot read clone3's flags. Told that there is no such call, a C library uses clone.
            programs.push(compile([(libc::SYS_clone3, Vec::new())].into(), libc::ENOSYS)?);
        }
        if !rules.is_empty() {
            programs.push(compile(rules, libc::EPERM)?);
        }
        Ok(programs)
    }
}

fn compile(mut rules: BTreeMap<c_long, Vec<SeccompRule>>, errno: i32) -> Result<BpfProgram, BackendError> {
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_keys().map(|call| (call | X32, Vec::new())));
    }
    let refuse = SeccompAction::Errno(errno.cast_unsigned());
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
