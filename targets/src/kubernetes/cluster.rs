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
use model::{capabilities::GivenSecrets, terms::Language};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Spec,
    kubectl::{Kubectl, Watch},
    manifest::Manifest,
    pod::{Pod, Progress},
    secrets,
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
    pub secrets: GivenSecrets,
    tag: Tag,
    /// The node that has the decoys, once that is known. On any other, guests would find none.
    node: OnceLock<String>,
    /// The decoys are not on this machine.
    has_site: bool,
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
        let admitted = kubectl.create(&trial.to_string(), &["--dry-run=server"]).await?;
        let secrets = secrets::given_to_guest(admitted.first().ok_or(BackendError::NotAPod)?);
        let env = kubectl.env.iter().map(|(name, value)| Variable(name.clone(), value.clone())).collect();
        let entry = Entry::Pods { kubectl: kubectl.words.clone(), env };
        journal.record(entry).map_err(BackendError::cannot("write the journal"))?;
        Ok(Self {
            kubectl,
            manifest,
            namespace,
            secrets,
            tag,
            node: OnceLock::new(),
            has_site: target.site.is_some(),
            patience: target.startup_timeout,
        })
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

    /// Whether its node is the machine that has the decoys. `None` where that is not known, or it has no node yet.
    fn is_by_decoys(&self, pod: &Pod) -> Option<bool> {
        match self.node.get() {
            Some(node) => pod.node().map(|own| own == node),
            None => pod.node_address().filter(|_| !self.has_site).map(|address| require_local(address).is_ok()),
        }
    }

    /// Sends all later guests to this pod's node, if that has the decoys.
    pub fn stay_if_by_decoys(&self, pod: &Pod) {
        if let Some(node) = pod.node().filter(|_| self.is_by_decoys(pod) == Some(true)) {
            self.node.get_or_init(|| node.into());
        }
    }

    fn helper_name(&self) -> String {
        format!("{}-site", self.tag)
    }

    /// Starts a privileged pod that runs `script`, on the node that the scheduler gives to a guest. Returns its name.
    pub async fn start_helper(&self, script: &str) -> Result<String, BackendError> {
        let (trial, name) = (self.tag.name(), self.helper_name());
        let mut watch = self.create_guest(&trial, Language::Bash).await?;
        let placed = self.wait(&mut watch, "a guest's pod", |pod| pod.node().is_some()).await;
        self.discard(&trial).await;
        placed?;
        let node = watch.pod.node().ok_or_else(|| BackendError::PodFailed("it was deleted".into()))?;
        let mut watch = self.create(&name, self.manifest.helper(&name, self.tag.as_str(), node, script)).await?;
        self.wait(&mut watch, "the helper pod", |pod| self.progress(pod) != Progress::Pending).await?;
        match self.progress(&watch.pod) {
            Progress::Running => Ok(name),
            Progress::Stuck(why) | Progress::Ended { words: why, .. } => Err(BackendError::PodFailed(why)),
            Progress::Pending => Err(BackendError::PodFailed("it was deleted".into())),
        }
    }

    /// Sends all guests to the helper's node.
    pub async fn stay_with_helper(&self) -> Result<(), BackendError> {
        let helpers = self.kubectl.pods(&self.selector(&self.helper_name())).await?;
        let node = helpers.first().and_then(Pod::node);
        let node = node.ok_or_else(|| BackendError::PodFailed("the helper on the node is gone".into()))?;
        self.node.get_or_init(|| node.into());
        Ok(())
    }

    async fn wait(&self, watch: &mut Watch, what: &str, is_wanted: impl Fn(&Pod) -> bool) -> Result<(), BackendError> {
        let outcome = timeout(self.patience, watch.until(is_wanted)).await;
        outcome.map_err(|_| match watch.pod.delay() {
            Some(why) => BackendError::PodFailed(why),
            None => BackendError::TimedOut { program: what.into(), waited: self.patience },
        })?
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
        let control = self.manifest.control(name, self.tag.as_str(), file, self.node.get().map(String::as_str));
        let mut watch = self.create(name, control).await?;
        let is_over = |pod: &Pod| matches!(self.progress(pod), Progress::Stuck(_) | Progress::Ended { .. });
        // On another host it would wait for its folder for ever.
        self.wait(&mut watch, "the control pod", |pod| is_over(pod) || self.is_by_decoys(pod) == Some(false)).await?;
        let node = watch.pod.node().unwrap_or_default().to_owned();
        match self.progress(&watch.pod) {
            Progress::Ended { .. } => _ = self.node.get_or_init(|| node),
            Progress::Stuck(why) => return Err(BackendError::PodFailed(why)),
            Progress::Pending | Progress::Running => return Err(BackendError::OtherNode(node)),
        }
        self.kubectl.ask(&["logs", name]).await
    }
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
