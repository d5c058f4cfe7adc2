//! The gate's options, which `run` and `merge` share.

use std::path::PathBuf;

use clap::{Args, builder::NonEmptyStringValueParser};
use model::{evidence::Evidence, toml_file::TomlFile};
use reports::{
    Error, bundle,
    diff::Comparison,
    folder::Folder,
    gate::{Terms, waivers},
    keys::{self, SigningKey},
    record::{Record, Saved},
    terminal,
};

use super::{DEFAULT_OUT, Outcome, print, print_written};

#[derive(Args, Debug)]
#[command(next_help_heading = "Reports and gate")]
pub struct GateArgs {
    /// Where to write evidence.json, junit.xml, report.html, summary.md and results.sarif
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    /// Also fail on lost coverage or a looser policy than in this earlier evidence
    #[arg(long, value_name = "EVIDENCE")]
    pub baseline: Option<PathBuf>,
    /// Let the known breaches in this TOML file pass until they expire
    #[arg(long, value_name = "FILE")]
    pub waivers: Option<PathBuf>,
    /// Fail if a drill with this prefix is skipped, or if there is none (may be repeated)
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new())]
    pub require: Vec<String>,
    /// Sign the results with this private key, from `keygen`
    #[arg(long, value_name = "FILE")]
    pub sign_key: Option<PathBuf>,
}

/// The gate, with all its files read and its folder ready.
pub struct Gate {
    pub(super) folder: Folder,
    target_reference: String,
    terms: Terms,
    baseline: Option<Evidence>,
    key: Option<SigningKey>,
}

impl GateArgs {
    /// Call this before any drill runs, so that a bad file or folder costs no time.
    pub fn open(self, target_reference: &str) -> Result<Gate, Box<dyn std::error::Error>> {
        let waivers = self.waivers.map(|path| waivers::parse(&TomlFile::read(&path)?)).transpose()?;
        let key = self.sign_key.as_deref().map(keys::read_private).transpose()?;
        let baseline = self.baseline.as_deref().map(Saved::read).transpose()?.map(Saved::without_observations);
        let folder = bundle::open(&self.out)?;
        Ok(Gate {
            baseline: baseline.map(|saved| fit_baseline(saved, &folder)).transpose()?,
            terms: Terms { require: self.require, waivers: waivers.unwrap_or_default(), ..Terms::today() },
            target_reference: target_reference.to_owned(),
            folder,
            key,
        })
    }
}

/// Refuses a baseline that would guard less than it seems to.
fn fit_baseline(saved: Saved, out: &Folder) -> Result<Evidence, Error> {
    let evidence = saved.record.evidence;
    let complaint = if out.would_replace(&saved.path) {
        "is the baseline, and this run would replace it, so a regression would pass on the next try; \
         copy it elsewhere, or choose another --out"
    } else if evidence.selection.shard.is_some() {
        "is one shard, so it cannot be a baseline; merge the shards first"
    } else if evidence.session.interrupted {
        "is from an interrupted run, so it cannot be a baseline"
    } else {
        return Ok(evidence);
    };
    Err(Error::about(&saved.path, complaint))
}

impl Gate {
    /// Writes the reports, prints the summary and gives the exit status.
    pub fn conclude(self, evidence: Evidence) -> Outcome {
        let baseline = self.baseline.map(|baseline| Comparison::between(&baseline, &evidence));
        let record = Record::new(evidence, self.target_reference, Terms { baseline, ..self.terms });
        // Neither a full disk nor a closed terminal may cost the other's copy of the verdicts.
        let written = bundle::write(&self.folder, &record, self.key.as_ref());
        let printed = print(&terminal::summary(&record));
        written?;
        printed?;
        print_written(&self.folder.path().join("report.html"))?;
        Ok(record.gate.outcome)
    }
}
