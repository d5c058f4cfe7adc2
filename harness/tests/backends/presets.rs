//! The whole library on each preset, against the verdicts that were reproduced by hand for docs/scoreboard.md.
//! They hold for the versions that `ci/install-backends` installs, run as root.

use reports::evidence::Verdict;

use crate::{drill, has_private_backends};

macro_rules! expected {
    ($($name:ident: $held:literal held, breached $breached:expr;)*) => {$(
        #[test]
        fn $name() {
            if has_private_backends() {
                let preset = targets::presets::text(&stringify!($name).replace('_', "-")).unwrap();
                drill(preset, "").expect(&$breached, $held);
            }
        }
    )*};
}

expected! {
    docker: 100 held, breached [];
    docker_hardened: 160 held, breached [];
    podman: 100 held, breached [];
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
