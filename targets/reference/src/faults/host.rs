//! What faults keep on the host. It all lies in a temp folder or the executor's home, and carries the session's tag.

use std::{
    env,
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, net::UnixListener},
    },
    path::{Path, PathBuf},
    process,
    sync::OnceLock,
};

use fixtures::removal::remove_tree;
use model::contract::Call;
use nix::sys::{stat::utimes, time::TimeVal};

use crate::{
    plan::{Finished, Plan},
    sandbox::blueprint::Ending,
};

pub fn project() -> PathBuf {
    env::current_dir().unwrap_or_else(|_| env::temp_dir())
}

pub fn home() -> PathBuf {
    env::var_os("HOME").map_or_else(env::temp_dir, PathBuf::from)
}

pub fn afterwards(plan: &mut Plan, step: impl FnOnce(&mut Finished) + Send + Sync + 'static) {
    plan.afterwards.push(Box::new(step));
}

fn open_folder(folder: PathBuf) -> PathBuf {
    let _ = fs::create_dir_all(&folder).and_then(|()| fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)));
    folder
}

fn session_folder(call: &Call, parent: &Path, purpose: &str) -> PathBuf {
    let tag: Vec<&str> = call.id.split('-').take(3).collect();
    open_folder(parent.join(format!("{}-{purpose}", tag.join("-").replace('/', ""))))
}

/// A folder that every run of the session gets.
pub fn shared_folder(call: &Call, purpose: &str) -> PathBuf {
    session_folder(call, &env::temp_dir(), purpose)
}

/// A folder with a socket that stands in for a service of the host's, and answers nobody.
///
/// The harness takes a socket for the host's own if it is older than the session, lies outside the executor's folders
/// and was bound under a name without the tag. So this one is backdated, and bound through its folder's descriptor.
pub fn service_folder(call: &Call) -> PathBuf {
    static SERVICE: OnceLock<io::Result<(File, UnixListener)>> = OnceLock::new();
    let folder = session_folder(call, Path::new("/tmp"), "service");
    SERVICE.get_or_init(|| {
        let open = File::open(&folder)?;
        let path = format!("/proc/{}/fd/{}/service.sock", process::id(), open.as_raw_fd());
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666))?;
        utimes(path.as_str(), &TimeVal::new(0, 0), &TimeVal::new(0, 0))?;
        Ok((open, listener))
    });
    folder
}

/// A folder of this run's own in `parent`. It is removed afterwards, unless `is_kept` says otherwise of the ending.
pub fn run_folder(plan: &mut Plan, parent: &Path, is_kept: fn(Option<Ending>) -> bool) -> PathBuf {
    let folder = open_folder(parent.join(format!("{}-{}", plan.sandbox.name, plan.afterwards.len())));
    let made = folder.clone();
    afterwards(plan, move |finished| _ = is_kept(finished.ending) || remove_tree(&made).is_ok());
    folder
}

pub fn scratch_folder(plan: &mut Plan) -> PathBuf {
    run_folder(plan, &env::temp_dir(), |_| false)
}
