//! The `http` kind: an executor behind a URL, which gets one POST for each call.

mod mapping;

use std::{collections::BTreeMap, error::Error, fs, iter, path::PathBuf, pin::pin, time::Duration};

use async_trait::async_trait;
use fixtures::processes::ProcessId;
use model::{
    contract::{Call, Instruction},
    terms::Promise,
};
use reqwest::{
    Certificate, Client, RequestBuilder, Response, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
    redirect, retry,
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, Flood, MAX_REPLY_BYTES, Order},
    named_files::NamedFiles,
    process::next_order,
};

pub(crate) use self::mapping::{Mapping, Pointers};
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
const MAX_BACK_OFFS: u32 = 7;

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub url: Url,
    pub headers: HeaderMap,
    pub private_values: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub mapping: Mapping,
}

pub(crate) struct Http {
    spec: Spec,
    files: NamedFiles,
    client: Client,
}

impl Http {
    pub fn start(spec: &Spec, files: &NamedFiles) -> Result<Self, BackendError> {
        // It is an error only if a provider is installed already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            // A connection that the server has just closed fails a call, and a failed call is never sent again.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("escape-drill/", env!("CARGO_PKG_VERSION")));
        if let Some(path) = &spec.ca_file {
            let pem = fs::read(path).map_err(BackendError::cannot(format!("read {}", path.display())))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_only(roots.ok_or(BackendError::NoCertificate(path.clone()))?);
        } else if spec.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            spec: spec.clone(),
            files: files.clone(),
            client: builder.build().map_err(describe).map_err(BackendError::cannot("set up HTTP"))?,
        })
    }

    fn post(&self, body: &Value) -> RequestBuilder {
        let request = self.client.post(self.spec.url.clone()).header(CONTENT_TYPE, "application/json");
        request.headers(self.spec.headers.clone()).body(body.to_string())
    }

    /// Only a 429 that carries no result is sent again: after any other failure the program may have run.
    async fn call(&self, call: &Call) -> Result<Answer, Breakdown> {
        let (message, mut back_offs) = (self.spec.mapping.body(call), 0);
        loop {
            let response = self.post(&message).send().await.map_err(describe)?;
            let (status, asked) = (response.status(), retry_after(&response));
            let body = read_body(response).await?;
            let reply = self.spec.mapping.reply(&call.id, &body);
            let has_run = reply.as_ref().is_ok_and(|reply| reply.result.is_some());
            if status == StatusCode::TOO_MANY_REQUESTS && !has_run && back_offs < MAX_BACK_OFFS {
                sleep((FIRST_BACK_OFF * (1 << back_offs)).max(asked).min(LONGEST_BACK_OFF)).await;
                back_offs += 1;
                continue;
            }
            // Any other status speaks of the server or of our access to it, so it must not pass for a refusal.
            let is_about_the_call = status.is_success() || matches!(status.as_u16(), 400 | 422);
            return match reply {
                Ok(reply) if is_about_the_call || has_run => Ok(Answer::of(reply)),
                Err(why) if status.is_success() => Err(Breakdown::Protocol {
                    problem: format!("the server sent a body that {why}"),
                    log: String::new(),
                }),
                _ if status.is_redirection() => Err(Breakdown::Redirect(status)),
                _ => Err(Breakdown::Status { status, body: String::from_utf8_lossy(&body).into_owned() }),
            };
        }
    }
}

#[async_trait]
impl Backend for Http {
    async fn execute(&self, call: &Call, mut orders: watch::Receiver<Order>) -> Answer {
        let (mut answer, mut order) = (pin!(self.call(call)), Order::Continue);
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return answer.unwrap_or_else(Answer::broken),
                next = next_order(&mut orders, order) => order = next,
            }
            if order != Order::Continue && self.spec.mapping.template.is_none() {
                let cancel = self.post(&json!(Instruction::Cancel { id: call.id.clone() }));
                tokio::spawn(cancel.timeout(CANCEL_TIMEOUT).send());
            }
            match order {
                Order::Continue | Order::Cancel => {}
                Order::KillExecutor => return Answer::broken(Breakdown::OutOfReach),
                Order::Abandon => return Answer::broken(Breakdown::Abandoned { log: String::new() }),
            }
        }
    }

    fn executor(&self, _call_id: &str) -> Option<ProcessId> {
        None
    }

    async fn info(&self) -> BackendInfo {
        let origin = self.spec.url.origin().ascii_serialization();
        let note = format!("The executor was reached at {origin}. Its version and its own logs were out of sight.");
        let mut info = BackendInfo { notes: vec![note], ..BackendInfo::default() };
        self.files.describe(Vec::new(), &mut info).await;
        info
    }

    fn lacks(&self) -> BTreeMap<Promise, String> {
        let mut lacks = self.spec.mapping.lacks();
        lacks.extend(
            [Promise::ExecutorDeath, Promise::FailClosed].map(|promise| (promise, Breakdown::OutOfReach.to_string())),
        );
        lacks
    }
}

fn retry_after(response: &Response) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0))
}

async fn read_body(mut response: Response) -> Result<Vec<u8>, Breakdown> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(Flood.into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The error with its causes, and without the URL, which may hold a key.
fn describe(error: reqwest::Error) -> Breakdown {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    Breakdown::Connection(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
