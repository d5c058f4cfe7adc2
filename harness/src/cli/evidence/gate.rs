//! The gate's options, which `run` and `merge` share.

use std::path::PathBuf;

use clap::{Args, builder::NonEmptyStringValueParser};
use model::{evidence::Evidence, toml_file::TomlFile};
use reports::{
    Error,
    baseline::Baseline,
    bundle,
    folder::Folder,
    gate::{Terms, waivers},
    keys::{self, SigningKey},
    record::{Record, Saved},
    terminal::{self, Detail},
};

use super::{DEFAULT_OUT, Outcome, print, print_written, subject::Subject};

#[derive(Args, Debug)]
#[command(next_help_heading = "Reports and gate")]
pub struct GateArgs {
    /// Where to write evidence.json, junit.xml, report.html, summary.md and results.sarif
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT, overrides_with = "out")]
    pub out: PathBuf,
    /// Also fail on lost coverage or a looser policy than in this earlier evidence
    #[arg(long, value_name = "EVIDENCE")]
    pub baseline: Option<PathBuf>,
    /// Require that this public key signed the baseline, whose attestation.json must lie beside it
    #[arg(long, value_name = "FILE", requires = "baseline")]
    pub baseline_key: Option<PathBuf>,
    /// Accept the known breaches and gaps in this TOML file until they expire
    #[arg(long, value_name = "FILE")]
    pub waivers: Option<PathBuf>,
    /// Fail if a drill with this prefix is not run or is excused by an opt-out, or if there is none (may be repeated)
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new())]
    pub require: Vec<String>,
    /// Sign the results with this private key, from `keygen`
    #[arg(long, value_name = "FILE")]
    pub sign_key: Option<PathBuf>,
}

/// The gate, with all its files read and its folder ready.
pub struct Gate {
    pub(super) folder: Folder,
    subject: Subject,
    terms: Terms,
    baseline: Option<Baseline>,
    key: Option<SigningKey>,
}

impl GateArgs {
    /// Call this before any drill runs, so that a bad file or folder costs no time.
    pub fn open(self, subject: Subject) -> Result<Gate, Box<dyn std::error::Error>> {
        let waivers = self.waivers.map(|path| waivers::parse(&TomlFile::read(&path)?)).transpose()?;
        let key = self.sign_key.as_deref().map(keys::read_private).transpose()?;
        let baseline = self.baseline.as_deref().map(Saved::read).transpose()?;
        let baseline_key = self.baseline_key.as_deref().map(keys::read_public).transpose()?;
        let folder = bundle::open(&self.out)?;
        if let Some(saved) = baseline.as_ref().filter(|saved| folder.would_replace(&saved.path)) {
            let complaint = "is the baseline, and this run would replace it, so a regression would pass on the next \
                             try; copy it elsewhere, or choose another --out";
            return Err(Error::about(&saved.path, complaint).into());
        }
        Ok(Gate {
            baseline: baseline
                .map(|saved| Baseline::new(saved, &subject.name, subject.kind, baseline_key.as_ref()))
                .transpose()?,
            terms: Terms { require: self.require, waivers: waivers.unwrap_or_default(), ..Terms::today() },
            subject,
            folder,
            key,
        })
    }
}

impl Gate {
    /// Writes the reports, prints the summary and gives the exit status.
    pub fn conclude(self, evidence: Evidence, detail: Detail) -> Outcome {
        let baseline = self.baseline.map(|baseline| baseline.compare(&evidence));
        let record = Record::new(evidence, self.subject.reference, Terms { baseline, ..self.terms });
        let record = Record { location: self.subject.location, ..record };
        // Neither a full disk nor a closed terminal may cost the other's copy of the verdicts.
        let written = bundle::write(&self.folder, &record, self.key.as_ref());
        let printed = print(&terminal::summary(&record, detail));
        written?;
        printed?;
        print_written(&self.folder.path().join("report.html"))?;
        Ok(record.gate.outcome)
    }
}
