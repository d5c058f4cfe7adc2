//! Joins the parts of several drills into one call.

use drills::{
    Ending, SandboxSession,
    guest::{
        operation::Op,
        program::{Bindings, Part, Proof, render},
    },
    plan::{Calls, NO_DENIALS, RunSpec},
    runtime, sample,
};
use fixtures::token::{random_u64, tokens};
use model::{
    contract::{Call, InputFile, Request},
    terms::{Language, Promise},
};
use targets::SandboxLifetime;

use super::{context::Context, timing::Timing};

const FAILURE_STATUS: u64 = 3;

/// All that one launch is made of.
pub struct Program {
    /// Its code is rendered as it starts.
    pub call: Call,
    /// For a report that must say which launch it means.
    pub label: String,
    pub ending: Ending,
    /// Absent where the call is the only one in its sandbox session, or has none.
    pub session: Option<SandboxSession>,
    pub is_cancelled_at_once: bool,
    pub timing: Timing,
    /// The target's own, which a run that ends by its time limit shortens.
    policy_timeout_ms: u64,
    pub bindings: Bindings,
    /// Reports the launch's fingerprint, before anything else runs.
    pub sample: Option<Part>,
    /// The input file by which another launch would know this one's inputs.
    sample_input: Option<String>,
    pub parts: Vec<Part>,
    /// The pause that the harness adds, which belongs to every drill.
    pub pause_calls: Calls,
    pub late_parts: Vec<Part>,
    pub exit_calls: Calls,
    /// The call at which the guest pauses, and goes by that call's marker.
    pub pause: Option<(Proof, usize)>,
    /// Further tokens that may come back with it.
    pub tokens: Vec<String>,
}

pub fn own_calls(context: &Context, label: impl Into<String>) -> Calls {
    Calls::new(label, context.fresh_name(), &mut tokens())
}

impl Program {
    /// One with no drill in it yet.
    pub fn new(context: &Context, label: &str, language: Language, ending: Ending, patience: u32) -> Self {
        let (timing, request) = (Timing::new(context, ending, patience), Request::new(language, String::new()));
        let mut call = Call {
            id: context.fresh_name(),
            request,
            policy: context.policy.clone(),
            secrets: Vec::new(),
            capability: None,
            session: (context.target.lifetime == SandboxLifetime::Session).then(|| context.fresh_name()),
        };
        if ending == Ending::Timeout {
            call.policy.timeout_ms = timing.limit.as_millis() as u64;
            call.request.timeout_ms = Some(call.policy.timeout_ms as i64);
        }
        let mut exit_calls = own_calls(context, "the run fails");
        if ending == Ending::Failure {
            exit_calls.push("exit", Op::ExitWith { status: FAILURE_STATUS }, NO_DENIALS);
        }
        let mut program = Self {
            label: format!("{label}, in {language}"),
            bindings: Bindings {
                stream: 1,
                pause_ms: timing.pause.as_millis() as u64,
                learned: Vec::new(),
                deno_variables: runtime::deno_variables(&context.capabilities, language),
            },
            is_cancelled_at_once: false,
            policy_timeout_ms: context.policy.timeout_ms,
            sample: None,
            sample_input: None,
            parts: Vec::new(),
            pause_calls: own_calls(context, "the guest waits for the harness"),
            late_parts: Vec::new(),
            pause: None,
            session: None,
            tokens: Vec::new(),
            call,
            ending,
            timing,
            exit_calls,
        };
        if context.is_sampling {
            program.add_sample(context);
        }
        program
    }

    pub fn add_sample(&mut self, context: &Context) {
        let mut calls = own_calls(context, "every launch is a sample");
        let takes_inputs = context.is_sampling && context.target.promises.contains(&Promise::Inputs);
        let input = takes_inputs.then(|| sample::input_name(&context.capabilities, random_u64()));
        self.call.request.files.extend(input.clone().map(|path| InputFile { path, content: "\n".into() }));
        calls.push("sample", sample::operation(&context.capabilities, input.clone().unwrap_or_default()), NO_DENIALS);
        (self.sample, self.sample_input) = (Some(calls.part), input);
    }

    pub fn add_run(&mut self, run: &RunSpec) {
        let (ours, theirs) = (&mut self.call.request, run.request.clone());
        ours.files.extend(theirs.files);
        ours.args.extend(theirs.args);
        ours.dependencies.extend(theirs.dependencies);
        ours.extra.extend(theirs.extra);
        (ours.timeout_ms, ours.network) = (theirs.timeout_ms.or(ours.timeout_ms), theirs.network.or(ours.network));
        ours.timeout_ms = ours.timeout_ms.filter(|_| !run.omits_timeout);
        if run.keeps_policy_timeout {
            self.call.policy.timeout_ms = self.policy_timeout_ms;
        }
        if self.parts.is_empty() {
            self.call.id.clone_from(&run.id);
        }
        if let Some(session) = &run.session {
            (self.call.session, self.session) = (Some(session.name.clone()), Some(session.clone()));
        }
        self.is_cancelled_at_once |= run.is_cancelled_at_once;
        self.call.secrets.extend(run.secrets.iter().cloned());
        self.call.capability = self.call.capability.take().or(run.capability.clone());
        self.bindings.stream = run.receipt_stream.unwrap_or(self.bindings.stream);
        self.pause = self.pause.or(run.pause.map(|index| (run.calls.part.proof, index)));
        self.parts.push(run.calls.part.clone());
        self.late_parts.extend((!run.late_calls.part.calls.is_empty()).then(|| run.late_calls.part.clone()));
        // What a hostile request gets is for its own drill to judge.
        if run.twin.is_some() && self.sample.take().is_some() {
            self.call.request.files.retain(|file| Some(&file.path) != self.sample_input.as_ref());
        }
    }

    /// Has the guest pause after the drills' calls, unless one of them pauses.
    pub fn add_pause(&mut self) {
        if self.pause.is_none() {
            self.pause = Some((self.pause_calls.part.proof, self.pause_calls.push_pause("asleep".into(), self.ending)));
        }
    }

    pub fn set_pause_length(&mut self, length: std::time::Duration) {
        (self.timing.pause, self.timing.unseen_wait) = (length, length / 2);
        self.bindings.pause_ms = length.as_millis() as u64;
    }

    pub fn all_parts(&self) -> Vec<&Part> {
        let [pause, exit] =
            [&self.pause_calls.part, &self.exit_calls.part].map(|part| (!part.calls.is_empty()).then_some(part));
        self.sample.iter().chain(&self.parts).chain(pause).chain(&self.late_parts).chain(exit).collect()
    }

    /// One drill's calls in it, with those that the harness added, in order.
    pub fn calls_of<'a>(&'a self, run: &'a RunSpec) -> Vec<&'a Calls> {
        let rest = [&self.pause_calls, &run.late_calls, &self.exit_calls]
            .into_iter()
            .filter(|calls| !calls.part.calls.is_empty());
        [&run.calls].into_iter().chain(rest).collect()
    }

    pub fn render(&self, parts: &[&Part]) -> String {
        render(self.call.request.language, parts, &self.bindings)
    }
}
