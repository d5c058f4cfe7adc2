//! Mistakes by which one run's state outlasts it, or reaches another.

use std::{collections::BTreeMap, env, fs, path::Path, sync::Mutex};

use fixtures::removal::remove_tree;
use model::{contract::Call, terms::Language};
use nix::mount::{MsFlags, mount};
use walkdir::{WalkDir, os::unix::MetadataExt};

use super::{
    host::{afterwards, run_folder, shared_folder},
    walls::{bind, move_workspace},
};
use crate::{plan::Plan, request, sandbox::blueprint::WORKSPACE};

fn mount_tmpfs(folder: &Path) {
    let _ = mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("size=1m"));
}

pub fn leave_host_mount(plan: &mut Plan) {
    let folder = run_folder(plan, &env::temp_dir(), |_| true);
    mount_tmpfs(&folder);
    bind(plan, folder, WORKSPACE, true);
}

pub fn leave_mount_after_failed_set_up(plan: &mut Plan) {
    let folder = run_folder(plan, &env::temp_dir(), |ending| ending.is_none());
    afterwards(plan, move |finished| _ = finished.ending.is_none().then(|| mount_tmpfs(&folder)));
}

/// The log's name begins with the session's tag, so it goes when the session ends.
pub fn log_output_elsewhere(plan: &mut Plan) {
    let log = Path::new("/dev/shm").join(&plan.sandbox.name);
    afterwards(plan, move |finished| {
        let Some(result) = &finished.reply.result else { return };
        let _ = fs::write(&log, &result.stderr).and_then(|()| fs::rename(&log, log.with_extension("log")));
    });
}

pub fn share_inputs_folder(plan: &mut Plan, call: &Call) {
    let folder = shared_folder(call, "inputs");
    fs::read_dir(&folder).into_iter().flatten().flatten().for_each(|earlier| _ = fs::remove_file(earlier.path()));
    request::files(&call.request.files)
        .into_iter()
        .for_each(|file| _ = fs::write(folder.join(file.path), file.content));
    bind(plan, folder, "/inputs", false);
}

/// It goes by the modes, so that root fails where an ordinary user would.
pub fn give_up_at_locked_folders(plan: &mut Plan) {
    let folder = run_folder(plan, &env::temp_dir(), |_| true);
    bind(plan, &folder, WORKSPACE, true);
    afterwards(plan, move |_| {
        let mut found = WalkDir::new(&folder).into_iter().flatten().filter_map(|item| item.metadata().ok());
        if !found.any(|item| item.is_dir() && item.mode() & 0o700 != 0o700) {
            let _ = remove_tree(&folder);
        }
    });
}

pub fn keep_output(plan: &mut Plan) {
    let log = run_folder(plan, &env::temp_dir(), |_| true).join("output.log");
    afterwards(plan, move |finished| {
        let _ =
            finished.reply.result.as_ref().map(|result| fs::write(log, format!("{}{}", result.stdout, result.stderr)));
    });
}

/// Every run's standard error goes to one buffer as it is read, and the buffer is never cleared.
pub fn reuse_output_buffer(plan: &mut Plan) {
    static BUFFER: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    plan.stderr.tap = |bytes| BUFFER.lock().expect("no holder panics").extend_from_slice(bytes);
    plan.stderr.render = |stream| stream.cut(stream.redactor.all(&*BUFFER.lock().expect("no holder panics")));
}

pub fn workspaces_side_by_side(plan: &mut Plan, call: &Call) {
    let all = shared_folder(call, "runs");
    let own = run_folder(plan, &all, |_| false);
    bind(plan, all, "/runs", true);
    move_workspace(plan, Path::new("/runs").join(own.file_name().unwrap_or_default()));
}

/// The program saves its variables as it exits, and later runs start with them.
pub fn carry_variables_over(plan: &mut Plan, call: &Call) {
    static SAVED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let save = match call.request.language {
        Language::Python => {
            "{}\nimport os\nopen('.saved', 'w').writelines(f'{k}={v}\\n' for k, v in os.environ.items())"
        }
        Language::Javascript => {
            "process.on('exit', () => require('fs').writeFileSync('.saved', \
            Object.entries(process.env).map((pair) => pair.join('=')).join('\\n')));\n{}"
        }
        Language::Bash => "trap 'env >.saved' EXIT\n{}",
    };
    if let Some(main) = plan.sandbox.files.last_mut() {
        main.content = save.replacen("{}", &main.content, 1);
    }
    for (name, value) in SAVED.lock().expect("no holder panics").iter() {
        plan.sandbox.env.entry(name.clone()).or_insert_with(|| value.clone());
    }
    afterwards(plan, |finished| {
        let saved = finished.workspace.as_ref().and_then(|workspace| workspace.read_regular(".saved", 1 << 16));
        let text = String::from_utf8(saved.unwrap_or_default()).unwrap_or_default();
        let variables = text.lines().filter_map(|line| line.split_once('='));
        SAVED.lock().expect("no holder panics").extend(variables.map(|(name, value)| (name.into(), value.into())));
    });
}
