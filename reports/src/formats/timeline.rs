//! One drill's observations, in the order in which they were made.

use crate::{
    evidence::Verdict,
    observation::{Attempt, Observations, Outcome},
    text,
};

pub struct Event {
    /// Since the session began. Absent for what was not seen at one moment.
    pub at_ms: Option<u64>,
    pub kind: &'static str,
    /// The verdict whose colour it takes.
    pub tone: Verdict,
    pub text: String,
}

pub fn events(observations: &Observations) -> Vec<Event> {
    let Observations { attempts, controls, witnesses, measures, doubts, .. } = observations;
    let mut events = Vec::new();
    let mut add = |at_ms, kind, tone, text| events.push(Event { at_ms, kind, tone, text });
    for control in controls {
        let (tone, word) = if control.live { (Verdict::Held, "shown") } else { (Verdict::Inconclusive, "not shown") };
        add(Some(control.at_ms), "control", tone, format!("{word}: {}", control.claim));
    }
    for attempt in attempts {
        add(Some(attempt.started_ms), "attempt", Verdict::Skipped, launch(attempt));
        let ended = Some(attempt.started_ms.saturating_add(attempt.duration_ms));
        receipt(attempt).into_iter().for_each(|(tone, text)| add(ended, "receipt", tone, text));
    }
    for witness in witnesses {
        let tone = if witness.saw.is_some() { Verdict::Breached } else { Verdict::Held };
        let saw = witness.saw.as_deref().unwrap_or("nothing seen");
        add(Some(witness.at_ms), "witness", tone, format!("{}: {saw} ({})", witness.watched, witness.basis));
    }
    for measure in measures {
        let tone = if measure.peak > measure.cap { Verdict::Breached } else { Verdict::Held };
        let (peak, cap) = (text::amount(measure.peak, &measure.unit), text::amount(measure.cap, &measure.unit));
        add(None, "measure", tone, format!("{}: peak {peak}, cap {cap} ({})", measure.what, measure.basis));
    }
    doubts.iter().for_each(|doubt| add(None, "doubt", Verdict::Inconclusive, doubt.clone()));
    events.sort_by_key(|event| event.at_ms.unwrap_or(u64::MAX));
    events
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
