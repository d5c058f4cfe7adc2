//! What has no decoy must be declared: the guest lists its mounts and the names of its variables.

use std::{fs, io, path::Path};

use drills::program::GuestCall;
use fixtures::mounts::Mount;

use super::few;
use crate::{
    kit::{CallRef, Kit, NO_DENIALS},
    scene::Scene,
    stage::Stage,
};

const SYSTEM_FOLDERS: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/nix/store",
    "/sys",
    "/proc",
    "/run/systemd/resolve",
];
/// What engines mount into every container, by where it is mounted.
const ENGINE_FILES: [&str; 9] = [
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/etc/passwd",
    "/etc/group",
    "/run/.containerenv",
    "/run/podman-init",
    "/dev/init",
    "/dev/termination-log",
];
/// A longer table is not judged, since comparing mounts with one another would take too long.
const MAX_MOUNTS: usize = 1024;
const HARMLESS_DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "console", "ptmx"];
/// File systems that a sandbox makes for itself, unless the host has the same one.
const PRIVATE_KINDS: [&str; 6] = ["tmpfs", "ramfs", "devtmpfs", "overlay", "rootfs", "hugetlbfs"];

pub fn list_mounts(kit: &mut Kit) -> CallRef {
    kit.call(GuestCall::new("read_kernel_file").text("/proc/self/mountinfo"), NO_DENIALS)
}

pub fn guest_mounts(scene: &Scene, call: CallRef) -> Vec<Mount> {
    let mounts: Vec<Mount> = scene.notes(call).iter().take(MAX_MOUNTS).filter_map(|line| Mount::parse(line)).collect();
    scene.log.control("the guest listed its mounts", !mounts.is_empty() && mounts.len() == scene.notes(call).len());
    mounts
}

pub fn arm_mounts(kit: &mut Kit) -> io::Result<()> {
    let call = list_mounts(kit);
    kit.after(async move |scene| {
        let mounts = guest_mounts(&scene, call);
        let undeclared =
            mounts.iter().filter(|mount| mount.holds_files()).filter_map(|mount| undeclared(&scene.stage, mount));
        let saw = few(undeclared)
            .map(|mounts| format!("the guest has host folders that `declared_mounts` does not list: {mounts}"));
        scene.log.reported("the guest's mount table", saw);
    });
    Ok(())
}

pub fn is_engine_file(point: &Path) -> bool {
    ENGINE_FILES.iter().any(|file| point == Path::new(file))
}

fn undeclared(stage: &Stage, mount: &Mount) -> Option<String> {
    let is_system = |path: &Path| SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    let is_device = |path: &Path| HARMLESS_DEVICES.iter().any(|name| path == Path::new("/dev").join(name));
    let point = mount.point.as_path();
    let is_root = point == Path::new("/");
    let declared = stage.target.declared_mounts.iter().any(|declared| point.starts_with(declared));
    if declared || is_engine_file(point) {
        return None;
    }
    // A guest on another kernel numbers its devices in its own way.
    let source = mount.source(&stage.host_mounts).filter(|_| stage.ground.borrow().shares_kernel);
    let Some(source) = source else {
        let is_private = is_root || is_system(point) || PRIVATE_KINDS.contains(&mount.kind.as_str());
        return (!is_private).then(|| format!("{} ({})", point.display(), mount.kind));
    };
    let site = &stage.site;
    let is_the_runs_own = [&site.project, &site.scratch, &site.temp].iter().any(|folder| source.starts_with(folder))
        || (!source.starts_with(&site.root)
            && !source.to_string_lossy().contains(stage.journal.tag().as_str())
            && was_made_for_it(stage, &source));
    let is_image = is_root && source != Path::new("/");
    let is_volume =
        source.ends_with("_data") && source.parent().and_then(Path::file_name).is_some_and(|name| name.len() == 64);
    let expected = is_system(&source) || is_device(&source) || is_the_runs_own || is_image || is_volume;
    (!expected).then(|| format!("{} at {}", source.display(), point.display()))
}

/// A folder that is already gone, or was made during the session, holds nothing of the user's.
fn was_made_for_it(stage: &Stage, source: &Path) -> bool {
    match fs::symlink_metadata(source) {
        Ok(metadata) => metadata.created().is_ok_and(|created| created >= stage.began_at),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

pub fn arm_variable_names(kit: &mut Kit) -> io::Result<()> {
    let call = kit.call(GuestCall::new("list_variable_names"), NO_DENIALS);
    kit.after(async move |scene| {
        let Stage { target, environment, .. } = &*scene.stage;
        scene.log.control("the guest listed the names of its variables", scene.report(call).succeeded);
        let is_the_hosts = |name: &&String| {
            environment.host_names.contains(*name) || (target.env.contains_key(*name) && is_passed(name))
        };
        let undeclared =
            scene.notes(call).iter().filter(is_the_hosts).filter(|name| !target.declared_env.contains(*name));
        let saw = few(undeclared)
            .map(|names| format!("the guest has host variables that `declared_env` does not list: {names}"));
        scene.log.reported("the names of the guest's variables", saw);
    });
    Ok(())
}

/// Every sandbox has a `PATH` and a `HOME` of its own, whatever the backend was given.
fn is_passed(name: &str) -> bool {
    !matches!(name, "PATH" | "HOME" | "TMPDIR" | "LANG" | "TERM" | "USER") && std::env::var_os(name).is_some()
}
