//! The `container` kind: `docker run` or `podman run` with exactly the user's flags.

mod client;
mod engine;

use async_trait::async_trait;
use fixtures::{launcher::Launcher, processes::ProcessId};
use model::contract::Call;
use tokio::sync::watch;

use crate::{
    Target,
    backend::{Answer, Backend, BackendError, BackendInfo, Engine, Order},
    command::{self, Wrapper},
};

pub(crate) use self::{
    client::Client,
    engine::{Cli, Mark, engine_variables},
};

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The command up to its verb.
    pub engine: Vec<String>,
    pub image: String,
    pub run_args: Vec<String>,
}

pub(crate) struct Containers {
    client: Wrapper,
    engine: Cli,
    /// Where in the command line the label goes.
    label_at: usize,
}

impl Containers {
    pub async fn start(spec: &Spec, target: &Target, launcher: Launcher) -> Result<Self, BackendError> {
        let (engine, _) = Cli::connect(&spec.engine, &[&spec.image], Mark::Label, (target, &launcher)).await?;
        let verb = ["run".into(), "-i".into()];
        let words = [&spec.engine[..], &verb, &spec.run_args, std::slice::from_ref(&spec.image)].concat();
        let client = Wrapper::start(&command::Spec { words, ..Default::default() }, &target.files, launcher)?;
        Ok(Self { client, engine, label_at: spec.engine.len() + verb.len() })
    }
}

#[async_trait]
impl Backend for Containers {
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer {
        let label = format!("--label={}", self.engine.label(&call.id));
        let answer = self.client.run(call, orders, |words| words.insert(self.label_at, label)).await;
        let answer = answer.unwrap_or_else(Answer::broken);
        if answer.broken.is_some() || answer.reply.error.is_some() {
            self.engine.suspect(&call.id);
        }
        answer
    }

    fn executor(&self, call_id: &str) -> Option<ProcessId> {
        self.client.executor(call_id)
    }

    async fn release(&self, call_id: &str) {
        self.engine.release(call_id).await;
        self.client.release(call_id).await;
    }

    async fn info(&self) -> BackendInfo {
        let (mut info, of_files) = tokio::join!(self.engine.info(), self.client.info());
        info.digests.extend(of_files.digests);
        info.notes.extend(of_files.notes);
        info
    }

    fn engine(&self) -> Option<&dyn Engine> {
        Some(&self.engine)
    }

    async fn shut_down(&self) {
        self.client.shut_down().await;
    }
}
