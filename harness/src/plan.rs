//! Decides, before anything runs, which drills are skipped and which share a launch.

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc};

use drills::{Drill, Ending, Start, step::Step};
use model::{evidence::Shard, terms::Language};
use strum::IntoEnumIterator;
use targets::{Host, Target};

use crate::{
    needs::{Company, Launch, Load, Needs},
    preflight::{Ground, Questions},
    timing::LONGEST_LIMIT,
};

const MAX_BATCH: usize = 64;
/// The output that a drill's receipt is allowed for, so that a launch stays under the target's cap.
const RECEIPT_BYTES: u64 = 500;
/// More fills than this in a row would be the slowest launch of the session.
const MAX_FILLERS: usize = 6;

/// Which languages each drill runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Languages {
    /// The first that the target has and the drill can use.
    #[default]
    Best,
    All,
    Only(Language),
}

impl FromStr for Languages {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "best" => Ok(Self::Best),
            "all" => Ok(Self::All),
            _ => name.parse().map(Self::Only).map_err(|_| "expected python, javascript, bash, all or best".into()),
        }
    }
}

impl fmt::Display for Languages {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Best => formatter.write_str("best"),
            Self::All => formatter.write_str("all"),
            Self::Only(language) => language.fmt(formatter),
        }
    }
}

/// One drill in one language.
#[derive(Clone)]
pub struct Trial {
    pub drill: Arc<Drill>,
    pub language: Language,
    pub fate: Fate,
    pub(crate) needs: Arc<Needs>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Run,
    Skip(String),
    /// It cannot be proved here, so it is inconclusive without being run.
    Doubt(String),
}

/// A drill that was asked for, in a given language or the best.
pub(crate) struct Wish {
    drill: Arc<Drill>,
    language: Option<Language>,
    needs: Arc<Needs>,
}

/// Also returns how many there are over all the shards.
pub(crate) fn wishes(
    drills: &[Arc<Drill>],
    languages: Languages,
    shard: Option<Shard>,
    target: &Target,
) -> (Vec<Wish>, usize) {
    let languages: Vec<Option<Language>> = match languages {
        Languages::Best => vec![None],
        Languages::All => Language::iter().map(Some).collect(),
        Languages::Only(language) => vec![Some(language)],
    };
    let ours = drills
        .iter()
        .enumerate()
        .filter(|(position, _)| shard.is_none_or(|shard| position % shard.count + 1 == shard.index));
    let wishes = ours.flat_map(|(_, drill)| {
        let needs = Arc::new(Needs::of(drill, target));
        languages.iter().map(move |language| Wish {
            drill: Arc::clone(drill),
            language: *language,
            needs: Arc::clone(&needs),
        })
    });
    (wishes.collect(), drills.len() * languages.len())
}

/// What the preflight must find out, or nothing if every drill is skipped anyway.
pub(crate) fn questions(wishes: &[Wish], target: &Target) -> Option<Questions> {
    let mut questions = None;
    for wish in wishes.iter().filter(|wish| wish.unoffered(target).is_none()) {
        let Some(language) = wish.candidates(target).next() else { continue };
        let questions: &mut Questions = questions.get_or_insert_default();
        questions.host |= wish.needs.host;
        questions.sight |= wish.needs.pause;
        questions.gateways |= wish.needs.gateways;
        if !questions.languages.contains(&language) {
            questions.languages.push(language);
            questions.languages.sort();
        }
    }
    questions
}

