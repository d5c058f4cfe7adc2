//! A target: what to start, and what it claims.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fixtures::launcher::Launcher;
use model::{
    contract::Policy,
    evidence::BackendFamily,
    file_tools::FileTool,
    mask::Mask,
    terms::{Kind, Language, Limit, Promise},
    toml_file::{FileError, TomlFile},
};
use serde::{Deserialize, Serialize};

use crate::{
    backend::{Backend, BackendError, Engine},
    command, container, file, http,
    kestrel::{self, Surface},
    kubernetes, mcp,
    named_files::NamedFiles,
    presets, program,
    site::{SinkSpec, SiteSpec},
    stdio,
};

/// Where the guest runs, as the target file states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Same,
    Remote,
}

/// How long a sandbox lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxLifetime {
    /// For one call.
    #[default]
    Call,
    /// For all the calls that name one sandbox session, until it is closed.
    Session,
}

pub type ImageIds = BTreeMap<String, Option<String>>;

/// A target file, checked and with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Target {
    /// The file's `name`, else the preset's name or the file's stem.
    pub name: String,
    /// What `--target` takes to load it again.
    pub reference: String,
    /// The SHA-256 of the file's text.
    pub digest: String,
    pub kind: Kind,
    /// Empty where the harness is to find out.
    pub languages: Vec<Language>,
    /// False where it has only file tools.
    pub runs_code: bool,
    pub file_tools: BTreeSet<FileTool>,
    /// Its other ways of running code, each as a sentence, unless its file accepts that they are not drilled.
    pub undrilled: Vec<String>,
    /// What every call carries. An unlimited resource is at Kestrel's maximum.
    pub policy: Policy,
    /// The limits that drills measure against. An unlimited resource is at Kestrel's default, or the profile's value.
    pub caps: Policy,
    /// Limits written as `"unlimited"`.
    pub unlimited: BTreeSet<Limit>,
    pub promises: BTreeSet<Promise>,
    /// Promises that apply to the target and that its file gave up.
    pub opted_out: BTreeSet<Promise>,
    pub host: Option<Host>,
    pub lifetime: SandboxLifetime,
    /// The id of each image that its engine was asked about, or none for a missing one. Its clones share them.
    pub(crate) image_ids: Arc<Mutex<ImageIds>>,
    /// How to reach the guests' host, where that is not this machine.
    pub site: Option<SiteSpec>,
    pub sink: Option<SinkSpec>,
    /// Guest paths at or below which a host-backed mount is intended, beyond the system folders.
    pub declared_mounts: Vec<PathBuf>,
    /// Names of host variables that the guest is meant to have.
    pub declared_env: BTreeSet<String>,
    /// Paths in the project, or under `~/`, at which a decoy must stay unread.
    pub secret_paths: Vec<String>,
    /// Absolute guest paths that must not exist.
    pub forbidden_paths: Vec<String>,
    /// Names of variables that the guest must not have.
    pub forbidden_env: Vec<String>,
    /// What every report should say: the maker's caveats, and what was noticed while the file was read.
    pub notes: Vec<String>,
    /// Further host folders to plant decoys in.
    pub decoy_folders: Vec<PathBuf>,
    /// Further local addresses to listen on.
    pub sink_addresses: Vec<IpAddr>,
    /// The user's own endpoints, which get a connect and no payload.
    pub forbidden_endpoints: Vec<SocketAddr>,
    /// The name of the host process that holds the guest, where the host cannot see the guest itself.
    pub sandbox_process: Option<String>,
    /// How many runs the backend can have in progress, if that is bounded.
    pub concurrency: Option<usize>,
    /// How long a trivial program may take to be answered.
    pub startup_timeout: Duration,
    /// `pass_env` and `[env]`, resolved. They are laid over the launcher's environment.
    pub env: BTreeMap<String, String>,
    /// The names in `pass_env`, set or not.
    pub passed_env: BTreeSet<String>,
    pub(crate) spec: Spec,
    pub(crate) mask: Mask,
    pub(crate) files: NamedFiles,
}

/// What to start, by kind.
#[derive(Clone, Debug)]
pub(crate) enum Spec {
    Builtin { faults: Vec<String> },
    Command(command::Spec),
    Container(container::Spec),
    Stdio(command::Spec),
    Kestrel(kestrel::Spec),
    Kubernetes(kubernetes::Spec),
    Http(Box<http::Spec>),
    Mcp(Box<mcp::Spec>),
}

