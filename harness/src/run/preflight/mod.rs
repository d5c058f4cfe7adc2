//! Starts the backend and finds out what drills can rely on: its languages, its speed, and what its guests have.

mod guest;
mod guestless;
mod saved;
mod trivial;
mod variables;

use std::collections::BTreeSet;

use drills::runtime::is_unbounded;
use futures_util::future::join_all;
use model::terms::Language;
use strum::IntoEnumIterator;

pub use self::saved::SharedPreflight;
use self::trivial::{Trivial, try_language};
use super::{backend, context::Context};
use crate::plan::readiness::{LanguageSupport, Readiness};

/// Fills in the context. With no languages to try, every drill is skipped anyway and nothing is started.
pub async fn run(context: &mut Context, languages: BTreeSet<Language>, shared: Option<&SharedPreflight>) -> Readiness {
    let mut readiness = Readiness::default();
    if languages.is_empty() {
        return readiness;
    }
    if let Some(trouble) = context.machines.trouble() {
        return Readiness { failure: Some(trouble), ..readiness };
    }
    // A site is started anew for each session, and may be another machine each time.
    let shared = shared.filter(|_| context.target.site.is_none() && languages.len() == 1);
    let restored = shared.and_then(|shared| shared.restore(context, &languages));
    let backend = match backend::start(context, context.launcher()).await {
        Ok(backend) => context.backend.insert(backend).clone(),
        Err(error) => {
            return Readiness { failure: Some(explain(context, error, languages.first().copied()).await), ..readiness };
        }
    };
    if let Some(restored) = restored {
        guest::sweep_writable_mounts(context).await;
        return Readiness { lacks: backend.lacks(), ..restored };
    }
    readiness.lacks = backend.lacks();
    let (stated, mut tries) = (context.target.languages.clone(), Vec::<Trivial>::new());
    for together in Vec::from_iter(&languages).chunks(context.target.concurrency.unwrap_or(languages.len()).max(1)) {
        tries.extend(join_all(together.iter().map(|language| try_language(context, &backend, **language))).await);
    }
    tries.iter().for_each(|tried| note_fingerprint(context, tried));
    for language in Language::iter()
        .filter(|language| !languages.contains(language) && (stated.is_empty() || stated.contains(language)))
    {
        // A backend that broke down over one language is not asked about the next.
        if tries.iter().all(|tried| !can_prove(context, tried) && tried.record.answer.broken.is_none()) {
            let tried = try_language(context, &backend, language).await;
            note_fingerprint(context, &tried);
            tries.push(tried);
        }
    }
    for Trivial { language, support, record, .. } in &tries {
        tracing::debug!(%language, works = *support == LanguageSupport::Works, "preflight");
        readiness.languages.insert(*language, support.clone());
        let mut samples = context.samples.borrow_mut();
        match support {
            LanguageSupport::Absent(_) => continue,
            LanguageSupport::Failed(reason) => {
                samples.languages.insert(*language, Some(format!("{reason}; if it has none, state `languages`")))
            }
            LanguageSupport::Works => samples.languages.insert(*language, None),
        };
        samples.add(record.to_sample());
    }
    let works = |tried: &Trivial| tried.support == LanguageSupport::Works;
    match tries.iter().position(|tried| can_prove(context, tried)).or(tries.iter().position(works)) {
        Some(best) => readiness.unreached = guest::describe(context, &backend, tries.swap_remove(best)).await,
        None => {
            let (LanguageSupport::Absent(reason) | LanguageSupport::Failed(reason)) = tries[0].support.clone() else {
                return readiness;
            };
            readiness.failure = Some(match guestless::reason(context, &backend, &tries).await {
                Some(limit) => format!("{limit} The failure: {}", context.mask.words(&reason)),
                None => explain(context, reason, (!tries[0].was_abandoned()).then_some(tries[0].language)).await,
            });
        }
    }
    shared.inspect(|shared| shared.keep(context, &readiness));
    Readiness { failure: context.machines.trouble().or(readiness.failure), ..readiness }
}

fn note_fingerprint(context: &mut Context, tried: &Trivial) {
    let fingerprint = tried.record.sample().map(|report| (tried.language, report.clone()));
    context.capabilities.guest.fingerprints.extend(fingerprint);
}

fn can_prove(context: &Context, tried: &Trivial) -> bool {
    tried.support == LanguageSupport::Works && !is_unbounded(&context.capabilities, tried.language)
}

/// Adds the remedy, where one is known. With a language, it may try the backend again to find one.
async fn explain(context: &Context, failure: String, language: Option<Language>) -> String {
    let remedy = match fixtures::apparmor::remedy(&failure) {
        Some(remedy) => Some(remedy),
        None => variables::remedy(context, &failure, language).await,
    };
    remedy.map_or(failure.clone(), |remedy| format!("{remedy} The failure: {}", context.mask.words(&failure)))
}
