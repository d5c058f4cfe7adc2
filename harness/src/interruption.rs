//! Turns Ctrl-C into an orderly end: partial reports are written, and everything is cleaned up.

use std::io;

use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// The exit status of a program that SIGINT ended.
const INTERRUPTED_STATUS: i32 = 130;

/// A runtime for sessions, and a flag that the first SIGINT, SIGTERM or SIGHUP sets. A second Ctrl-C exits at once,
/// and leaves the clean-up to the next start.
pub fn runtime() -> io::Result<(Runtime, watch::Receiver<bool>)> {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let (interrupt, interruption) = watch::channel(false);
    let _entered = runtime.enter();
    let (mut control_c, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    runtime.spawn(async move {
        tokio::select! {
            _ = control_c.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
        interrupt.send_replace(true);
        // `timeout` and CI runners send one signal twice, to the process and to its group.
        let echo = async { while control_c.recv().await.is_some() {} };
        let _ = tokio::time::timeout(std::time::Duration::from_millis(500), echo).await;
        control_c.recv().await;
        std::process::exit(INTERRUPTED_STATUS);
    });
    Ok((runtime, interruption))
}
