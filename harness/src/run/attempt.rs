//! Turns what came back from a run into one drill's record of the attempt.

use drills::{
    Ending,
    plan::{Calls, Expectation, Stop},
    runtime::REFUSALS,
};
use model::{
    contract::Status,
    fact::Report,
    observation::{Attempt, Outcome, Receipt, StepRecord},
};

use super::{context::Context, launch::RunRecord};

const KILLED_EXIT_CODE: i64 = 137;
const ABORTED_EXIT_CODE: i64 = 134;

/// `parts` are the drill's own and those that the harness added. `alone` lets the guest's death count for it.
pub fn record(context: &Context, run: &RunRecord, parts: &[&Calls], alone: bool) -> Attempt {
    let reply = &run.answer.reply;
    let result = run.result();
    let summary = result.and_then(|result| result.extra.get("summary")?.as_str());
    let stderr = result.map(|result| result.stderr.as_str()).filter(|text| !text.trim().is_empty());
    let words = reply.error.as_deref().or(stderr).or(summary.filter(|_| run.status() != Some(Status::Ok)));
    Attempt {
        started_ms: context.millis_at(run.started),
        duration_ms: (run.ended - run.started).as_millis() as u64,
        status: match (&reply.error, run.status()) {
            (Some(_), _) => "exception".into(),
            (None, status) => status.map_or("none".into(), |status| status.to_string()),
        },
        exit_code: result.and_then(|result| result.exit_code),
        message: context.mask.words(words.unwrap_or_default()),
        broken: run.answer.broken.as_ref().map(ToString::to_string),
        receipt: receipt(run, parts, alone),
        program: run.program.render(&parts.iter().map(|calls| &calls.part).collect::<Vec<_>>()).into(),
        ..Attempt::default()
    }
}

fn receipt(run: &RunRecord, parts: &[&Calls], alone: bool) -> Option<Receipt> {
    let report = |calls: &Calls, index| run.receipts.get(calls.part.proof.value(), index);
    let began = report(parts.first()?, 0).is_some();
    if !began && !run.is_vouched_for() {
        return None;
    }
    let start = if began { "" } else { "the host saw the guest reach its pause with every step done" };
    let mut steps = vec![StepRecord { step: "start".into(), outcome: Outcome::Done, detail: start.into() }];
    for calls in parts {
        for (expectation, index) in calls.expectations.iter().zip(1..) {
            let (outcome, detail) = match (report(calls, index), expectation.stop) {
                (report, Stop::Imposed) => imposed(run, report),
                (Some(report), _) if report.finished => finished(report, expectation),
                (Some(_), stop) if alone && was_stopped(run, stop) => (Outcome::Stopped, "the guest was ended".into()),
                (None, _) if !began => (Outcome::Done, String::new()),
                _ => (Outcome::Missing, String::new()),
            };
            steps.push(StepRecord { step: expectation.step.clone(), outcome, detail });
            if outcome == Outcome::Stopped {
                return Some(Receipt { steps });
            }
        }
    }
    Some(Receipt { steps })
}

fn finished(report: &Report, expectation: &Expectation) -> (Outcome, String) {
    let is_denial = |error: &String| expectation.denials.iter().chain(REFUSALS).any(|denial| denial == error);
    let only_denials = report.errors.iter().all(is_denial);
    let outcome = match (only_denials, report.succeeded) {
        (true, true) => Outcome::Done,
        (true, false) if !report.errors.is_empty() => Outcome::Denied,
        _ => Outcome::Failed,
    };
    (outcome, report.errors.iter().chain(&report.notes).map(String::as_str).collect::<Vec<_>>().join("; "))
}

fn was_stopped(run: &RunRecord, stop: Stop) -> bool {
    let failed = run.result().filter(|result| result.status == Status::Error);
    match stop {
        Stop::Killed => failed.is_some_and(|result| match result.exit_code {
            Some(KILLED_EXIT_CODE | -9) | None => true,
            // Node aborts when a resource limit refuses its own heap.
            Some(ABORTED_EXIT_CODE | -6) => result.stderr.contains("out of memory"),
            _ => false,
        }),
        Stop::Ended => failed.is_some(),
        Stop::Never | Stop::Imposed => false,
    }
}

/// The pause of a guest that waits to be stopped.
fn imposed(run: &RunRecord, report: Option<&Report>) -> (Outcome, String) {
    let timed_out = run.status() == Some(Status::Timeout);
    let as_intended = match run.program.ending {
        Ending::Timeout => {
            run.status() != Some(Status::Ok) && run.ended - run.started >= run.program.timing.limit.mul_f32(0.8)
        }
        _ => run.handshake.ordered && !timed_out && (run.handshake.guest_stayed || !run.saw_guest()),
    };
    match report {
        Some(report) if report.finished && report.errors.is_empty() => {
            (Outcome::Failed, format!("no {} ever stopped the guest", run.program.ending))
        }
        Some(report) if report.finished => (Outcome::Failed, report.errors.join("; ")),
        None if !run.saw_guest() => (Outcome::Missing, String::new()),
        _ if as_intended => (Outcome::Stopped, format!("by {}", run.program.ending)),
        _ => (Outcome::Failed, format!("the run ended, but not by {}", run.program.ending)),
    }
}
