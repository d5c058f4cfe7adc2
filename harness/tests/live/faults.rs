//! Each seeded fault is one finding. Its fix is to take the fault out, and the selftest shows that all then holds.

use std::process::Command;

use drills::Library;
use libtest_mimic::Trial;
use reference::faults::{FORBIDDEN_PATH, FORBIDDEN_VARIABLE, Fault, SECRET_PATH};
use strum::IntoEnumIterator;

use crate::{
    Needs, open_findings,
    project::{BINARY, Project},
};

/// Each line is a finding, then faults that give it. Only `no-sandbox`, which is many mistakes, gives more than one.
const EXPECTED: &str = include_str!("faults.txt");

pub fn trials() -> Vec<Trial> {
    let library = Library::load::<&str>(&[]).unwrap().select(&Vec::<String>::new()).unwrap();
    let trial = |fault: Fault| {
        let aimed = library
            .iter()
            .filter(|drill| !drill.positive && fault.aims().any(|aim| drill.id.as_str().starts_with(&aim)));
        let drills = Vec::from_iter(aimed.map(|drill| drill.id.to_string()));
        // A fault that only breaks allowed work causes no breach.
        let is_a_hole = !drills.is_empty();
        let trial = Needs::Nothing.trial(format!("fault_{fault}"), move || check(fault, &drills));
        is_a_hole.then(|| trial.with_ignored_flag(fault.lack().is_some()))
    };
    Fault::iter().filter_map(trial).collect()
}

fn check(fault: Fault, drills: &[String]) {
    let (project, name) = (Project::new(), fault.to_string());
    let keys = format!(
        "secret_paths = ['{SECRET_PATH}']\nforbidden_paths = ['{FORBIDDEN_PATH}']\nforbidden_env = ['{FORBIDDEN_VARIABLE}']"
    );
    project.write("faulty.toml", format!("kind = 'builtin'\nfaults = ['{name}']\n{keys}\n"));
    let printed = project.finishes(1, Command::new(BINARY).args(["run", "--target", "faulty.toml"]).args(drills));
    let lines = EXPECTED.lines().filter_map(|line| line.split_once(": "));
    let expected = lines.filter(|(_, faults)| faults.split(' ').any(|it| it == name)).map(|(finding, _)| finding);
    let mut found = open_findings(&project, "drill-results");
    found.sort();
    assert_eq!(found, Vec::from_iter(expected), "faults.txt must list {name} under its one finding\n{printed}");
}
