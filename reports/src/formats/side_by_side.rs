//! Several runs in one table: a column for each backend.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use askama::Template;
use model::evidence::{DrillResult, Evidence, Verdict};

use super::{Writer, markdown};
use crate::{
    folder::MARK,
    overview::{self, NOT_PROVED, Tally},
    record::Record,
    theatre,
};

pub const PAGES: [(&str, Writer<[Record]>); 2] = [("comparison.html", write_html), ("comparison.md", write_markdown)];

#[derive(Template)]
#[template(path = "comparison.html")]
struct Page<'a> {
    records: &'a [Record],
    differing: Vec<Table>,
    unevenly_run: [Table; 1],
    agreeing: Vec<Table>,
}

impl Page<'_> {
    fn all_agree(&self) -> bool {
        self.differing.iter().chain(&self.unevenly_run).all(|table| table.rows.is_empty())
    }
}

struct Table {
    title: &'static str,
    rows: Vec<(String, Vec<Cell>)>,
}

impl Table {
    /// The rows that pass `test`, and the rest.
    fn split(self, test: fn(&[Cell]) -> bool) -> (Self, Self) {
        let (passing, rest) = self.rows.into_iter().partition(|(_, cells)| test(cells));
        (Self { title: self.title, rows: passing }, Self { title: self.title, rows: rest })
    }
}

struct Cell {
    tone: Verdict,
    word: String,
    detail: String,
}

impl Cell {
    fn new(tone: Verdict, word: impl ToString, detail: impl ToString) -> Self {
        Self { tone, word: word.to_string(), detail: detail.to_string() }
    }

    /// Several drills are green only if every one of them ran.
    fn of(results: &[&DrillResult]) -> Self {
        let tally = Tally::of(results.iter().copied());
        match tally.worst() {
            None => Self::new(Verdict::Skipped, "not run", ""),
            Some(Verdict::Held) if results.iter().any(|it| it.was_not_run()) => {
                Self::new(Verdict::Skipped, "partly shown", tally)
            }
            Some(worst) if worst > Verdict::Held && tally.accepted(worst) == tally.get(worst) => {
                Self::new(worst, format!("{worst} (accepted)"), tally)
            }
            Some(worst) => Self::new(worst, worst, tally),
        }
    }
}

/// Turns each run's labelled cells into rows. Every run gives the same labels, in the same order.
fn table(title: &'static str, records: &[Record], column: impl Fn(&Record) -> Vec<(String, Cell)>) -> Table {
    let mut rows = Vec::<(String, Vec<Cell>)>::new();
    for record in records {
        for (index, (label, cell)) in column(record).into_iter().enumerate() {
            match rows.get_mut(index) {
                Some((_, cells)) => cells.push(cell),
                None => rows.push((label, vec![cell])),
            }
        }
    }
    Table { title, rows }
}

fn summaries(records: &[Record]) -> Vec<Table> {
    let families: BTreeSet<_> = records.iter().flat_map(|it| &it.evidence.results).map(|it| it.family()).collect();
    vec![
        table("Answers", records, |record| {
            let (evidence, (tone, headline)) = (&record.evidence, overview::gate(record));
            let scope = overview::narrowing(evidence).unwrap_or_default();
            let answers = overview::answers(evidence).into_iter();
            (answers.map(|it| (it.question.to_owned(), Cell::new(it.tone(), it.wording(), it.tally))))
                .chain([("Gate".to_owned(), Cell::new(tone, headline, scope))])
                .chain([("Opt-outs".to_owned(), opt_outs(evidence))])
                .collect()
        }),
        findings(records),
        table("Real sandbox or theatre?", records, |record| {
            let rows = theatre::rows(&record.evidence).into_iter();
            rows.map(|row| (row.claim.to_owned(), Cell::new(row.tone(), row.standing, row.gaps))).collect()
        }),
        table("Families", records, |record| {
            let ours = overview::families(&record.evidence);
            families.iter().map(|it| (it.to_string(), Cell::of(ours.get(it).map_or(&[], Vec::as_slice)))).collect()
        }),
    ]
}

fn opt_outs(evidence: &Evidence) -> Cell {
    let lists: Vec<_> = overview::opt_outs(evidence).iter().map(|(how, what)| format!("{how}: {what}")).collect();
    Cell::new(Verdict::Skipped, if lists.is_empty() { "none" } else { "some" }, lists.join(". "))
}

/// Each finding of any run, the gravest first, with how every run fared on its drills.
fn findings(records: &[Record]) -> Table {
    let mut merged = BTreeMap::<_, (_, BTreeSet<_>)>::new();
    for finding in records.iter().flat_map(|record| &record.evidence.findings) {
        let (severity, drills) = merged.entry(&finding.title).or_insert((finding.severity, BTreeSet::new()));
        *severity = finding.severity.max(*severity);
        drills.extend(&finding.drills);
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_by_key(|(_, (severity, _))| Reverse(*severity));
    table("Findings", records, |record| {
        let among = |drills: &BTreeSet<&String>| {
            Vec::from_iter(record.evidence.results.iter().filter(|it| drills.contains(&it.drill)))
        };
        merged.iter().map(|(title, (_, drills))| (title.to_string(), Cell::of(&among(drills)))).collect()
    })
}

/// Each drill's worst verdict over its languages, since backends offer different ones.
fn drills(records: &[Record]) -> Table {
    let ids: BTreeSet<_> = records.iter().flat_map(|it| &it.evidence.results).map(|it| &it.drill).collect();
    table("Drills", records, |record| {
        let mut results = Vec::from_iter(&record.evidence.results);
        results.sort_by_key(|result| result.verdict);
        let worst: BTreeMap<_, _> = results.into_iter().map(|result| (&result.drill, result)).collect();
        let cell = |id| Cell { detail: String::new(), ..Cell::of(worst.get(id).copied().as_slice()) };
        ids.iter().map(|id| (id.to_string(), cell(id))).collect()
    })
}

fn write_html(records: &[Record], out: &mut dyn Write) -> io::Result<()> {
    let differ = |cells: &[Cell]| cells.iter().any(|cell| cell.word != cells[0].word);
    let (mut differing, mut agreeing): (Vec<_>, Vec<_>) =
        summaries(records).into_iter().map(|it| it.split(differ)).unzip();
    let (unlike, alike) = drills(records).split(differ);
    let (troubled, unevenly_run) = unlike.split(|cells| cells.iter().any(|cell| cell.tone > Verdict::Held));
    differing.push(troubled);
    agreeing.push(alike);
    Page { records, differing, unevenly_run: [unevenly_run], agreeing }.write_into(out)
}

fn write_markdown(records: &[Record], out: &mut dyn Write) -> io::Result<()> {
    let names: String =
        records.iter().map(|record| format!(" {} |", markdown::cell(&record.evidence.target.name))).collect();
    writeln!(out, "<!-- {MARK} -->\n## Escape drills, side by side")?;
    for Table { title, rows } in summaries(records).into_iter().filter(|table| !table.rows.is_empty()) {
        writeln!(out, "\n| {title} |{names}\n|---|{}", "---|".repeat(records.len()))?;
        for (label, cells) in rows {
            let cells: String =
                cells.iter().map(|cell| format!(" **{}** {} |", cell.word, markdown::cell(&cell.detail))).collect();
            writeln!(out, "| {} |{cells}", markdown::cell(&label))?;
        }
    }
    Ok(())
}
