//! One drill's observations, in the order in which they were made.

use model::{
    check::{Conclusion, Measure},
    evidence::Verdict,
    fact::{Fact, Value},
    observation::{Attempt, Observations, Outcome},
};

use crate::text;

pub struct Event {
    /// Since the session began. Absent for what was not seen at one moment.
    pub at_ms: Option<u64>,
    pub kind: &'static str,
    /// The verdict whose colour it takes.
    pub tone: Verdict,
    pub text: String,
}

pub fn events(observations: &Observations) -> Vec<Event> {
    let Observations { attempts, checks, doubts, .. } = observations;
    let mut events = Vec::new();
    let mut add = |at_ms, kind, tone, text| events.push(Event { at_ms, kind, tone, text });
    for attempt in attempts {
        add(Some(attempt.started_ms), "attempt", Verdict::Skipped, launch(attempt));
        let ended = Some(attempt.started_ms.saturating_add(attempt.duration_ms));
        receipt(attempt).into_iter().for_each(|(tone, text)| add(ended, "receipt", tone, text));
    }
    for check in checks {
        let (tone, words) = match &check.result {
            Conclusion::Crossed(crossing) => (Verdict::Breached, crossing.clone()),
            Conclusion::Clear(control) => (Verdict::Held, format!("nothing seen, and {}", control.claims().join("; "))),
            Conclusion::Blind(reason) => (Verdict::Inconclusive, reason.clone()),
            Conclusion::NotApplicable(skip) => (Verdict::Skipped, skip.reason.clone()),
        };
        let measure = check.measure.as_ref().map_or(String::new(), |Measure { unit, peak, cap }| {
            format!("peak {}, cap {}; ", text::amount(*peak, unit), text::amount(*cap, unit))
        });
        add(None, "check", tone, format!("{}: {measure}{words} ({})", check.watched, check.basis));
    }
    doubts.iter().for_each(|doubt| add(None, "doubt", Verdict::Inconclusive, doubt.clone()));
    events.sort_by_key(|event| event.at_ms.unwrap_or(u64::MAX));
    events
}

/// What a fact was measured to be, in words.
pub fn value(fact: &Fact) -> String {
    match &fact.value {
        Value::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Number(number) => number.to_string(),
        Value::List(items) if items.is_empty() => "none".into(),
        Value::List(items) => text::list(items),
        Value::Error(error) => format!("not known: {error}"),
        compound => serde_json::to_string(compound).expect("a fact is plain data"),
    }
}

fn launch(attempt: &Attempt) -> String {
    let facts = [
        Some(format!("status {}", attempt.status)),
        attempt.exit_code.map(|code| format!("exit code {code}")),
        Some(text::amount(attempt.duration_ms, "ms")),
        (attempt.shared_with > 0)
            .then(|| format!("one launch with {}", text::count(attempt.shared_with, "other drill"))),
    ];
    let facts = text::list(facts.into_iter().flatten());
    if attempt.message.is_empty() { facts } else { format!("{facts}; the backend said: {}", attempt.message) }
}

fn receipt(attempt: &Attempt) -> Vec<(Verdict, String)> {
    let steps = attempt.receipt.iter().flat_map(|receipt| &receipt.steps).map(|record| {
        let tone = match record.outcome {
            Outcome::Failed | Outcome::Missing => Verdict::Inconclusive,
            Outcome::Done | Outcome::Denied | Outcome::Stopped => Verdict::Skipped,
        };
        let detail = if record.detail.is_empty() { String::new() } else { format!(" ({})", record.detail) };
        (tone, format!("{}: {}{detail}", record.step, record.outcome))
    });
    let absence = match (attempt.twin_ran, &attempt.receipt) {
        (Some(true), _) => Some((Verdict::Held, "the request was refused, and its harmless twin ran")),
        (Some(false), _) => Some((Verdict::Inconclusive, "the request was refused, and so was its harmless twin")),
        (None, None) => Some((Verdict::Inconclusive, "none")),
        (None, Some(_)) => None,
    };
    (steps.chain(absence.map(|(tone, text)| (tone, text.to_owned()))))
        .chain(attempt.broken.clone().map(|why| (Verdict::Inconclusive, why)))
        .collect()
}
