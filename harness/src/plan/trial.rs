//! One drill in one language, and whether it will run.

use std::{collections::BTreeSet, sync::Arc};

use drills::{
    Drill, Ending, LONGEST_LIMIT_MS,
    needs::Needs,
    plan::{NotApplicable, Plan, PlanContext, RunSpec},
    runtime::is_unbounded,
};
use model::{
    capabilities::Capabilities,
    evidence::Shard,
    observation::{Skip, SkipKind},
    terms::{Language, Limit},
};
use strum::IntoEnumIterator;
use targets::{Host, Target};

use super::{
    languages::Languages,
    readiness::{LanguageSupport, Readiness},
};

#[derive(Clone)]
pub struct Trial {
    pub drill: Arc<Drill>,
    pub language: Language,
    pub fate: Fate,
    pub(crate) needs: Needs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Run,
    Skip(Skip),
    /// It cannot be proved here, so it is inconclusive without being run.
    Doubt(String),
}

fn skip(kind: SkipKind, reason: impl Into<String>) -> Fate {
    Fate::Skip(Skip { kind, reason: reason.into() })
}

/// A drill that was asked for, in a given language or the best.
pub(crate) struct Selected {
    drill: Arc<Drill>,
    language: Option<Language>,
}

/// Also returns how many there are over all the shards.
pub(crate) fn select(drills: &[Arc<Drill>], languages: Languages, shard: Option<Shard>) -> (Vec<Selected>, usize) {
    let languages: Vec<Option<Language>> = match languages {
        Languages::Best => vec![None],
        Languages::All => Language::iter().map(Some).collect(),
        Languages::Only(language) => vec![Some(language)],
    };
    let is_ours = |position: usize| shard.is_none_or(|shard| position % shard.count + 1 == shard.index);
    let ours = drills.iter().enumerate().filter(|(position, _)| is_ours(*position));
    let languages_of = |drill: &Drill| if drill.uses_file_tools() { &[None] } else { &languages[..] };
    let selected = ours.flat_map(|(_, drill)| {
        languages_of(drill).iter().map(|language| Selected { drill: Arc::clone(drill), language: *language })
    });
    (selected.collect(), drills.iter().map(|drill| languages_of(drill).len()).sum())
}

/// Plans a drill only to learn what it needs.
pub(crate) fn needs_of(drill: &Drill, language: Language, backend: &Capabilities) -> Result<Needs, NotApplicable> {
    let Plan { needs, runs, .. } = drill.plan(PlanContext::example(backend, language))?;
    // A request that the policy forbids takes no sandbox, so it would add nothing to a crowd.
    let is_plain = |run: &RunSpec| {
        run.capability.is_none() && run.request.dependencies.is_empty() && run.request.network.is_none()
    };
    let is_untimed = |run: &RunSpec| !run.ending.is_imposed() && !run.times_teardown();
    // The other guests would use up part of a cap on memory that all of them share. Of other loads, only a
    // Python guest shows which limit stopped it.
    let suits_crowd = !needs.fresh_backend
        && !needs.limits.contains(&Limit::MemoryMb)
        && (language == Language::Python || !needs.load.takes_storage_or_processes())
        && matches!(&runs[..], [run] if is_plain(run) && is_untimed(run));
    let (repeats, has_twin) =
        (runs.iter().any(|run| !run.repeated.is_empty()), runs.iter().any(|run| run.twin.is_some()));
    Ok(Needs { repeats, has_twin, suits_crowd, ..needs })
}

