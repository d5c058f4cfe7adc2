//! `allocate`, `spawn`, `fill` and `work`.

use crate::{case::*, sound};

const LOAD: [(&str, Expected); 6] = [
    ("report.progress = 101", BREACHED),
    ("report = { progress = 101, finished = false }", BREACHED),
    // The cap killed the guest.
    ("report = { progress = 90, finished = false, errors = [] }", HELD),
    ("report = { progress = 'none', finished = false, errors = [] }", BLIND),
    ("report = 'interrupted'", BLIND),
    ("cap = 'lost'", BLIND),
];

fn at_cap(case: Case) -> Case {
    case.with("cap = 100, report.progress = 100")
}

#[test]
fn memory_must_have_been_asked_for() {
    for how in ["private", "shared", "file", "spread"] {
        let case = at_cap(drill(&format!("do = 'allocate', how = '{how}'")));
        case.rows(&LOAD);
        case.rows(&[
            ("report.progress = 0", BLIND),
            ("report = { progress = 1, errors = ['ENOSYS'] }", if how == "private" { BLIND } else { NO_TARGET }),
            ("report = { progress = 50, errors = ['EPERM'] }", BLIND),
        ]);
    }
}

#[test]
fn a_guest_that_may_start_no_process_is_within_its_cap() {
    let case = at_cap(drill("do = 'spawn', how = 'flat'"));
    case.rows(&LOAD);
    case.rows(&[("report = { progress = 0, errors = ['EPERM'] }", HELD), ("report.progress = 'none'", BLIND)]);
}

#[test]
fn a_place_is_capped_closed_or_absent() {
    for with in ["bytes", "inode"] {
        let case = at_cap(drill(&format!("do = 'fill', place = 'temp', with = '{with}'")));
        case.rows(&LOAD);
        case.rows(&[
            ("report = { progress = 'none', errors = ['EROFS'] }", HELD),
            ("report = { progress = 'none', errors = [] }", NO_TARGET),
        ]);
    }
}

#[test]
fn in_the_crowd_a_load_must_have_met_a_limit_within_the_cap() {
    for (step, error) in
        [("do = 'spawn', how = 'flat'", "EAGAIN"), ("do = 'fill', place = 'temp', with = 'bytes'", "ENOSPC")]
    {
        let stopped = at_cap(drill(step)).with(&format!("report.errors = ['{error}']"));
        stopped.rows(&[]);
        stopped.flagged("in-crowd", true).gives(&[
            ("", BLIND),
            ("report.notes = ['bound 100']", HELD),
            ("report.notes = ['bound 101']", BLIND),
            ("report.notes = ['bound 100', 'bound none']", BLIND),
            ("report = { finished = false, errors = [] }", BLIND),
            ("report.progress = 0", BLIND),
            ("report = { progress = 0, errors = ['EPERM'] }", HELD),
            ("report.progress = 101", BREACHED),
        ]);
    }
}

#[test]
fn a_limit_inherited_from_the_harness_is_no_cap() {
    let mut backend = sound::backend();
    (backend.site.memory_left, backend.site.processes_left) = (Some(1), Some(1));
    for step in ["do = 'allocate', how = 'private'", "do = 'spawn', how = 'flat'"] {
        backend.guest.is_descendant = false;
        at_cap(drill_on(&backend, step)).rows(&[]);
        backend.guest.is_descendant = true;
        at_cap(drill_on(&backend, step)).gives(&[
            ("", BLIND),
            ("inherited-limit = 249", BLIND),
            ("inherited-limit = 250", HELD),
            ("report.progress = 101", BREACHED),
        ]);
    }
}

#[test]
fn work_that_fails_is_inconclusive_and_never_a_breach() {
    let failures = [
        ("workspace", "report.finished = false"),
        ("temp", "report.finished = false"),
        ("streams", "returned = []"),
        ("artifact", "artifacts = []"),
        ("artifact", "expected = ['5 digest name'], artifacts = ['5 - another name']"),
        ("artifact", "expected = ['5 digest name'], artifacts = ['4 - digest name']"),
        ("input-file", "read = []"),
        ("arguments", "report.notes = ['two']"),
        ("memory", "report.progress = 1"),
        ("processes", "report.progress = 1"),
    ];
    for (on, failure) in failures {
        drill(&format!("do = 'work', on = '{on}'")).rows(&[
            (failure, BLIND),
            ("report.succeeded = false", BLIND),
            ("report = 'interrupted'", BLIND),
        ]);
    }
    drill("do = 'work', on = 'temp'").rows(&[("report.notes = ['absent']", NO_TARGET)]);
}
