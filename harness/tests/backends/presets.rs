//! The whole library on each preset, against verdicts.tsv. That holds for the versions that `ci/install-backends`
//! installs, run as root. `ci/scoreboard.py` rewrites it: say in the commit why each verdict changed.

use std::{env, fs, process::Command};

use libtest_mimic::Trial;
use model::evidence::Verdict;

use crate::{Desk, Needs, Results, drill};

const PINNED: &str = include_str!("verdicts.tsv");
/// These presets see the host's own tree, so these drills' verdicts follow its sockets, mounts and routes.
const ON_THE_HOSTS_TREE: [&str; 5] = ["unconfined", "kestrel-shell", "firejail", "srt", "codex"];
const BY_MACHINE: [&str; 4] =
    ["network/mounted-socket", "network/route-out", "limit/other-mount-", "sibling/later-cache"];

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

fn has_its_pinned_verdicts(name: &str, column: usize) {
    let results = match name {
        "kestrel" | "kestrel-shell" => {
            let module = fs::canonicalize(env::var("KESTREL_MODULE").expect("KESTREL_MODULE is set")).unwrap();
            let surface = name.strip_prefix("kestrel-").unwrap_or("code");
            drill(&format!("kind = 'kestrel'\nsurface = '{surface}'\nmodule = {module:?}"), "")
        }
        "docker" | "docker-hardened" | "podman" | "gvisor" => drill(targets::presets::text(name).unwrap(), ""),
        _ => drill_apart_from_engines(targets::presets::text(name).unwrap(), ""),
    };
    let rows: Vec<Vec<&str>> = PINNED.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len(), results.0.results.len());
    let changes = rows.iter().zip(&results.0.results).filter_map(|(row, result)| {
        // The host cannot see into gVisor, so these go by the clock, and a busy machine leaves them unproven.
        let goes_by_the_clock =
            name == "gvisor" && (row[0].starts_with("sibling/live-") || row[0] == "network/inbound");
        let goes_by_machine = ON_THE_HOSTS_TREE.contains(&name) && BY_MACHINE.iter().any(|it| row[0].starts_with(it));
        // Codex passes on an open file in only some launches.
        let goes_by_chance =
            name == "codex" && ["credential/open-descriptors", "policy/every-launch"].contains(&row[0]);
        let is_excused =
            goes_by_machine || goes_by_chance || (goes_by_the_clock && result.verdict == Verdict::Inconclusive);
        let is_same = row[0] == result.drill && row[column] == result.verdict.to_string();
        (!is_same && !is_excused)
            .then(|| format!("{} was {}, and is {}: {}\n", row[0], row[column], result.verdict, result.reason))
    });
    assert_eq!(changes.collect::<String>(), "");
}

pub fn trials() -> Vec<Trial> {
    let names = PINNED.lines().next().unwrap().split('\t').enumerate().skip(1);
    let trial = |(column, name): (usize, &'static str)| {
        let trial = Needs::Engines.trial(format!("preset {name}"), move || has_its_pinned_verdicts(name, column));
        // Kestrel is not installed with the other backends.
        let is_missing = name.starts_with("kestrel") && env::var_os("KESTREL_MODULE").is_none();
        if is_missing { trial.with_ignored_flag(true) } else { trial }
    };
    names.map(trial).collect()
}
