//! Checks a saved bundle: its digests, its verdicts, the gate's ruling and its signature.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use model::{
    evidence::{Answers, Judgement, Verdict},
    observation::Observations,
};

use crate::{
    Error, attestation, digest,
    formats::REPORTS,
    gate::{self, Exit, Terms},
    keys::{self, VerifyingKey},
    overview,
    record::{self, Record, Saved},
    text,
};

/// Gives the verdict for some observations, and why.
pub type Judge = fn(&Observations) -> Judgement;

/// How far a bundle's signature goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signed {
    No,
    /// By the key with this id, which anyone could have made.
    ByUnknownKey(String),
    ByTrustedKey(String),
}

#[derive(Debug)]
pub struct Verification {
    /// Empty where the bundle is intact.
    pub mismatches: Vec<String>,
    pub signed: Signed,
}

/// Checks every file of the bundle. With `trusted`, that key must have signed it.
pub fn bundle(saved: &Saved, judge: Judge, trusted: Option<&VerifyingKey>) -> Verification {
    let mut mismatches = evidence_mismatches(saved, judge);
    let is_alone = REPORTS.iter().all(|(name, _)| !saved.folder().join(name).exists());
    mismatches.extend(is_alone.then(|| "no report lies beside the evidence; give the whole results folder".into()));
    // Our own names are opened, never ones that the evidence supplies. A folder older than a report need not have it.
    for (name, _) in REPORTS.into_iter().filter(|_| !is_alone) {
        match (digest::of_file(&saved.folder().join(name)), saved.digests.reports.get(name)) {
            (Ok(found), recorded) if recorded == Some(&found) => {}
            (Ok(_), _) => mismatches.push(format!("{name} does not match its digest in the evidence")),
            (Err(error), Some(_)) => mismatches.push(format!("{name} cannot be read: {error}")),
            (Err(_), None) => {}
        }
    }
    let unknown = saved.digests.reports.keys().filter(|name| REPORTS.iter().all(|(ours, _)| ours != name));
    mismatches.extend(unknown.map(|name| format!("{name} is a report that only a newer escape-drill can check")));
    let signed = signature(saved, trusted).unwrap_or_else(|complaint| {
        mismatches.push(complaint);
        Signed::No
    });
    Verification { mismatches, signed }
}

/// Refuses altered evidence, so that nothing made from it gets a fresh seal.
pub fn intact(saved: Saved, judge: Judge) -> Result<Saved, Error> {
    refuse(evidence_mismatches(&saved, judge), saved)
}

/// Refuses evidence whose verdicts were altered. A copy that was only formatted anew, and so lost its seal, will do.
pub fn consistent(saved: Saved, judge: Judge) -> Result<Saved, Error> {
    refuse(inconsistencies(&saved, judge), saved)
}

fn refuse(mismatches: Vec<String>, saved: Saved) -> Result<Saved, Error> {
    match mismatches.first() {
        Some(mismatch) => Err(Error::about(&saved.path, format!("fails verification: {mismatch}"))),
        None => Ok(saved),
    }
}

fn evidence_mismatches(saved: &Saved, judge: Judge) -> Vec<String> {
    let unsealed = "evidence.json does not match its seal, so it was changed after it was written";
    inconsistencies(saved, judge).into_iter().chain((!saved.sealed).then(|| unsealed.into())).collect()
}

fn inconsistencies(saved: &Saved, judge: Judge) -> Vec<String> {
    let Record { evidence, terms, gate, .. } = &saved.record;
    let misjudged = evidence.results.iter().filter_map(|result| {
        let Judgement { verdict, reason, skip } = judge(&result.observations);
        let label = result.label();
        if verdict != result.verdict {
            Some(format!("{label} is recorded as {}, but its observations say {verdict}: {reason}", result.verdict))
        } else if skip != result.skip {
            Some(format!("{label} is recorded as another kind of skip than its observations say"))
        } else if terms.acceptance(result, evidence).is_some() != result.accepted.is_some() {
            Some(format!("whether {label} is accepted does not follow from the opt-outs and waivers"))
        } else {
            None
        }
    });
    let breached = BTreeSet::from_iter(evidence.with(Verdict::Breached).map(|result| &result.drill));
    let mut in_findings = Vec::from_iter(evidence.findings.iter().flat_map(|finding| &finding.drills));
    in_findings.sort();
    let checks = [
        (in_findings.into_iter().eq(breached), "the findings do not hold each breach once"),
        (evidence.answers == Answers::of(&evidence.results), "the answers do not follow from the verdicts"),
        (gate.outcome == gate::rule(evidence, terms).outcome, "the gate's outcome does not follow from the verdicts"),
        (
            saved.digests.policy == record::policy_digest(&evidence.target.policy),
            "the policy does not match its digest",
        ),
    ];
    let failed = checks.into_iter().filter(|(holds, _)| !holds).map(|(_, mismatch)| mismatch.to_owned());
    misjudged.chain(failed).map(|mismatch| text::excerpt(&mismatch)).collect()
}

/// Why the run does not count as a pass of the gate.
pub fn not_passed(record: &Record) -> Option<String> {
    match (record.gate.outcome, record.evidence.selection.shard) {
        (Exit::Passed, None) => None,
        (Exit::Passed, Some(_)) => Some("this is one shard, and only `merge` can pass the whole run".into()),
        _ => Some(format!("the gate did not pass: {}", overview::gate(record).1)),
    }
}

/// Why the run would not have met `--require` with these prefixes.
pub fn not_covering(Record { evidence, terms, .. }: &Record, prefixes: &[String]) -> Vec<String> {
    let objections =
        |require: &[String]| gate::rule(evidence, &Terms { require: require.to_vec(), ..terms.clone() }).objections;
    let others = objections(&[]);
    objections(prefixes).iter().filter(|it| !others.contains(it)).map(|it| text::excerpt(&it.sentence())).collect()
}

/// Why the run does not count as one that began at most `max_age` before `now`.
pub fn not_recent(record: &Record, max_age: SignedDuration, now: Timestamp) -> Option<String> {
    const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);
    let started = &record.evidence.session.started;
    match started.parse().map(|started| now.duration_since(started)) {
        Ok(age) if age > max_age => Some(format!("the run began at {started}, more than {max_age:#} ago")),
        Ok(age) if age < -CLOCK_SKEW => Some(format!("the run is dated {started}, which is in the future")),
        Ok(_) => None,
        Err(_) => Some(format!("the run's start, {started}, is not a time")),
    }
}

pub(crate) fn signature(saved: &Saved, trusted: Option<&VerifyingKey>) -> Result<Signed, String> {
    signer(saved, trusted).map_err(|complaint| format!("{} {complaint}", attestation::FILE_NAME))
}

fn signer(saved: &Saved, trusted: Option<&VerifyingKey>) -> Result<Signed, String> {
    let path = saved.folder().join(attestation::FILE_NAME);
    if path.symlink_metadata().is_err() {
        return if trusted.is_some() { Err("is missing, so the bundle is not signed".into()) } else { Ok(Signed::No) };
    }
    let (signer, signed_files) = attestation::read(&path)?;
    let mut files = saved.digests.reports.clone();
    files.insert(record::FILE_NAME.into(), saved.file_digest.clone());
    let id = keys::id(&signer);
    match trusted {
        Some(key) if *key != signer => Err(format!("is signed by another key: {id}")),
        _ if signed_files != files => Err("signs other files than these".into()),
        Some(_) => Ok(Signed::ByTrustedKey(id)),
        None => Ok(Signed::ByUnknownKey(id)),
    }
}
