//! `junit.xml`: a suite for each family, and one for the gate's own objections.
//!
//! junit-report strips nothing, so all text is made safe here.

use std::io::{self, Write};

use junit_report::{Duration, OffsetDateTime, Report, TestCase, TestCaseBuilder, TestSuite};
use model::evidence::{DrillResult, Verdict};

use super::timeline;
use crate::{
    folder::MARK,
    gate::{self, Exit},
    overview,
    record::Record,
    remark::Remark,
    text::{self, excerpt, printable},
};

/// CI parsers give up on very large files, so the cases share a budget for their details.
const DETAIL_BYTES_PER_FILE: usize = 8 << 20;
const DETAIL_BYTES_PER_CASE: usize = 8 << 10;

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let open = evidence.results.iter().filter(|result| result.is_open()).count();
    let detail_bytes = DETAIL_BYTES_PER_CASE.min(DETAIL_BYTES_PER_FILE / open.max(1));
    let started = evidence.session.started.parse().map_or(0, |time: jiff::Timestamp| time.as_second().max(0));
    let objections: Vec<_> = gate::objections_to_the_run(evidence, &record.terms).iter().map(objection).collect();
    let families = overview::families(evidence).into_iter();
    let families =
        families.map(|(family, results)| (family, results.iter().map(|it| case(it, detail_bytes)).collect()));
    let mut report = Report::new();
    for (name, cases) in families.chain((!objections.is_empty()).then_some(("gate", objections))) {
        let mut suite = TestSuite::new(&excerpt(&format!("{}.{name}", evidence.target.name)));
        suite.set_timestamp(OffsetDateTime::from_unix_timestamp(started).map_err(io::Error::other)?);
        for mut case in cases {
            case.set_classname(&suite.name);
            suite.add_testcase(case);
        }
        if let Some(note) = scope_note(record) {
            suite.set_system_out(&cdata(&note));
        }
        pad_times(&mut suite);
        report.add_testsuite(suite);
    }
    let mut xml = Vec::new();
    report.write_xml(&mut xml).map_err(io::Error::other)?;
    // The library gives the root no attributes, and some CI reporters crash without them.
    let [tests, failures, errors] = [TestSuite::tests, TestSuite::failures, TestSuite::errors]
        .map(|count| report.testsuites().iter().map(count).sum::<usize>());
    let ms = evidence.session.duration_ms;
    let root = format!(
        "\n<!-- {MARK} -->\n<testsuites name=\"escape-drill\" tests=\"{tests}\" failures=\"{failures}\" \
         errors=\"{errors}\" time=\"{}.{:03}\"",
        ms / 1000,
        ms % 1000
    );
    let xml = String::from_utf8_lossy(&xml);
    let (declaration, rest) = xml.split_once("<testsuites").expect("the library writes a root");
    writeln!(out, "{declaration}{root}{rest}")
}

fn scope_note(record: &Record) -> Option<String> {
    let lines =
        overview::opt_outs(&record.evidence).into_iter().map(|(how, what)| format!("{how}: {}\n", excerpt(&what)));
    Some(lines.collect::<String>()).filter(|note| !note.is_empty())
}

fn objection((outcome, remark): &(Exit, Remark)) -> TestCase {
    let build = if *outcome == Exit::Failed { TestCaseBuilder::failure } else { TestCaseBuilder::error };
    let details = remark.items.iter().map(|item| excerpt(item) + "\n").collect();
    let mut case = build(&excerpt(&remark.summary), Duration::ZERO, "gate", &excerpt(&remark.sentence()));
    case.set_trace(&cdata(&text::clip(details, DETAIL_BYTES_PER_CASE))).build()
}

fn case(result: &DrillResult, detail_bytes: usize) -> TestCase {
    let (name, message) = (printable(&result.label()), excerpt(&result.reason));
    let time = Duration::milliseconds(result.duration_ms.min(u32::MAX.into()) as i64);
    let kind = overview::standing(result);
    // What the gate accepted is not red, and did not hold either.
    if let Some(grounds) = &result.accepted {
        return TestCase::skipped_with_cause(&name, &kind, &format!("{kind}: {message}; {}", excerpt(grounds)));
    }
    let mut case = match result.verdict {
        Verdict::Held => return TestCase::success(&name, time),
        Verdict::Skipped => return TestCase::skipped_with_cause(&name, &kind, &message),
        Verdict::Breached => TestCaseBuilder::failure(&name, time, &kind, &message),
        Verdict::Inconclusive => TestCaseBuilder::error(&name, time, &kind, &message),
    };
    let mut lines = vec![result.title.clone(), format!("reproduce: {}", result.reproduce)];
    lines.extend((result.verdict == Verdict::Breached).then(|| format!("fix: {}", result.fix)));
    lines.extend(timeline::events(&result.observations).iter().map(|event| format!("{}: {}", event.kind, event.text)));
    let details = lines.iter().map(|line| excerpt(line) + "\n").collect();
    case.set_trace(&cdata(&text::clip(details, detail_bytes))).build()
}

/// Splits each `]]>`, which would end the section and let the text forge elements. Nothing may cut the result.
fn cdata(printable: &str) -> String {
    printable.replace("]]>", "]]]]><![CDATA[>")
}

/// The schema allows three decimals, but the library prints 1118 ms as 1.1179999999999999. Adds a millisecond or two.
fn pad_times(suite: &mut TestSuite) {
    let prints_cleanly = |time: Duration| {
        time.as_seconds_f64().to_string().split_once('.').is_none_or(|(_, decimals)| decimals.len() <= 3)
    };
    let mut total = Duration::ZERO;
    let last = suite.testcases.len().saturating_sub(1);
    for (index, case) in suite.testcases.iter_mut().enumerate() {
        while !prints_cleanly(case.time) || (index == last && !prints_cleanly(total + case.time)) {
            case.time += Duration::MILLISECOND;
        }
        total += case.time;
    }
}
