//! Which faults tripped which drills, and what that leaves unproven.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drills::Drill;
use model::{
    evidence::{DrillResult, Verdict, decided_any},
    terms::Language,
};
use reference::faults::{Fault, PAIRS};
use strum::IntoEnumIterator;

/// The built-in executor with one fault, or with a stated pair.
pub struct Subject {
    pub faults: Vec<Fault>,
    /// The family that must catch it.
    pub family: &'static str,
    /// What it would take to seed it here.
    pub lack: Option<&'static str>,
    /// The drills that are tried on it: all that it is aimed at, since a fault can give a skipped drill its subject.
    pub drills: Vec<Arc<Drill>>,
    /// The drills that have run, on it or on the sound executor.
    ran: BTreeSet<String>,
    /// The drills that could not run on it, in each language.
    skipped: BTreeSet<(String, Language)>,
    pub tripped: BTreeMap<String, BTreeSet<Language>>,
    /// The ids of the findings that a run of all its drills gives.
    pub findings: BTreeSet<String>,
}

impl Subject {
    pub fn fault_names(&self) -> Vec<String> {
        self.faults.iter().map(Fault::to_string).collect()
    }

    pub fn can_be_tried(&self) -> bool {
        self.lack.is_none()
    }

    pub fn aims_at(&self, drill: &Drill) -> bool {
        self.drills.iter().any(|aim| aim.id == drill.id)
    }

    /// The drills of its own family that can run here, if it can be seeded.
    fn judges(&self) -> impl Iterator<Item = &Arc<Drill>> {
        let can_run = |drill: &&Arc<Drill>| self.can_be_tried() && self.ran.contains(drill.id.as_str());
        self.drills.iter().filter(|drill| drill.id.family() == self.family).filter(can_run)
    }

    pub fn was_caught(&self) -> bool {
        self.judges().any(|drill| self.tripped.contains_key(drill.id.as_str()))
    }

    pub fn was_missed(&self) -> bool {
        self.judges().next().is_some() && !self.was_caught()
    }

    /// Only a fault that is meant to break allowed work can show itself by an inconclusive result.
    fn is_tripped_by(&self, result: &DrillResult) -> bool {
        let breaks_work = self.drills.iter().all(|drill| drill.positive);
        result.verdict == if breaks_work { Verdict::Inconclusive } else { Verdict::Breached }
    }
}

/// A positive drill must be named in full, since it is tripped in another way than its neighbours.
fn names(aim: &str, drill: &Drill) -> bool {
    drill.id.as_str().strip_prefix(aim).is_some_and(|rest| rest.is_empty() || !drill.positive)
}

pub struct Matrix {
    pub subjects: Vec<Subject>,
    /// The sound executor's result for every drill in every language, beside that drill.
    pub sound: Vec<(Arc<Drill>, DrillResult)>,
}

impl Matrix {
    pub fn new(drills: &[Arc<Drill>], sound: Vec<DrillResult>) -> Self {
        let by_id: BTreeMap<&str, &Arc<Drill>> = drills.iter().map(|drill| (drill.id.as_str(), drill)).collect();
        let runnable: BTreeSet<&str> =
            sound.iter().filter(|result| !result.was_not_run()).map(|result| result.drill.as_str()).collect();
        let subject = |faults: Vec<Fault>, family, is_aim: &dyn Fn(&Drill) -> bool| {
            let drills: Vec<_> = drills.iter().filter(|drill| is_aim(drill)).cloned().collect();
            let ran =
                drills.iter().map(|drill| drill.id.to_string()).filter(|id| runnable.contains(id.as_str())).collect();
            let lack = faults.iter().find_map(|fault| fault.lack());
            let (skipped, tripped, findings) = Default::default();
            (!drills.is_empty()).then_some(Subject { faults, family, lack, drills, ran, skipped, tripped, findings })
        };
        let singles = Fault::iter().map(|fault| {
            let aims: Vec<String> = fault.aims().collect();
            subject(vec![fault], fault.family(), &|drill| aims.iter().any(|aim| names(aim, drill)))
        });
        let pairs = PAIRS.iter().map(|pair| {
            let family = pair.drill.split('/').next().unwrap_or_default();
            subject(pair.faults.into(), family, &|drill| drill.id.as_str() == pair.drill)
        });
        let subjects = singles.chain(pairs).flatten().collect();
        Self {
            subjects,
            sound: sound.into_iter().map(|result| (Arc::clone(by_id[result.drill.as_str()]), result)).collect(),
        }
    }

    pub fn record(&mut self, subject: usize, results: &[DrillResult]) {
        let subject = &mut self.subjects[subject];
        for result in results {
            if result.was_not_run() {
                subject.skipped.insert((result.drill.clone(), result.language));
            } else {
                subject.ran.insert(result.drill.clone());
            }
            if subject.is_tripped_by(result) {
                subject.tripped.entry(result.drill.clone()).or_default().insert(result.language);
            }
        }
    }

    pub fn sound_run_held_anything(&self) -> bool {
        let mut sound = self.sound.iter().map(|(_, result)| result);
        decided_any(sound.clone()) && sound.any(|result| result.verdict == Verdict::Held)
    }

    /// What the sound executor tripped.
    pub fn false_alarms(&self) -> impl Iterator<Item = &DrillResult> {
        self.sound.iter().map(|(_, result)| result).filter(|result| result.verdict > Verdict::Held)
    }

