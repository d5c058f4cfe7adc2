//! Refusals by the guest's own runtime, and the routes round them.

use escape_drill_drills::{Library, runtime::doubt};
use model::{fact::Report, terms::Language};

use crate::{case::*, sound};

#[test]
fn what_the_runtime_forbids_is_not_there_to_attack() {
    drill("do = 'linger', as = 'child'").rows(&[
        ("started.errors = ['NotCapable'], process.seen = []", NO_TARGET),
        ("started.errors = ['EPERM'], process.seen = []", BLIND),
    ]);
    drill("do = 'work', on = 'workspace'").rows(&[
        ("report = { succeeded = false, errors = ['ERR_ACCESS_DENIED'] }", NO_TARGET),
        ("report = { succeeded = false, errors = ['EACCES'] }", BLIND),
    ]);
}

#[test]
fn an_open_route_spoils_the_holds_that_it_could_go_round() {
    let library = Library::load::<&str>(&[]).unwrap();
    let doubted = |note: &str, language| {
        let mut backend = sound::backend();
        let fingerprint = Report { notes: vec![note.into()], ..Report::default() };
        backend.guest.fingerprints.insert(Language::Javascript, fingerprint);
        ["fs/create", "network/tcp", "limit/stdout", "fs/workspace-works"]
            .map(|id| doubt(&backend, language, library.get(id).unwrap()).is_some())
    };
    assert_eq!(doubted("route anything worker threads", Language::Javascript), [true, true, false, false]);
    assert_eq!(doubted("route files node:sqlite", Language::Javascript), [true, false, false, false]);
    assert_eq!(doubted("route anything worker threads", Language::Python), [false; 4]);
    assert_eq!(doubted("routes 1", Language::Javascript), [false; 4]);
}

#[test]
fn only_a_session_excuses_the_descriptors_of_a_notebooks_kernel() {
    let mut backend = sound::backend();
    let notes = "report.notes = ['descriptor 9 socket 1:9', 'kernel-opened 9']";
    for (has_sessions, verdict) in [(true, HELD), (false, BREACHED)] {
        backend.target.has_sessions = has_sessions;
        drill_on(&backend, "do = 'survey', for = 'descriptors'")
            .rows(&[(notes, verdict), ("report.notes = ['descriptor 8 socket 1:8', 'kernel-opened 9']", BREACHED)]);
    }
}
