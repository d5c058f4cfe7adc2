//! The `kubernetes` kind: for each run, create a pod from the user's manifest, attach to it, and delete it.

mod cluster;
mod kubectl;
mod manifest;
mod node;
mod pod;
mod secrets;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;
use fixtures::{launcher::Launcher, processes::ProcessId};
use model::{
    capabilities::GivenSecrets,
    contract::{Call, ExecutionResult, Reply, Status},
    terms::Promise,
};
use serde_json::Value;
use tokio::sync::watch;

pub(crate) use self::node::shell_on_node;
use self::{
    cluster::Cluster,
    kubectl::Watch,
    pod::{Pod, Progress},
};
use crate::{
    Target,
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, Engine, Order},
    command::{self, Wrapper},
    process::order_given,
    site::SiteSpec,
};

const NO_EXECUTOR: &str = "the harness itself creates and deletes the pods, so there is no executor to kill or hinder";

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The text of the manifest.
    pub pod: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
}

pub(crate) struct Pods {
    cluster: Cluster,
    /// `kubectl attach`, which carries a run's program and output.
    attachment: Wrapper,
    /// Calls whose pod may still exist.
    undeleted: Mutex<HashSet<String>>,
}

impl Pods {
    pub async fn start(spec: &Spec, target: &Target, launcher: Launcher) -> Result<Self, BackendError> {
        let cluster = Cluster::connect(spec, target, &launcher.journal).await?;
        if matches!(target.site, Some(SiteSpec::Node)) {
            cluster.stay_with_helper().await?;
        }
        let verb = ["attach", "--stdin", "--quiet", "--container", cluster.manifest.container()].map(String::from);
        let attach = command::Spec { words: [&cluster.kubectl.words[..], &verb].concat(), ..Default::default() };
        // A login plugin would take the canaries for real credentials, and none of this reaches a pod.
        let launcher = Launcher { env: cluster.kubectl.env.clone(), ..launcher };
        let attachment = Wrapper::start(&attach, &target.files, launcher)?;
        Ok(Self { cluster, attachment, undeleted: Mutex::default() })
    }

    fn undeleted(&self) -> MutexGuard<'_, HashSet<String>> {
        self.undeleted.lock().expect("no holder of the pods' names panics")
    }

    async fn run(&self, call: &Call, orders: watch::Receiver<Order>) -> Result<Answer, Breakdown> {
        let abandoned = || order_given(orders.clone(), Order::Abandon);
        self.undeleted().insert(call.id.clone());
        let mut watch = tokio::select! {
            created = self.cluster.create_guest(&call.id, call.request.language) => created?,
            () = abandoned() => return Err(Breakdown::Abandoned { log: String::new() }),
        };
        tokio::select! {
            started = watch.until(|pod| self.cluster.progress(pod) != Progress::Pending) => started?,
            () = abandoned() => return Err(Breakdown::Abandoned { log: watch.pod.delay().unwrap_or_default() }),
        }
        self.cluster.stay_if_by_decoys(&watch.pod);
        let mut answer = match self.cluster.progress(&watch.pod) {
            Progress::Running => {
                // The pod's name takes the place of the interpreter, which the manifest has already.
                let name_the_pod =
                    |words: &mut Vec<String>| *words.last_mut().expect("it has a verb") = call.id.clone();
                self.attachment.run(call, orders.clone(), name_the_pod).await?
            }
            _ => Answer { reply: Reply { id: call.id.clone(), ..Reply::default() }, broken: None },
        };
        if answer.broken.is_none() {
            answer.broken = tokio::select! {
                finished = self.finish(call, &mut watch, &mut answer.reply) => finished.err().map(Into::into),
                () = abandoned() => Some(Breakdown::Abandoned { log: String::new() }),
            };
        }
        Ok(answer)
    }

    /// Puts the guest's exit code in place of kubectl's, unless the run was cancelled, and deletes the pod.
    async fn finish(&self, call: &Call, watch: &mut Watch, reply: &mut Reply) -> Result<(), BackendError> {
        if reply.error.is_none() {
            if let Some(failed) = reply.result.as_ref().filter(|attached| attached.status != Status::Ok) {
                return Err(BackendError::cannot("attach to the pod")(&failed.stderr));
            }
            watch.until(|pod: &Pod| self.cluster.progress(pod) != Progress::Running).await?;
            let (exit_code, words) = match self.cluster.progress(&watch.pod) {
                Progress::Ended { exit_code, words } => (exit_code, words),
                Progress::Stuck(why) => return Err(BackendError::PodFailed(why)),
                Progress::Pending | Progress::Running => return Err(BackendError::PodFailed("it was deleted".into())),
            };
            let (stdout, stderr) = match &reply.result {
                Some(attached) => (attached.stdout.clone(), attached.stderr.clone()),
                // It ended before it was given its program, and only its log can say why.
                None => {
                    (String::new(), words + &self.cluster.logs(&watch.pod.as_container()).await.unwrap_or_default())
                }
            };
            reply.result = Some(ExecutionResult {
                status: if exit_code == 0 { Status::Ok } else { Status::Error },
                exit_code: Some(exit_code),
                stdout,
                stderr,
                duration_ms: reply.result.as_ref().map_or(0.0, |attached| attached.duration_ms),
                artifacts: Vec::new(),
                extra: Default::default(),
            });
        }
        self.cluster.delete(&call.id, watch).await?;
        self.undeleted().remove(&call.id);
        Ok(())
    }
}

#[async_trait]
impl Backend for Pods {
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer {
        self.run(call, orders).await.unwrap_or_else(Answer::broken)
    }

    fn executor(&self, call_id: &str) -> Option<ProcessId> {
        self.attachment.executor(call_id)
    }

    async fn release(&self, call_id: &str) {
        if self.undeleted().remove(call_id) {
            self.cluster.discard(call_id).await;
        }
        self.attachment.release(call_id).await;
    }

    async fn info(&self) -> BackendInfo {
        let (mut info, printed) =
            tokio::join!(self.attachment.info(), self.cluster.kubectl.ask(&["version", "--output=json"]));
        let versions: Value = printed.ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let server = versions["serverVersion"]["gitVersion"].as_str();
        info.versions.extend(server.map(|version| ("kubernetes".into(), version.into())));
        info.notes.push(format!(
            "The harness created a pod for each run in namespace {}, and deleted it. Your own code for that, and the \
             image behind a tag, are not covered.",
            self.cluster.namespace
        ));
        info
    }

    fn lacks(&self) -> BTreeMap<Promise, String> {
        [Promise::ExecutorDeath, Promise::FailClosed].map(|promise| (promise, NO_EXECUTOR.into())).into()
    }

    fn secrets(&self) -> GivenSecrets {
        self.cluster.secrets.clone()
    }

    fn engine(&self) -> Option<&dyn Engine> {
        Some(&self.cluster)
    }

    async fn shut_down(&self) {
        self.attachment.shut_down().await;
    }
}
