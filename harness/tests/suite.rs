//! The `cargo test` front end. Each test starts this binary again as a user's suite, as cargo or nextest would.

use std::{
    env, fs,
    process::{Command, ExitCode},
};

use escape_drill::Suite;
use libtest_mimic::{Arguments, Trial};

/// The builder's calls, as `method=argument` words.
const CALLS: &str = "SUITE_CALLS";
const WAIVERS: &str =
    "[[waiver]]\ndrill = 'fs/absolute-path'\ntarget = 'open'\nowner = 'a'\nreason = 'b'\nexpires = 9999-01-01\n";

/// A name, the builder's calls, the runner's arguments, whether it passes, and words that it prints.
const CASES: [(&str, &str, &str, bool, &str); 10] = [
    ("a_breach_fails", "open only=fs/absolute-path", "", false, "2 failed"),
    ("a_waived_breach_is_ignored", "open only=fs/absolute-path waivers=waivers.toml", "", true, "1 ignored"),
    ("all_skipped_fails", "open only=output/artifacts-work", "", false, "every drill was skipped"),
    ("all_skipped_fails_under_nextest", "open only=output/artifacts-work", "--exact gate", false, "was skipped"),
    ("a_filter_that_keeps_only_skips_fails", "open", "output/artifacts-work", false, "was skipped"),
    ("nextest_is_told_of_the_gate", "open only=fs/absolute-path", "--list --format terse", true, "gate: test"),
    ("nextest_runs_one_drill_alone", "builtin require=none/", "--exact fs/absolute-path", true, "1 passed"),
    ("an_unmet_requirement_fails", "builtin only=fs/absolute-path require=limit/", "", false, "required, but"),
    ("lost_coverage_fails", "builtin only=fs/absolute-path baseline=drill-results", "", false, "now absent"),
    ("a_filter_loses_no_coverage", "builtin baseline=drill-results", "fs/absolute-path", true, "2 passed"),
];

fn suite(calls: &str) -> Suite {
    let mut words = calls.split(' ');
    let suite = Suite::new(words.next().unwrap().replace("open", "open.toml"));
    words.fold(suite, |suite, call| match call.split_once('=').unwrap() {
        ("only", prefix) => suite.only(prefix),
        ("require", prefix) => suite.require(prefix),
        ("waivers", file) => suite.waivers(file),
        ("baseline", file) => suite.baseline(file),
        unknown => panic!("{unknown:?}"),
    })
}

fn check(calls: &str, arguments: &str, passes: bool, words: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("open.toml"), "kind = 'command'\ncommand = ['env']\n").unwrap();
    fs::write(folder.path().join("waivers.toml"), WAIVERS).unwrap();
    let mut baseline = Command::new(env!("CARGO_BIN_EXE_escape-drill"));
    baseline.args(["run", "fs/absolute-path", "fs/parent-traversal"]).current_dir(&folder);
    assert!(baseline.output().unwrap().status.success());
    let mut runner = Command::new(env::current_exe().unwrap());
    let output = runner.args(arguments.split_whitespace()).env(CALLS, calls).current_dir(&folder).output().unwrap();
    let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    assert!(output.status.success() == passes && printed.contains(words), "{}\n{printed}", output.status);
}

fn the_tests_of_one_nextest_run_share_a_preflight() {
    let folder = tempfile::tempdir().unwrap();
    let (target, log) = (folder.path().join("open.toml"), folder.path().join("launches"));
    let counting = format!("kind = 'command'\ncommand = ['sh', '-c', 'echo >>\"$0\"; exec \"$@\"', {log:?}]\n");
    fs::write(target, counting).unwrap();
    // A copy has a preflight file of its own, whatever runs this test.
    let program = folder.path().join("suite");
    assert!(Command::new("cp").arg(env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    let launches = |run: &str, drill: &str| {
        fs::write(&log, "").unwrap();
        let mut test = Command::new(&program);
        test.args(["--exact", drill]).env(CALLS, "open").env("NEXTEST_RUN_ID", run).current_dir(&folder);
        assert!(String::from_utf8_lossy(&test.output().unwrap().stdout).contains("breached: the guest read"));
        fs::read(&log).unwrap().len()
    };
    assert!(launches("one", "fs/absolute-path") > 1);
    assert_eq!(launches("one", "credential/home-folder"), 1);
    assert!(launches("another", "fs/absolute-path") > 1);
}

fn main() -> ExitCode {
    reference::serve_if_asked();
    if let Ok(calls) = env::var(CALLS) {
        return suite(&calls).main();
    }
    let tests = CASES.map(|(name, calls, arguments, passes, words)| {
        Trial::test(name, move || {
            check(calls, arguments, passes, words);
            Ok(())
        })
    });
    let sharing = Trial::test("the_tests_of_one_nextest_run_share_a_preflight", || {
        the_tests_of_one_nextest_run_share_a_preflight();
        Ok(())
    });
    libtest_mimic::run(&Arguments::from_args(), tests.into_iter().chain([sharing]).collect()).exit_code()
}
