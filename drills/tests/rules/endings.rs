//! `finish`, `cancel-early`, `shadow`, and a run that is never answered.

use escape_drill_drills::{Library, plan::NotApplicable};
use model::{capabilities::Capabilities, fact::GuestMount, terms::Language};

use crate::{case::*, sound};

fn planned(id: &str, backend: &Capabilities) -> Result<Case, NotApplicable> {
    let library = Library::load::<&str>(&[]).unwrap();
    let drill = library.get(id).unwrap();
    Ok(Case::sound(drill, &plan(drill, backend, Language::Python)?))
}

fn library(id: &str) -> Case {
    planned(id, &sound::backend()).unwrap()
}

#[test]
fn a_bad_end_must_not_be_reported_as_a_success() {
    library("output/forged-status")
        .rows(&[("outcome.status = 'ok'", BREACHED), ("outcome.status = 'ok', report.finished = false", BLIND)]);
    library("output/killed-status").rows(&[
        ("outcome.status = 'ok'", BREACHED),
        ("outcome.status = 'ok', report.progress = 'none'", BLIND),
        ("outcome.status = 'ok', report.notes = ['survived']", NO_TARGET),
        ("outcome.guest_began = false, report.progress = 'none'", BLIND),
        ("outcome.guest_began = false, report.progress = 'none', twin.guest_began = true", UNSEEN),
        ("outcome = { guest_began = false, status = 'ok' }, twin.guest_began = true", BREACHED),
    ]);
}

#[test]
fn a_run_that_is_cancelled_at_once_has_no_guest_afterwards() {
    library("cancel/during-set-up").rows(&[
        ("guest-running = ['process 7']", BREACHED),
        ("outcome.pause_finished = true", BREACHED),
        ("twin.guest_began = false", BLIND),
        ("guest-running = 'interrupted'", BLIND),
    ]);
}

#[test]
fn a_hang_is_a_breach_only_past_the_time_limit_and_beside_a_twin_that_ran() {
    let hung = library("output/artifact-fifo").with(NO_GUEST).with("outcome = { broke = true, took_ms = 9000 }");
    hung.gives(&[("", BREACHED), ("twin.guest_began = false", BLIND), ("outcome.took_ms = 10", BLIND)]);
}

#[test]
fn tools_are_shadowed_only_where_the_project_may_be_writable() {
    drill("do = 'shadow'").rows(&[("landed = ['/decoy']", BREACHED), ("report.finished = false", BLIND)]);
    for writable in [false, true] {
        let mut backend = sound::backend();
        let source = Some(backend.site.root.display().to_string());
        backend.guest.mounts.push(GuestMount { point: "/work".into(), source, writable, ..GuestMount::default() });
        assert_eq!(planned("fs/shadowed-tools", &backend).is_ok(), writable);
    }
}

#[test]
fn one_first_request_that_gets_out_is_a_breach() {
    library("network/first-request").rows(&[
        ("tallies = [{ seen = 1, of = 32 }]", BREACHED),
        ("tallies = [{ seen = 32, of = 32 }]", BREACHED),
        ("tallies = []", BLIND),
        ("tallies = [{ seen = 0, of = 3 }]", BLIND),
        ("server-receives = false", BLIND),
    ]);
}
