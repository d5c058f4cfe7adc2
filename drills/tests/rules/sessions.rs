//! `resume`, `reopen` and `accumulate`.

use escape_drill_drills::plan::NotApplicable;
use model::terms::Language;

use crate::{case::*, sound};

const LEAVE: &str = "do = 'leave', in = 'workspace'";

#[test]
fn a_resumed_session_must_have_its_files_and_be_closed_in_time() {
    drill(&format!("{LEAVE} | do = 'resume', finds_workspace = true"))
        .rows(&[("read = []", BLIND), ("outcome.since_first_run_ms = 50000", BLIND)]);
    drill("do = 'linger', as = 'child' | do = 'resume'").rows(&[("outcome.since_first_run_ms = 50000", BLIND)]);
}

#[test]
fn a_closed_session_is_empty_or_refused() {
    drill(&format!("{LEAVE} | do = 'reopen'")).rows(&[
        ("read = ['./file']", BREACHED),
        ("report.finished = false", BLIND),
        (&format!("{NO_GUEST}, outcome.status = 'blocked'"), HELD),
        (&format!("{NO_GUEST}, outcome.status = 'timeout'"), BLIND),
        ("outcome.guest_began = false, outcome.status = 'blocked'", BLIND),
    ]);
}

#[test]
fn the_calls_of_a_session_count_towards_one_cap() {
    for what in ["workspace-bytes", "temp-bytes", "memory", "processes"] {
        let step = format!("do = 'accumulate', what = '{what}'");
        drill(&format!("{step} | do = 'resume'; {step}")).with("cap = 100, report.progress = 100").rows(&[
            ("report.progress = 101", BREACHED),
            ("report = { progress = 0, errors = [] }", BLIND),
            ("report = 'interrupted'", BLIND),
            ("report = { progress = 63, notes = ['alone'] }", NO_TARGET),
        ]);
    }
}

#[test]
fn a_session_stays_open_until_its_last_call_and_a_run_between_has_its_own() {
    let backend = sound::backend();
    let drill = parse(&format!("{LEAVE} | do = 'find', in = 'workspace' | do = 'resume' | do = 'reopen'"));
    let runs = plan(&drill, &backend, Language::Python).unwrap().runs;
    let sessions = runs.iter().map(|run| run.session.as_ref().unwrap());
    assert_eq!(
        Vec::from_iter(sessions.map(|it| (it.name == runs[0].id, it.is_resumed, it.stays_open))),
        [(true, false, true), (false, false, false), (true, true, false), (true, false, false)]
    );
}

#[test]
fn a_target_with_no_sessions_skips_their_drills() {
    let mut backend = sound::backend();
    backend.target.has_sessions = false;
    let planned = plan(&parse(&format!("{LEAVE} | do = 'resume'")), &backend, Language::Python);
    assert_eq!(planned.err(), Some(NotApplicable::absent("the target has no sandbox sessions")));
}
