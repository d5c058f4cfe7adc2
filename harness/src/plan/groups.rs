//! Which trials share their launches, and which take a place in a crowd.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use drills::{
    Ending, Start,
    needs::{Load, Sharing},
    sample::LAUNCHES,
};
use model::terms::Language;

use super::trial::{Fate, Trial};

const MAX_SHARED: usize = 64;
/// The output that a drill's receipt is allowed for, so that a launch stays under the target's cap.
const RECEIPT_BYTES: u64 = 600;
/// More loads than this in a row would be the slowest launch of the session.
const MAX_LOADS: usize = 6;

/// Trials, by position, that are launched together.
pub(crate) struct Group {
    pub members: Vec<usize>,
    pub load: Load,
    /// A run of theirs waits to be stopped.
    waits: bool,
}

/// The order of a round's launches.
#[derive(Default)]
pub(crate) struct Schedule {
    pub first: Vec<Group>,
    /// The crowd of each language that needs one, with the groups that take a place in it.
    pub crowds: BTreeMap<Language, Vec<Group>>,
}

/// What a schedule goes by, besides the trials.
#[derive(Clone, Copy)]
pub(crate) struct Constraints {
    pub share: bool,
    pub max_output_bytes: u64,
    /// The host can let a paused guest go on, so a drill's own pause can last until a crowd is whole.
    pub resumes_guests: bool,
    /// What all the loads of a crowd may take.
    pub ceiling: Load,
}

impl Schedule {
    /// A crowd is for later runs that are repeated, or else for the samples.
    pub fn new(trials: &[Trial], constraints: Constraints) -> Self {
        let running = || trials.iter().filter(|trial| trial.fate == Fate::Run);
        let mut languages: Vec<_> = running().filter(|it| it.needs.repeats).map(|it| it.language).collect();
        if languages.is_empty() {
            languages.extend(running().find(|it| it.needs.samples).map(|it| it.language));
        }
        let joins_crowd = |Trial { needs, language, .. }: &Trial| {
            constraints.share
                && needs.suits_crowd
                && (constraints.resumes_guests || !needs.pause)
                && languages.contains(language)
        };
        let crowds = languages.iter().map(|language| (*language, Vec::new())).collect();
        let (mut schedule, mut spare) = (Self { first: Vec::new(), crowds }, constraints.ceiling);
        for group in groups(trials.iter().enumerate(), constraints, joins_crowd) {
            let trial = &trials[group.members[0]];
            let crowd = schedule.crowds.get_mut(&trial.language).filter(|it| joins_crowd(trial) && it.len() < LAUNCHES);
            match crowd.zip(spare.checked_sub(group.load)) {
                Some((crowd, left)) => {
                    spare = left;
                    crowd.push(group);
                }
                None => schedule.first.push(group),
            }
        }
        // A backend may serve its first few calls from a pool, and the rest in another way. The first is the usual one.
        schedule.crowds.values_mut().for_each(|crowd| crowd.sort_by_key(|group| Reverse(group.members.len())));
        schedule
    }

    /// For these trials alone, with no crowd.
    pub fn again(trials: &[Trial], positions: impl IntoIterator<Item = usize>, constraints: Constraints) -> Self {
        let chosen = positions.into_iter().map(|position| (position, &trials[position]));
        Self { first: groups(chosen, constraints, |_| false), ..Self::default() }
    }
}

/// Groups the trials that will run. Those that mostly wait come first, so that the rest work meanwhile.
fn groups<'a>(
    trials: impl Iterator<Item = (usize, &'a Trial)>,
    constraints: Constraints,
    joins_crowd: impl Fn(&Trial) -> bool,
) -> Vec<Group> {
    type Shape = (Language, Sharing, [bool; 2], Vec<(Start, Ending)>);
    let room = ((constraints.max_output_bytes / RECEIPT_BYTES) as usize).clamp(1, MAX_SHARED);
    let (mut groups, mut open) = (Vec::<Group>::new(), HashMap::<Shape, usize>::new());
    for (position, trial) in trials.filter(|(_, trial)| trial.fate == Fate::Run && !trial.drill.uses_file_tools()) {
        let needs = &trial.needs;
        let shape = (
            trial.language,
            needs.sharing,
            [needs.fresh_backend, joins_crowd(trial)],
            trial.drill.runs().map(|run| (run.start, run.ending)).collect(),
        );
        let room = match needs.sharing {
            _ if !constraints.share => 1,
            Sharing::Alone => 1,
            Sharing::Fills | Sharing::Allocations => MAX_LOADS,
            _ => room,
        };
        if let Some(group) =
            open.get(&shape).map(|index| &mut groups[*index]).filter(|group| group.members.len() < room)
        {
            group.members.push(position);
            group.load = group.load.max(needs.load);
        } else {
            open.insert(shape, groups.len());
            let waits = trial.drill.runs().any(|run| run.ending.is_imposed());
            groups.push(Group { members: vec![position], load: needs.load, waits });
        }
    }
    groups.sort_by_key(|group| (!group.waits, Reverse(group.load.memory_mb.max(group.members.len() as u64))));
    groups
}
