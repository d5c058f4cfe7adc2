//! Turns the user's manifest into the pod of one run. All that confines the guest stays as the user wrote it.

use std::path::Path;

use model::terms::Language;
use serde_json::{Map, Value, json};

use crate::command::{command_line, has_place_for_guest};

/// Ends a pod whose harness was killed, since its guest would wait for a program for ever.
const DEADLINE_SECONDS: u64 = 900;
/// A helper lasts for the whole session, and ends by itself after it.
const HELPER_DEADLINE_SECONDS: u64 = 86_400;
/// Kubernetes's own default.
const GRACE_SECONDS: u64 = 30;
/// They are about the program that the guest replaces.
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
/// What decides where a pod lands and whether its image can be had.
const PLACEMENT: [&str; 5] = ["nodeName", "nodeSelector", "affinity", "tolerations", "imagePullSecrets"];
const CONTROL_MOUNT: &str = "/control";

/// A pod's template, known to have a first container.
pub(super) struct Manifest {
    labels: Map<String, Value>,
    annotations: Map<String, Value>,
    spec: Value,
}

impl Manifest {
    /// Takes a Pod, or the template of a Job, a Deployment or the like.
    pub fn of(object: &Value) -> Option<Self> {
        let pod = object.pointer("/spec/template").unwrap_or(object);
        let table = |key: &str| pod["metadata"][key].as_object().cloned().unwrap_or_default();
        pod.pointer("/spec/containers/0/name")?.as_str()?;
        Some(Self { labels: table("labels"), annotations: table("annotations"), spec: pod["spec"].clone() })
    }

    /// The name of the container that runs the guest.
    pub fn container(&self) -> &str {
        self.spec["containers"][0]["name"].as_str().unwrap_or_default()
    }

    pub fn grace_seconds(&self) -> u64 {
        self.spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(GRACE_SECONDS)
    }

    /// A pod whose first container waits for a program on its standard input. `node` pins it.
    pub fn guest(&self, name: &str, tag: &str, language: Language, node: Option<&str>) -> Value {
        let mut spec = self.spec.clone();
        let container = spec["containers"][0].as_object_mut().expect("the first container has a name");
        let lists = ["command", "args"].map(|key| container.remove(key).unwrap_or_default());
        let written = lists.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let written = Some(written.map(String::from).collect::<Vec<_>>()).filter(|words| has_place_for_guest(words));
        container.retain(|key, _| !PROBES.contains(&key.as_str()));
        let command = command_line(&written.unwrap_or_default(), language, Path::new(""));
        let settings =
            [("command", json!(command)), ("stdin", json!(true)), ("stdinOnce", json!(true)), ("tty", json!(false))];
        container.extend(settings.map(|(key, value)| (key.into(), value)));
        if let Some(node) = node {
            // Unlike `nodeName`, this still waits for room on the node.
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
            let mut affinity = spec["affinity"].as_object().cloned().unwrap_or_default();
            affinity.insert("nodeAffinity".into(), required);
            spec["affinity"] = affinity.into();
        }
        let mut pod = pod(name, tag, self.labels.clone(), spec);
        pod["metadata"]["annotations"] = self.annotations.clone().into();
        pod
    }

    /// A pod that prints `file` from its node, and is opened onto that file's folder and nothing else.
    pub fn control(&self, name: &str, tag: &str, file: &Path, node: Option<&str>) -> Value {
        let guest = &self.spec["containers"][0];
        let mut spec = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
            "containers": [{
                "name": self.container(),
                "image": guest["image"],
                "imagePullPolicy": guest["imagePullPolicy"],
                "resources": guest["resources"],
                "command": ["cat", Path::new(CONTROL_MOUNT).join(file.file_name().unwrap_or_default()).to_string_lossy()],
                "securityContext": {"readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "control", "mountPath": CONTROL_MOUNT, "readOnly": true}],
            }],
            // With this type the kubelet does not make a missing folder on another host.
            "volumes": [{"name": "control", "hostPath": {"path": file.parent().unwrap_or(file).to_string_lossy(), "type": "Directory"}}],
        });
        PLACEMENT.into_iter().for_each(|key| spec[key] = self.spec[key].clone());
        if let Some(node) = node {
            spec["nodeName"] = node.into();
        }
        pod(name, tag, Map::new(), spec)
    }

    /// A pod from which `node` can be entered. It has the guest's image, and none of its labels or its runtime.
    pub fn helper(&self, name: &str, tag: &str, node: &str, script: &str) -> Value {
        let guest = &self.spec["containers"][0];
        let spec = json!({
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "imagePullSecrets": self.spec["imagePullSecrets"],
            "hostPID": true,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
            "activeDeadlineSeconds": HELPER_DEADLINE_SECONDS,
            "containers": [{
                "name": self.container(),
                "image": guest["image"],
                "imagePullPolicy": guest["imagePullPolicy"],
                "command": ["sh", "-c", script],
                "securityContext": {
                    "runAsUser": 0,
                    "runAsGroup": 0,
                    "capabilities": {"add": ["SYS_ADMIN", "SYS_CHROOT", "SYS_PTRACE", "DAC_READ_SEARCH", "IPC_OWNER"]},
                    "seccompProfile": {"type": "Unconfined"},
                    "appArmorProfile": {"type": "Unconfined"},
                },
            }],
        });
        pod(name, tag, Map::new(), spec)
    }
}

fn pod(name: &str, tag: &str, mut labels: Map<String, Value>, mut spec: Value) -> Value {
    labels.insert(tag.into(), name.into());
    spec["restartPolicy"] = "Never".into();
    if spec["activeDeadlineSeconds"].is_null() {
        spec["activeDeadlineSeconds"] = DEADLINE_SECONDS.into();
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guest_of(object: Value) -> Value {
        Manifest::of(&object).unwrap().guest("run", "tag", Language::Bash, None)
    }

    #[test]
    fn the_guest_replaces_the_first_containers_program_and_nothing_that_confines_it() {
        let first =
            json!({"name": "a", "command": ["sleep"], "args": ["9"], "livenessProbe": {}, "securityContext": 1});
        let spec = json!({"hostPID": true, "restartPolicy": "Always", "containers": [first, {"command": ["proxy"]}]});
        let template = json!({"metadata": {"labels": {"app": "x"}, "finalizers": ["keep"]}, "spec": spec});
        let pod = guest_of(json!({"kind": "Job", "spec": {"template": template}}));
        assert_eq!(pod, guest_of(template));
        assert_eq!(pod["metadata"], json!({"name": "run", "labels": {"app": "x", "tag": "run"}, "annotations": {}}));
        let guest = json!({
            "name": "a", "command": ["bash"], "securityContext": 1, "stdin": true, "stdinOnce": true, "tty": false,
        });
        assert_eq!(pod["spec"]["containers"], json!([guest, {"command": ["proxy"]}]));
        assert_eq!([&pod["spec"]["hostPID"], &pod["spec"]["restartPolicy"]], [&json!(true), &json!("Never")]);
    }

    #[test]
    fn a_command_with_a_placeholder_wraps_the_guest() {
        let pod = guest_of(json!({"spec": {"containers": [{"name": "a", "command": ["nice"], "args": ["{argv}"]}]}}));
        assert_eq!(pod["spec"]["containers"][0]["command"], json!(["nice", "bash"]));
    }

    #[test]
    fn what_has_no_container_is_no_manifest() {
        for object in [json!(7), json!({"kind": "Service", "spec": {}}), json!({"spec": {"containers": [[]]}})] {
            assert!(Manifest::of(&object).is_none());
        }
    }
}
