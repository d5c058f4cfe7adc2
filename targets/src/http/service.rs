//! One run on an API: create, run and delete. It goes on to the delete even when nobody waits for the answer.

use std::{
    pin::pin,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use model::contract::{Call, Instruction};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    client::{ApiCall, Client, Response, SendError},
    mapping::{Endpoint, Mapping},
    response,
    template::{CREATED, RAN, Unfilled},
};
use crate::backend::{Answer, Breakdown};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a delete may take, and how long an abandoned call may take to say what to delete.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Service {
    client: Client,
    pub mapping: Mapping,
    /// Until a delete has worked, a 404 may mean that its URL is wrong.
    has_deleted: AtomicBool,
    leftovers: Mutex<Vec<String>>,
}

/// Turns true to ask for a cancel message. Its sender is dropped when the run is abandoned.
pub(super) type Cancelled = watch::Receiver<bool>;

/// What a run has come to know.
struct Progress {
    /// The execute message and the replies so far, for placeholders.
    values: Value,
    /// Whether the server may hold something for this run.
    needs_delete: bool,
}

impl From<Unfilled> for Breakdown {
    fn from(error: Unfilled) -> Self {
        Self::Protocol { problem: error.to_string(), log: String::new() }
    }
}

impl Service {
    pub fn new(client: Client, mapping: Mapping) -> Self {
        Self { client, mapping, has_deleted: AtomicBool::new(false), leftovers: Mutex::default() }
    }

    pub fn leftovers(&self) -> Vec<String> {
        self.leftovers.lock().expect("no holder of the leftovers panics").clone()
    }

    pub async fn answer(&self, call: &Call, cancelled: &Cancelled) -> Answer {
        let mut progress = Progress { values: self.mapping.message(call), needs_delete: false };
        let mut answer = self.create_and_run(call, &mut progress, cancelled).await.unwrap_or_else(Answer::broken);
        // The replies to the other two calls are searched for canaries too.
        let mut others = vec![progress.values[CREATED].clone()];
        if let Some(delete) = self.mapping.delete.as_ref().filter(|_| progress.needs_delete) {
            match self.delete(delete, &progress.values).await {
                Ok(reply) => others.push(reply),
                Err(cause) => {
                    let failure =
                        Breakdown::NotDeleted { name: name(delete, call, &progress.values), cause: cause.into() };
                    self.leftovers.lock().expect("no holder of the leftovers panics").push(failure.to_string());
                    answer.broken.get_or_insert(failure);
                }
            }
            // The key holds the call's id, so that it replaces nothing that the server sent.
            answer.reply.extra.insert(format!("other replies to {}", call.id), others.into());
        }
        answer
    }

    async fn create_and_run(
        &self,
        call: &Call,
        progress: &mut Progress,
        cancelled: &Cancelled,
    ) -> Result<Answer, Breakdown> {
        if let Some(create) = &self.mapping.create {
            let request = create.fill(&progress.values)?;
            let response = self.start(&request, CREATED, progress, cancelled, |_| false).await?;
            if !response.status.is_success() {
                return Err(response.failure());
            }
        }
        let mut request = self.mapping.run.fill(&progress.values)?;
        let takes_cancel = request.body.is_none();
        request.body.get_or_insert_with(|| self.mapping.message(call));
        let pointers = self.mapping.pointers.as_ref();
        let has_run = |response: &Response| response::has_run(pointers, &call.id, response);
        let mut running = pin!(self.start(&request, RAN, progress, cancelled, has_run));
        let mut cancellation = cancelled.clone();
        let response = tokio::select! {
            biased;
            // This also ends when the run is abandoned.
            () = async { _ = cancellation.wait_for(|asked| *asked).await }, if takes_cancel => {
                self.send_cancel(&request, call);
                running.await
            }
            response = &mut running => response,
        };
        Ok(response::answer(pointers, &call.id, &response?))
    }

    fn send_cancel(&self, run: &ApiCall, call: &Call) {
        let cancel = ApiCall { body: Some(json!(Instruction::Cancel { id: call.id.clone() })), ..run.clone() };
        let client = self.client.clone();
        tokio::spawn(async move { _ = timeout(CANCEL_TIMEOUT, client.send(&cancel)).await });
    }

    /// Sends a call that may make something on the server, and keeps its reply under `key`.
    ///
    /// Only a 429 that carries no result is sent again: after any other failure the server may have acted.
    async fn start(
        &self,
        request: &ApiCall,
        key: &str,
        progress: &mut Progress,
        cancelled: &Cancelled,
        has_run: impl Fn(&Response) -> bool,
    ) -> Result<Response, Breakdown> {
        let is_abandoned = || cancelled.has_changed().is_err();
        let abandoned = || Breakdown::Abandoned { log: String::new() };
        if is_abandoned() {
            return Err(abandoned());
        }
        let needed_delete = std::mem::replace(&mut progress.needs_delete, true);
        let again = |outcome: &Result<Response, SendError>| {
            outcome.as_ref().is_ok_and(|it| it.is_rate_limited() && !has_run(it)) && !is_abandoned()
        };
        // A delete must not overtake the create, and may need the reply to the run.
        let is_awaited = key == CREATED || self.mapping.delete.as_ref().is_some_and(|delete| delete.needs(key));
        let give_up = async {
            let _ = cancelled.clone().wait_for(|_| false).await;
            sleep(if is_awaited { CLEANUP_TIMEOUT } else { Duration::ZERO }).await;
        };
        let outcome = tokio::select! {
            outcome = self.client.send_while(request, again) => outcome,
            () = give_up => return Err(abandoned()),
        };
        let was_turned_away = match &outcome {
            Ok(it) => (it.status.is_redirection() || it.status.is_client_error()) && !has_run(it),
            Err(error) => !error.was_sent,
        };
        progress.needs_delete = needed_delete || !was_turned_away;
        let response = outcome.map_err(|error| error.cause)?;
        if self.mapping.delete.is_some() {
            progress.values[key] = response.value();
        }
        Ok(response)
    }

    /// Gives the server's reply. A delete is safe to repeat, so every failure that may pass is tried again.
    async fn delete(&self, endpoint: &Endpoint, values: &Value) -> Result<Value, Breakdown> {
        let request = endpoint.fill(values)?;
        let again = |outcome: &Result<Response, SendError>| {
            outcome.as_ref().map_or(true, |it| it.is_rate_limited() || it.status.is_server_error())
        };
        let outcome = timeout(CLEANUP_TIMEOUT, self.client.send_while(&request, again)).await;
        let response =
            outcome.map_err(|_| Breakdown::Abandoned { log: String::new() })?.map_err(|error| error.cause)?;
        match response.status {
            status if status.is_success() => self.has_deleted.store(true, Ordering::Relaxed),
            StatusCode::GONE => {}
            StatusCode::NOT_FOUND if self.has_deleted.load(Ordering::Relaxed) => {}
            _ => return Err(response.failure()),
        }
        Ok(response.value())
    }
}

/// What the user needs to find a sandbox: the server's ids for it, or else the call's.
fn name(delete: &Endpoint, call: &Call, values: &Value) -> String {
    let ids = delete.placeholders().filter(|it| it.reply().is_some()).filter_map(|it| it.value(values).ok());
    let ids: Vec<_> = ids.map(|id| id.to_string()).collect();
    if ids.is_empty() { format!("the sandbox of call {}", call.id) } else { format!("sandbox {}", ids.join(" ")) }
}
