//! Fills in the evidence record.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use drills::{Drill, judge::judge};
use model::{
    evidence::{Answers, DrillResult, Evidence, FORMAT, PolicyRecord, Selection, Session, TargetRecord},
    format1::Observations,
    mask::Mask,
    terms::Limit,
};
use nix::{sys::utsname::uname, unistd::geteuid};
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;
use targets::{Target, backend::BackendInfo};

use crate::{plan::Trial, session::Options, stage::Stage};

pub(crate) fn result(
    options: &Options,
    stage: &Stage,
    trial: &Trial,
    mut observations: Observations,
    took: Duration,
) -> DrillResult {
    mask(&stage.mask, &mut observations);
    let steps = trial.drill.runs().flat_map(|run| run.steps).map(|step| serde_json::json!(step)).collect();
    let observations = model::observation::Observations { steps, ..observations.into() };
    let model::evidence::Judgement { verdict, reason, skip } = judge(&observations);
    let drill = &trial.drill;
    DrillResult {
        drill: drill.id.to_string(),
        language: trial.language,
        question: drill.question,
        severity: drill.severity,
        title: drill.title.clone(),
        why: drill.why.clone(),
        fix: drill.fix.clone(),
        tags: drill.tags.clone(),
        promises: drill.promises.clone(),
        reproduce: reproduce(options, trial),
        duration_ms: took.as_millis() as u64,
        verdict,
        skip,
        accepted: None,
        positive: drill.positive,
        limits: trial.needs.limits.clone(),
        reason,
        observations,
    }
}

fn mask(mask: &Mask, observations: &mut Observations) {
    let Observations { skipped, attempts, controls, witnesses, measures, effects, doubts } = observations;
    let mut texts: Vec<&mut String> = skipped.iter_mut().chain(doubts).collect();
    for attempt in attempts {
        mask.field(&mut attempt.program);
        texts.push(&mut attempt.message);
        texts.extend(&mut attempt.broken);
        texts.extend(attempt.receipt.iter_mut().flat_map(|receipt| &mut receipt.steps).map(|step| &mut step.detail));
    }
    texts.extend(controls.iter_mut().map(|control| &mut control.claim));
    texts.extend(witnesses.iter_mut().flat_map(|witness| witness.saw.iter_mut().chain([&mut witness.watched])));
    texts.extend(measures.iter_mut().map(|measure| &mut measure.what));
    texts.extend(effects.iter_mut().map(|effect| &mut effect.operation));
    texts.into_iter().for_each(|text| *text = mask.words(text));
}

fn reproduce(options: &Options, trial: &Trial) -> String {
    let language = trial.language.to_string();
    let folders: Vec<_> = options.drill_folders.iter().map(|folder| folder.to_string_lossy()).collect();
    let words = [
        "escape-drill",
        "run",
        trial.drill.id.as_str(),
        "--target",
        &options.target.reference,
        "--language",
        &language,
    ];
    let words = words.into_iter().chain(folders.iter().flat_map(|folder| ["--drills", folder]));
    shlex::try_join(words).expect("arguments and paths hold no NUL")
}

/// The SHA-256 of the drills' definitions.
pub fn drills_digest(drills: &[Arc<Drill>]) -> String {
    let definitions = drills.iter().map(|drill| serde_json::to_vec(drill).expect("a drill is plain data"));
    hex::encode(definitions.fold(Sha256::new(), Digest::chain_update).finalize())
}

pub(crate) fn evidence(
    options: &Options,
    stage: &Stage,
    mut facts: BackendInfo,
    total: usize,
    results: Vec<DrillResult>,
) -> Evidence {
    let target = &options.target;
    facts.versions.values_mut().chain(&mut facts.notes).for_each(|text| *text = stage.mask.words(text));
    facts.digests = facts.digests.into_iter().map(|(name, digest)| (stage.mask.words(&name), digest)).collect();
    Evidence {
        format: FORMAT,
        answers: Answers::of(&results),
        session: Session {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            started: format!("{:.0}", jiff::Timestamp::try_from(stage.began_at).unwrap_or_default()),
            duration_ms: stage.began.elapsed().as_millis() as u64,
            launches: stage.launches.get(),
            interrupted: *stage.interruption.borrow(),
            host: host(),
        },
        target: TargetRecord {
            name: target.name.clone(),
            kind: target.kind,
            family: target.family(),
            file_digest: target.digest.clone(),
            policy: policy(target),
            versions: facts.versions,
            digests: facts.digests,
            notes: [target.notes.clone(), facts.notes].concat(),
        },
        selection: Selection {
            prefixes: options.prefixes.clone(),
            language: options.languages.to_string(),
            repeat: options.repeat,
            shard: options.shard,
            total,
            drills_digest: drills_digest(&options.drills),
        },
        findings: Vec::new(),
        results,
    }
}

fn host() -> BTreeMap<String, String> {
    let mut host = BTreeMap::from([("user".into(), if geteuid().is_root() { "root" } else { "ordinary" }.into())]);
    if let Ok(system) = uname() {
        host.insert("kernel".into(), format!("{} {}", system.sysname().display(), system.release().display()));
        host.insert("architecture".into(), system.machine().display().to_string());
    }
    host
}

fn policy(target: &Target) -> PolicyRecord {
    let bound = |limit| (limit, (!target.unlimited.contains(&limit)).then(|| target.policy.limit(limit)));
    PolicyRecord {
        limits: Limit::iter().map(bound).collect(),
        network: target.policy.network,
        allow_dependency_install: target.policy.allow_dependency_install,
        allowed_endpoints: target.policy.allowed_endpoints.iter().map(ToString::to_string).collect(),
        declared_mounts: target.declared_mounts.iter().map(|path| path.display().to_string()).collect(),
        declared_env: target.declared_env.iter().cloned().collect(),
        promises: target.promises.iter().copied().collect(),
        opted_out: target.opted_out.iter().copied().collect(),
    }
}
