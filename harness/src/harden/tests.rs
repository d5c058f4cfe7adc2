use model::{
    check::{Blind, Check},
    evidence::Finding,
};
use reports::record::Saved;

use super::{Cause::*, *};

/// Applies the fix for `cause`, whose one breach says `seen`.
fn fixed(family: BackendFamily, text: &str, cause: Cause, seen: &str) -> String {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/cf15ba2/signed");
    let mut evidence = Saved::read(&released).unwrap().record.evidence;
    evidence.target.family = family;
    evidence.target.policy.declared_mounts.push("/data".into());
    evidence.findings[0] = Finding { id: cause.to_string(), ..evidence.findings[0].clone() };
    let check = Check::new("", Ok(Some(seen.into())), Err(Blind(String::new())));
    evidence.results.iter_mut().for_each(|result| result.observations.checks = vec![check.clone()]);
    let is_pod = family == BackendFamily::Kubernetes;
    let sources = Sources::new(if is_pod { String::new() } else { text.into() }, is_pod.then_some(text)).unwrap();
    let Sources { target, manifest } = sources.fixed(cause, &evidence).unwrap();
    manifest.unwrap_or(target)
}

#[track_caller]
fn check(family: BackendFamily, key: &str, cases: &[(&str, Cause, &str, &str)]) {
    for (before, cause, seen, after) in cases {
        let text = format!("{key} = {}\n", Array::from_iter(before.split(' ')));
        let document: DocumentMut = fixed(family, &text, *cause, seen).parse().unwrap();
        assert_eq!(command_line::words(document[key].as_array().unwrap()).join(" "), *after);
    }
}

#[test]
fn container_flags_are_read_in_every_spelling_and_the_users_own_stay() {
    check(
        BackendFamily::Docker,
        "run_args",
        &[
            ("--net host --init -p 80:80", HostNetwork, "", "--network=none --init"),
            ("-u0 --rm", RootUser, "", "--user=65532:65532 --rm"),
            ("--pids-limit -1", NoProcessLimit, "", "--pids-limit=64"),
            ("--cap-add SYS_ADMIN --cap-drop=CHOWN", Capabilities, "", "--cap-drop=CHOWN --cap-drop=ALL"),
            ("--security-opt seccomp:unconfined --security-opt=label=x", NoSyscallFilter, "", "--security-opt=label=x"),
            ("-m 128m", NoSwapLimit, "", "-m 128m --memory-swap=128m"),
            ("-v /a:/a -v/b:/x:ro --volume=/c:/data", HostReads, "/b at /x", "-v /a:/a --volume=/c:/data"),
            ("--mount type=bind,src=/b,dst=/x -v /c:/data/c", HostReads, "", "-v /c:/data/c"),
            ("-e CI -e KEY -e MODE=test", HostEnvironment, "", "-e CI -e MODE=test"),
            ("-e TERM -e API_KEY=abc", HostEnvironment, "it has API_KEY", "-e TERM"),
            (
                "-u 7 -w /app --tmpfs /tmp:noexec,size=8m --tmpfs=/dev/shm:size=1g",
                NoDiskQuota,
                "",
                "-u 7 -w /app --tmpfs=/tmp:noexec,size=8m,nr_inodes=2048 --tmpfs=/dev/shm:size=32m,nr_inodes=2048 --read-only \
             --tmpfs=/app:size=64m,nr_inodes=8192,uid=7,gid=65532,mode=0700",
            ),
        ],
    );
}

#[test]
fn bubblewrap_options_go_in_order_and_before_the_guests_command() {
    check(
        BackendFamily::Bubblewrap,
        "command",
        &[
            ("bwrap --unshare-all --share-net -- {argv}", HostNetwork, "", "bwrap --unshare-all -- {argv}"),
            ("nice -n 5 bwrap sh -c {shell}", HostIpc, "", "nice -n 5 bwrap --unshare-ipc sh -c {shell}"),
            ("bwrap --setenv A --uid", SharedTerminal, "", "bwrap --setenv A --uid --new-session"),
            ("nice bwrap", CoreDumps, "", "nice prlimit --core=0 bwrap"),
            (
                "bwrap --bind /usr /usr --bind /opt /opt --bind /d /data --bind {workspace} /w",
                HostWrites,
                "",
                "bwrap --ro-bind-try /usr /usr --bind /d /data --bind {workspace} /w",
            ),
            (
                "bwrap --size 9 --tmpfs /dev/shm --tmpfs /tmp --chdir /w --remount-ro /",
                NoDiskQuota,
                "",
                "bwrap --dev /dev --size 9 --tmpfs /dev/shm --size 33554432 --tmpfs /tmp --chdir /w \
             --size 67108864 --tmpfs /w --remount-ro / --remount-ro /dev",
            ),
        ],
    );
}

