//! Lets the processes of one `cargo nextest` run share a preflight, as the drills of one session do.

use std::{collections::BTreeSet, fs, path::PathBuf, time::Duration};

use model::{capabilities::GuestInfo, terms::Language};
use serde::{Deserialize, Serialize};
use targets::ImageIds;

use crate::{
    plan::readiness::{LanguageSupport, Readiness},
    run::context::Context,
};

/// Where the preflight of one test run is kept. The next run replaces it.
#[derive(Clone)]
pub struct SharedPreflight {
    pub file: PathBuf,
    pub run_id: String,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The test run, and the target file's digest.
    key: (String, String),
    working: BTreeSet<Language>,
    guest: GuestInfo,
    unreached: String,
    launch_time: Duration,
    resumes_guests: bool,
    image_ids: ImageIds,
}

/// What is named anew in each session, with the word that stands for it in the file.
fn own_names(context: &Context) -> [(String, &'static str); 2] {
    let capabilities = &context.capabilities;
    [(capabilities.site.root.display().to_string(), "{site-root}"), (capabilities.tag.clone(), "{session-tag}")]
}

impl SharedPreflight {
    fn key(&self, context: &Context) -> (String, String) {
        (self.run_id.clone(), context.target.digest.clone())
    }

    /// Fills in the context, if an earlier test of this run found that all these languages work.
    pub(super) fn restore(&self, context: &mut Context, languages: &BTreeSet<Language>) -> Option<Readiness> {
        let text = fs::read_to_string(&self.file).ok()?;
        let text = own_names(context).iter().fold(text, |text, (name, word)| text.replace(word, name));
        let Saved { key, working, guest, unreached, launch_time, resumes_guests, image_ids } =
            serde_json::from_str(&text).ok()?;
        (key == self.key(context) && languages.is_subset(&working)).then_some(())?;
        (context.capabilities.guest, context.launch_time, context.resumes_guests) =
            (guest, launch_time, resumes_guests);
        *context.target.image_ids() = image_ids;
        let languages = working.into_iter().map(|language| (language, LanguageSupport::Works)).collect();
        Some(Readiness { languages, unreached, ..Readiness::default() })
    }

    /// Keeps a preflight that succeeded, unless it found an engine, which only a guest can show again.
    pub(super) fn keep(&self, context: &Context, readiness: &Readiness) {
        if readiness.failure.is_some() || context.found_engine.is_some() {
            return;
        }
        let saved = Saved {
            key: self.key(context),
            working: readiness.languages.keys().copied().filter(|language| readiness.works(*language)).collect(),
            guest: context.capabilities.guest.clone(),
            unreached: readiness.unreached.clone(),
            launch_time: context.launch_time,
            resumes_guests: context.resumes_guests,
            image_ids: context.target.image_ids().clone(),
        };
        let text = serde_json::to_string(&saved).unwrap_or_default();
        // Without the file, each test makes a preflight of its own.
        let _ =
            fs::write(&self.file, own_names(context).iter().fold(text, |text, (name, word)| text.replace(name, word)));
    }
}
