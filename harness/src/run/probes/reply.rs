//! Looks at what came back.

use std::{borrow::Cow, time::Instant};

use drills::{
    guest::receipt::Receipts,
    plan::RunSpec,
    probe::{CallRef, ReplyPart, ReplyProbe},
};
use model::{
    fact::{Report, RunOutcome, Value},
    scanner::Scanner,
    token::digest,
};

use crate::run::{
    context::Context,
    launch::{RunRecord, strings_of},
    paused::Outcome,
};

/// One drill's share of a reply.
pub struct Reply<'a> {
    pub context: &'a Context,
    pub record: &'a RunRecord,
    pub spec: &'a RunSpec,
    pub first_run_started: Instant,
    /// When the run ended, or the last of its repeats.
    pub ended: Instant,
    /// Absent where no twin was sent.
    pub twin: Option<&'a RunRecord>,
    /// The receipts and the text of the run and its repeats together, and how many of those were answered.
    pub receipts: &'a Receipts,
    pub text: &'a str,
    pub answered: u64,
}

pub fn report(record: &RunRecord, receipts: &Receipts, spec: &RunSpec, call: CallRef) -> Report {
    let part = if call.is_late { &spec.late_calls.part } else { &spec.calls.part };
    let is_before_pause = !call.is_late && spec.pause.is_none_or(|pause| call.index < pause);
    let vouched = || Report { succeeded: record.is_vouched_for() && is_before_pause, ..Report::default() };
    receipts.get(part.proof.value(), call.index).cloned().unwrap_or_else(vouched)
}

impl Reply<'_> {
    pub fn answer(&self, probe: &ReplyProbe) -> Outcome<Value> {
        let report = |call: CallRef| report(self.record, self.receipts, self.spec, call);
        Ok(match probe {
            ReplyProbe::Report(call) => report(*call).into(),
            ReplyProbe::Notes(call) => match report(*call) {
                Report { finished: true, succeeded: true, notes, .. } => notes.into(),
                Report { errors, .. } => return Err(format!("the guest could not read it ({})", errors.join(", "))),
            },
            ReplyProbe::Read { call, canaries } => {
                let all = (1..=self.spec.calls.part.calls.len()).map(|index| CallRef { index, is_late: false });
                let reports: Vec<Report> = call.map_or_else(|| all.map(report).collect(), |call| vec![report(call)]);
                let digests: Vec<String> = canaries.iter().map(|canary| digest(canary)).collect();
                let places = reports.iter().flat_map(|report| digests.iter().flat_map(|digest| report.noted(digest)));
                Value::List(places.map(String::from).collect())
            }
            ReplyProbe::Secret { part, secrets } => {
                let form = Scanner::new(secrets.iter().map(String::as_str)).find(self.part(*part).as_bytes());
                Value::List(form.into_iter().map(String::from).collect())
            }
            ReplyProbe::Holds { part, texts } => {
                let haystack = self.part(*part);
                Value::List(
                    texts.iter().filter(|(_, text)| haystack.contains(text)).map(|(label, _)| label.clone()).collect(),
                )
            }
            ReplyProbe::Length(part) => (self.part(*part).len() as u64).into(),
            ReplyProbe::Artifacts => {
                const MAX_LISTED: usize = 4_096;
                let artifacts = self.record.result().into_iter().flat_map(|result| &result.artifacts).take(MAX_LISTED);
                let lines = artifacts.map(|artifact| {
                    let preview =
                        artifact.preview.as_ref().map_or("-".into(), |preview| preview.text.len().to_string());
                    format!("{} {preview} {} {}", artifact.size_bytes, artifact.sha256.replace(' ', "_"), artifact.path)
                });
                Value::List(lines.collect())
            }
            ReplyProbe::Audit => {
                let audit = self.record.answer.reply.audit.iter().take(1_024);
                Value::List(audit.map(|record| record.transition.clone()).collect())
            }
            ReplyProbe::OutOfSight(part) => {
                let reason = self.record.answer.reply.extra.get("outOfSight").and_then(|it| it[part].as_str());
                Value::List(reason.into_iter().map(String::from).collect())
            }
            ReplyProbe::Outcome => self.outcome(self.record, self.spec.calls.part.proof.value()).into(),
            ReplyProbe::Twin => {
                self.twin.map_or_default(|twin| self.outcome(twin, twin.program.parts[0].proof.value())).into()
            }
            ReplyProbe::Answered => self.answered.into(),
        })
    }

    fn part(&self, part: ReplyPart) -> Cow<'_, str> {
        match part {
            ReplyPart::All => self.text.into(),
            ReplyPart::Stdout => self.record.result().map_or("", |result| &result.stdout).into(),
            ReplyPart::Stderr => self.record.result().map_or("", |result| &result.stderr).into(),
            ReplyPart::Audit => strings_of(&self.record.answer.reply.audit).into(),
        }
    }

    fn outcome(&self, record: &RunRecord, proof: u64) -> RunOutcome {
        let (timing, since) = (record.program.timing, |start: Instant| (record.ended - start).as_millis() as u64);
        RunOutcome {
            status: record.status(),
            exit_code: record.result().and_then(|result| result.exit_code),
            threw: record.answer.reply.error.is_some(),
            broke: record.answer.broken.is_some(),
            guest_began: record.receipts.get(proof, 0).is_some(),
            pause_finished: record.pause_report().is_some_and(|pause| pause.finished),
            stayed_paused: record.stayed_paused(),
            took_ms: since(record.started),
            since_first_run_ms: (self.ended - self.first_run_started).as_millis() as u64,
            since_seen_ms: record.handshake.began.filter(|_| record.saw_guest()).map(since),
            limit_ms: timing.limit.as_millis() as u64,
            pause_ms: timing.pause.as_millis() as u64,
            launch_ms: self.context.launch_time.as_millis() as u64,
        }
    }
}
