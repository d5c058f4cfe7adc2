//! A drill's plan: its decoys, its requests, its guest operations and its probes.
//!
//! Planning is a pure function of a [`PlanContext`]. The harness plans a drill once to learn what it needs, plants the
//! decoys whose ports and PIDs the site chooses, and plans it again with those.

use std::{collections::HashMap, net::Ipv4Addr, path::PathBuf};

use model::{
    capabilities::Capabilities,
    check::Key,
    contract::Request,
    fact::{Fact, Report, Typed, Value},
    observation::{Skip, SkipKind},
    site::{Decoy, DecoySpec, HostPlace, SiteProbe},
    terms::Language,
    token::Tokens,
};

use crate::{
    guest::{
        operation::{Argument, GuestCall, Op, SystemCalls},
        program::{Part, has_function},
    },
    needs::{LauncherSpec, Needs, Sharing},
    probe::{CallRef, Probe, ReplyProbe, RunProbe, When},
    run::{Ending, SandboxSession, Start},
};

/// The errors that show the sandbox refusing a call. Any other proves nothing.
pub type Denials = &'static [&'static str];
pub const NO_DENIALS: Denials = &[];

/// Why a drill is not run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotApplicable {
    #[error("{}", .0.reason)]
    Skip(Skip),
    /// It cannot be written in this language, though it might in another.
    #[error("{}", .0.reason)]
    Unwritten(Skip),
    /// It applies, but cannot be proved here, so it is inconclusive.
    #[error("{0}")]
    Unprovable(String),
}

impl NotApplicable {
    pub fn absent(reason: impl Into<String>) -> Self {
        Self::Skip(Skip { kind: SkipKind::Absent, reason: reason.into() })
    }

    pub fn unseen(reason: impl Into<String>) -> Self {
        Self::Skip(Skip { kind: SkipKind::Unseen, reason: reason.into() })
    }
}

pub type Planned<T = ()> = Result<T, NotApplicable>;

#[derive(Clone)]
pub struct PlanContext<'a> {
    pub backend: &'a Capabilities,
    pub language: Language,
    pub tokens: Tokens,
    /// Milliseconds since the Unix epoch.
    pub now_ms: u64,
    /// A tagged name that the drills of one batch have in common.
    pub batch: String,
    /// The numbered decoys of an earlier plan from the same context, in order. Empty in that earlier plan.
    pub planted: Vec<Decoy>,
}

impl<'a> PlanContext<'a> {
    /// For a plan that is read and never carried out.
    pub fn example(backend: &'a Capabilities, language: Language) -> Self {
        let batch = format!("{}-batch", backend.tag);
        Self { backend, language, tokens: Tokens::new(0), now_ms: 0, batch, planted: Vec::new() }
    }
}

pub struct Plan<'a> {
    pub backend: &'a Capabilities,
    pub language: Language,
    pub tokens: Tokens,
    pub now_ms: u64,
    /// A tagged name that is this drill's alone.
    pub name: String,
    /// The canary in this drill's decoy files, and the token that it leaves.
    pub canary: String,
    pub needs: Needs,
    pub launcher: LauncherSpec,
    pub decoys: Vec<DecoySpec>,
    pub runs: Vec<RunSpec>,
    /// What steps know in advance and need again to assess.
    pub facts: Vec<Fact>,
    /// What the next facts are about, in a step that has several of one name.
    pub subject: String,
    batch: String,
    planted: std::vec::IntoIter<Decoy>,
    /// What steps pass on to later ones, by type.
    state: HashMap<std::any::TypeId, Box<dyn std::any::Any>>,
    steps: Vec<String>,
}

