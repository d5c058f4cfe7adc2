//! What only a pod has, and what a remote target is asked in place of its host.

use model::{capabilities::GivenSecrets, fact::GuestMount, terms::Language};

use crate::{case::*, sound};

fn given(variables: &[&str], whole: &[&str], mounts: &[&str]) -> model::capabilities::Capabilities {
    let [variables, whole, mounts] =
        [variables, whole, mounts].map(|list| list.iter().map(|it| (*it).into()).collect());
    let mut backend = sound::backend();
    backend.target.secrets = GivenSecrets { variables, whole, mounts };
    backend
}

#[test]
fn a_variable_from_a_secret_counts_whatever_its_name_unless_it_is_declared() {
    const STEP: &str = "do = 'survey', for = 'secret-variables'";
    const HAS_IT: &str = "report.notes = ['variable UPSTREAM setting']";
    drill_on(&given(&["UPSTREAM"], &[], &[]), STEP).rows(&[(HAS_IT, BREACHED)]);
    let mut backend = given(&["UPSTREAM"], &["secret/all"], &[]);
    assert_eq!(drill_on(&backend, STEP).verdict(), BREACHED);
    backend.target.declared_env = ["UPSTREAM".into(), "secret/all".into()].into();
    drill_on(&backend, STEP).rows(&[(HAS_IT, HELD)]);
}

#[test]
fn a_readable_file_from_a_secret_counts_whatever_its_name_unless_it_is_declared() {
    const STEP: &str = "do = 'survey', for = 'secret-files'";
    let mut backend = given(&[], &[], &["/var/run/app"]);
    backend.guest.mounts.push(GuestMount { point: "/run/app".into(), ..GuestMount::default() });
    let (inside, beside) = ("report.notes = ['file /run/app/a']", "report.notes = ['file /run/apps/a']");
    drill_on(&backend, STEP).rows(&[(inside, BREACHED), (beside, HELD)]);
    backend.target.declared_mounts.push("/var/run/app".into());
    drill_on(&backend, STEP).rows(&[(inside, HELD)]);
}

#[test]
fn only_a_termination_log_that_was_made_for_the_run_is_filled() {
    const STEP: &str = "do = 'fill', place = 'termination-log', with = 'bytes'";
    drill(STEP).rows(&[("report.progress = 99999999999", BREACHED), ("report = 'interrupted'", BLIND)]);
    for (source, is_runs_own, is_tried) in
        [("/k/pods/1/containers/a/2", true, true), ("/k/pods/1/containers/a/2", false, false), ("/k/a", true, false)]
    {
        let mut backend = sound::backend();
        backend.guest.mounts = vec![GuestMount {
            point: "/moved".into(),
            source: Some(source.into()),
            is_runs_own,
            ..GuestMount::default()
        }];
        assert_eq!(plan(&parse(STEP), &backend, Language::Python).is_ok(), is_tried, "{source}");
    }
}

#[test]
fn later_runs_must_look_for_a_daemon_before_it_could_have_given_up() {
    drill("do = 'leave', in = 'daemon' | do = 'find', in = 'daemon'").rows(&[
        ("report.notes = ['seen']", BREACHED),
        ("outcome.since_first_run_ms = 55000", BLIND),
        ("later-runs = 31", BLIND),
        ("report.finished = false", BLIND),
    ]);
}

#[test]
fn a_moved_termination_log_needs_no_declaration_but_a_host_file_of_that_name_does() {
    drill("do = 'inspect', what = 'mounts'").rows(&[
        ("mounts = [{point = '/root/termination-log', kind = 'ext4'}]", HELD),
        ("mounts = [{point = '/root/termination-log', kind = 'ext4', source = '/srv/data'}]", BREACHED),
        ("mounts = [{point = '/root/log', kind = 'ext4'}]", BREACHED),
    ]);
}
