//! An in-toto test-result statement about the target that was drilled, in a signed DSSE envelope.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use model::evidence::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    digest,
    folder::MARK,
    gate::{self, Exit},
    keys,
    record::{self, Record},
};

pub const FILE_NAME: &str = "attestation.json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

#[derive(Deserialize)]
struct Envelope {
    payload: String,
    signatures: [EnvelopeSignature; 1],
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    keyid: String,
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Resource>,
    predicate_type: String,
    predicate: Value,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    name: String,
    digest: DigestSet,
}

#[derive(Serialize, Deserialize)]
struct DigestSet {
    sha256: String,
}

fn resource(name: &str, digest: &str) -> Resource {
    Resource { name: name.into(), digest: DigestSet { sha256: digest.trim_start_matches("sha256:").into() } }
}

/// Signs `files`, which maps each name to its digest.
pub fn write(
    record: &Record,
    files: &BTreeMap<String, String>,
    key: &SigningKey,
    out: &mut dyn Write,
) -> io::Result<()> {
    let target = &record.evidence.target;
    let backend = target.digests.iter().map(|(name, digest)| resource(name, digest));
    let payload = serde_json::to_vec(&Statement {
        kind: STATEMENT_TYPE.into(),
        subject: [resource(&target.name, &target.file_digest)].into_iter().chain(backend).collect(),
        predicate_type: PREDICATE_TYPE.into(),
        predicate: test_result(record, files),
    })?;
    out.write_all(envelope(&payload, &key.verifying_key(), &key.sign(&signed_bytes(&payload))).as_bytes())
}

/// The key that signed the envelope at `path`, and the digests that it signed. The caller decides whom to trust.
pub fn read(path: &Path) -> Result<(VerifyingKey, BTreeMap<String, String>), String> {
    let text = digest::open_regular(path).and_then(|file| io::read_to_string(file.take(record::MAX_BYTES)));
    let text = text.map_err(|error| format!("cannot be read: {error}"))?;
    let (payload, key, signature) = decode(&text).ok_or("is not an envelope as escape-drill writes it")?;
    key.verify_strict(&signed_bytes(&payload), &signature).map_err(|_| "does not match its signature")?;
    let statement = (serde_json::from_slice::<Statement>(&payload).ok())
        .filter(|statement| statement.kind == STATEMENT_TYPE && statement.predicate_type == PREDICATE_TYPE)
        .ok_or("does not hold a test-result statement")?;
    // Beside evidence in format 1, the files are the subject.
    let files = match statement.predicate.get("reports") {
        Some(reports) => Vec::deserialize(reports).map_err(|_| "does not list the files that it signs")?,
        None => statement.subject,
    };
    Ok((key, files.into_iter().map(|file| (file.name, file.digest.sha256)).collect()))
}

fn decode(text: &str) -> Option<(Vec<u8>, VerifyingKey, Signature)> {
    let Envelope { payload, signatures: [EnvelopeSignature { keyid, sig }] } = serde_json::from_str(text).ok()?;
    let payload = BASE64_STANDARD.decode(payload).ok()?;
    let key = keys::from_id(&keyid)?;
    let signature = Signature::from_slice(&BASE64_STANDARD.decode(sig).ok()?).ok()?;
    // The signature covers only the payload, so the rest must be exactly what we would write around it.
    (envelope(&payload, &key, &signature) == text).then_some((payload, key, signature))
}

fn envelope(payload: &[u8], key: &VerifyingKey, signature: &Signature) -> String {
    let envelope = json!({
        "generator": MARK,
        "payload": BASE64_STANDARD.encode(payload),
        "payloadType": PAYLOAD_TYPE,
        "signatures": [{"keyid": keys::id(key), "sig": BASE64_STANDARD.encode(signature.to_bytes())}],
    });
    format!("{envelope}\n")
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// The predicate has no word for skipped or inconclusive: the first is left out, and the second has failed unless
/// it was accepted.
fn test_result(record: &Record, files: &BTreeMap<String, String>) -> Value {
    let evidence = &record.evidence;
    let (mut passed, mut warned, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for result in &evidence.results {
        match result.verdict {
            Verdict::Skipped => {}
            Verdict::Held => passed.push(result.label()),
            _ if result.accepted.is_some() => warned.push(result.label()),
            _ => failed.push(result.label()),
        }
    }
    let objections = gate::objections_to_the_run(evidence, &record.terms);
    failed.extend(objections.iter().map(|(_, objection)| format!("gate: {}", objection.summary)));
    let result = match record.gate.outcome {
        Exit::Passed if warned.is_empty() && evidence.selection.shard.is_none() => "PASSED",
        Exit::Passed => "WARNED",
        _ => "FAILED",
    };
    let configuration = [
        resource("target", &evidence.target.file_digest),
        resource("policy", &record::policy_digest(&evidence.target.policy)),
        resource("drills", &evidence.selection.drills_digest),
    ];
    json!({
        "result": result,
        "configuration": configuration,
        "passedTests": passed,
        "warnedTests": warned,
        "failedTests": failed,
        "reports": Vec::from_iter(files.iter().map(|(name, digest)| resource(name, digest))),
    })
}
