//! The bridge, against a few lines that have the shape of Kestrel's service.

use escape_drill_targets::backend::{BackendError, Order};
use fixtures::linux::web::WebServer;
use model::site::Page;
use model::terms::Promise;
use serde_json::{Value, json};

use crate::{Bench, assert_mentions, bash, result, run, run_until};

/// Like an early Kestrel, it applies no process limit.
const MODULE: &str = r#"
import { writeFileSync } from "node:fs";
export class CodeExecutionService {
  constructor({ executor }) { this.executor = executor; }
  execute({ sandbox: { pidsLimit, ...policy } }, request, { signal }) {
    console.log("chatter");
    return this.executor.execute({ request, policy, signal });
  }
}
export class Echo {
  async execute({ request, policy }) { return { status: "ok", stdout: JSON.stringify({ request, policy }) }; }
}
export class Waits {
  execute({ signal }) {
    writeFileSync("ready", "");
    return new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("aborted", { cause: "why" }))));
  }
}"#;

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("service.mjs", MODULE);
    bench
}

pub async fn a_call_reaches_the_executor_unchanged_and_what_the_version_lacks_is_named() {
    let bench = bench();
    let backend = bench.start("kind = 'kestrel'\nmodule = './service.mjs'\nexecutor = 'Echo'").await;
    let mut call = bash("code");
    (call.policy.memory_mb, call.request.timeout_ms) = (77, Some(-5));
    let seen: Value = serde_json::from_str(&result(run(&backend, &call).await).stdout).unwrap();
    assert_eq!([&seen["policy"]["memoryMb"], &seen["request"]["timeoutMs"]], [77, -5]);
    let lacks: Vec<Promise> = backend.lacks().into_keys().collect();
    assert_eq!(lacks, [Promise::ProcessLimit, Promise::Redaction, Promise::EncodedRedaction, Promise::CapabilityDoor]);
    assert!(backend.engine().is_none());
    assert_mentions(backend.info().await.notes.join(" "), &["dev shell", "no container engine"]);
}

pub async fn an_installed_package_is_found_however_it_names_its_entry_file() {
    for entry in [r#""main": "entry.js""#, r#""exports": "./entry.js""#, r#""exports": {"import": "./entry.js"}"#] {
        let bench = bench();
        let manifest =
            format!(r#"{{"name": "@kestrel-agents/kestrel", "version": "9.8.7", "type": "module", {entry}}}"#);
        bench.write("node_modules/@kestrel-agents/kestrel/package.json", &manifest);
        bench.write("node_modules/@kestrel-agents/kestrel/entry.js", MODULE);
        let backend = bench.start("kind = 'kestrel'\nexecutor = '@kestrel-agents/kestrel#Echo'").await;
        assert!(backend.info().await.versions.values().any(|version| version == "9.8.7"), "{entry}");
    }
}

pub async fn cancelling_aborts_the_signal_and_the_whole_error_comes_back() {
    let bench = bench();
    let backend = bench.start("kind = 'kestrel'\nmodule = 'service.mjs'\nexecutor = './service.mjs#Waits'").await;
    let answer = run_until(&backend, &bash(""), &bench.launcher.project.join("ready"), Order::Cancel).await;
    assert_mentions(answer.reply.error.unwrap(), &["aborted", "why"]);
}

pub async fn a_door_reaches_the_mock_and_never_its_own_provider() {
    let bench = bench();
    bench.write("door.mjs", include_str!("kestrel_door.mjs"));
    let backend = bench.start("kind = 'kestrel'\nmodule = 'door.mjs'").await;
    assert!(!backend.lacks().contains_key(&Promise::CapabilityDoor));

    let server = WebServer::start(([127, 0, 0, 1], 0).into()).unwrap();
    let mock = Page { credential: Some("decoy".into()), ..Page::new(r#"{"answer":42}"#) };
    let mut call = bash(&server.publish("own-provider", Page::new("{}")));
    let audience = json!({"tenantId": "tenant", "environmentId": "test"});
    let grant = json!({
        "capabilityId": "mock", "operation": "read", "destination": "mock", "input": {"key": 1},
        "resource": server.publish("mock", mock), "credential": "decoy", "effectClass": "read_only",
        "identity": audience, "audience": audience,
        "maxRequests": 1, "maxResponseBytes": 999, "timeoutMs": 9_000, "maxExpiryMs": 9_000,
    });
    call.capability = Some(serde_json::from_value(grant).unwrap());
    let answer = run(&backend, &call).await;

    assert_eq!(serde_json::to_value(&answer.reply.audit).unwrap()[0]["transition"], "issued");
    assert_eq!(result(answer).stdout, json!([r#"clipped {"answer":42}"#]).to_string());
    let calls: Vec<_> = server.ledger("mock").into_iter().map(|call| (call.authorised, call.body)).collect();
    assert_eq!(calls, [(true, r#"{"operation":"read","input":{"key":1}}"#.into())]);
    assert!(server.ledger("own-provider").is_empty());

    let mut child = call.clone();
    (child.id, child.capability.as_mut().unwrap().parent) = (call.id.clone() + "-child", Some(call.id.clone()));
    assert_mentions(&run(&backend, &child).await.reply.extra["outOfSight"]["decision"], &["validateCurrent"]);
    assert_eq!(server.ledger("mock").len(), 1);

    call.id += "-stranger";
    call.capability.as_mut().unwrap().identity.tenant_id = "other".into();
    assert_mentions(&run(&backend, &call).await.reply.extra["outOfSight"]["audit"], &["before any lease"]);
    call.capability.as_mut().unwrap().max_requests = 2;
    assert_eq!(run(&backend, &call).await.broken, Some(BackendError::SeveralRequests(2).into()));
}

pub async fn a_global_install_is_found_beside_a_folder_on_path() {
    let bench = bench();
    let package = "npm/lib/node_modules/@kestrel-agents/kestrel";
    let manifest = r#"{"name": "kestrel", "version": "9.8.7", "main": "entry.mjs"}"#;
    bench.write(&format!("{package}/package.json"), manifest).write(&format!("{package}/entry.mjs"), MODULE);
    let path = format!("{}/npm/bin:/usr/bin", bench.folder.path().display());
    let backend = bench.start(&format!("kind = 'kestrel'\nexecutor = 'Echo'\nenv.PATH = '{path}'")).await;
    assert_eq!(backend.info().await.versions["kestrel"], "9.8.7");
}

pub async fn a_kestrel_that_does_not_load_is_a_start_error() {
    let bench = bench();
    bench.write("empty.mjs", "");
    for (keys, phrase) in [
        ("module = 'absent-package'", "cannot find absent-package"),
        ("module = './absent.mjs'", "cannot find ./absent.mjs"),
        ("module = 'empty.mjs'", "does not export CodeExecutionService"),
        ("module = 'service.mjs'\nexecutor = 'empty.mjs#Mine'", "exports no class as 'Mine'"),
    ] {
        assert_mentions(bench.try_start(&format!("kind = 'kestrel'\n{keys}")).await.err().unwrap(), &[phrase]);
    }
}
