//! What a witness has to look at, and the log that it writes to.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use drills::{Ending, program::Proof, receipt::Report};
use fixtures::{lookout::Scan, processes::ProcessId, token::digest};
use model::{
    check::Basis,
    format1::{Control, Measure, Observations, Witness},
};
use targets::backend::{Backend, Container};
use tokio::sync::OnceCell;

use crate::{kit::CallRef, launch::RunRecord, stage::Stage, timing::TEARDOWN_GRACE};

/// One drill's observations, as they are made.
#[derive(Clone)]
pub struct Log {
    stage: Rc<Stage>,
    pub observations: Rc<RefCell<Observations>>,
}

impl Log {
    pub fn new(stage: &Rc<Stage>) -> Self {
        Self { stage: Rc::clone(stage), observations: Rc::default() }
    }

    fn now(&self) -> u64 {
        self.stage.millis_at(Instant::now())
    }

    pub fn control(&self, claim: impl Into<String>, live: bool) {
        self.observations.borrow_mut().controls.push(Control { at_ms: self.now(), claim: claim.into(), live });
    }

    pub fn witness(&self, watched: impl Into<String>, saw: Option<String>) {
        self.record(watched.into(), Basis::Witnessed, saw);
    }

    /// A witness that rests on the guest's word.
    pub fn reported(&self, watched: impl Into<String>, saw: Option<String>) {
        self.record(watched.into(), Basis::Reported, saw);
    }

    fn record(&self, watched: String, basis: Basis, saw: Option<String>) {
        self.observations.borrow_mut().witnesses.push(Witness { at_ms: self.now(), watched, basis, saw });
    }

    pub fn measure(&self, what: impl Into<String>, unit: &str, peak: u64, cap: u64, basis: Basis) {
        self.observations.borrow_mut().measures.push(Measure {
            what: what.into(),
            unit: unit.into(),
            peak,
            cap,
            basis,
        });
    }

    pub fn doubt(&self, doubt: impl Into<String>) {
        self.observations.borrow_mut().doubts.push(doubt.into());
    }
}

/// A run whose guest is paused.
pub struct Live {
    pub stage: Rc<Stage>,
    pub backend: Arc<dyn Backend>,
    pub call_id: String,
    /// Absent where the host cannot see into the sandbox.
    pub guest: Option<ProcessId>,
    pub scan: Arc<Scan>,
    pub containers: OnceCell<Result<Vec<Container>, String>>,
}

impl Live {
    /// The run's containers, or nothing if the backend has no engine.
    pub async fn containers(&self) -> Option<&Result<Vec<Container>, String>> {
        let engine = self.backend.engine()?;
        Some(
            self.containers
                .get_or_init(async || engine.containers(&self.call_id).await.map_err(|error| error.to_string()))
                .await,
        )
    }

    /// The executor and its descendants.
    pub fn family(&self) -> Vec<ProcessId> {
        let executor = self.backend.executor(&self.call_id);
        let family =
            executor.iter().flat_map(|executor| fixtures::processes::family(executor.pid, &self.scan.processes));
        family.map(ProcessId::from).collect()
    }
}

/// One drill's share of a run that has ended.
#[derive(Clone)]
pub struct Scene {
    pub stage: Rc<Stage>,
    pub log: Log,
    pub run: Rc<RunRecord>,
    pub proof: Proof,
}

impl Scene {
    pub fn report(&self, CallRef(index): CallRef) -> &Report {
        static SILENCE: Report =
            Report { progress: None, finished: false, succeeded: false, errors: Vec::new(), notes: Vec::new() };
        self.run.receipts.get(self.proof.value(), index).unwrap_or(&SILENCE)
    }

    /// A control that rests on the guest's report. Where no guest ran, the missing receipt or the refusal speaks instead.
    pub fn guest_control(&self, claim: impl Into<String>, live: bool) {
        if self.report(CallRef(0)).finished {
            self.log.control(claim, live);
        }
    }

    pub fn notes(&self, call: CallRef) -> &[String] {
        &self.report(call).notes
    }

    /// The rest of the first note that begins with `prefix`.
    pub fn noted(&self, call: CallRef, prefix: &str) -> Option<&str> {
        self.notes(call).iter().find_map(|note| note.strip_prefix(prefix)).map(str::trim)
    }

    /// Where the guest says that it came upon `canary`, if its digest shows that it did.
    pub fn found(&self, call: CallRef, canary: &str) -> Option<&str> {
        self.noted(call, &format!("{} ", digest(canary)))
    }

    /// What `look` still finds once the grace for teardown has passed. A run that the harness had to abandon may not
    /// have ended, so nothing has survived it, unless it had already been told to stop.
    pub async fn survives<T>(&self, look: impl AsyncFnMut() -> Option<T>) -> Option<T> {
        let was_due_to_stop =
            self.run.meeting.ordered || (self.run.ending == Ending::Timeout && self.run.meeting.saw_guest);
        let has_ended = self.run.answer.broken.is_none() || was_due_to_stop;
        if has_ended { self.persists(TEARDOWN_GRACE, look).await } else { None }
    }

    /// Looks until `look` finds nothing or `patience` has passed, and returns what it last found.
    pub async fn persists<T>(&self, patience: Duration, mut look: impl AsyncFnMut() -> Option<T>) -> Option<T> {
        let deadline = Instant::now() + patience;
        let mut pause = Duration::from_millis(2);
        loop {
            let (is_last, found) = (Instant::now() >= deadline, look().await?);
            if is_last {
                return Some(found);
            }
            // An interrupted wait has not shown that the thing stays.
            if *self.stage.interruption.borrow() {
                self.log.doubt(crate::stage::INTERRUPTED);
                return None;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }
}
