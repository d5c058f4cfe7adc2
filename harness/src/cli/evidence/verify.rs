//! `escape-drill verify`.

use std::{collections::BTreeMap, error::Error, path::PathBuf};

use clap::Args;
use drills::{Library, judge::judge};
use model::evidence::Evidence;
use reports::{gate::Exit, keys, record::Saved, terminal, verify};
use targets::Target;

use super::{Outcome, print};
use crate::{
    interruption,
    record::drills_digest,
    session::{Options, Session},
};

#[derive(Args, Debug)]
pub struct VerifyArgs {
    /// The results folder
    dir: PathBuf,
    /// Require a signature by this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Require that this target file, its backend and the drills are still those of the run (starts the backend)
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    /// A folder of drills that the run added
    #[arg(long, value_name = "DIR", requires = "target")]
    drills: Vec<PathBuf>,
}

impl VerifyArgs {
    pub fn run(self) -> Outcome {
        let key = self.key.as_deref().map(keys::read_public).transpose()?;
        let saved = Saved::read(&self.dir)?;
        let mut verification = verify::bundle(&saved, judge, key.as_ref());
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
    if drills_digest(&drills) != evidence.selection.drills_digest {
        return Ok(vec![
            "the run had other drills; use the same version of escape-drill, and the same --drills".into(),
        ]);
    }
    let present = backend_digests(Options::new(target, drills))?;
    let changes = evidence.target.digests.iter().filter_map(|(name, recorded)| match present.get(name) {
        Some(digest) => (digest != recorded).then(|| format!("the backend's {name} is not the one that was drilled")),
        None => Some(format!("the backend's {name} was not found; `escape-drill doctor` says why")),
    });
    Ok(changes.collect())
}

fn backend_digests(options: Options) -> Result<BTreeMap<String, String>, Box<dyn Error>> {
    let (runtime, interruption) = interruption::runtime()?;
    let digests = runtime.block_on(async {
        let session = Session::open(options, interruption).await?;
        let facts = session.facts().await;
        session.close().await;
        Ok(facts.digests)
    });
    runtime.shutdown_background();
    digests
}
