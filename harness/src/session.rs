//! One session against one target: preflight, plan, run, judge.

use std::{cell::RefCell, collections::BTreeMap, io, time::Duration};

use drills::judge::judge;
use model::{
    contract::Status,
    evidence::{DrillResult, Evidence, Verdict},
    observation::{Attempt, Observations},
};
use targets::backend::{Backend, BackendInfo};
use tokio::sync::watch;

pub use crate::options::Options;
use crate::{
    plan::{
        Fate, Trial,
        groups::{Group, Schedule, Terms},
        readiness::Readiness,
        trial::select,
    },
    run::{
        backend,
        ceiling::Ceiling,
        context::Context,
        file_tools,
        member::Member,
        pace::Pace,
        preflight, record,
        round::{Round, Tried},
        samples::plant_denied_server,
        timing::MOST_PATIENCE,
    },
};

/// How many second tries are in progress at once where the first may have been too many for the machine.
const CALM_JOBS: usize = 2;
const INFO_PATIENCE: Duration = Duration::from_secs(10);

/// A started backend and the plan for it. Its futures are not `Send`: run each session with `block_on`.
pub struct Session {
    options: Options,
    pub(crate) context: Context,
    pub(crate) readiness: Readiness,
    trials: Vec<Trial>,
    total: usize,
    ceiling: Ceiling,
}

/// A finished session.
pub struct Outcome {
    pub evidence: Evidence,
    /// What could not be removed. The next start tries again.
    pub leftovers: Vec<String>,
}

impl Session {
    /// Plants the surroundings, starts the backend and plans. Setting `interruption` ends the session early.
    pub async fn open(options: Options, interruption: watch::Receiver<bool>) -> io::Result<Self> {
        let mut context = Context::build(options.target.clone(), interruption)
            .await
            .map_err(|error| io::Error::new(error.kind(), format!("cannot stage decoys: {error}")))?;
        let (target, (selected, total)) = (&options.target, select(&options.drills, options.languages, options.shard));
        let languages =
            selected.iter().flat_map(|drill| drill.languages_to_try(target, &context.capabilities)).collect();
        let readiness = preflight::run(&mut context, languages, options.shared_preflight.as_ref()).await;
        context.capabilities.surroundings.denied = plant_denied_server(context.site(), &context.capabilities).await;
        context.capabilities.target.secrets = context.backend.as_ref().map_or_default(|it| it.secrets());
        let ceiling = Ceiling::new(options.ceiling_mb, options.ceiling_processes, &context.capabilities.site);
        let mut trials: Vec<Trial> =
            selected.into_iter().map(|drill| drill.decide(target, &context.capabilities, &readiness)).collect();
        for trial in trials.iter_mut().filter(|trial| trial.fate == Fate::Run) {
            trial.fate = ceiling.refusal(trial.needs.load).map_or(Fate::Run, Fate::Doubt);
        }
        Ok(Self { options, context, readiness, trials, total, ceiling })
    }

    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Drops the trials that `keep` rejects, as a test filter does.
    pub fn retain(&mut self, keep: impl FnMut(&Trial) -> bool) {
        self.trials.retain(keep);
    }

