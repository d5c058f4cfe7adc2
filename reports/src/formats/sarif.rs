//! `results.sarif`: a result for each finding, each cause of inconclusive drills and each other objection of the gate.
//!
//! GitHub ignores suppressions, so what is accepted is listed under `properties` and is no result.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use model::{
    evidence::{Evidence, Finding, Verdict},
    terms::Severity,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    digest,
    folder::MARK,
    overview::{self, Group},
    record::Record,
    remark::Remark,
    text::{self, excerpt, printable},
    unproven,
};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub refuses a rule with more than 20 tags, and shows 10.
const MOST_TAGS: usize = 10;

/// A struct, since the folder's mark must come first and a JSON value sorts its keys.
#[derive(Serialize)]
struct Log {
    properties: Value,
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Value; 1],
}

/// One result, before it is placed.
struct Alert {
    rule: Value,
    level: &'static str,
    text: String,
    /// Tells it from the rule's other results, and stays the same from run to run.
    identity: String,
    drills: Vec<String>,
}

pub fn write(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let (accepted, open): (Vec<_>, Vec<_>) = evidence.findings.iter().partition(|finding| finding.accepted);
    let gaps = overview::groups(evidence, Verdict::Inconclusive).into_iter().filter(|group| group.example.is_open());
    let alerts: Vec<_> = (open.into_iter().map(|it| finding(evidence, it)))
        .chain(gaps.map(|group| gap(evidence, &group)))
        .chain(overview::objections_to_the_run(record).iter().map(objection))
        .collect();
    let rules: BTreeMap<_, _> = alerts.iter().map(|alert| (alert.rule["id"].as_str(), &alert.rule)).collect();
    let accepted_drills = evidence.results.iter().filter_map(|result| {
        let grounds = excerpt(result.accepted.as_ref()?);
        Some(json!({"drill": printable(&result.label()), "verdict": result.verdict, "accepted": grounds}))
    });
    let driver = json!({
        "name": "escape-drill",
        "version": evidence.session.tool_version,
        "rules": Vec::from_iter(rules.into_values()),
    });
    let mut run = json!({
        "tool": {"driver": driver},
        "automationDetails": {"id": category(evidence)},
        "invocations": [{"executionSuccessful": !evidence.session.interrupted, "exitCode": record.gate.outcome as u8}],
        "properties": {
            "answers": evidence.answers,
            "skipped": evidence.with(Verdict::Skipped).count(),
            "accepted": Vec::from_iter(accepted_drills),
            "acceptedFindings": Vec::from_iter(accepted.iter().map(|finding| printable(&finding.id))),
            "optOuts": BTreeMap::from_iter(overview::opt_outs(evidence)),
        },
        "results": Vec::from_iter(alerts.iter().map(|alert| result(record, alert))),
    });
    if let Some(limits) = overview::from_inside(evidence) {
        run["properties"]["asSeenFromInside"] = limits.into();
    }
    let log = Log { properties: json!({"generator": MARK}), schema: SCHEMA, version: "2.1.0", runs: [run] };
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

/// An upload closes the alerts of its category that it lacks, so each shard and selection has its own.
fn category(Evidence { target, selection, .. }: &Evidence) -> String {
    let prefixes = text::list(BTreeSet::from_iter(&selection.prefixes));
    let parts = [
        Some(printable(&target.name)),
        (!prefixes.is_empty()).then(|| format!("selection-{}", &digest::of(prefixes.as_bytes())[..8])),
        selection.shard.map(|shard| format!("shard-{}-of-{}", shard.index, shard.count)),
    ];
    parts.into_iter().flatten().fold("escape-drill/".into(), |id, part| format!("{id}{part}/"))
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text::clip(printable(text), 2000).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn rule(id: &str, title: &str, description: &str, help: &str) -> Value {
    json!({"id": printable(id), "shortDescription": message(title), "fullDescription": message(description), "help": message(help)})
}

fn finding(evidence: &Evidence, finding: &Finding) -> Alert {
    let score = match finding.severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
        Severity::Low => "2.0",
    };
    let tags: BTreeSet<_> =
        evidence.breaches_of(finding).flat_map(|breach| &breach.tags).map(|it| printable(it)).collect();
    let tags = ["security".to_owned()].into_iter().chain(tags.into_iter().filter(|tag| tag != "security"));
    let why = crate::findings::example(evidence, finding).map_or(&finding.title, |example| &example.why);
    let mut rule = rule(&finding.id, &finding.title, why, &finding.fix);
    rule["properties"] = json!({"tags": Vec::from_iter(tags.take(MOST_TAGS)), "security-severity": score});
    let text = format!("{}: {}. {}", finding.title, excerpt(&finding.seen), finding.fix);
    Alert { rule, level: "error", text, identity: String::new(), drills: finding.drills.clone() }
}

fn gap(evidence: &Evidence, group: &Group) -> Alert {
    let (example, title) = (group.example, "A drill was inconclusive");
    let next = unproven::next_step(example, evidence);
    Alert {
        rule: rule(
            "inconclusive",
            title,
            "No breach was seen, but the proof is incomplete.",
            "Each alert gives a next step.",
        ),
        level: "warning",
        text: format!("Inconclusive: {}: {}. {next}", group.some_drills(), excerpt(&example.reason)),
        identity: example.label(),
        drills: group.results.iter().map(|result| result.drill.clone()).collect(),
    }
}

fn objection(remark: &Remark) -> Alert {
    let description = "The run has a regression, an expired waiver, an unmet requirement or an unanswered question.";
    Alert {
        rule: rule("gate", "The release gate did not pass", description, "report.html lists each objection in full."),
        level: "error",
        text: remark.sentence(),
        identity: remark.summary.clone(),
        drills: Vec::new(),
    }
}

fn result(record: &Record, alert: &Alert) -> Value {
    let target = &record.evidence.target.name;
    let file = record.location.as_ref().unwrap_or(&record.target_reference);
    let uri = utf8_percent_encode(file, ESCAPED_IN_PATHS).to_string();
    // The one fingerprint that GitHub reads. Left to itself it would hash line 1, which every result shares.
    let hash = digest::of(json!([target, alert.rule["id"], alert.identity]).to_string().as_bytes());
    json!({
        "ruleId": alert.rule["id"],
        "level": alert.level,
        "message": message(&format!("On {target}: {}", alert.text)),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}],
        "partialFingerprints": {"primaryLocationLineHash": format!("{}:1", &hash[..16])},
        "properties": {"drills": Vec::from_iter(alert.drills.iter().map(|drill| printable(drill)))},
    })
}
