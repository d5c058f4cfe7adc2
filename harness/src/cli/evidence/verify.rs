//! `escape-drill verify`.

use std::{collections::BTreeSet, error::Error, path::PathBuf};

use clap::{Args, builder::NonEmptyStringValueParser};
use drills::{Library, judge::judge};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use model::evidence::Evidence;
use reports::{diff, gate::Exit, keys, record::Saved, terminal, verify};
use targets::Target;

use super::{Outcome, print};
use crate::{
    interruption,
    session::{Options, Session},
};

#[derive(Args, Debug)]
pub struct VerifyArgs {
    /// The results folder
    dir: PathBuf,
    /// Require a signature by this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Require that this target, its policy, its files, its backend and the drills are still those of the run (starts the backend)
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    /// A folder of drills that the run added
    #[arg(long, value_name = "DIR", requires = "target")]
    drills: Vec<PathBuf>,
    /// Require that the gate passed, on the drills that the run selected; a single shard never does
    #[arg(long)]
    passed: bool,
    /// Require that the drills with this prefix ran, as `run --require` does (may be repeated)
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new())]
    require: Vec<String>,
    /// Require that the run began at most this long ago, such as 12h, 7d or 2w
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    max_age: Option<SignedDuration>,
}

fn parse_age(text: &str) -> Result<SignedDuration, &'static str> {
    let age = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    age.ok().filter(SignedDuration::is_positive).ok_or("expected an age such as 90m, 12h, 7d or 2w")
}

impl VerifyArgs {
    pub fn run(self) -> Outcome {
        let key = self.key.as_deref().map(keys::read_public).transpose()?;
        let saved = Saved::read(&self.dir)?;
        let mut verification = verify::bundle(&saved, judge, key.as_ref());
        verification.mismatches.extend(verify::not_passed(&saved.record).filter(|_| self.passed));
        if !self.require.is_empty() {
            verification.mismatches.extend(verify::not_covering(&saved.record, &self.require));
        }
        let too_old = self.max_age.and_then(|age| verify::not_recent(&saved.record, age, Timestamp::now()));
        verification.mismatches.extend(too_old);
        if let Some(target) = &self.target {
            let (target, library) = (Target::load(target)?, Library::load(&self.drills)?);
            verification.mismatches.extend(changes_since(&saved.record.evidence, target, &library)?);
        }
        print(&terminal::verification(&saved.record, &verification))?;
        Ok(if verification.mismatches.is_empty() { Exit::Passed } else { Exit::Failed })
    }
}

/// How what is on this machine differs from what the evidence is about.
fn changes_since(evidence: &Evidence, target: Target, library: &Library) -> Result<Vec<String>, Box<dyn Error>> {
    if target.digest != evidence.target.file_digest {
        return Ok(vec![format!("{} is not the target file that was drilled", target.reference)]);
    }
    let drills = library.select(&evidence.selection.prefixes).unwrap_or_default();
    let present = evidence_of_no_drill(Options { shard: evidence.selection.shard, ..Options::new(target, drills) })?;
    if present.selection.drills_digest != evidence.selection.drills_digest {
        return Ok(vec![
            "the run had other drills; use the same version of escape-drill, and the same --drills".into(),
        ]);
    }
    let (was, now) = (&evidence.target, &present.target);
    let names: BTreeSet<_> = was.digests.keys().chain(now.digests.keys()).collect();
    let changes = names.into_iter().filter_map(|name| match (was.digests.get(name), now.digests.get(name)) {
        (Some(was), Some(now)) => (was != now).then(|| format!("the backend's {name} is not the one that was drilled")),
        (Some(_), None) => Some(format!("the backend's {name} was not found; `escape-drill doctor` says why")),
        (None, _) => Some(format!("the backend's {name} is new since the run")),
    });
    let policy = (was.policy != now.policy).then(|| {
        let changes = diff::policy_changes(&was.policy, &now.policy);
        ["the policy is not the one that was drilled".to_owned()]
            .into_iter()
            .chain(changes)
            .collect::<Vec<_>>()
            .join("; ")
    });
    Ok(changes.chain(policy).collect())
}

/// Starts the backend and runs no drill, so that the target is recorded exactly as a run would record it.
fn evidence_of_no_drill(options: Options) -> Result<Evidence, Box<dyn Error>> {
    let (runtime, interruption) = interruption::runtime()?;
    let evidence = runtime.block_on(async {
        let mut session = Session::open(options, interruption).await?;
        session.retain(|_| false);
        Ok(session.run(&|_| {}).await.evidence)
    });
    runtime.shutdown_background();
    evidence
}
