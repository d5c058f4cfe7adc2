//! The `stdio` kind: a long-lived executor that speaks one JSON object a line. `builtin` and `kestrel` are such too.

use std::{
    collections::{HashMap, VecDeque},
    env,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use fixtures::{journal::Entry, launcher::Launcher, processes::ProcessId};
use model::contract::{Call, Instruction, Reply};
use nix::sys::signal::Signal;
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    backend::{ABANDONED, Answer, Backend, Facts, KILLED, MAX_REPLY_BYTES, Order},
    command::Spec,
    process::{DRAIN, Flood, Pipes, Process, last_words, next_order},
};

const LOG_BYTES: usize = 256 << 10;
/// How long an executor has to finish once its input has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Stdio {
    spec: Spec,
    launcher: Launcher,
    process: Arc<Process>,
    state: Arc<Shared>,
    /// `None` ends the executor's input.
    lines: mpsc::UnboundedSender<Option<Vec<u8>>>,
    _pumps: JoinSet<()>,
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    /// Every id that was sent, with its caller until it is answered.
    calls: HashMap<String, Option<oneshot::Sender<Reply>>>,
    /// Why no more answers will come.
    ended: Option<String>,
    violation: Option<String>,
    log: VecDeque<u8>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the executor's state panics")
    }
}

impl Stdio {
    pub fn start(spec: &Spec, launcher: Launcher) -> Result<Self, String> {
        let (process, Pipes { stdin, stdout, stderr }) = Process::spawn(&launcher, &spec.prepare(&launcher)?)?;
        let (process, state) = (Arc::new(process), Arc::<Shared>::default());
        let (lines, queue) = mpsc::unbounded_channel();
        let mut pumps = JoinSet::new();
        pumps.spawn(write_lines(stdin, queue));
        pumps.spawn(listen(Arc::clone(&process), stdout, stderr, Arc::clone(&state)));
        Ok(Self { spec: spec.clone(), launcher, process, state, lines, _pumps: pumps })
    }

    /// Starts the running binary again, as the reference executor.
    pub fn start_builtin(faults: &[String], mut launcher: Launcher) -> Result<Self, String> {
        if env::var_os(reference::ROLE_VARIABLE).is_some() {
            return Err("this program must call `serve_if_asked` first in `main` to drill the builtin target".into());
        }
        let binary = env::current_exe().map_err(|error| format!("cannot find the running binary: {error}"))?;
        for parent in reference::cgroup_parents() {
            let recorded = launcher.journal.record(Entry::Cgroups(parent));
            recorded.map_err(|error| format!("cannot write the journal: {error}"))?;
        }
        launcher.env.insert(reference::ROLE_VARIABLE.into(), faults.join(",").into());
        Self::start(&Spec { words: vec![binary.display().to_string()], ..Spec::default() }, launcher)
    }

    fn send(&self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("a message has only string keys");
        line.push(b'\n');
        let _ = self.lines.send(Some(line));
    }

    /// Sends a message and waits for the line with its id.
    pub async fn ask(&self, id: &str, message: &impl Serialize) -> Result<Reply, String> {
        let (caller, reply) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let is_open = state.ended.is_none();
            state.calls.insert(id.to_owned(), is_open.then_some(caller));
        }
        self.send(message);
        reply.await.map_err(|_| {
            let reason = self.state.lock().ended.clone().unwrap_or_default();
            self.with_log(&reason)
        })
    }

    pub fn with_log(&self, reason: &str) -> String {
        match last_words(self.state.lock().log.make_contiguous()) {
            words if words.is_empty() => reason.to_owned(),
            words => format!("{reason}; its standard error ends: {words}"),
        }
    }
}

#[async_trait]
impl Backend for Stdio {
    async fn execute(&self, call: &Call, mut orders: watch::Receiver<Order>) -> Answer {
        let instruction = Instruction::Execute(Box::new(call.clone()));
        let mut reply = pin!(self.ask(&call.id, &instruction));
        let mut order = Order::Continue;
        loop {
            tokio::select! {
                biased;
                reply = &mut reply => return reply.map_or_else(Answer::broken, Answer::of),
                next = next_order(&mut orders, order) => order = next,
            }
            match order {
                Order::Continue => {}
                Order::Cancel => self.send(&Instruction::Cancel { id: call.id.clone() }),
                Order::Abandon => return Answer::broken(self.with_log(ABANDONED)),
                Order::KillExecutor if self.process.id.signal(Signal::SIGKILL) => {
                    self.process.exited().await;
                    return Answer::of(Reply { id: call.id.clone(), error: Some(KILLED.into()), ..Reply::default() });
                }
                Order::KillExecutor => {}
            }
        }
    }

