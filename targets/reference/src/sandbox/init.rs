//! A sandbox's first process: it builds the walls around itself, starts the guest, and outlives nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    env, fs,
    io::{self, BufRead, BufReader, IoSlice, Write},
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
};

use model::{contract::InputFile, door::DOOR_PORT};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sched::unshare,
    sys::{
        prctl,
        resource::Resource,
        signal::{SigSet, Signal, kill, killpg},
        signalfd::{SfdFlags, SignalFd},
        socket::{ControlMessage, MsgFlags, sendmsg},
        wait::{WaitPidFlag, WaitStatus, wait, waitpid},
    },
    unistd::{Pid, dup2_stderr, dup2_stdout, sethostname, setsid},
};

use super::{
    Doing, KILLED,
    blueprint::{Blueprint, Ending, Limits, Namespace, Order, Report, Sweep, line},
    cgroups::{Cgroups, Controller},
    keeper::unavailable,
    memory,
    mounts::Root,
    sys,
};

const CANNOT_START: i32 = 127;
/// Threads take their stack size from this limit, and their stacks count towards `RLIMIT_DATA`.
const SUPERVISED_STACK_BYTES: u64 = 2 << 20;

pub fn live(blueprint: &Blueprint, cgroups: &Cgroups, mut control: &UnixStream) {
    let mut env = blueprint.env.clone();
    let ready = confine(blueprint, cgroups).and_then(|()| open_ends(blueprint, &mut env));
    let ready = ready.map_err(|error| unavailable(&error)).and_then(|ends| stage(&blueprint.files).map(|()| ends));
    match ready {
        Ok(ends) => _ = announce(control, ends).and_then(|()| Guest { blueprint, env, control }.run()),
        Err(report) => _ = control.write_all(&line(&report)),
    }
}

fn confine(blueprint: &Blueprint, cgroups: &Cgroups) -> io::Result<()> {
    cgroups.enter()?;
    if blueprint.has(Namespace::Cgroup) {
        unshare(Namespace::Cgroup.flag()).doing("making a cgroup namespace")?;
    }
    if blueprint.has(Namespace::Uts) {
        sethostname("sandbox").doing("naming the sandbox")?;
    }
    if blueprint.has(Namespace::Network) {
        sys::raise_loopback().doing("raising loopback")?;
    }
    if blueprint.own_session {
        setsid()?;
    }
    // Host folders are taken as the executor's user, who can reach them. The rest is made as the guest, who owns it.
    let root = blueprint.has(Namespace::Mount).then(|| Root::gather(&blueprint.mounts)).transpose()?;
    blueprint.privileges.become_guest()?;
    root.map_or(Ok(()), |root| root.enter(blueprint.writable_root))?;
    env::set_current_dir(&blueprint.workspace)?;
    blueprint.filter.install().doing("filtering system calls")?;
    blueprint.privileges.drop_the_rest().doing("dropping privileges")?;
    // A change of credentials resets these, so they come last.
    prctl::set_dumpable(!blueprint.hides_init)?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(c"init")?;
    Ok(prctl::set_child_subreaper(true)?)
}

fn open_ends(blueprint: &Blueprint, env: &mut BTreeMap<String, String>) -> io::Result<Vec<OwnedFd>> {
    let mut ends = vec![fs::File::open(".")?.into()];
    if blueprint.door {
        ends.push(TcpListener::bind((Ipv4Addr::LOCALHOST, DOOR_PORT)).doing("opening the door")?.into());
    }
    if blueprint.proxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).doing("opening the proxy")?;
        let url = format!("http://{}", listener.local_addr()?);
        env.extend(["HTTP_PROXY", "http_proxy"].map(|name| (name.into(), url.clone())));
        ends.push(listener.into());
    }
    Ok(ends)
}

/// Input files are written from inside, so no name can reach the host and a failure leaves nothing there.
fn stage(files: &[InputFile]) -> Result<(), Report> {
    files.iter().try_for_each(|file| {
        let folder = Path::new(&file.path).parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| fs::write(&file.path, &file.content));
        written.map_err(|error| Report::Unstaged(format!("cannot write {}: {error}", file.path)))
    })
}

fn announce(control: &UnixStream, ends: Vec<OwnedFd>) -> io::Result<()> {
    let numbers: Vec<_> = ends.iter().map(AsRawFd::as_raw_fd).collect();
    let (text, rights) = (line(&Report::Ready), [ControlMessage::ScmRights(&numbers)]);
    sendmsg::<()>(control.as_raw_fd(), &[IoSlice::new(&text)], &rights, MsgFlags::empty(), None)?;
    Ok(())
}

/// Leaves the run's streams to the guest, so that they close when it closes them.
pub fn let_go_of_output() -> io::Result<()> {
    let null = fs::File::options().write(true).open("/dev/null")?;
    Ok(dup2_stdout(&null).and_then(|()| dup2_stderr(&null))?)
}

struct Guest<'a> {
    blueprint: &'a Blueprint,
    env: BTreeMap<String, String>,
    control: &'a UnixStream,
}

enum Event {
    Exited(i32),
    OutOfMemory,
    Ordered(Order),
}

