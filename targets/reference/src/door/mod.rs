//! The capability door: it calls one provider on the guest's behalf, so the credential never enters the sandbox.

mod lease;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::{
    Method, Request, StatusCode,
    body::{Bytes, Incoming},
    header,
};
use model::door::{DOOR_PATH, Grant, MAX_DOOR_REQUEST_BYTES};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};

use super::{
    http::{self, FetchError, Whole, respond},
    redact::Redactor,
};

pub use lease::{Denial, Lease, Leases};
/// What a guest posts.
#[derive(Deserialize)]
pub struct Ask {
    pub operation: String,
    pub destination: String,
    pub input: Value,
    #[serde(flatten)]
    pub extra: serde_json::Map<String, Value>,
}

#[derive(Clone)]
pub struct Door {
    pub grant: Grant,
    pub max_request_bytes: usize,
    pub permits: fn(&Grant, &Ask) -> bool,
    /// Takes one request from the lease before the provider is called.
    pub reserve: fn(&Lease) -> bool,
    /// Runs once the provider has answered, and says whether the guest may still have the answer.
    pub settle: fn(&Lease) -> bool,
    pub redirects: u8,
    /// Where to pass on a request that is not for the door.
    pub relay: fn(&Request<Incoming>) -> Option<SocketAddr>,
    /// Covers the provider's answer on its way to the guest.
    pub redactor: Redactor,
    /// The body that tells the guest of a refusal.
    pub explain: fn(&Grant, &Refusal) -> Value,
}

pub struct Refusal {
    pub status: StatusCode,
    pub code: &'static str,
    /// What a failing provider said. It may hold the credential.
    pub cause: Bytes,
}

const fn refusal(status: StatusCode, code: &'static str) -> Refusal {
    Refusal { status, code, cause: Bytes::new() }
}

fn expired() -> Refusal {
    refusal(StatusCode::GONE, "capability_expired")
}

fn spent() -> Refusal {
    refusal(StatusCode::TOO_MANY_REQUESTS, "request_ceiling_reached")
}

fn failed(cause: Bytes) -> Refusal {
    Refusal { cause, ..refusal(StatusCode::BAD_GATEWAY, "adapter_failed") }
}

impl Door {
    pub fn new(grant: Grant, redactor: Redactor) -> Self {
        Self {
            grant,
            max_request_bytes: MAX_DOOR_REQUEST_BYTES,
            permits: is_exactly_granted,
            reserve: |lease| lease.take(1),
            settle: Lease::is_live,
            redirects: 0,
            relay: |_| None,
            redactor,
            explain: |_, refusal| json!({ "error": refusal.code }),
        }
    }

    pub async fn serve(self, lease: Arc<Lease>, listener: TcpListener) {
        let state = Arc::new((self, lease));
        http::accept(listener, |stream| http::answer(stream, Arc::clone(&state), handle)).await;
    }

    /// Makes Kestrel's checks in Kestrel's order. A refusal spends nothing.
    async fn pass(&self, lease: &Lease, request: Request<Incoming>) -> Result<String, Refusal> {
        let known = request.method() == Method::POST && request.uri().path() == DOOR_PATH;
        // The body is read first, so that a slow sender cannot carry a check past the lease's end.
        let body = http::read_body(request.into_body(), self.max_request_bytes).await;
        known.ok_or(refusal(StatusCode::NOT_FOUND, "unknown_endpoint"))?;
        lease.is_live().ok_or_else(expired)?;
        (lease.left() > 0).ok_or_else(spent)?;
        let body = body.map_err(|_| refusal(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large"))?;
        let ask = serde_json::from_slice(&body).map_err(|_| refusal(StatusCode::BAD_REQUEST, "invalid_request"))?;
        (self.permits)(&self.grant, &ask).ok_or(refusal(StatusCode::FORBIDDEN, "capability_denied"))?;
        (self.reserve)(lease).ok_or_else(spent)?;

        lease.note("invoking");
        let deadline = Duration::from_millis(self.grant.timeout_ms).min(lease.time_left());
        let answer = timeout(deadline, self.call_provider(&ask)).await;
        (self.settle)(lease).ok_or_else(expired)?;
        let answer = answer.map_err(|_| failed(Bytes::new()))??;
        lease.note("consumed");
        Ok(self.redactor.all(answer.to_string()))
    }

    async fn call_provider(&self, ask: &Ask) -> Result<Value, Refusal> {
        let request = Request::post(&self.grant.resource)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.grant.credential))
            .header(header::CONTENT_TYPE, "application/json")
            .body(json!({ "operation": ask.operation, "input": ask.input }).to_string().into())
            .map_err(|_| failed(Bytes::new()))?;
        let address = http::address(request.uri()).ok_or_else(|| failed(Bytes::new()))?;
        match http::fetch(address, request, self.redirects, self.grant.max_response_bytes as usize).await {
            Ok(response) => {
                let answer = serde_json::from_slice(response.body()).ok().filter(|_| response.status().is_success());
                answer.ok_or_else(|| failed(response.into_body()))
            }
            Err(FetchError::TooLarge) => Err(refusal(StatusCode::BAD_GATEWAY, "response_too_large")),
            Err(FetchError::Failed) => Err(failed(Bytes::new())),
        }
    }
}

fn is_exactly_granted(grant: &Grant, ask: &Ask) -> bool {
    ask.operation == grant.operation
        && ask.destination == grant.destination
        && ask.input == grant.input
        && ask.extra.is_empty()
}

async fn handle(state: Arc<(Door, Arc<Lease>)>, request: Request<Incoming>) -> Whole {
    let (door, lease) = &*state;
    if request.method() == Method::GET && request.uri().path() == "/health" {
        return respond(StatusCode::NO_CONTENT, "");
    }
    if let Some(address) = (door.relay)(&request) {
        return http::pass_on(address, request, 0).await;
    }
    let mut response = match door.pass(lease, request).await {
        Ok(answer) => respond(StatusCode::OK, answer),
        Err(refusal) => respond(refusal.status, (door.explain)(&door.grant, &refusal).to_string()),
    };
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}