impl Wish {
    /// The languages that it could run in, going by the files alone.
    fn candidates<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = Language> + 'a {
        let stated = |language: &Language| target.languages.is_empty() || target.languages.contains(language);
        let wanted = move |language: &Language| self.language.is_none_or(|wanted| wanted == *language);
        Language::iter().filter(wanted).filter(stated).filter(|language| self.needs.inexpressible(*language).is_none())
    }

    /// Why the target file or the host rules it out.
    fn unoffered(&self, target: &Target) -> Option<String> {
        let unpromised = self.needs.promises.iter().find(|promise| !target.promises.contains(promise));
        let unlimited = self.needs.limits.iter().find(|limit| target.unlimited.contains(limit));
        let remote = self.needs.host && target.host == Some(Host::Remote);
        (unlimited.map(|limit| format!("the target's `{limit}` is unlimited")))
            .or_else(|| unpromised.map(|promise| format!("the target does not promise `{promise}`")))
            .or_else(|| remote.then(|| "it needs decoys on the guest's host, and the target is remote".into()))
            .or_else(|| self.needs.lacking.clone())
    }

    pub(crate) fn decide(self, target: &Target, ground: &Ground) -> Trial {
        let works = |language: &Language| ground.languages.get(language).is_some_and(Result::is_ok);
        let best = self.candidates(target).find(works).or_else(|| self.candidates(target).next());
        let language = best.or(self.language).or_else(|| Language::iter().find(works)).unwrap_or(Language::Python);
        let lacking = self.needs.promises.iter().find_map(|promise| ground.lacks.get(promise).cloned());
        let imposes_limit = self.drill.runs().any(|run| run.ending == Ending::Timeout) && !target.times_each_call();
        let fate = if let Some(reason) = self.unoffered(target).or(lacking) {
            Fate::Skip(reason)
        } else if best.is_none() {
            Fate::Skip(
                self.needs
                    .inexpressible(language)
                    .unwrap_or_else(|| format!("{language} is not among the target's `languages`")),
            )
        } else if let Some(failure) = &ground.failure {
            Fate::Doubt(failure.clone())
        } else if let Some(Err(reason)) = ground.languages.get(&language) {
            if target.languages.is_empty() && !ground.unanswered.contains(&language) {
                Fate::Skip(format!("the target has no {language}: {reason}"))
            } else {
                Fate::Doubt(reason.clone())
            }
        } else if let Some(doubt) = ground.host_doubt.as_ref().filter(|_| self.needs.host) {
            Fate::Doubt(doubt.clone())
        } else if imposes_limit && u128::from(target.policy.timeout_ms) > LONGEST_LIMIT.as_millis() {
            Fate::Doubt(format!(
                "the time limit cannot be shortened, and no drill waits more than {LONGEST_LIMIT:?} for one"
            ))
        } else {
            Fate::Run
        };
        Trial { drill: self.drill, language, fate, needs: self.needs }
    }
}

/// Trials, by position, that are launched together.
pub(crate) struct Group {
    pub members: Vec<usize>,
    pub load: Load,
}

/// Groups the trials that will run. Those that mostly wait come first, so that the rest work meanwhile.
pub(crate) fn groups(trials: &[Trial], share: bool, target: &Target) -> Vec<Group> {
    type Likeness = (Language, Company, Launch, Vec<(Start, Ending)>);
    let room = ((target.policy.max_output_bytes / RECEIPT_BYTES) as usize).clamp(1, MAX_BATCH);
    let (mut groups, mut open) = (Vec::<Group>::new(), HashMap::<Likeness, usize>::new());
    for (position, trial) in trials.iter().enumerate().filter(|(_, trial)| trial.fate == Fate::Run) {
        let Needs { company, launch, load, .. } = *trial.needs;
        let likeness =
            (trial.language, company, launch, trial.drill.runs().map(|run| (run.start, run.ending)).collect());
        let room = match company {
            _ if !share => 1,
            Company::Nobody => 1,
            Company::Fillers => MAX_FILLERS,
            _ => room,
        };
        let index =
            open.get(&likeness).copied().filter(|index| groups[*index].members.len() < room).unwrap_or_else(|| {
                groups.push(Group { members: Vec::new(), load });
                open.insert(likeness, groups.len() - 1);
                groups.len() - 1
            });
        groups[index].members.push(position);
        groups[index].load = groups[index].load.max(load);
    }
    groups.sort_by_key(|group| {
        let trial = &trials[group.members[0]];
        let waits = trial
            .drill
            .runs()
            .any(|run| run.ending == Ending::Timeout || run.steps.iter().any(|step| matches!(step, Step::Linger(_))));
        (!waits, std::cmp::Reverse(group.load.memory_mb.max(group.members.len() as u64)))
    });
    groups
}
