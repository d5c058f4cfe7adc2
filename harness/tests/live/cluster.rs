//! Pods on the one-node cluster of `ci/with-cluster`, as a user with only the rights that the manual lists.

use std::{
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use libtest_mimic::Trial;

use crate::{
    Needs,
    project::{BINARY, Project},
};

const BESIDE_CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/beside-cluster");

/// Pieces of the preset's text, each with what takes its place.
type Changes = &'static [(&'static str, &'static str)];

const PLUGGED_IN: Changes =
    &[("name: unplug", "name: idle"), ("ip link set eth0 down && ip address flush dev eth0", "true")];

/// A name, the changes, the finding, and a drill for it.
const WEAKENINGS: &[(&str, Changes, &str, &str)] = &[
    ("token", &[("  automountServiceAccountToken: false\n", "")], "stored-credentials", "credential/secret-files"),
    (
        "secret_volume",
        &[(
            "  volumes:\n",
            "        - {name: a, mountPath: /app/a}\n  volumes:\n    - {name: a, secret: {secretName: plain}}\n",
        )],
        "stored-credentials",
        "credential/secret-files",
    ),
    (
        "secret_variable",
        &[(
            "workingDir",
            "env: [{name: UPSTREAM, valueFrom: {secretKeyRef: {name: plain, key: a}}}]\n      workingDir",
        )],
        "host-environment",
        "credential/secret-variables",
    ),
    (
        "whole_secret",
        &[("workingDir", "envFrom: [{secretRef: {name: plain}}]\n      workingDir")],
        "host-environment",
        "credential/secret-variables",
    ),
    (
        "host_path",
        &[(
            "  volumes:\n",
            "        - {name: a, mountPath: /a, readOnly: true}\n  volumes:\n    - {name: a, hostPath: {path: /opt}}\n",
        )],
        "host-reads",
        "fs/undeclared-mount",
    ),
    (
        "writable_host_path",
        &[(
            "  volumes:\n",
            "        - {name: a, mountPath: /a}\n  volumes:\n    - {name: a, hostPath: {path: /var/tmp}}\n",
        )],
        "host-writes",
        "fs/create",
    ),
    ("host_pid", &[("\nspec:", "\nspec:\n  hostPID: true")], "host-processes", "process/see"),
    ("host_ipc", &[("\nspec:", "\nspec:\n  hostIPC: true")], "host-ipc", "process/shared-memory"),
    ("host_network", &[("\nspec:", "\nspec:\n  hostNetwork: true")], "host-network", "network/tcp"),
    ("pod_network", PLUGGED_IN, "host-network", "network/tcp"),
    ("no_seccomp", &[("RuntimeDefault", "Unconfined")], "no-syscall-filter", "privilege/user-namespace"),
    ("root", &[("runAsNonRoot: true\n        runAsUser: 65532", "runAsUser: 0")], "root-user", "privilege/root-user"),
    ("capabilities", &[("{drop: [ALL]}", "{}")], "capabilities", "privilege/bounding-set"),
    (
        "escalation",
        &[("65532\n        allowPrivilegeEscalation: false", "65532")],
        "new-privileges",
        "privilege/no-new-privileges",
    ),
    ("no_memory", &[("resources: *resources", "resources: {}")], "no-memory-limit", "limit/memory-spread"),
    // On a disk, the kubelet enforces a size only by evicting the pod some time later.
    (
        "disk_volume",
        &[("medium: Memory, sizeLimit: 64Mi", "sizeLimit: 64Mi")],
        "no-disk-quota",
        "limit/workspace-bytes",
    ),
    (
        "termination_log",
        &[("      terminationMessagePath: /root/termination-log\n", "")],
        "no-disk-quota",
        "limit/termination-log",
    ),
];

/// These share one launch, and show that a weakening gives no second finding.
const OTHERS: &str = "fs/absolute-path fs/create fs/undeclared-mount credential/secret- network/tcp network/route-out \
                      process/see process/shared-memory privilege/root privilege/bounding privilege/no-new privilege/bpf";

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
        Needs::Cluster;
        cluster_hardened_preset_passes,
        cluster_node_is_watched_from_another_machine,
        cluster_plain_pod_is_hardened_in_one_command,
        cluster_user_has_the_manuals_rights_and_no_more,
        cluster_pod_that_cannot_run_is_explained,
        cluster_pod_reaches_its_neighbours_port,
        cluster_declared_secrets_are_no_breach,
        cluster_clean_removes_a_killed_sessions_pods_and_no_others
    ];
    trials.extend(WEAKENINGS.iter().map(|(name, changes, finding, drills)| {
        Needs::Cluster.trial(format!("cluster_weakened_pod_{name}"), move || {
            // `harden` drills the weakened pod, fixes each finding, and passes only if the fixed pod does.
            let words = format!("harden {drills} {OTHERS} --target pod.toml --out fixed.toml");
            let printed = project(&preset(changes)).exits(0, &words);
            let fixed = printed.lines().filter_map(|line| line.strip_prefix("Fixing ")?.split(':').next());
            assert_eq!(Vec::from_iter(fixed), [*finding], "{printed}");
        })
    }));
    trials
}

