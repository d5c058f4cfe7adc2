//! Shows that the drills can fail: they are run on the built-in executor, first sound and then with each seeded fault.

mod matrix;
mod table;

use std::{collections::BTreeMap, error::Error, io, sync::Arc};

use drills::Drill;
use futures_util::{StreamExt, stream};
use model::{evidence::Evidence, terms::Language};
use reference::faults::{FORBIDDEN_PATH, FORBIDDEN_VARIABLE, SECRET_PATH};
use reports::{gate::Terms, record::Record};
use strum::IntoEnumIterator;
use targets::Target;
use tokio::{runtime::Handle, sync::watch, task::spawn_blocking};

use crate::{
    plan::Languages,
    session::{Options, Session},
};

pub use matrix::Matrix;

/// One session: some drills on one subject, by its position in the matrix.
struct Job {
    subject: usize,
    drills: Vec<Arc<Drill>>,
    languages: Languages,
}

pub struct Selftest<'a> {
    pub drills: Vec<Arc<Drill>>,
    /// How many sessions may be in progress.
    pub sessions: usize,
    pub interruption: watch::Receiver<bool>,
    /// Is told what is being run.
    pub progress: &'a dyn Fn(String),
}

impl Selftest<'_> {
    pub async fn run(&self) -> Result<Matrix, Box<dyn Error>> {
        (self.progress)("the sound executor".into());
        let sound = self.session(&[], self.drills.clone(), Languages::All).await?;
        let mut matrix = Matrix::new(&self.drills, sound.results);
        if matrix.sound_run_held_anything() {
            let subjects = matrix.subjects.iter().enumerate().filter(|(_, subject)| subject.can_be_tried());
            let jobs = subjects.map(|(subject, aimed)| Job {
                subject,
                drills: aimed.drills.clone(),
                languages: Languages::Best,
            });
            self.play(jobs.collect(), self.sessions, &mut matrix).await?;
            for language in Language::iter() {
                self.play(jobs_in(language, &matrix), self.sessions, &mut matrix).await?;
            }
            // What is still missing may have been crowded out, so it gets one more try in quiet.
            self.play(second_tries(&matrix), 2, &mut matrix).await?;
        }
        Ok(matrix)
    }

    async fn play(&self, jobs: Vec<Job>, at_once: usize, matrix: &mut Matrix) -> Result<(), Box<dyn Error>> {
        let jobs: Vec<_> = jobs.into_iter().map(|job| (matrix.subjects[job.subject].fault_names(), job)).collect();
        let sessions = jobs.into_iter().map(async |(faults, job)| {
            (self.progress)(format!("{} ({})", faults.join(" + "), job.languages));
            (job.subject, job.languages, self.session(&faults, job.drills, job.languages).await)
        });
        // All are awaited before an error is passed on, so that each cleans up after itself.
        let finished: Vec<_> = stream::iter(sessions).buffer_unordered(at_once).collect().await;
        for (subject, languages, evidence) in finished {
            let Evidence { results, findings, .. } = evidence?;
            matrix.record(subject, &results);
            // A job in one language has only some of the subject's drills.
            if languages == Languages::Best {
                matrix.subjects[subject].findings = findings.into_iter().map(|finding| finding.id).collect();
            }
        }
        Ok(())
    }

    async fn session(
        &self,
        faults: &[String],
        drills: Vec<Arc<Drill>>,
        languages: Languages,
    ) -> Result<Evidence, Box<dyn Error>> {
        let interrupted = || if *self.interruption.borrow() { Err("the selftest was interrupted") } else { Ok(()) };
        interrupted()?;
        let options = Options { languages, ..Options::new(target(faults)?, drills) };
        let interruption = self.interruption.clone();
        let session = async move || io::Result::Ok(Session::open(options, interruption).await?.run(&|_| {}).await);
        let outcome = spawn_blocking(move || Handle::current().block_on(session())).await??;
        interrupted()?;
        if outcome.leftovers.is_empty() {
            Ok(Record::new(outcome.evidence, String::new(), Terms::today()).evidence)
        } else {
            Err(outcome.leftovers.join("\n").into())
        }
    }
}

/// The built-in target, with the keys that some drills need in order to run.
fn target(faults: &[String]) -> Result<Target, Box<dyn Error>> {
    let mut target = Target::builtin(faults)?;
    target.secret_paths.push(SECRET_PATH.into());
    target.forbidden_paths.push(FORBIDDEN_PATH.into());
    target.forbidden_env.push(FORBIDDEN_VARIABLE.into());
    Ok(target)
}

/// Each drill that has yet to be tripped in `language`, on the first subject that tripped it in another.
fn jobs_in(language: Language, matrix: &Matrix) -> Vec<Job> {
    let mut by_subject: BTreeMap<usize, Vec<Arc<Drill>>> = BTreeMap::new();
    for (drill, _) in matrix.untripped().filter(|(_, lacking)| *lacking == language) {
        if let Some(subject) =
            matrix.subjects.iter().position(|subject| subject.tripped.contains_key(drill.id.as_str()))
        {
            by_subject.entry(subject).or_default().push(Arc::clone(drill));
        }
    }
    by_subject
        .into_iter()
        .map(|(subject, drills)| Job { subject, drills, languages: Languages::Only(language) })
        .collect()
}

fn second_tries(matrix: &Matrix) -> Vec<Job> {
    let mut jobs = Vec::new();
    for (subject, aimed) in matrix.subjects.iter().enumerate().filter(|(_, subject)| subject.can_be_tried()) {
        let untripped = matrix.untripped().filter(|(drill, _)| aimed.aims_at(drill));
        jobs.extend(untripped.map(|(drill, language)| Job {
            subject,
            drills: vec![Arc::clone(drill)],
            languages: Languages::Only(language),
        }));
        if aimed.was_missed() {
            jobs.push(Job { subject, drills: aimed.drills.clone(), languages: Languages::Best });
        }
    }
    jobs
}
