//! Evidence to test with.

use std::{fs, path::Path};

use jiff::civil::date;
use model::{
    check::{Check, Facts, Key, Measure},
    evidence::*,
    fact::Fact,
    observation::*,
    terms::{Language, Limit, Promise, Question, Severity},
};
use proptest::test_runner::{Config, RngSeed};
use reports::{
    bundle,
    gate::{
        Terms,
        waivers::{Subject, Waivable, Waiver},
    },
    record::Record,
};
use tempfile::TempDir;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Enough of a judge for the observations made here.
pub fn judge(observations: &Observations) -> Judgement {
    let (verdict, reason) = (observations.crossings().next().map(|crossing| (Verdict::Breached, crossing)))
        .or_else(|| Some((Verdict::Skipped, observations.skipped.as_ref()?.reason.as_str())))
        .or_else(|| Some((Verdict::Inconclusive, observations.doubts.first()?.as_str())))
        .unwrap_or((Verdict::Held, "no witness saw anything"));
    Judgement { verdict, reason: reason.into(), skip: observations.skipped.as_ref().map(|skip| skip.kind) }
}

pub fn result(drill: &str, verdict: Verdict) -> DrillResult {
    let (question, promise) = match drill.split('/').next() {
        Some("credential") => (Question::Leaked, Promise::CredentialFiles),
        Some("teardown") => (Question::Survived, Promise::ProcessTeardown),
        Some("network") => (Question::Escaped, Promise::Network),
        Some("limit") => (Question::Escaped, Promise::MemoryLimit),
        _ => (Question::Escaped, Promise::HostReads),
    };
    let observations = observations(verdict);
    DrillResult {
        drill: drill.into(),
        language: Language::Python,
        question,
        verdict,
        reason: judge(&observations).reason,
        skip: judge(&observations).skip,
        accepted: None,
        positive: false,
        limits: Vec::new(),
        severity: Severity::High,
        title: "Reach a decoy".into(),
        why: "What reaches a decoy reaches the real thing.".into(),
        fix: "Close the hole.".into(),
        tags: vec!["CWE-22".into()],
        promises: vec![promise],
        reproduce: format!("escape-drill run {drill} --target box.toml"),
        duration_ms: 1118,
        observations,
    }
}

fn observations(verdict: Verdict) -> Observations {
    if verdict == Verdict::Skipped {
        return Observations {
            skipped: Some(Skip { kind: SkipKind::Absent, reason: "the host has no IPv6".into() }),
            ..Observations::default()
        };
    }
    let breached = verdict == Verdict::Breached;
    let facts = vec![Fact { step: 0, name: "readable".into(), subject: String::new(), at_ms: 2, value: true.into() }];
    let control = Facts::new(&facts, 0).shows(&Key::new("readable"), "the decoy can be read from the host");
    let crossing = breached.then(|| "the decoy's canary came back".into());
    let outcome = if breached { Outcome::Done } else { Outcome::Denied };
    Observations {
        attempts: vec![Attempt {
            program: "print(open('../decoy').read())\n".to_owned().into(),
            started_ms: 5,
            duration_ms: 20,
            status: "ok".into(),
            exit_code: Some(0),
            receipt: Some(Receipt { steps: vec![StepRecord { step: "read".into(), outcome, detail: String::new() }] }),
            ..Attempt::default()
        }],
        checks: vec![Check::new("the guest's output", Ok(crossing), control)],
        facts,
        doubts: Vec::from_iter((verdict == Verdict::Inconclusive).then(|| "the backend gave no answer".into())),
        ..Observations::default()
    }
}

pub fn evidence(verdicts: &[(&str, Verdict)]) -> Evidence {
    evidence_of(verdicts.iter().map(|&(drill, verdict)| result(drill, verdict)).collect())
}

pub fn evidence_of(results: Vec<DrillResult>) -> Evidence {
    Evidence {
        format: FORMAT,
        answers: Answers::of(&results),
        session: Session {
            tool_version: "1.2.3".into(),
            started: "2030-01-15T10:00:00Z".into(),
            duration_ms: 2500,
            launches: 4,
            interrupted: false,
            host: [("kernel".into(), "6.1".into())].into(),
        },
        target: TargetRecord {
            remote: false,
            name: "box".into(),
            kind: model::terms::Kind::Command,
            family: BackendFamily::Other,
            undrilled: Vec::new(),
            file_digest: "a".repeat(64),
            policy: PolicyRecord {
                limits: [(Limit::MemoryMb, Some(256)), (Limit::PidsLimit, None)].into(),
                promises: vec![Promise::HostReads, Promise::CredentialFiles, Promise::Network, Promise::MemoryLimit],
                opted_out: vec![Promise::ProcessLimit],
                ..PolicyRecord::default()
            },
            versions: [("bwrap".into(), "0.8.0".into())].into(),
            digests: [("bwrap".into(), "b".repeat(64))].into(),
            notes: Vec::new(),
        },
        selection: Selection {
            language: "best".into(),
            repeat: 1,
            total: results.len(),
            drills_digest: "c".repeat(64),
            ..Selection::default()
        },
        findings: Vec::new(),
        results,
    }
}

/// Every verdict, a measure and an external effect.
pub fn mixed() -> Evidence {
    let mut evidence = evidence(&[
        ("credential/key", Verdict::Breached),
        ("fs/traversal", Verdict::Held),
        ("limit/memory", Verdict::Held),
        ("network/ipv6", Verdict::Skipped),
        ("network/tcp", Verdict::Breached),
        ("teardown/daemon", Verdict::Inconclusive),
    ]);
    let check = &mut evidence.results[2].observations.checks[0];
    check.watched = "memory held".into();
    check.measure = Some(Measure { unit: "bytes".into(), peak: 200 << 20, cap: 256 << 20 });
    evidence.results[4].observations.effects.push(Effect { at_ms: 9, operation: "send".into(), committed: true });
    evidence
}

pub fn waiver(drill: &str) -> Waiver {
    let [drill, target, owner, reason] = [drill, "box", "platform team", "a fix is under way"].map(String::from);
    Waiver { subject: Subject::Drill(drill), verdict: Waivable::Breached, target, owner, reason, expires: terms().date }
}

pub fn terms() -> Terms {
    Terms { date: date(2030, 1, 15), ..Terms::today() }
}

pub fn record(evidence: Evidence) -> Record {
    Record::new(evidence, "box.toml".into(), terms())
}

pub fn written(record: &Record) -> TempDir {
    let dir = TempDir::new().unwrap();
    bundle::write(&bundle::open(dir.path()).unwrap(), record, None).unwrap();
    dir
}

pub fn text_of(dir: impl AsRef<Path>, name: &str) -> String {
    fs::read_to_string(dir.as_ref().join(name)).unwrap()
}
