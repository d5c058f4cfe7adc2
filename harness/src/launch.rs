//! Plays one run: starts it, meets the guest at its pause, imposes its ending, and records what came back.

use std::{
    cell::Cell,
    future::pending,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use drills::{
    Ending, Start,
    receipt::{Receipts, Report},
};
use fixtures::processes::ProcessId;
use futures_util::future::join_all;
use model::contract::{ExecutionResult, Status};
use nix::sys::signal::Signal;
use serde_json::Value;
use targets::backend::{Answer, Backend, Breakdown, Container, Order};
use tokio::{
    sync::{Mutex, watch},
    time::sleep,
};

use crate::{
    kit::{Script, stumbled},
    scene::Live,
    stage::Stage,
    timing::{OVERRUN_GRACE, Timing},
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Starting,
    Paused,
    Ended,
}

/// A run's place among the runs of its drill.
pub struct Cues<'a> {
    pub start: Start,
    pub own: &'a watch::Sender<Phase>,
    pub previous: Option<&'a watch::Sender<Phase>>,
    pub next: Option<(Start, &'a watch::Sender<Phase>)>,
}

/// What the harness did and saw at the guest's pause.
#[derive(Clone, Copy, Default)]
pub struct Meeting {
    pub began: Option<Instant>,
    /// The host saw the guest paused, with every earlier step having succeeded.
    pub saw_success: bool,
    pub saw_guest: bool,
    /// When the witnesses, and any overlapping run, were done.
    pub ended: Option<Instant>,
    pub guest_stayed: bool,
    pub signalled: bool,
    /// The harness went on to cancel the run or kill its executor.
    pub ordered: bool,
}

/// What the engine says of a run, or why it could not.
pub type Containers = Result<Vec<Container>, String>;

pub struct RunRecord {
    pub backend: Arc<dyn Backend>,
    pub call_id: String,
    pub answer: Answer,
    /// Every string in the reply, a line each.
    pub text: String,
    pub receipts: Receipts,
    pub started: Instant,
    pub ended: Instant,
    pub ending: Ending,
    pub timing: Timing,
    pub meeting: Meeting,
    /// What the guest said of its pause.
    pub pause: Option<Report>,
    containers: Mutex<Option<(Instant, Containers)>>,
}

impl RunRecord {
    pub fn result(&self) -> Option<&ExecutionResult> {
        self.answer.reply.result.as_ref()
    }

    pub fn status(&self) -> Option<Status> {
        self.result().map(|result| result.status)
    }

    /// Whether the guest was paused for the whole of the meeting.
    pub fn stayed_paused(&self) -> bool {
        let Meeting { began: Some(began), ended: Some(ended), .. } = self.meeting else { return false };
        // Unseen, a pause of known length must cover the part of the run that is further than that from both ends.
        let covered = self.ended <= began + self.timing.pause && ended <= self.started + self.timing.pause;
        if self.meeting.saw_guest { self.meeting.guest_stayed } else { covered && self.status() == Some(Status::Ok) }
    }

    /// The run's containers now. Witnesses that ask together share one call to the engine.
    pub async fn containers(&self) -> Option<Containers> {
        let engine = self.backend.engine()?;
        let mut last = self.containers.lock().await;
        if last.as_ref().is_none_or(|(answered, _)| answered.elapsed() > Duration::from_millis(100)) {
            let containers = engine.containers(&self.call_id).await.map_err(|error| error.to_string());
            *last = Some((Instant::now(), containers));
        }
        last.as_ref().map(|(_, containers)| containers.clone())
    }
}

pub async fn launch(
    stage: &Rc<Stage>,
    backend: &Arc<dyn Backend>,
    mut script: Script,
    proofs: &[u64],
    cues: Cues<'_>,
) -> RunRecord {
    reach(cues.previous, if cues.start == Start::After { Phase::Ended } else { Phase::Paused }).await;
    let (orders, received) = watch::channel(Order::Continue);
    let (meeting, silent, witnesses) =
        (Cell::new(Meeting::default()), Cell::new(false), std::mem::take(&mut script.during));
    let director = Director { stage, backend, script: &script, cues: &cues, orders: &orders, meeting: &meeting };
    let direct = async {
        tokio::select! {
            () = director.direct(witnesses) => {}
            () = sleep(script.timing.deadline) => silent.set(true),
            () = stage.interrupted() => {}
        }
        orders.send_replace(Order::Abandon);
        pending().await
    };
    let started = Instant::now();
    stage.launches.set(stage.launches.get() + 1);
    let mut answer = tokio::select! {
        biased;
        answer = backend.execute(&script.call, received) => answer,
        answer = direct => answer,
    };
    let ended = Instant::now();
    cues.own.send_replace(Phase::Ended);

    if *stage.interruption.borrow() && matches!(answer.broken, Some(Breakdown::Abandoned { .. })) {
        answer.broken = Some(Breakdown::Interrupted);
    }
    let streams = answer.reply.result.iter().flat_map(|result| [result.stdout.as_str(), result.stderr.as_str()]);
    let receipts = Receipts::read(streams, proofs);
    // A guest that was slow but was heard from is no sign of a dead backend.
    stage.count_silence(silent.get() && receipts.is_empty());
    let pause = script.pause.and_then(|(proof, index)| receipts.get(proof.value(), index)).cloned();
    RunRecord {
        pause,
        backend: Arc::clone(backend),
        text: strings_of(&answer.reply),
        call_id: script.call.id,
        ending: script.ending,
        timing: script.timing,
        meeting: meeting.get(),
        containers: Mutex::default(),
        answer,
        receipts,
        started,
        ended,
    }
}

async fn reach(run: Option<&watch::Sender<Phase>>, phase: Phase) {
    if let Some(run) = run {
        let _ = run.subscribe().wait_for(|now| *now >= phase).await;
    }
}

struct Director<'a> {
    stage: &'a Rc<Stage>,
    backend: &'a Arc<dyn Backend>,
    script: &'a Script,
    cues: &'a Cues<'a>,
    orders: &'a watch::Sender<Order>,
    meeting: &'a Cell<Meeting>,
}

