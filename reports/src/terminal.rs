//! What the command prints. The styles are ANSI codes, which the caller strips where they are not wanted.
//!
//! No line begins with the backend's words, since CI runners obey lines that begin with `::`.

use anstyle::{AnsiColor, Style};
use model::evidence::{DrillResult, Evidence, Finding, Verdict};

use crate::{
    diff::Comparison,
    findings,
    overview::{self, Tally},
    record::Record,
    remark::Remark,
    text::{self, excerpt, printable},
    unproven,
    verify::{Signed, Verification},
};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

/// How much is printed. The reports hold everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Brief,
    Full,
}

impl Detail {
    /// How many items of a list are shown.
    fn most(self, brief: usize) -> usize {
        if self == Self::Full { usize::MAX } else { brief }
    }
}

fn paint(tone: Verdict, text: impl std::fmt::Display) -> String {
    let style = match tone {
        Verdict::Breached => AnsiColor::Red.on_default().bold(),
        Verdict::Inconclusive => AnsiColor::Yellow.on_default().bold(),
        Verdict::Held => AnsiColor::Green.on_default(),
        Verdict::Skipped => DIM,
    };
    format!("{style}{text}{style:#}")
}

/// One finished drill, without a newline.
pub fn line(result: &DrillResult) -> String {
    let verdict = paint(result.verdict, format_args!("{:>12}", result.verdict));
    let label = printable(&result.label());
    match result.verdict {
        Verdict::Held => format!("{verdict} {label}"),
        _ => format!("{verdict} {label} {DIM}{}{DIM:#}", text::clip(printable(&result.reason), 100)),
    }
}

/// The end of a run: the findings, the gaps in the proof, the gate's ruling and the three answers.
pub fn summary(record: &Record, detail: Detail) -> String {
    let evidence = &record.evidence;
    let mut blocks = finding_blocks(evidence, detail);
    blocks.extend(inconclusives(evidence, detail.most(3)));
    blocks.extend([scope(evidence), ruling(record, detail), answers(evidence)]);
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("\n{}\n", block.join("\n"))).collect()
}

fn field(name: &str, value: &str) -> String {
    format!("  {DIM}{name:<10}{DIM:#} {value}")
}

/// A block for each of the most urgent findings, then one block with a line for each of the rest.
fn finding_blocks(evidence: &Evidence, detail: Detail) -> Vec<Vec<String>> {
    let open = evidence.findings.iter().filter(|finding| !finding.accepted).count();
    let (in_full, rest) = evidence.findings.split_at(detail.most(open.min(11)).min(evidence.findings.len()));
    let block = |finding: &Finding| {
        let mut block =
            vec![heading(finding), field("seen", &excerpt(&finding.seen)), field("fix", &excerpt(&finding.fix))];
        block.extend(findings::example(evidence, finding).map(|it| field("reproduce", &printable(&it.reproduce))));
        if detail == Detail::Full {
            block.extend(evidence.breaches_of(finding).flat_map(breach));
        }
        block
    };
    in_full.iter().map(block).chain([rest.iter().map(heading).collect()]).collect()
}

fn heading(finding: &Finding) -> String {
    let rank = match finding.accepted {
        true => paint(Verdict::Inconclusive, "ACCEPTED BREACH"),
        false => paint(Verdict::Breached, finding.severity.to_string().to_uppercase()),
    };
    let (id, title, drills) =
        (printable(&finding.id), printable(&finding.title), text::count(finding.drills.len(), "drill"));
    format!("{rank} {BOLD}{id}{BOLD:#}: {title} ({drills})")
}

fn breach(result: &DrillResult) -> Vec<String> {
    let heading =
        format!("  {BOLD}{}{BOLD:#}, {}: {}", printable(&result.label()), result.severity, printable(&result.title));
    let fields = [("seen", Some(&result.reason)), ("fix", Some(&result.fix)), ("accepted", result.accepted.as_ref())];
    let fields = fields.into_iter().filter_map(|(name, value)| Some(format!("  {}", field(name, &excerpt(value?)))));
    [heading].into_iter().chain(fields).collect()
}

fn inconclusives(evidence: &Evidence, most: usize) -> Vec<Vec<String>> {
    let groups = overview::groups(evidence, Verdict::Inconclusive);
    let heading = paint(Verdict::Inconclusive, "INCONCLUSIVE");
    let blocks = groups.iter().take(most).map(|group| {
        let example = group.example;
        let last = match &example.accepted {
            Some(grounds) => field("accepted", &excerpt(grounds)),
            None => field("next", &excerpt(&unproven::next_step(example, evidence))),
        };
        vec![
            format!("{heading} {}", printable(&group.some_drills())),
            field("cause", &text::clip(printable(&example.reason), 2000)),
            last,
        ]
    });
    let rest = groups.len().saturating_sub(most);
    blocks
        .chain((rest > 0).then(|| vec![format!("{heading} for {}; see the report", text::count(rest, "more cause"))]))
        .collect()
}

