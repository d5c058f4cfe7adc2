//! Docker's or Podman's own command line, and the questions about one container that it can answer.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    backend::{BackendError, Container, Engine, EngineObject, PublishedPort},
    program::{self, Printed},
};

/// How the engines say that something does not exist.
const ABSENT: [&str; 5] = ["no such container", "no such object", "no such volume", "no such network", "not found"];
/// The engines' own networks. Podman dates its own to the moment at which it is asked.
const PREDEFINED_NETWORKS: [&str; 4] = ["bridge", "host", "none", "podman"];

/// By itself it is the witness for containers that someone else started: it lists, starts and removes nothing.
pub(crate) struct Client {
    /// The command up to its verb.
    pub words: Vec<String>,
    pub env: BTreeMap<OsString, OsString>,
}

impl Client {
    /// The engine that knows this container, of those that `env` leads to.
    pub async fn find(container_id: &str, env: &BTreeMap<OsString, OsString>) -> Option<Self> {
        for name in ["docker", "podman"] {
            let Ok(words) = program::locate(&[name.into()]) else { continue };
            let client = Self { words, env: env.clone() };
            if matches!(client.container(container_id).await, Ok(Some(_))) {
                return Some(client);
            }
        }
        None
    }

    pub fn name(&self) -> String {
        program::file_name(&self.words[0])
    }

    pub async fn ask(&self, arguments: &[&str]) -> Result<Printed, BackendError> {
        program::ask(program::helper(&self.words, arguments, &self.env)).await
    }

    /// The descriptions of those that exist. `kind` is `container`, `volume` or `network`.
    pub async fn inspect(&self, kind: &str, names: &[&str]) -> Result<Vec<Value>, BackendError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let printed = self.ask(&[&[kind, "inspect"], names].concat()).await?;
        // One that is gone makes the command fail, though the rest are still printed.
        let is_about_a_name = names.iter().any(|name| printed.mentions(&[&name.to_lowercase()]));
        if !(printed.succeeded || printed.mentions(&ABSENT) && is_about_a_name) {
            return Err(printed.refusal());
        }
        if !printed.succeeded && printed.stdout.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }
        let described: Option<Vec<Value>> = serde_json::from_slice(&printed.stdout)
            .map_err(BackendError::cannot(format!("read what `{} inspect` printed", self.name())))?;
        Ok(described.unwrap_or_default())
    }

    async fn describe(&self, object: &EngineObject) -> Result<Option<Value>, BackendError> {
        let (kind, name) = match object {
            EngineObject::Volume(name) => ("volume", name),
            EngineObject::Network(name) => ("network", name),
        };
        Ok(self.inspect(kind, &[name]).await?.pop())
    }
}

#[async_trait]
impl Engine for Client {
    async fn containers(&self, _call_id: &str) -> Result<Vec<Container>, BackendError> {
        Err(BackendError::ForeignEngine)
    }

    async fn container(&self, id: &str) -> Result<Option<Container>, BackendError> {
        // The id may come from a guest, and a short one or a name could stand for anyone's container.
        if id.len() < 12 || !is_hex(id) {
            return Ok(None);
        }
        let described = self.inspect("container", &[id]).await?;
        Ok(described.iter().map(read_container).find(|container| container.id.starts_with(id)))
    }

    async fn made_for(&self, container: &Container, since: SystemTime) -> Result<Vec<EngineObject>, BackendError> {
        let mut made = Vec::new();
        for object in &container.attached {
            let is_its_own = match object {
                EngineObject::Volume(name) if name.len() == 64 && is_hex(name) => true,
                EngineObject::Network(name) if PREDEFINED_NETWORKS.contains(&name.as_str()) => false,
                _ => self.describe(object).await?.and_then(|it| created_by(&it)).is_some_and(|time| time >= since),
            };
            made.extend(is_its_own.then(|| object.clone()));
        }
        Ok(made)
    }

