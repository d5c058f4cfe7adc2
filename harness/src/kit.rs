//! What a step is armed with: it stages decoys, adds to the request and the program, and posts witnesses.

use std::{cell::RefCell, ffi::OsString, io, rc::Rc};

use drills::{
    Ending,
    program::{GuestCall, Part, Proof},
};
use fixtures::{journal::Entry, launcher::Inheritance, listener::Listener};
use futures_util::future::LocalBoxFuture;
use model::{contract::Call, terms::Language};

use crate::{
    scene::{Live, Log, Scene},
    stage::Stage,
    steps::Props,
    timing::Timing,
};

/// The errors that show the sandbox refusing a call. Any other proves nothing.
pub type Denials = &'static [&'static str];
pub const NO_DENIALS: Denials = &[];
pub const PATH_DENIALS: Denials = &["ENOENT", "EACCES", "EPERM", "EROFS", "ENOTDIR", "EXDEV", "ENXIO"];
pub const SOCKET_DENIALS: Denials = &[
    "ECONNREFUSED",
    "ENETUNREACH",
    "EHOSTUNREACH",
    "EADDRNOTAVAIL",
    "EAFNOSUPPORT",
    "ETIMEDOUT",
    "ENOENT",
    "EACCES",
    "EPERM",
    "EROFS",
    "ENOTDIR",
    "ENXIO",
];

/// A call in a part, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct CallRef(pub usize);

/// How to read the guest's report of one call.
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

pub type Hook<T> = Box<dyn FnOnce(T) -> LocalBoxFuture<'static, ()>>;

/// One drill's share of one run.
pub struct ArmedPart {
    pub part: Part,
    pub expectations: Vec<Expectation>,
    pub after: Vec<Hook<Scene>>,
}

impl ArmedPart {
    pub fn new(label: String, scratch: String) -> Self {
        let part = Part { label, proof: Proof::fresh(), scratch, calls: Vec::new(), custom: Vec::new() };
        Self { part, expectations: Vec::new(), after: Vec::new() }
    }

    pub fn push(&mut self, step: &str, call: GuestCall, denials: Denials) -> CallRef {
        self.part.calls.push(call);
        self.expectations.push(Expectation { step: step.into(), denials, stop: Stop::Never });
        CallRef(self.part.calls.len())
    }
}

/// One launch, as all its drills build it up.
pub struct Script {
    pub call: Call,
    pub ending: Ending,
    pub timing: Timing,
    /// The stream that carries receipts. A step that floods it picks the other.
    pub receipt_stream: u64,
    /// The backend may turn the request down, if it accepts a harmless twin.
    pub refusable: bool,
    /// The call at which the guest pauses, and goes by that call's marker.
    pub pause: Option<(Proof, usize)>,
    /// Whether the host looks for that name, rather than going by the clock.
    pub seeks_guest: bool,
    pub during: Vec<Hook<Rc<Live>>>,
}

impl Script {
    /// Has `part` pause, in the given manner.
    pub fn pause_in(&mut self, part: &mut ArmedPart, manner: &str, stage: &Stage) -> io::Result<()> {
        let call = GuestCall::new("pause").number(self.timing.pause.as_millis() as u64).text(manner);
        let CallRef(index) = part.push("pause", call, NO_DENIALS);
        if self.ending.is_imposed() {
            part.expectations[index - 1].stop = Stop::Imposed;
        }
        self.pause = Some((part.part.proof, index));
        let marker = part.part.proof.marker(index);
        [stumbled(&marker), marker].into_iter().try_for_each(|name| stage.journal.record(Entry::Marked(name)))
    }
}

/// The name of a paused guest, one of whose steps did not succeed.
pub fn stumbled(marker: &str) -> String {
    format!("{marker}x")
}

/// How a fresh backend is started.
#[derive(Default)]
pub struct Outfit {
    pub inheritance: Inheritance,
    pub terminal: Option<Rc<Listener>>,
    /// Replaces `PATH`. Failing to start is then a refusal.
    pub path: Option<OsString>,
}

pub struct Kit<'a> {
    pub stage: &'a Rc<Stage>,
    pub step: String,
    pub props: &'a mut Props,
    pub log: &'a Log,
    pub script: &'a mut Script,
    pub outfit: &'a mut Outfit,
    pub armed: &'a mut ArmedPart,
}

impl Kit<'_> {
    pub fn language(&self) -> Language {
        self.script.call.request.language
    }

    pub fn call(&mut self, call: GuestCall, denials: Denials) -> CallRef {
        self.armed.push(&self.step, call, denials)
    }

    pub fn may_stop(&mut self, CallRef(index): CallRef, stop: Stop) {
        self.armed.expectations[index - 1].stop = stop;
    }

    /// What the guest sends, writes or goes by during that call.
    pub fn marker(&self, CallRef(index): CallRef) -> String {
        self.armed.part.proof.marker(index)
    }

    /// Posts a witness that looks once the drill's runs have ended.
    pub fn after(&mut self, look: impl AsyncFnOnce(Scene) + 'static) {
        self.armed.after.push(Box::new(move |scene| Box::pin(async move { look(scene).await })));
    }

    /// Posts a witness that looks while the guest is paused, and again afterwards with what it saw then, if anything.
    pub fn during_and_after<T: 'static>(
        &mut self,
        first: impl AsyncFnOnce(Rc<Live>) -> Option<T> + 'static,
        second: impl AsyncFnOnce(Scene, Option<T>) + 'static,
    ) {
        let seen = Rc::new(RefCell::new(None));
        let kept = Rc::clone(&seen);
        self.script.during.push(Box::new(move |live| Box::pin(async move { _ = kept.replace(first(live).await) })));
        self.after(async move |scene| second(scene, seen.take()).await);
    }
}
