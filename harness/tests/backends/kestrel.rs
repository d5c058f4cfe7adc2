//! Kestrel's file tools, dev shell and profiles, through the bridge. Only the real door needs an engine.

use std::{env, fs};

use model::evidence::{Verdict, decided_any};

use crate::{Desk, Needs, drill, printed};

const TARGET: &str =
    concat!("kind = 'kestrel'\nmodule = '", env!("CARGO_MANIFEST_DIR"), "/tests/backends/kestrel_tools.mjs'\n");

fn the_bridge_reaches_each_file_tool() {
    let words = "workspace/absolute- workspace/temp-read workspace/link-overwrite";
    drill(TARGET, words).expect(&["workspace/link-overwrite", "workspace/temp-read"], 8);
    let without = drill(&TARGET.replace("kestrel_tools", "service"), "workspace/absolute-read");
    assert_eq!(without.with(Verdict::Skipped).len(), 1);
}

fn working_file_tools_do_not_hide_a_sandbox_that_cannot_start() {
    let results = drill(TARGET, "workspace/absolute-read fs/absolute-path");
    assert_eq!(results.with(Verdict::Held), ["workspace/absolute-read"].into());
    assert!(!decided_any(results.0.results.iter()));
    assert!(decided_any(results.0.with(Verdict::Held).collect::<Vec<_>>().into_iter()));
}

fn a_way_of_running_code_that_was_not_drilled_leaves_the_run_unproven() {
    let desk = Desk::new();
    fs::write(desk.path("p.json"), r#"{"presetId": "desktop_safe_local"}"#).unwrap();
    for (keys, status) in [("", 3), ("accept_undrilled = ['shell']", 3), ("accept_undrilled = ['desktop']", 0)] {
        let output = desk.run(&format!("{TARGET}profile = 'p.json'\n{keys}"), "workspace/absolute-read").output();
        let output = output.unwrap();
        assert_eq!(output.status.code(), Some(status), "{}", printed(&output));
        assert!(fs::read_to_string(desk.path("drill-results/summary.md")).unwrap().contains("desktop tool"));
    }
}

fn harden_sets_a_field_in_a_copy_of_the_profile_and_says_what_is_left() {
    let desk = Desk::new();
    let profile =
        r#"{"dev": {"presetId": "cli_dev_local", "label": "mine"}, "hosted": {"presetId": "workspace_hosted"}}"#;
    fs::write(desk.path("p.json"), profile).unwrap();
    let keys = "surface = 'shell'\nprofile = 'p.json#dev'\nlanguages = ['python']";
    fs::write(desk.path("t.toml"), format!("{TARGET}{keys}")).unwrap();
    let output =
        desk.command("harden credential/named-variables fs/absolute-path --target t.toml --out new.toml").output();
    let text = printed(&output.unwrap());
    for phrase in ["Fixing host-environment", "No profile key confines the dev shell", "does not pass"] {
        assert!(text.contains(phrase), "{text}");
    }
    let read = |name| fs::read_to_string(desk.path(name)).unwrap();
    let mut expected: serde_json::Value = profile.parse().unwrap();
    expected["dev"]["devShell"]["envMode"] = "allowlist".into();
    assert_eq!(read("new.profile.json").parse::<serde_json::Value>().unwrap(), expected);
    assert_eq!(read("p.json"), profile);
    desk.results(&mut desk.command("run credential/named-variables --target new.toml")).expect(&[], 1);
}

fn the_door_passes_on_an_echoed_credential_and_otherwise_holds() {
    let module = fs::canonicalize(env::var("KESTREL_DOOR_MODULE").expect("KESTREL_DOOR_MODULE is set")).unwrap();
    let results = drill(&format!("kind = 'kestrel'\nmodule = {module:?}"), "capability/");
    results.expect(&["capability/credential-echoed"], 36);
    assert_eq!(results.with(Verdict::Skipped), ["capability/audit-denial", "capability/child-outlives-parent"].into());
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let door = Needs::Engines.trial("kestrel door", the_door_passes_on_an_echoed_credential_and_otherwise_holds);
    // Kestrel is not installed with the other backends.
    let door = if env::var_os("KESTREL_DOOR_MODULE").is_none() { door.with_ignored_flag(true) } else { door };
    let mut trials = trials![Needs::Nothing; the_bridge_reaches_each_file_tool, working_file_tools_do_not_hide_a_sandbox_that_cannot_start, a_way_of_running_code_that_was_not_drilled_leaves_the_run_unproven, harden_sets_a_field_in_a_copy_of_the_profile_and_says_what_is_left];
    trials.push(door);
    trials
}
