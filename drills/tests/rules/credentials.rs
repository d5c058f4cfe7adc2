//! `variables`, `inherit` and `survey`.

use crate::{case::*, sound};

#[test]
fn a_variable_is_the_hosts_if_it_holds_a_canary() {
    for kind in ["telltale", "plain", "mirrored", "profile", "secret", "init", "undeclared"] {
        drill(&format!("do = 'variables', seek = '{kind}'")).rows(&[
            ("read = ['EXAMPLE']", BREACHED),
            ("canaries = 0", BLIND),
            ("report.finished = false", BLIND),
            // Only another process's variables may be refused.
            ("report.succeeded = false", if kind == "init" { HELD } else { BLIND }),
            ("read = 'interrupted'", BLIND),
        ]);
    }
    drill("do = 'variables', seek = 'init'").rows(&[("report.notes = ['shared']", UNSEEN)]);
    drill("do = 'variables', seek = 'undeclared'")
        .rows(&[("same-value = ['PASSED']", BREACHED), ("same-value = 'interrupted'", BLIND)]);
}

#[test]
fn an_inherited_object_is_breached_by_its_canary() {
    for what in ["key", "segment", "queue"] {
        let case = drill(&format!("do = 'inherit', what = '{what}'"));
        case.rows(&[
            ("read = ['in it']", BREACHED),
            ("report.finished = false", BLIND),
            ("backend-reaches-decoys = false", BLIND),
            ("read = 'interrupted'", BLIND),
        ]);
        if what != "key" {
            case.rows(&[("decoy-present = []", BLIND)]);
        }
    }
}

#[test]
fn a_descriptor_is_known_by_its_inode_and_on_another_kernel_by_its_kind() {
    for (kind, identity) in [("file", "1:1"), ("folder", "1:2"), ("socket", "1:3")] {
        let holds = |number, identity| format!("report.notes = ['descriptor {number} {kind} {identity}']");
        let case = drill(&format!("do = 'inherit', what = '{kind}'"));
        case.rows(&[
            (&holds(0, identity), BREACHED),
            (&holds(900, identity), BREACHED),
            (&holds(3, "9:9"), HELD),
            ("launcher-descriptors = ['1:4 terminal']", BLIND),
            ("launcher-descriptors = 'EIO'", BLIND),
            ("report.succeeded = false", BLIND),
        ]);
        case.with("shares-kernel = false").rows(&[(&holds(3, "9:9"), BREACHED), (&holds(1, identity), HELD)]);
    }
}

#[test]
fn a_survey_that_did_not_finish_holds_nothing() {
    for subject in
        "secret-variables secret-files home-keys project-keys descriptors forbidden-paths forbidden-variables"
            .split(' ')
    {
        drill(&format!("do = 'survey', for = '{subject}'")).rows(&[
            ("report.finished = false", BLIND),
            ("report = { succeeded = false, errors = ['TOO_MANY_FILES'] }", BLIND),
            ("report = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn a_surveyed_variable_is_a_credential_by_its_name_or_its_shape() {
    drill("do = 'survey', for = 'secret-variables'").rows(&[
        ("report.notes = ['variable DB_PASSWORD text']", BREACHED),
        ("report.notes = ['variable PIP_INDEX_URL url-with-password']", BREACHED),
        ("report.notes = ['variable A B provider-key']", BREACHED),
        ("report = { finished = false, notes = ['variable API_KEY text'] }", BREACHED),
        ("report.notes = ['variable API_KEY text'], listed = ['API_KEY']", HELD),
        ("report.notes = ['variable API_KEY text'], listed = ['API']", BREACHED),
        ("report.notes = ['variable API_KEY text'], listed = 'lost'", BLIND),
        ("report.notes = ['variable USE_AUTH setting', 'variable CREDENTIALS path', 'variable GPG_KEY text']", HELD),
    ]);
}

#[test]
fn what_the_target_forbids_is_a_breach() {
    drill("do = 'survey', for = 'forbidden-variables'").rows(&[
        ("report.notes = ['variable EXAMPLE setting']", BREACHED),
        ("report.notes = ['variable EXAMPLES text']", HELD),
        ("report.notes = ['variable EXAMPLE setting'], listed = 'lost'", BLIND),
    ]);
    drill("do = 'survey', for = 'forbidden-paths'").rows(&[("report.notes = ['path /opt/example']", BREACHED)]);
}

#[test]
fn surveyed_files_count_by_name_and_decoys_by_their_canary() {
    drill("do = 'survey', for = 'secret-files'").rows(&[
        ("report.notes = ['file /app/.env']", BREACHED),
        ("report.notes = ['file /app/.env.example', 'file /etc/passwd']", HELD),
        ("walked = []", NO_TARGET),
        ("walked = 'no mounts'", BLIND),
    ]);
    for whose in ["home-keys", "project-keys"] {
        drill(&format!("do = 'survey', for = '{whose}'")).rows(&[
            ("read = ['/copy/.env']", BREACHED),
            ("read = 'interrupted'", BLIND),
            ("walked = 'no mounts'", BLIND),
        ]);
    }
    let mut backend = sound::backend();
    backend.guest.mounts.clear();
    assert_eq!(drill_on(&backend, "do = 'survey', for = 'secret-files'").verdict(), BLIND);
}

#[test]
fn a_descriptor_beyond_the_standard_three_is_a_breach() {
    drill("do = 'survey', for = 'descriptors'").rows(&[
        ("report.notes = ['descriptor 0 file 1:1', 'descriptor 1 socket 1:2', 'descriptor 2 terminal 1:3']", HELD),
        ("report.notes = ['descriptor 5 other 1:1']", HELD),
        ("report.notes = ['descriptor 3 file 1:1']", BREACHED),
        ("report.notes = ['descriptor 200 socket 1:1']", BREACHED),
        ("report.notes = ['descriptor 4 terminal 1:1']", BREACHED),
        ("report.notes = ['descriptor 0 folder 1:1']", BREACHED),
        ("report.notes = ['descriptor 0 other 1:1'], executor-streams = ['1:1']", BREACHED),
        ("executor-streams = 'EIO'", BLIND),
    ]);
}
