//! Several runs in one table: a column for each backend.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use askama::Template;
use model::evidence::{Evidence, Verdict};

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
    tables: Vec<Table>,
}

struct Table {
    title: &'static str,
    rows: Vec<(String, Vec<Cell>)>,
}

struct Cell {
    tone: Verdict,
    finding: String,
    detail: String,
}

impl Cell {
    fn new(tone: Verdict, finding: impl ToString, detail: impl ToString) -> Self {
        Self { tone, finding: finding.to_string(), detail: detail.to_string() }
    }

    fn of(worst: Option<Verdict>, detail: impl ToString) -> Self {
        worst.map_or_else(|| Self::new(Verdict::Skipped, "not run", ""), |verdict| Self::new(verdict, verdict, detail))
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
            (answers.map(|it| (it.question.to_owned(), Cell::new(it.tone(), it.answer, it.tally))))
                .chain([("Gate".to_owned(), Cell::new(tone, headline, scope))])
                .chain([("Opt-outs".to_owned(), opt_outs(evidence))])
                .collect()
        }),
        table("Real sandbox or theatre?", records, |record| {
            let rows = theatre::rows(&record.evidence).into_iter();
            rows.map(|row| (row.claim.to_owned(), Cell::new(row.tone(), row.standing, row.gaps))).collect()
        }),
        table("Families", records, |record| {
            let ours = overview::families(&record.evidence);
            let tallies =
                families.iter().map(|family| (family, Tally::of(ours.get(family).into_iter().flatten().copied())));
            tallies.map(|(family, tally)| (family.to_string(), Cell::of(tally.worst(), tally))).collect()
        }),
    ]
}

fn opt_outs(evidence: &Evidence) -> Cell {
    let lists: Vec<_> = overview::opt_outs(evidence).iter().map(|(how, what)| format!("{how}: {what}")).collect();
    Cell::new(Verdict::Skipped, if lists.is_empty() { "none" } else { "some" }, lists.join(". "))
}

/// Each drill's worst verdict over its languages, since backends offer different ones.
fn drills(records: &[Record]) -> Table {
    let ids: BTreeSet<_> = records.iter().flat_map(|it| &it.evidence.results).map(|it| &it.drill).collect();
    table("Drills", records, |record| {
        let mut worst = BTreeMap::new();
        for result in &record.evidence.results {
            let verdict = worst.entry(&result.drill).or_insert(result.verdict);
            *verdict = result.verdict.max(*verdict);
        }
        ids.iter().map(|id| (id.to_string(), Cell::of(worst.get(id).copied(), ""))).collect()
    })
}

fn write_html(records: &[Record], out: &mut dyn Write) -> io::Result<()> {
    let mut tables = summaries(records);
    tables.push(drills(records));
    Page { records, tables }.write_into(out)
}

fn write_markdown(records: &[Record], out: &mut dyn Write) -> io::Result<()> {
    let names: String =
        records.iter().map(|record| format!(" {} |", markdown::cell(&record.evidence.target.name))).collect();
    writeln!(out, "<!-- {MARK} -->\n## Escape drills, side by side")?;
    for Table { title, rows } in summaries(records) {
        writeln!(out, "\n| {title} |{names}\n|---|{}", "---|".repeat(records.len()))?;
        for (label, cells) in rows {
            let cells: String =
                cells.iter().map(|cell| format!(" **{}** {} |", cell.finding, markdown::cell(&cell.detail))).collect();
            writeln!(out, "| {} |{cells}", markdown::cell(&label))?;
        }
    }
    Ok(())
}
