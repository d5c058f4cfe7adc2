//! Runs groups of trials and their twins side by side, and then the crowd that later runs and the samples need.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use model::terms::Language;

use super::{
    batch::{Batch, LaunchKind},
    ceiling::Ceiling,
    context::Context,
    crowd::{self, Crowd, CrowdReplies, Place, Repeats},
    member::Member,
    pace::Pace,
    paused::Outcome,
    twin,
};
use crate::plan::{
    Trial,
    groups::{Group, Schedule},
};

/// One try at one trial.
pub struct Tried<'a> {
    pub position: usize,
    /// Or why it could not be launched.
    pub member: Outcome<Member<'a>>,
    pub launch_kind: LaunchKind,
    pub took: Duration,
}

pub struct Round<'a> {
    pub context: &'a Context,
    pub trials: &'a [Trial],
    pub ceiling: &'a Ceiling,
    pub pace: &'a Pace,
    /// Multiplies the short waits.
    pub patience: u32,
}

/// A batch whose runs have ended.
struct Launched<'a> {
    batch: Batch<'a>,
    positions: Vec<usize>,
    took: Duration,
}

type Report<'r, 'a> = &'r dyn Fn(Tried<'a>);

impl<'a> Round<'a> {
    pub async fn run(&self, schedule: &Schedule, tried: Report<'_, 'a>) {
        let run_first = async |group: &Group| {
            let _room = (self.pace.admit().await, self.ceiling.admit(group.load).await);
            let launched = self.launch(group, None, tried).await;
            if launched.batch.repeats().next().is_some() || !launched.batch.shared_twins().is_empty() {
                return Some(launched);
            }
            launched.report(None, tried);
            None
        };
        let run_all = async |has_twin: bool| -> Vec<Launched> {
            let has_twins = |group: &Group| group.members.iter().any(|position| self.trials[*position].needs.has_twin);
            let groups = schedule.first.iter().filter(|group| has_twins(group) == has_twin);
            join_all(groups.map(run_first)).await.into_iter().flatten().collect()
        };
        // These start first, so that their twins run beside the rest.
        let with_twins = async {
            let mut launched = run_all(true).await;
            let twins = launched.iter().flat_map(|launched| launched.batch.shared_twins()).collect();
            let _room = self.pace.admit().await;
            let mut twins = twin::launch_together(self.context, twins, self.patience).await.into_iter();
            launched.iter_mut().for_each(|launched| launched.batch.take_shared_twins(&mut twins));
            launched
        };
        let (mut waiting, others) = tokio::join!(biased; with_twins, run_all(false));
        waiting.extend(others);

        let mut wanted: BTreeMap<Language, Repeats> =
            schedule.crowds.keys().map(|it| (*it, Repeats::default())).collect();
        for (language, part, tokens) in waiting.iter().flat_map(|launched| launched.batch.repeats()) {
            let repeats = wanted.entry(language).or_default();
            repeats.parts.push(part);
            repeats.tokens.extend_from_slice(tokens);
        }
        let mut crowds = BTreeMap::new();
        for (language, repeats) in wanted {
            let groups = schedule.crowds.get(&language).map_or(&[][..], Vec::as_slice);
            crowds.insert(language, self.run_crowd(Crowd::new(self.context, language, repeats), groups, tried).await);
        }
        for launched in waiting {
            let crowd = crowds.get(&self.trials[launched.positions[0]].language);
            launched.report(crowd, tried);
        }
    }

    async fn run_crowd(&self, crowd: Crowd<'a>, groups: &[Group], tried: Report<'_, 'a>) -> CrowdReplies {
        let mut places: Vec<Place> = (0..crowd.size).map(|_| crowd.place()).collect();
        let spare = places.split_off(groups.len());
        let run = async |(group, place)| self.launch(group, Some(place), tried).await.report(None, tried);
        tokio::join!(join_all(groups.iter().zip(places).map(run)), crowd.fill(spare));
        crowd.finish().await
    }

    async fn launch(&self, group: &Group, place: Option<Place<'_, 'a>>, tried: Report<'_, 'a>) -> Launched<'a> {
        let (began, mut members, mut positions) = (Instant::now(), Vec::new(), Vec::new());
        let name = self.context.fresh_name();
        let plant = async |trial: &Trial| match self.context.halted() {
            Some(reason) => Err(reason),
            None => Member::plant(self.context, &trial.drill, trial.language, &name).await,
        };
        let planted = join_all(group.members.iter().map(|position| plant(&self.trials[*position]))).await;
        for (&position, member) in group.members.iter().zip(planted) {
            match member {
                Ok(member) => {
                    members.push(member);
                    positions.push(position);
                }
                Err(_) => tried(Tried { position, member, launch_kind: LaunchKind::Alone, took: Duration::ZERO }),
            }
        }
        let mut batch =
            Batch::new(self.context, members, if place.is_some() { crowd::PATIENCE } else { self.patience });
        batch.run(place).await;
        Launched { batch, positions, took: began.elapsed() }
    }
}

impl<'a> Launched<'a> {
    fn report(self, crowd: Option<&CrowdReplies>, tried: Report<'_, 'a>) {
        let Self { batch, positions, took } = self;
        let (launch_kind, took) = (batch.launch_kind(), took / positions.len().max(1) as u32);
        for (member, position) in batch.read_replies(crowd).into_iter().zip(positions) {
            tried(Tried { position, member: Ok(member), launch_kind, took });
        }
    }
}
