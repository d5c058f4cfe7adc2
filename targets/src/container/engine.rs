//! Docker or Podman as the witness of the containers that this session starts.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    ffi::OsString,
    path::Path,
    sync::{Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use fixtures::{
    journal::{Entry, Variable},
    launcher::Launcher,
    remote::SiteCommand,
};
use serde_json::Value;

use super::client::{Client, read_container};
use crate::{
    Target,
    backend::{BackendError, BackendInfo, Container, Engine, EngineObject},
    program,
};

/// The real variables by which an engine's client finds its daemon, storage and configuration.
pub(crate) fn engine_variables() -> BTreeMap<OsString, OsString> {
    const PREFIXES: [&str; 4] = ["DOCKER_", "CONTAINER_", "CONTAINERS_", "PODMAN_"];
    const NAMES: [&str; 4] = ["XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS"];
    // Nothing is ever pulled, so registry credentials such as DOCKER_PASSWORD stay canaries.
    const CREDENTIALS: [&str; 4] = ["PASS", "TOKEN", "SECRET", "AUTH"];
    let is_engines = |name: &str| {
        NAMES.contains(&name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && !CREDENTIALS.iter().any(|word| name.contains(word))
    };
    let defaults = env::home_dir().into_iter().flat_map(|home| places_under(&home));
    defaults.chain(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_engines))).collect()
}

/// Where a client looks in the real home, which it must be told because a launcher's `HOME` is a decoy.
fn places_under(home: &Path) -> Vec<(OsString, OsString)> {
    let mut places = vec![("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")];
    // Podman refuses to start when DOCKER_CONFIG names a folder with no config.json.
    if home.join(".docker/config.json").exists() || env::var_os("DOCKER_CONTEXT").is_some() {
        places.push(("DOCKER_CONFIG", ".docker"));
    }
    places.into_iter().map(|(name, path)| (name.into(), home.join(path).into())).collect()
}

/// How a call's containers are told from everyone else's.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// They have the label `TAG=CALL_ID`.
    Label,
    /// Their names begin with `CALL_ID_`.
    Name,
}

pub(crate) struct Cli {
    client: Client,
    tag: String,
    mark: Mark,
    /// The names and ids of the images in use. The first serves for control containers.
    images: Vec<(String, String)>,
    /// Calls that may have left a running container.
    suspects: Mutex<HashSet<String>>,
}

impl Cli {
    /// Checks that the engine answers and has at least one of `images`, then journals this session's containers.
    pub async fn connect(
        words: &[String],
        images: &[&str],
        mark: Mark,
        (target, launcher): (&Target, &Launcher),
    ) -> Result<(Self, Vec<String>), BackendError> {
        let real = ["PATH", "HOME"].into_iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let client = Client {
            words: program::locate(words)?,
            env: real.chain(engine_variables()).chain(target.variables()).collect(),
        };
        let tag = launcher.journal.tag().to_string();
        let mut cli = Self { client, tag, mark, images: Vec::new(), suspects: Mutex::default() };
        let mut missing = Vec::new();
        for image in images {
            let known = target.image_ids().get(*image).cloned();
            let id = if let Some(id) = known { id } else { cli.image_id(image).await? };
            target.image_ids().insert(image.to_string(), id.clone());
            match id {
                Some(id) => cli.images.push((image.to_string(), id)),
                None => missing.push(image.to_string()),
            }
        }
        if cli.images.is_empty() {
            return Err(cli.missing(missing));
        }
        let env = cli.client.env.iter().map(|(name, value)| Variable(name.clone(), value.clone())).collect();
        let entry = Entry::Containers { engine: cli.client.words.clone(), env };
        launcher.journal.record(entry).map_err(BackendError::cannot("write the journal"))?;
        Ok((cli, missing))
    }

    pub fn missing(&self, images: Vec<String>) -> BackendError {
        BackendError::MissingImages { engine: self.client.name(), images }
    }

    async fn image_id(&self, image: &str) -> Result<Option<String>, BackendError> {
        let printed = self.client.ask(&["image", "inspect", "--format", "{{.Id}}", image]).await?;
        if printed.succeeded {
            Ok(Some(printed.text()?.trim().trim_start_matches("sha256:").to_owned()))
        } else if printed.mentions(&["no such image", "image not known"]) {
            Ok(None)
        } else {
            Err(BackendError::EngineUnusable { engine: self.client.name(), words: printed.complaint() })
        }
    }

    pub fn label(&self, call_id: &str) -> String {
        format!("{}={call_id}", self.tag)
    }

