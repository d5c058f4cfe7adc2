//! Fills in the evidence record.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use drills::{
    Drill,
    judge::{assess, judge},
    runtime,
    steps::effects,
};
use fixtures::site::Site;
use model::{
    evidence::{Answers, DrillResult, Evidence, FORMAT, Judgement, PolicyRecord, Selection, Session, TargetRecord},
    mask::Mask,
    observation::{Observations, RULES},
    site::SiteInfo,
    terms::Limit,
};
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;
use targets::{Target, backend::BackendInfo};

use super::context::Context;
use crate::{options::Options, plan::Trial};

/// The most that is saved of one piece of text in a fact.
const MAX_FACT_BYTES: usize = 2_000;

/// Adds the drill's steps, and what they make of the facts.
pub fn assessed(drill: &Drill, mut observations: Observations) -> Observations {
    let steps = || drill.runs().flat_map(|run| run.steps);
    observations.steps = steps().map(|step| serde_json::json!(step)).collect();
    if !observations.attempts.is_empty() {
        (observations.rules, observations.checks) = (Some(RULES), assess(steps(), &observations.facts));
        observations.checks.shrink_to_fit();
        observations.effects = effects(&observations.facts);
    }
    observations
}

/// The verdict rests on the facts as they were measured. What is saved is masked.
fn masked(drill: &Drill, mask: &Mask, measured: Observations) -> Observations {
    let mut measured = assessed(drill, measured);
    let (verdict, mut checks) = (judge(&measured).verdict, measured.checks.clone());
    measured.first_try = measured.first_try.take().map(|first| Box::new(masked(drill, mask, *first)));
    let Observations { skipped, attempts, facts, doubts, .. } = &mut measured;
    let mut words: Vec<&mut String> = skipped.iter_mut().map(|skip| &mut skip.reason).chain(doubts).collect();
    for attempt in attempts {
        attempt.program.edit(|text| mask.field(text));
        words.extend([&mut attempt.message].into_iter().chain(&mut attempt.broken));
        words.extend(attempt.receipt.iter_mut().flat_map(|receipt| &mut receipt.steps).map(|step| &mut step.detail));
    }
    words.extend(checks.iter_mut().flat_map(|check| check.texts_mut()));
    words.into_iter().for_each(|text| *text = mask.words(text));
    for text in facts.iter_mut().flat_map(|fact| fact.value.texts_mut().into_iter().chain([&mut fact.subject])) {
        mask.field(text);
        text.truncate(text.floor_char_boundary(MAX_FACT_BYTES));
    }
    // A session keeps every result until its end.
    measured.attempts.shrink_to_fit();
    measured.facts.shrink_to_fit();
    let saved = assessed(drill, measured);
    if judge(&saved).verdict == verdict { saved } else { Observations { rules: None, checks, ..saved } }
}

pub fn result(
    options: &Options,
    context: &Context,
    trial: &Trial,
    mut observations: Observations,
    took: Duration,
) -> DrillResult {
    if !observations.attempts.is_empty() {
        observations.doubts.extend(runtime::doubt(&context.capabilities, trial.language, &trial.drill));
    }
    let observations = masked(&trial.drill, &context.mask, observations);
    let Judgement { verdict, reason, skip } = judge(&observations);
    tracing::debug!(drill = %trial.drill.id, language = %trial.language, %verdict);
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
        promises: drill.all_promises(),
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

fn reproduce(options: &Options, trial: &Trial) -> String {
    let language = trial.language.to_string();
    let folders: Vec<_> = options.drill_folders.iter().map(|folder| folder.to_string_lossy()).collect();
    let words = ["escape-drill", "run", trial.drill.id.as_str(), "--target", &options.target.reference];
    let of_guest = (!trial.drill.uses_file_tools()).then_some(["--language", &language]).into_iter().flatten();
    let words = words.into_iter().chain(of_guest).chain(folders.iter().flat_map(|folder| ["--drills", folder]));
    // The default folder may hold the very evidence that the command was copied from.
    shlex::try_join(words.chain(["--out", "drill-rerun"])).expect("arguments and paths hold no NUL")
}

/// The SHA-256 of the drills' definitions.
pub fn drills_digest(drills: &[Arc<Drill>]) -> String {
    let definitions = drills.iter().map(|drill| serde_json::to_vec(drill).expect("a drill is plain data"));
    hex::encode(definitions.fold(Sha256::new(), Digest::chain_update).finalize())
}

pub fn evidence(
    options: &Options,
    context: &Context,
    mut facts: BackendInfo,
    total: usize,
    results: Vec<DrillResult>,
) -> Evidence {
    let target = &options.target;
    facts.versions.values_mut().chain(&mut facts.notes).for_each(|text| *text = context.mask.words(text));
    facts.digests = facts.digests.into_iter().map(|(name, digest)| (context.mask.words(&name), digest)).collect();
    let sampling = context.samples.borrow().summary(context.launches.most_in_progress.get());
    Evidence {
        format: FORMAT,
        answers: Answers::of(&results),
        session: Session {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            started: format!("{:.0}", jiff::Timestamp::try_from(context.began_at).unwrap_or_default()),
            duration_ms: context.began.elapsed().as_millis() as u64,
            launches: context.launches.total.get(),
            interrupted: *context.interruption.borrow(),
            host: host(context),
        },
        target: TargetRecord {
            name: target.name.clone(),
            kind: target.kind,
            family: target.family(),
            remote: context.capabilities.target.is_remote,
            file_digest: target.digest.clone(),
            policy: policy(target),
            undrilled: target.undrilled.iter().map(|sentence| context.mask.words(sentence)).collect(),
            versions: facts.versions,
            digests: facts.digests,
            notes: [target.notes.clone(), facts.notes, Vec::from_iter(sampling)].concat(),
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

fn host(context: &Context) -> BTreeMap<String, String> {
    let describe = |prefix: &str, machine: &SiteInfo| {
        let user = if machine.is_root { "root" } else { "ordinary" };
        [("user", user), ("kernel", &machine.kernel), ("architecture", &machine.architecture)]
            .map(|(name, value)| (format!("{prefix}{name}"), context.mask.words(value)))
    };
    let has_site = context.target.site.is_some() && context.machines.failure.is_none();
    let site = has_site.then(|| describe("site ", &context.capabilities.site));
    describe("", context.local.info()).into_iter().chain(site.into_iter().flatten()).collect()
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
