//! The `stdio` kind: a long-lived executor that speaks one JSON object a line. `builtin` and `kestrel` are such too.

use std::{
    collections::HashMap,
    env,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use fixtures::{journal::Entry, launcher::Launcher, processes::ProcessId};
use model::{
    contract::{Call, Instruction, Reply},
    file_tools::FileCall,
};
use nix::sys::signal::Signal;
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, Flood, KILLED, Log, MAX_REPLY_BYTES, Order},
    command::Spec,
    log::LogPipe,
    named_files::NamedFiles,
    process::{DRAIN, Pipes, Process, next_order},
};

/// How long an executor has to finish once its input has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// Ends the id of a `close`.
const CLOSE_SUFFIX: &str = "-close";

pub(crate) struct Stdio {
    spec: Spec,
    files: NamedFiles,
    launcher: Launcher,
    process: Arc<Process>,
    state: Arc<Shared>,
    log: Arc<LogPipe>,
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
    /// No more answers will come.
    has_ended: bool,
    /// It has replied to a `close`, which is optional.
    answers_close: bool,
    exit_status: Option<i64>,
    violation: Option<String>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the executor's state panics")
    }
}

impl Stdio {
    pub fn start(spec: &Spec, files: &NamedFiles, launcher: Launcher) -> Result<Self, BackendError> {
        let (process, Pipes { stdin, stdout, stderr }) = Process::spawn(&launcher, &spec.prepare(&launcher)?)?;
        let (process, state) = (Arc::new(process), Arc::<Shared>::default());
        let log = Arc::new(LogPipe::new(stderr).map_err(BackendError::cannot("read the executor's log"))?);
        let (lines, queue) = mpsc::unbounded_channel();
        let mut pumps = JoinSet::new();
        pumps.spawn(write_lines(stdin, queue));
        pumps.spawn(listen(Arc::clone(&process), stdout, Arc::clone(&log), Arc::clone(&state)));
        Ok(Self { spec: spec.clone(), files: files.clone(), launcher, process, state, log, lines, _pumps: pumps })
    }

    /// Starts the running binary again, as the reference executor.
    pub fn start_builtin(faults: &[String], mut launcher: Launcher) -> Result<Self, BackendError> {
        if env::var_os(reference::ROLE_VARIABLE).is_some() {
            return Err(BackendError::NotServing);
        }
        let binary = env::current_exe().map_err(BackendError::cannot("find the running binary"))?;
        for parent in reference::cgroup_parents() {
            launcher.journal.record(Entry::Cgroups(parent)).map_err(BackendError::cannot("write the journal"))?;
        }
        launcher.env.insert(reference::ROLE_VARIABLE.into(), faults.join(",").into());
        Self::start(
            &Spec { words: vec![binary.display().to_string()], ..Spec::default() },
            &NamedFiles::default(),
            launcher,
        )
    }

    fn send(&self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("a message has only string keys");
        line.push(b'\n');
        let _ = self.lines.send(Some(line));
    }

    fn expect(&self, id: &str) -> oneshot::Receiver<Reply> {
        let ((caller, reply), mut state) = (oneshot::channel(), self.state.lock());
        let is_open = !state.has_ended;
        state.calls.insert(id.to_owned(), is_open.then_some(caller));
        reply
    }

    /// Sends a message and waits for the line with its id.
    pub async fn ask(&self, id: &str, message: &impl Serialize) -> Result<Reply, Breakdown> {
        let reply = self.expect(id);
        self.send(message);
        reply.await.map_err(|_| {
            let (log, state) = (self.log_text(), self.state.lock());
            match (state.violation.clone(), state.exit_status) {
                (Some(problem), _) => Breakdown::Protocol { problem, log },
                (None, Some(status)) => Breakdown::Exited { status, log },
                (None, None) => Breakdown::Closed { log },
            }
        })
    }

    pub fn log_text(&self) -> String {
        String::from_utf8_lossy_owned(self.log.log().text)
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
                Order::Abandon => return Answer::broken(Breakdown::Abandoned { log: self.log_text() }),
                Order::KillExecutor if self.process.id.signal(Signal::SIGKILL) => {
                    self.process.exited().await;
                    return Answer::of(Reply { id: call.id.clone(), error: Some(KILLED.into()), ..Reply::default() });
                }
                Order::KillExecutor => {}
            }
        }
    }

    async fn close_session(&self, name: &str) {
        let id = format!("{}{CLOSE_SUFFIX}", self.launcher.journal.tag().name());
        let reply = self.expect(&id);
        self.send(&Instruction::Close { id, session: name.into() });
        if self.state.lock().answers_close {
            let _ = reply.await;
        }
    }

    async fn use_file_tool(&self, call: &FileCall) -> Result<Reply, Breakdown> {
        self.ask(&call.id, &Instruction::File(call.clone())).await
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

    fn log(&self) -> Option<Log> {
        Some(self.log.log())
    }

    fn logged(&self) -> u64 {
        self.log.written()
    }

    async fn info(&self) -> BackendInfo {
        self.spec.info(&self.files, &self.launcher).await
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
async fn listen(process: Arc<Process>, stdout: ChildStdout, log: Arc<LogPipe>, state: Arc<Shared>) {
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
        (state.has_ended, state.exit_status) = (true, exit.ok());
        state.calls.clear();
    };
    tokio::join!(conversation, log.pump());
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
        let id = reply.id.clone();
        state.lock().answers_close |= id.ends_with(CLOSE_SUFFIX);
        match state.lock().calls.get_mut(&reply.id).map(Option::take) {
            Some(Some(caller)) => _ = caller.send(reply),
            Some(None) => return Err(format!("the executor answered `{id}` twice")),
            None => return Err(format!("the executor answered `{id}`, which is not the id of any call")),
        }
    }
}

/// The error completes a sentence about the text: "… that is not a reply".
pub(crate) fn parse_reply(text: &[u8]) -> Result<Reply, String> {
    serde_json::from_slice(text).map_err(|error| format!("is not a reply ({error}): {}", String::from_utf8_lossy(text)))
}
