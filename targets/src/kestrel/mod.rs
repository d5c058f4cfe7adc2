//! The `kestrel` kind: Kestrel's own code service, dev shell and file tools, behind a Node bridge that speaks the stdio protocol.

pub(crate) mod profile;

use std::{collections::BTreeMap, path::PathBuf};

use async_trait::async_trait;
use fixtures::{launcher::Launcher, processes::ProcessId};
use model::{
    contract::{Call, Reply},
    file_tools::FileCall,
    terms::{Language, Promise},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use tokio::{sync::watch, time::timeout};

use crate::{
    Target,
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, Engine, Log, Order},
    command,
    container::{Cli, Mark},
    named_files::NamedFiles,
    stdio::Stdio,
};

pub(crate) const PACKAGE: &str = "@kestrel-agents/kestrel";

const BRIDGE: [(&str, &str); 5] = [
    ("bridge.mjs", include_str!("bridge.mjs")),
    ("load.mjs", include_str!("load.mjs")),
    ("door.mjs", include_str!("door.mjs")),
    ("files.mjs", include_str!("files.mjs")),
    ("shell.mjs", include_str!("shell.mjs")),
];

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub module: String,
    pub executor: Option<String>,
    /// Where packages and relative paths are looked for.
    pub folder: PathBuf,
    pub surface: Surface,
    /// The profile's `devShell` section.
    pub shell_settings: Value,
    /// The profile's text.
    pub profile: Option<String>,
}

/// The part of Kestrel that a bridge serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Surface {
    /// `code.execute`, in its sandbox.
    #[default]
    Code,
    /// The dev shell, on the host.
    Shell,
    /// The file tools, which are drilled beside either.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Files,
}

/// What the bridge found in the Kestrel that it loaded.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Loaded {
    versions: BTreeMap<String, String>,
    files: Vec<PathBuf>,
    lacks: BTreeMap<Promise, String>,
    /// Whether the executor takes its containers' names from the bridge.
    names_containers: bool,
}

pub(crate) struct Kestrel {
    bridge: Stdio,
    loaded: Loaded,
    files: NamedFiles,
    engine: Option<Cli>,
    surface: Surface,
    /// Why each language without an image cannot run. Kestrel would try to pull it.
    unavailable: BTreeMap<Language, BackendError>,
}

/// Kestrel's images are fixed.
pub(crate) fn image(language: Language) -> &'static str {
    match language {
        Language::Python => "python:3.12-alpine",
        Language::Javascript => "node:20-alpine",
        Language::Bash => "bash:5.2",
    }
}

impl Kestrel {
    pub async fn start(spec: &Spec, target: &Target, launcher: Launcher) -> Result<Self, BackendError> {
        let script = command::write_files(&launcher, BRIDGE)?.join(BRIDGE[0].0);
        // The flag lets the bridge resolve packages from the user's folder instead of its own.
        let words = vec!["node".into(), "--experimental-import-meta-resolve".into(), script.display().to_string()];
        let bridge = Stdio::start(&command::Spec { words, ..Default::default() }, &target.files, launcher.clone())?;
        let load = json!({
            "id": "load", "op": "load", "module": spec.module, "executor": spec.executor, "folder": spec.folder,
            "surface": spec.surface, "settings": spec.shell_settings,
        });
        let reply = timeout(target.startup_timeout, bridge.ask("load", &load))
            .await
            .map_err(|_| BackendError::NotLoaded { log: bridge.log_text() })?
            .map_err(|breakdown| BackendError::Executor(breakdown.into()))?;
        if let Some(error) = reply.error {
            return Err(BackendError::Refused(error));
        }
        let mut loaded = Loaded::deserialize(reply.extra).map_err(BackendError::cannot("read the bridge's reply"))?;

        let (mut engine, mut unavailable) = (None, BTreeMap::new());
        if loaded.names_containers {
            let images: Vec<&str> = Language::iter().map(image).collect();
            let (cli, missing) = Cli::connect(&["docker".into()], &images, Mark::Name, (target, &launcher)).await?;
            for language in Language::iter().filter(|language| missing.contains(&image(*language).into())) {
                unavailable.insert(language, cli.missing(vec![image(language).into()]));
            }
            // The door's broker runs in the Node image.
            if let Some(reason) = unavailable.get(&Language::Javascript) {
                loaded.lacks.entry(Promise::CapabilityDoor).or_insert(reason.to_string());
            }
            engine = Some(cli);
        }
        Ok(Self { bridge, loaded, files: target.files.clone(), engine, surface: spec.surface, unavailable })
    }
}

#[async_trait]
impl Backend for Kestrel {
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer {
        if let Some(reason) = self.unavailable.get(&call.request.language) {
            return Answer::broken(reason.clone());
        }
        if let Some(grant) = call.capability.as_ref().filter(|grant| grant.max_requests != 1) {
            return Answer::broken(BackendError::SeveralRequests(grant.max_requests));
        }
        let answer = self.bridge.execute(call, orders).await;
        if let Some(engine) = self.engine.as_ref().filter(|_| answer.reply.result.is_none()) {
            engine.suspect(&call.id);
        }
        answer
    }

    async fn use_file_tool(&self, call: &FileCall) -> Result<Reply, Breakdown> {
        self.bridge.use_file_tool(call).await
    }

    fn executor(&self, call_id: &str) -> Option<ProcessId> {
        self.bridge.executor(call_id)
    }

    async fn release(&self, call_id: &str) {
        self.bridge.release(call_id).await;
        if let Some(engine) = &self.engine {
            engine.release(call_id).await;
        }
    }

    fn violation(&self) -> Option<String> {
        self.bridge.violation()
    }

    fn log(&self) -> Option<Log> {
        self.bridge.log()
    }

    fn logged(&self) -> u64 {
        self.bridge.logged()
    }

    async fn info(&self) -> BackendInfo {
        let mut info = match &self.engine {
            Some(engine) => engine.info().await,
            None if self.surface != Surface::Code => BackendInfo::default(),
            None => BackendInfo { notes: vec![NO_ENGINE.into()], ..BackendInfo::default() },
        };
        info.versions.extend(self.loaded.versions.clone());
        self.files.describe(self.loaded.files.clone(), &mut info).await;
        info.notes.extend(match self.surface {
            Surface::Code => Some(SHELL_NOT_COVERED.into()),
            Surface::Shell => Some(CODE_NOT_COVERED.into()),
            Surface::Files => None,
        });
        info
    }

    fn lacks(&self) -> BTreeMap<Promise, String> {
        self.loaded.lacks.clone()
    }

    fn engine(&self) -> Option<&dyn Engine> {
        self.engine.as_ref().map(|engine| engine as _)
    }

    async fn shut_down(&self) {
        self.bridge.shut_down().await;
    }
}

const SHELL_NOT_COVERED: &str = "Kestrel's workspace terminals and dev shell run code outside its sandbox, and were \
    not drilled. `surface = \"shell\"` drills the dev shell.";
const CODE_NOT_COVERED: &str = "Guests ran in Kestrel's dev shell. Its sandbox, its workspace terminals and \
    what its store keeps of a command were not drilled.";
const NO_ENGINE: &str = "This executor does not take `containerNameFactory`, so no container engine was a witness: \
    containers that it leaves behind are neither reported nor removed.";
