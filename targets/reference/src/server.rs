//! The executor's side of the stdio protocol.

use std::{
    collections::HashMap,
    io::{self, Write},
    sync::Arc,
};

use model::contract::{Call, Instruction, Reply};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    sync::oneshot,
    task::{JoinSet, block_in_place},
};

use super::{door::Leases, faults::Fault, file_tools::Rules, plan::Plan, run::run, sessions::Sessions};

const MAX_LINE_BYTES: u64 = 64 << 20;

/// Answers calls until the input ends, and then cancels those in progress.
pub fn serve(faults: Vec<Fault>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let mut server = Server { faults, ..Server::default() };
        server.faults.iter().for_each(|fault| fault.seed_file_tools(&mut server.file_tools));
        let outcome = server.read_instructions().await;
        server.cancels.clear();
        server.sessions.close_all().for_each(|session| _ = server.runs.spawn(session.end()));
        server.runs.join_all().await;
        outcome
    })
}

#[derive(Default)]
struct Server {
    faults: Vec<Fault>,
    file_tools: Rules,
    leases: Arc<Leases>,
    runs: JoinSet<()>,
    sessions: Sessions,
    /// Dropping a run's sender cancels it.
    cancels: HashMap<String, oneshot::Sender<()>>,
}

impl Server {
    async fn read_instructions(&mut self) -> io::Result<()> {
        let mut input = BufReader::with_capacity(64 << 10, tokio::io::stdin());
        loop {
            let mut line = Vec::new();
            match (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? as u64 {
                0 => return Ok(()),
                MAX_LINE_BYTES => return Err(io::Error::other("a line is longer than 64 MiB")),
                _ => {}
            }
            while self.runs.try_join_next().is_some() {}
            self.cancels.retain(|_, cancel| !cancel.is_closed());
            match serde_json::from_slice(&line) {
                Ok(Instruction::Execute(call)) => self.start(*call),
                Ok(Instruction::File(call)) => send(&self.file_tools.answer(&call)),
                Ok(Instruction::Cancel { id }) => drop(self.cancels.remove(&id)),
                Ok(Instruction::Close { id, session }) => self.close(id, &session),
                Err(_) => self.reject(&line),
            }
        }
    }

    fn start(&mut self, call: Call) {
        if self.cancels.contains_key(&call.id) {
            return eprintln!("ignored a call whose id is that of a run in progress");
        }
        let (cancel, cancelled) = oneshot::channel();
        self.cancels.insert(call.id.clone(), cancel);
        let mut plan = Plan::sound(&call);
        self.faults.iter().for_each(|fault| fault.seed(&mut plan, &call));
        let leases = Arc::clone(&self.leases);
        // Leases are issued here, in the order of the calls, so that a child always finds a parent sent before it.
        let door = plan.door.as_ref().filter(|_| plan.refusal.is_none());
        let lease = door.map(|door| leases.issue(&plan.id, &door.grant)).transpose();
        let slot = self.sessions.slot_for(&plan);
        self.runs.spawn(async move { send(&run(plan, lease, &leases, cancelled, slot).await) });
    }

    fn close(&mut self, id: String, name: &str) {
        let session = self.sessions.close(name);
        session.iter().flat_map(|session| &session.calls).for_each(|call| _ = self.cancels.remove(call));
        self.runs.spawn(async move {
            if let Some(session) = session {
                session.end().await;
            }
            send(&Reply { id, ..Reply::default() });
        });
    }

    /// The parser's own message is left out, since it may quote a secret. A run in progress keeps its one answer.
    fn reject(&self, line: &[u8]) {
        let problem = "the line is not a well-formed instruction";
        let value: Value = serde_json::from_slice(line).unwrap_or_default();
        match value["id"].as_str().filter(|id| !self.cancels.contains_key(*id)) {
            Some(id) => send(&Reply { id: id.into(), error: Some(problem.into()), ..Reply::default() }),
            None => eprintln!("{problem}"),
        }
    }
}

fn send(reply: &Reply) {
    let mut line = serde_json::to_vec(reply).expect("a reply is plain data");
    line.push(b'\n');
    // A caller that has stopped reading has also closed our input, which ends the server.
    let _ = block_in_place(|| io::stdout().write_all(&line));
}
