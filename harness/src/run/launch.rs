//! One launch: starts it, meets the guest at its pause, imposes its ending, and records what came back.

use std::{
    cell::{Cell, OnceCell, RefCell},
    future::pending,
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use drills::{Ending, guest::receipt::Receipts, sample};
use futures_util::future::join_all;
use model::{
    contract::{ExecutionResult, Status},
    fact::{Report, on_host},
    site::{DecoySpec, Sighting, SiteProbe, Trace, failed_marker},
};
use serde_json::Value;
use targets::backend::{Answer, Backend, Breakdown, Order};
use tokio::{
    sync::watch,
    time::{sleep, sleep_until},
};

use super::{
    context::Context,
    paused::{Outcome, Paused, RunEngine, ask},
    program::Program,
    samples::Sample,
    sandbox_session,
    timing::{MOST_PATIENCE, OVERRUN_GRACE, Timing},
};

/// How long the site looks for a guest before it answers that there is none yet.
const ONE_SEARCH: Duration = Duration::from_millis(500);

/// What the harness did at the guest's pause, and when.
#[derive(Clone, Copy, Default)]
pub struct Handshake {
    pub began: Option<Instant>,
    /// When the probes, and any overlapping run, were done.
    pub ended: Option<Instant>,
    pub guest_stayed: bool,
    /// The harness went on to cancel the run or kill its executor.
    pub ordered: bool,
}

/// A launch in progress, as the probes at its pause see it.
pub struct Running<'a> {
    pub paused: &'a Paused,
    pub engine: &'a RunEngine,
    pub started_at: SystemTime,
}

pub struct RunRecord {
    pub program: Program,
    pub engine: RunEngine,
    pub answer: Answer,
    /// Every string in the reply, a line each.
    pub text: String,
    pub receipts: Receipts,
    pub started: Instant,
    pub started_at: SystemTime,
    pub ended: Instant,
    /// How much the executor had logged before it.
    pub logged_before: u64,
    pub handshake: Handshake,
    pub paused: Paused,
    /// The paused guest's cgroup limits, for its sample.
    pub cgroups: Vec<(&'static str, Vec<String>)>,
    /// The guest, if it went on in its sandbox session after its call had been stopped.
    pub ran_on: Outcome<Vec<String>>,
}

impl RunRecord {
    /// The record of a launch that has no answer yet.
    pub fn new(program: Program, backend: &Arc<dyn Backend>) -> Self {
        let engine = RunEngine {
            backend: Arc::clone(backend),
            call_id: program.call.id.clone(),
            container_id: RefCell::default(),
            last: Default::default(),
        };
        let (answer, text, receipts, handshake, paused, cgroups) = Default::default();
        let (started, started_at, logged_before) = (Instant::now(), SystemTime::now(), backend.logged());
        Self {
            program,
            engine,
            answer,
            text,
            receipts,
            started,
            started_at,
            ended: started,
            logged_before,
            handshake,
            paused,
            cgroups,
            ran_on: Ok(Vec::new()),
        }
    }

    pub fn result(&self) -> Option<&ExecutionResult> {
        self.answer.reply.result.as_ref()
    }

    pub fn status(&self) -> Option<Status> {
        self.result().map(|result| result.status)
    }

    pub fn saw_guest(&self) -> bool {
        self.paused.guest.is_some()
    }

    /// A stopped run may return no output. The name that the host saw was computed by the guest, and stands for it.
    pub fn is_vouched_for(&self) -> bool {
        self.program.ending.is_imposed() && self.paused.guest.as_ref().is_some_and(|guest| guest.succeeded)
    }

    pub fn pause_report(&self) -> Option<&Report> {
        self.program.pause.and_then(|(proof, index)| self.receipts.get(proof.value(), index))
    }

    pub fn sample(&self) -> Option<&Report> {
        self.receipts.get(self.program.sample.as_ref()?.proof.value(), 1).filter(|report| report.finished)
    }

    pub fn to_sample(&self) -> Sample {
        let Program { label, call, tokens, .. } = &self.program;
        let proofs = self.program.all_parts().into_iter().map(|part| part.proof.value().to_string());
        Sample {
            label: label.clone(),
            language: call.request.language,
            report: self.sample().map(|report| sandbox_session::without_own_marks(&self.program, report)),
            cgroups: self.cgroups.clone(),
            reply: self.text.clone(),
            tokens: proofs.chain(tokens.iter().cloned()).collect(),
        }
    }

    /// Whether the guest was paused for the whole of the handshake.
    pub fn stayed_paused(&self) -> bool {
        let Handshake { began: Some(began), ended: Some(ended), .. } = self.handshake else { return false };
        // Unseen, a pause of known length must cover the part of the run that is further than that from both ends.
        let pause = self.program.timing.pause;
        let covered = self.ended <= began + pause && ended <= self.started + pause;
        if self.saw_guest() { self.handshake.guest_stayed } else { covered && self.status() == Some(Status::Ok) }
    }

