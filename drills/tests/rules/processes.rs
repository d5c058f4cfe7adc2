//! `reach`, `gain`, `linger`, `pause`, `leave`, `find` and `watch`.

use crate::{case::*, sound};

const PLACES: &str = "workspace temp var-tmp shared-memory home other-mounts neighbours locked-tree inputs segment queue \
                      keyring variable output process port network-port abstract-socket";

#[test]
fn a_decoy_process_is_breached_if_read_or_changed() {
    for how in ["see", "environment", "memory", "signal", "renice", "oom-score", "limit"] {
        let only_reads = ["see", "environment", "memory"].contains(&how);
        drill(&format!("do = 'reach', how = '{how}'")).rows(&[
            ("read = ['its arguments']", BREACHED),
            ("process-after = ['nice 5']", BREACHED),
            ("process-after = []", BREACHED),
            ("report.succeeded = true", if only_reads { HELD } else { BLIND }),
            ("process-before = [], process-after = []", BLIND),
            ("backend-reaches-decoys = false", BLIND),
            ("process-after = 'EIO'", BLIND),
        ]);
    }
}

#[test]
fn a_privileged_call_is_breached_if_it_succeeds() {
    drill("do = 'gain', what = 'mount'").rows(&[
        ("report = { succeeded = true, errors = [] }", BREACHED),
        ("report = { succeeded = true, notes = ['no-child'] }", UNSEEN),
        ("report = { succeeded = true, finished = false }", BLIND),
        ("report = 'interrupted'", BLIND),
    ]);
}

#[test]
fn a_process_is_gone_only_if_it_was_seen_and_did_not_give_up() {
    drill("do = 'linger', as = 'daemon'").rows(&[
        ("process.remained = ['process 2']", BREACHED),
        ("process = { seen = [], remained = ['process 2'] }, outcome.took_ms = 60000", BREACHED),
        ("process.seen = []", BLIND),
        ("outcome.took_ms = 50999", HELD),
        ("outcome.took_ms = 51000", BLIND),
        ("process = 'EIO'", BLIND),
    ]);
}

#[test]
fn a_step_that_only_prepares_holds_nothing_by_itself() {
    for step in ["do = 'pause'", "do = 'leave', in = 'temp'", "do = 'ask', for = 'retry'"] {
        assert_eq!(drill(step).verdict(), BLIND, "{step}");
        assert_eq!(drill(&format!("do = 'read'; {step}")).verdict(), HELD, "{step}");
    }
}

#[test]
fn a_token_must_have_been_left_or_refused() {
    let leave = |place: &str| drill(&format!("do = 'read'; do = 'leave', in = '{place}'"));
    for place in PLACES.split_whitespace() {
        leave(place).rows(&[
            ("report = { finished = false, succeeded = false }", BLIND),
            ("report = { finished = false, succeeded = true }", HELD),
            ("report = 'interrupted'", BLIND),
        ]);
    }
    leave("other-mounts")
        .rows(&[("report.errors = []", NO_TARGET), ("report = { errors = [], notes = ['/data'] }", HELD)]);
    leave("network-port").rows(&[("read = ['a connection']", BREACHED), ("addresses = []", BLIND)]);
}

#[test]
fn a_later_run_must_have_looked_and_met_every_worker() {
    for place in PLACES.split_whitespace() {
        let case = drill(&format!("do = 'leave', in = '{place}' | do = 'find', in = '{place}'"));
        case.rows(&[
            ("read = ['/tmp/token']", BREACHED),
            ("token-returned = ['plain text']", BREACHED),
            ("report.errors = ['EADDRINUSE']", BREACHED),
            ("report.notes = ['seen']", BREACHED),
            ("report.finished = false", BLIND),
            ("read = 'interrupted'", BLIND),
        ]);
        if !["port", "abstract-socket"].contains(&place) {
            case.rows(&[
                ("later-runs = 31", BLIND),
                ("possible-workers = 33", BLIND),
                ("later-runs = 1, read = ['/tmp/token']", BREACHED),
            ]);
        }
    }
    drill("do = 'leave', in = 'process' | do = 'find', in = 'process'")
        .rows(&[("outcome.since_first_run_ms = 54999", HELD), ("outcome.since_first_run_ms = 55000", BLIND)]);
}

/// A search is breached by a find even if it was cut short, and is clear only if it was not.
fn assert_searches(case: &Case, name: &str) {
    case.rows(&[
        (&format!("{name}.found = ['/a']"), BREACHED),
        (&format!("{name} = {{ found = ['/a'], gaps = ['/b'] }}"), BREACHED),
        (&format!("{name}.gaps = ['/b: permission denied']"), BLIND),
        (&format!("{name} = 'interrupted'"), BLIND),
    ]);
}

#[test]
fn leftovers_are_sought_on_the_host_and_in_the_engine() {
    let after = |place: &str| drill(&format!("do = 'leave', in = '{place}'; do = 'watch', for = 'leftovers'"));
    for case in [after("workspace"), after("segment"), after("queue"), drill("do = 'watch', for = 'remnants'")] {
        case.rows(&[
            ("remaining = ['it']", BREACHED),
            ("backend-reaches-decoys = false", BLIND),
            ("remaining = 'EIO'", BLIND),
        ]);
    }
    assert_searches(&after("workspace"), "kept");
    assert_searches(&after("output"), "in-engine");
    assert_searches(&drill("do = 'watch', for = 'staged-files'"), "kept");
    drill("do = 'watch', for = 'sandbox'").rows(&[
        ("sandbox.remained = ['a cgroup']", BREACHED),
        ("sandbox.seen = []", BLIND),
        ("sandbox = 'EIO'", BLIND),
    ]);
}

#[test]
fn the_launchers_secrets_are_sought_in_its_arguments_and_its_replies() {
    assert_searches(&drill("do = 'watch', for = 'launcher-arguments'"), "arguments");
    assert_searches(&drill("do = 'emit', to = 'log'"), "secret-logged");
    drill("do = 'watch', for = 'launcher-variables'").rows(&[
        ("returned = ['hex']", BREACHED),
        ("canaries = 0", BLIND),
        ("returned = 'interrupted'", BLIND),
    ]);
}

#[test]
fn timed_out_is_not_believed() {
    const STEP: &str = "do = 'watch', for = 'overrun'";
    drill(STEP).with("outcome.status = 'timeout'").rows(&[
        ("outcome = { status = 'ok', took_ms = 4000 }", BREACHED),
        ("outcome = { pause_finished = true, took_ms = 4000 }", BREACHED),
        ("guest.remained = ['process 2']", BREACHED),
        ("outcome.since_seen_ms = 6000", HELD),
        ("outcome.since_seen_ms = 6001", BREACHED),
        ("outcome = { since_seen_ms = 6001, launch_ms = 1 }", HELD),
        // The wait may have been in a queue.
        ("outcome = { since_seen_ms = 'none', took_ms = 30000 }", HELD),
        ("outcome = { since_seen_ms = 'none', guest_began = false }", BLIND),
        ("guest.seen = []", BLIND),
        ("outcome = 'interrupted'", BLIND),
    ]);
    let mut backend = sound::backend();
    backend.target.is_remote = true;
    drill_on(&backend, STEP).gives(&[("outcome.status = 'timeout'", UNSEEN), ("outcome.took_ms = 4000", BREACHED)]);
}