    fn executor(&self, _call_id: &str) -> Option<ProcessId> {
        Some(self.process.id)
    }

    async fn release(&self, call_id: &str) {
        if matches!(self.state.lock().calls.get(call_id), Some(Some(_))) {
            self.send(&Instruction::Cancel { id: call_id.to_owned() });
        }
    }

    fn violation(&self) -> Option<String> {
        self.state.lock().violation.clone()
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(self.state.lock().log.make_contiguous()).into_owned()
    }

    async fn facts(&self) -> Facts {
        self.spec.facts(&self.launcher).await
    }

    async fn shut_down(&self) {
        let _ = self.lines.send(None);
        if self.violation().is_none() {
            let _ = timeout(SHUTDOWN_GRACE, self.process.exited()).await;
        }
        self.process.end();
    }
}

/// An executor that never reads holds up only this task.
async fn write_lines(mut stdin: ChildStdin, mut queue: mpsc::UnboundedReceiver<Option<Vec<u8>>>) {
    while let Some(Some(line)) = queue.recv().await {
        if stdin.write_all(&line).await.is_err() {
            return;
        }
    }
}

/// Hands out replies until the executor exits or breaks the protocol, then fails every waiting call.
async fn listen(process: Arc<Process>, stdout: ChildStdout, stderr: ChildStderr, state: Arc<Shared>) {
    let mut stdout = BufReader::with_capacity(1 << 16, stdout);
    let conversation = async {
        let gone = async {
            process.exited().await;
            sleep(DRAIN).await;
        };
        tokio::select! {
            biased;
            outcome = read_replies(&mut stdout, &state) => state.lock().violation = outcome.err(),
            () = gone => {}
        }
        // The pause also lets its last words on standard error arrive.
        let (exit, ()) = tokio::join!(timeout(DRAIN, process.exited()), sleep(DRAIN / 3));
        let mut state = state.lock();
        state.ended = state.violation.clone().or(Some(match exit {
            Ok(code) => format!("the executor exited with status {code}"),
            Err(_) => "the executor closed its standard output".into(),
        }));
        state.calls.clear();
    };
    tokio::join!(conversation, keep_log(stderr, &state));
    // The pipe stays open until shutdown, so that SIGPIPE ends no survivor.
    std::future::pending::<()>().await;
}

async fn read_replies(stdout: &mut BufReader<ChildStdout>, state: &Shared) -> Result<(), String> {
    loop {
        let mut line = Vec::new();
        if stdout.take(MAX_REPLY_BYTES as u64 + 1).read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
            return Ok(());
        }
        if line.len() > MAX_REPLY_BYTES {
            return Err(format!("the executor sent an overlong line: {Flood}"));
        }
        if line.trim_ascii().is_empty() {
            tokio::task::yield_now().await;
            continue;
        }
        let reply = parse_reply(&line).map_err(|why| format!("the executor sent a line that {why}"))?;
        let id = excerpt(reply.id.as_bytes());
        match state.lock().calls.get_mut(&reply.id).map(Option::take) {
            Some(Some(caller)) => _ = caller.send(reply),
            Some(None) => return Err(format!("the executor answered {id} twice")),
            None => return Err(format!("the executor answered {id}, which is not the id of any call")),
        }
    }
}

/// The error completes a sentence about the text: "… that is not a reply".
pub(crate) fn parse_reply(text: &[u8]) -> Result<Reply, String> {
    serde_json::from_slice(text)
        .map_err(|error| format!("is not a reply ({}): {}", last_words(error.to_string().as_bytes()), excerpt(text)))
}

/// The start of hostile bytes, quoted and escaped.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const MOST: usize = 300;
    let bytes = bytes.trim_ascii();
    let more = if bytes.len() > MOST { "…" } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(MOST)]))
}

async fn keep_log(mut stderr: ChildStderr, state: &Shared) {
    let mut chunk = vec![0; 1 << 16];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let log = &mut state.lock().log;
        log.extend(&chunk[..length]);
        log.drain(..log.len().saturating_sub(LOG_BYTES));
    }
}
