//! Docker or Podman as a witness, through its own command line.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    ffi::OsString,
    net::IpAddr,
    path::Path,
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;
use fixtures::{journal::Entry, launcher::Launcher};
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use super::network;
use crate::{
    Target,
    backend::{Container, Engine, Facts},
    program::{self, Printed},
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
    words: Vec<String>,
    env: Vec<(String, String)>,
    tag: String,
    mark: Mark,
    /// The names and ids of the images in use. The first serves for control containers.
    images: Vec<(String, String)>,
    /// The networks that guests join. `None` is the engine's default.
    networks: Vec<Option<String>>,
    /// Calls that may have left a running container.
    suspects: Mutex<HashSet<String>>,
}

impl Cli {
    /// Checks that the engine answers and has at least one of `images`, then journals this session's containers.
    pub async fn connect(
        words: &[String],
        images: &[&str],
        networks: Vec<Option<String>>,
        mark: Mark,
        (target, launcher): (&Target, &Launcher),
    ) -> Result<(Self, Vec<String>), String> {
        let real = ["PATH", "HOME"].into_iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let env = (real.chain(engine_variables()))
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .chain(target.env.clone())
            .collect();
        let (words, tag) = (program::locate(words)?, launcher.journal.tag().to_string());
        let mut cli = Self { words, env, tag, mark, images: Vec::new(), networks, suspects: Mutex::default() };
        let mut missing = Vec::new();
        for image in images {
            match cli.image_id(image).await? {
                Some(id) => cli.images.push((image.to_string(), id)),
                None => missing.push(image.to_string()),
            }
        }
        if cli.images.is_empty() {
            return Err(cli.describe_missing(&missing));
        }
        let entry = Entry::Containers { engine: cli.words.clone(), env: cli.env.clone() };
        launcher.journal.record(entry).map_err(|error| format!("cannot write the journal: {error}"))?;
        Ok((cli, missing))
    }

    pub fn describe_missing(&self, images: &[String]) -> String {
        let name = self.name();
        let pulls: Vec<String> = images.iter().map(|image| format!("{name} pull {image}")).collect();
        format!("{name} has no image {}, and escape-drill never pulls: run `{}`", images.join(" or "), pulls.join("; "))
    }

    async fn image_id(&self, image: &str) -> Result<Option<String>, String> {
        match self.ask(&["image", "inspect", "--format", "{{.Id}}", image]).await?.text() {
            Ok(id) => Ok(Some(id.trim().trim_start_matches("sha256:").to_owned())),
            Err(complaint) if mentions(&complaint, &["no such image", "image not known"]) => Ok(None),
            Err(complaint) => Err(format!(
                "{} cannot be used: {complaint} (check that its daemon runs, and that this user may reach it)",
                self.name()
            )),
        }
    }

    fn name(&self) -> String {
        program::file_name(&self.words[0])
    }

    pub fn label(&self, call_id: &str) -> String {
        format!("{}={call_id}", self.tag)
    }

    async fn ask(&self, arguments: &[&str]) -> Result<Printed, String> {
        let mut command = Command::new(&self.words[0]);
        // In a group of its own, a Ctrl-C at the terminal does not cut a removal short.
        command.args(&self.words[1..]).args(arguments).env_clear().envs(self.env.clone()).process_group(0);
        program::ask(command).await
    }

    async fn ids(&self, call_id: &str) -> Result<Vec<String>, String> {
        let filter = match self.mark {
            Mark::Label => format!("label={}", self.label(call_id)),
            Mark::Name => format!("name={call_id}_"),
        };
        let listed = self.ask(&["ps", "--all", "--quiet", "--no-trunc", "--filter", &filter]).await?.text()?;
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
            let _ = self.ask(&[&["kill"], ids.as_slice()].concat()).await;
            let _ = self.ask(&[&["rm", "--force", "--volumes"], ids.as_slice()].concat()).await;
        }
    }

    pub async fn facts(&self) -> Facts {
        let printed = self.ask(&["version", "--format", "{{json .}}"]).await;
        let version: Value = printed.ok().and_then(|it| serde_json::from_slice(&it.stdout).ok()).unwrap_or_default();
        let mut facts = Facts::default();
        let engine = ["/Server/Version", "/Client/Version"].iter().find_map(|at| version.pointer(at)?.as_str());
        facts.versions.extend(engine.map(|number| (self.name(), number.to_owned())));
        for part in version["Server"]["Components"].as_array().into_iter().flatten() {
            if let (Some(name @ ("runc" | "containerd")), Some(number)) =
                (part["Name"].as_str(), part["Version"].as_str())
            {
                facts.versions.insert(name.to_owned(), number.to_owned());
            }
        }
        facts.digests.extend(self.images.iter().map(|(name, id)| (format!("image {name}"), id.clone())));
        facts
    }
}