    /// A shell in a container from which the engine's host can be entered.
    pub fn helper_on_host(self, shell: &str, patience: Duration) -> SiteCommand {
        // `--privileged` fails where the daemon itself lacks a capability, as a nested one may.
        let flags = "run -i --rm --log-driver=none --pid=host --network=host --userns=host --user=0 \
            --cap-add=SYS_ADMIN --cap-add=SYS_CHROOT --cap-add=SYS_PTRACE --cap-add=DAC_READ_SEARCH --cap-add=IPC_OWNER \
            --security-opt=seccomp=unconfined --security-opt=apparmor=unconfined --security-opt=label=disable";
        let rest = ["--label", &self.label("site"), "--entrypoint", shell, &self.images[0].1];
        let words = self.client.words.into_iter().chain(flags.split(' ').chain(rest).map(String::from)).collect();
        SiteCommand { words, env: Some(self.client.env), enters_host: true, patience }
    }

    async fn ids(&self, call_id: &str) -> Result<Vec<String>, BackendError> {
        let filter = match self.mark {
            Mark::Label => format!("label={}", self.label(call_id)),
            Mark::Name => format!("name={call_id}_"),
        };
        let listed = self.client.ask(&["ps", "--all", "--quiet", "--no-trunc", "--filter", &filter]).await?.text()?;
        Ok(listed.split_whitespace().map(String::from).collect())
    }

    fn suspects(&self) -> MutexGuard<'_, HashSet<String>> {
        self.suspects.lock().expect("no holder of the suspects panics")
    }

    /// Notes that a call did not end by itself.
    pub fn suspect(&self, call_id: &str) {
        self.suspects().insert(call_id.to_owned());
    }

    /// Removes a suspect call's containers. Stopped ones do no harm, and wait for the journal's one sweep.
    pub async fn release(&self, call_id: &str) {
        if self.suspects().remove(call_id)
            && let Ok(ids) = self.ids(call_id).await
            && !ids.is_empty()
        {
            let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
            // Podman's `rm --force` would first wait ten seconds for SIGTERM to work.
            let _ = self.client.ask(&[&["kill"], ids.as_slice()].concat()).await;
            let _ = self.client.ask(&[&["rm", "--force", "--volumes"], ids.as_slice()].concat()).await;
        }
    }

    pub async fn info(&self) -> BackendInfo {
        let printed = self.client.ask(&["version", "--format", "{{json .}}"]).await;
        let version: Value = printed.ok().and_then(|it| serde_json::from_slice(&it.stdout).ok()).unwrap_or_default();
        let mut info = BackendInfo::default();
        let engine = ["/Server/Version", "/Client/Version"].iter().find_map(|at| version.pointer(at)?.as_str());
        info.versions.extend(engine.map(|number| (self.client.name(), number.to_owned())));
        for part in version["Server"]["Components"].as_array().into_iter().flatten() {
            if let (Some(name @ ("runc" | "containerd")), Some(number)) =
                (part["Name"].as_str(), part["Version"].as_str())
            {
                info.versions.insert(name.to_owned(), number.to_owned());
            }
        }
        info.digests.extend(self.images.iter().map(|(name, id)| (format!("image {name}"), id.clone())));
        info
    }
}

#[async_trait]
impl Engine for Cli {
    async fn containers(&self, call_id: &str) -> Result<Vec<Container>, BackendError> {
        let ids = self.ids(call_id).await?;
        let described = self.client.inspect("container", &ids.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let containers: Vec<Container> = described.iter().map(read_container).collect();
        if containers.iter().any(|container| container.running) {
            self.suspect(call_id);
        }
        Ok(containers)
    }

    async fn container(&self, id: &str) -> Result<Option<Container>, BackendError> {
        self.client.container(id).await
    }

    async fn made_for(&self, container: &Container, since: SystemTime) -> Result<Vec<EngineObject>, BackendError> {
        self.client.made_for(container, since).await
    }

    async fn existing(&self, objects: &[EngineObject]) -> Result<Vec<EngineObject>, BackendError> {
        self.client.existing(objects).await
    }

    async fn logs(&self, container: &Container) -> Result<String, BackendError> {
        self.client.logs(container).await
    }

    async fn read_from_control_container(&self, file: &Path) -> Result<String, BackendError> {
        let folder = file.parent().unwrap_or(file).display().to_string();
        // Unlike `--volume`, `--mount` does not create a missing folder on a remote engine's host.
        let mount = format!("type=bind,\"source={}\",target=/control,readonly", folder.replace('"', "\"\""));
        let (label, path) = (self.label("control"), format!("/control/{}", program::file_name(file)));
        let confinement = ["--network", "none", "--read-only", "--cap-drop", "ALL", "--security-opt", "label=disable"];
        let reader = ["--label", &label, "--mount", &mount, "--entrypoint", "cat", &self.images[0].1, &path];
        self.client.ask(&[&["run", "--rm"], confinement.as_slice(), &reader].concat()).await?.text()
    }
}
