//! An earlier run that a new one is held to.

use std::path::Path;

use model::{
    evidence::{Evidence, Verdict},
    terms::Kind,
};

use crate::{Error, diff::Comparison, keys::VerifyingKey, record::Saved, verify};

/// Why a baseline would guard less than it seems to. Each message continues a sentence that begins with its name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("is one shard, so it cannot be a baseline; merge the shards first")]
    Shard,
    #[error("is from an interrupted run, so it cannot be a baseline")]
    Interrupted,
    #[error("is of the target {theirs}, so it cannot be a baseline for {ours}")]
    OtherTarget { theirs: String, ours: String },
    #[error("shows no boundary that held, so it cannot be a baseline")]
    NothingHeld,
}

/// Whether `baseline` can stand for the target that has this name and kind.
pub fn fitness(baseline: &Evidence, name: &str, kind: Kind) -> Result<(), Unfit> {
    let target = &baseline.target;
    let all_positive = baseline.results.iter().all(|result| result.positive);
    if baseline.selection.shard.is_some() {
        Err(Unfit::Shard)
    } else if baseline.session.interrupted {
        Err(Unfit::Interrupted)
    } else if (target.name.as_str(), target.kind) != (name, kind) {
        Err(Unfit::OtherTarget {
            theirs: format!("{} ({})", target.name, target.kind),
            ours: format!("{name} ({kind})"),
        })
    } else if !baseline.with(Verdict::Held).any(|result| all_positive || !result.positive) {
        Err(Unfit::NothingHeld)
    } else {
        Ok(())
    }
}

pub struct Baseline {
    pub evidence: Evidence,
    file: String,
}

impl Baseline {
    /// Refuses evidence that is unfit for the target, or that `signer`, where one is given, did not sign.
    pub fn new(saved: Saved, name: &str, kind: Kind, signer: Option<&VerifyingKey>) -> Result<Self, Error> {
        if let Some(Err(complaint)) = signer.map(|key| verify::signature(&saved, Some(key))) {
            return Err(Error::about(&saved.path, format!("is not a baseline that this key signed: {complaint}")));
        }
        fitness(&saved.record.evidence, name, kind).map_err(|unfit| Error::about(&saved.path, unfit.to_string()))?;
        // A whole path would put the user's home folder in every report.
        let file_name = Path::new(saved.path.file_name().unwrap_or_default()).display();
        let file = format!("{file_name} (SHA-256 {})", saved.file_digest);
        Ok(Self { file, evidence: saved.without_observations().record.evidence })
    }

    pub fn compare(&self, new: &Evidence) -> Comparison {
        Comparison { file: Some(self.file.clone()), ..Comparison::between(&self.evidence, new) }
    }
}
