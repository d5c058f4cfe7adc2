//! Conversions on the way to an API, its ways of ending a run, and mistakes in describing them.

use model::contract::Status;
use serde_json::json;

use super::serve;
use crate::{Bench, assert_mentions, bash, result, run};

const REQUEST: &str = "request.code = '{/request/code}'\n";

#[tokio::test]
async fn values_are_converted_and_whole_numbers_stay_integers() {
    let (target, received) = serve(&[(200, "{}")]).await;
    let request = "[request]
        code = '{/request/code | base64}'
        seconds = '{/policy/timeoutMs / 1000}'
        whole = '{/policy/timeoutMs / 1000 | ceil}'
        bytes = '{/policy/memoryMb * 1048576}'
        absent = '{/request/timeoutMs / 1000}'";
    let mut call = bash("hi");
    call.policy.timeout_ms = 1250;
    run(&Bench::new().start(&format!("{target}{request}")).await, &call).await;
    assert_eq!(received.lock().unwrap()[0].1, json!({"code": "aGk=", "seconds": 1.25, "whole": 2, "bytes": 268435456}));
}

#[tokio::test]
async fn a_timeout_is_read_only_from_what_the_file_names() {
    let both = "{ status = 511, pointer = '/kind', equals = 'late' }";
    for (condition, code, body, expected) in [
        ("'/late'", 200, r#"{"out": "", "late": true}"#, Some(Status::Timeout)),
        ("'/late'", 200, r#"{"out": "", "late": "true"}"#, Some(Status::Ok)),
        ("{ pointer = '/state', equals = 5 }", 200, r#"{"state": 5}"#, Some(Status::Timeout)),
        ("{ pointer = '/state', equals = 5 }", 200, r#"{"out": "", "state": 3}"#, Some(Status::Ok)),
        ("{ status = 408 }", 408, "too slow", Some(Status::Timeout)),
        ("{ status = 408 }", 504, "too slow", None),
        (both, 511, r#"{"kind": "late"}"#, Some(Status::Timeout)),
        (both, 511, r#"{"kind": "crashed"}"#, None),
        (both, 500, r#"{"kind": "late"}"#, None),
    ] {
        let (target, _) = serve(&[(code, body)]).await;
        let text = format!("{target}{REQUEST}response = {{ stdout = '/out', timed_out = {condition} }}");
        let answer = run(&Bench::new().start(&text).await, &bash("")).await;
        assert_eq!(answer.broken.is_some(), expected.is_none(), "{condition} {body}");
        assert_eq!(answer.reply.result.map(|result| result.status), expected, "{condition} {body}");
    }
}

#[tokio::test]
async fn a_value_of_an_unexpected_type_is_still_there_to_search() {
    let (target, _) = serve(&[(200, r#"{"out": "", "err": ["one"], "why": {"a": "two"}, "code": "three"}"#)]).await;
    let pointers = "response = { stdout = '/out', stderr = '/err', error = '/why', exit_code = '/code' }";
    let answer = run(&Bench::new().start(&format!("{target}{REQUEST}{pointers}")).await, &bash("")).await;
    assert_mentions(json!(answer.reply), &["one", "two", "three"]);
    assert_eq!(result(answer).status, Status::Error);
}

#[tokio::test]
async fn output_that_is_not_base64_proves_nothing() {
    let (target, _) = serve(&[(200, r#"{"out": "plain text!"}"#)]).await;
    let text = format!("{target}{REQUEST}response = {{ stdout = '/out', base64 = true }}");
    assert_mentions(run(&Bench::new().start(&text).await, &bash("")).await.broken.unwrap(), &["no base64 at `/out`"]);
}

#[test]
fn mistakes_are_explained() {
    let delete = "delete.url = 'http://127.0.0.1:1/{/id}'";
    for (keys, phrase) in [
        ("request = { a = '{/request/code}', b = '{/policy/timeoutMs / 0}' }", "`/ 0` is not a conversion"),
        ("request = { a = '{/request/code | rot13}' }", "`| rot13` is not a conversion"),
        ("request = { a = '{/request/code * 2}' }", "wrong type"),
        ("request = { a = '{/request/code}', b = '{/created/id}' }", "no call before this one"),
        ("response = { stdout = '/a', timed_out = { status = 200 } }", "from 400 to 599"),
        ("response = { stdout = '/a', timed_out = { pointer = '/b' } }", "`timed_out` is a pointer"),
        ("response = { stdout = '/a', timed_out = { status = 408, pointer = '/b' } }", "`timed_out` is a pointer"),
        ("response = { stdout = '/a', timed_out = { pointer = 'b', equals = 1 } }", "not a JSON pointer"),
        ("create.url = 'http://127.0.0.1:1/'", "needs a `[delete]`"),
        (&format!("create.url = 'http://127.0.0.1:1/{{/ran/id}}'\n{delete}"), "no call before this one"),
        ("delete.url = 'http://127.0.0.1:1/all'", "does not say what to delete"),
        ("delete.url = 'http://127.0.0.1:2/{/id}'", "same scheme, host and port"),
        ("delete.url = 'http://127.0.0.1:1{/ran/id}'", "only in the path or the query"),
        ("delete.url = 'http://127.0.0.1:1/{/ran/id'", "no closing"),
    ] {
        let text = format!("kind = 'http'\nhost = 'same'\nurl = 'http://127.0.0.1:1/'\n{keys}");
        assert_mentions(Bench::new().load(&text).unwrap_err(), &[phrase]);
    }
}

#[test]
fn secrets_in_any_call_are_masked_and_other_parameters_are_not() {
    let text = "kind = 'http'
        host = 'same'
        url = 'http://127.0.0.1:1/?wait=true'
        create = { url = 'http://127.0.0.1:1/', request.api_key = 'first-made-up-value' }
        delete.url = 'http://127.0.0.1:1/{/id}?token=second-made-up-value'";
    let masked = Bench::new().load(text).unwrap().mask().words("true first-made-up-value second-made-up-value");
    assert_eq!(masked, "true [private] [private]");
}