/// What the run did not cover, and what it did outside the sandbox.
fn scope(evidence: &Evidence) -> Vec<String> {
    (overview::opt_outs(evidence).into_iter())
        .chain(overview::skips(evidence).map(|kinds| ("Not covered", kinds)))
        .chain(overview::narrowing(evidence).map(|ways| ("Partial run", ways)))
        .chain(overview::from_inside(evidence).map(|limits| ("As seen from inside", limits.into())))
        .chain(evidence.target.notes.iter().map(|note| ("Note", note.clone())))
        .chain(overview::effects_summary(evidence).map(|effects| ("External effects", effects)))
        .map(|(heading, text)| format!("{BOLD}{heading}:{BOLD:#} {}", text::clip(printable(&text), 2000)))
        .collect()
}

fn ruling(record: &Record, detail: Detail) -> Vec<String> {
    let (tone, headline) = overview::gate(record);
    let mut lines = vec![format!("{BOLD}Gate:{BOLD:#} {}", paint(tone, headline))];
    lines.extend(record.terms.baseline.iter().map(|it| field("baseline", &excerpt(&it.origin()))));
    lines.extend(remarks(&overview::objections_to_the_run(record), tone, detail.most(12)));
    lines.extend(remarks(&record.gate.notes, Verdict::Skipped, detail.most(12)));
    lines
}

fn remarks(remarks: &[Remark], tone: Verdict, most: usize) -> Vec<String> {
    let lines = remarks.iter().flat_map(|remark| {
        let items = text::at_most(most, remark.items.iter().map(|item| excerpt(item)));
        let heading = format!("  {}", paint(tone, excerpt(&remark.summary)));
        [heading].into_iter().chain(items.into_iter().map(|item| format!("    - {item}")))
    });
    lines.collect()
}

fn answers(evidence: &Evidence) -> Vec<String> {
    let (name, took) = (printable(&evidence.target.name), text::amount(evidence.session.duration_ms, "ms"));
    let mut lines = vec![format!("{BOLD}Target {name}:{BOLD:#} {} in {took}", Tally::of(&evidence.results))];
    let answers = overview::answers(evidence);
    let width = answers.iter().map(|it| it.wording().len() + 1).fold(8, usize::max);
    lines.extend(answers.iter().map(|it| {
        format!("  {:<22} {} {}", it.question, paint(it.tone(), format_args!("{:<width$}", it.wording())), it.tally)
    }));
    lines
}

/// All that `diff` found. `doubts` say why the comparison is incomplete.
pub fn comparison(comparison: &Comparison, new: &Evidence, doubts: &[String]) -> String {
    let regressions = comparison.regressions(new);
    let mut lines = remarks(&regressions, Verdict::Breached, usize::MAX);
    lines.extend(remarks(&comparison.context(new), Verdict::Skipped, usize::MAX));
    lines.extend(doubts.iter().map(|doubt| format!("  {}", paint(Verdict::Inconclusive, excerpt(doubt)))));
    lines.push(match regressions.iter().map(|remark| remark.items.len()).sum() {
        0 if doubts.is_empty() => paint(Verdict::Held, "No regression."),
        0 => paint(Verdict::Inconclusive, "Not proven: these runs cannot be compared in full."),
        count => paint(Verdict::Breached, format_args!("{}.", text::count(count, "regression"))),
    });
    lines.join("\n") + "\n"
}

/// What `verify` found, and what that does and does not prove.
pub fn verification(record: &Record, Verification { mismatches, signed }: &Verification) -> String {
    if !mismatches.is_empty() {
        let listed = text::at_most(50, mismatches.iter().map(|mismatch| printable(mismatch)));
        return format!("{}\n  - {}\n", paint(Verdict::Breached, "Verification failed:"), listed.join("\n  - "));
    }
    let signature = match signed {
        Signed::ByTrustedKey(id) => format!("Signed by the key that you gave ({id})."),
        Signed::ByUnknownKey(id) => {
            format!(
                "Signed by the key {id}, which anyone could have made. Pass --key to check that it is one you trust."
            )
        }
        Signed::No => "Not signed: this shows that the files agree with one another, not who made them, nor that they \
                       were not all rewritten together."
            .to_owned(),
    };
    let results = &record.evidence.results;
    let judged = text::count(results.len(), "verdict");
    let (run, not_run): (Vec<_>, Vec<_>) = results.iter().partition(|result| !result.observations.checks.is_empty());
    let from_facts = run.iter().filter(|result| result.observations.can_be_reassessed()).count();
    let mut lines = vec![
        format!("{} every digest matches, and judging again gave the same {judged}.", paint(Verdict::Held, "Intact:")),
        format!(
            "Of those, {from_facts} came from the facts, {} only from saved checks, and {} had nothing to check.",
            run.len() - from_facts,
            not_run.len()
        ),
        signature,
        format!(
            "The run began at {}. Its gate: {}.\n",
            printable(&record.evidence.session.started),
            overview::gate(record).1
        ),
    ];
    lines.extend(scope(&record.evidence));
    lines.extend(answers(&record.evidence));
    lines.join("\n") + "\n"
}
