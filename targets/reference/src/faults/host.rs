//! What faults keep on the host. It all lies in the executor's own temp folder or home, and carries the session's tag.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fixtures::removal::remove_tree;
use model::contract::Call;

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

/// A folder that every run of the session gets.
pub fn shared_folder(call: &Call, purpose: &str) -> PathBuf {
    let tag: Vec<&str> = call.id.split('-').take(3).collect();
    open_folder(env::temp_dir().join(format!("{}-{purpose}", tag.join("-").replace('/', ""))))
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
