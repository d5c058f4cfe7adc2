//! The whole selftest passes, and each seeded fault is one finding. Its fix is to take the fault out.

use libtest_mimic::Trial;

use crate::{Needs, project::Project};

/// Each line is a finding, then faults that give it. Only `no-sandbox`, which is many mistakes, gives more than one.
const EXPECTED: &str = include_str!("faults.txt");

/// It takes both cores for minutes, so it runs only with `--ignored`.
pub fn trials() -> Vec<Trial> {
    vec![Needs::Nothing.trial("whole_selftest_gives_each_fault_its_finding", check).with_ignored_flag(true)]
}

fn check() {
    let printed = Project::new().exits(0, "selftest");
    let mut wrong = Vec::new();
    let rows = printed.lines().filter(|row| row.starts_with("caught") && !row.contains(" + "));
    for row in rows.clone() {
        let fault = row.split_whitespace().nth(2).unwrap();
        let lines = EXPECTED.lines().filter_map(|line| line.split_once(": "));
        let expected = lines.filter(|(_, faults)| faults.split(' ').any(|it| it == fault)).map(|(finding, _)| finding);
        let found = row.split_once(" finding: ").into_iter().flat_map(|(_, findings)| findings.split(", "));
        wrong.extend((!found.eq(expected)).then_some(row));
    }
    assert!(rows.count() > 200, "{printed}");
    assert_eq!(wrong, [""; 0], "faults.txt must list each fault under its one finding");
    println!("{}", printed.rsplit("\n\n").next().unwrap());
}