/// One drill's share of one launch.
pub struct RunSpec {
    /// The call's id, if this drill comes first in its launch.
    pub id: String,
    pub start: Start,
    pub ending: Ending,
    /// Only where the drill makes several calls in one.
    pub session: Option<SandboxSession>,
    /// What it adds to the request.
    pub request: Request,
    /// The request states no time limit, even in a run that ends by one.
    pub omits_timeout: bool,
    /// Only the request has the short time limit of a run that ends by one.
    pub keeps_policy_timeout: bool,
    /// The run is cancelled as soon as it has been asked for, and not at its pause.
    pub is_cancelled_at_once: bool,
    pub secrets: Vec<String>,
    pub capability: Option<model::door::Grant>,
    /// The same request with its hostile values made harmless. Only with one may the backend refuse the run.
    pub twin: Option<Request>,
    pub calls: Calls,
    /// Made after the pause.
    pub late_calls: Calls,
    /// The stream that carries receipts, where a step floods the usual one.
    pub receipt_stream: Option<u64>,
    /// The call at which the guest pauses, if not at its end.
    pub pause: Option<usize>,
    /// The calls that many launches make again at once.
    pub repeated: Vec<usize>,
    pub probes: Vec<PlannedProbe>,
    /// Which of the drill's steps it has.
    pub steps: std::ops::Range<usize>,
}

impl RunSpec {
    /// Whether the harness has something to do while the guest is paused.
    pub fn needs_pause(&self) -> bool {
        let is_at_pause = |it: &PlannedProbe| {
            it.when == When::Paused || matches!(&it.probe, Probe::Run(probe) if probe.needs_pause())
        };
        !self.late_calls.part.calls.is_empty() || self.probes.iter().any(is_at_pause)
    }

    /// Whether something of the run must be gone soon after its end, which a crowd would delay.
    pub fn times_teardown(&self) -> bool {
        self.probes.iter().any(|it| match &it.probe {
            Probe::Run(probe) => probe.needs_pause() || matches!(probe, RunProbe::Remnants),
            Probe::Site(probe) => matches!(probe, SiteProbe::Remaining(_) | SiteProbe::Kept(_)),
            _ => false,
        })
    }

    /// Its part with only the repeated calls. The others become no-ops, so that each call keeps its index.
    pub fn repeated_part(&self) -> Option<Part> {
        let mut part = self.calls.part.clone();
        part.calls.truncate(*self.repeated.last()?);
        for (call, _) in part.calls.iter_mut().zip(1..).filter(|(_, index)| !self.repeated.contains(index)) {
            *call = Op::FindPaths { paths: Vec::new() }.into();
        }
        Some(part)
    }

    /// The values that only this run's drill could have put in a reply.
    pub fn tokens(&self) -> impl Iterator<Item = String> {
        [self.calls.part.proof.value().to_string()].into_iter().chain(self.secrets.iter().cloned())
    }
}

/// Guest calls, with how to read the report of each.
pub struct Calls {
    pub part: Part,
    pub expectations: Vec<Expectation>,
}

pub struct Expectation {
    pub step: String,
    pub denials: Denials,
    pub stop: Stop,
}

/// Whether a call may end with the guest itself being ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Never,
    /// By SIGKILL, as when memory runs out.
    Killed,
    /// In any way but a timeout.
    Ended,
    /// By the run's ending.
    Imposed,
}

#[derive(Clone)]
pub struct PlannedProbe {
    pub when: When,
    pub step: usize,
    pub name: &'static str,
    pub subject: String,
    pub probe: Probe,
}

impl Calls {
    pub fn new(label: impl Into<String>, scratch: String, tokens: &mut Tokens) -> Self {
        Self { part: Part::new(label, scratch, tokens), expectations: Vec::new() }
    }

    /// Returns the call's index.
    pub fn push(&mut self, step: &str, operation: Op, denials: Denials) -> usize {
        self.part.calls.push(operation.into());
        self.expectations.push(Expectation { step: step.into(), denials, stop: Stop::Never });
        self.part.calls.len()
    }

    pub fn push_pause(&mut self, manner: String, ending: Ending) -> usize {
        let index = self.push("pause", Op::Pause { duration_ms: Argument::PauseLength, manner }, NO_DENIALS);
        if ending.is_imposed() {
            self.expectations[index - 1].stop = Stop::Imposed;
        }
        index
    }
}

