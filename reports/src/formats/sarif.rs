//! `results.sarif`: a result for each breach and each inconclusive drill that is not accepted, placed on the target file.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use model::{
    evidence::{DrillResult, Verdict},
    terms::Severity,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{
    folder::MARK,
    overview,
    record::Record,
    text::{excerpt, printable},
};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Serialize)]
struct Log<R> {
    properties: Value,
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [R; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Tool<'a>,
    automation_details: Value,
    invocations: [Value; 1],
    properties: Value,
    results: Each<'a>,
}

#[derive(Serialize)]
struct Tool<'a> {
    driver: Driver<'a>,
}

#[derive(Serialize)]
struct Driver<'a> {
    name: &'static str,
    version: &'a str,
    rules: Each<'a>,
}

/// An array whose elements are made as they are written, so that a large run is never all in memory as JSON values.
struct Each<'a>(Vec<&'a DrillResult>, &'a dyn Fn(&DrillResult) -> Value);

impl Serialize for Each<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().copied().map(self.1))
    }
}

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let reported: Vec<_> = evidence.results.iter().filter(|result| result.is_open()).collect();
    let rules: BTreeMap<_, _> = reported.iter().map(|result| (&result.drill, *result)).collect();
    // GitHub ignores suppressions, so an accepted breach would be an open alert if it were a result.
    let accepted = evidence.results.iter().filter_map(|result| {
        Some(json!({"drill": printable(&result.label()), "verdict": result.verdict, "accepted": excerpt(result.accepted.as_ref()?)}))
    });
    let to_result = |drill: &DrillResult| result(record, drill);
    let objections = record.gate.objections.iter().map(|it| json!({"level": "error", "message": message(&it.summary)}));
    let opt_outs: BTreeMap<_, _> = overview::opt_outs(evidence).into_iter().collect();
    let rules = Each(rules.into_values().collect(), &rule);
    let run = Run {
        tool: Tool { driver: Driver { name: "escape-drill", version: &evidence.session.tool_version, rules } },
        automation_details: json!({"id": format!("escape-drill/{}/", printable(&evidence.target.name))}),
        invocations: [json!({
            "executionSuccessful": !evidence.session.interrupted,
            "exitCode": record.gate.outcome as u8,
            "toolExecutionNotifications": objections.collect::<Vec<_>>(),
        })],
        properties: json!({
            "answers": evidence.answers,
            "skipped": evidence.with(Verdict::Skipped).count(),
            "accepted": accepted.collect::<Vec<_>>(),
            "optOuts": opt_outs,
        }),
        results: Each(reported, &to_result),
    };
    let log = Log { properties: json!({"generator": MARK}), schema: SCHEMA, version: "2.1.0", runs: [run] };
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = excerpt(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn rule(result: &DrillResult) -> Value {
    let score = match result.severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
        Severity::Low => "2.0",
    };
    let mut tags: Vec<_> = result.tags.iter().map(|tag| printable(tag)).chain(["security".into()]).collect();
    tags.sort();
    tags.dedup();
    json!({
        "id": printable(&result.drill),
        "shortDescription": message(&result.title),
        "fullDescription": message(&result.why),
        "help": message(&result.fix),
        "properties": {"tags": tags, "security-severity": score},
    })
}

fn result(record: &Record, result: &DrillResult) -> Value {
    let target = &record.evidence.target.name;
    let uri = utf8_percent_encode(&record.target_reference, ESCAPED_IN_PATHS).to_string();
    json!({
        "ruleId": printable(&result.drill),
        "level": if result.verdict == Verdict::Breached { "error" } else { "warning" },
        "message": message(&format!("{} on {target}, in {}: {}", result.verdict, result.language, result.reason)),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}],
        "partialFingerprints": {"drill/v1": printable(&format!("{target} {}", result.label()))},
        "properties": {"verdict": result.verdict, "reproduce": printable(&result.reproduce)},
    })
}