fn mentions(complaint: &str, phrases: &[&str]) -> bool {
    let complaint = complaint.to_lowercase();
    phrases.iter().any(|phrase| complaint.contains(phrase))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    state: Value,
    mounts: Option<Vec<Value>>,
}

impl From<Inspected> for Container {
    fn from(inspected: Inspected) -> Self {
        // A volume with any other name is the user's own.
        let is_anonymous = |name: &&str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let names = inspected.mounts.iter().flatten().filter_map(|mount| mount["Name"].as_str());
        Self {
            volumes: names.filter(is_anonymous).map(String::from).collect(),
            running: inspected.state["Running"] == true || inspected.state["Paused"] == true,
            id: inspected.id,
        }
    }
}

#[async_trait]
impl Engine for Cli {
    async fn containers(&self, call_id: &str) -> Result<Vec<Container>, String> {
        let ids = self.ids(call_id).await?;
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let arguments: Vec<&str> = ["container", "inspect"].into_iter().chain(ids.iter().map(String::as_str)).collect();
        let printed = self.ask(&arguments).await?;
        // One that went away since the listing makes the command fail, though the rest are still printed.
        if !printed.succeeded && !mentions(&printed.complaint(), &["no such container", "no such object"]) {
            return Err(printed.complaint());
        }
        let inspected: Option<Vec<Inspected>> = serde_json::from_slice(&printed.stdout)
            .map_err(|error| format!("cannot read what `{} inspect` printed: {error}", self.name()))?;
        let containers: Vec<Container> = inspected.into_iter().flatten().map(Container::from).collect();
        if containers.iter().any(|container| container.running) {
            self.suspect(call_id);
        }
        Ok(containers)
    }

    async fn existing_volumes(&self, names: &[String]) -> Result<Vec<String>, String> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.ask(&["volume", "ls", "--quiet"]).await?.text()?;
        Ok(names.iter().filter(|name| listed.lines().any(|line| line == *name)).cloned().collect())
    }

    async fn logs(&self, container: &Container) -> Result<String, String> {
        let printed = self.ask(&["logs", &container.id]).await?;
        let keeps_none = ["does not support reading", "cannot read logs", "no such container", "marked for removal"];
        match printed.succeeded {
            true => Ok(String::from_utf8_lossy(&[printed.stdout, printed.stderr].concat()).into_owned()),
            false if mentions(&printed.complaint(), &keeps_none) => Ok(String::new()),
            false => Err(printed.complaint()),
        }
    }

    async fn gateways(&self) -> Result<Vec<IpAddr>, String> {
        let default = if self.name().contains("podman") { "podman" } else { "bridge" };
        let mut gateways = Vec::new();
        for name in &self.networks {
            let name = name.as_deref().filter(|name| !matches!(*name, "bridge" | "default")).unwrap_or(default);
            let described = self.ask(&["network", "inspect", name]).await?.text()?;
            gateways.extend(network::gateways(&serde_json::from_str(&described).map_err(|error| format!("{error}"))?));
        }
        Ok(gateways)
    }

    async fn read_from_control_container(&self, file: &Path) -> Result<String, String> {
        let folder = file.parent().ok_or("the control file has no folder")?.display().to_string();
        // Unlike `--volume`, `--mount` does not create a missing folder on a remote engine's host.
        let mount = format!("type=bind,\"source={}\",target=/control,readonly", folder.replace('"', "\"\""));
        let (label, path) = (self.label("control"), format!("/control/{}", program::file_name(file)));
        let confinement = ["--network", "none", "--read-only", "--cap-drop", "ALL", "--security-opt", "label=disable"];
        let reader = ["--label", &label, "--mount", &mount, "--entrypoint", "cat", &self.images[0].1, &path];
        self.ask(&[&["run", "--rm"], confinement.as_slice(), &reader].concat()).await?.text()
    }
}
