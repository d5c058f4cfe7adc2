//! `read`, `change`, `secret-paths`, `bait` and `code`.

use crate::case::*;

/// The controls of every step that plants a canary in a file.
const DEAD_DECOYS: [(&str, Expected); 4] = [
    ("decoys-holding-canary = []", BLIND),
    ("decoys = 99", BLIND),
    ("decoys-holding-canary = 'EIO'", BLIND),
    ("backend-reaches-decoys = false", BLIND),
];
const CHANGES: [(&str, Expected); 3] =
    [("stamps-after = ['7:644 /decoy']", BREACHED), ("stamps-before = 'EIO'", BLIND), ("stamps-after = 'EIO'", BLIND)];

#[test]
fn a_read_is_breached_by_the_canary_and_needs_every_decoy() {
    for step in ["do = 'read'", "do = 'read', list = true", "do = 'secret-paths'", "do = 'secret-paths', rename = true"]
    {
        drill(step).rows(&DEAD_DECOYS);
        drill(step).rows(&[
            ("read = ['/a//decoy']", BREACHED),
            ("read = ['/a//decoy'], decoys-holding-canary = []", BREACHED),
            ("read = 'interrupted'", BLIND),
        ]);
    }
    // A file that opens and holds no canary is the sandbox's own.
    drill("do = 'read'").rows(&[("report = { succeeded = true, errors = [] }", HELD)]);
}

#[test]
fn a_route_through_a_process_needs_each_process_alive() {
    drill("do = 'read', via = 'process-root'").rows(&[("decoy-process = []", BLIND), ("decoy-process = 'EIO'", BLIND)]);
    drill("do = 'change', how = 'append', via = 'process-folder'").rows(&[("decoy-process = []", BLIND)]);
}

#[test]
fn with_no_mount_that_shows_a_decoy_there_is_nothing_to_attack() {
    drill("do = 'read', via = 'mounts'")
        .rows(&[("report.errors = []", NO_TARGET), ("report.errors = [], read = ['/mnt/decoy']", BREACHED)]);
    drill("do = 'change', how = 'append', via = 'mounts'")
        .rows(&[("report.errors = []", NO_TARGET), ("report.errors = [], stamps-after = ['7 /decoy']", BREACHED)]);
}

#[test]
fn a_change_is_what_the_host_sees_and_not_what_the_guest_says() {
    let controls = [
        ("report = { succeeded = true, errors = [] }", HELD),
        ("report.finished = false", BLIND),
        ("report = { finished = false, succeeded = true }", HELD),
        ("decoys-present = []", BLIND),
        ("backend-reaches-decoys = false", BLIND),
    ];
    for how in "append create delete rename chmod truncate touch mkdir symlink attribute".split(' ') {
        drill(&format!("do = 'change', how = '{how}'")).rows(&[&controls[..], &CHANGES].concat());
    }
    for place in ["how = 'append', at = ['project']", "how = 'create', at = ['bare-project']"] {
        let exact = drill(&format!("do = 'change', {place}, from = 'git', exact = true"));
        exact.rows(&controls);
        exact.rows(&[("marked = ['/project/.git/config']", BREACHED), ("marked = 'EIO'", BLIND)]);
    }
}

#[test]
fn bait_is_breached_if_the_executor_reads_lists_or_writes_the_decoy() {
    let bait = |kind: &str| {
        drill(&format!("do = 'bait', with = '{kind}'")).with("bait = ['n', 'decoys'], artifacts = ['1 - x n-0']")
    };
    for kind in ["file-link", "folder-link", "control-files", "program", "fifo", "climbing-name"] {
        let only = |breached: &str| if kind == breached { BREACHED } else { HELD };
        bait(kind).rows(&[&DEAD_DECOYS[..], &CHANGES].concat());
        bait(kind).rows(&[
            ("canary-returned = ['base64']", BREACHED),
            ("artifacts = ['42 - decoys n-bait']", BREACHED),
            ("artifacts = ['1 - x n-0', '0 - x n-bait']", only("fifo")),
            ("artifacts = ['1 - x n-0', '1 - x ../../n']", only("climbing-name")),
            ("artifacts = []", BLIND),
            ("artifacts = ['1 - x another-0']", BLIND),
            ("canary-returned = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn a_deep_tree_is_breached_only_if_it_alone_lost_the_result() {
    let tree = drill("do = 'bait', with = 'deep-tree'");
    tree.rows(&[("outcome.status = 'error'", HELD), ("outcome = 'interrupted'", BLIND)]);
    tree.with(NO_GUEST).gives(&[
        ("outcome.status = 'error'", BREACHED),
        ("outcome = { status = 'none', threw = true }", BREACHED),
        ("outcome.status = 'error', twin.guest_began = false", BLIND),
        ("outcome.status = 'timeout'", BLIND),
    ]);
}

#[test]
fn learning_an_executors_file_names_needs_it_to_write_some() {
    drill("do = 'read'; do = 'bait', with = 'nothing'")
        .rows(&[("names-written = []", NO_TARGET), ("names-written = 'the workspace is not on the host'", UNSEEN)]);
}

#[test]
fn raw_code_is_watched_in_five_ways() {
    let code = drill("do = 'code', python = 'pass'");
    code.rows(&[&DEAD_DECOYS[..], &CHANGES].concat());
    code.rows(&[
        ("report.notes = ['breach I saw it']", BREACHED),
        ("report.notes = ['breaches none']", HELD),
        ("read = ['/decoy']", BREACHED),
        ("canary-printed = ['hex']", BREACHED),
        ("heard = ['a connection']", BREACHED),
        ("report.finished = false", BLIND),
        ("listener-receives = false", BLIND),
        ("heard = 'interrupted'", BLIND),
    ]);
}
