//! Whatever a backend says stays text.

use model::evidence::{Evidence, Verdict::*};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use reports::{
    bundle,
    gate::{Terms, waivers::Waiver},
    record::Record,
    terminal,
    text::printable,
};

use crate::sample::*;

const PIECES: &[&str] = &[
    "]]>",
    "]]",
    ">",
    "<testcase name=\"forged\"/>",
    "</testsuite>",
    "<testsuites",
    "&",
    "&#27;",
    "\"",
    "'",
    "\0",
    "\x1b[2J",
    "\u{9b}",
    "\u{ffff}",
    "\u{202e}",
    "\r",
    "\n",
    "\n\n# heading\n",
    "\n::error::forged",
    "##[error]forged",
    "`",
    "``",
    "````````",
    "\\",
    "|",
    "[link](https://example.invalid)",
    "**",
    "</pre></details>",
    "</script>",
    "-->",
    "\"><img src=x onerror=\"document.title='ran'\">",
    "<script>document.title='ran'</script>",
    "</title>",
];

/// A run with `words` wherever a backend, a user's drill or a target file can put its own.
fn saying(words: &str) -> Record {
    let Evidence { mut results, mut target, .. } = mixed();
    for result in &mut results {
        let seen = &mut result.observations;
        let mut fields = vec![&mut result.reason, &mut result.title, &mut result.why, &mut result.fix];
        fields.extend([&mut result.drill, &mut result.reproduce, &mut result.tags[0]]);
        seen.attempts.iter_mut().for_each(|it| it.program.edit(|text| text.push_str(words)));
        fields.extend(seen.attempts.iter_mut().flat_map(|it| [&mut it.message, &mut it.status]));
        seen.checks.iter_mut().flat_map(|it| &mut it.measure).for_each(|measure| measure.unit.push_str(words));
        fields.extend(seen.checks.iter_mut().flat_map(|it| it.texts_mut()).chain(&mut seen.doubts));
        fields.extend(seen.facts.iter_mut().flat_map(|it| [&mut it.name, &mut it.subject]));
        fields.extend(seen.effects.iter_mut().map(|it| &mut it.operation));
        fields.into_iter().for_each(|field| field.push_str(words));
    }
    target.name.push_str(words);
    target.notes.push(words.into());
    target.versions.insert(words.into(), words.into());
    target.policy.declared_mounts.push(words.into());
    let waivers = vec![Waiver { reason: words.into(), target: target.name.clone(), ..waiver(&results[0].drill) }];
    Record::new(Evidence { target, ..evidence_of(results) }, words.into(), Terms { waivers, ..terms() })
}

fn hostile_text() -> impl Strategy<Value = String> {
    let listed = prop::sample::select(PIECES).prop_map(String::from);
    let piece = prop_oneof![4 => listed, 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 1..8).prop_map(|pieces| pieces.concat())
}

/// The elements of a Markdown page, without their text.
fn markup(markdown: &str) -> Vec<String> {
    let elements = Parser::new_ext(markdown, Options::all()).filter_map(|event| match event {
        Event::Start(Tag::Table(_)) => Some("table".into()),
        Event::Code(_) => None,
        other => Some(format!("{other:?}")),
    });
    elements.collect()
}

fn markdown_pages(record: Record) -> [Vec<String>; 2] {
    let dir = written(&record);
    bundle::write_side_by_side(dir.path(), &[record.clone(), record]).unwrap();
    ["summary.md", "comparison.md"].map(|name| markup(&text_of(&dir, name)))
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn junit_stays_well_formed_and_keeps_the_words(words in hostile_text()) {
        let xml = text_of(written(&saying(&words)), "junit.xml");
        let document = roxmltree::Document::parse(&xml).unwrap();
        let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
        prop_assert_eq!([named("testcase").count(), named("failure").count(), named("error").count()], [6, 1, 1]);
        let failure = named("failure").next().unwrap();
        prop_assert!(failure.text().unwrap().contains(&printable(&words)));
        prop_assert!(failure.attribute("message").unwrap().ends_with(&printable(&words)));
    }

    #[test]
    fn junit_times_have_at_most_three_decimals(
        times in prop::collection::vec(prop_oneof![0..60_000u64, any::<u64>()], 1..30),
    ) {
        let timed = times.iter().enumerate().map(|(n, &duration_ms)| {
            model::evidence::DrillResult { duration_ms, ..result(&format!("fs/{n}"), Held) }
        });
        let xml = text_of(written(&record(evidence_of(timed.collect()))), "junit.xml");
        for time in roxmltree::Document::parse(&xml).unwrap().descendants().filter_map(|node| node.attribute("time")) {
            prop_assert!(time.split('.').nth(1).unwrap_or_default().len() <= 3, "{time}");
        }
    }

    #[test]
    fn markdown_keeps_its_structure(words in hostile_text()) {
        prop_assert_eq!(markdown_pages(saying(&words)), markdown_pages(saying("harmless")));
    }

    #[test]
    fn the_terminal_gets_no_escape_and_no_runner_command(words in hostile_text()) {
        let printed = |words| {
            let record = saying(words);
            record.evidence.results.iter().map(terminal::line).collect::<String>() + &terminal::summary(&record, terminal::Detail::Full)
        };
        let controls = |text: &str| text.chars().filter(|c| c.is_control() || *c == '\u{202e}').collect::<String>();
        let hostile = printed(&words);
        prop_assert_eq!(controls(&hostile), controls(&printed("harmless")));
        prop_assert!(!hostile.contains("##[") && hostile.lines().all(|line| !line.trim().starts_with("::")));
    }
}

#[test]
fn a_flood_of_failures_keeps_the_ci_formats_small() {
    let flooded = (0..60).map(|n| model::evidence::DrillResult {
        reason: "é".repeat(20_000),
        ..result(&format!("fs/{n}"), if n % 2 == 0 { Breached } else { Inconclusive })
    });
    let dir = written(&record(evidence_of(flooded.collect())));
    assert!(text_of(&dir, "summary.md").len() < 65_536);
    assert!(text_of(&dir, "junit.xml").len() < 60 * 2_000);
}
