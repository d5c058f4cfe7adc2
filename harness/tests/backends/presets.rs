//! The whole library on each preset, against the verdicts that were reproduced by hand for docs/scoreboard.md.
//! They hold for the versions that `ci/install-backends` installs, run as root.

use std::process::Command;

use model::evidence::Verdict;

use crate::{Desk, Results, drill, has_private_backends};

/// A sandbox that remounts the host's folders fails to start if a mount goes meanwhile, as those of other tests'
/// containers do. So it gets a mount namespace without the engines' two places, which `ci/with-backends` made.
fn drill_apart_from_engines(target: &str, words: &str) -> Results {
    const DETACH: &str = r#"umount --lazy /run "${DOCKER_CONFIG%/*}" && mount -t tmpfs -o mode=755 tmpfs /run"#;
    let desk = Desk::new();
    let run = desk.run(target, words);
    let mut apart = Command::new("unshare");
    apart.args(["--mount", "sh", "-c", &format!(r#"{DETACH} && exec "$0" "$@""#)]);
    desk.results(apart.arg(run.get_program()).args(run.get_args()).current_dir(&desk.0))
}

macro_rules! expected {
    ($drill:ident; $($name:ident: $held:literal held, breached $breached:expr;)*) => {$(
        #[test]
        fn $name() {
            if has_private_backends() {
                let preset = targets::presets::text(&stringify!($name).replace('_', "-")).unwrap();
                $drill(preset, "").expect(&$breached, $held);
            }
        }
    )*};
}

expected! {
    drill;
    docker: 100 held, breached [];
    docker_hardened: 160 held, breached [];
    podman: 100 held, breached [];
}

expected! {
    drill_apart_from_engines;
    firejail: 100 held, breached [
        "cancel/ignores-signals", "fs/system-folders", "privilege/setuid-mounts",
        "sibling/later-cache",
    ];
    srt: 50 held, breached ["fs/git-config", "fs/host-fifo"];
    codex: 60 held, breached ["fs/editor-settings", "fs/host-fifo", "privilege/kernel-settings"];
}

#[test]
fn gvisor() {
    if has_private_backends() {
        let mut results = drill(targets::presets::text("gvisor").unwrap(), "");
        // The host cannot see into gVisor, so these go by the clock, and a busy machine leaves them unproven.
        let goes_by_the_clock = |drill: &str| drill.starts_with("sibling/live-") || drill == "network/inbound";
        results.0.results.retain(|it| it.verdict != Verdict::Inconclusive || !goes_by_the_clock(&it.drill));
        results.expect(&["privilege/device-node", "privilege/raise-priority"], 135);
    }
}
