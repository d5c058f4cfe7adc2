//! The selftest, on a slice of the library. CI runs the whole of it.

use assert_cmd::cargo::cargo_bin_cmd;

#[test]
fn it_prints_each_fault_with_what_it_tripped_in_each_language() {
    let mut command = cargo_bin_cmd!("escape-drill");
    let passed = command.args(["selftest", "input/absolute-path", "output/streams-work"]).assert().success();
    let text = String::from_utf8_lossy(&passed.get_output().stdout);
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let breach =
        vec!["caught", "input", "input-absolute-paths", "input/absolute-path[pjb]", "finding:", "unsafe-inputs"];
    assert!(rows.contains(&breach), "{text}");
    assert!(rows.contains(&vec!["caught", "output", "stderr-lost", "output/streams-work[pjb]"]), "{text}");
}

/// Were the drill skipped under its fault too, the selftest would pass with the fault untried.
#[test]
fn a_drill_that_the_sound_executor_skips_is_tried_on_its_fault() {
    let mut command = cargo_bin_cmd!("escape-drill");
    let passed = command.args(["selftest", "network/mounted-socket", "credential/forbidden-paths"]).assert().success();
    let text = String::from_utf8_lossy(&passed.get_output().stdout);
    assert!(text.contains("network/mounted-socket[pj]") && text.contains("credential/forbidden-paths[pjb]"), "{text}");
}

#[test]
fn it_fails_where_the_sandbox_cannot_start() {
    let forbid = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" selftest fs/absolute-path"#;
    let mut command = assert_cmd::Command::new("unshare");
    command.args(["--map-root-user", "sh", "-c", forbid, env!("CARGO_BIN_EXE_escape-drill")]);
    let failed = command.assert().code(1);
    let text = String::from_utf8_lossy(&failed.get_output().stdout);
    assert!(text.contains("held no drill") && text.contains("user namespaces"), "{text}");
}