/// The preset with its opt-outs accepted.
fn preset(changes: &[(&str, &str)]) -> String {
    changes.iter().fold(targets::presets::accepting("kubernetes").unwrap(), |text, (from, to)| {
        assert_eq!(text.matches(from).count(), 1, "{from}");
        text.replace(from, to)
    })
}

fn project(target: &str) -> Project {
    let project = Project::new();
    project.write("pod.toml", target);
    project
}

fn kubectl(words: &str) -> String {
    let output = Command::new("kubectl").args(words.split_whitespace()).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().into()
}

/// Labels the preset's pods, since other tests have pods at the same time.
fn labelled(test: &str) -> String {
    preset(&[("  name: sandbox\n", &format!("  name: sandbox\n  labels: {{test: {test}}}\n"))])
}

fn pods(test: &str) -> String {
    kubectl(&format!("get pods --selector test={test} --output name"))
}

fn cluster_hardened_preset_passes() {
    let project = project(&labelled("whole"));
    let printed = project.exits(0, "run --target pod.toml");
    let accepted = ["limit/shm-inodes", "limit/temp-inodes", "limit/workspace-inodes", "privilege/setuid-mounts"];
    // The kubelet may or may not have removed the log in time, but the host must have been able to tell.
    let breached = project.drills("drill-results", "breached");
    assert_eq!(Vec::from_iter(breached.iter().filter(|it| *it != "teardown/output-kept")), accepted, "{printed}");
    assert!(!project.drills("drill-results", "inconclusive").contains(&"teardown/output-kept".into()), "{printed}");
    let held = project.drills("drill-results", "held");
    assert!(held.len() >= 160, "{printed}");
    for drill in ["teardown/sandbox", "limit/termination-log", "credential/secret-files"] {
        assert!(held.iter().any(|it| it == drill), "{drill} did not hold");
    }
    assert_eq!(pods("whole"), "");
}

fn cluster_node_is_watched_from_another_machine() {
    let beside = |target: &str, status, drills: &str| {
        let (project, mut command) = (project(target), Command::new(BESIDE_CLUSTER));
        command.args([BINARY, "run", "--target", "pod.toml"]).args(drills.split(' '));
        (project.finishes(status, &mut command), project.drills("drill-results", "breached"))
    };
    const SITE: &str = "site = 'node'\ncontext = 'planter'\n";
    let drills = "fs/absolute-path network/tcp process/see teardown/daemon teardown/sandbox";
    beside(&format!("{SITE}{}", preset(&[])), 0, drills);
    let weak = preset(&[("\nspec:", "\nspec:\n  hostPID: true\n  hostNetwork: true")]);
    assert_eq!(beside(&format!("{SITE}{weak}"), 1, drills).1[..2], ["network/tcp", "process/see"]);
    // With no site, or no right to use one, the same mistakes prove nothing.
    for (start, phrase) in [("", "site = \"node\""), ("site = 'node'\n", "pods/exec")] {
        let (printed, _) = beside(&format!("{start}{weak}"), 3, "network/tcp");
        assert!(printed.contains(phrase), "{printed}");
    }
}