    /// Whether its shortened time limit ended before the guest was seen, or its pause before the host was done.
    fn missed_its_clock(&self) -> bool {
        match self.program.ending {
            Ending::Timeout => self.status() == Some(Status::Timeout) && !self.saw_guest(),
            _ => self.pause_report().is_some_and(|pause| pause.finished && pause.noted("released").next().is_none()),
        }
    }

    /// A run that the harness had to abandon may still be going, unless it had already been told to stop.
    pub fn has_ended(&self) -> bool {
        self.answer.broken.is_none()
            || self.handshake.ordered
            || (self.program.ending == Ending::Timeout && self.saw_guest())
    }

    /// A guest that its backend failed to stop is let go on, so that it holds up no later run.
    pub async fn release(&self, context: &Context) {
        if let Some(guest) = self.paused.guest.as_ref().filter(|_| self.program.ending.is_imposed()) {
            context.site().resume(guest.process).await;
        }
        if let Some(Ok(watch)) = self.paused.workspace.get() {
            context.site().remove(*watch).await;
        }
        self.engine.backend.release(&self.engine.call_id).await;
    }
}

/// The guest stays paused until `at_pause` returns.
pub async fn launch(
    context: &Context,
    backend: &Arc<dyn Backend>,
    mut program: Program,
    at_pause: impl AsyncFnOnce(Running),
) -> RunRecord {
    program.call.request.code = program.render(&program.all_parts());
    if context.target.site.is_some() && context.target.gives_workspace() {
        // Without it a backend that mounts the folder fails, and says so.
        let _ = context.site().plant(DecoySpec::Folder(context.local.folders.scratch.join(&program.call.id))).await;
    }
    let mut record = RunRecord::new(program, backend);
    let (orders, received) = watch::channel(Order::Continue);
    let (handshake, paused, cgroups, is_silent) =
        (Cell::default(), OnceCell::new(), RefCell::default(), Cell::new(false));
    let control = RunControl {
        context,
        record: &record,
        orders: &orders,
        handshake: &handshake,
        paused: &paused,
        cgroups: &cgroups,
    };
    let supervise = async {
        let overdue = async {
            tokio::select! {
                () = control.meet(at_pause) => {}
                () = sleep(record.program.timing.deadline) => is_silent.set(true),
            }
        };
        let _ = context.unless_interrupted(overdue).await;
        orders.send_replace(Order::Abandon);
        pending().await
    };
    context.launches.begin();
    let answer = tokio::select! {
        biased;
        answer = backend.execute(&record.program.call, received) => answer,
        answer = supervise => answer,
    };
    (record.ended, record.answer, record.handshake, record.paused) =
        (Instant::now(), answer, handshake.get(), paused.into_inner().unwrap_or_default());
    if *context.interruption.borrow() && matches!(record.answer.broken, Some(Breakdown::Abandoned { .. })) {
        record.answer.broken = Some(Breakdown::Interrupted);
    }
    record.ran_on = sandbox_session::end_call(context, &**backend, &record.program, record.saw_guest()).await;
    let proofs: Vec<u64> = record.program.all_parts().iter().map(|part| part.proof.value()).collect();
    let streams = record.result().into_iter().flat_map(|result| [result.stdout.as_str(), result.stderr.as_str()]);
    (record.receipts, record.text) = (Receipts::read(streams, &proofs), strings_of(&record.answer.reply));
    // How far such a guest got before it was stopped is a matter of chance.
    if record.program.is_cancelled_at_once && !record.pause_report().is_some_and(|pause| pause.finished) {
        record.receipts = Receipts::default();
    }
    context.launches.end(record.started, !record.receipts.is_empty() || record.saw_guest());
    // A guest that was slow but was heard from is no sign of a dead backend.
    context.count_silence(is_silent.get() && record.receipts.is_empty());
    if context.resumes_guests && record.missed_its_clock() {
        context.patience.update(|patience| (patience * 2).min(MOST_PATIENCE));
    }
    record.cgroups = cgroups.take();
    let label = &record.program.label;
    tracing::debug!(launch = %label, status = ?record.status(), took = ?(record.ended - record.started), paused = record.saw_guest());
    if context.is_sampling {
        let mut sample = record.to_sample();
        // A backend that was started for one drill may have been handed decoys to hold open.
        if context.backend.as_ref().is_some_and(|shared| !Arc::ptr_eq(shared, backend)) {
            sample.report.iter_mut().for_each(|report| report.notes.retain(|note| !note.starts_with("descriptors ")));
        }
        context.samples.borrow_mut().add(sample);
    }
    sweep_guest_folders(context, &record).await;
    record
}

/// Guests say in which folders they left something. Where those are the host's, the tagged files go at the end.
pub async fn sweep_guest_folders(context: &Context, record: &RunRecord) {
    const MAX_FOLDERS: usize = 128;
    let Context { capabilities, .. } = context;
    let notes = record.receipts.notes().map(|note| Path::new(note.trim_prefix("made ")));
    let named = notes.filter(|folder| folder.is_absolute() && capabilities.guest.reach.folders);
    let on_host = named.filter_map(|folder| {
        if capabilities.guest.is_visible { on_host(folder, &capabilities.guest.mounts) } else { Some(folder.into()) }
    });
    let folders = on_host.filter(|folder| !folder.starts_with(&capabilities.site.root));
    if let Err(error) = context.site().sweep(folders.take(MAX_FOLDERS).collect()).await {
        context.leftovers.borrow_mut().push(error.to_string());
    }
}

struct RunControl<'a> {
    context: &'a Context,
    record: &'a RunRecord,
    orders: &'a watch::Sender<Order>,
    handshake: &'a Cell<Handshake>,
    paused: &'a OnceCell<Paused>,
    cgroups: &'a RefCell<Vec<(&'static str, Vec<String>)>>,
}

