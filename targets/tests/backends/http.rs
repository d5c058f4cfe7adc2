mod lifecycle;
mod presets;
mod translation;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use escape_drill_targets::backend::Order;
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use model::{contract::Status, terms::Promise};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::{Bench, assert_mentions, bash, eventually, result, run};

const RAN: &str = r#"{"result": {"status": "ok", "stdout": "ran"}}"#;

/// Each request's headers, body, and method with path.
type Received = Arc<Mutex<Vec<(HeaderMap, Value, String)>>>;

/// Serves these statuses and bodies in turn, then hangs, as it does for status 0. Gives the start of a target file, and what it receives.
async fn serve(replies: &[(u16, &str)]) -> (String, Received) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = format!("kind = 'http'\nhost = 'same'\nurl = 'http://{}/run'\n", listener.local_addr().unwrap());
    let replies: Arc<Vec<(u16, Bytes)>> =
        Arc::new(replies.iter().map(|(status, body)| (*status, body.to_string().into())).collect());
    let received = Received::default();
    let log = Arc::clone(&received);
    let service = service_fn(move |request: Request<Incoming>| {
        let (log, replies) = (Arc::clone(&log), Arc::clone(&replies));
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
            log.lock().unwrap().push((head.headers, body, format!("{} {}", head.method, head.uri)));
            let reply = replies.get(log.lock().unwrap().len() - 1).cloned();
            let Some((status, body)) = reply.filter(|reply| reply.0 != 0) else { return std::future::pending().await };
            let response = Response::builder().status(status).header("location", "/elsewhere");
            Ok::<_, Infallible>(response.body(Full::new(body)).unwrap())
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    (target, received)
}

/// The scheme, host and port in a target file from [`serve`].
fn origin(target: &str) -> &str {
    &target[target.find("http://").unwrap()..target.rfind("/run").unwrap()]
}

fn requests(received: &Received) -> Vec<String> {
    received.lock().unwrap().iter().map(|request| request.2.clone()).collect()
}

#[tokio::test]
async fn the_execute_message_is_posted_with_headers_from_variables() {
    let (target, received) = serve(&[(200, RAN)]).await;
    let (bench, text) = (Bench::new(), format!("{target}headers.Authorization = 'Bearer ${{CARGO_PKG_NAME}}'"));
    assert_eq!(bench.load(&text).unwrap().mask().words(env!("CARGO_PKG_NAME")), "[private]");
    assert_eq!(result(run(&bench.start(&text).await, &bash("code")).await).stdout, "ran");
    let (headers, body, _) = received.lock().unwrap().remove(0);
    assert_eq!(headers["authorization"], concat!("Bearer ", env!("CARGO_PKG_NAME")));
    assert_eq!([&body["op"], &body["request"]["code"]], ["execute", "code"]);
}

#[tokio::test]
async fn a_template_and_pointers_fit_another_api() {
    let (target, received) = serve(&[(200, r#"{"run": {"out": "o", "code": 2}, "log": "kept"}"#)]).await;
    let mapping = r#"
        language_names.bash = "sh"
        request = { lang = "{/request/language}", files = [{ text = "{/request/code}" }], args = "{/request/args}", v = 2 }
        response = { stdout = "/run/out", exit_code = "/run/code" }"#;
    let (bench, text) = (Bench::new(), format!("{target}{mapping}"));
    let backend = bench.start(&text).await;
    let answer = run(&backend, &bash("{/id}")).await;
    assert_mentions(json!(answer.reply), &["kept"]);
    let result = result(answer);
    assert_eq!((result.status, result.exit_code, result.stdout.as_str()), (Status::Error, Some(2), "o"));
    assert_eq!(received.lock().unwrap()[0].1, json!({"lang": "sh", "files": [{"text": "{/id}"}], "v": 2}));
    assert!(backend.lacks().contains_key(&Promise::Redaction));
    assert!(!bench.load(&text).unwrap().times_each_call());
}

#[tokio::test]
async fn only_a_429_without_a_result_is_sent_again() {
    for (replies, requests) in [([(429, "busy"), (200, RAN)], 2), ([(429, RAN), (200, RAN)], 1)] {
        let (target, received) = serve(&replies).await;
        assert_eq!(result(run(&Bench::new().start(&target).await, &bash("")).await).stdout, "ran");
        assert_eq!(received.lock().unwrap().len(), requests);
    }
}

#[tokio::test]
async fn a_server_that_misbehaves_gives_a_broken_answer_after_one_request() {
    let flood = " ".repeat(9 << 20);
    for (status, body, phrase) in [
        (307, "", "no redirect is followed"),
        (503, "down", "503 Service Unavailable: down"),
        (401, r#"{"error": "who are you"}"#, "401 Unauthorized"),
        (200, "<html>", "not a reply"),
        (200, "{}", "neither"),
        (200, r#"{"id": "other", "error": "x"}"#, "another call"),
        (200, &flood, "more than 8 MiB"),
    ] {
        let (target, received) = serve(&[(status, body), (200, RAN)]).await;
        assert_mentions(run(&Bench::new().start(&target).await, &bash("")).await.broken.unwrap(), &[phrase]);
        assert_eq!(received.lock().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_call_to_a_server_that_hangs_is_cancelled_and_then_abandoned() {
    let (target, received) = serve(&[]).await;
    let (backend, call) = (Bench::new().start(&target).await, bash(""));
    let (sender, orders) = watch::channel(Order::Continue);
    let give = async {
        for (requests, order) in [(1, Order::Cancel), (2, Order::Abandon)] {
            eventually(|| received.lock().unwrap().len() == requests).await;
            sender.send_replace(order);
        }
    };
    assert!(tokio::join!(backend.execute(&call, orders), give).0.broken.is_some());
    assert_eq!(received.lock().unwrap()[1].1, json!({"op": "cancel", "id": call.id}));
}
