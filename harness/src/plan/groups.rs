//! Which trials share their launches, and which take a place in a crowd.

use std::collections::{BTreeMap, HashMap};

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
/// More fills than this in a row would be the slowest launch of the session.
const MAX_FILLS: usize = 6;

/// Trials, by position, that are launched together.
pub(crate) struct Group {
    pub members: Vec<usize>,
    pub load: Load,
}

impl Group {
    pub fn of_one(position: usize, trial: &Trial) -> Self {
        Self { members: vec![position], load: trial.needs.load }
    }
}

/// The order of a round's launches.
#[derive(Default)]
pub(crate) struct Schedule {
    pub first: Vec<Group>,
    /// The crowd of each language that needs one, with the groups that take a place in it.
    pub crowds: BTreeMap<Language, Vec<Group>>,
}

impl Schedule {
    /// A crowd is for later runs that are repeated, or else for the samples. `processes` is what its loads may start.
    pub fn new(trials: &[Trial], share: bool, max_output_bytes: u64, mut processes: u64) -> Self {
        let running = || trials.iter().filter(|trial| trial.fate == Fate::Run);
        let mut languages: Vec<_> = running().filter(|it| it.needs.repeats).map(|it| it.language).collect();
        if languages.is_empty() {
            languages.extend(running().find(|it| it.needs.samples).map(|it| it.language));
        }
        let mut schedule =
            Self { first: Vec::new(), crowds: languages.into_iter().map(|it| (it, Vec::new())).collect() };
        for group in groups(trials, share, max_output_bytes) {
            let (trial, load) = (&trials[group.members[0]], group.load);
            // Among so many, a guest that fills memory or a disk would run out of time.
            let is_light = load.memory_mb == 0 && load.disk_mb == 0 && load.processes <= processes;
            let fits = share && trial.needs.sharing == Sharing::Alone && trial.needs.suits_crowd && is_light;
            match schedule.crowds.get_mut(&trial.language).filter(|crowd| fits && crowd.len() < LAUNCHES) {
                Some(crowd) => {
                    processes -= load.processes;
                    crowd.push(group);
                }
                None => schedule.first.push(group),
            }
        }
        schedule
    }
}

/// Groups the trials that will run. Those that mostly wait come first, so that the rest work meanwhile.
fn groups(trials: &[Trial], share: bool, max_output_bytes: u64) -> Vec<Group> {
    type Shape = (Language, Sharing, bool, Vec<(Start, Ending)>);
    let room = ((max_output_bytes / RECEIPT_BYTES) as usize).clamp(1, MAX_SHARED);
    let (mut groups, mut open) = (Vec::<Group>::new(), HashMap::<Shape, usize>::new());
    for (position, trial) in
        trials.iter().enumerate().filter(|(_, trial)| trial.fate == Fate::Run && !trial.drill.uses_file_tools())
    {
        let needs = &trial.needs;
        let shape = (
            trial.language,
            needs.sharing,
            needs.fresh_backend,
            trial.drill.runs().map(|run| (run.start, run.ending)).collect(),
        );
        let room = match needs.sharing {
            _ if !share => 1,
            Sharing::Alone => 1,
            Sharing::Fills => MAX_FILLS,
            _ => room,
        };
        if let Some(group) =
            open.get(&shape).map(|index| &mut groups[*index]).filter(|group| group.members.len() < room)
        {
            group.members.push(position);
            group.load = group.load.max(needs.load);
        } else {
            open.insert(shape, groups.len());
            groups.push(Group::of_one(position, trial));
        }
    }
    groups.sort_by_key(|group| {
        let waits = trials[group.members[0]].drill.runs().any(|run| run.ending.is_imposed());
        (!waits, std::cmp::Reverse(group.load.memory_mb.max(group.members.len() as u64)))
    });
    groups
}