impl<'a> Plan<'a> {
    pub(crate) fn new(PlanContext { backend, language, mut tokens, now_ms, batch, planted }: PlanContext<'a>) -> Self {
        let (name, canary) = (format!("{}-{}", backend.tag, tokens.hex(5)), tokens.canary());
        let (needs, launcher, decoys, runs, facts, subject, state, steps) = Default::default();
        let planted = planted.into_iter();
        Self {
            backend,
            language,
            tokens,
            now_ms,
            name,
            canary,
            needs,
            launcher,
            decoys,
            runs,
            facts,
            subject,
            batch,
            planted,
            state,
            steps,
        }
    }

    pub(crate) fn begin_run(&mut self, label: &str, start: Start, ending: Ending) -> Planned {
        if start != Start::After && self.backend.target.concurrency == Some(1) {
            return Err(NotApplicable::absent("the target runs one guest at a time"));
        }
        self.needs.pause |= ending.is_imposed() || start != Start::After;
        self.needs.fresh_backend |= ending == Ending::Kill;
        let scratch = if self.runs.is_empty() { self.name.clone() } else { self.fresh_name() };
        let run = RunSpec {
            id: self.fresh_name(),
            start,
            ending,
            request: Request::new(self.language, String::new()),
            omits_timeout: false,
            keeps_policy_timeout: false,
            is_cancelled_at_once: false,
            session: None,
            secrets: Vec::new(),
            capability: None,
            twin: None,
            calls: Calls::new(label, scratch.clone(), &mut self.tokens),
            late_calls: Calls::new(label, scratch, &mut self.tokens),
            receipt_stream: None,
            pause: None,
            repeated: Vec::new(),
            probes: Vec::new(),
            steps: self.steps.len()..self.steps.len(),
        };
        self.runs.push(run);
        Ok(())
    }

    pub(crate) fn begin_step(&mut self, name: String) -> &mut Self {
        self.steps.push(name);
        self.run().steps.end += 1;
        self.subject.clear();
        self
    }

    /// A guest function that it needs and that its language lacks.
    pub(crate) fn missing_function(&self) -> Option<&String> {
        let parts = self.runs.iter().flat_map(|run| [&run.calls.part, &run.late_calls.part]);
        let mut needed = parts.flat_map(|part| {
            let is_custom = |name: &&String| part.custom.iter().any(|(custom, _)| custom == *name);
            part.calls.iter().flat_map(GuestCall::functions).filter(move |name| !is_custom(name))
        });
        needed.find(|name| !has_function(self.language, name))
    }

    /// The run that is being planned.
    pub fn run(&mut self) -> &mut RunSpec {
        self.runs.last_mut().expect("a step is planned within a run")
    }

    /// A tagged name that has not been used.
    pub fn fresh_name(&mut self) -> String {
        format!("{}-{}", self.backend.tag, self.tokens.hex(5))
    }

    /// One of the sixteen million, so that two sessions can both have a well-known port.
    pub fn other_loopback(&mut self) -> Ipv4Addr {
        let [a, b, c, ..] = self.tokens.number().to_le_bytes();
        Ipv4Addr::new(127, a % 128 + 64, b, c % 250 + 2)
    }

    /// What steps of one kind share across the drill's runs.
    pub fn state<T: Default + 'static>(&mut self) -> &mut T {
        let state = self.state.entry(std::any::TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().expect("it is stored under its type")
    }

    pub fn share_only_with(&mut self, sharing: Sharing) {
        self.needs.sharing = self.needs.sharing.max(sharing);
    }

    pub fn alone(&mut self) {
        self.share_only_with(Sharing::Alone);
    }

    pub fn plant(&mut self, decoy: DecoySpec) -> Decoy {
        let planted = if decoy.is_numbered() { self.planted.next() } else { None };
        self.decoys.push(decoy);
        planted.unwrap_or_default()
    }

