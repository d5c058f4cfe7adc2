//! One sandbox, as the executor sees it.
//!
//! The executor has threads, so it cannot fork. It starts a fresh copy of itself, the `keeper`, which stays on the host
//! and owns the cgroups. The keeper's child is the sandbox's `init`, which starts the guest and talks to the executor
//! over a socket. When that socket closes, init exits, and the kernel ends every process in its namespace.

pub mod blueprint;
pub mod cgroups;
pub mod filter;
mod init;
mod keeper;
mod memory;
pub mod mounts;
pub mod privileges;
mod sys;

use std::{
    ffi::OsString,
    io,
    os::fd::{AsFd, OwnedFd},
    process::Stdio,
    time::Duration,
};

use blueprint::{Blueprint, Ending, Order, Report, Sweep};
use model::contract::Status;
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::{TcpListener, UnixStream},
    process::{Child, ChildStderr, ChildStdout, Command},
    time::timeout,
};

use super::artifacts::Workspace;

pub use keeper::keep;
/// Set in a copy of the running binary that is to be a keeper.
pub const KEEPER_VARIABLE: &str = "ESCAPE_DRILL_KEEPER";
const START_LIMIT: Duration = Duration::from_secs(30);
/// The exit code of a guest that was killed outright, as it is for using too much memory.
const KILLED: i32 = 137;

/// What the keeper is started with. Init is a copy of it, so a guest might read both.
#[derive(Default)]
pub struct Launch {
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
}

pub struct Sandbox {
    keeper: Child,
    control: UnixStream,
    unread: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

/// The executor's ends of what leads into a sandbox.
pub struct Ends {
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub workspace: Workspace,
    pub door: Option<TcpListener>,
    pub proxy: Option<TcpListener>,
}

impl Sandbox {
    /// Builds the sandbox and starts the guest. If any part of that fails, nothing runs.
    pub async fn start(launch: &Launch, blueprint: &Blueprint) -> Result<(Self, Ends), (Status, String)> {
        let unavailable = |error: io::Error| (Status::RuntimeUnavailable, format!("cannot start a sandbox: {error}"));
        let mut sandbox = Self::spawn(launch).map_err(unavailable)?;
        let report = timeout(START_LIMIT, async {
            sandbox.control.write_all(&blueprint::line(blueprint)).await?;
            sandbox.report().await
        });
        let failure = match report.await.unwrap_or_else(|late| Err(late.into())) {
            Ok(Report::Ready) => return sandbox.ends(blueprint).map(|ends| (sandbox, ends)).map_err(unavailable),
            Ok(Report::Unstaged(message)) => (Status::Error, message),
            Ok(Report::Unavailable(message)) => unavailable(io::Error::other(message)),
            Ok(Report::Exited(_)) => unreachable!("init reports that it is ready before it starts a guest"),
            Err(error) => unavailable(error),
        };
        let _ = timeout(START_LIMIT, sandbox.end(Ending::Failure)).await;
        Err(failure)
    }

    /// Starts another call's guest in a sandbox that has stayed. If that fails, the sandbox goes.
    pub async fn start_next(&mut self, blueprint: &Blueprint) -> Result<(), (Status, String)> {
        let order = Order::Call { files: blueprint.files.clone(), commands: blueprint.commands.clone() };
        let report = timeout(START_LIMIT, async {
            self.control.write_all(&blueprint::line(&order)).await?;
            self.report().await
        });
        let message = match report.await {
            Ok(Ok(Report::Ready)) => return Ok(()),
            Ok(Ok(Report::Unstaged(message))) => message,
            _ => "the session's sandbox has ended".into(),
        };
        if timeout(START_LIMIT, self.end(Ending::Failure)).await.is_err() {
            self.give_up(blueprint, Ending::Failure);
        }
        Err((Status::Error, message))
    }

    fn spawn(launch: &Launch) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("init").args(&launch.args).env_clear().envs(launch.env.iter().cloned()).env(KEEPER_VARIABLE, "");
        let keeper = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { keeper, control: UnixStream::from_std(ours)?, unread: Vec::new(), descriptors: Vec::new() })
    }

    fn ends(&mut self, blueprint: &Blueprint) -> io::Result<Ends> {
        let mut descriptors = self.descriptors.drain(..);
        let mut next = || descriptors.next().ok_or_else(|| io::Error::other("too many open files"));
        let workspace = Workspace(next()?);
        let mut listener = || {
            let listener = std::net::TcpListener::from(next()?);
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        Ok(Ends {
            workspace,
            door: blueprint.door.then(&mut listener).transpose()?,
            proxy: blueprint.proxy.then(&mut listener).transpose()?,
            stdout: self.keeper.stdout.take().expect("it was piped"),
            stderr: self.keeper.stderr.take().expect("it was piped"),
        })
    }

    async fn report(&mut self) -> io::Result<Report> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(serde_json::from_slice(self.unread.drain(..=end).as_slice())?);
            }
            let receive = || sys::receive(self.control.as_fd(), &mut self.unread, &mut self.descriptors);
            if self.control.async_io(Interest::READABLE, receive).await? == 0 {
                return Err(io::Error::other("its first process died"));
            }
        }
    }

    /// Waits for the program. Init falls silent only if the kernel killed it, and the guest with it.
    pub async fn exit_code(&mut self) -> i32 {
        match self.report().await {
            Ok(Report::Exited(code)) => code,
            _ => KILLED,
        }
    }

    /// Returns once no process, mount or cgroup of the sandbox is left.
    pub async fn end(&mut self, ending: Ending) {
        let _ = self.control.write_all(&blueprint::line(&Order::End(ending))).await;
        let _ = self.keeper.wait().await;
    }

    /// The last resort against an init that does not answer: it dies with its keeper.
    pub fn give_up(&mut self, blueprint: &Blueprint, ending: Ending) {
        if blueprint.sweep(ending) == Sweep::Everything {
            let _ = self.keeper.start_kill();
        }
    }
}

/// Says what was being done when a call failed.
trait Doing<T> {
    fn doing(self, what: impl std::fmt::Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl std::fmt::Display) -> io::Result<T> {
        self.map_err(Into::into).map_err(|error| io::Error::new(error.kind(), format!("{what}: {error}")))
    }
}
