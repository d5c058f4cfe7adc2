//! One session against one target: plan, stage, execute, observe, judge.

use std::{
    cell::RefCell,
    io,
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use drills::{Drill, judge::judge};
use futures_util::future::join_all;
use model::{
    contract::Status,
    evidence::{DrillResult, Evidence, Shard, Verdict},
    format1::Observations,
};
use targets::{Target, backend::BackendInfo};
use tokio::sync::{Semaphore, watch};

use crate::{
    batch::Batch,
    ceiling::{Ceiling, DEFAULT_PROCESSES},
    needs::Load,
    plan::{self, Fate, Languages, Trial},
    preflight::{self, Ground},
    record,
    stage::Stage,
};

/// How much longer the short waits are on a drill's second try.
const SECOND_TRY_PATIENCE: u32 = 4;
const FACTS_PATIENCE: Duration = Duration::from_secs(10);

/// What to run, and how.
#[derive(Clone)]
pub struct Options {
    pub target: Target,
    pub drills: Vec<Arc<Drill>>,
    /// How the drills were chosen, for the record and for the commands that reproduce them.
    pub prefixes: Vec<String>,
    pub drill_folders: Vec<PathBuf>,
    pub languages: Languages,
    pub shard: Option<Shard>,
    pub repeat: u32,
    /// How many launches may be in progress.
    pub jobs: usize,
    /// Whether drills that cannot disturb one another share a launch.
    pub share: bool,
    pub ceiling_mb: Option<u64>,
    pub ceiling_processes: u64,
}

impl Options {
    pub fn new(target: Target, drills: Vec<Arc<Drill>>) -> Self {
        // Many launches only wait, so there are more of them than cores.
        let jobs = (std::thread::available_parallelism().map_or(1, usize::from) * 5).min(16);
        let (prefixes, drill_folders) = Default::default();
        let languages = Languages::Best;
        Self {
            target,
            drills,
            prefixes,
            drill_folders,
            languages,
            shard: None,
            repeat: 1,
            jobs,
            share: true,
            ceiling_mb: None,
            ceiling_processes: DEFAULT_PROCESSES,
        }
    }
}

/// A started backend and the plan for it. Its futures are not `Send`: run each session with `block_on`.
pub struct Session {
    options: Options,
    stage: Rc<Stage>,
    trials: Vec<Trial>,
    total: usize,
    ceiling: Ceiling,
    slots: Semaphore,
}

/// A finished session.
pub struct Outcome {
    pub evidence: Evidence,
    /// What could not be removed. The next start tries again.
    pub leftovers: Vec<String>,
}

impl Session {
    /// Stages the decoys, starts the backend and plans. Setting `interruption` ends the session early.
    pub async fn open(options: Options, interruption: watch::Receiver<bool>) -> io::Result<Self> {
        let stage = Stage::set(options.target.clone(), interruption)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot stage decoys: {error}")))?;
        let (stage, target) = (Rc::new(stage), &options.target);
        let (wishes, total) = plan::wishes(&options.drills, options.languages, options.shard, target);
        if let Some(questions) = plan::questions(&wishes, target) {
            preflight::survey(&stage, &questions).await;
        }
        let ceiling = Ceiling::new(options.ceiling_mb, options.ceiling_processes, &stage.site.root);
        let mut trials: Vec<Trial> =
            wishes.into_iter().map(|wish| wish.decide(target, &stage.ground.borrow())).collect();
        for trial in trials.iter_mut().filter(|trial| trial.fate == Fate::Run) {
            trial.fate = ceiling.refusal(trial.needs.load).map_or(Fate::Run, Fate::Doubt);
        }
        // A drill may have two runs in progress.
        let slots = options.jobs.min(target.concurrency.map_or(usize::MAX, |runs| runs / 2)).clamp(1, 1024);
        Ok(Self { options, stage, trials, total, ceiling, slots: Semaphore::new(slots) })
    }

    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Drops the trials that `keep` rejects, as a test filter does.
    pub fn retain(&mut self, keep: impl FnMut(&Trial) -> bool) {
        self.trials.retain(keep);
    }

    pub fn ground(&self) -> Ground {
        self.stage.ground.borrow().clone()
    }

    pub async fn facts(&self) -> BackendInfo {
        let Some(backend) = self.stage.backend.get() else { return BackendInfo::default() };
        tokio::select! {
            facts = tokio::time::timeout(FACTS_PATIENCE, backend.info()) => facts.unwrap_or_default(),
            () = self.stage.interrupted() => BackendInfo::default(),
        }
    }

    /// Runs every trial, and calls `finished` as each one's last round ends.
    pub async fn run(self, finished: &dyn Fn(&DrillResult)) -> Outcome {
        let results = RefCell::new(vec![None; self.trials.len()]);
        let drill = async {
            for round in 1..=self.options.repeat {
                let settle = |position: usize, observations, took: Duration| {
                    let result = record::result(&self.options, &self.stage, &self.trials[position], observations, took);
                    let slot: &mut Option<DrillResult> = &mut results.borrow_mut()[position];
                    let worst = slot.take().filter(|earlier| earlier.verdict >= result.verdict).unwrap_or(result);
                    if round == self.options.repeat {
                        finished(&worst);
                    }
                    *slot = Some(worst);
                };
                self.round(&settle).await;
            }
        };
        let ((), facts) = tokio::join!(drill, self.facts());
        let mut results: Vec<DrillResult> = results.into_inner().into_iter().flatten().collect();
        let leftovers = self.close().await;
        if let Some(violation) = self.stage.backend.get().and_then(|backend| backend.violation()) {
            for result in results.iter_mut().filter(|result| result.verdict == Verdict::Held) {
                result.observations.doubts.push(self.stage.mask.words(&violation));
                let judgement = judge(&result.observations);
                (result.verdict, result.reason) = (judgement.verdict, judgement.reason);
            }
        }
        Outcome { evidence: record::evidence(&self.options, &self.stage, facts, self.total, results), leftovers }
    }

    /// Stops the backend and removes all that the session made. Returns what could not be removed.
    pub async fn close(&self) -> Vec<String> {
        if let Some(backend) = self.stage.backend.get() {
            backend.shut_down().await;
        }
        self.stage.journal.undo()
    }

    async fn round(&self, settle: &dyn Fn(usize, Observations, Duration)) {
        for (position, trial) in self.trials.iter().enumerate() {
            match &trial.fate {
                Fate::Run => {}
                Fate::Skip(reason) => settle(
                    position,
                    Observations { skipped: Some(reason.clone()), ..Default::default() },
                    Duration::ZERO,
                ),
                Fate::Doubt(doubt) => settle(position, doubted(doubt), Duration::ZERO),
            }
        }
        let groups = plan::groups(&self.trials, self.options.share, &self.options.target);
        let played = groups.iter().map(async |group| {
            let (observed, took) = self.play(&group.members, group.load, 1).await;
            let settled = group.members.iter().zip(observed).map(async |(&position, observations)| {
                let trial = &self.trials[position];
                // A drill may have been crowded out of a shared launch, or a busy machine may have outrun its clock.
                let timed_out =
                    observations.attempts.iter().any(|attempt| attempt.status == Status::Timeout.to_string());
                let may_fare_better = group.members.len() > 1 || trial.needs.pause || timed_out;
                if may_fare_better
                    && judge(&observations.clone().into()).verdict == Verdict::Inconclusive
                    && self.stage.halted().is_none()
                {
                    let (mut observed, took) = self.play(&[position], trial.needs.load, SECOND_TRY_PATIENCE).await;
                    settle(position, observed.remove(0), took);
                } else {
                    settle(position, observations, took / group.members.len() as u32);
                }
            });
            join_all(settled).await;
        });
        join_all(played).await;
    }

    async fn play(&self, members: &[usize], load: Load, patience: u32) -> (Vec<Observations>, Duration) {
        let _room = (self.ceiling.admit(load).await, self.slots.acquire().await);
        let (began, first) = (Instant::now(), &self.trials[members[0]]);
        let drills: Vec<&Drill> = members.iter().map(|position| &*self.trials[*position].drill).collect();
        let armed = match self.stage.halted() {
            Some(reason) => Err(reason.to_owned()),
            None => Batch::arm(&self.stage, &drills, first.language, patience)
                .map_err(|error| format!("the harness could not stage it: {error}")),
        };
        let observed = match armed {
            Ok(batch) => batch.play(first.needs.launch).await,
            Err(doubt) => vec![doubted(&doubt); members.len()],
        };
        (observed, began.elapsed())
    }
}

fn doubted(doubt: &str) -> Observations {
    Observations { doubts: vec![doubt.into()], ..Observations::default() }
}
