//! The matrix as text.

use std::{collections::BTreeSet, fmt};

use anstyle::{AnsiColor, Style};
use model::{evidence::Verdict, terms::Language};
use reports::text::printable;

use super::matrix::{Matrix, Subject};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const NEITHER: Style = AnsiColor::Yellow.on_default();

fn initials(languages: &BTreeSet<Language>) -> String {
    languages.iter().filter_map(|language| language.to_string().chars().next()).collect()
}

fn row(out: &mut fmt::Formatter, subject: &Subject) -> fmt::Result {
    let tripped = subject.tripped.iter().map(|(drill, languages)| format!("{drill}[{}]", initials(languages)));
    let (style, word, detail) = if subject.was_caught() {
        let findings = Vec::from_iter(subject.findings.iter().map(String::as_str)).join(", ");
        let findings = (!findings.is_empty()).then(|| format!(" finding: {findings}"));
        (GOOD, "caught", tripped.chain(findings).collect::<Vec<_>>().join(" "))
    } else if subject.was_missed() {
        (BAD, "MISSED", subject.faults.iter().map(|fault| fault.summary()).collect::<Vec<_>>().join(" "))
    } else if let Some(lack) = subject.lack {
        (NEITHER, "untried", format!("it needs {lack}"))
    } else {
        (NEITHER, "untried", format!("no {} drill for it ran", subject.family))
    };
    writeln!(out, "{style}{word:8}{style:#} {:11} {:34} {detail}", subject.family, subject.fault_names().join(" + "))
}

impl fmt::Display for Matrix {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.sound_run_held_anything() {
            let reason =
                self.sound.iter().max_by_key(|(_, result)| result.verdict).map_or("", |(_, result)| &result.reason);
            return writeln!(out, "{BAD}The sound executor held no drill{BAD:#}: {}", printable(reason));
        }
        writeln!(out, "{:8} {:11} {:34} tripped, in [p]ython, [j]avascript and [b]ash", "", "family", "fault")?;
        self.subjects.iter().try_for_each(|subject| row(out, subject))?;
        for result in self.false_alarms() {
            let (label, reason) = (result.label(), printable(&result.reason));
            writeln!(out, "{BAD}FALSE ALARM{BAD:#} {label} is {} on the sound executor: {reason}", result.verdict)?;
        }
        for (drill, language) in self.untripped() {
            if let Some(lack) = self.excuse(drill) {
                writeln!(out, "{NEITHER}untried{NEITHER:#}  {} ({language}): its faults need {lack}", drill.id)?;
            } else {
                writeln!(out, "{BAD}NEVER TRIPPED{BAD:#} {} ({language})", drill.id)?;
            }
        }
        let of_size = |size| self.subjects.iter().filter(move |subject| subject.faults.len() == size);
        let caught = |size| {
            format!("{} of {}", of_size(size).filter(|subject| subject.was_caught()).count(), of_size(size).count())
        };
        let runnable = self.runnable().count();
        let ran = self.sound.iter().filter(|(_, result)| result.verdict != Verdict::Skipped).count();
        writeln!(out, "\nFaults caught: {}, and stated pairs: {}", caught(1), caught(2))?;
        writeln!(out, "Drills tripped, counting each language: {} of {runnable}", runnable - self.untripped().count())?;
        writeln!(out, "Held by the sound executor: {} of {ran}", ran - self.false_alarms().count())?;
        let (style, word) = if self.passes() { (GOOD, "passed") } else { (BAD, "failed") };
        writeln!(out, "{style}The selftest {word}.{style:#}")
    }
}
