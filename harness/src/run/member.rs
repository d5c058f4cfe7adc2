//! One drill's plan, its planted decoys, and the facts saved so far.

use std::{
    cell::RefCell,
    time::{Instant, SystemTime},
};

use drills::{
    Drill,
    plan::{Plan, PlanContext, PlannedProbe, RunSpec},
    probe::{Probe, When},
};
use fixtures::site::SiteError;
use futures_util::future::{join_all, try_join_all};
use model::{
    check::Key,
    fact::{Fact, Value},
    observation::{self, Observations, Receipt},
    site::{DecoyId, DecoySpec},
    terms::Language,
};

use super::{context::Context, paused::Outcome};

pub fn not_planted(error: SiteError) -> String {
    format!("the harness could not plant a decoy: {error}")
}

/// One drill in a batch.
pub struct Member<'a> {
    pub context: &'a Context,
    pub label: String,
    pub plan: Plan<'a>,
    pub decoys: Vec<DecoyId>,
    pub observations: RefCell<Observations>,
}

impl<'a> Member<'a> {
    /// Plans the drill and plants its decoys.
    pub async fn plant(context: &'a Context, drill: &Drill, language: Language, batch: &str) -> Outcome<Self> {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let first = PlanContext {
            backend: &context.capabilities,
            language,
            tokens: fixtures::token::tokens(),
            now_ms,
            batch: batch.into(),
            planted: Vec::new(),
        };
        let make_plan =
            |planted| drill.plan(PlanContext { planted, ..first.clone() }).map_err(|reason| reason.to_string());
        let plant = async |decoy: &DecoySpec| context.site().plant(decoy.clone()).await.map_err(not_planted);
        let mut plan = make_plan(Vec::new())?;
        let early =
            plan.decoys.iter().filter(|decoy| decoy.is_numbered() || matches!(decoy, DecoySpec::SignedFolder(_)));
        let early = early.map(async |decoy| plant(decoy).await.map(|planted| decoy.is_numbered().then_some(planted)));
        let planted: Vec<_> = try_join_all(early).await?.into_iter().flatten().collect();
        let decoys = planted.iter().map(|decoy| decoy.id).collect();
        if !planted.is_empty() {
            plan = make_plan(planted)?;
        }
        try_join_all(plan.decoys.iter().filter(|decoy| !decoy.is_numbered()).map(plant)).await?;
        let observations =
            RefCell::new(Observations { facts: std::mem::take(&mut plan.facts), ..Observations::default() });
        Ok(Self { context, label: drill.id.to_string(), plan, decoys, observations })
    }

    pub fn save(&self, probe: &PlannedProbe, outcome: Outcome<Value>) {
        let (at_ms, value) = (self.context.millis_at(Instant::now()), outcome.unwrap_or_else(Value::Error));
        let fact = Fact { step: probe.step, name: probe.name.into(), subject: probe.subject.clone(), at_ms, value };
        self.observations.borrow_mut().facts.push(fact);
    }

    /// Saves a flag for each step of a run.
    pub fn flag(&self, run: &RunSpec, key: &Key<bool>, flag: bool) {
        let at_ms = self.context.millis_at(Instant::now());
        let fact = |step| Fact { step, name: key.0.into(), subject: String::new(), at_ms, value: flag.into() };
        self.observations.borrow_mut().facts.extend(run.steps.clone().map(fact));
    }

    pub fn probes(&self, run: usize, when: When) -> impl Iterator<Item = &PlannedProbe> {
        self.plan.runs[run].probes.iter().filter(move |probe| probe.when == when)
    }

    /// Answers the probes together, and saves the facts in the plan's order.
    pub async fn answer<'p>(
        &self,
        probes: impl Iterator<Item = &'p PlannedProbe>,
        look: impl AsyncFn(&Probe) -> Outcome<Value>,
    ) {
        let looks =
            probes.map(async |probe| (probe, self.context.unless_interrupted(look(&probe.probe)).await.flatten()));
        join_all(looks).await.into_iter().for_each(|(probe, outcome)| self.save(probe, outcome));
    }

    /// Answers what was left for the end of the session.
    pub fn finish(self) -> Observations {
        for planned in (0..self.plan.runs.len()).flat_map(|run| self.probes(run, When::SessionEnd)) {
            if let Probe::Session(probe) = planned.probe {
                self.save(planned, Ok(self.context.samples.borrow().answer(probe, &self.context.capabilities)));
            }
        }
        self.observations.into_inner()
    }

    /// Whether its guests reported every step.
    pub fn ran_to_the_end(&self) -> bool {
        let is_whole = |receipt: &Receipt| receipt.steps.iter().all(|it| it.outcome != observation::Outcome::Missing);
        self.observations.borrow().attempts.iter().all(|attempt| attempt.receipt.as_ref().is_some_and(is_whole))
    }
}
