//! One session against one target: preflight, plan, run, judge.

use std::{cell::RefCell, io, time::Duration};

use drills::judge::judge;
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    observation::Observations,
};
use targets::backend::{Backend, BackendInfo};
use tokio::sync::watch;

pub use crate::options::Options;
use crate::{
    plan::{Fate, Trial, readiness::Readiness, trial::select},
    run::{
        backend, ceiling::Ceiling, context::Context, file_tools, preflight, record, samples::plant_denied_server, tries,
    },
};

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
                tries::run(&self.context, &self.trials, &self.ceiling, &self.options, &settle).await;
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
}
