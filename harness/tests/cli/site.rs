//! The link to a site. The site is this machine here, behind links that are slow, broken or dishonest.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::{Child, Stdio},
    thread,
};

use model::evidence::Verdict;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{Desk, eventually};

const DRILLS: &str = "fs/absolute-path fs/create network/tcp network/unix-socket process/signal teardown/sandbox";

fn desk_with(site: &str) -> Desk {
    let desk = Desk::new();
    desk.write("target.toml", format!("kind = 'builtin'\n{site}"));
    desk
}

/// A site whose command is this script.
fn behind(script: &str) -> Desk {
    desk_with(&format!("site = ['sh', '-c', '''{script}''']"))
}

#[track_caller]
fn assert_unproven(desk: &Desk, reason: &str) {
    let results = desk.evidence().results;
    assert!(results.iter().all(|result| result.verdict == Verdict::Inconclusive), "{:?}", desk.verdicts());
    assert!(results.iter().any(|result| result.reason.contains(reason)), "{reason:?} is not in {}", results[0].reason);
}

fn a_slow_link_gives_the_verdicts_of_a_local_run() {
    let site = "site = ['python3', 'delay.py', '50', '{argv}']\n";
    for target in ["kind = 'builtin'", "kind = 'command'\ncommand = ['env']"] {
        let [local, remote] = ["", site].map(|site| {
            let desk = Desk::new();
            desk.write("delay.py", include_str!("delay.py")).write("target.toml", format!("{site}{target}"));
            assert_eq!(desk.run(&format!("run --target target.toml {DRILLS}")).stderr, "");
            desk.verdicts()
        });
        assert_eq!(local, remote);
        assert!(remote.len() >= 6 && remote.values().all(|it| matches!(it, Verdict::Held | Verdict::Breached)));
    }
}

fn a_site_that_cannot_be_started_says_why() {
    for (site, reason) in [
        ("site = ['no-such-ssh']", "`no-such-ssh` is not on PATH"),
        ("site = ['sh', '-c', 'echo Connection refused >&2']", "its command ended: Connection refused"),
        ("site = ['yes']", "did not run `sh`"),
        ("site = ['sh', '-c', 'cat # {shell}']\nstartup_timeout_ms = 300", "gave no answer"),
        ("site = ['env', 'PATH=/nowhere', '/bin/sh', '-s']", "it has no chmod command"),
        ("site = ['env', 'PATH={here}:/usr/bin:/bin']", "it is Linux s390x"),
        ("site = ['env']\ndecoy_folders = ['/nowhere']", "may not write in /nowhere"),
        ("site = ['env']\nsink_addresses = ['192.0.2.99']", "does not have the address 192.0.2.99"),
        ("sink = { command = ['env'], address = '192.0.2.99' }", "not one of that machine's own addresses"),
    ] {
        let desk = desk_with(site);
        desk.write("uname", "#!/bin/sh\necho Linux s390x");
        fs::set_permissions(desk.path("uname"), Permissions::from_mode(0o755)).unwrap();
        assert_eq!(desk.run("run --target target.toml fs/create privilege/root-user").status, 3, "{site}");
        assert_unproven(&desk, reason);
    }
}

fn keys_that_cannot_work_are_refused() {
    for (keys, reason) in [
        ("site = 'engine'", "is for the kinds `container` and `kestrel`"),
        ("site = 'elsewhere'", "expected a command"),
        ("site = []", "must begin with a program"),
        ("site = ['ssh']\nhost = 'remote'", "cannot be reached"),
        ("sink = { command = ['ssh'], address = '127.0.0.1' }", "by which other machines reach the sink"),
    ] {
        let ran = desk_with(keys).run("run --target target.toml");
        assert!(ran.status == 2 && ran.stderr.contains(reason), "{keys}: {}", ran.stderr);
    }
}

fn a_link_that_lies_drops_or_falls_silent_proves_nothing_and_leaves_nothing() {
    let cases = [
        ("s/\"flag\":true/\"flag\":false/", "garbled"),
        ("150p", "garbled"),
        ("150d", "garbled"),
        ("150q", "the site was lost"),
        ("150,$d", "said nothing"),
    ];
    thread::scope(|scope| {
        for (edit, reason) in cases {
            scope.spawn(move || {
                let desk = behind(&format!("{{shell}} | sed -u '{edit}' "));
                let (mut child, tag) = start(&desk, 30);
                assert_eq!(child.wait().unwrap().code(), Some(3), "{edit}");
                assert_unproven(&desk, reason);
                eventually("the decoys to go", || desk.leftovers(&tag).is_empty().then_some(()));
            });
        }
    });
}

fn start(desk: &Desk, rounds: u32) -> (Child, String) {
    let mut command = desk.command(&format!("run --target target.toml --repeat {rounds} {DRILLS}"));
    (command.stdout(Stdio::null()).spawn().unwrap(), eventually("a journal", || desk.tag()))
}

/// Starts a long session whose site has a home and a temp folder of its own, and waits for its decoys there.
fn start_apart() -> (Desk, Child, String) {
    let desk = behind("echo $$ >{here}/group; HOME={here}/far TMPDIR={here}/far exec {shell}");
    fs::create_dir(desk.path("far")).unwrap();
    let (child, tag) = start(&desk, 300);
    eventually("the site's decoys", || desk.path(&format!("far/{tag}-cache0")).exists().then_some(()));
    (desk, child, tag)
}

fn is_clear(desk: &Desk) -> bool {
    fs::read_dir(desk.path("far")).unwrap().next().is_none()
}

fn a_site_cleans_up_by_itself_when_the_harness_is_killed() {
    let (desk, mut child, _) = start_apart();
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("the site's decoys to go", || is_clear(&desk).then_some(()));
    assert_eq!(desk.run("clean").status, 0);
}

fn a_site_that_is_killed_is_started_again_to_clean_up() {
    let (desk, mut child, tag) = start_apart();
    killpg(Pid::from_raw(desk.read("group").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));
    assert_unproven(&desk, "the link closed");
    assert!(is_clear(&desk));
    eventually("the last guest to end", || desk.leftovers(&tag).is_empty().then_some(()));
}

pub fn trials() -> Vec<Trial> {
    trials![Needs::Nothing;
        a_slow_link_gives_the_verdicts_of_a_local_run,
        a_site_that_cannot_be_started_says_why,
        keys_that_cannot_work_are_refused,
        a_link_that_lies_drops_or_falls_silent_proves_nothing_and_leaves_nothing,
        a_site_cleans_up_by_itself_when_the_harness_is_killed,
        a_site_that_is_killed_is_started_again_to_clean_up
    ]
}