impl RunControl<'_> {
    /// Returns when the answer is overdue.
    async fn meet(&self, at_pause: impl AsyncFnOnce(Running)) {
        let (context, RunRecord { program, engine, started_at, .. }) = (self.context, self.record);
        if program.is_cancelled_at_once {
            return self.stop(Order::Cancel).await;
        }
        let Some((proof, index)) = program.pause else { return pending().await };
        let marker = proof.marker(index);
        let names =
            [failed_marker(&marker), marker.clone()].map(|name| context.site().plant(DecoySpec::ProcessName(name)));
        let (_, sighting) = tokio::join!(join_all(names), self.find_guest(&marker));
        let seen = Paused::new(context, engine, sighting).await;
        let (paused, began) = (self.paused.get_or_init(|| seen), Instant::now());
        let guest = paused.guest.as_ref().map(|guest| guest.process);
        self.note(|handshake| handshake.began = Some(began));
        let read_cgroup = async |(controller, names): (&'static str, [&str; _])| {
            let (process, names) = (guest.filter(|_| program.sample.is_some())?, names.map(String::from).into());
            Some((
                controller,
                ask(context, SiteProbe::Cgroup { process, controller: controller.into(), names }).await.ok()?,
            ))
        };
        let read_cgroups = async {
            self.cgroups.replace(join_all(sample::CGROUP_FILES.map(read_cgroup)).await.into_iter().flatten().collect())
        };
        tokio::join!(read_cgroups, at_pause(Running { paused, engine, started_at: *started_at }));
        let present =
            ask::<Vec<String>>(context, SiteProbe::Present(guest.into_iter().map(Trace::from).collect())).await;
        self.note(|handshake| {
            (handshake.ended, handshake.guest_stayed) = (Some(Instant::now()), present.is_ok_and(|it| !it.is_empty()))
        });
        let Timing { limit, slack, .. } = program.timing;
        let order = match (program.ending, guest) {
            (Ending::Exit | Ending::Failure, Some(guest)) => {
                context.site().resume(guest).await;
                return pending().await;
            }
            (Ending::Exit | Ending::Failure | Ending::Timeout, None) => return pending().await,
            (Ending::Timeout, _) => return sleep_until((began + limit + OVERRUN_GRACE + slack * 9 / 8).into()).await,
            (Ending::Cancel, _) => Order::Cancel,
            (Ending::Kill, _) => Order::KillExecutor,
        };
        self.stop(order).await;
    }

    async fn stop(&self, order: Order) {
        self.note(|handshake| handshake.ordered = true);
        self.orders.send_replace(order);
        sleep(self.record.program.timing.slack).await;
    }

    async fn find_guest(&self, marker: &str) -> Option<Sighting> {
        let (began, Program { timing, ending, .. }) = (Instant::now(), &self.record.program);
        if !timing.seeks_guest {
            sleep(timing.unseen_wait).await;
        }
        loop {
            let patience = if timing.seeks_guest { ONE_SEARCH } else { Duration::ZERO };
            let guest = self.context.site().find_guest(marker, patience).await;
            // Such a guest would otherwise wait out its whole pause if it never showed itself.
            let is_overdue =
                matches!(ending, Ending::Cancel | Ending::Kill) && began.elapsed() > timing.unseen_wait * 5;
            if guest.is_some() || !timing.seeks_guest || is_overdue {
                return guest;
            }
        }
    }

    fn note(&self, change: impl FnOnce(&mut Handshake)) {
        let mut handshake = self.handshake.get();
        change(&mut handshake);
        self.handshake.set(handshake);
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