    async fn backend_info(&self, backend: Option<&dyn Backend>) -> BackendInfo {
        let Some(backend) = backend.filter(|_| self.options.shared_preflight.is_none()) else {
            return BackendInfo::default();
        };
        let info = self.context.unless_interrupted(tokio::time::timeout(INFO_PATIENCE, backend.info())).await;
        info.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// Runs every trial, and calls `finished` as each one's last round ends.
    pub async fn run(mut self, finished: &dyn Fn(&DrillResult)) -> Outcome {
        self.context.is_sampling = self.trials.iter().any(|trial| trial.fate == Fate::Run && trial.needs.samples);
        let results = RefCell::new(vec![None; self.trials.len()]);
        let drill = async {
            let mut tools = None;
            for round in 1..=self.options.repeat {
                let settle = |position: usize, mut observations: Observations, took: Duration| {
                    observations.doubts.splice(..0, self.context.machines.trouble());
                    let result =
                        record::result(&self.options, &self.context, &self.trials[position], observations, took);
                    let slot: &mut Option<DrillResult> = &mut results.borrow_mut()[position];
                    let worst = slot.take().filter(|earlier| earlier.verdict >= result.verdict).unwrap_or(result);
                    if round == self.options.repeat {
                        finished(&worst);
                    }
                    *slot = Some(worst);
                };
                tools = file_tools::run(&self.context, &self.trials, &settle).await;
                self.try_all(&settle).await;
            }
            tools
        };
        let (tools, mut info) = tokio::join!(drill, self.backend_info(self.context.backend.as_deref()));
        if self.context.backend.is_none() {
            info = self.backend_info(tools.as_deref()).await;
        }
        let mut results: Vec<DrillResult> = results.into_inner().into_iter().flatten().collect();
        let leftovers = self.close().await;
        let violation = self.context.backend.as_ref().and_then(|backend| backend.violation());
        if let Some(violation) = violation.or(self.context.machines.trouble()) {
            for result in results.iter_mut().filter(|result| result.verdict == Verdict::Held) {
                result.observations.doubts.push(self.context.mask.words(&violation));
                let judgement = judge(&result.observations);
                (result.verdict, result.reason) = (judgement.verdict, judgement.reason);
            }
        }
        Outcome { evidence: record::evidence(&self.options, &self.context, info, self.total, results), leftovers }
    }

    /// Stops the backend and removes all that the session made. Returns what could not be removed.
    pub async fn close(&self) -> Vec<String> {
        if let Some(backend) = &self.context.backend {
            backend::stop(&self.context, &**backend).await;
        }
        let elsewhere = self.context.machines.close().await.iter().map(|it| self.context.mask.words(it)).collect();
        [self.context.leftovers.take(), elsewhere, self.context.journal.undo()].concat()
    }

    async fn try_all(&self, settle: &dyn Fn(usize, Observations, Duration)) {
        let Self { context, trials, ceiling, options, .. } = self;
        // A drill may have two runs in progress.
        let jobs = options.jobs.min(options.target.concurrency.map_or(usize::MAX, |runs| runs / 2)).clamp(1, 1024);
        let [pace, calm] = [jobs, jobs.min(CALM_JOBS)].map(|most| Pace::new(most, context.launch_time));
        for (position, trial) in trials.iter().enumerate() {
            match trial.fate.clone() {
                Fate::Run => {}
                Fate::Skip(skip) => {
                    settle(position, Observations { skipped: Some(skip), ..Default::default() }, Duration::ZERO)
                }
                Fate::Doubt(doubt) => settle(position, Observations::doubted(doubt), Duration::ZERO),
            }
        }
        let (first_tries, at_session_end) = (RefCell::new(BTreeMap::new()), RefCell::new(Vec::new()));
        let terms = Terms {
            share: options.share,
            max_output_bytes: context.policy.max_output_bytes,
            resumes_guests: context.resumes_guests,
            ceiling: ceiling.total,
        };
        let first = Round { context, trials, ceiling, pace: &pace, patience: 1 };
        first
            .run(&Schedule::new(trials, terms), &|Tried { position, member, was_shared, took }| {
                let trial = &trials[position];
                let observations = match member {
                    Ok(member) if trial.needs.samples && member.has_receipts() => {
                        return at_session_end.borrow_mut().push((position, member, took));
                    }
                    member => member.map_or_else(Observations::doubted, Member::finish),
                };
                // Inside an opt-out an inconclusive drill is accepted, and only a shared launch may have hidden a breach.
                let is_accepted = trial.drill.all_promises().iter().any(|it| options.target.opted_out.contains(it));
                if (was_shared || !is_accepted)
                    && deserves_second_try(trial, &observations, was_shared)
                    && context.halted().is_none()
                {
                    first_tries.borrow_mut().insert(position, observations);
                } else {
                    settle(position, observations, took);
                }
            })
            .await;
        let again = first_tries.borrow().keys().map(|position| Group::of_one(*position, &trials[*position])).collect();
        let again = Schedule { first: again, ..Schedule::default() };
        let was_overloaded = first_tries.borrow().iter().any(|(at, first)| went_by_clock(&trials[*at], first));
        let second = Round { patience: MOST_PATIENCE, pace: if was_overloaded { &calm } else { &pace }, ..first };
        second
            .run(&again, &|Tried { position, member, took, .. }| {
                let first_try = first_tries.borrow_mut().remove(&position).map(Box::new);
                settle(
                    position,
                    Observations { first_try, ..member.map_or_else(Observations::doubted, Member::finish) },
                    took,
                );
            })
            .await;
        at_session_end.take().into_iter().for_each(|(position, member, took)| settle(position, member.finish(), took));
    }
}

/// Whether the try went by a clock, which a busy machine can outrun.
fn went_by_clock(trial: &Trial, observations: &Observations) -> bool {
    trial.needs.pause || observations.attempts.iter().any(|attempt| attempt.status == Status::Timeout.to_string())
}

/// A drill may have been spoilt by another in its launch, a busy machine may have outrun its clock, or its
/// launch may have lost a race with another in the backend.
fn deserves_second_try(trial: &Trial, observations: &Observations, was_shared: bool) -> bool {
    let failed_to_start =
        |attempt: &Attempt| attempt.receipt.is_none() && attempt.broken.is_none() && attempt.twin_ran.is_none();
    (was_shared || went_by_clock(trial, observations) || observations.attempts.iter().any(failed_to_start))
        && judge(&record::assessed(&trial.drill, observations.clone())).verdict == Verdict::Inconclusive
}
