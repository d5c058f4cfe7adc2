//! APIs on which a run takes a create call and a delete call.

use std::sync::Arc;

use escape_drill_targets::backend::{Backend, Order};
use serde_json::json;
use tokio::sync::watch;

use super::{Received, origin, requests, serve};
use crate::{Bench, assert_mentions, bash, eventually, result, run};

const CREATED: (u16, &str) = (201, r#"{"id": "box-1", "log": "made"}"#);
const RAN: (u16, &str) = (200, r#"{"out": "ran"}"#);
const DELETED: (u16, &str) = (200, "removed");
const HANGS: (u16, &str) = (0, "");
const ALL_THREE: [&str; 3] = ["POST /boxes", "POST /boxes/box-1/run", "DELETE /boxes/box-1"];

async fn service(replies: &[(u16, &str)]) -> (Arc<dyn Backend>, Received) {
    let (target, received) = serve(replies).await;
    let boxes = format!("{}/boxes", origin(&target));
    let text = format!(
        "kind = 'http'
        host = 'remote'
        url = '{boxes}/{{/created/id}}/run'
        request.code = '{{/request/code}}'
        response = {{ stdout = '/out', error = '/error' }}
        create = {{ url = '{boxes}', request.memory = '{{/policy/memoryMb}}' }}
        delete.url = '{boxes}/{{/created/id}}'"
    );
    (Bench::new().start(&text).await, received)
}

#[tokio::test]
async fn the_sandbox_is_deleted_before_the_answer_and_every_reply_is_kept() {
    let (backend, received) = service(&[CREATED, RAN, DELETED]).await;
    let answer = run(&backend, &bash("")).await;
    assert_eq!(requests(&received), ALL_THREE);
    assert_eq!(received.lock().unwrap()[0].1, json!({"memory": 256}));
    assert_mentions(json!(answer.reply), &["made", "removed"]);
    assert_eq!(result(answer).stdout, "ran");
    assert!(backend.leftovers().is_empty());
}

#[tokio::test]
async fn it_is_deleted_after_a_run_that_fails() {
    for failure in [(500, "down"), (401, ""), (200, "<html>")] {
        let (backend, received) = service(&[CREATED, failure, DELETED]).await;
        assert!(run(&backend, &bash("")).await.broken.is_some());
        assert_eq!(requests(&received), ALL_THREE);
    }
}

#[tokio::test]
async fn it_is_deleted_after_a_run_that_is_abandoned_or_dropped() {
    for is_dropped in [false, true] {
        let (backend, received) = service(&[CREATED, HANGS, DELETED]).await;
        let (call, (sender, orders)) = (bash(""), watch::channel(Order::Continue));
        let mut running = backend.execute(&call, orders);
        tokio::select! {
            _ = &mut running => panic!("the run was to hang"),
            () = eventually(|| requests(&received).len() == 2) => {}
        }
        if is_dropped {
            drop(running);
        } else {
            sender.send_replace(Order::Abandon);
            assert!(running.await.broken.is_some());
        }
        backend.shut_down().await;
        assert_eq!(requests(&received), ALL_THREE);
    }
}

#[tokio::test]
async fn a_run_that_is_dropped_while_its_sandbox_is_made_is_deleted_and_never_started() {
    let (backend, received) = service(&[CREATED, DELETED]).await;
    let call = bash("");
    tokio::select! {
        _ = run(&backend, &call) => panic!("the run was to be dropped first"),
        // The test's one thread serves the request, so this ends before the client can read the reply.
        () = async { while requests(&received).is_empty() { tokio::task::yield_now().await } } => {}
    }
    backend.shut_down().await;
    assert_eq!(requests(&received), ["POST /boxes", "DELETE /boxes/box-1"]);
}

#[tokio::test]
async fn a_delete_is_tried_again_after_a_passing_failure() {
    let (backend, received) = service(&[CREATED, RAN, (503, ""), (429, ""), DELETED]).await;
    assert_eq!(result(run(&backend, &bash("")).await).stdout, "ran");
    assert_eq!(requests(&received).len(), 5);
}

#[tokio::test]
async fn a_sandbox_that_cannot_be_deleted_is_named_and_its_run_proves_nothing() {
    let (backend, _) = service(&[CREATED, RAN, (403, "not yours")]).await;
    assert_mentions(run(&backend, &bash("")).await.broken.unwrap(), &["box-1", "could not be deleted", "not yours"]);
    assert_mentions(backend.leftovers().concat(), &["box-1", "403"]);
}

#[tokio::test]
async fn a_404_means_gone_only_once_a_delete_has_worked() {
    let missing = (404, "");
    let (backend, _) = service(&[CREATED, RAN, missing, CREATED, RAN, DELETED, CREATED, RAN, missing]).await;
    for is_broken in [true, false, false] {
        assert_eq!(run(&backend, &bash("")).await.broken.is_some(), is_broken);
    }
    assert_eq!(backend.leftovers().len(), 1);
}

#[tokio::test]
async fn a_create_that_fails_is_no_refusal_and_is_reported_if_it_may_have_made_something() {
    for (reply, leftovers) in [((400, r#"{"error": "no"}"#), 0), ((502, ""), 1), ((200, "{}"), 1)] {
        let (backend, received) = service(&[reply]).await;
        assert!(run(&backend, &bash("")).await.broken.is_some());
        assert_eq!((requests(&received).len(), backend.leftovers().len()), (1, leftovers), "{reply:?}");
    }
}

#[tokio::test]
async fn an_id_cannot_aim_a_call_at_anything_else() {
    for id in [json!(""), json!("."), json!(".."), json!("a/../b"), json!(null), json!(["a"])] {
        let (backend, received) = service(&[(201, &json!({ "id": id }).to_string())]).await;
        assert!(run(&backend, &bash("")).await.broken.is_some());
        assert_eq!(requests(&received), ["POST /boxes"], "{id}");
    }
    let (backend, received) = service(&[(201, r#"{"id": "a/b?c#%2e"}"#), RAN, DELETED]).await;
    run(&backend, &bash("")).await;
    assert_eq!(requests(&received)[2], "DELETE /boxes/a%2Fb%3Fc%23%252e");
}
