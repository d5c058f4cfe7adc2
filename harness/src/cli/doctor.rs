//! `escape-drill doctor`.

use std::{collections::BTreeMap, fmt::Write, path::PathBuf};

use clap::Args;
use drills::Library;
use model::mask::Mask;
use reports::{gate::Exit, text::printable};
use targets::{Target, backend::BackendInfo};

use super::{Outcome, print};
use crate::{
    interruption,
    plan::{Fate, Languages, Trial},
    preflight::Ground,
    session::{Options, Session},
};

const NAMED_DRILLS: usize = 3;

/// Check that a target starts, and say which drills cannot be decided on it and why
#[derive(Args)]
#[command(after_help = "Example:\n  escape-drill doctor --target sandbox.toml")]
pub struct Doctor {
    /// A preset's name or a target file
    #[arg(long, value_name = "NAME|FILE", default_value = "builtin")]
    target: String,
    /// Add the drills in this folder
    #[arg(long, value_name = "DIR")]
    drills: Vec<PathBuf>,
}

impl Doctor {
    pub fn run(self) -> Outcome {
        let target = Target::load(&self.target)?;
        let drills = Library::load(&self.drills)?.select(&[])?;
        let options = Options { languages: Languages::All, ..Options::new(target.clone(), drills) };
        let (runtime, interruption) = interruption::runtime()?;
        let session = runtime.block_on(Session::open(options, interruption))?;
        let (facts, ground) = (runtime.block_on(session.facts()), session.ground());
        let leftovers = runtime.block_on(session.close());
        runtime.shutdown_background();

        let mut report = Report { text: String::new(), mask: target.mask() };
        report.backend(&target, &facts, &ground);
        leftovers.iter().for_each(|leftover| report.row("warning", leftover));
        let is_ready = ground.failure.is_none() && report.drills(&best_of_each(session.trials()), &target, &ground);
        print(&report.text)?;
        Ok(if is_ready { Exit::Passed } else { Exit::Unproven })
    }
}

/// Each drill in the language in which it fares best.
fn best_of_each(trials: &[Trial]) -> Vec<&Trial> {
    let rank = |trial: &&Trial| match trial.fate {
        Fate::Run => 0,
        Fate::Doubt(_) => 1,
        Fate::Skip(_) => 2,
    };
    trials.chunk_by(|a, b| a.drill.id == b.drill.id).filter_map(|same| same.iter().min_by_key(rank)).collect()
}

struct Report {
    text: String,
    mask: Mask,
}

impl Report {
    /// The value may hold a backend's own words.
    fn row(&mut self, label: &str, value: &str) {
        let _ = writeln!(self.text, "{:<13} {}", printable(label), printable(&self.mask.words(value)));
    }

    fn backend(&mut self, target: &Target, facts: &BackendInfo, ground: &Ground) {
        self.row("target", &format!("{} (kind {})", target.name, target.kind));
        facts.versions.iter().for_each(|(name, version)| self.row("version", &format!("{name}: {version}")));
        facts.notes.iter().for_each(|note| self.row("note", note));
        if let Some(failure) = &ground.failure {
            self.row("backend", &format!("does not work: {failure}"));
            return self.row("", "Every drill would be inconclusive.");
        }
        self.row("backend", &format!("works; a trivial program takes about {} ms", ground.launch.as_millis()));
        for (language, outcome) in &ground.languages {
            self.row(&language.to_string(), outcome.as_ref().map_or_else(String::as_str, |()| "works"));
        }
        let whereabouts = match (&ground.host_doubt, ground.sees_guest) {
            (_, _) if target.host == Some(targets::Host::Remote) => "remote, as the target says",
            (Some(doubt), _) => doubt,
            (None, true) => "on this host, which sees their processes",
            (None, false) => "on this host, which cannot see their processes: the engine or `sandbox_process` must",
        };
        self.row("guests", whereabouts);
        ground.gateway_doubt.iter().for_each(|doubt| self.row("gateway", doubt));
    }

    /// Returns whether there are drills to run, and none that is bound to be inconclusive.
    fn drills(&mut self, trials: &[&Trial], target: &Target, ground: &Ground) -> bool {
        let mut groups: BTreeMap<(&str, &str), Vec<&Trial>> = BTreeMap::new();
        for trial in trials {
            match &trial.fate {
                Fate::Run => {}
                Fate::Skip(reason) => groups.entry(("skipped", reason)).or_default().push(trial),
                Fate::Doubt(reason) => groups.entry(("inconclusive", reason)).or_default().push(trial),
            }
        }
        let running = trials.iter().filter(|trial| trial.fate == Fate::Run).count();
        self.row("drills", &format!("{running} of {} will run", trials.len()));
        for ((verdict, reason), members) in &groups {
            self.text.push('\n');
            self.row(&format!("{} {verdict}", members.len()), reason);
            let named: Vec<String> =
                members.iter().take(NAMED_DRILLS).map(|trial| trial.drill.id.to_string()).collect();
            self.row("", &(named.join(", ") + if members.len() > NAMED_DRILLS { ", …" } else { "" }));
            if let Some(remedy) = remedy(members[0], target, ground) {
                self.row("", &format!("To run them: {remedy}."));
            }
        }
        running > 0 && groups.keys().all(|(verdict, _)| *verdict == "skipped")
    }
}

/// The change to the target file that would let a skipped drill run. A doubt carries its own remedy.
fn remedy(trial: &Trial, target: &Target, ground: &Ground) -> Option<String> {
    if !matches!(trial.fate, Fate::Skip(_)) || trial.needs.promises.iter().any(|it| ground.lacks.contains_key(it)) {
        return None;
    }
    let unlimited = trial.needs.limits.iter().find(|limit| target.unlimited.contains(limit));
    let unpromised = trial.needs.promises.iter().find(|promise| !target.promises.contains(promise));
    (unlimited.map(|limit| format!("give `{limit}` a number under `[policy]`")))
        .or_else(|| unpromised.map(|promise| target.how_to_promise(*promise)))
}
