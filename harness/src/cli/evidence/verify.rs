//! `escape-drill verify`.

use std::path::PathBuf;

use clap::Args;
use reports::{gate::Exit, keys, record::Saved, terminal, verify};
use targets::Target;

use super::{Fallible, print};
use crate::judge::judge;

#[derive(Args, Debug)]
pub struct VerifyArgs {
    /// The results folder
    dir: PathBuf,
    /// Require a signature by this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Require that the run was of this very target
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
}

impl VerifyArgs {
    pub fn run(self) -> Fallible<Exit> {
        let key = self.key.as_deref().map(keys::read_public).transpose()?;
        let target = self.target.as_deref().map(Target::load).transpose()?;
        let saved = Saved::read(&self.dir)?;
        let mut verification = verify::bundle(&saved, judge, key.as_ref());
        if let Some(target) = target.filter(|target| target.digest != saved.record.evidence.target.file_digest) {
            verification.mismatches.push(format!("{} is not the target file that was drilled", target.reference));
        }
        print(&terminal::verification(&saved.record, &verification))?;
        Ok(if verification.mismatches.is_empty() { Exit::Passed } else { Exit::Failed })
    }
}
