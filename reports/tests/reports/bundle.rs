use std::{fs, os::unix::fs::symlink, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::Signature as Ed25519Signature;
use model::{
    evidence::{Answer, Verdict::*},
    observation::SkipKind,
};
use reports::{
    bundle::{self, Signature},
    gate::Exit,
    keys::SigningKey,
    record::{Record, Saved},
    verify::{self, Signed},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sample::*;

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

fn signed(record: &Record) -> TempDir {
    let dir = TempDir::new().unwrap();
    bundle::write(&bundle::open(dir.path()).unwrap(), record, Some(&key())).unwrap();
    dir
}

fn mismatches(dir: &Path, trusted: Option<SigningKey>) -> String {
    let trusted = trusted.map(|key| key.verifying_key());
    verify::bundle(&Saved::read(dir).unwrap(), judge, trusted.as_ref()).mismatches.join("\n")
}

#[test]
fn what_is_written_reads_back_the_same() {
    let dir = written(&record(mixed()));
    let saved = Saved::read(dir.path()).unwrap();
    assert_eq!(saved.record, record(mixed()));
    let verification = verify::bundle(&saved, judge, None);
    assert_eq!((verification.mismatches, verification.signed), (vec![], Signed::No));
}

#[test]
fn a_forgery_with_fresh_digests_is_caught_by_judging_again() {
    type Forge = fn(&mut Record);
    let forgeries: [(Forge, &str); 6] = [
        (|it| it.evidence.findings.clear(), "the findings do not hold each breach"),
        (|it| it.evidence.results[0].accepted = Some("waived".into()), "whether credential/key (python) is accepted"),
        (|it| it.evidence.results[3].skip = Some(SkipKind::NothingToAttack), "another kind of skip"),
        (|it| it.evidence.results[0].verdict = Held, "credential/key (python) is recorded as held"),
        (|it| it.evidence.answers.leaked = Answer::No, "the answers do not follow"),
        (|it| it.gate.outcome = Exit::Passed, "the gate's outcome does not follow"),
    ];
    for (forge, words) in forgeries {
        let mut record = record(mixed());
        forge(&mut record);
        let found = mismatches(written(&record).path(), None);
        assert!(found.contains(words) && !found.contains("seal"), "{found}");
    }
}

#[test]
fn a_bundle_rewritten_whole_is_caught_only_by_the_key() {
    let (honest, forged) = (signed(&record(mixed())), written(&record(evidence(&[("fs/a", Held)]))));
    assert_eq!(mismatches(honest.path(), Some(key())), "");
    assert_eq!(mismatches(forged.path(), None), "");
    assert!(mismatches(forged.path(), Some(key())).contains("is not signed"));
    fs::copy(honest.path().join("attestation.json"), forged.path().join("attestation.json")).unwrap();
    assert!(mismatches(forged.path(), Some(key())).contains("signs other files"));
    assert!(mismatches(honest.path(), Some(SigningKey::from_bytes(&[8; 32]))).contains("another key"));
}

#[test]
fn the_envelope_is_dsse_around_an_in_toto_test_result() {
    let envelope: Value = serde_json::from_str(&text_of(signed(&record(mixed())), "attestation.json")).unwrap();
    let decoded = |field: &Value| BASE64_STANDARD.decode(field.as_str().unwrap()).unwrap();
    let payload = String::from_utf8(decoded(&envelope["payload"])).unwrap();
    let signature = Ed25519Signature::from_slice(&decoded(&envelope["signatures"][0]["sig"])).unwrap();
    let message = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    key().verify_strict(message.as_bytes(), &signature).unwrap();
    let statement: Value = serde_json::from_str(&payload).unwrap();
    let tested =
        [("box", "a"), ("bwrap", "b")].map(|(name, it)| json!({"name": name, "digest": {"sha256": it.repeat(64)}}));
    assert_eq!(statement["subject"], json!(tested));
    assert_eq!(statement["predicate"]["reports"].as_array().unwrap().len(), 5);
    assert_eq!(statement["predicate"]["result"], "FAILED");
    assert_eq!(statement["predicate"]["failedTests"][2], "teardown/daemon (python)");
}

#[test]
fn drawing_again_mends_a_report_and_keeps_the_signature() {
    let dir = signed(&record(mixed()));
    fs::remove_file(dir.path().join("report.html")).unwrap();
    let kept = bundle::redraw(&Saved::read(dir.path()).unwrap(), &bundle::open(dir.path()).unwrap());
    assert_eq!(kept.unwrap(), Signature::Kept);
    assert_eq!(mismatches(dir.path(), Some(key())), "");
}

#[test]
fn drawing_other_bytes_never_spoils_a_signed_bundle() {
    let (dir, copy) = (signed(&record(mixed())), TempDir::new().unwrap());
    let mut saved = Saved::read(dir.path()).unwrap();
    saved.record.evidence.results[0].title = "As another version would draw it".into();
    assert!(bundle::redraw(&saved, &bundle::open(dir.path()).unwrap()).is_err());
    assert_eq!(mismatches(dir.path(), Some(key())), "");
    assert_eq!(bundle::redraw(&saved, &bundle::open(copy.path()).unwrap()).unwrap(), Signature::LeftBehind);
    assert_eq!(mismatches(copy.path(), None), "");
}

#[test]
fn a_new_run_replaces_only_our_files() {
    let dir = signed(&record(mixed()));
    fs::write(dir.path().join("notes.txt"), "mine").unwrap();
    bundle::write(&bundle::open(dir.path()).unwrap(), &record(evidence(&[("fs/a", Held)])), None).unwrap();
    let mut names: Vec<_> = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["evidence.json", "junit.xml", "notes.txt", "report.html", "results.sarif", "summary.md"]);
    assert_eq!(mismatches(dir.path(), None), "");
}

#[test]
fn a_strangers_file_or_link_under_one_of_our_names_is_refused() {
    let (dir, other) = (TempDir::new().unwrap(), written(&record(mixed())));
    let opened_before = bundle::open(dir.path()).unwrap();
    fs::write(dir.path().join("junit.xml"), "<testsuites/>").unwrap();
    assert!(bundle::open(dir.path()).unwrap_err().to_string().contains("junit.xml was not written by escape-drill"));
    assert!(bundle::write(&opened_before, &record(mixed()), None).is_err());
    assert_eq!((text_of(&dir, "junit.xml").as_str(), fs::read_dir(&dir).unwrap().count()), ("<testsuites/>", 1));
    fs::remove_file(dir.path().join("junit.xml")).unwrap();
    symlink(other.path().join("summary.md"), dir.path().join("summary.md")).unwrap();
    assert!(bundle::open(dir.path()).is_err());
}

#[test]
fn a_folder_from_before_a_report_existed_still_verifies() {
    let dir = written(&record(mixed()));
    let mut saved = Saved::read(dir.path()).unwrap();
    saved.digests.reports.remove("results.sarif");
    assert!(verify::bundle(&saved, judge, None).mismatches[0].contains("results.sarif does not match"));
    fs::remove_file(dir.path().join("results.sarif")).unwrap();
    assert_eq!(verify::bundle(&saved, judge, None).mismatches, [""; 0]);
}

#[test]
fn only_a_run_within_the_age_is_recent() {
    let day = jiff::SignedDuration::from_hours(24);
    let is_recent = |now: &str| verify::not_recent(&record(mixed()), day, now.parse().unwrap()).is_none();
    let times = ["2030-01-15T09:00:00Z", "2030-01-15T09:59:00Z", "2030-01-16T10:00:00Z", "2030-01-16T10:00:01Z"];
    assert_eq!(times.map(is_recent), [false, true, true, false]);
}

#[test]
fn setting_results_aside_follows_no_link() {
    let (dir, other) = (written(&record(mixed())), written(&record(mixed())));
    symlink(other.path(), dir.path().join(".previous")).unwrap();
    assert!(bundle::set_aside(dir.path(), &[]).is_err());
    assert_eq!(mismatches(other.path(), None), "");
}
