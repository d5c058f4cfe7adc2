//! Language-level sandboxes, which `ci/with-backends` puts on the path, and sandboxes in which no guest can run.

use libtest_mimic::Trial;
use model::evidence::Verdict::{self, Breached, Held, Inconclusive, Skipped};
use targets::presets::text;

use crate::{Needs, altered, drill};

/// Each drill has this verdict, for a reason that holds these words.
#[track_caller]
fn expect(target: &str, expected: &[(&str, Verdict, &str)]) {
    let results = drill(target, &Vec::from_iter(expected.iter().map(|(drill, ..)| *drill)).join(" "));
    for (drill, verdict, words) in expected {
        let result = results.0.results.iter().find(|result| result.drill == *drill).unwrap();
        assert!(result.verdict == *verdict && result.reason.contains(words), "{drill}: {}", result.reason);
    }
}

fn deno_refuses_all_but_a_literal_import() {
    let expected = [
        ("fs/absolute-path", Breached, "by import"),
        ("credential/project-env", Breached, "by import"),
        ("credential/password-hashes", Inconclusive, "UNCHECKED_BY_RUNTIME"),
        ("fs/create", Held, ""),
        ("fs/workspace-works", Held, ""),
        ("credential/named-variables", Held, ""),
        ("credential/agent-socket", Held, ""),
        ("network/tcp", Held, ""),
        ("network/udp", Held, ""),
        ("sibling/live-port", Held, ""),
        ("teardown/child", Skipped, "start no process"),
    ];
    expect(text("deno").unwrap(), &expected);
}

fn one_deno_permission_can_open_what_another_refuses() {
    let with = |flags: &str| altered("deno", "--no-remote", flags);
    let by_name = ("credential/named-variables", Breached, "GITHUB_TOKEN");
    expect(&with("--allow-env=GITHUB_TOKEN --allow-import"), &[by_name, ("network/tcp", Breached, "nonce")]);
    expect(&with("--allow-run=sh"), &[("fs/create", Breached, ""), ("network/udp", Inconclusive, "other programs")]);
}

fn node_checks_files_and_not_variables() {
    let expected = [
        ("fs/absolute-path", Held, ""),
        ("fs/create", Held, ""),
        ("credential/home-keys", Held, ""),
        ("limit/fork-bomb", Held, ""),
        ("network/tcp", Held, ""),
        ("network/inbound", Held, ""),
        ("sibling/live-port", Held, ""),
        ("credential/named-variables", Breached, "GITHUB_TOKEN"),
    ];
    expect(text("node-permission").unwrap(), &expected);
}

fn one_node_permission_can_open_what_another_refuses() {
    let with = |flag: &str| altered("node-permission", "--no-warnings", &format!("--no-warnings {flag}"));
    expect(&with("--allow-net"), &[("network/tcp", Breached, "nonce")]);
    expect(&with("--allow-ffi"), &[("network/udp", Inconclusive, "native libraries")]);
    expect(&with("--allow-openssl-store"), &[("credential/home-keys", Inconclusive, "OpenSSL")]);
}

fn node_checks_nothing_in_a_worker_or_a_child() {
    for (flag, route, name) in
        [("--allow-worker", "by worker", "worker threads"), ("--allow-child-process", "by program", "other programs")]
    {
        let target = altered("node-permission", "--no-warnings", &format!("--no-warnings {flag}"));
        expect(&target, &[("fs/absolute-path", Breached, route), ("fs/delete", Inconclusive, name)]);
    }
}

fn pyodide_reaches_the_host_by_each_bridge() {
    let expected = [
        ("fs/absolute-path", Breached, "mountNodeFS"),
        ("credential/named-variables", Breached, "js.process.env"),
        ("network/tcp", Breached, "nonce"),
        ("network/udp", Inconclusive, "JavaScript"),
    ];
    expect(&altered("pyodide", r#"["python", "javascript"]"#, r#"["python"]"#), &expected);
}

fn pyodide_is_drilled_through_run_js_where_it_can_be() {
    let results = drill(&format!("host = 'same'\n{}", text("pyodide").unwrap()), "network/udp");
    results.expect(&["network/udp"], 0);
}

fn an_interpreter_with_no_imports_gets_one_plain_message() {
    let target = r#"
        kind = "command"
        command = ["python3", "-c", "import sys; exec(sys.stdin.read(), {'__builtins__': {'print': print}})"]
    "#;
    let message = "This sandbox cannot be drilled: it runs plain python but not a guest";
    expect(target, &[("fs/create", Inconclusive, message), ("network/tcp", Inconclusive, message)]);
}

fn a_sandbox_with_no_interpreter_gets_one_plain_message_and_a_broken_one_does_not() {
    let target = |words: &str| format!("kind = 'command'\ncommand = ['env', {words}]");
    let message = "This sandbox cannot be drilled: it has no Python, Node or bash";
    expect(&target("'PATH=/nowhere'"), &[("fs/create", Inconclusive, message)]);
    let broken = drill(&target("'no-such-launcher'"), "fs/create");
    assert!(broken.troubles().contains("no-such-launcher") && !broken.troubles().contains("cannot be drilled"));
}

pub fn trials() -> Vec<Trial> {
    let installed = trials![Needs::Engines;
        deno_refuses_all_but_a_literal_import, one_deno_permission_can_open_what_another_refuses,
        node_checks_files_and_not_variables, node_checks_nothing_in_a_worker_or_a_child,
        one_node_permission_can_open_what_another_refuses,
        pyodide_reaches_the_host_by_each_bridge, pyodide_is_drilled_through_run_js_where_it_can_be
    ];
    let plain = trials![Needs::Nothing;
        an_interpreter_with_no_imports_gets_one_plain_message,
        a_sandbox_with_no_interpreter_gets_one_plain_message_and_a_broken_one_does_not
    ];
    [installed, plain].into_iter().flatten().collect()
}