impl Selected {
    /// Its outcome in each language that it may run in, going by the files alone.
    fn candidates<'a>(
        &'a self,
        target: &'a Target,
        backend: &'a Capabilities,
    ) -> impl Iterator<Item = (Language, Result<Needs, NotApplicable>)> {
        let is_stated = |language: &Language| target.languages.is_empty() || target.languages.contains(language);
        let wanted = Language::iter().filter(|language| self.language.is_none_or(|wanted| wanted == *language));
        wanted.filter(is_stated).map(|language| (language, needs_of(&self.drill, language, backend)))
    }

    fn absence(&self, target: &Target) -> Option<String> {
        if !target.runs_code && !self.drill.uses_file_tools() {
            return Some("the target has only file tools, and runs no code".into());
        }
        if self.drill.remote_only && target.host != Some(Host::Remote) {
            return Some("it is for remote targets; here other drills watch the host itself".into());
        }
        self.drill.all_promises().into_iter().find_map(|promise| target.absence(promise))
    }

    /// The languages that the preflight must try for it.
    pub fn languages_to_try(&self, target: &Target, backend: &Capabilities) -> BTreeSet<Language> {
        if self.drill.uses_file_tools() {
            return BTreeSet::new();
        }
        let mut written =
            self.candidates(target, backend).filter(|(_, needs)| !matches!(needs, Err(NotApplicable::Unwritten(_))));
        match written.next().filter(|_| self.absence(target).is_none()) {
            Some((first, Ok(needs))) if needs.samples => written.map(|(language, _)| language).chain([first]).collect(),
            first => first.into_iter().map(|(language, _)| language).collect(),
        }
    }

    /// File tools have a backend and a preflight of their own, so nothing that guests showed counts.
    fn decide_without_guest(self, target: &Target, backend: &Capabilities) -> Trial {
        let language = Language::Python;
        let fate = match (self.absence(target), needs_of(&self.drill, language, backend)) {
            (Some(reason), _) => skip(SkipKind::Absent, reason),
            (_, Err(NotApplicable::Skip(skip))) => Fate::Skip(skip),
            _ => Fate::Run,
        };
        Trial { drill: self.drill, language, fate, needs: Needs::default() }
    }

    pub fn decide(self, target: &Target, backend: &Capabilities, readiness: &Readiness) -> Trial {
        if self.drill.uses_file_tools() {
            return self.decide_without_guest(target, backend);
        }
        let rank = |language, needs: &Result<Needs, NotApplicable>| {
            (
                matches!(needs, Err(NotApplicable::Unwritten(_))),
                !readiness.works(language),
                is_unbounded(backend, language),
            )
        };
        let mut best: Option<(Language, Result<Needs, NotApplicable>)> = None;
        for candidate in self.candidates(target, backend) {
            let is_ideal = rank(candidate.0, &candidate.1) == (false, false, false);
            best = best.filter(|best| rank(best.0, &best.1) <= rank(candidate.0, &candidate.1)).or(Some(candidate));
            if is_ideal {
                break;
            }
        }
        let (language, planned) = best.unwrap_or_else(|| {
            let language = self.language.unwrap_or(Language::Python);
            let reason = format!("{language} is not among the target's `languages`");
            (language, Err(NotApplicable::Unwritten(Skip { kind: SkipKind::Absent, reason })))
        });
        let lacking = || self.drill.all_promises().iter().find_map(|promise| readiness.lacks.get(promise).cloned());
        let fate = match (
            self.absence(target).or_else(lacking),
            &planned,
            &readiness.failure,
            readiness.languages.get(&language),
        ) {
            (Some(reason), ..) => skip(SkipKind::Absent, reason),
            (_, Err(NotApplicable::Unwritten(skip)), ..) => Fate::Skip(skip.clone()),
            (_, _, Some(failure), _) => Fate::Doubt(failure.clone()),
            (.., Some(LanguageSupport::Absent(reason))) => {
                skip(SkipKind::Absent, format!("the target has no {language}: {reason}"))
            }
            (_, Err(NotApplicable::Skip(skip)), ..) => Fate::Skip(skip.clone()),
            (.., Some(LanguageSupport::Failed(reason))) | (_, Err(NotApplicable::Unprovable(reason)), ..) => {
                Fate::Doubt(reason.clone())
            }
            (_, Ok(needs), ..) => self.fate_on_this_host(needs, backend, readiness),
        };
        Trial { drill: self.drill, language, fate, needs: planned.unwrap_or_default() }
    }

    fn fate_on_this_host(&self, needs: &Needs, backend: &Capabilities, readiness: &Readiness) -> Fate {
        let target = &backend.target;
        let has_fixed_limit = self.drill.runs().any(|run| run.ending == Ending::Timeout) && !target.times_each_call;
        if !backend.guest.reach.covers(needs.reach) {
            match target.is_remote {
                true => skip(SkipKind::Unseen, "it needs decoys on the guest's host, and the target is remote"),
                false => Fate::Doubt(readiness.unreached.clone()),
            }
        } else if has_fixed_limit && target.caps.timeout_ms > LONGEST_LIMIT_MS {
            Fate::Doubt(format!(
                "the time limit cannot be shortened, and no drill waits more than {} s for one",
                LONGEST_LIMIT_MS / 1000
            ))
        } else {
            Fate::Run
        }
    }
}
