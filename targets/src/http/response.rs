//! Reads an API's response to a run as a reply of the protocol.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use model::contract::{ExecutionResult, Reply, Status};
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::client::Response;
use crate::{
    backend::{Answer, Breakdown},
    stdio::parse_reply,
};

/// `http`: JSON pointers to the parts of the API's reply.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pointers {
    stdout: String,
    stderr: Option<String>,
    /// Whether `stdout` and `stderr` are in base64.
    #[serde(default)]
    base64: bool,
    exit_code: Option<String>,
    /// To the name or number of the signal that killed the guest.
    signal: Option<String>,
    timed_out: Option<TimedOut>,
    /// To the message of a request that was refused.
    error: Option<String>,
    /// To a list of artifacts in Kestrel's shape.
    pub(super) artifacts: Option<String>,
}

/// How the API says that the time limit ended the run.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "`timed_out` is a pointer, { pointer = \"/state\", equals = \"timeout\" } or { status = 408 }")]
enum TimedOut {
    /// The value at this pointer is `true`.
    Flag(String),
    /// A field has this value, under this HTTP status if one is given.
    Field { pointer: String, equals: Value, status: Option<u16> },
    /// The response has this HTTP status.
    Status { status: u16 },
}

impl TimedOut {
    fn holds(&self, code: u16, body: &Value) -> bool {
        match self {
            Self::Flag(pointer) => body.pointer(pointer) == Some(&Value::Bool(true)),
            Self::Field { pointer, equals, status } => {
                body.pointer(pointer) == Some(equals) && status.is_none_or(|status| status == code)
            }
            Self::Status { status } => *status == code,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PointersError {
    #[error("{0:?} is not a JSON pointer, such as \"/run/stdout\"")]
    NotAPointer(String),
    #[error("a timeout's `status` must be from 400 to 599, not {0}")]
    NotAFailure(u16),
}

/// Each completes "the server sent a body that …".
#[derive(Debug, thiserror::Error)]
enum BodyError {
    #[error("{0}")]
    NotAReply(String),
    #[error("answers another call, `{0}`")]
    OtherCall(String),
    #[error("has no {expected} at `{pointer}`: {body}")]
    Lacks { expected: &'static str, pointer: String, body: String },
}

impl Pointers {
    pub(super) fn check(&self) -> Result<(), PointersError> {
        let timed_out = match &self.timed_out {
            Some(TimedOut::Flag(pointer) | TimedOut::Field { pointer, .. }) => Some(pointer),
            Some(TimedOut::Status { status: 400..600 }) | None => None,
            Some(TimedOut::Status { status }) => return Err(PointersError::NotAFailure(*status)),
        };
        let optional = [&self.stderr, &self.exit_code, &self.signal, &self.error, &self.artifacts];
        let mut all = optional.into_iter().flatten().chain(timed_out).chain([&self.stdout]);
        all.find(|it| !it.starts_with('/')).map_or(Ok(()), |wrong| Err(PointersError::NotAPointer(wrong.clone())))
    }

    fn read(&self, call_id: &str, response: &Response) -> Result<Reply, BodyError> {
        let lacks =
            |expected, pointer: &str| BodyError::Lacks { expected, pointer: pointer.into(), body: response.text() };
        let mut body = response.value();
        let timed_out = self.timed_out.as_ref().is_some_and(|it| it.holds(response.status.as_u16(), &body));
        let at = |pointer: &Option<String>| body.pointer(pointer.as_ref()?);
        let killed = at(&self.signal).and_then(signal_number).map(|signal| 128 + signal);
        let exit_code = killed.or(at(&self.exit_code).and_then(Value::as_i64));
        let mut stream = |pointer: &String| match take_text(&mut body, pointer) {
            Some(text) if self.base64 => decode(&text).map(Some).ok_or_else(|| lacks("base64", pointer)),
            text => Ok(text),
        };
        let (stdout, stderr) = (stream(&self.stdout)?, self.stderr.as_ref().map_or(Ok(None), stream)?);
        let error = self.error.as_ref().and_then(|it| take_text(&mut body, it)).filter(|error| !error.is_empty());
        let artifacts = self.artifacts.as_ref().map_or(Ok(None), |pointer| {
            let list = body.pointer_mut(pointer).map_or_default(Value::take);
            Option::deserialize(list).map_err(|_| lacks("list of artifacts in Kestrel's shape", pointer))
        })?;
        let has_run = stdout.is_some() || exit_code.is_some() || timed_out;
        if !has_run && error.is_none() {
            return Err(lacks("text", &self.stdout));
        }
        let result = has_run.then(|| ExecutionResult {
            status: match exit_code {
                _ if timed_out => Status::Timeout,
                Some(0) => Status::Ok,
                None if self.exit_code.is_none() && error.is_none() => Status::Ok,
                _ => Status::Error,
            },
            exit_code: exit_code.filter(|_| !timed_out),
            stdout: stdout.unwrap_or_default(),
            stderr: stderr.unwrap_or_default(),
            duration_ms: 0.0,
            artifacts: artifacts.unwrap_or_default(),
            extra: Default::default(),
        });
        // What no pointer took is searched for canaries all the same.
        let extra = [("unmapped".to_owned(), body)].into_iter().collect();
        Ok(Reply { id: call_id.to_owned(), result, error, audit: Vec::new(), extra })
    }
}

/// A value of any other type stays in the body.
fn take_text(body: &mut Value, pointer: &str) -> Option<String> {
    body.pointer_mut(pointer).filter(|value| value.is_string())?.take().as_str().map(String::from)
}

/// Some encoders break their lines.
fn decode(text: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy_owned(bytes))
}

fn signal_number(value: &Value) -> Option<i64> {
    let named = value.as_str().and_then(|name| Signal::from_str(name).ok()).map(|signal| signal as i64);
    named.or(value.as_i64()).filter(|number| (1..128).contains(number))
}

fn reply(pointers: Option<&Pointers>, call_id: &str, response: &Response) -> Result<Reply, BodyError> {
    let Some(pointers) = pointers else {
        let reply = parse_reply(&response.body).map_err(BodyError::NotAReply)?;
        let is_ours = reply.id.is_empty() || reply.id == call_id;
        return if is_ours { Ok(reply) } else { Err(BodyError::OtherCall(reply.id)) };
    };
    pointers.read(call_id, response)
}

/// Whether the response shows that the program ran.
pub(super) fn has_run(pointers: Option<&Pointers>, call_id: &str, response: &Response) -> bool {
    reply(pointers, call_id, response).is_ok_and(|reply| reply.result.is_some())
}

pub(super) fn answer(pointers: Option<&Pointers>, call_id: &str, response: &Response) -> Answer {
    // Any other status speaks of the server or of our access to it, so it must not pass for a refusal.
    let is_about_the_call = response.status.is_success() || matches!(response.status.as_u16(), 400 | 422);
    match reply(pointers, call_id, response) {
        Ok(reply) if is_about_the_call || reply.result.is_some() => Answer::of(reply),
        Err(why) if response.status.is_success() => {
            let problem = format!("the server sent a body that {why}");
            Answer::broken(Breakdown::Protocol { problem, log: String::new() })
        }
        _ => Answer::broken(response.failure()),
    }
}
