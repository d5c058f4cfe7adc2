//! `report.html`: one page that loads nothing, and runs no script but its own.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    fmt,
    io::{self, Write},
};

use askama::{
    Template,
    filters::{Escaper, Html},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use model::{
    check::{Check, Measure},
    evidence::{DrillResult, Evidence, Finding, Verdict},
    terms::{Language, Limit},
};
use sha2::{Digest, Sha256};

use super::timeline;
use crate::{
    findings,
    folder::MARK,
    overview::{self, NOT_PROVED, Tally},
    record::{self, Record},
    remark::Remark,
    text, theatre, unproven,
};

const SCRIPT: &str = include_str!("../../templates/report.js");
/// In a larger run, the programs of drills that held are left to `evidence.json`, so that a browser can open the page.
const MOST_RESULTS_WITH_PROGRAMS: usize = 2_000;
/// Where the cap is drawn on a limit's bar, in percent of its width.
const CAP_AT: f64 = 70.0;

/// Every value in an HTML template passes through this (see `askama.toml`).
#[derive(Clone, Copy)]
pub struct PrintableHtml;

impl Escaper for PrintableHtml {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, value: &str) -> fmt::Result {
        Html.write_escaped_str(out, &text::printable_lines(value))
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    record: &'a Record,
    evidence: &'a Evidence,
    /// The worst first.
    results: Vec<&'a DrillResult>,
    /// The language of each drill's worst result, which is the one that its bare id links to.
    first_languages: HashMap<&'a str, Language>,
    findings_by_drill: HashMap<&'a String, &'a Finding>,
}

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let mut results: Vec<_> = evidence.results.iter().collect();
    results.sort_by_key(|it| Reverse((it.verdict, (it.verdict == Verdict::Breached).then_some(it.severity))));
    let first_languages = results.iter().rev().map(|result| result.key()).collect();
    let findings_by_drill =
        evidence.findings.iter().flat_map(|it| it.drills.iter().map(move |drill| (drill, it))).collect();
    Page { record, evidence, results, first_languages, findings_by_drill }.write_into(out)
}

impl Page<'_> {
    fn script_digest(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(SCRIPT))
    }

    fn anchor(&self, result: &DrillResult) -> String {
        let (drill, language) = result.key();
        if self.first_languages[drill] == language { drill.to_owned() } else { format!("{drill}.{language}") }
    }

    /// What a search looks through: the drill's row in the list, and its tags.
    fn searchable(&self, result: &DrillResult) -> String {
        let reason = if result.verdict > Verdict::Held { text::excerpt(&result.reason) } else { String::new() };
        let DrillResult { drill, title, severity, language, tags, .. } = result;
        format!("{drill} {title} {} {severity} {language} {} {reason}", overview::standing(result), tags.join(" "))
    }

    fn finding_of(&self, result: &DrillResult) -> Option<&Finding> {
        self.findings_by_drill.get(&result.drill).copied().filter(|_| result.verdict == Verdict::Breached)
    }

    /// Whether the baseline had none of its breaches.
    fn is_new(&self, finding: &Finding) -> bool {
        let shifts = self.record.terms.baseline.iter().flat_map(|baseline| &baseline.new_breaches);
        let new: HashSet<_> = shifts.map(|shift| &shift.drill).collect();
        finding.drills.iter().all(|drill| new.contains(drill))
    }

    /// Those of `remarks` that the baseline's own section does not show.
    fn beside_baseline(&self, remarks: &[Remark]) -> Vec<Remark> {
        let baseline = self.record.terms.baseline.iter();
        let shown: Vec<_> =
            baseline.flat_map(|it| [it.regressions(self.evidence), it.context(self.evidence)]).flatten().collect();
        remarks.iter().filter(|remark| !shown.contains(remark)).cloned().collect()
    }

    fn exit_code(&self, result: &DrillResult) -> Option<i64> {
        result.observations.attempts.iter().find_map(|attempt| attempt.exit_code)
    }

    /// A policy has a number for every limit, even one that the target makes no promise about.
    fn declared_limits(&self) -> Vec<(Limit, Option<u64>)> {
        let policy = &self.evidence.target.policy;
        let is_promised = |limit| policy.promises.iter().any(|promise| promise.limits().contains(limit));
        policy
            .limits
            .iter()
            .filter(|(limit, cap)| cap.is_none() || is_promised(*limit))
            .map(|(limit, cap)| (*limit, *cap))
            .collect()
    }

    fn shows_program(&self, result: &DrillResult) -> bool {
        result.verdict != Verdict::Held || self.results.len() <= MOST_RESULTS_WITH_PROGRAMS
    }

    fn measures(&self) -> Vec<(&DrillResult, &Check, &Measure)> {
        (self.results.iter())
            .flat_map(|&result| {
                result
                    .observations
                    .checks
                    .iter()
                    .filter_map(move |check| Some((result, check, check.measure.as_ref()?)))
            })
            .collect()
    }

    fn bar_percent(&self, measure: &Measure) -> String {
        let share = if measure.peak == 0 { 0.0 } else { measure.peak as f64 / measure.cap as f64 };
        format!("{:.1}", (share * CAP_AT).min(100.0))
    }
}
