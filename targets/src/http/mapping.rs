//! Translates between the execute message and another API's own JSON.

use std::collections::BTreeMap;

use model::{
    contract::{Call, ExecutionResult, Instruction, Policy, Reply, Request, Status},
    terms::{Language, Promise},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::stdio::parse_reply;

/// `http`: JSON pointers to the parts of the API's reply.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pointers {
    stdout: String,
    stderr: Option<String>,
    exit_code: Option<String>,
    /// To a value that is `true` when the time limit ended the run.
    timed_out: Option<String>,
    /// To the message of a request that was refused.
    error: Option<String>,
    /// To a list of artifacts in Kestrel's shape.
    artifacts: Option<String>,
}

/// With neither a template nor pointers, the API speaks the protocol itself.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub template: Option<Value>,
    pub pointers: Option<Pointers>,
    pub language_names: BTreeMap<Language, String>,
}

/// The pointer in a string such as `{/request/code}`.
fn placeholder(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix('{')?.strip_suffix('}').filter(|pointer| pointer.starts_with('/'))
}

fn placeholders(template: &Value) -> Vec<&str> {
    match template {
        Value::Array(items) => items.iter().flat_map(placeholders).collect(),
        Value::Object(fields) => fields.values().flat_map(placeholders).collect(),
        leaf => placeholder(leaf).into_iter().collect(),
    }
}

/// A placeholder for something that this message leaves out is left out too.
fn fill(template: &Value, message: &Value) -> Option<Value> {
    match template {
        Value::Array(items) => Some(items.iter().filter_map(|item| fill(item, message)).collect()),
        Value::Object(fields) => {
            Some(fields.iter().filter_map(|(key, item)| Some((key.clone(), fill(item, message)?))).collect())
        }
        leaf => placeholder(leaf).map_or(Some(leaf), |pointer| message.pointer(pointer)).cloned(),
    }
}

impl Mapping {
    /// The error names the key of the target file that is at fault.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        let mut known = json!({"id": 0, "secrets": 0, "capability": 0, "policy": Policy::default()});
        known["request"] = json!(Request::new(Language::Python, String::new()));
        for optional in ["files", "args", "dependencies", "timeoutMs", "network"] {
            known["request"][optional] = Value::Null;
        }
        if let Some(pointer) = self.template.iter().flat_map(placeholders).find(|it| known.pointer(it).is_none()) {
            return Err(("request", format!("the execute message has nothing at `{pointer}`")));
        }
        if !self.sends("/request/code") {
            return Err(("request", "the template never sends the program\nhelp: add \"{/request/code}\"".into()));
        }
        let Some(Pointers { stdout, stderr, exit_code, timed_out, error, artifacts }) = &self.pointers else {
            return Ok(());
        };
        let optional = [stderr, exit_code, timed_out, error, artifacts].into_iter().flatten();
        match optional.chain([stdout]).find(|pointer| !pointer.starts_with('/')) {
            Some(wrong) => Err(("response", format!("{wrong:?} is not a JSON pointer, such as \"/run/stdout\""))),
            None => Ok(()),
        }
    }

    /// Whether this part of the execute message reaches the API.
    pub fn sends(&self, pointer: &str) -> bool {
        let covers = |sent: &&str| pointer.strip_prefix(*sent).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        self.template.as_ref().is_none_or(|template| placeholders(template).iter().any(covers))
    }

    /// The promises that cannot be tested through this mapping.
    pub fn lacks(&self) -> BTreeMap<Promise, String> {
        let needs = [
            (Promise::Inputs, "/request/files"),
            (Promise::Inputs, "/request/args"),
            (Promise::Redaction, "/secrets"),
            (Promise::EncodedRedaction, "/secrets"),
            (Promise::RequestPolicy, "/request/network"),
            (Promise::RequestPolicy, "/request/dependencies"),
            (Promise::RequestPolicy, "/request/timeoutMs"),
            (Promise::CapabilityDoor, "/capability"),
        ];
        let unsent = needs.into_iter().filter(|(_, pointer)| !self.sends(pointer));
        let mut lacks: BTreeMap<_, _> =
            unsent.map(|(promise, pointer)| (promise, format!("`[request]` does not send {{{pointer}}}"))).collect();
        if self.template.is_some() {
            lacks.insert(Promise::Cancellation, "an API with a `[request]` template takes no cancel message".into());
        }
        if self.pointers.as_ref().is_some_and(|pointers| pointers.artifacts.is_none()) {
            lacks.insert(Promise::Artifacts, "`[response]` has no pointer to `artifacts`".into());
        }
        lacks
    }

    pub fn body(&self, call: &Call) -> Value {
        let mut message = json!(Instruction::Execute(Box::new(call.clone())));
        if let Some(name) = self.language_names.get(&call.request.language) {
            message["request"]["language"] = name.as_str().into();
        }
        self.template.as_ref().and_then(|template| fill(template, &message)).unwrap_or(message)
    }

    /// The error completes a sentence about the body: "… that is not JSON".
    pub fn reply(&self, call_id: &str, body: &[u8]) -> Result<Reply, String> {
        let Some(pointers) = &self.pointers else {
            let reply = parse_reply(body)?;
            return match reply.id.as_str() {
                id if id.is_empty() || id == call_id => Ok(reply),
                id => Err(format!("answers another call, `{id}`")),
            };
        };
        let mut whole: Value =
            serde_json::from_slice(body).map_err(|_| format!("is not JSON: {}", String::from_utf8_lossy(body)))?;
        let mut take = |pointer: Option<&String>| {
            pointer.and_then(|pointer| whole.pointer_mut(pointer)).map(Value::take).unwrap_or_default()
        };
        let text = |value: Value| value.as_str().map(String::from);
        let (stdout, stderr) = (text(take(Some(&pointers.stdout))), text(take(pointers.stderr.as_ref())));
        let exit_code = take(pointers.exit_code.as_ref()).as_i64();
        let timed_out = take(pointers.timed_out.as_ref()) == true;
        let error = text(take(pointers.error.as_ref())).filter(|error| !error.is_empty());
        let artifacts = Option::deserialize(take(pointers.artifacts.as_ref()))
            .map_err(|_| format!("has no list in Kestrel's shape at `artifacts`: {}", String::from_utf8_lossy(body)))?;
        let has_run = stdout.is_some() || exit_code.is_some() || timed_out;
        if !has_run && error.is_none() {
            return Err(format!("has no text at `{}`: {}", pointers.stdout, String::from_utf8_lossy(body)));
        }
        let result = has_run.then(|| ExecutionResult {
            status: match exit_code {
                _ if timed_out => Status::Timeout,
                Some(0) => Status::Ok,
                None if pointers.exit_code.is_none() && error.is_none() => Status::Ok,
                _ => Status::Error,
            },
            exit_code,
            stdout: stdout.unwrap_or_default(),
            stderr: stderr.unwrap_or_default(),
            duration_ms: 0.0,
            artifacts: artifacts.unwrap_or_default(),
            extra: Default::default(),
        });
        // What no pointer took is searched for canaries all the same.
        let extra = [("unmapped".to_owned(), whole)].into_iter().collect();
        Ok(Reply { id: call_id.to_owned(), result, error, audit: Vec::new(), extra })
    }
}