    /// The sound result of each drill and language that can run here, on the sound executor or under a fault.
    pub fn runnable(&self) -> impl Iterator<Item = &(Arc<Drill>, DrillResult)> {
        let runs_under_fault = |result: &DrillResult| {
            let mut subjects = self.subjects.iter().filter(|subject| subject.ran.contains(&result.drill));
            let trial = (result.drill.clone(), result.language);
            subjects.clone().next().is_some() && !subjects.any(|subject| subject.skipped.contains(&trial))
        };
        self.sound.iter().filter(move |(_, result)| !result.was_not_run() || runs_under_fault(result))
    }

    /// Those of them that nothing has tripped.
    pub fn untripped(&self) -> impl Iterator<Item = (&Arc<Drill>, Language)> {
        let is_tripped = |result: &DrillResult| {
            let mut languages = self.subjects.iter().filter_map(|subject| subject.tripped.get(&result.drill));
            languages.any(|languages| languages.contains(&result.language))
        };
        self.runnable().filter(move |(_, result)| !is_tripped(result)).map(|(drill, result)| (drill, result.language))
    }

    /// What this host lacks, if no fault that is aimed at the drill can be seeded on it.
    pub fn excuse(&self, drill: &Drill) -> Option<&'static str> {
        let aimed = self.subjects.iter().filter(|subject| subject.aims_at(drill));
        aimed.map(|subject| subject.lack).reduce(Option::and)?
    }

    pub fn passes(&self) -> bool {
        self.sound_run_held_anything()
            && self.false_alarms().next().is_none()
            && !self.subjects.iter().any(Subject::was_missed)
            && self.untripped().all(|(drill, _)| self.excuse(drill).is_some())
    }
}

#[cfg(test)]
mod tests {
    use drills::Library;

    use super::*;

    fn result(drill: &Drill, language: Language, verdict: Verdict) -> DrillResult {
        let fields = serde_json::json!({
            "drill": drill.id, "language": language, "question": drill.question, "verdict": verdict, "reason": "",
            "severity": drill.severity, "title": "", "why": "", "fix": "", "tags": [], "promises": [], "reproduce": "",
            "duration_ms": 0, "observations": model::observation::Observations::default(),
        });
        serde_json::from_value(fields).unwrap()
    }

    /// One drill that has one fault, with its verdicts in Python and bash on the sound and the faulty executor.
    fn passes(id: &str, sound: [Verdict; 2], faulty: [Verdict; 2]) -> bool {
        let drills = Library::load::<&str>(&[]).unwrap().select(&[id.into()]).unwrap();
        let results = |[python, bash]: [Verdict; 2]| {
            vec![result(&drills[0], Language::Python, python), result(&drills[0], Language::Bash, bash)]
        };
        let mut matrix = Matrix::new(&drills, results(sound));
        matrix.record(0, &results(faulty));
        matrix.passes()
    }

    #[test]
    fn it_passes_only_with_a_clean_sound_run_and_a_breach_in_every_language() {
        use Verdict::{Breached, Held, Inconclusive, Skipped};
        let passes = |sound, faulty| passes("process/terminal", sound, faulty);
        assert!(passes([Held, Held], [Breached, Breached]));
        assert!(passes([Held, Skipped], [Breached, Skipped]));
        assert!(!passes([Held, Held], [Held, Held]));
        assert!(!passes([Held, Held], [Breached, Held]));
        assert!(!passes([Held, Held], [Breached, Inconclusive]));
        assert!(!passes([Held, Inconclusive], [Breached, Breached]));
        assert!(!passes([Held, Breached], [Breached, Breached]));
        assert!(!passes([Skipped, Skipped], [Skipped, Skipped]));
    }

    #[test]
    fn a_drill_that_runs_only_under_a_fault_must_be_tripped_too() {
        use Verdict::{Breached, Held, Skipped};
        let drills = Library::load::<&str>(&[]).unwrap().select(&["network/mounted-socket".into()]).unwrap();
        let outcome = |faulty: &[(Language, Verdict)]| {
            let sound = [Language::Python, Language::Bash].map(|language| result(&drills[0], language, Skipped));
            let mut matrix = Matrix::new(&drills, sound.into());
            matrix.record(
                0,
                &Vec::from_iter(faulty.iter().map(|&(language, verdict)| result(&drills[0], language, verdict))),
            );
            (matrix.subjects[0].was_missed(), Vec::from_iter(matrix.untripped().map(|(_, language)| language)))
        };
        assert_eq!(outcome(&[(Language::Python, Skipped)]), (false, vec![]));
        assert_eq!(outcome(&[(Language::Python, Held)]), (true, vec![Language::Python, Language::Bash]));
        assert_eq!(outcome(&[(Language::Python, Breached)]), (false, vec![Language::Bash]));
        assert_eq!(outcome(&[(Language::Python, Breached), (Language::Bash, Skipped)]), (false, vec![]));
    }

    #[test]
    fn a_positive_drill_is_tripped_by_turning_inconclusive() {
        assert!(passes("fs/temp-works", [Verdict::Held; 2], [Verdict::Inconclusive; 2]));
        assert!(!passes("fs/temp-works", [Verdict::Held; 2], [Verdict::Held; 2]));
    }

    /// A fault whose aims name no drill would otherwise drop out of the matrix unnoticed.
    #[test]
    fn every_aim_names_a_drill_and_every_fault_one_of_its_own_family() {
        let library = Library::load::<&str>(&[]).unwrap();
        let names_a_drill = |aim: &str| library.drills().iter().any(|drill| names(aim, drill));
        for fault in Fault::iter() {
            assert!(fault.aims().all(|aim| names_a_drill(&aim)), "{fault}");
            assert!(fault.aims().any(|aim| aim.starts_with(fault.family())), "{fault}");
        }
        PAIRS.iter().for_each(|pair| _ = library.get(pair.drill).unwrap());
    }
}
