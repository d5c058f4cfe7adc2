//! The `http` kind: an executor behind a URL.

mod client;
mod mapping;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod resolver;
mod response;
mod service;
mod template;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use fixtures::processes::ProcessId;
use model::{contract::Call, terms::Promise};
use reqwest::header::HeaderMap;
use tokio::sync::{RwLock, watch};

use self::{client::Client, service::Service};
pub(crate) use self::{
    mapping::{Endpoint, Mapping},
    response::Pointers,
    template::{BodyTemplate, UrlTemplate},
};
use crate::{
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, Order},
    named_files::NamedFiles,
    process::next_order,
};

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub headers: HeaderMap,
    pub private_values: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub mapping: Mapping,
}

pub(crate) struct Http {
    service: Arc<Service>,
    files: NamedFiles,
    /// Each run holds this for reading until its delete is done.
    runs: Arc<RwLock<()>>,
}

impl Http {
    pub fn start(spec: &Spec, files: &NamedFiles) -> Result<Self, BackendError> {
        let client = Client::new(&spec.mapping.run.url.origin, spec.headers.clone(), spec.ca_file.as_deref())?;
        Ok(Self {
            service: Arc::new(Service::new(client, spec.mapping.clone())),
            files: files.clone(),
            runs: Arc::default(),
        })
    }
}

#[async_trait]
impl Backend for Http {
    async fn execute(&self, call: &Call, mut orders: watch::Receiver<Order>) -> Answer {
        let (cancel, cancelled) = watch::channel(false);
        let (service, call) = (Arc::clone(&self.service), call.clone());
        let in_progress = Arc::clone(&self.runs).read_owned().await;
        let mut run = tokio::spawn(async move {
            let _in_progress = in_progress;
            service.answer(&call, &cancelled).await
        });
        let mut order = Order::Continue;
        loop {
            tokio::select! {
                biased;
                answer = &mut run => return answer.expect("a run's task is never aborted, and does not panic"),
                next = next_order(&mut orders, order) => order = next,
            }
            match order {
                Order::Continue => {}
                Order::Cancel => _ = cancel.send(true),
                Order::KillExecutor => return Answer::broken(Breakdown::OutOfReach),
                Order::Abandon => return Answer::broken(Breakdown::Abandoned { log: String::new() }),
            }
        }
    }

    fn executor(&self, _call_id: &str) -> Option<ProcessId> {
        None
    }

    async fn info(&self) -> BackendInfo {
        let origin = &self.service.mapping.run.url.origin;
        let note = format!("The executor was reached at {origin}. Its version and its own logs were out of sight.");
        let mut info = BackendInfo { notes: vec![note], ..BackendInfo::default() };
        self.files.describe(Vec::new(), &mut info).await;
        info
    }

    fn lacks(&self) -> BTreeMap<Promise, String> {
        let mut lacks = self.service.mapping.lacks();
        lacks.extend(
            [Promise::ExecutorDeath, Promise::FailClosed].map(|promise| (promise, Breakdown::OutOfReach.to_string())),
        );
        lacks
    }

    async fn shut_down(&self) {
        drop(self.runs.write().await);
    }

    fn leftovers(&self) -> Vec<String> {
        self.service.leftovers()
    }
}