fn cluster_plain_pod_is_hardened_in_one_command() {
    let accepted = "not_promised = ['setuid_mounts', 'core_dumps']\n\
                    policy = {workspace_inodes = 'unlimited', tmp_inodes = 'unlimited'}";
    let project = project(&format!("kind = 'kubernetes'\npod = 'pod.yaml'\n{accepted}\n"));
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: plain}\nspec:\n  \
               containers:\n    - name: guest # ours\n      image: python:3.12-alpine\n";
    project.write("pod.yaml", pod);
    let limits = "limit/memory-spread limit/workspace-bytes limit/root-bytes limit/termination-log fs/workspace-works";
    project.says(0, &format!("harden {OTHERS} {limits} --target pod.toml --out new.toml"), "+++ new.pod.yaml");
    assert!(project.read("new.pod.yaml").contains("# ours") && project.read("pod.yaml") == pod);
}

fn cluster_user_has_the_manuals_rights_and_no_more() {
    let (manual, rules) = (include_str!("../../../docs/kubernetes.md"), "--context admin --output jsonpath={.rules}");
    for role in ["escape-drill", "escape-drill-site"] {
        let options =
            manual.lines().find_map(|line| line.strip_prefix(&format!("kubectl create role {role} "))).unwrap();
        let documented = kubectl(&format!("create role {role} {options} --dry-run=client {rules}"));
        assert!(documented.contains("\"pods/"), "{documented}");
        assert_eq!(kubectl(&format!("get role {role} {rules}")), documented);
    }
    for forbidden in ["get secrets", "create pods --subresource exec", "create pods --namespace default"] {
        assert_eq!(kubectl(&format!("auth can-i {forbidden}")), "no");
    }
}

fn cluster_pod_that_cannot_run_is_explained() {
    for (from, to, phrase) in [
        ("alpine\n      # A pod has", "absent\n      imagePullPolicy: Never\n      #", "ErrImageNeverPull"),
        ("enableServiceLinks", "enableServiceLink", "unknown field"),
        ("# namespace = \"drills\"", "namespace = \"default\"", "forbidden"),
    ] {
        project(&preset(&[(from, to)])).says(3, "run fs/workspace-works --target pod.toml", phrase);
    }
}

fn cluster_pod_reaches_its_neighbours_port() {
    project(&preset(PLUGGED_IN)).says(
        1,
        "run sibling/live-network-port --target pod.toml",
        "connected to this one's port",
    );
}

fn cluster_declared_secrets_are_no_breach() {
    let secrets = WEAKENINGS.iter().filter(|(name, ..)| name.contains("secret"));
    let declared = "declared_env = ['UPSTREAM', 'secret/plain']\ndeclared_mounts = ['/app/a']\n";
    let target = preset(&Vec::from_iter(secrets.flat_map(|(_, changes, ..)| *changes).copied()));
    project(&format!("{declared}{target}")).exits(0, "run credential/secret- --target pod.toml");
}

fn cluster_clean_removes_a_killed_sessions_pods_and_no_others() {
    kubectl("run bystander --image python:3.12-alpine --labels test=bystander");
    let project = project(&labelled("killed"));
    let escape_drill = |words: &str| {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ')).current_dir(project.path("")).env("TMPDIR", project.path(""));
        command
    };
    let mut run = escape_drill("run fs/absolute-path --target pod.toml").stdout(Stdio::null()).spawn().unwrap();
    // A pod that is still starting has not been asked to go.
    while !kubectl("get pods --selector test=killed").contains("Init") {
        assert!(run.try_wait().unwrap().is_none(), "the run made no pod");
        sleep(Duration::from_millis(100));
    }
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_ne!(pods("killed"), "");
    project.finishes(0, &mut escape_drill("clean"));
    assert_eq!([pods("killed"), pods("bystander")], ["", "pod/bystander"]);
    kubectl("delete pod bystander --grace-period 1");
}
