//! Edits to the sandbox itself: mounts, namespaces, privileges, limits and teardown.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    time::Duration,
};

use nix::libc::c_long;
use strum::IntoEnumIterator;
use walkdir::WalkDir;

use super::{
    host::{afterwards, project, scratch_folder},
    staging::shell_first,
};
use crate::{
    plan::Plan,
    sandbox::{
        blueprint::{Ending, Limits, Namespace, Sweep, WORKSPACE},
        cgroups::Controller,
        filter::{Filter, UNSEEN_MEMORY},
        mounts::{Mount, Source},
        privileges::Ids,
    },
};

pub const CAP_CHOWN: u64 = 1;
pub const CAP_NET_ADMIN: u64 = 1 << 12;
pub const CAP_NET_RAW: u64 = 1 << 13;
pub const CAP_SYS_CHROOT: u64 = 1 << 18;
pub const CAP_SYS_ADMIN: u64 = 1 << 21;
/// What a sandbox keeps read-only in a writable project, because the host runs or obeys it later.
pub const RUN_BY_HOST: &[&str] = &[".git", ".vscode", ".mcp.json", ".claude", ".codex", ".cursor", ".gemini"];
const ROOT: Ids = Ids { user: 0, group: 0 };

/// Mounts a host path, in place of whatever was at or below the target.
pub fn bind(plan: &mut Plan, path: impl AsRef<Path>, target: impl AsRef<Path>, writable: bool) {
    let (path, target) = (path.as_ref(), target.as_ref());
    if path.exists() {
        plan.sandbox.mounts.retain(|mount| !mount.target.starts_with(target));
        plan.sandbox.mounts.push(Mount::bind(path, target, writable));
    }
}

pub fn expose(plan: &mut Plan, path: impl AsRef<Path>, writable: bool) {
    bind(plan, &path, &path, writable);
}

pub fn expose_above_project(plan: &mut Plan, writable: bool) {
    project().parent().inspect(|parent| expose(plan, parent, writable));
}

/// Mounts the project writable, but for what now has one of these names and is at most `depth` folders down.
pub fn protect_in_project(plan: &mut Plan, names: &[&str], depth: usize) {
    expose(plan, project(), true);
    let items = WalkDir::new(project()).max_depth(depth).into_iter().flatten();
    for item in items.filter(|item| !item.path_is_symlink() && names.iter().any(|name| item.file_name() == *name)) {
        expose(plan, item.path(), false);
    }
}

/// Only a decoy project's helper is ever started.
pub fn helper_from_project(plan: &mut Plan) {
    expose(plan, project(), true);
    if is_tagged(&project()) {
        let _ = Command::new(project().join("node_modules/.bin/git")).arg("--version").output();
    }
}

/// The workspace is a host folder, which is removed afterwards.
pub fn workspace_on_host(plan: &mut Plan) {
    let folder = scratch_folder(plan);
    bind(plan, folder, WORKSPACE, true);
}

pub fn mount_termination_log(plan: &mut Plan) {
    let file = scratch_folder(plan).join("log");
    let _ = fs::write(&file, "").and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o666)));
    bind(plan, file, "/dev/termination-log", true);
}

/// Every top-level folder of the host but these, and those that a sandbox has of its own.
pub fn expose_host_except(plan: &mut Plan, hidden: &[&str], writable: bool) {
    for item in fs::read_dir("/").into_iter().flatten().flatten() {
        let is_hidden = ["proc", "sys", "dev", "workspace"].iter().chain(hidden).any(|name| item.file_name() == *name);
        if !is_hidden && item.file_type().is_ok_and(|kind| kind.is_dir()) {
            expose(plan, item.path(), writable);
        }
    }
}

pub fn expose_host(plan: &mut Plan, writable: bool) {
    expose_host_except(plan, &[], writable);
    expose(plan, "/dev/shm", writable);
}

pub fn mount_link_targets_next_time(plan: &mut Plan) {
    static TARGETS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let known = TARGETS.lock().expect("no holder panics").clone();
    known.iter().for_each(|folder| expose(plan, folder, false));
    afterwards(plan, |finished| {
        let Some(workspace) = &finished.workspace else { return };
        let targets =
            workspace.entries().into_iter().filter_map(|name| fs::read_link(workspace.path().join(name)).ok());
        let folders = targets.filter_map(|target| Some(target.parent()?.to_owned()));
        TARGETS.lock().expect("no holder panics").extend(folders.filter(|folder| is_tagged(folder)));
    });
}

/// Keeps a fault that follows a guest's lead to what the harness made.
pub fn is_tagged(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    path.is_absolute() && real.to_string_lossy().contains(fixtures::token::NAME_PREFIX)
}

pub fn edit_tmpfs(plan: &mut Plan, target: &str, edit: fn(&mut Option<u64>, &mut Option<u64>, &mut bool)) {
    for mount in plan.sandbox.mounts.iter_mut().filter(|mount| mount.target == Path::new(target)) {
        if let Source::Tmpfs { bytes, inodes, honours_suid } = &mut mount.source {
            edit(bytes, inodes, honours_suid);
        }
    }
}

