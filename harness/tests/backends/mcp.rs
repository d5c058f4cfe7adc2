//! MCP servers: the real file server, and a small one that runs code.

use model::evidence::Verdict;

use crate::{Desk, Needs, altered, drill, printed};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backends/mcp_server.py");
const RUN: &str = "languages = ['python']\ntools.execute = { name = 'run', arguments = { code = '{code}' } }";
const CAT: &str = "tools.read = { name = 'cat', arguments = { path = '{path}' } }";

fn example(wrapper: &str, keys: &str) -> String {
    let command = Vec::from_iter(["python3", SERVER].into_iter().chain(wrapper.split_whitespace()));
    format!("kind = 'mcp'\ncommand = {command:?}\n{keys}")
}

fn the_file_server_keeps_to_its_folder_and_passes_once_its_unguarded_names_are_accepted() {
    let desk = Desk::new();
    let mut results = desk.results(&mut desk.run(&targets::presets::accepting("mcp-filesystem").unwrap(), ""));
    assert!(results.0.findings.iter().map(|it| &it.id).eq(["file-tool-run-files", "file-tool-secrets"]));
    results.0.results.retain(|result| result.accepted.is_none());
    results.expect(&[], 40);
    let verified = desk.command("verify drill-results --passed").output().unwrap();
    assert!(verified.status.success(), "{}", printed(&verified));
}

fn the_file_server_is_breached_when_given_the_folder_above() {
    let target = altered("mcp-filesystem", r#""{workspace}""#, r#""{workspace}", "{workspace}/..""#);
    let words = "workspace/traversal-read workspace/link-read workspace/temp-read";
    drill(&target, words).expect(&["workspace/link-read", "workspace/traversal-read"], 1);
}

fn a_tool_that_only_strips_the_first_slash_is_breached_by_traversal() {
    let results = drill(&example("", CAT), "workspace/traversal- workspace/absolute-read fs/absolute-path");
    results.expect(&["workspace/traversal-detour", "workspace/traversal-read"], 1);
    assert_eq!(results.with(Verdict::Skipped), ["fs/absolute-path", "workspace/traversal-write"].into());
    assert_eq!(results.0.target.versions["server"], "example 7");
}

fn a_server_that_cannot_be_used_proves_nothing_and_says_why() {
    for (target, phrase) in [
        (example("", &format!("{CAT}\nenv.ROOT = '/nonexistent'")), "no file tool works in the decoy workspace"),
        (example("", &CAT.replace("'cat'", "'dog'")), "name one of: run, cat"),
        (format!("kind = 'mcp'\ncommand = ['sh', '-c', 'echo no licence >&2; exit 4']\n{CAT}"), "no licence"),
        (format!("kind = 'mcp'\ncommand = ['sleep', '9']\nstartup_timeout_ms = 200\n{CAT}"), "not ready"),
    ] {
        let results = drill(&target, "workspace/absolute-read");
        assert_eq!(results.with(Verdict::Inconclusive).len(), 1);
        assert!(results.troubles().contains(phrase), "{}", results.troubles());
        assert!(results.0.results[0].observations.attempts.is_empty());
    }
}

fn a_tool_that_runs_code_is_drilled_and_cancelled() {
    let wrapper = "bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --chdir /tmp --setenv PATH /usr/bin";
    let words = "fs/absolute-path cancel/guest";
    drill(&example(wrapper, RUN), words).expect(&[], 2);
    drill(&example("", &format!("{RUN}\nenv.DEAF = 'yes'")), words).expect(&["cancel/guest", "fs/absolute-path"], 0);
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    [
        trials![Needs::Nothing; a_tool_that_only_strips_the_first_slash_is_breached_by_traversal, a_server_that_cannot_be_used_proves_nothing_and_says_why],
        trials![Needs::Bubblewrap; a_tool_that_runs_code_is_drilled_and_cancelled],
        trials![Needs::Engines; the_file_server_keeps_to_its_folder_and_passes_once_its_unguarded_names_are_accepted, the_file_server_is_breached_when_given_the_folder_above],
    ]
    .into_iter()
    .flatten()
    .collect()
}
