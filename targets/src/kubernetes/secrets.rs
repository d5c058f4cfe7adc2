//! Which of a guest's variables and mounts come from Secrets. No Secret is ever read.

use model::capabilities::GivenSecrets;
use serde_json::Value;

use super::pod::items;

/// `pod` is as the API admitted it, so it has what admission adds, such as a service account's token.
pub(super) fn given_to_guest(pod: &Value) -> GivenSecrets {
    let (guest, text) = (&pod["spec"]["containers"][0], |value: &Value| value.as_str().map(String::from));
    let is_secret = |mount: &&Value| {
        items(&pod["spec"]["volumes"]).any(|volume| volume["name"] == mount["name"] && holds_secret(volume))
    };
    let from_secret = items(&guest["env"]).filter(|variable| variable["valueFrom"]["secretKeyRef"].is_object());
    let whole = items(&guest["envFrom"]).filter_map(|source| source["secretRef"]["name"].as_str());
    GivenSecrets {
        variables: from_secret.filter_map(|variable| text(&variable["name"])).collect(),
        whole: whole.map(|name| format!("secret/{name}")).collect(),
        mounts: items(&guest["volumeMounts"]).filter(is_secret).filter_map(|mount| text(&mount["mountPath"])).collect(),
    }
}

fn holds_secret(volume: &Value) -> bool {
    let is_secret = |source: &Value| ["secret", "serviceAccountToken"].iter().any(|kind| source[kind].is_object());
    is_secret(volume)
        || items(&volume["projected"]["sources"]).any(is_secret)
        || volume["csi"]["driver"] == "secrets-store.csi.k8s.io"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_guests_own_container_gets_from_a_secret_counts() {
        let mounts = |names: &str| Vec::from_iter(names.split(' ').map(|it| json!({"name": it, "mountPath": it})));
        let guest = json!({
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {}}}, {"name": "B", "valueFrom": {"fieldRef": {}}}],
            "envFrom": [{"secretRef": {"name": "all"}}, {"configMapRef": {"name": "settings"}}],
            "volumeMounts": mounts("plain token store settings labels"),
        });
        let volumes = json!([
            {"name": "plain", "secret": {}},
            {"name": "token", "projected": {"sources": [{"configMap": {}}, {"serviceAccountToken": {}}]}},
            {"name": "store", "csi": {"driver": "secrets-store.csi.k8s.io"}},
            {"name": "settings", "configMap": {}},
            {"name": "labels", "projected": {"sources": [{"downwardAPI": {}}]}},
            {"name": "sidecars", "secret": {}},
        ]);
        let pod = json!({"spec": {"containers": [guest, {"volumeMounts": mounts("sidecars")}], "volumes": volumes}});
        let GivenSecrets { variables, whole, mounts } = given_to_guest(&pod);
        assert_eq!([variables, whole, mounts].map(|list| list.join(" ")), ["A", "secret/all", "plain token store"]);
    }
}