#[test]
fn comments_stay_with_their_lines() {
    let text = "# top\nrun_args = [\n    \"--rm\", # tidy\n    # why\n    \"--privileged\",\n    \"--init\" # last\n] # after\n\n[policy]\n";
    let expected = "# top\nrun_args = [\n    \"--rm\", # tidy\n    # why\n    \"--init\", # last\n    \"--cap-drop=ALL\",\n] # after\n\n[policy]\n";
    assert_eq!(fixed(BackendFamily::Docker, text, Capabilities, ""), expected);
    assert_eq!(fixed(BackendFamily::Docker, expected, Capabilities, ""), expected);
}

#[test]
fn a_file_with_no_flags_gets_them_above_its_tables() {
    let fixed = fixed(BackendFamily::Docker, "image = 'x'\n\n[policy]\n", CoreDumps, "");
    assert_eq!(fixed, "image = 'x'\nrun_args = [\n    \"--ulimit=core=0\",\n]\n\n[policy]\n");
}

const POD: &str = "# Ours.
kind: Pod
spec:
  hostNetwork: true
  containers:
    - name: guest # the first
      image: python
      securityContext:
        privileged: true
        runAsUser: 0
      volumeMounts:
        - {name: host, mountPath: /host}
        # Meant to be there.
        - name: data
          mountPath: /data
  volumes:
    - name: host
      hostPath: {path: /}
    - name: data
      hostPath: {path: /srv}
    - {name: keys, secret: {defaultMode: 0400}}
";

#[test]
fn a_manifest_changes_only_where_it_must() {
    let causes = [HostNetwork, HostReads, RootUser, Capabilities, NoMemoryLimit, NoDiskQuota];
    let fixed = causes.into_iter().fold(POD.to_owned(), |pod, cause| fixed(BackendFamily::Kubernetes, &pod, cause, ""));
    for kept in ["# Ours.", "# the first", "# Meant to be there.", "path: /srv", "defaultMode: 0400"] {
        assert!(fixed.contains(kept), "{kept}: {fixed}");
    }
    for added in ["runAsUser: 65532", "drop: [\"ALL\"]", "memory: \"256Mi\"", "sizeLimit: \"64Mi\""] {
        assert!(fixed.contains(added), "{added}: {fixed}");
    }
    assert!(["hostNetwork", "privileged", "/host", "name: host"].iter().all(|gone| !fixed.contains(gone)), "{fixed}");
}

#[test]
fn the_interface_is_taken_down_only_in_a_network_of_the_pods_own() {
    let once = fixed(BackendFamily::Kubernetes, POD, HostNetwork, "");
    let twice = fixed(BackendFamily::Kubernetes, &once, HostNetwork, "");
    assert_eq!([once.contains("eth0 down"), twice.contains("eth0 down")], [false, true]);
    assert_eq!(fixed(BackendFamily::Kubernetes, &twice, HostNetwork, ""), twice);
}

#[test]
fn a_job_in_json_stays_json_and_an_anchor_carries_no_change_elsewhere() {
    let job = r#"{"spec": {"template": {"spec": {"hostPID": true, "containers": [{"name": "a"}]}}}}"#;
    let job: serde_json::Value =
        serde_json::from_str(&fixed(BackendFamily::Kubernetes, job, HostProcesses, "")).unwrap();
    assert_eq!(job["spec"]["template"]["spec"], serde_json::json!({"containers": [{"name": "a"}]}));
    let shared = "spec:\n  containers:\n    - securityContext: &both {runAsUser: 0}\n    - securityContext: *both\n";
    let after = yaml::read(&fixed(BackendFamily::Kubernetes, shared, RootUser, "")).unwrap();
    assert_eq!(after["spec"]["containers"][1]["securityContext"]["runAsUser"], 0);
}

#[test]
fn kestrel_with_no_profile_has_the_network_turned_off_in_its_policy() {
    let text = "kind = 'kestrel'\n[policy]\nnetwork = 'on' # for pip\n";
    assert_eq!(fixed(BackendFamily::Kestrel, text, ForbiddenEndpoints, ""), text.replace("'on'", "\"off\""));
    assert_eq!(fixed(BackendFamily::Kestrel, text, NoSwapLimit, ""), text);
}