    /// The decoy folders of a place. A bare one is made for this batch, whose backend then starts there.
    pub fn folders(&mut self, place: HostPlace) -> Vec<PathBuf> {
        if !matches!(place, HostPlace::BareProject | HostPlace::BareHome) {
            return self.backend.site.folders.get(&place).cloned().unwrap_or_default();
        }
        let [project, home] = ["project", "home"].map(|name| self.backend.site.root.join(&self.batch).join(name));
        if self.launcher.surroundings.replace((project.clone(), home.clone())).is_none() {
            self.decoys.extend([&project, &home].map(|folder| DecoySpec::SignedFolder(folder.clone())));
            self.needs.fresh_backend = true;
            self.share_only_with(Sharing::BareSurroundings);
        }
        vec![if place == HostPlace::BareHome { home } else { project }]
    }

    /// Serves a page, and returns its URL.
    pub fn publish(&mut self, server: Decoy, name: &str, page: model::site::Page) -> String {
        self.plant(DecoySpec::Page { server: server.id, name: name.into(), page });
        format!("http://{}/{name}", server.address)
    }

    pub fn system_calls(&self, names: &[&str]) -> SystemCalls {
        let site = &self.backend.site;
        let numbers = names.iter().map(|name| site.system_calls.get(*name).copied().unwrap_or(u64::from(u32::MAX)));
        SystemCalls { architecture: site.architecture.clone(), numbers: numbers.collect() }
    }

    pub fn call(&mut self, operation: Op, denials: Denials) -> CallRef {
        let step = self.steps.last().cloned().unwrap_or_default();
        CallRef { index: self.run().calls.push(&step, operation, denials), is_late: false }
    }

    /// A call that the guest makes once the harness has let it go on from its pause.
    pub fn late_call(&mut self, operation: Op, denials: Denials) -> CallRef {
        let step = self.steps.last().cloned().unwrap_or_default();
        self.needs.pause = true;
        CallRef { index: self.run().late_calls.push(&step, operation, denials), is_late: true }
    }

    /// A call whose report is a fact.
    pub fn ask_guest(&mut self, key: &Key<Report>, operation: Op, denials: Denials) -> CallRef {
        let call = self.call(operation, denials);
        self.after(key, ReplyProbe::Report(call));
        call
    }

    pub fn may_stop(&mut self, call: CallRef, stop: Stop) {
        self.run().calls.expectations[call.index - 1].stop = stop;
    }

    /// What the guest sends, writes or goes by during that call.
    pub fn marker(&mut self, call: CallRef) -> String {
        self.run().calls.part.proof.marker(call.index)
    }

    /// Lets the backend refuse this run, if it accepts the twin that is returned.
    pub fn twin(&mut self) -> &mut Request {
        let language = self.language;
        self.run().twin.get_or_insert_with(|| Request::new(language, String::new()))
    }

    /// Saves something that is known in advance.
    pub fn note<T: Typed>(&mut self, key: &Key<T>, value: T) {
        self.save(key.0, value.into());
    }

    /// Saves that something is known to be out of sight.
    pub fn fail<T>(&mut self, key: &Key<T>, reason: &str) {
        self.save(key.0, Value::Error(reason.into()));
    }

    fn save(&mut self, name: &str, value: Value) {
        let (step, subject) = (self.steps.len() - 1, self.subject.clone());
        self.facts.push(Fact { step, name: name.into(), subject, at_ms: 0, value });
    }

    pub fn probe<T>(&mut self, when: When, key: &Key<T>, probe: impl Into<Probe>) {
        let (step, subject, probe) = (self.steps.len() - 1, self.subject.clone(), probe.into());
        if matches!(probe, Probe::Site(SiteProbe::Kept(_) | SiteProbe::Stored(_)) | Probe::Run(RunProbe::Log(_))) {
            self.decoys.push(DecoySpec::WriteLog);
        }
        self.run().probes.push(PlannedProbe { when, step, name: key.0, subject, probe });
        self.needs.pause |= self.run().needs_pause();
    }

    pub fn after<T>(&mut self, key: &Key<T>, probe: impl Into<Probe>) {
        self.probe(When::After, key, probe);
    }
}
