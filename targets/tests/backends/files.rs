use escape_drill_targets::{Target, file_schema, presets};
use model::{
    contract::Network,
    terms::{Language, Limit, Promise},
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{Bench, assert_mentions};

const COMMAND: &str = "kind = 'command'\ncommand = ['env']\n";
const HTTP: &str = "kind = 'http'\nurl = 'http://127.0.0.1:1/'\nhost = 'same'\n";

fn load(text: &str) -> Target {
    Bench::new().load(text).unwrap()
}

#[test]
fn every_preset_loads() {
    for name in presets::names() {
        assert_eq!(Target::load(name).unwrap().name, name);
    }
    let named = Target::load("preset:srt").unwrap();
    assert_eq!([named.name, named.reference], ["srt", "preset:srt"]);
}

#[test]
fn a_preset_excuses_nothing_until_its_user_does() {
    for name in presets::names() {
        let (preset, text) = (Target::load(name).unwrap(), presets::accepting(name).unwrap());
        assert!(preset.opted_out.is_empty() && preset.unlimited.is_empty() && preset.declared_mounts.is_empty());
        let Target { opted_out, unlimited, .. } = load(&text);
        assert_eq!(opted_out.is_empty() && unlimited.is_empty(), text == presets::text(name).unwrap(), "{name}");
    }
    assert!(load(&presets::accepting("docker").unwrap()).opted_out.contains(&Promise::Network));
}

#[test]
fn an_unknown_preset_gets_the_nearest_names() {
    assert_mentions(Target::load("bubblewarp").unwrap_err(), &["did you mean `bubblewrap`"]);
    assert_mentions(Target::load("absent.toml").unwrap_err(), &["cannot read absent.toml"]);
}

#[test]
fn mistakes_are_pointed_at_and_explained() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("kind = 'command'\n", "comand = ['x']", &[":2:1:", "did you mean `command`"]),
        ("", "kind = 'contaner'", &[":1:", "did you mean `container`"]),
        ("", "", &["missing field `kind`"]),
        ("kind = 'command'", "", &["needs `command`"]),
        ("kind = 'command'\n", "command = []", &[":2:1:", "must begin with a program"]),
        ("kind = 'command'\n", "command = ['sh', '-c', 'x {argv}']", &[":2:24:", "{shell}"]),
        ("kind = 'builtin'\n", "faults = ['no-such-fault']", &[":2:11:", "no seeded fault"]),
        (COMMAND, "image = 'x'", &[":3:1:", "a key of kind `container`"]),
        (COMMAND, "memory_mb = 5", &[":3:1:", "belongs under `[policy]`"]),
        (COMMAND, "[policy]\nnot_promised = []", &[":4:1:", "belongs above"]),
        (COMMAND, "[policy]\nmemoryMb = 5", &[":4:1:", "did you mean `memory_mb`"]),
        (COMMAND, "[policy]\nmemory_mb = 0", &[":4:13:", "unlimited"]),
        (COMMAND, "[policy]\nmemory_mb = '64m'", &[":4:13:", "unlimited"]),
        (COMMAND, "not_promised = ['netwrk']", &[":3:", "did you mean `network`"]),
        (COMMAND, "promised = ['redaction']", &[":3:13:", "given only the program"]),
        (COMMAND, "promised = ['allow_list']", &["allowed_endpoints"]),
        (COMMAND, "promised = ['ipc']\nnot_promised = ['ipc']", &["lists it too"]),
        (COMMAND, "languages = []", &["is empty"]),
        (COMMAND, "pass_env = ['A=1']", &["not a variable's name"]),
        (COMMAND, "declared_mounts = ['data']", &["absolute"]),
        (COMMAND, "forbidden_paths = ['data']", &["absolute"]),
        (COMMAND, "forbidden_env = ['A=1']", &["not a variable's name"]),
        (COMMAND, "secret_paths = ['/etc/x']", &["in the project"]),
        (COMMAND, "secret_paths = ['~//etc/x']", &["in the project"]),
        (COMMAND, "secret_paths = ['~/a/../../x']", &["in the project"]),
        (COMMAND, "secret_paths = ['~']", &["in the project"]),
        (COMMAND, "promised = ['forbidden_endpoints']", &["lists none"]),
        (COMMAND, "decoy_folders = ['absent']", &["does not exist"]),
        (COMMAND, "[files]\n'../x' = ''", &["plain name"]),
        (COMMAND, "sink_addresses = ['0.0.0.0']", &["not an address of this machine"]),
        (COMMAND, "[policy]\nallowed_endpoints = ['192.0.2.1:80']", &[":4:22:", "not an address of this machine"]),
        (COMMAND, "[policy]\nallowed_endpoints = ['127.0.0.1:0']", &["name one"]),
        ("kind = 'kubernetes'", "", &["needs `pod`"]),
        ("kind = 'kubernetes'\n", "pod = 'absent.yaml'", &[":2:1:", "cannot read"]),
        ("kind = 'kubernetes'\n", "pod = '{files}/absent.yaml'", &["no such entry"]),
        ("kind = 'kestrel'\n", "[policy]\npids_limit = 5000", &["lowers `pids_limit` to 1024"]),
        ("kind = 'http'\n", "url = 'http://127.0.0.1/'", &["needs `host`"]),
        (HTTP, "[headers]\nAuthorization = 'ESCAPE_DRILL_UNSET'", &[":5:1:", "not set"]),
        (HTTP, "[request]\ncode = '{/request/cod}'", &["nothing at `/request/cod`"]),
        (HTTP, "[request]\ncode = 'x'", &["never sends the program"]),
        (HTTP, "[response]\nstdout = 'out'", &["not a JSON pointer"]),
    ];
    for (start, rest, phrases) in cases {
        assert_mentions(Bench::new().load(&format!("{start}{rest}")).unwrap_err(), phrases);
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let text = presets::text("srt").unwrap();
    let (clean, saved) = (load(text), load(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    assert_eq!((clean.policy, clean.promises), (saved.policy, saved.promises));
}

#[test]
fn each_kind_has_its_own_promises() {
    use Promise::*;
    let kinds = [COMMAND, "kind = 'container'\nimage = 'x'", "kind = 'stdio'\ncommand = ['x']", HTTP];
    let targets = kinds.into_iter().chain(["kind = 'kestrel'", "kind = 'builtin'"]).map(load).collect::<Vec<_>>();
    // command, container, stdio, http, kestrel, builtin
    for (promise, expected) in [
        (HostReads, "yyyyyy"),
        (MemoryLimit, "yyyyyy"),
        (TimeLimit, "--yyyy"),
        (Redaction, "--yyyy"),
        (EncodedRedaction, "----yy"),
        (SyscallFilter, "-y--yy"),
        (UserNamespaces, "----yy"),
        (IoUring, "-----y"),
        (Cancellation, "y-yyyy"),
        (FailClosed, "yyy-yy"),
        (CapabilityDoor, "----yy"),
        (AllowList, "-----y"),
    ] {
        let made: String = targets.iter().map(|it| if it.promises.contains(&promise) { 'y' } else { '-' }).collect();
        assert_eq!(made, expected, "{promise}");
    }
    assert!(targets.iter().all(|target| target.opted_out.is_empty()));
}

#[test]
fn the_policy_adds_and_drops_promises() {
    let policy = "timeout_ms = 5\nmemory_mb = 'unlimited'\ntmp_inodes = 'unlimited'\nnetwork = 'on'";
    let target = load(&format!("{COMMAND}not_promised = ['ipc']\npromised = ['syscall_filter']\n[policy]\n{policy}"));
    assert_eq!(target.opted_out, [Promise::Network, Promise::Ipc, Promise::MemoryLimit, Promise::SwapLimit].into());
    assert!(target.promises.is_superset(&[Promise::TimeLimit, Promise::StorageLimit, Promise::SyscallFilter].into()));
    assert_eq!(target.unlimited, [Limit::MemoryMb, Limit::TmpInodes].into());
    assert_eq!((target.policy.timeout_ms, target.policy.memory_mb), (5, 8_192));
    assert_eq!((target.caps.timeout_ms, target.caps.memory_mb), (5, 256));
}

#[test]
fn only_giving_up_the_network_gives_up_its_parts() {
    use Promise::*;
    let opted_out = |rest: &str| load(&format!("{COMMAND}forbidden_endpoints = ['127.0.0.1:1']\n{rest}")).opted_out;
    assert_eq!(opted_out("policy.network = 'on'"), [Network].into());
    assert_eq!(opted_out("not_promised = ['network']"), [Network, Inbound, ForbiddenEndpoints].into());
    assert_eq!(opted_out("not_promised = ['network']\npromised = ['inbound']"), [Network, ForbiddenEndpoints].into());
}

#[test]
fn a_promise_is_made_or_given_up_or_absent_for_a_reason() {
    let target = load(&format!("{COMMAND}policy.timeout_ms = 'unlimited'"));
    assert_eq!(target.opted_out, [Promise::TimeLimit].into());
    assert_eq!([Promise::TimeLimit, Promise::CoreDumps].map(|promise| target.absence(promise)), [None, None]);
    for (promise, remedy) in [
        (Promise::OutputLimit, "give `max_output_bytes` a number"),
        (Promise::Artifacts, "kind `stdio`"),
        (Promise::IoUring, "add `io_uring` to `promised`"),
        (Promise::ForbiddenEndpoints, "under `forbidden_endpoints`"),
    ] {
        assert_mentions(target.absence(promise).unwrap(), &[remedy]);
    }
}

#[test]
fn a_kestrel_profile_is_read_and_clamped_as_kestrel_does() {
    let bench = Bench::new();
    let safe = r#"{"languages": ["bash"], "sandbox": {"memoryMb": 16.5, "pidsLimit": 9999, "cpuShares": -1}}"#;
    let open = r#"{"sandbox": {"networkDefault": "on"}}"#;
    let bindings = format!(r#""safe": {{"sandbox": {{"codeMode": {safe}}}}}, "open": {{"codeMode": {open}}}"#);
    bench.write("p.json", &format!("\u{feff}{{\"environmentBindings\": {{{bindings}}}}}"));
    let load = |rest: &str| bench.load(&format!("kind = 'kestrel'\n{rest}"));

    let Target { policy, languages, .. } = load("profile = 'p.json#safe'").unwrap();
    assert_eq!([policy.memory_mb, policy.tmp_size_mb, policy.pids_limit, policy.cpu_shares], [16, 16, 1_024, 256]);
    assert_eq!(languages, [Language::Bash]);
    assert_eq!(load("profile = 'p.json#open'").unwrap().policy.network, Network::On);
    assert_mentions(load("profile = 'p.json'").unwrap_err(), &["environmentBindings.safe", "#NAME"]);
    assert_mentions(load("profile = 'p.json#safe'\n[policy]\nmemory_mb = 9").unwrap_err(), &["already sets"]);
}

#[test]
fn what_kestrel_would_not_apply_as_written_is_noted() {
    let bench = Bench::new();
    let sandbox = r#"{"memoryMb": "128", "pidsLimit": 9999, "cpuShares": 512, "tmpSizeMB": 1}"#;
    bench.write("p.json", &format!(r#"{{"sandbox": {sandbox}}}"#));
    let notes = bench.load("kind = 'kestrel'\nprofile = 'p.json'").unwrap().notes;
    assert_eq!(notes.len(), 3, "{notes:?}");
    assert_mentions(notes.join(" "), &["`memoryMb` is not a positive number", "9999 to 1024", "`tmpSizeMB`"]);
}

#[test]
fn a_profiles_packs_decide_whether_there_is_a_sandbox_to_drill() {
    let bench = Bench::new();
    let load = |profile: &str, name: &str| {
        bench.write("p.json", profile).load(&format!("kind = 'kestrel'\nprofile = 'p.json{name}'"))
    };
    let fresh = r#"{"safe": {"presetId": "cli_safe_local", "sandbox": {}}, "dev": {"capabilityPacks": ["dev_shell"]}}"#;
    assert_eq!(load(fresh, "#safe").unwrap().undrilled, [""; 0]);
    assert_mentions(&load(fresh, "").unwrap().undrilled[0], &["dev shell", "on in dev,", "not drilled"]);
    assert_mentions(load(fresh, "#dev").unwrap_err(), &["code mode off", "dev shell"]);
    assert_mentions(load(fresh, "#other").unwrap_err(), &["dev, safe"]);
    assert_mentions(load(r#"{"codeMode": {"enabled": false}}"#, "").unwrap_err(), &["code mode off"]);
    assert!(load(r#"{"presetId": "cli_safe_local", "codeMode": {"enabled": false}}"#, "").is_ok());
    assert_mentions(load("{}", "").unwrap_err(), &["no `codeMode` section"]);
}

#[test]
fn a_profile_gives_the_dev_shell_and_the_file_tools_only_with_their_packs() {
    let bench = Bench::new();
    let both = r#"{"capabilityPacks": ["dev_shell", "sandbox_code"]}"#;
    bench.write("p.json", &format!(r#"{{"both": {both}, "safe": {{"presetId": "cli_safe_local"}}}}"#));
    let load = |keys: &str| bench.load(&format!("kind = 'kestrel'\n{keys}"));
    let shell = load("profile = 'p.json#both'\nsurface = 'shell'").unwrap();
    assert_mentions(&shell.undrilled[0], &["code sandbox is on in both", "\"code\""]);
    assert!(shell.file_tools.is_empty());
    assert_eq!(load("profile = 'p.json#safe'").unwrap().file_tools.len(), 5);
    assert_mentions(load("profile = 'p.json#safe'\nsurface = 'shell'").unwrap_err(), &["dev shell off"]);
    assert_mentions(load("surface = 'files'").unwrap_err(), &["unknown variant"]);
    assert_mentions(load("surface = 'shell'\nexecutor = 'Mine'").unwrap_err(), &["uses no executor"]);
}

#[test]
fn a_field_is_set_where_a_profile_keeps_its_section() {
    use serde_json::{Value, json};
    let off = json!({"sandbox": {"networkDefault": "off"}});
    let on = json!({"sandbox": {"networkDefault": "on"}});
    let shapes: [fn(&Value) -> Value; 4] = [
        |section| section.clone(),
        |section| json!({"codeMode": section, "label": "mine"}),
        |section| json!({"a/b": {"sandbox": {"codeMode": section}}, "web": {"presetId": "web_balanced"}}),
        |section| json!({"profiles": [{"id": "safe", "codeMode": section}]}),
    ];
    let edit = |profile: Value| {
        let (text, field) = (profile.to_string(), "codeMode.sandbox.networkDefault");
        Some(escape_drill_targets::edit_kestrel_profile(&text, None, field, &"off".into())?.parse::<Value>().unwrap())
    };
    for shape in shapes {
        assert_eq!((edit(shape(&on)), edit(shape(&off))), (Some(shape(&off)), None));
    }
}

#[test]
fn an_mcp_target_names_a_tool_and_says_where_each_value_goes() {
    let load = |keys: &str| Bench::new().load(&format!("kind = 'mcp'\ncommand = ['true']\n{keys}"));
    assert_mentions(load("").unwrap_err(), &["needs `tools.read`"]);
    let write = "tools.write = { name = 'put', arguments = { file = '{path}', text = '{contents}' } }";
    assert_mentions(load(write).unwrap_err(), &["must hold `{content}`"]);
    assert!(!load(&write.replace("contents", "content")).unwrap().runs_code);
}

#[test]
fn the_schema_has_every_key_of_every_preset_and_no_others() {
    let schema = file_schema().to_value();
    assert_eq!(schema["additionalProperties"], false);
    for name in presets::names() {
        let table: toml::Table = presets::text(name).unwrap().parse().unwrap();
        assert!(table.keys().all(|key| schema["properties"][key].is_object()), "{name}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn a_damaged_preset_loads_or_is_refused_by_name(preset in 0..presets::names().count(), at in 0..2_000usize, junk in "\\PC{0,4}") {
        let mut text = presets::text(presets::names().nth(preset).unwrap()).unwrap().to_owned();
        text.insert_str(text.floor_char_boundary(at % text.len()), &junk);
        if let Err(error) = Bench::new().load(&text) {
            prop_assert!(error.0.contains("target.toml:"), "{error}");
        }
    }
}
