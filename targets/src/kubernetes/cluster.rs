//! This session's pods, and the API as their witness. Every question and deletion selects by the session's label.

use std::{
    path::Path,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use fixtures::{
    journal::{Entry, Journal, Variable},
    token::Tag,
};
use model::terms::Language;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Spec,
    kubectl::{Kubectl, Watch},
    manifest::Manifest,
    pod::{Pod, Progress},
};
use crate::{
    Target,
    backend::{BackendError, Container, Engine, EngineObject},
    file::require_local,
};

pub(super) struct Cluster {
    pub kubectl: Kubectl,
    pub manifest: Manifest,
    pub namespace: String,
    tag: Tag,
    /// The node that is this machine, once a pod has landed on it. On any other, guests would find no decoy.
    node: OnceLock<String>,
    patience: Duration,
}

impl Cluster {
    /// Checks that the API would take the pod, then journals this session's pods.
    pub async fn connect(spec: &Spec, target: &Target, journal: &Journal) -> Result<Self, BackendError> {
        let mut kubectl = Kubectl::new(target)?;
        // The current context may change before the pods are removed.
        let context = match &spec.context {
            Some(context) => Some(context.clone()),
            None => kubectl.ask(&["config", "current-context"]).await.ok(),
        };
        kubectl.pin("context", context.as_deref().map(str::trim));
        kubectl.pin("namespace", spec.namespace.as_deref());
        // kubectl reads the YAML, so that `0400` and `yes` mean here what they mean when it is deployed.
        let objects = kubectl.create(&spec.pod, &["--dry-run=client", "--validate=false"]).await?;
        let [object] = objects.as_slice() else { return Err(BackendError::NotAPod) };
        let manifest = Manifest::of(object).ok_or(BackendError::NotAPod)?;
        let namespace = object["metadata"]["namespace"].as_str().ok_or(BackendError::NotAPod)?.to_owned();
        kubectl.pin("namespace", spec.namespace.is_none().then_some(&namespace));

        let tag = journal.tag().clone();
        let trial = manifest.guest(&tag.name(), tag.as_str(), Language::Bash, None);
        kubectl.create(&trial.to_string(), &["--dry-run=server"]).await?;
        let env = kubectl.env.iter().map(|(name, value)| Variable(name.clone(), value.clone())).collect();
        let entry = Entry::Pods { kubectl: kubectl.words.clone(), env };
        journal.record(entry).map_err(BackendError::cannot("write the journal"))?;
        Ok(Self { kubectl, manifest, namespace, tag, node: OnceLock::new(), patience: target.startup_timeout })
    }

    fn selector(&self, name: &str) -> String {
        format!("{}={name}", self.tag)
    }

    pub async fn create_guest(&self, name: &str, language: Language) -> Result<Watch, BackendError> {
        let node = self.node.get().map(String::as_str);
        self.create(name, self.manifest.guest(name, self.tag.as_str(), language, node)).await
    }

    async fn create(&self, name: &str, pod: Value) -> Result<Watch, BackendError> {
        self.kubectl.create(&pod.to_string(), &["--validate=false"]).await?;
        self.kubectl.watch(&self.selector(name))
    }

    pub fn progress(&self, pod: &Pod) -> Progress {
        pod.progress(self.manifest.container())
    }

    /// Sends all later guests to this pod's node, if that is this machine.
    pub fn stay_if_here(&self, pod: &Pod) {
        if let Some(node) = pod.node().filter(|_| is_here(pod) == Some(true)) {
            self.node.get_or_init(|| node.into());
        }
    }

    /// Deletes a pod as its owner would, and waits until it is gone or something keeps it.
    pub async fn delete(&self, name: &str, watch: &mut Watch) -> Result<(), BackendError> {
        self.kubectl.delete(&self.selector(name), &[]).await?;
        let waited = self.patience + Duration::from_secs(self.manifest.grace_seconds());
        match timeout(waited, watch.until(|_| false)).await {
            Ok(outcome) => outcome,
            Err(_) if watch.pod.has_finalizers() => Ok(()),
            Err(_) => Err(BackendError::TimedOut { program: "the kubelet".into(), waited }),
        }
    }

    /// What this misses goes with the journal's sweep.
    pub async fn discard(&self, name: &str) {
        let _ = self.kubectl.delete(&self.selector(name), &["--grace-period=1"]).await;
    }

    async fn read_on_node(&self, name: &str, file: &Path) -> Result<String, BackendError> {
        let mut watch = self.create(name, self.manifest.control(name, self.tag.as_str(), file)).await?;
        let is_over = |pod: &Pod| matches!(self.progress(pod), Progress::Stuck(_) | Progress::Ended { .. });
        // On another host it would wait for its folder for ever.
        let ended = timeout(self.patience, watch.until(|pod| is_over(pod) || is_here(pod) == Some(false))).await;
        ended.map_err(|_| BackendError::TimedOut { program: "the control pod".into(), waited: self.patience })??;
        let node = watch.pod.node().unwrap_or_default().to_owned();
        match self.progress(&watch.pod) {
            Progress::Ended { .. } => self.stay_if_here(&watch.pod),
            Progress::Stuck(why) => return Err(BackendError::PodFailed(why)),
            Progress::Pending | Progress::Running => return Err(BackendError::OtherNode(node)),
        }
        self.kubectl.ask(&["logs", name]).await
    }
}

/// Whether its node is this machine. `None` until it has one.
fn is_here(pod: &Pod) -> Option<bool> {
    pod.node_address().map(|address| require_local(address).is_ok())
}

#[async_trait]
impl Engine for Cluster {
    async fn containers(&self, call_id: &str) -> Result<Vec<Container>, BackendError> {
        Ok(self.kubectl.pods(&self.selector(call_id)).await?.iter().map(Pod::as_container).collect())
    }

    async fn container(&self, id: &str) -> Result<Option<Container>, BackendError> {
        let pods = self.kubectl.pods(self.tag.as_str()).await?;
        Ok(pods.iter().find(|pod| pod.name() == id || pod.has_container(id)).map(Pod::as_container))
    }

    /// A pod's own volumes go with it, and a claim is never made for it alone without being owned by it.
    async fn made_for(&self, _: &Container, _since: SystemTime) -> Result<Vec<EngineObject>, BackendError> {
        Ok(Vec::new())
    }

    async fn existing(&self, _: &[EngineObject]) -> Result<Vec<EngineObject>, BackendError> {
        Ok(Vec::new())
    }

    async fn logs(&self, container: &Container) -> Result<String, BackendError> {
        match self.kubectl.ask(&["logs", &container.id, "--all-containers"]).await {
            Err(_) if self.containers(&container.id).await?.is_empty() => Ok(String::new()),
            outcome => outcome,
        }
    }

    async fn read_from_control_container(&self, file: &Path) -> Result<String, BackendError> {
        let name = self.tag.name();
        let content = self.read_on_node(&name, file).await;
        self.discard(&name).await;
        content
    }
}