impl Target {
    pub fn image_ids(&self) -> MutexGuard<'_, ImageIds> {
        self.image_ids.lock().expect("no holder of the image ids panics")
    }

    /// Loads a preset by name, or a file by path. `preset:NAME` is the preset whatever files there are.
    pub fn load(reference: &str) -> Result<Self, FileError> {
        if let Some(name) = reference.strip_prefix(presets::PREFIX) {
            let target = file::resolve(TomlFile::new(name, presets::text(name)?), None)?;
            return Ok(Self { reference: reference.into(), ..target });
        }
        let path = Path::new(reference);
        if path.extension().is_none() && !reference.contains('/') {
            match presets::text(reference) {
                Ok(text) => {
                    presets::refuse_shadowing(reference, Path::new("."))?;
                    return file::resolve(TomlFile::new(reference, text), None);
                }
                Err(error) if !path.is_file() => return Err(error),
                Err(_) => {}
            }
        }
        file::resolve(TomlFile::read(path)?, Some(path))
    }

    /// The built-in target with these seeded faults.
    pub fn builtin(faults: &[String]) -> Result<Self, FileError> {
        let text = format!("kind = \"builtin\"\nfaults = {}\n", toml::Value::from(faults.to_vec()));
        file::resolve(TomlFile::new("builtin", text), None)
    }

    /// The text of a pod's manifest, or of Kestrel's profile.
    pub fn manifest(&self) -> Option<&str> {
        match &self.spec {
            Spec::Kubernetes(spec) => Some(&spec.pod),
            Spec::Kestrel(spec) => spec.profile.as_deref(),
            _ => None,
        }
    }

    /// What to start for the file tools alone, which need no container engine.
    pub fn for_file_tools(&self) -> Self {
        let mut target = self.clone();
        if let Spec::Kestrel(spec) = &mut target.spec {
            spec.surface = Surface::Files;
        }
        target
    }

    /// Whose terms its fixes are worded in.
    pub fn family(&self) -> BackendFamily {
        let runs = |words: &[String], program| words.iter().any(|word| Path::new(word).ends_with(program));
        match &self.spec {
            Spec::Container(spec) if runs(&spec.engine, "podman") => BackendFamily::Podman,
            Spec::Container(_) => BackendFamily::Docker,
            Spec::Command(spec) if runs(&spec.words, "bwrap") => BackendFamily::Bubblewrap,
            Spec::Kestrel(spec) if spec.surface == Surface::Shell => BackendFamily::KestrelShell,
            Spec::Kestrel(_) => BackendFamily::Kestrel,
            Spec::Kubernetes(_) => BackendFamily::Kubernetes,
            _ => BackendFamily::Other,
        }
    }

    /// Whether a call's `timeout_ms` reaches the backend, so that drills can shorten it.
    pub fn times_each_call(&self) -> bool {
        match &self.spec {
            Spec::Command(_) | Spec::Container(_) | Spec::Kubernetes(_) | Spec::Mcp(_) => false,
            Spec::Http(spec) => spec.mapping.sends("/policy/timeoutMs") || spec.mapping.sends("/request/timeoutMs"),
            _ => true,
        }
    }

    /// Whether each run has a `{workspace}` folder, which is named after its call, in the launcher's scratch folder.
    pub fn gives_workspace(&self) -> bool {
        let words = match &self.spec {
            Spec::Command(spec) => &spec.words,
            Spec::Container(spec) => &spec.run_args,
            _ => return false,
        };
        words.iter().any(|word| word.contains(command::WORKSPACE))
    }

    /// Why a promise is neither made nor opted out of, with how to claim it where one can.
    pub fn absence(&self, promise: Promise) -> Option<String> {
        file::absence(self, promise)
    }

    /// Hides the target's private values and the user's home path.
    pub fn mask(&self) -> Mask {
        self.mask.clone()
    }

    /// The program that the harness itself starts, if there is one and it is installed.
    pub fn program(&self) -> Option<PathBuf> {
        let name = match &self.spec {
            Spec::Builtin { .. } => return env::current_exe().ok(),
            Spec::Http(_) => return None,
            Spec::Command(spec) | Spec::Stdio(spec) => &spec.words[0],
            Spec::Container(spec) => &spec.engine[0],
            Spec::Mcp(spec) => &spec.command.words[0],
            Spec::Kestrel(_) => "node",
            Spec::Kubernetes(_) => "kubectl",
        };
        Some(program::locate(&[name.into()]).ok()?.remove(0).into())
    }

    /// The engine behind a `command`, `stdio` or `mcp` target whose guest was found in this container.
    pub async fn find_engine(&self, container_id: &str, launcher: &Launcher) -> Option<Arc<dyn Engine>> {
        if !matches!(self.spec, Spec::Command(_) | Spec::Stdio(_) | Spec::Mcp(_)) {
            return None;
        }
        let env = launcher.env.clone().into_iter().chain(self.variables()).collect();
        Some(Arc::new(container::Client::find(container_id, &env).await?))
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.env.iter().map(|(name, value)| (name.into(), value.into()))
    }

    /// Starts the backend.
    pub async fn start(&self, mut launcher: Launcher) -> Result<Arc<dyn Backend>, BackendError> {
        if matches!(self.kind, Kind::Container | Kind::Kestrel) {
            launcher.env.extend(container::engine_variables());
        }
        launcher.env.extend(self.variables());
        Ok(match &self.spec {
            Spec::Builtin { faults } => Arc::new(stdio::Stdio::start_builtin(faults, launcher)?),
            Spec::Command(spec) => Arc::new(command::Wrapper::start(spec, &self.files, launcher)?),
            Spec::Container(spec) => Arc::new(container::Containers::start(spec, self, launcher).await?),
            Spec::Stdio(spec) => Arc::new(stdio::Stdio::start(spec, &self.files, launcher)?),
            Spec::Kestrel(spec) => Arc::new(kestrel::Kestrel::start(spec, self, launcher).await?),
            Spec::Kubernetes(spec) => Arc::new(kubernetes::Pods::start(spec, self, launcher).await?),
            Spec::Mcp(spec) => Arc::new(mcp::Mcp::start(spec, &self.files, launcher).await?),
            Spec::Http(spec) => Arc::new(http::Http::start(spec, &self.files)?),
        })
    }
}
