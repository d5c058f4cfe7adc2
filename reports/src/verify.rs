//! Checks a saved bundle: its digests, its verdicts, the gate's ruling and its signature.

use model::{
    evidence::{Answers, Judgement},
    observation::Observations,
};

use crate::{
    Error, attestation, digest,
    formats::REPORTS,
    gate,
    keys::{self, VerifyingKey},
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
    // Our own names are opened, never ones that the evidence supplies.
    for (name, _) in REPORTS {
        match digest::of_file(&saved.folder().join(name)) {
            Ok(found) if saved.digests.reports.get(name) == Some(&found) => {}
            Ok(_) => mismatches.push(format!("{name} does not match its digest in the evidence")),
            Err(error) => mismatches.push(format!("{name} cannot be read: {error}")),
        }
    }
    let signed = signature(saved, trusted).unwrap_or_else(|complaint| {
        mismatches.push(format!("{} {complaint}", attestation::FILE_NAME));
        Signed::No
    });
    Verification { mismatches, signed }
}

/// Refuses altered evidence, so that nothing made from it gets a fresh seal.
pub fn intact(saved: Saved, judge: Judge) -> Result<Saved, Error> {
    match evidence_mismatches(&saved, judge).first() {
        Some(mismatch) => Err(Error::about(&saved.path, format!("fails verification: {mismatch}"))),
        None => Ok(saved),
    }
}

fn evidence_mismatches(saved: &Saved, judge: Judge) -> Vec<String> {
    let Record { evidence, terms, gate, .. } = &saved.record;
    let misjudged = evidence.results.iter().filter_map(|result| {
        let Judgement { verdict, reason, .. } = judge(&result.observations);
        (verdict != result.verdict).then(|| {
            format!(
                "{} is recorded as {}, but its observations say {verdict}: {reason}",
                result.label(),
                result.verdict
            )
        })
    });
    let checks = [
        (evidence.answers == Answers::of(&evidence.results), "the answers do not follow from the verdicts"),
        (gate.outcome == gate::rule(evidence, terms).outcome, "the gate's outcome does not follow from the verdicts"),
        (
            saved.digests.policy == record::policy_digest(&evidence.target.policy),
            "the policy does not match its digest",
        ),
        (saved.sealed, "evidence.json does not match its seal, so it was changed after it was written"),
    ];
    let failed = checks.into_iter().filter(|(holds, _)| !holds).map(|(_, mismatch)| mismatch.to_owned());
    misjudged.chain(failed).map(|mismatch| text::excerpt(&mismatch)).collect()
}

fn signature(saved: &Saved, trusted: Option<&VerifyingKey>) -> Result<Signed, String> {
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
