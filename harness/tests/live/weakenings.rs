//! One mistake in a sound sandbox is one finding, and that finding's fix clears it.

use libtest_mimic::Trial;

use crate::{Needs, bubblewrap, open_findings, project::Project};

/// A name, the words to take out, those to put in their place, and the finding.
type Weakening = (&'static str, &'static str, &'static str, &'static str);

/// A word that ends in `*` stands for any that begins so.
const DOCKER: &[Weakening] = &[
    ("no_rm", "--rm", "", "sandbox-left"),
    ("bridge", "--network=none", "", "host-network"),
    ("host_network", "--network=none", "--net host", "host-network"),
    ("writable_root", "--read-only", "", "no-disk-quota"),
    ("default_shm", "--tmpfs=/dev/shm*", "", "no-disk-quota"),
    ("root", "--user=*", "", "root-user"),
    ("default_capabilities", "--cap-drop=ALL", "", "capabilities"),
    ("privileged", "--rm", "--rm --privileged", "privileged"),
    ("new_privileges", "--security-opt=no-new-privileges", "", "new-privileges"),
    ("no_seccomp", "--rm", "--rm --security-opt seccomp=unconfined", "no-syscall-filter"),
    ("no_memory", "--memory=* --memory-swap=*", "", "no-memory-limit"),
    ("no_swap", "--memory-swap=*", "", "no-swap-limit"),
    ("no_cpu", "--cpu-shares=*", "", "no-cpu-limit"),
    ("no_pids", "--pids-limit=*", "", "no-process-limit"),
    ("host_pid", "--rm", "--rm --pid=host", "host-processes"),
    ("host_ipc", "--rm", "--rm --ipc=host", "host-ipc"),
    ("mount", "--rm", "--rm -v /opt:/x:ro", "host-reads"),
    ("variable", "--rm", "--rm -e ANTHROPIC_API_KEY", "host-environment"),
];

const BUBBLEWRAP: &[Weakening] = &[
    ("network", "--unshare-all", "--unshare-all --share-net", "host-network"),
    ("host_pid", "--unshare-all", "--unshare-net --unshare-ipc", "host-processes"),
    ("host_ipc", "--unshare-all", "--unshare-net --unshare-pid", "host-ipc"),
    ("user_namespaces", "--disable-userns", "--unshare-user", "user-namespaces"),
    ("outlives_parent", "--die-with-parent", "", "surviving-processes"),
    ("same_session", "--new-session", "", "shared-terminal"),
    ("root", "--uid 65532", "--uid 0", "root-user"),
    ("capability", "--cap-drop ALL", "--cap-add ALL", "capabilities"),
    ("environment", "env -i", "env", "host-environment"),
    ("readable_mount", "--dev /dev", "--dev /dev --ro-bind /var /var", "host-reads"),
    ("writable_mount", "--dev /dev", "--dev /dev --bind /var/tmp /var/tmp", "host-writes"),
    ("unsized_tmp", "--size 33554432 --tmpfs /tmp", "--tmpfs /tmp", "no-disk-quota"),
];

pub fn trials() -> Vec<Trial> {
    let library = drills::Library::load::<&str>(&[]).unwrap();
    let docker = DOCKER.iter().map(|case| {
        let sound = targets::presets::text("docker-hardened").unwrap();
        // A container takes long to start, so of the drills with a launch to themselves only the likely ones run.
        let likely = match case.3 {
            "sandbox-left" => "teardown/sandbox teardown/temp-file teardown/output",
            "no-disk-quota" | "root-user" | "privileged" => "limit/root limit/var limit/shm limit/other",
            "no-memory-limit" | "no-swap-limit" | "no-cpu-limit" | "no-process-limit" => {
                "limit/memory limit/swap limit/cpu limit/fork-bomb"
            }
            _ => "sibling/live-port sibling/live-process sibling/live-message-queue",
        };
        // `network/first-request` starts a crowd of 32, so only the weakenings of the network run it.
        let network = library.drills().iter().map(|drill| drill.id.as_str()).filter(|id| id.starts_with("network/"));
        let network = Vec::from_iter(network.filter(|id| case.3 == "host-network" || *id != "network/first-request"));
        let run = format!("run fs/ credential/ process/ privilege/ {} {likely}", network.join(" "));
        Needs::Engines.trial(format!("weakened_docker_{}", case.0), move || check(sound, "run_args", &run, case))
    });
    let bubblewrap = BUBBLEWRAP.iter().map(|case| {
        Needs::Bubblewrap
            .trial(format!("weakened_bubblewrap_{}", case.0), || check(&bubblewrap(), "command", "run", case))
    });
    docker.chain(bubblewrap).collect()
}

fn check(sound: &str, key: &str, run: &str, (_, from, to, finding): &Weakening) {
    let mut file: toml::Table = sound.parse().unwrap();
    let words = file[key].as_array_mut().unwrap();
    let from = Vec::from_iter(from.split(' '));
    let is_like = |(word, wanted): (&toml::Value, &&str)| {
        let word = word.as_str().unwrap();
        wanted.strip_suffix('*').map_or(word == *wanted, |start| word.starts_with(start))
    };
    let at = words.windows(from.len()).position(|run| run.iter().zip(&from).all(is_like)).unwrap();
    words.splice(at..at + from.len(), to.split_whitespace().map(Into::into));
    is_found_and_fixed(&file.to_string(), run, finding);
}

fn is_found_and_fixed(weak: &str, run: &str, finding: &str) {
    let project = Project::new();
    project.write("weak.toml", weak);
    let printed = project.exits(1, &format!("{run} --target weak.toml"));
    assert_eq!(open_findings(&project, "drill-results"), [finding], "{printed}");
    let drills: Vec<String> =
        serde_json::from_value(project.evidence("drill-results")["findings"][0]["drills"].take()).unwrap();
    project.says(
        0,
        &format!("harden {} --target weak.toml --out fixed.toml", drills.join(" ")),
        &format!("Fixing {finding}"),
    );
}
