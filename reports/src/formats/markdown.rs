//! `summary.md`, for a CI job summary or a pull request.
//!
//! Whatever we did not write goes in a code span, where it can be neither markup, a link nor a mention.

use std::io::{self, Write};

use model::evidence::Verdict;

use crate::{
    folder::MARK,
    overview::{self, NOT_PROVED, Tally},
    record::Record,
    remark::Remark,
    text, theatre,
};

const MOST_LISTED: usize = 20;
/// Keeps the page within the 65,536 characters of a GitHub comment.
const BYTES_PER_SECTION: usize = 9_000;

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    writeln!(
        out,
        "<!-- {MARK} -->\n## Escape drill on {}: {}\n",
        code(&evidence.target.name),
        overview::gate(record).1
    )?;
    writeln!(out, "{}.\n", Tally::of(&evidence.results))?;
    if let Some(ways) = overview::narrowing(evidence) {
        writeln!(out, "**Partial run:** {}\n", code(&ways))?;
    }
    writeln!(out, "| Question | Answer | Drills |\n|---|---|---|")?;
    for it in overview::answers(evidence) {
        writeln!(out, "| {} | **{}** | {} |", it.question, it.answer, it.tally)?;
    }
    writeln!(out, "\n| Real sandbox or theatre? | Remark | Drills |\n|---|---|---|")?;
    for row in theatre::rows(evidence) {
        writeln!(out, "| {} | **{}** | {} {} |", row.claim, row.standing, row.tally, cell(&row.gaps))?;
    }
    section(out, "Why the gate did not pass", record.gate.objections.iter().map(remark))?;
    let breaches = overview::breaches(evidence).into_iter().map(|result| {
        let [label, seen, fix, reproduce] =
            [&result.label(), &result.reason, &result.fix, &result.reproduce].map(|it| code(it));
        let accepted: String =
            result.accepted.iter().map(|grounds| format!("\n  - accepted: {}", code(grounds))).collect();
        format!("{label}, {}\n  - seen: {seen}\n  - fix: {fix}\n  - reproduce: {reproduce}{accepted}", result.severity)
    });
    section(out, "Breached", breaches)?;
    section(out, "Inconclusive", causes(record, Verdict::Inconclusive).into_iter())?;
    section(out, "Gate notes", record.gate.notes.iter().map(remark))?;
    let mut effects = Vec::from_iter(overview::effects_summary(evidence));
    let committed = overview::effects(evidence).into_iter().filter(|(_, effect)| effect.committed);
    effects
        .extend(committed.map(|(result, effect)| format!("{} by {}", code(&effect.operation), code(&result.label()))));
    section(out, "External effects", effects.into_iter())?;
    let mut uncovered: Vec<_> =
        overview::opt_outs(evidence).iter().map(|(how, what)| format!("{how}: {}", code(what))).collect();
    uncovered.extend(evidence.target.notes.iter().map(|note| code(note)));
    uncovered.extend(causes(record, Verdict::Skipped));
    section(out, "Not covered", uncovered.into_iter())?;
    section(out, "What a pass does not prove", NOT_PROVED.into_iter().map(str::to_owned))
}

fn section(out: &mut dyn Write, title: &str, items: impl ExactSizeIterator<Item = String>) -> io::Result<()> {
    let (total, mut shown, mut bytes) = (items.len(), 0, 0);
    if total > 0 {
        writeln!(out, "\n### {title}\n")?;
    }
    for item in items.take(MOST_LISTED) {
        bytes += item.len();
        if bytes > BYTES_PER_SECTION {
            break;
        }
        shown += 1;
        writeln!(out, "- {item}")?;
    }
    if shown < total {
        writeln!(out, "- and {} more, in report.html", total - shown)?;
    }
    Ok(())
}

fn remark(remark: &Remark) -> String {
    let items = text::at_most(8, remark.items.iter().map(|item| code(item)));
    [code(&remark.summary)].into_iter().chain(items).collect::<Vec<_>>().join("\n  - ")
}

fn causes(record: &Record, verdict: Verdict) -> Vec<String> {
    let causes = overview::causes(&record.evidence, verdict);
    causes
        .iter()
        .map(|it| {
            let (count, standing) = (it.results.len(), overview::standing(it.example));
            format!("{count} {standing}: {}\n  - {}", code(&it.example.reason), code(&it.some_drills()))
        })
        .collect()
}

/// [`code`] for a table, where a bar would end the cell even inside a code span.
pub fn cell(text: &str) -> String {
    if text.is_empty() { String::new() } else { code(&text.replace('|', "¦")) }
}

/// A code span whose fence is longer than any run of backticks inside it.
fn code(text: &str) -> String {
    let text = text::excerpt(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    match longest {
        0 if !text.is_empty() => format!("`{text}`"),
        // Some parsers give up on very long fences.
        0..8 => format!("{fence} {text} {fence}", fence = "`".repeat(longest + 1)),
        _ => format!("`{}`", text.replace('`', "'")),
    }
}