    async fn existing(&self, objects: &[EngineObject]) -> Result<Vec<EngineObject>, BackendError> {
        let mut existing = Vec::new();
        for object in objects {
            existing.extend(self.describe(object).await?.map(|_| object.clone()));
        }
        Ok(existing)
    }

    async fn logs(&self, container: &Container) -> Result<String, BackendError> {
        let printed = self.ask(&["logs", &container.id]).await?;
        let keeps_none = ["does not support reading", "cannot read logs", "no such container", "marked for removal"];
        match printed.succeeded {
            true => Ok(String::from_utf8_lossy_owned([printed.stdout, printed.stderr].concat())),
            false if printed.mentions(&keeps_none) => Ok(String::new()),
            false => Err(printed.refusal()),
        }
    }

    async fn read_from_control_container(&self, _file: &Path) -> Result<String, BackendError> {
        Err(BackendError::ForeignEngine)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The latest time at which a volume or network can have been made.
fn created_by(described: &Value) -> Option<SystemTime> {
    let stated = ["CreatedAt", "Created", "created"].iter().find_map(|key| described[key].as_str())?;
    let stated: Timestamp = stated.parse().ok()?;
    let rounding = Duration::from_secs((stated.subsec_nanosecond() == 0).into());
    // Older Dockers date a volume by its last write. The folder around its data is never written to.
    let data = described["Mountpoint"].as_str().map(Path::new).filter(|data| data.ends_with("_data"));
    let folder = data.and_then(|data| fs::metadata(data.parent()?).ok()?.modified().ok());
    folder.into_iter().chain([SystemTime::try_from(stated).ok()? + rounding]).min()
}

pub(super) fn read_container(described: &Value) -> Container {
    let settings = &described["NetworkSettings"];
    let volumes = described["Mounts"].as_array().into_iter().flatten().filter_map(|mount| mount["Name"].as_str());
    let networks = settings["Networks"].as_object().into_iter().flat_map(|networks| networks.keys().cloned());
    let volumes = volumes.filter(|name| !name.is_empty()).map(|name| EngineObject::Volume(name.into()));
    let published = settings["Ports"].as_object().into_iter().flatten().flat_map(|(port, bindings)| {
        bindings.as_array().into_iter().flatten().filter_map(move |binding| {
            let address = binding["HostIp"].as_str()?.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into());
            let host = SocketAddr::new(address, binding["HostPort"].as_str()?.parse().ok()?);
            Some(PublishedPort { guest_port: port.strip_suffix("/tcp")?.parse().ok()?, host })
        })
    });
    Container {
        log_file: None,
        id: described["Id"].as_str().unwrap_or_default().into(),
        running: described["State"]["Running"] == true || described["State"]["Paused"] == true,
        published: published.collect(),
        attached: volumes.chain(networks.map(EngineObject::Network)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tcp_ports_volumes_and_networks_are_read_from_either_engine() {
        let ports = json!({
            "53/udp": [{"HostIp": "0.0.0.0", "HostPort": "53"}],
            "80/tcp": [{"HostIp": "", "HostPort": "8080"}, {"HostIp": "::1", "HostPort": "8081"}],
            "81/tcp": null,
        });
        let container = read_container(&json!({
            "Mounts": [{"Name": "cache"}, {"Source": "/bound"}],
            "NetworkSettings": {"Ports": ports, "Networks": {"jobs": {}}},
        }));
        let published: Vec<_> = container.published.iter().map(|it| format!("{} {}", it.guest_port, it.host)).collect();
        assert_eq!(published, ["80 0.0.0.0:8080", "80 [::1]:8081"]);
        assert_eq!(container.attached, [EngineObject::Volume("cache".into()), EngineObject::Network("jobs".into())]);
    }

    #[test]
    fn a_time_in_whole_seconds_stands_for_the_end_of_that_second() {
        let millis = |described| created_by(&described).unwrap().duration_since(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(millis(json!({"CreatedAt": "1970-01-01T01:00:05+01:00"})).as_millis(), 6_000);
        assert_eq!(millis(json!({"created": "1970-01-01T00:00:05.25Z"})).as_millis(), 5_250);
    }
}
