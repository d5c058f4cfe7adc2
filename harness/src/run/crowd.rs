//! Many launches at once: they meet every worker of a pool, and fill a backend to its capacity.
//!
//! Drills that nothing times take places in the crowd. Launches with no drill fill the rest.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use drills::{
    Ending,
    guest::{program::Part, receipt::Receipts},
    sample::{LAUNCHES, crowd_size},
};
use futures_util::{StreamExt, future::join_all, stream};
use model::terms::Language;
use tokio::sync::{Semaphore, oneshot, watch};

use super::{
    context::Context,
    launch::{RunRecord, Running, launch},
    program::Program,
};

/// How long a guest waits for the others where the host cannot let it go on.
const FIXED_PAUSE: Duration = Duration::from_millis(300);
/// Multiplies the short waits of a launch among so many.
pub const PATIENCE: u32 = 2;

/// What all the launches returned.
#[derive(Default)]
pub struct CrowdReplies {
    pub receipts: Receipts,
    pub text: String,
    /// How many reported to the end of the repeated parts.
    pub answered: u64,
}

/// What every launch of a crowd does first, and the tokens that may come back with it.
#[derive(Default)]
pub struct Repeats {
    pub parts: Vec<Part>,
    pub tokens: Vec<String>,
}

pub struct Crowd<'a> {
    context: &'a Context,
    language: Language,
    repeats: Repeats,
    pub size: usize,
    at_once: usize,
    seats: Semaphore,
    /// Each place holds a receiver until its launch has ended.
    places: watch::Sender<()>,
    /// Closes when the latest place has begun its launch.
    last_place: Cell<Option<oneshot::Receiver<()>>>,
    arrived: Cell<usize>,
    last_arrival: Cell<Instant>,
    is_open: Cell<bool>,
    replies: RefCell<CrowdReplies>,
}

/// One launch's place in a crowd. Launches begin in the order of their places.
pub struct Place<'c, 'a> {
    crowd: &'c Crowd<'a>,
    taken: watch::Receiver<()>,
    turn: Turn,
}

struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    /// Dropping it lets the next launch begin.
    _next: oneshot::Sender<()>,
}

impl Turn {
    async fn wait(mut self) {
        if let Some(previous) = self.previous.take() {
            let _ = previous.await;
        }
    }
}

impl<'a> Crowd<'a> {
    pub fn new(context: &'a Context, language: Language, repeats: Repeats) -> Self {
        let size = crowd_size(&context.capabilities);
        let at_once = context.target.concurrency.unwrap_or(LAUNCHES).min(LAUNCHES);
        let (places, last_place, arrived, is_open, replies) = Default::default();
        let (seats, last_arrival) = (Semaphore::new(at_once), Cell::new(Instant::now()));
        Self {
            context,
            language,
            repeats,
            size,
            at_once,
            seats,
            places,
            last_place,
            arrived,
            last_arrival,
            is_open,
            replies,
        }
    }

    pub fn place(&self) -> Place<'_, 'a> {
        let (_next, begun) = oneshot::channel();
        let turn = Turn { previous: self.last_place.replace(Some(begun)), _next };
        Place { crowd: self, taken: self.places.subscribe(), turn }
    }

    /// Launches with no drill in each of these places.
    pub async fn fill(&self, places: Vec<Place<'_, 'a>>) {
        let fill = async |Place { taken, turn, .. }: Place| {
            turn.wait().await;
            self.launch_filler().await;
            drop(taken);
        };
        join_all(places.into_iter().map(fill)).await;
    }

    /// Makes up, a few at a time, for the launches that a full backend turned away.
    pub async fn finish(self) -> CrowdReplies {
        self.is_open.set(true);
        let mut spare = self.size;
        loop {
            let unanswered = self.size.saturating_sub(self.replies.borrow().answered as usize);
            let samples = self.context.is_sampling.then(|| self.context.samples.borrow().count());
            let count = unanswered.max(samples.map_or(0, |count| LAUNCHES.saturating_sub(count))).min(spare);
            if count == 0 {
                return self.replies.take();
            }
            spare -= count;
            stream::iter(0..count).for_each_concurrent(2, |_| self.launch_filler()).await;
        }
    }

    async fn launch_filler(&self) {
        if self.context.halted().is_none() {
            let program = Program::new(self.context, "one of many at once", self.language, Ending::Exit, PATIENCE);
            self.launch(program, true, async |_| {}).await.0.release(self.context).await;
        }
    }

    /// The guest makes the repeated calls and waits for the others. Its own calls come before both, or after. Also
    /// returns whether it reported on the repeated calls.
    async fn launch(
        &self,
        mut program: Program,
        works_first: bool,
        at_pause: impl AsyncFnOnce(Running),
    ) -> (RunRecord, bool) {
        let (context, _seat) = (self.context, self.seats.acquire().await);
        let backend = context.backend.as_ref().expect("a session with no backend runs no drill");
        if !works_first {
            program.late_parts.splice(..0, program.parts.drain(..));
        }
        program.parts.extend_from_slice(&self.repeats.parts);
        program.tokens.extend_from_slice(&self.repeats.tokens);
        program.timing.deadline += context.launch_time * LAUNCHES as u32;
        if !self.is_open.get() {
            program.add_pause();
        }
        if !context.resumes_guests {
            program.set_pause_length(FIXED_PAUSE);
        }
        let last = self.repeats.parts.last().or(program.sample.as_ref());
        let last = last.map(|part| (part.proof.value(), part.calls.len()));
        let at_pause = async |running: Running<'_>| {
            tokio::join!(at_pause(running), self.wait_for_others());
        };
        let record = launch(context, backend, program, at_pause).await;
        let is_answered =
            last.and_then(|(proof, index)| record.receipts.get(proof, index)).is_some_and(|it| it.finished);
        let mut replies = self.replies.borrow_mut();
        replies.answered += u64::from(is_answered);
        replies.receipts.absorb(&record.receipts);
        replies.text += &record.text;
        (record, is_answered)
    }

    /// A backend that queues its runs starts no more until one ends, so the wait ends when arrivals stop.
    async fn wait_for_others(&self) {
        let quiet = self.context.launch_time * 4 + Duration::from_millis(250);
        self.arrived.update(|count| count + 1);
        self.last_arrival.set(Instant::now());
        while !self.is_open.get() && self.arrived.get() < self.at_once && self.last_arrival.get().elapsed() < quiet {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.is_open.set(true);
    }
}

impl Place<'_, '_> {
    /// Returns once the whole crowd has ended, so that no probe or later launch meets a backend that is overloaded.
    pub async fn launch(self, program: Program, works_first: bool, at_pause: impl AsyncFnOnce(Running)) -> RunRecord {
        let Self { crowd, taken, turn } = self;
        turn.wait().await;
        let (record, is_answered) = crowd.launch(program, works_first, at_pause).await;
        // A request that was refused must not leave the backend short of its capacity.
        if !is_answered && !crowd.is_open.get() {
            crowd.launch_filler().await;
        }
        drop(taken);
        crowd.places.closed().await;
        record
    }
}
