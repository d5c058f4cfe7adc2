//! Tries every trial, and again those that another drill, a full backend or a busy machine left inconclusive.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drills::judge::judge;
use model::{
    contract::Status,
    evidence::Verdict,
    observation::{Attempt, Observations},
};

use super::{
    batch::LaunchKind,
    ceiling::Ceiling,
    context::Context,
    member::Member,
    pace::Pace,
    paused::Outcome,
    record,
    round::{Round, Tried},
    timing::MOST_PATIENCE,
};
use crate::{
    options::Options,
    plan::{
        Fate, Trial,
        groups::{Constraints, Schedule},
    },
};

/// How many second tries are in progress at once where the first may have been too many for the machine.
const CALM_JOBS: usize = 2;

/// Calls `settle` once for each trial that has a guest or does not run.
pub async fn run(
    context: &Context,
    trials: &[Trial],
    ceiling: &Ceiling,
    options: &Options,
    settle: &dyn Fn(usize, Observations, Duration),
) {
    for (position, trial) in trials.iter().enumerate() {
        let observations = match trial.fate.clone() {
            Fate::Run => continue,
            Fate::Skip(skip) => Observations { skipped: Some(skip), ..Default::default() },
            Fate::Doubt(doubt) => Observations::doubted(doubt),
        };
        settle(position, observations, Duration::ZERO);
    }
    // A drill may have two runs in progress.
    let jobs = options.jobs.min(options.target.concurrency.map_or(usize::MAX, |runs| runs / 2)).clamp(1, 1024);
    let [pace, calm] = [jobs, jobs.min(CALM_JOBS)].map(|most| Pace::new(most, context.launch_time));
    let constraints = Constraints {
        share: options.share,
        max_output_bytes: context.policy.max_output_bytes,
        resumes_guests: context.resumes_guests,
        ceiling: ceiling.total,
    };

    let unsettled = RefCell::new(BTreeMap::<usize, Observations>::new());
    let (turned_away, at_session_end) = (RefCell::new(BTreeSet::new()), RefCell::new(Vec::new()));
    // Nothing yet for a drill that is judged from every launch, since more are to come.
    let observations_of = |position: usize, member: Outcome<_>, took: Duration| {
        let first_try = unsettled.borrow_mut().remove(&position).map(Box::new);
        match member {
            Ok(member @ Member { .. }) if trials[position].needs.samples && member.ran_to_the_end() => {
                member.observations.borrow_mut().first_try = first_try;
                at_session_end.borrow_mut().push((position, member, took));
                None
            }
            member => Some(Observations { first_try, ..member.map_or_else(Observations::doubted, Member::finish) }),
        }
    };
    let first = Round { context, trials, ceiling, pace: &pace, patience: 1 };
    let settle_or_keep = |Tried { position, member, launch_kind, took }| {
        let (trial, Some(observations)) = (&trials[position], observations_of(position, member, took)) else { return };
        // Inside an opt-out an inconclusive drill is accepted, and only a shared launch may have hidden a breach.
        let is_accepted = trial.drill.all_promises().iter().any(|it| options.target.opted_out.contains(it));
        let was_shared = launch_kind != LaunchKind::Alone;
        if (was_shared || !is_accepted)
            && deserves_second_try(trial, &observations, was_shared)
            && context.halted().is_none()
        {
            turned_away.borrow_mut().extend((launch_kind == LaunchKind::TurnedAway).then_some(position));
            unsettled.borrow_mut().insert(position, observations);
        } else {
            settle(position, observations, took);
        }
    };
    first.run(&Schedule::new(trials, constraints), &settle_or_keep).await;
    first.run(&Schedule::again(trials, turned_away.take(), constraints), &settle_or_keep).await;

    let alone =
        Schedule::again(trials, unsettled.borrow().keys().copied(), Constraints { share: false, ..constraints });
    let was_overloaded = unsettled.borrow().iter().any(|(position, first)| went_by_clock(&trials[*position], first));
    let second = Round { patience: MOST_PATIENCE, pace: if was_overloaded { &calm } else { &pace }, ..first };
    let settle_for_good = |Tried { position, member, took, .. }| {
        if let Some(observations) = observations_of(position, member, took) {
            settle(position, observations, took);
        }
    };
    second.run(&alone, &settle_for_good).await;
    at_session_end.take().into_iter().for_each(|(position, member, took)| settle(position, member.finish(), took));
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
