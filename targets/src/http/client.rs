//! Sends one call, with no proxy, no redirect, and a bound on what is read.

use std::{error::Error, fs, iter, path::Path, time::Duration};

use reqwest::{
    Certificate, Method, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
    redirect, retry,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::backend::{BackendError, Breakdown, Flood, MAX_REPLY_BYTES};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
const MAX_BACK_OFFS: u32 = 7;

#[derive(Clone)]
pub(super) struct Client {
    inner: reqwest::Client,
    headers: HeaderMap,
}

#[derive(Clone)]
pub(super) struct ApiCall {
    pub method: Method,
    pub url: String,
    pub body: Option<Value>,
}

pub(super) struct Response {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Duration,
}

/// A call that got no whole response.
pub(super) struct SendError {
    pub cause: Breakdown,
    /// Whether the server may have received the call.
    pub was_sent: bool,
}

impl From<reqwest::Error> for SendError {
    /// Keeps the causes and drops the URL, which may hold a key.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        let cause = Breakdown::Connection(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        Self { cause, was_sent: !error.is_connect() }
    }
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON, or else as one string.
    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| self.text().into())
    }

    pub fn failure(&self) -> Breakdown {
        match self.status {
            status if status.is_redirection() => Breakdown::Redirect(status),
            status => Breakdown::Status { status, body: self.text() },
        }
    }

    pub fn is_rate_limited(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
    }
}

impl Client {
    pub fn new(origin: &str, headers: HeaderMap, ca_file: Option<&Path>) -> Result<Self, BackendError> {
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        super::resolver::use_built_in_lookups();
        // It is an error only if a provider is installed already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            // A connection that the server has just closed fails a call, and a failed call is never sent again.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("escape-drill/", env!("CARGO_PKG_VERSION")));
        if let Some(path) = ca_file {
            let pem = fs::read(path).map_err(BackendError::cannot(format!("read {}", path.display())))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_only(roots.ok_or(BackendError::NoCertificate(path.into()))?);
        } else if origin.starts_with("http:") {
            builder = builder.tls_certs_only([]);
        }
        let inner = builder.build().map_err(|error| SendError::from(error).cause);
        Ok(Self { inner: inner.map_err(BackendError::cannot("set up HTTP"))?, headers })
    }

    /// Sends the call again, after a growing pause, for as long as `again` asks, up to a limit.
    pub async fn send_while(
        &self,
        call: &ApiCall,
        mut again: impl FnMut(&Result<Response, SendError>) -> bool,
    ) -> Result<Response, SendError> {
        for back_offs in 0..MAX_BACK_OFFS {
            let outcome = self.send(call).await;
            if !again(&outcome) {
                return outcome;
            }
            let asked = outcome.map_or_default(|response| response.retry_after);
            sleep((FIRST_BACK_OFF * (1 << back_offs)).max(asked).min(LONGEST_BACK_OFF)).await;
        }
        self.send(call).await
    }

    pub async fn send(&self, call: &ApiCall) -> Result<Response, SendError> {
        let mut request = self.inner.request(call.method.clone(), &call.url);
        if let Some(body) = &call.body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let mut response = request.headers(self.headers.clone()).send().await?;
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(SendError { cause: Flood.into(), was_sent: true });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response { status: response.status(), body, retry_after: Duration::from_secs(seconds.unwrap_or(0)) })
    }
}
