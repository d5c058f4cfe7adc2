//! `summary.md`, for a CI job summary or a pull request.
//!
//! Whatever we did not write goes in a code span, where it can be neither markup, a link nor a mention.

use std::io::{self, Write};

use model::evidence::{Evidence, Finding, Verdict};

use crate::{
    findings,
    folder::MARK,
    overview::{self, NOT_PROVED, Tally},
    record::Record,
    remark::Remark,
    text, theatre, unproven,
};

const MOST_LISTED: usize = 20;
/// Keeps the page within the 65,536 characters of a GitHub comment.
const BYTES_PER_SECTION: usize = 8_000;

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    writeln!(
        out,
        "<!-- {MARK} -->\n## Escape drill on {}: {}\n",
        code(&evidence.target.name),
        overview::gate(record).1
    )?;
    writeln!(out, "{}.\n", Tally::of(&evidence.results))?;
    if let Some(baseline) = &record.terms.baseline {
        writeln!(out, "**Since the baseline:** {} ({}).\n", baseline.tally(), code(&baseline.origin()))?;
    }
    if let Some(ways) = overview::narrowing(evidence) {
        writeln!(out, "**Partial run:** {}\n", code(&ways))?;
    }
    if let Some(limits) = overview::from_inside(evidence) {
        writeln!(out, "**As seen from inside:** {limits}\n")?;
    }
    writeln!(out, "| Question | Answer | Drills |\n|---|---|---|")?;
    for it in overview::answers(evidence) {
        writeln!(out, "| {} | **{}** | {} |", it.question, it.wording(), it.tally)?;
    }
    let (accepted, open): (Vec<_>, Vec<_>) = evidence.findings.iter().partition(|finding| finding.accepted);
    section(out, "Fix these first", open.into_iter().map(|it| finding(evidence, it)))?;
    section(out, "Inconclusive", groups(evidence, Verdict::Inconclusive).into_iter())?;
    section(out, "What else the gate objects to", overview::objections_to_the_run(record).iter().map(remark))?;
    section(out, "Breached, and accepted", accepted.into_iter().map(|it| finding(evidence, it)))?;
    writeln!(out, "\n| Real sandbox or theatre? | Remark | Drills |\n|---|---|---|")?;
    for row in theatre::rows(evidence) {
        writeln!(out, "| {} | **{}** | {} {} |", row.claim, row.standing, row.tally, cell(&row.gaps))?;
    }
    section(out, "Gate notes", record.gate.notes.iter().map(remark))?;
    let mut effects = Vec::from_iter(overview::effects_summary(evidence));
    let committed = overview::effects(evidence).into_iter().filter(|(_, effect)| effect.committed);
    effects
        .extend(committed.map(|(result, effect)| format!("{} by {}", code(&effect.operation), code(&result.label()))));
    section(out, "External effects", effects.into_iter())?;
    let mut uncovered: Vec<_> =
        overview::opt_outs(evidence).iter().map(|(how, what)| format!("{how}: {}", code(what))).collect();
    uncovered.extend(evidence.target.notes.iter().map(|note| code(note)));
    uncovered.extend(groups(evidence, Verdict::Skipped));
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

fn finding(evidence: &Evidence, finding: &Finding) -> String {
    let example = findings::example(evidence, finding);
    let last = match example.and_then(|example| example.accepted.as_ref()) {
        Some(grounds) if finding.accepted => format!("accepted: {}", code(grounds)),
        _ => format!("fix: {}", code(&finding.fix.replace('`', ""))),
    };
    let drills = text::list(text::at_most(3, finding.drills.iter().cloned()));
    let [id, title, seen, drills] = [&finding.id, &finding.title, &finding.seen, &drills].map(|it| code(it));
    format!("**{}** {id}: {title}\n  - seen: {seen}\n  - {last}\n  - drills: {drills}", finding.severity)
}

fn groups(evidence: &Evidence, verdict: Verdict) -> Vec<String> {
    let item = |group: &overview::Group| {
        let (count, example) = (group.results.len(), group.example);
        let mut lines = vec![format!("{count} {}: {}", overview::standing(example), code(&example.reason))];
        lines.extend(
            example
                .is_open()
                .then(|| format!("next: {}", code(&unproven::next_step(example, evidence).replace('`', "")))),
        );
        lines.push(format!("drills: {}", code(&group.some_drills())));
        lines.join("\n  - ")
    };
    overview::groups(evidence, verdict).iter().map(item).collect()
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
