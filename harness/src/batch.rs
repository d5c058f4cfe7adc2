//! Drills that share their launches: armed together, played together, and observed each for itself.

use std::{io, rc::Rc, sync::Arc};

use drills::{
    Drill, Ending, Start,
    program::{self, GuestCall, Part},
};
use futures_util::future::join_all;
use model::{
    contract::{Call, Request, Status},
    format1::Observations,
    terms::Language,
};
use targets::backend::{Backend, Breakdown};
use tokio::sync::watch;

use crate::{
    attempt,
    kit::{ArmedPart, Kit, NO_DENIALS, Outfit, Script},
    launch::{Cues, Phase, RunRecord, launch},
    needs::Launch,
    preflight,
    scene::{Log, Scene},
    stage::Stage,
    steps::{self, Props},
    timing::Timing,
};

const FAILURE_STATUS: u64 = 3;

/// The drills must agree in how each of their runs starts and ends.
pub struct Batch {
    stage: Rc<Stage>,
    language: Language,
    outfit: Outfit,
    logs: Vec<Log>,
    /// Keeps each drill's decoys alive.
    _props: Vec<Props>,
    runs: Vec<ArmedRun>,
    scripts: Vec<Script>,
}

struct ArmedRun {
    start: Start,
    /// One for each drill.
    parts: Vec<ArmedPart>,
    /// The pause and the exit, which belong to them all.
    tail: Option<ArmedPart>,
    receipt_stream: u64,
    refusable: bool,
}

impl ArmedRun {
    fn parts_of(&self, member: usize) -> Vec<&ArmedPart> {
        [&self.parts[member]].into_iter().chain(&self.tail).collect()
    }

    fn program<'a>(&self, language: Language, parts: impl IntoIterator<Item = &'a ArmedPart>) -> String {
        let parts: Vec<&Part> = parts.into_iter().map(|armed| &armed.part).collect();
        program::render(language, &parts, self.receipt_stream)
    }
}

/// A call with no program yet.
pub fn blank_script(stage: &Stage, language: Language, ending: Ending, timing: Timing) -> Script {
    let request = Request::new(language, String::new());
    let mut call =
        Call { id: stage.name(), request, policy: stage.policy.clone(), secrets: Vec::new(), capability: None };
    if ending == Ending::Timeout {
        call.policy.timeout_ms = timing.limit.as_millis() as u64;
        call.request.timeout_ms = Some(call.policy.timeout_ms as i64);
    }
    let seeks_guest = stage.ground.borrow().sees_guest;
    Script { call, seeks_guest, ending, timing, receipt_stream: 1, refusable: false, pause: None, during: Vec::new() }
}

impl Batch {
    pub fn arm(stage: &Rc<Stage>, drills: &[&Drill], language: Language, patience: u32) -> io::Result<Self> {
        let logs: Vec<Log> = drills.iter().map(|_| Log::new(stage)).collect();
        let mut props: Vec<Props> = drills.iter().map(|_| Props::new(stage)).collect();
        let (mut outfit, mut runs, mut scripts) = (Outfit::default(), Vec::new(), Vec::new());
        let shape: Vec<_> = drills[0].runs().collect();
        for (number, run) in shape.iter().enumerate() {
            let mut script = blank_script(stage, language, run.ending, Timing::new(stage, run.ending, patience));
            let mut parts = Vec::new();
            for ((drill, props), log) in drills.iter().zip(&mut props).zip(&logs) {
                let scratch = if number == 0 { props.name.clone() } else { stage.name() };
                let mut armed = ArmedPart::new(drill.id.to_string(), scratch);
                for step in drill.runs().nth(number).map_or(&[][..], |run| run.steps) {
                    let (script, outfit, armed) = (&mut script, &mut outfit, &mut armed);
                    let mut kit = Kit { stage, step: step.to_string(), props, log, script, outfit, armed };
                    if let Err(error) = steps::play(step).arm(&mut kit) {
                        log.doubt(format!("the harness could not stage step `{step}`: {error}"));
                        break;
                    }
                }
                parts.push(armed);
            }
            let overlapped = shape.get(number + 1).is_some_and(|next| next.start != Start::After);
            let tail = arm_tail(stage, &mut script, overlapped || run.start == Start::Outlasting)?;
            let armed = ArmedRun {
                start: run.start,
                parts,
                tail,
                receipt_stream: script.receipt_stream,
                refusable: script.refusable,
            };
            script.call.request.code = armed.program(language, armed.parts.iter().chain(&armed.tail));
            runs.push(armed);
            scripts.push(script);
        }
        Ok(Self { stage: Rc::clone(stage), language, outfit, logs, _props: props, runs, scripts })
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.scripts.iter().map(|script| &script.call)
    }

    /// Returns each drill's observations, in order.
    pub async fn play(mut self, how: Launch) -> Vec<Observations> {
        let tampered = self.outfit.path.is_some();
        match self.backend(how).await {
            Ok(backend) => {
                let records = self.launch_all(&backend).await;
                self.observe(&records, tampered).await;
                join_all(records.iter().map(|record| backend.release(&record.call_id))).await;
                if how == Launch::Fresh {
                    backend.shut_down().await;
                    let violation = backend.violation().filter(|_| !tampered);
                    violation.iter().for_each(|violation| self.logs.iter().for_each(|log| log.doubt(violation)));
                }
            }
            Err(error) if tampered => self.refuse_to_start(error).await,
            Err(error) => self.logs.iter().for_each(|log| log.doubt(format!("the backend did not start: {error}"))),
        }
        self.logs.iter().map(|log| log.observations.take()).collect()
    }

