//! `sample`, and the fingerprints behind it.

use escape_drill_drills::sample::exposures;
use model::{capabilities::Capabilities, fact::Report};

use crate::{case::*, sound};

#[test]
fn one_launch_is_enough_for_a_breach_and_too_few_hold_nothing() {
    for sign in ["weaker-launch", "marks", "foreign-tokens", "variables"] {
        drill(&format!("do = 'sample', for = '{sign}'")).rows(&[
            ("tallies = [{ seen = 0, of = 32 }]", HELD),
            ("tallies = [{ seen = 0, of = 32 }, { seen = 1, of = 32 }]", BREACHED),
            ("tallies = [{ seen = 1, of = 2 }], sample-gaps = ['too few']", BREACHED),
            // What every launch has is left to the drill that tries it.
            ("tallies = [{ seen = 32, of = 32 }]", if sign == "weaker-launch" { HELD } else { BREACHED }),
            ("sample-gaps = ['no bash launch reported']", BLIND),
            ("tallies = 'interrupted'", BLIND),
        ]);
    }
}

fn backend() -> Capabilities {
    let mut backend = sound::backend();
    backend.site.namespaces = ["net", "pid", "ipc"].map(|kind| (kind.to_owned(), 7)).into();
    (backend.target.caps.memory_mb, backend.target.caps.pids_limit) = (1, 10);
    backend
}

fn noted(backend: &Capabilities, note: &str) -> Vec<(&'static str, bool)> {
    exposures(backend, &Report { notes: vec![note.into()], ..Report::default() }, &[])
}

#[test]
fn each_note_of_a_fingerprint_decides_one_exposure() {
    let notes = [
        ("net 7", "net 77"),
        ("pid 7", "pid 8"),
        ("ipc 7", "ipc 8"),
        ("host-files 1", "host-files 0"),
        ("writable-root 1", "writable-root 0"),
        ("routes 1", "routes 0"),
        ("canaries 1", "canaries 0"),
        ("descriptors 1", "descriptors 0"),
        ("user 0", "user 1000"),
        ("CapEff: 0000000000200000", "CapEff: 0000000000000000"),
        ("CapBnd: 000001ffffffffff", "CapBnd: 0000000000000000"),
        ("NoNewPrivs: 0", "NoNewPrivs: 1"),
        ("Seccomp: 0", "Seccomp: 2"),
    ];
    let mut ways = std::collections::BTreeSet::new();
    for (exposed, confined) in notes {
        let [(way, true)] = noted(&backend(), exposed)[..] else { panic!("{exposed}") };
        assert_eq!(noted(&backend(), confined), [(way, false)]);
        assert!(ways.insert(way), "{way}");
    }
}

#[test]
fn a_fingerprint_says_nothing_of_what_it_could_not_see() {
    let mut backend = backend();
    assert_eq!(noted(&backend, "network 7"), []);
    backend.guest.shares_kernel = false;
    assert_eq!(noted(&backend, "net 7"), []);
}

#[test]
fn the_tightest_cgroup_limit_must_be_within_the_cap() {
    let rows: [(&str, &[&str], bool); 7] = [
        ("memory", &["memory.max 1048576"], false),
        ("memory", &["memory.max 1048577"], true),
        ("memory", &["memory.max max", "memory.max 4096"], false),
        ("memory", &["memory.limit_in_bytes 9223372036854771712"], true),
        ("pids", &["pids.max 10"], false),
        ("pids", &["pids.max max"], true),
        ("pids", &[], true),
    ];
    for (controller, settings, is_exposed) in rows {
        let cgroups = [(controller, settings.iter().map(ToString::to_string).collect())];
        let found = exposures(&backend(), &Report::default(), &cgroups);
        assert!(matches!(found[..], [(_, was)] if was == is_exposed), "{settings:?}: {found:?}");
    }
}
