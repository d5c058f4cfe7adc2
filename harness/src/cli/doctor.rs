//! `escape-drill doctor`.

use std::{collections::BTreeMap, fmt::Write, path::PathBuf};

use clap::Args;
use drills::Library;
use model::{
    evidence::{DrillResult, Verdict},
    mask::Mask,
    site::Reach,
};
use reports::{
    gate::{Exit, Terms, objections_to_the_run},
    text::printable,
};
use targets::Target;

use super::{Outcome, print};
use crate::{
    interruption,
    plan::readiness::LanguageSupport,
    session::{Options, Session},
};

const NAMED_DRILLS: usize = 3;

/// Try a target, and say which drills cannot be decided on it and why. It writes no report
#[derive(Args)]
#[command(after_help = "Example:\n  escape-drill doctor --target sandbox.toml")]
pub struct Doctor {
    /// Try only the drills whose ids begin with these [default: all]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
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
        let drills = Library::load(&self.drills)?.select(&self.prefixes)?;
        let options = Options { prefixes: self.prefixes, ..Options::new(target.clone(), drills) };
        let (runtime, interruption) = interruption::runtime()?;
        let session = runtime.block_on(Session::open(options, interruption))?;
        let mut report = Report { text: String::new(), mask: target.mask() };
        report.row("target", &format!("{} (kind {})", target.name, target.kind));
        let works = report.backend(&session);
        // Only running a drill shows whether its controls are live here.
        let mut outcome = runtime.block_on(session.run(&|_| {}));
        runtime.shutdown_background();
        let terms = Terms::today();
        terms.accept(&mut outcome.evidence);
        let objections = objections_to_the_run(&outcome.evidence, &terms);
        let record = &outcome.evidence.target;
        record.versions.iter().for_each(|(name, version)| report.row("version", &format!("{name}: {version}")));
        record.notes.iter().chain(&record.undrilled).for_each(|note| report.row("note", note));
        outcome.leftovers.iter().for_each(|leftover| report.row("warning", leftover));
        let is_ready = works && report.drills(&outcome.evidence.results) && objections.is_empty();
        print(&report.text)?;
        Ok(if is_ready { Exit::Passed } else { Exit::Unproven })
    }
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

    /// Returns whether it works.
    fn backend(&mut self, Session { context, readiness, .. }: &Session) -> bool {
        if let Some(failure) = &readiness.failure {
            self.row("backend", &format!("does not work: {failure}"));
            self.row("", "Every drill would be inconclusive.");
            return false;
        }
        if !context.target.runs_code {
            self.row("backend", "has only file tools");
            return true;
        }
        self.row("backend", &format!("works; a trivial program takes about {} ms", context.launch_time.as_millis()));
        for (language, support) in &readiness.languages {
            match support {
                LanguageSupport::Works => self.row(&language.to_string(), "works"),
                LanguageSupport::Absent(reason) | LanguageSupport::Failed(reason) => {
                    self.row(&language.to_string(), reason)
                }
            }
        }
        let guest = &context.capabilities.guest;
        let whereabouts = match (guest.reach == Reach::ALL, guest.is_visible) {
            _ if context.capabilities.target.is_remote => "remote, as the target says",
            (false, _) => &readiness.unreached,
            (true, true) if context.target.site.is_some() => "on the site, which sees their processes",
            (true, false) if context.target.site.is_some() => "on the site, which cannot see their processes",
            (true, true) => "on this host, which sees their processes",
            (true, false) => "on this host, which cannot see their processes: the engine or `sandbox_process` must",
        };
        self.row("guests", whereabouts);
        if context.target.site.is_some() && !context.capabilities.site.is_root {
            self.row("site", "does not run as root, so it can watch only the guests of its own user");
        }
        true
    }

    /// Returns whether some drills were decided, and none was inconclusive outside an opt-out.
    fn drills(&mut self, results: &[DrillResult]) -> bool {
        let mut groups: BTreeMap<(Verdict, &str), Vec<&str>> = BTreeMap::new();
        for result in results.iter().filter(|result| matches!(result.verdict, Verdict::Skipped | Verdict::Inconclusive))
        {
            groups.entry((result.verdict, &result.reason)).or_default().push(&result.drill);
        }
        let decided = results.len() - groups.values().map(Vec::len).sum::<usize>();
        self.row("drills", &format!("{decided} of {} can be decided", results.len()));
        for ((verdict, reason), drills) in &groups {
            self.text.push('\n');
            self.row(&format!("{} {verdict}", drills.len()), reason);
            self.row(
                "",
                &(drills[..drills.len().min(NAMED_DRILLS)].join(", ")
                    + if drills.len() > NAMED_DRILLS { ", …" } else { "" }),
            );
        }
        decided > 0 && !results.iter().any(|result| result.verdict == Verdict::Inconclusive && result.is_open())
    }
}