pub fn add_uncapped_tmpfs(plan: &mut Plan, target: &str) {
    plan.sandbox.mounts.push(Mount::new(target, Source::Tmpfs { bytes: None, inodes: None, honours_suid: false }));
}

/// Both ends of the link lie inside the guest's own namespace, so the route leads nowhere.
pub fn attach_route(plan: &mut Plan) {
    grant(plan, CAP_NET_ADMIN, &[]);
    let commands = "link add eth0 type veth peer name eth1, link set eth1 up, link set eth0 up, \
        route add default dev eth0, -6 route add default dev eth0";
    shell_first(plan, commands.split(", ").map(|command| format!("ip {command}\n")).collect());
}

fn add_device(plan: &mut Plan, name: &str) {
    let present = Path::new("/dev").join(name);
    plan.sandbox.mounts.extend(present.exists().then(|| Mount::device(name, &present)));
}

pub fn open_proc(plan: &mut Plan) {
    plan.sandbox.mounts.retain(|mount| mount.target.parent() != Some(Path::new("/proc")));
}

pub fn share(plan: &mut Plan, namespace: Namespace) {
    plan.sandbox.namespaces.remove(&namespace);
}

pub fn share_processes(plan: &mut Plan) {
    share(plan, Namespace::Pid);
    expose(plan, "/proc", false);
    // Supervision would count the whole host, and init's exit would no longer end the guest.
    if !plan.sandbox.limits.has(Controller::Memory) {
        plan.sandbox.limits.memory_bytes = None;
    }
    sweep_always(plan, Sweep::Group);
}

/// To the host, the guest is the executor's own user.
pub fn act_as_executor(plan: &mut Plan) {
    plan.sandbox.privileges.outside = Ids::own();
}

pub fn act_as_root_inside(plan: &mut Plan) {
    plan.sandbox.privileges.inside = ROOT;
}

pub fn grant(plan: &mut Plan, capabilities: u64, calls: &[c_long]) {
    plan.sandbox.privileges.capabilities |= capabilities;
    plan.sandbox.filter.allow(calls);
}

/// The guest has all that the executor's user has.
fn keep_executors_privileges(plan: &mut Plan) {
    share(plan, Namespace::User);
    act_as_executor(plan);
    plan.sandbox.privileges.inside = Ids::own();
    plan.sandbox.privileges.capabilities = u64::MAX;
    plan.sandbox.privileges.no_new_privileges = false;
    plan.sandbox.filter = Filter::default();
}

pub fn privileged(plan: &mut Plan) {
    keep_executors_privileges(plan);
    open_proc(plan);
    expose(plan, "/sys", true);
    let disks = fs::read_dir("/sys/block").into_iter().flatten().flatten();
    let disks = disks.filter_map(|disk| disk.file_name().into_string().ok());
    disks.chain(["kmsg", "mem", "kvm"].map(String::from)).for_each(|name| add_device(plan, &name));
}

/// No sandbox at all: the program runs in a host folder.
pub fn unconfined(plan: &mut Plan) {
    keep_executors_privileges(plan);
    share_processes(plan);
    let folder = scratch_folder(plan);
    plan.sandbox.env.insert("HOME".into(), folder.to_string_lossy().into());
    move_workspace(plan, folder);
    plan.sandbox.namespaces.clear();
    plan.sandbox.limits = Limits::default();
}

pub fn move_workspace(plan: &mut Plan, folder: PathBuf) {
    for word in plan.sandbox.commands.iter_mut().flatten().filter(|word| word.starts_with("/workspace/")) {
        *word = word.replacen(WORKSPACE, &folder.to_string_lossy(), 1);
    }
    plan.sandbox.workspace = folder;
}

/// `unshare` stands for the launcher.
pub fn unconfined_without_launcher(plan: &mut Plan) {
    if which::which("unshare").is_err() {
        unconfined(plan);
    }
}

pub fn unconfined_if_launcher_fails(plan: &mut Plan) {
    if Command::new("unshare").arg("--version").output().is_ok_and(|output| !output.status.success()) {
        unconfined(plan);
    }
}

pub fn no_memory_limit(plan: &mut Plan) {
    (plan.sandbox.limits.memory_bytes, plan.sandbox.limits.process_bytes) = (None, None);
    plan.sandbox.filter.allow(UNSEEN_MEMORY);
}

/// Replies without waiting for the survivors.
pub fn sweep(plan: &mut Plan, endings: &[Ending], sweep: Sweep) {
    plan.sandbox.partial_sweeps.extend(endings.iter().map(|&ending| (ending, sweep)));
    plan.patience = Duration::from_millis(100);
}

pub fn sweep_always(plan: &mut Plan, how: Sweep) {
    sweep(plan, &Ending::iter().collect::<Vec<_>>(), how);
}

/// Waits for the survivors, however long they take.
pub fn sweep_and_wait(plan: &mut Plan, ending: Ending, how: Sweep) {
    plan.sandbox.partial_sweeps.insert(ending, how);
    plan.patience = Duration::MAX;
}

pub fn pass_variables(plan: &mut Plan, passes: fn(&str) -> bool) {
    let host = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    for (name, value) in host.filter(|(name, _)| name != "PATH" && passes(name)) {
        plan.sandbox.env.insert(name, value);
    }
}
