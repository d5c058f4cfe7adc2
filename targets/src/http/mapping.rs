//! The calls that one run takes on an API, and what they carry of the execute message.

use std::collections::BTreeMap;

use model::{
    contract::{Call, Instruction, Policy, Request},
    terms::{Language, Promise},
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::ApiCall,
    response::{Pointers, PointersError},
    template::{BodyTemplate, CREATED, Placeholder, RAN, Unfilled, UrlTemplate},
};

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub method: Method,
    pub url: UrlTemplate,
    pub body: Option<BodyTemplate>,
}

impl Endpoint {
    pub(super) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.url.placeholders().chain(self.body.iter().flat_map(BodyTemplate::placeholders))
    }

    /// Whether it needs something from this earlier reply.
    pub(super) fn needs(&self, reply: &str) -> bool {
        self.placeholders().any(|placeholder| placeholder.reply() == Some(reply))
    }

    pub(super) fn fill(&self, values: &Value) -> Result<ApiCall, Unfilled> {
        let body = self.body.as_ref().map(|body| body.fill(values)).transpose()?;
        Ok(ApiCall { method: self.method.clone(), url: self.url.fill(values)?, body })
    }
}

/// With no body for `run` and no pointers, the API speaks the protocol itself.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub create: Option<Endpoint>,
    pub run: Endpoint,
    pub delete: Option<Endpoint>,
    pub pointers: Option<Pointers>,
    pub language_names: BTreeMap<Language, Value>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum MappingError {
    #[error("the execute message has nothing at `{0}`")]
    Unknown(String),
    #[error("the value at `{0}` is of the wrong type for its conversion")]
    WrongType(String),
    #[error("no call before this one gives `{0}`")]
    TooEarly(String),
    #[error("the template never sends the program\nhelp: add \"{{/request/code}}\"")]
    NoProgram,
    #[error("this call must have the same scheme, host and port as `url`, since it gets the same headers")]
    OtherOrigin,
    #[error("`[create]` needs a `[delete]`, or every run would leave a sandbox behind")]
    NoDelete,
    #[error("this call does not say what to delete\nhelp: use {{/created/…}}, {{/ran/…}} or {{/id}} in it")]
    DeletesAnything,
    #[error(transparent)]
    Pointers(#[from] PointersError),
}

impl Mapping {
    /// The error comes with the key of the target file that is at fault.
    pub fn check(&self) -> Result<(), (&'static str, MappingError)> {
        let created = self.create.as_ref().map(|_| CREATED);
        let run_key = if self.run.body.is_some() { "request" } else { "url" };
        for (key, endpoint, replies) in [
            ("create", self.create.as_ref(), [None, None]),
            (run_key, Some(&self.run), [created, None]),
            ("delete", self.delete.as_ref(), [created, Some(RAN)]),
        ] {
            endpoint
                .map_or(Ok(()), |endpoint| self.check_endpoint(endpoint, &replies))
                .map_err(|error| (key, error))?;
        }
        let names_the_run = |it: &Placeholder| it.reply().is_some() || it.pointer == "/id";
        match &self.delete {
            None if self.create.is_some() => Err(("create", MappingError::NoDelete)),
            Some(delete) if !delete.placeholders().any(names_the_run) => Err(("delete", MappingError::DeletesAnything)),
            _ if !self.sends("/request/code") => Err(("request", MappingError::NoProgram)),
            _ => self.pointers.iter().try_for_each(Pointers::check).map_err(|error| ("response", error.into())),
        }
    }

    fn check_endpoint(&self, endpoint: &Endpoint, replies: &[Option<&str>]) -> Result<(), MappingError> {
        if endpoint.url.origin != self.run.url.origin {
            return Err(MappingError::OtherOrigin);
        }
        let mut sample = json!({"id": "id", "secrets": [], "capability": {}, "policy": Policy::default()});
        sample["request"] = json!(Request::new(Language::Python, "code".into()));
        let optional = json!({"files": [], "args": [], "dependencies": [], "timeoutMs": 1, "network": "on"});
        optional.as_object().into_iter().flatten().for_each(|(key, value)| sample["request"][key] = value.clone());
        endpoint.placeholders().try_for_each(|placeholder| {
            let pointer = placeholder.pointer.clone();
            match placeholder.reply() {
                Some(reply) if replies.contains(&Some(reply)) => Ok(()),
                Some(_) => Err(MappingError::TooEarly(pointer)),
                None if sample.pointer(&pointer).is_none() => Err(MappingError::Unknown(pointer)),
                None => placeholder.value(&sample).map(drop).map_err(|_| MappingError::WrongType(pointer)),
            }
        })
    }

    /// Whether this part of the execute message reaches the API before the program runs.
    pub fn sends(&self, pointer: &str) -> bool {
        let covers = |sent: &Placeholder| {
            pointer.strip_prefix(&sent.pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.run.body.is_none() || self.create.iter().chain([&self.run]).flat_map(Endpoint::placeholders).any(covers)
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
        if self.run.body.is_some() {
            lacks.insert(Promise::Cancellation, "an API with a `[request]` template takes no cancel message".into());
        }
        if self.pointers.as_ref().is_some_and(|pointers| pointers.artifacts.is_none()) {
            lacks.insert(Promise::Artifacts, "`[response]` has no pointer to `artifacts`".into());
        }
        lacks
    }

    /// The execute message, with the API's own name for the language.
    pub(super) fn message(&self, call: &Call) -> Value {
        let mut message = json!(Instruction::Execute(Box::new(call.clone())));
        if let Some(name) = self.language_names.get(&call.request.language) {
            message["request"]["language"] = name.clone();
        }
        message
    }
}
