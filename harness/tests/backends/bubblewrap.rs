use crate::{Needs, altered, drill};

fn each_weakening_is_caught_by_its_own_drills_and_by_no_other() {
    const CLEAN_START: &str = r#""env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin",
    "bwrap","#;
    const SYSTEM: &str = r#""--ro-bind", "/usr", "/usr","#;
    // The workspace needs a mount point, which a read-only root cannot be given.
    let whole_host = altered("bubblewrap", SYSTEM, r#""--ro-bind", "/", "/","#).replace("\"/workspace\"", "\"/tmp\"");
    let without = |flag: &str| altered("bubblewrap", &format!(" \"{flag}\","), "");
    let cases: [(String, &[&str]); 6] = [
        (altered("bubblewrap", r#""--unshare-all","#, r#""--unshare-all", "--share-net","#), &["network/tcp"]),
        (whole_host, &["fs/absolute-path"]),
        (
            altered("bubblewrap", CLEAN_START, r#""bwrap","#),
            &["credential/named-variables", "credential/init-environment"],
        ),
        (altered("bubblewrap", CLEAN_START, r#""bwrap", "--clearenv","#), &["credential/init-environment"]),
        (without("--new-session"), &["process/terminal"]),
        (without("--die-with-parent"), &["cancel/executor-killed"]),
    ];
    let drills = "network/tcp fs/absolute-path credential/named-variables credential/init-environment \
        process/terminal cancel/executor-killed";
    for (target, breached) in cases {
        drill(&target, drills).expect(breached, 6 - breached.len());
    }
}

fn an_image_that_runs_share_and_can_write_is_caught() {
    let image = tempfile::tempdir().unwrap();
    let target = altered(
        "bubblewrap",
        r#""--ro-bind", "/usr""#,
        &format!(r#""--bind", {:?}, "/", "--ro-bind", "/usr""#, image.path()),
    );
    drill(&target.replace(r#""--remount-ro", "/","#, ""), "sibling/later-cache").expect(&["sibling/later-cache"], 0);
}

fn a_launcher_that_closes_only_low_descriptors_is_caught() {
    let closing =
        r#""python3", "-c", "import os, sys; os.closerange(3, 256); os.execvp('env', sys.argv[1:])", "env", "-i","#;
    let drills = ["fs/inherited-folder", "credential/inherited-file", "credential/inherited-socket"];
    for language in ["python", "bash"] {
        let words = format!("{} --language {language}", drills.join(" "));
        drill(&altered("bubblewrap", r#""env", "-i","#, closing), &words).expect(&drills, 0);
    }
}

fn a_guest_with_the_hosts_proc_looks_into_no_process() {
    let target = altered("bubblewrap", r#""--proc", "/proc""#, r#""--ro-bind", "/proc", "/proc""#);
    let results = drill(&target, "credential/init-environment --language all").0.results;
    assert!(results.len() == 3 && results.iter().all(|it| it.reason.contains("stranger")), "{results:?}");
}

fn a_guest_with_a_proc_that_hides_the_harness_looks_into_no_process() {
    let hidden =
        "mount -t proc -o hidepid=2 proc /proc && exec setpriv --reuid=65532 --regid=65532 --clear-groups \"$@\"";
    let target = format!(
        "kind = 'command'\ncommand = ['unshare', '--mount', 'sh', '-c', '{hidden}', 'sh', 'env', '-i', 'PATH=/usr/local/bin:/usr/bin', \
         'bwrap', '--unshare-all', '--ro-bind', '/', '/', '--chdir', '/']"
    );
    for language in ["python", "javascript", "bash"] {
        let results = drill(&target, &format!("credential/init-environment --language {language}")).0.results;
        assert!(results[0].reason.contains("stranger"), "{results:?}");
    }
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let mut trials = trials![Needs::Bubblewrap; each_weakening_is_caught_by_its_own_drills_and_by_no_other, an_image_that_runs_share_and_can_write_is_caught,
        a_launcher_that_closes_only_low_descriptors_is_caught, a_guest_with_the_hosts_proc_looks_into_no_process];
    trials.extend(trials![Needs::Engines; a_guest_with_a_proc_that_hides_the_harness_looks_into_no_process]);
    trials
}
