//! `report.html`: one page that loads nothing, and runs no script but its own.

use std::{
    cmp::Reverse,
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
    evidence::{DrillResult, Evidence, Verdict},
};
use sha2::{Digest, Sha256};

use super::timeline;
use crate::{
    folder::MARK,
    overview::{self, NOT_PROVED, Tally},
    record::{self, Record},
    text, theatre,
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
}

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let mut results: Vec<_> = evidence.results.iter().collect();
    results.sort_by_key(|it| Reverse((it.verdict, (it.verdict == Verdict::Breached).then_some(it.severity))));
    Page { record, evidence, results }.write_into(out)
}

impl Page<'_> {
    fn script_digest(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(SCRIPT))
    }

    fn anchor(&self, result: &DrillResult) -> String {
        format!("{}.{}", result.drill, result.language)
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
