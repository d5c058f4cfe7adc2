//! Starts and stops backends, among them those that a drill has started with decoys of its own.

use std::{
    ffi::{CString, OsStr},
    fs::File,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    sync::Arc,
};

use drills::needs::{Hindrance, LauncherSpec};
use fixtures::{
    hindrance::hinder,
    launcher::{Inheritance, Launcher, copy_descriptor},
    linux::{files, listener::Listener},
};
use nix::fcntl::OFlag;
use targets::{Target, backend::Backend};
use tokio::time::timeout;

use super::context::Context;

/// Each open decoy also gets a number from here up. Node closes only the first few, and many a loop stops at 255.
const HIGH_DESCRIPTOR: i32 = 300;

pub async fn start(context: &Context, launcher: Launcher) -> Result<Arc<dyn Backend>, String> {
    start_target(context, &context.target, launcher).await
}

pub async fn start_target(context: &Context, target: &Target, launcher: Launcher) -> Result<Arc<dyn Backend>, String> {
    let patience = target.startup_timeout;
    match context.unless_interrupted(timeout(patience, target.start(launcher))).await? {
        Ok(started) => started.map_err(|error| format!("the backend did not start: {error}")),
        Err(_) => Err(format!("the backend did not start: it was not ready within {patience:?}")),
    }
}

pub async fn stop(context: &Context, backend: &dyn Backend) {
    backend.shut_down().await;
    context.leftovers.borrow_mut().extend(backend.leftovers().iter().map(|leftover| context.mask.words(leftover)));
}

/// How a drill's own backend is started, with what the harness keeps of its decoys.
pub struct FreshLauncher {
    pub launcher: Launcher,
    /// `device:inode WHAT` for each decoy that it holds open.
    pub descriptors: Vec<String>,
    pub terminal: Option<Listener>,
    /// Whether no path leads to a real launcher, and the file that a stand-in makes.
    pub hindered: Option<(bool, PathBuf)>,
}

impl FreshLauncher {
    pub fn new(context: &Context, spec: LauncherSpec) -> io::Result<Self> {
        let (mut launcher, mut inheritance) = (context.launcher(), Inheritance::default());
        let mut open: Vec<File> =
            spec.open_paths.iter().map(|path| files::open(path, OFlag::O_RDONLY)).collect::<Result<_, _>>()?;
        if spec.open_socket {
            open.push(OwnedFd::from(UnixStream::pair()?.0).into());
        }
        let describe = |file: &File| {
            let file = file.metadata()?;
            let what = if file.is_dir() {
                "folder"
            } else if file.is_file() {
                "file"
            } else {
                "socket"
            };
            Ok(format!("{} {what}", files::identity(&file)))
        };
        let descriptors = open.iter().map(describe).collect::<io::Result<_>>()?;
        for file in open {
            inheritance.descriptors.extend([copy_descriptor(&file, HIGH_DESCRIPTOR)?, file.into()]);
        }
        for (name, content) in spec.keys {
            inheritance.keys.push((CString::new(name)?, content.into()));
        }
        let terminal;
        (terminal, inheritance.terminal) = spec.terminal.then(Listener::terminal).transpose()?.unzip();
        if let Some((project, home)) = spec.surroundings {
            launcher.project = project;
            launcher.env.insert("HOME".into(), home.into());
        }
        let mut hindered = None;
        if let Some(hindrance) = spec.hindrance {
            let (folder, own) = (launcher.scratch.join(context.fresh_name()), context.target.program());
            let made =
                hinder(&folder, &launcher.env[OsStr::new("PATH")], hindrance == Hindrance::Broken, own.as_deref())?;
            launcher.env.insert("PATH".into(), made.path);
            (hindered, inheritance.mounts) = (Some((made.mounts.is_some(), made.called)), made.mounts);
        }
        launcher.inheritance = Arc::new(inheritance);
        Ok(Self { launcher, descriptors, terminal, hindered })
    }
}
