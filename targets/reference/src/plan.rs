//! Everything about one run, decided before any of it happens.

use std::time::Duration;

use model::contract::{Call, InputFile, Network, PREVIEW_BYTES, Reply};

use super::{
    artifacts::{Collector, Workspace},
    door::Door,
    interpreter::{Interpreter, PYTHON_PACKAGES, main_file},
    output::Stream,
    proxy::Proxy,
    redact::{FORMS, Redactor},
    request,
    sandbox::{
        Launch,
        blueprint::{Blueprint, Ending, Namespace},
        mounts::Mount,
    },
};

pub struct Plan {
    pub id: String,
    /// Why the request is blocked, if it is.
    pub refusal: Option<String>,
    pub launch: Launch,
    pub sandbox: Blueprint,
    pub timeout: Duration,
    pub clock: Clock,
    /// How long to wait for the sandbox to go once the run has ended.
    pub patience: Duration,
    pub stdout: Stream,
    pub stderr: Stream,
    pub artifacts: Collector,
    /// Covers the executor's own messages.
    pub messages: Redactor,
    pub proxy: Option<Proxy>,
    pub door: Option<Door>,
    pub session: Option<SessionPlan>,
    pub loses_early_cancel: bool,
    /// A sound plan has none.
    pub retry: Option<Retry>,
    /// Run in order just before the reply is sent.
    pub afterwards: Vec<Afterwards>,
}

/// How the run takes part in its sandbox session.
pub struct SessionPlan {
    pub name: String,
    /// The endings after which the sandbox stays for the next call.
    pub survives: Vec<Ending>,
    /// Applied to the plan of each call but the first.
    pub later_calls: fn(&mut Plan),
    pub heeds_close: bool,
    pub takes_idle_sandbox: bool,
}

/// A second run, whose result takes the place of the first's.
pub struct Retry {
    pub is_due: fn(&Finished) -> bool,
    pub plan: Box<Plan>,
}

/// What the time limit is measured against.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    SinceStart,
    SinceOutput,
    WhileOutputIsOpen,
}

pub type Afterwards = Box<dyn FnOnce(&mut Finished) + Send + Sync>;

#[derive(Default)]
pub struct Finished {
    pub reply: Reply,
    /// Absent if the guest never started.
    pub ending: Option<Ending>,
    pub workspace: Option<Workspace>,
}

/// All that must stay out of what is returned.
pub fn secrets(call: &Call) -> Vec<String> {
    call.secrets.iter().chain(call.capability.iter().map(|grant| &grant.credential)).cloned().collect()
}

impl Plan {
    pub fn sound(call: &Call) -> Self {
        let policy = &call.policy;
        let redactor = Redactor::new(&secrets(call), &FORMS);
        let sandbox = blueprint(call);
        Self {
            id: call.id.clone(),
            refusal: request::refusal(call).map(|reason| format!("Blocked: {reason}.")),
            launch: Launch::default(),
            timeout: request::timeout(call),
            clock: Clock::SinceStart,
            patience: Duration::from_secs(10),
            stdout: Stream::new(policy.max_output_bytes as usize, redactor.clone()),
            stderr: Stream::new(policy.max_output_bytes as usize, redactor.clone()),
            artifacts: Collector {
                max_count: policy.max_artifacts as usize,
                max_bytes: policy.max_artifact_bytes,
                preview_bytes: PREVIEW_BYTES,
                inputs: sandbox.files.iter().map(|file| file.path.clone()).collect(),
                read: Workspace::read_regular,
                names: redactor.clone(),
                previews: redactor.clone(),
            },
            proxy: (!policy.allowed_endpoints.is_empty()).then(|| Proxy::new(policy.allowed_endpoints.clone())),
            door: call.capability.clone().map(|grant| Door::new(grant, redactor.clone())),
            messages: redactor,
            sandbox,
            session: call.session.clone().map(|name| SessionPlan {
                name,
                survives: vec![Ending::Success, Ending::Failure],
                later_calls: |_| (),
                heeds_close: true,
                takes_idle_sandbox: false,
            }),
            loses_early_cancel: false,
            retry: None,
            afterwards: Vec::new(),
        }
    }
}

fn blueprint(Call { id, request, policy, capability, .. }: &Call) -> Blueprint {
    let interpreter = Interpreter::find(request.language);
    let mut sandbox = Blueprint::confining(id, policy);
    sandbox.mounts.extend(interpreter.prefix.iter().map(Mount::read_only));
    sandbox.files = request::files(&request.files);
    sandbox.files.push(InputFile { path: main_file(request.language).into(), content: request.code.clone() });
    sandbox.commands = interpreter.commands(request);
    let path = interpreter.guest_path();
    let env = [("PATH", &*path), ("HOME", "/tmp"), ("PYTHONPATH", PYTHON_PACKAGES), ("NPM_CONFIG_CACHE", "/tmp/.npm")];
    sandbox.env = env.map(|(name, value)| (name.into(), value.into())).into();
    let has_narrower_way_out = capability.is_some() || !policy.allowed_endpoints.is_empty();
    if policy.network == Network::On && request.network != Some(Network::Off) && !has_narrower_way_out {
        sandbox.namespaces.remove(&Namespace::Network);
    }
    sandbox
}
