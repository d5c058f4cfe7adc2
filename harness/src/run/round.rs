//! Runs groups of trials side by side, and then the crowd that their later runs and the samples need.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use drills::guest::program::Part;
use futures_util::future::join_all;
use model::terms::Language;
use tokio::sync::Semaphore;

use super::{batch::Batch, ceiling::Ceiling, context::Context, crowd::launch_crowd, member::Member, paused::Outcome};
use crate::plan::{Trial, groups::Group};

/// One try at one trial.
pub struct Tried<'a> {
    pub position: usize,
    /// Or why it could not be launched.
    pub member: Outcome<Member<'a>>,
    pub was_shared: bool,
    pub took: Duration,
}

pub struct Round<'a> {
    pub context: &'a Context,
    pub trials: &'a [Trial],
    pub ceiling: &'a Ceiling,
    pub slots: &'a Semaphore,
    /// Multiplies the short waits.
    pub patience: u32,
    /// The samples need a crowd, in this language if no drill does.
    pub crowd_for_samples: Option<Language>,
}

impl<'a> Round<'a> {
    pub async fn run(&self, groups: &[Group], tried: &dyn Fn(Tried<'a>)) {
        let report = |batch: Batch<'a>, positions: Vec<usize>, took: Duration, crowd| {
            let (was_shared, took) = (positions.len() > 1, took / positions.len().max(1) as u32);
            for (member, position) in batch.read_replies(crowd).into_iter().zip(positions) {
                tried(Tried { position, member: Ok(member), was_shared, took });
            }
        };
        let run_group = async |group: &Group| {
            let _room = (self.ceiling.admit(group.load).await, self.slots.acquire().await);
            let (began, mut members, mut positions) = (Instant::now(), Vec::new(), Vec::new());
            let plant = async |trial: &Trial| match self.context.halted() {
                Some(reason) => Err(reason),
                None => Member::plant(self.context, &trial.drill, trial.language).await,
            };
            let planted = join_all(group.members.iter().map(|position| plant(&self.trials[*position]))).await;
            for (&position, member) in group.members.iter().zip(planted) {
                match member {
                    Ok(member) => {
                        members.push(member);
                        positions.push(position);
                    }
                    Err(_) => tried(Tried { position, member, was_shared: false, took: Duration::ZERO }),
                }
            }
            let mut batch = Batch::new(self.context, members, self.patience);
            batch.run().await;
            if batch.repeats().next().is_some() {
                return Some((batch, positions, began.elapsed()));
            }
            report(batch, positions, began.elapsed(), None);
            None
        };
        let waiting: Vec<_> = join_all(groups.iter().map(run_group)).await.into_iter().flatten().collect();

        let mut wanted: BTreeMap<Language, (Vec<Part>, Vec<String>)> = BTreeMap::new();
        for (language, part, tokens) in waiting.iter().flat_map(|(batch, ..)| batch.repeats()) {
            let (parts, all_tokens) = wanted.entry(language).or_default();
            parts.push(part);
            all_tokens.extend_from_slice(tokens);
        }
        wanted.extend(
            self.crowd_for_samples.filter(|_| wanted.is_empty()).map(|language| (language, Default::default())),
        );
        let mut crowds = BTreeMap::new();
        for (language, (parts, tokens)) in wanted {
            crowds.insert(language, launch_crowd(self.context, language, &parts, &tokens).await);
        }
        for (batch, positions, took) in waiting {
            let crowd = crowds.get(&self.trials[positions[0]].language);
            report(batch, positions, took, crowd);
        }
    }
}
