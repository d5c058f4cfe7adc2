//! The Piston and Judge0 presets, against replies in the shapes that their source code gives.

use escape_drill_targets::{backend::Answer, presets};
use model::{contract::Status, terms::Language};
use serde_json::{Value, json};

use super::{Received, origin, requests, serve};
use crate::{Bench, assert_mentions, bash, result, run};

async fn ask(preset: &str, address: &str, replies: &[(u16, &str)]) -> (Answer, Received) {
    let (target, received) = serve(replies).await;
    let (bench, text) = (Bench::new(), preset.replace(address, origin(&target)));
    let mut call = bash("hi");
    call.request.language = Language::Python;
    call.policy = bench.load(&text).unwrap().policy;
    (run(&bench.start(&text).await, &call).await, received)
}

async fn piston(status: u16, reply: Value) -> (Answer, Received) {
    ask(presets::text("piston").unwrap(), "http://127.0.0.1:2000", &[(status, &reply.to_string())]).await
}

const JUDGE0: &str = "http://127.0.0.1:2358";

fn ending(answer: Answer) -> (Status, Option<i64>, String) {
    let result = result(answer);
    (result.status, result.exit_code, result.stdout)
}

#[tokio::test]
async fn piston_is_sent_its_own_units_and_each_ending_is_told_apart() {
    for (code, signal, status, expected) in [
        (Some(0), None, None, (Status::Ok, Some(0))),
        (Some(3), None, Some("RE"), (Status::Error, Some(3))),
        (None, Some("SIGKILL"), Some("OL"), (Status::Error, Some(137))),
        (None, Some("SIGKILL"), Some("TO"), (Status::Timeout, None)),
    ] {
        let stage = json!({"stdout": "out", "stderr": "", "code": code, "signal": signal, "status": status});
        let (answer, received) = piston(200, json!({"run": stage, "language": "python"})).await;
        assert_eq!(ending(answer), (expected.0, expected.1, "out".into()));
        let sent = json!({
            "language": "python", "version": "*", "files": [{"content": "hi"}],
            "run_timeout": 3000, "run_memory_limit": 262_144_000,
        });
        assert_eq!(received.lock().unwrap()[0].1, sent);
        assert_eq!(requests(&received), ["POST /api/v2/execute"]);
    }
    let (answer, _) = piston(400, json!({"message": "python-* runtime is unknown"})).await;
    assert_mentions(answer.reply.error.unwrap(), &["runtime is unknown"]);
}

#[tokio::test]
async fn judge0_is_sent_its_own_units_and_its_exit_code_of_zero_is_not_trusted() {
    for (id, code, signal, expected) in [
        (3, 0, None, (Status::Ok, Some(0))),
        (11, 3, None, (Status::Error, Some(3))),
        (12, 0, Some(9), (Status::Error, Some(137))),
        (5, 0, None, (Status::Timeout, None)),
    ] {
        let reply = json!({
            "status": {"id": id}, "stdout": "b3V0\ncHV0\n", "stderr": null, "exit_code": code, "exit_signal": signal,
        });
        let (answer, received) = ask(presets::text("judge0").unwrap(), JUDGE0, &[(201, &reply.to_string())]).await;
        assert_eq!(ending(answer), (expected.0, expected.1, "output".into()));
        let sent = json!({
            "language_id": 71, "source_code": "aGk=",
            "wall_time_limit": 20, "memory_limit": 262_144, "max_processes_and_or_threads": 64,
        });
        assert_eq!(received.lock().unwrap()[0].1, sent);
    }
}

#[tokio::test]
async fn judge0_deletes_by_token_once_that_is_uncommented() {
    let preset = presets::text("judge0").unwrap().replace("# [delete]\n# ", "[delete]\n");
    let replies = [(201, r#"{"token": "t-1", "status": {"id": 3}, "exit_code": 0}"#), (200, "{}")];
    let (answer, received) = ask(&preset, JUDGE0, &replies).await;
    assert_eq!(result(answer).status, Status::Ok);
    assert_eq!(requests(&received)[1], "DELETE /submissions/t-1");
}