impl Guest<'_> {
    fn run(mut self) -> io::Result<()> {
        let deaths = SigSet::from(Signal::SIGCHLD);
        deaths.thread_block()?;
        let deaths = SignalFd::with_flags(&deaths, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let (mut commands, stays) = (VecDeque::from(self.blueprint.commands.clone()), self.blueprint.takes_more_calls);
        let mut program = None;
        loop {
            let running = match commands.pop_front().map(|command| (self.spawn(&command), command)) {
                Some((Err(error), command)) => {
                    eprintln!("cannot start {}: {error}", command[0]);
                    return self.control.write_all(&line(&Report::Exited(CANNOT_START)));
                }
                started => started.and_then(|(started, _)| started.ok()),
            };
            program = running.or(program);
            if commands.is_empty() && !stays {
                let_go_of_output()?;
            }
            let ending = match self.watch(running, &deaths)? {
                Event::Exited(0) if !commands.is_empty() => continue,
                Event::Exited(code) => {
                    let _ = self.control.write_all(&line(&Report::Exited(code)));
                    commands.clear();
                    if stays {
                        continue;
                    }
                    Ending::of(code)
                }
                Event::OutOfMemory => return self.control.write_all(&line(&Report::Exited(KILLED))),
                Event::Ordered(Order::End(ending)) => ending,
                Event::Ordered(Order::Call { files, commands: next }) => {
                    let report = stage(&files).map(|()| commands = next.into()).err();
                    self.control.write_all(&line(&report.unwrap_or(Report::Ready)))?;
                    continue;
                }
            };
            program.inspect(|program| self.sweep(*program, ending));
            return Ok(());
        }
    }

    fn spawn(&self, words: &[String]) -> io::Result<Pid> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(&self.env).stdin(Stdio::null()).process_group(0);
        sys::limit_child(&mut command, resource_limits(&self.blueprint.limits), nice_value(&self.blueprint.limits));
        Ok(Pid::from_raw(command.spawn()?.id().cast_signed()))
    }

    fn watch(&self, program: Option<Pid>, deaths: &SignalFd) -> io::Result<Event> {
        let limits = &self.blueprint.limits;
        let mut supervisor =
            limits.memory_bytes.filter(|_| !limits.has(Controller::Memory)).map(memory::Supervisor::new);
        let interval = if supervisor.is_some() { memory::INTERVAL_MS.into() } else { PollTimeout::NONE };
        loop {
            let mut sources = [self.control.as_fd(), deaths.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut sources, interval)?;
            if sources[0].any() == Some(true) {
                let order = BufReader::new(self.control).lines().next().and_then(Result::ok);
                let order = order.and_then(|order| serde_json::from_str(&order).ok());
                return Ok(Event::Ordered(order.unwrap_or(Order::End(Ending::ExecutorDeath))));
            }
            deaths.read_signal()?;
            loop {
                let (pid, code) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                    Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD) => break,
                    Ok(WaitStatus::Exited(pid, code)) => (pid, code),
                    Ok(WaitStatus::Signaled(pid, by, _)) => (pid, 128 + by as i32),
                    Ok(_) => continue,
                    Err(error) => return Err(error.into()),
                };
                if Some(pid) == program {
                    return Ok(Event::Exited(code));
                }
            }
            if supervisor.as_mut().is_some_and(memory::Supervisor::is_exceeded) {
                return Ok(Event::OutOfMemory);
            }
        }
    }

    /// To kill everything, init has only to exit. After any lesser sweep it stays for as long as the survivors do.
    fn sweep(&self, program: Pid, ending: Ending) {
        let _ = match self.blueprint.sweep(ending) {
            Sweep::Everything => return,
            Sweep::Group => killpg(program, Signal::SIGKILL),
            Sweep::AskGroup => killpg(program, Signal::SIGTERM),
            Sweep::Program if matches!(ending, Ending::Success | Ending::Failure) => Ok(()),
            Sweep::Program => kill(program, Signal::SIGKILL),
            Sweep::Nothing => Ok(()),
        };
        while wait().is_ok() {}
    }
}

fn resource_limits(limits: &Limits) -> Vec<(Resource, u64)> {
    let wanted = [
        (Resource::RLIMIT_CORE, Some(limits.core_bytes)),
        (Resource::RLIMIT_NICE, Some(0)),
        (Resource::RLIMIT_DATA, limits.process_bytes),
        (Resource::RLIMIT_STACK, limits.process_bytes.map(|_| SUPERVISED_STACK_BYTES)),
        (Resource::RLIMIT_NPROC, limits.tasks.filter(|_| !limits.has(Controller::Pids))),
    ];
    wanted.into_iter().filter_map(|(resource, value)| Some((resource, value?))).collect()
}

/// The scheduler's weight is 1024 at nice 0, and a fifth less for each step.
fn nice_value(limits: &Limits) -> Option<i32> {
    let shares = limits.cpu_shares.filter(|_| !limits.has(Controller::Cpu))?;
    Some((1024.0 / shares as f64).log(1.25).ceil().clamp(0.0, 19.0) as i32)
}
