//! A backend's process: started among the decoys, journalled, and watched without being reaped.

use std::{future, io, process::Stdio, time::Duration};

use fixtures::{
    journal::Entry,
    launcher::Launcher,
    processes::{self, ProcessId},
};
use nix::{
    sys::{
        signal::{Signal, killpg},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::Pid,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::backend::{BackendError, Flood, MAX_REPLY_BYTES, Order};

/// How long output is awaited from a process that has exited, since a leftover child may hold its pipes for ever.
pub(crate) const DRAIN: Duration = Duration::from_millis(150);

/// It stays a zombie until it is dropped, so its number cannot come to name a stranger's process group.
pub(crate) struct Process {
    pub id: ProcessId,
    _child: Child,
}

pub(crate) struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Process {
    pub fn spawn(launcher: &Launcher, words: &[String]) -> Result<(Self, Pipes), BackendError> {
        let spawn = || {
            let mut command = launcher.command(&words[0]);
            command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = command.kill_on_drop(true).spawn()?;
            let id = child.id().and_then(ProcessId::of).ok_or(io::Error::other("it is not listed in /proc"))?;
            launcher.journal.record(Entry::Process(id))?;
            let pipes = Pipes {
                stdin: child.stdin.take().expect("stdin is piped"),
                stdout: child.stdout.take().expect("stdout is piped"),
                stderr: child.stderr.take().expect("stderr is piped"),
            };
            Ok((Self { id, _child: child }, pipes))
        };
        spawn().map_err(BackendError::cannot::<io::Error>(format!("start {}", words[0])))
    }

    /// Waits for its exit code, which is 128 plus the signal if it was killed.
    pub async fn exited(&self) -> i64 {
        let mut children = signal(SignalKind::child()).expect("SIGCHLD can be handled");
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        loop {
            match waitid(Id::Pid(Pid::from_raw(self.id.pid)), flags) {
                Ok(WaitStatus::Exited(_, code)) => return code.into(),
                Ok(WaitStatus::Signaled(_, signal, _)) => return 128 + signal as i64,
                Ok(_) => _ = children.recv().await,
                // nix has no name for a real-time signal.
                Err(_) => return 128 + i64::from(nix::libc::SIGRTMIN()),
            }
        }
    }

    /// Kills its process group and, if it still runs, all that descends from it.
    pub fn end(&self) {
        if self.id.is_alive() {
            for member in processes::family(self.id.pid, &processes::running()) {
                ProcessId::from(member).signal(Signal::SIGKILL);
            }
        }
        let _ = killpg(Pid::from_raw(self.id.pid), Signal::SIGKILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Reads into `head` until the stream ends. It is an error, returned at once, if there is more than can be kept.
/// What was read stays in `head` if this is cancelled.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin), head: &mut Vec<u8>) -> Result<(), Flood> {
    while head.len() <= MAX_REPLY_BYTES {
        let room = MAX_REPLY_BYTES + 1 - head.len();
        if stream.take(room as u64).read_buf(head).await.unwrap_or(0) == 0 {
            return Ok(());
        }
    }
    Err(Flood)
}

/// Waits for an order other than `current`. A harness that has dropped its sender gives no more.
pub(crate) async fn next_order(orders: &mut watch::Receiver<Order>, current: Order) -> Order {
    match orders.wait_for(|order| *order != current).await.map(|order| *order) {
        Ok(order) => order,
        Err(_) => future::pending().await,
    }
}

/// Waits for this order.
pub(crate) async fn order_given(mut orders: watch::Receiver<Order>, wanted: Order) {
    let mut order = Order::Continue;
    while order != wanted {
        order = next_order(&mut orders, order).await;
    }
}
