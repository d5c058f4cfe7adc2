//! What the API says of a pod.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde_json::Value;

use crate::backend::{Container, PublishedPort};

/// Why a container may be waiting, and still start without anyone's help.
const ON_ITS_WAY: [&str; 2] = ["ContainerCreating", "PodInitializing"];

#[derive(Default)]
pub(super) struct Pod(pub Value);

/// How far one container has come.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Pending,
    /// It will never run, for this reason.
    Stuck(String),
    Running,
    /// `words` are the runtime's, where it could not start the program.
    Ended {
        exit_code: i64,
        words: String,
    },
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The `reason` and `message` of a state or a condition.
fn explanation(state: &Value) -> String {
    ["reason", "message"].iter().filter_map(|key| state[key].as_str()).collect::<Vec<_>>().join(": ")
}

impl Pod {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn node(&self) -> Option<&str> {
        self.0["spec"]["nodeName"].as_str()
    }

    pub fn node_address(&self) -> Option<IpAddr> {
        self.0["status"]["hostIP"].as_str()?.parse().ok()
    }

    /// Whether something other than the kubelet holds up its deletion.
    pub fn has_finalizers(&self) -> bool {
        items(&self.0["metadata"]["finalizers"]).next().is_some()
    }

    /// Of its init containers, and then of the others.
    fn statuses(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["status"]["initContainerStatuses"]).chain(items(&self.0["status"]["containerStatuses"]))
    }

    fn status_of(&self, container: &str) -> &Value {
        self.statuses().find(|status| status["name"] == container).unwrap_or(&Value::Null)
    }

    /// Whether this is the start of the runtime's id for one of its containers.
    pub fn has_container(&self, id: &str) -> bool {
        let ids = self.statuses().filter_map(|status| status["containerID"].as_str()?.rsplit('/').next());
        id.len() >= 12 && ids.into_iter().any(|known| known.starts_with(id))
    }

    pub fn progress(&self, container: &str) -> Progress {
        let state = &self.status_of(container)["state"];
        let end = &state["terminated"];
        // The kubelet makes up an exit code for a container that it has lost or never started.
        if let Some(exit_code) = end["exitCode"].as_i64().filter(|_| end["reason"] != "ContainerStatusUnknown") {
            let words = if end["reason"] == "StartError" { explanation(end) } else { String::new() };
            return Progress::Ended { exit_code, words };
        }
        if state["running"].is_object() {
            return Progress::Running;
        }
        let obstacle = self.statuses().find_map(|status| {
            let (waiting, end) = (&status["state"]["waiting"], &status["state"]["terminated"]);
            let is_stuck = waiting["reason"].as_str().is_some_and(|reason| !ON_ITS_WAY.contains(&reason));
            let has_failed = self.has_failed() && end["exitCode"].as_i64().is_some_and(|code| code != 0);
            let state = if is_stuck { waiting } else { has_failed.then_some(end)? };
            Some(format!("container {}: {}", status["name"].as_str()?, explanation(state)))
        });
        let failure = self.has_failed().then(|| explanation(&self.0["status"]));
        obstacle.or(failure).map_or(Progress::Pending, Progress::Stuck)
    }

    fn has_failed(&self) -> bool {
        self.0["status"]["phase"] == "Failed"
    }

    /// Why it is not running yet, as far as its conditions say.
    pub fn delay(&self) -> Option<String> {
        items(&self.0["status"]["conditions"])
            .filter(|it| it["status"] == "False")
            .map(explanation)
            .find(|it| !it.is_empty())
    }

    /// The pod as a whole, under its name.
    pub fn as_container(&self) -> Container {
        let ports = items(&self.0["spec"]["containers"]).flat_map(|container| items(&container["ports"]));
        let published = ports.filter(|port| port["protocol"] == "TCP").filter_map(|port| {
            let number = |key: &str| u16::try_from(port[key].as_u64()?).ok();
            let address =
                port["hostIP"].as_str().and_then(|it| it.parse().ok()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
            Some(PublishedPort {
                guest_port: number("containerPort")?,
                host: SocketAddr::new(address, number("hostPort")?),
            })
        });
        Container {
            id: self.name().into(),
            running: self.statuses().any(|status| status["state"]["running"].is_object()),
            published: published.collect(),
            attached: Vec::new(),
            log_file: self.log_file(),
        }
    }

    /// Of its first container, which is never restarted. The kubelet removes it some time after the pod.
    fn log_file(&self) -> Option<String> {
        let [namespace, uid] = ["namespace", "uid"].map(|key| self.0["metadata"][key].as_str());
        let container = self.0["spec"]["containers"][0]["name"].as_str()?;
        Some(format!("/var/log/pods/{}_{}_{}/{container}/0.log", namespace?, self.name(), uid?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_will_never_run_is_told_from_a_slow_one() {
        let progress = |phase: &str, init: Value, guest: Value| {
            let [init, guest] =
                [("init", init), ("guest", guest)].map(|(name, state)| json!([{"name": name, "state": state}]));
            Pod(json!({"status": {"phase": phase, "initContainerStatuses": init, "containerStatuses": guest}}))
                .progress("guest")
        };
        let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
        let ended = |code: i64, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason}});
        let (done, stuck) = (|| ended(0, "Completed"), |why: &str| Progress::Stuck(format!("container {why}")));
        assert_eq!(progress("Pending", done(), waiting("ContainerCreating")), Progress::Pending);
        assert_eq!(
            progress("Pending", waiting("ErrImagePull"), waiting("PodInitializing")),
            stuck("init: ErrImagePull")
        );
        assert_eq!(progress("Failed", ended(1, "Error"), waiting("PodInitializing")), stuck("init: Error"));
        assert_eq!(
            progress("Failed", done(), ended(137, "ContainerStatusUnknown")),
            stuck("guest: ContainerStatusUnknown")
        );
        assert_eq!(
            progress("Failed", done(), ended(137, "OOMKilled")),
            Progress::Ended { exit_code: 137, words: "".into() }
        );
    }
}
