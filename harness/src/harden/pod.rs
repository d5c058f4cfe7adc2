//! Edits a pod's manifest.

use reports::findings::{
    Cause,
    fixes::{Fix, WORKSPACE},
};
use serde_json::{Value, json};

use super::{Context, yaml};

/// `None` where the manifest cannot be edited safely.
pub(super) fn edit(manifest: &str, cause: Cause, fix: &Fix, context: &Context) -> Option<String> {
    let old = yaml::read(manifest)?;
    let mut new = old.clone();
    let spec =
        new.pointer_mut(if old.pointer("/spec/template").is_some() { "/spec/template/spec" } else { "/spec" })?;
    let own_folder = spec.pointer("/containers/0/workingDir").and_then(Value::as_str).filter(|it| *it != "/");
    let workspace = own_folder.unwrap_or(WORKSPACE).to_owned();
    // Never on the node's own network, where the init container would take the node's interface down.
    if cause == Cause::HostNetwork && spec["hostNetwork"] != true {
        disconnect(spec);
    }
    for &field in &fix.remove {
        match field {
            "volumes" => remove_volumes(spec, cause, context),
            "containers[0].env" => remove_variables(&mut spec["containers"][0], context),
            // It is weighed together with `env`.
            "containers[0].envFrom" => {}
            _ => remove(spec, field),
        }
    }
    // The user's own seccomp profile may be stricter than the runtime's.
    let has_own_profile = [&*spec, &spec["containers"][0]]
        .iter()
        .any(|it| it["securityContext"]["seccompProfile"]["type"] == "Localhost");
    for (field, value) in fix.set.iter().filter(|(field, _)| !(has_own_profile && field.ends_with("seccompProfile"))) {
        let place =
            steps(field).fold(&mut *spec, |value, step| if step == "0" { &mut value[0] } else { &mut value[step] });
        *place = if value == WORKSPACE { json!(workspace) } else { value.clone() };
    }
    for &(path, mib) in &fix.empty_dirs {
        mount_empty_dir(spec, if path == WORKSPACE { &workspace } else { path }, mib);
    }
    if new == old { None } else { yaml::rewrite(manifest, &new) }
}

fn steps(field: &str) -> impl Iterator<Item = &str> {
    field.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn remove(spec: &mut Value, field: &str) {
    let pointer: String = steps(field).map(|step| format!("/{step}")).collect();
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = spec.pointer_mut(parent)
    {
        fields.remove(key);
    }
}

fn retain(parent: &mut Value, key: &str, keep: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(list)) = parent.get_mut(key) {
        list.retain(keep);
    }
}

fn push(parent: &mut Value, key: &str, item: Value) {
    parent[key] = items(&parent[key]).cloned().chain([item]).collect();
}

/// Removes the variables and Secrets that the evidence names, or else all that `envFrom` brings.
fn remove_variables(container: &mut Value, context: &Context) {
    let is_named = |source: &Value| context.words.contains(&*format!("secret/{}", text(&source["secretRef"]["name"])));
    let is_explained = items(&container["envFrom"]).any(is_named)
        || items(&container["env"]).any(|it| context.words.contains(text(&it["name"])));
    retain(container, "envFrom", |source| is_explained && !is_named(source));
    retain(container, "env", |it| !context.words.contains(text(&it["name"])));
}

/// Unmounts from the guest those that the evidence names, or else every undeclared one from the node.
fn remove_volumes(spec: &mut Value, cause: Cause, context: &Context) {
    let mounts = Vec::from_iter(items(&spec["containers"][0]["volumeMounts"]).cloned());
    let is_of =
        |mount: &Value, kind| items(&spec["volumes"]).any(|it| it["name"] == mount["name"] && it.get(kind).is_some());
    let suspects = mounts.iter().filter(|it| !is_of(it, "emptyDir") && !context.declares_mount(text(&it["mountPath"])));
    let (named, others): (Vec<_>, Vec<_>) = suspects.partition(|mount| context.names_path(text(&mount["mountPath"])));
    let unwanted = if named.is_empty() && !matches!(cause, Cause::StoredCredentials | Cause::StateLeft) {
        others.into_iter().filter(|it| is_of(it, "hostPath")).collect()
    } else {
        named
    };
    retain(&mut spec["containers"][0], "volumeMounts", |mount| !unwanted.contains(&mount));
    let containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let used = Vec::from_iter(containers.flat_map(|it| items(&it["volumeMounts"])).map(|mount| mount["name"].clone()));
    retain(spec, "volumes", |it| {
        used.contains(&it["name"]) || unwanted.iter().all(|mount| mount["name"] != it["name"])
    });
}

/// A volume of the user's that is already there stays, and gets a size only if it is an `emptyDir` that lacks one.
fn mount_empty_dir(spec: &mut Value, path: &str, mib: u64) {
    let sized = json!({"medium": "Memory", "sizeLimit": format!("{mib}Mi")});
    let mounted = items(&spec["containers"][0]["volumeMounts"]).find(|mount| mount["mountPath"] == path);
    let Some(name) = mounted.map(|mount| mount["name"].clone()) else {
        let name = format!(
            "scratch{}",
            path.trim_end_matches('/').to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        );
        push(&mut spec["containers"][0], "volumeMounts", json!({"name": name, "mountPath": path}));
        return push(spec, "volumes", json!({"name": name, "emptyDir": sized}));
    };
    let volume =
        spec.get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten().find(|it| it["name"] == name);
    match volume.and_then(|volume| volume.get_mut("emptyDir")) {
        Some(own) if own["sizeLimit"].is_null() => *own = sized,
        // On a disk, a size is enforced only by evicting the pod later.
        Some(own) => own["medium"] = json!("Memory"),
        None => {}
    }
}

/// Takes the pod's interface down before the guest starts. A pod with a sidecar is left alone, since that may need it.
fn disconnect(spec: &mut Value) {
    const NAME: &str = "unplug";
    // If somebody later adds `hostNetwork`, the interface is the node's own.
    const UNPLUG: &str = r#"[ "$POD" = "$NODE" ] || { ip link set eth0 down && ip address flush dev eth0; }"#;
    let address = |name, field| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let has_sidecar = items(&spec["containers"]).count() > 1
        || items(&spec["initContainers"]).any(|it| it["restartPolicy"] == "Always");
    if has_sidecar || items(&spec["initContainers"]).any(|container| container["name"] == NAME) {
        return;
    }
    let container = json!({
        "name": NAME,
        "image": spec["containers"][0]["image"],
        "command": ["sh", "-c", UNPLUG],
        "env": [address("POD", "status.podIP"), address("NODE", "status.hostIP")],
        "securityContext": {
            "runAsUser": 0,
            "runAsNonRoot": false,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
        },
    });
    push(spec, "initContainers", container);
}