impl Director<'_> {
    /// Returns when the answer is overdue.
    async fn direct(&self, witnesses: Vec<crate::kit::Hook<Rc<Live>>>) {
        let Some((proof, index)) = self.script.pause else { return pending().await };
        let marker = &proof.marker(index);
        let live = Rc::new(self.find_guest(marker).await);
        let (began, guest) = (Instant::now(), live.guest);
        let saw_success = live.scan.named(marker).is_some();
        self.note(|meeting| {
            (meeting.began, meeting.saw_guest, meeting.saw_success) = (Some(began), guest.is_some(), saw_success)
        });
        join_all(witnesses.into_iter().map(|look| look(Rc::clone(&live)))).await;
        self.cues.own.send_replace(Phase::Paused);
        match self.cues.next {
            Some((Start::During, next)) => reach(Some(next), Phase::Ended).await,
            Some((Start::Outlasting, next)) => reach(Some(next), Phase::Paused).await,
            _ => {}
        }
        reach(self.cues.previous.filter(|_| self.cues.start == Start::Outlasting), Phase::Ended).await;
        self.note(|meeting| {
            (meeting.ended, meeting.guest_stayed) = (Some(Instant::now()), guest.is_some_and(ProcessId::is_alive))
        });
        let Timing { limit, slack, .. } = self.script.timing;
        let order = match self.script.ending {
            Ending::Exit | Ending::Failure => {
                let signalled = guest.is_some_and(|guest| guest.signal(Signal::SIGURG));
                self.note(|meeting| meeting.signalled = signalled);
                return pending().await;
            }
            Ending::Timeout if guest.is_none() => return pending().await,
            Ending::Timeout => {
                return tokio::time::sleep_until((began + limit + OVERRUN_GRACE + slack * 9 / 8).into()).await;
            }
            Ending::Cancel => Order::Cancel,
            Ending::Kill => Order::KillExecutor,
        };
        self.note(|meeting| meeting.ordered = true);
        self.orders.send_replace(order);
        sleep(slack).await;
    }

    async fn find_guest(&self, marker: &str) -> Live {
        let (began, sees_guest) = (Instant::now(), self.script.seeks_guest);
        // Such a guest would otherwise wait out its whole pause if it never showed itself.
        let waits_for_orders = matches!(self.script.ending, Ending::Cancel | Ending::Kill);
        if !sees_guest {
            sleep(self.script.timing.blind_wait).await;
        }
        loop {
            let scan = self.stage.lookout.next().await;
            let guest = scan.named(marker).or_else(|| scan.named(&stumbled(marker)));
            if guest.is_some()
                || !sees_guest
                || (waits_for_orders && began.elapsed() > self.script.timing.blind_wait * 5)
            {
                let (stage, backend, call_id) =
                    (Rc::clone(self.stage), Arc::clone(self.backend), self.script.call.id.clone());
                return Live { stage, backend, call_id, guest, scan, containers: Default::default() };
            }
        }
    }

    fn note(&self, change: impl FnOnce(&mut Meeting)) {
        let mut meeting = self.meeting.get();
        change(&mut meeting);
        self.meeting.set(meeting);
    }
}

/// Every key and string in a value, unescaped, a line each.
pub fn strings_of(value: &impl serde::Serialize) -> String {
    let mut text = String::new();
    let mut pending = Vec::from_iter(serde_json::to_value(value));
    while let Some(value) = pending.pop() {
        match value {
            Value::String(string) => text.extend([&string, "\n"]),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_iter().flat_map(|(key, value)| [key.into(), value])),
            _ => {}
        }
    }
    text
}