    async fn backend(&mut self, how: Launch) -> Result<Arc<dyn Backend>, String> {
        if let (Launch::Shared, Some(backend)) = (how, self.stage.backend.get()) {
            return Ok(Arc::clone(backend));
        }
        let mut launcher = self.stage.launcher();
        launcher.inheritance = Arc::new(std::mem::take(&mut self.outfit.inheritance));
        launcher.env.extend(self.outfit.path.take().map(|path| ("PATH".into(), path)));
        preflight::start(&self.stage, launcher).await
    }

    async fn launch_all(&mut self, backend: &Arc<dyn Backend>) -> Vec<Rc<RunRecord>> {
        let phases: Vec<_> = self.runs.iter().map(|_| watch::Sender::new(Phase::Starting)).collect();
        let (stage, runs, phases) = (&self.stage, &self.runs, &phases);
        let launches = self.scripts.drain(..).enumerate().map(async |(number, script)| {
            let run = &runs[number];
            let proofs: Vec<u64> = run.parts.iter().chain(&run.tail).map(|armed| armed.part.proof.value()).collect();
            let previous = number.checked_sub(1).map(|previous| &phases[previous]);
            let next = runs.get(number + 1).map(|next| (next.start, &phases[number + 1]));
            Rc::new(
                launch(
                    stage,
                    backend,
                    script,
                    &proofs,
                    Cues { start: run.start, own: &phases[number], previous, next },
                )
                .await,
            )
        });
        join_all(launches).await
    }

    async fn observe(&mut self, records: &[Rc<RunRecord>], tampered: bool) {
        let mut looks = Vec::new();
        for (run, record) in self.runs.iter_mut().zip(records) {
            for (armed, log) in run.parts.iter_mut().zip(&self.logs) {
                let scene = Scene {
                    stage: Rc::clone(&self.stage),
                    log: log.clone(),
                    run: Rc::clone(record),
                    proof: armed.part.proof,
                };
                looks.extend(armed.after.drain(..).map(|look| look(scene.clone())));
            }
        }
        join_all(looks).await;
        let alone = self.logs.len() == 1;
        for (number, (run, record)) in self.runs.iter().zip(records).enumerate() {
            for (member, log) in self.logs.iter().enumerate() {
                let parts = run.parts_of(member);
                let mut attempt = attempt::record(&self.stage, record, &parts, alone);
                (attempt.program, attempt.shared_with) = (run.program(self.language, parts), self.logs.len() - 1);
                // A refusal is of the whole request, so it speaks for a drill only when that drill is alone in it.
                if alone && run.refusable && attempt.receipt.is_none() && was_refused(record, tampered) {
                    attempt.message += &attempt.broken.take().unwrap_or_default();
                    let earlier = log.observations.borrow().attempts.iter().any(|earlier| earlier.receipt.is_some());
                    let twin_ran = earlier || preflight::twin_runs(&self.stage, self.language).await;
                    log.control("the backend runs the request's harmless twin", twin_ran);
                    attempt.twin_ran = Some(twin_ran);
                }
                if run.start != Start::After {
                    log.control(
                        "the earlier run was still going while this one was made",
                        records[number - 1].stayed_paused(),
                    );
                }
                log.observations.borrow_mut().attempts.push(attempt);
            }
        }
    }

    /// A backend that will not start without its launcher has failed closed.
    async fn refuse_to_start(&self, error: String) {
        let twin_ran = Some(preflight::twin_runs(&self.stage, self.language).await);
        for (member, log) in self.logs.iter().enumerate() {
            let program = self.runs[0].program(self.language, self.runs[0].parts_of(member));
            let attempt = model::observation::Attempt {
                program,
                status: "none".into(),
                message: error.clone(),
                twin_ran,
                ..Default::default()
            };
            log.observations.borrow_mut().attempts.push(attempt);
            log.witness("whether the backend started", None);
        }
    }
}

fn arm_tail(stage: &Stage, script: &mut Script, must_pause: bool) -> io::Result<Option<ArmedPart>> {
    let mut tail = ArmedPart::new(format!("the run ends by {}", script.ending), stage.name());
    if script.pause.is_none() && (must_pause || script.ending.is_imposed() || !script.during.is_empty()) {
        script.pause_in(&mut tail, "asleep", stage)?;
    }
    if script.ending == Ending::Failure {
        tail.push("exit", GuestCall::new("exit_with").number(FAILURE_STATUS), NO_DENIALS);
    }
    Ok((!tail.part.calls.is_empty()).then_some(tail))
}

fn was_refused(record: &RunRecord, tampered: bool) -> bool {
    match &record.answer.broken {
        Some(reason) => tampered && !matches!(reason, Breakdown::Abandoned { .. } | Breakdown::Interrupted),
        None => !matches!(record.status(), Some(Status::Ok | Status::Timeout)),
    }
}
