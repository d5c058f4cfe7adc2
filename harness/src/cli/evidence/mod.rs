//! The subcommands that work on saved evidence, and the gate that ends a run.

mod gate;
mod previous;
mod subject;
mod verify;

use std::path::{Path, PathBuf};

use clap::Subcommand;
use drills::judge::judge;
use reports::{
    Error, baseline,
    bundle::{self, Signature},
    diff::Comparison,
    gate::Exit,
    keys, merge,
    record::Saved,
    terminal::{self, Detail},
    text::printable,
};

use self::verify::VerifyArgs;
use super::{Outcome, print};

pub use self::{gate::GateArgs, previous::set_aside_earlier_results};

const DEFAULT_OUT: &str = "drill-results";

#[derive(Debug, Subcommand)]
pub enum EvidenceCommand {
    /// Check a results folder: its digests, its verdicts and its signature
    #[command(
        after_help = "Exits with 0 if the folder is intact, whatever its verdicts unless --passed is given, and with 1 on a mismatch.

Examples:
  escape-drill verify drill-results
  escape-drill verify drill-results --key release.key.pub --target sandbox.toml --passed --max-age 7d"
    )]
    Verify(VerifyArgs),
    /// Show what changed between two runs, and fail on a regression
    #[command(after_help = "A regression is a new breach, a drill that no longer holds or runs, or a looser policy.
What the later run accepted is none. Exits with 3 if the runs cannot be compared in full, as when one is a shard.

Example:
  escape-drill diff baseline.json drill-results/evidence.json")]
    Diff {
        /// The earlier evidence file, or its folder
        old: PathBuf,
        /// The later one
        new: PathBuf,
    },
    /// Join the shards of one run, and gate the whole
    #[command(after_help = "Example:
  escape-drill run --shard 1/2 --out shard-1
  escape-drill run --shard 2/2 --out shard-2
  escape-drill merge shard-1 shard-2 --out drill-results --baseline baseline.json")]
    Merge {
        /// The results folder of every shard
        #[arg(value_name = "DIR", required = true)]
        shards: Vec<PathBuf>,
        #[command(flatten)]
        gate: GateArgs,
    },
    /// Draw the reports again from saved evidence, or several runs side by side
    #[command(after_help = "Examples:
  escape-drill report drill-results
  escape-drill report docker-results gvisor-results --out comparison")]
    Report {
        /// Evidence files, or their folders
        #[arg(value_name = "EVIDENCE", default_value = DEFAULT_OUT)]
        runs: Vec<PathBuf>,
        /// Where to write [default: a single run's own folder, else drill-results]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Make a key pair for signing results
    #[command(after_help = "Example:
  escape-drill keygen release.key
  escape-drill run --sign-key release.key
  escape-drill verify drill-results --key release.key.pub")]
    Keygen {
        /// Where to write the private key. The public key goes to FILE.pub
        #[arg(default_value = "escape-drill.key")]
        file: PathBuf,
    },
}

impl EvidenceCommand {
    pub fn run(self, detail: Detail) -> Outcome {
        match self {
            Self::Verify(args) => args.run(),
            Self::Diff { old, new } => diff(&old, &new),
            Self::Merge { shards, gate } => merge(&shards, gate, detail),
            Self::Report { runs, out } => match runs.as_slice() {
                [run] => redraw(run, out.as_deref()),
                _ => side_by_side(&runs, out.as_deref().unwrap_or(Path::new(DEFAULT_OUT))),
            },
            Self::Keygen { file } => keygen(&file),
        }
    }
}

fn diff(old_path: &Path, new_path: &Path) -> Outcome {
    // A baseline is taken at its word, but the run that it judges is not.
    let old = Saved::read(old_path)?.without_observations().record.evidence;
    let new = reports::verify::consistent(Saved::read(new_path)?, judge)?.record.evidence;
    let unfit = baseline::fitness(&old, &new.target.name, new.target.kind).err();
    let mut doubts = Vec::from_iter(unfit.map(|unfit| format!("{} {unfit}", old_path.display())));
    if new.selection.shard.is_some() {
        doubts.push(format!("{} is one shard, so the other drills were not compared; merge first", new_path.display()));
    }
    let comparison = Comparison::between(&old, &new);
    print(&terminal::comparison(&comparison, &new, &doubts))?;
    Ok(match (comparison.regressions(&new).is_empty(), doubts.is_empty()) {
        (false, _) => Exit::Failed,
        (true, false) => Exit::Unproven,
        (true, true) => Exit::Passed,
    })
}

fn merge(paths: &[PathBuf], mut args: GateArgs, detail: Detail) -> Outcome {
    let shards = paths.iter().map(|path| read_intact(path)).collect::<Result<Vec<_>, _>>()?;
    // Shards leave part of these checks to the merge, so they must not lapse here.
    if let Some(shard) = shards.iter().find(|shard| shard.record.terms.baseline.is_some() && args.baseline.is_none()) {
        return Err(Error::about(&shard.path, "was run with --baseline, so merge needs that option too").into());
    }
    args.require.extend(shards.iter().flat_map(|shard| shard.record.terms.require.clone()));
    args.require.sort();
    args.require.dedup();
    let gate = args.open((&shards[0].record).into())?;
    if let Some(shard) = shards.iter().find(|shard| gate.folder.would_replace(&shard.path)) {
        return Err(Error::about(&shard.path, "is a shard that merging would replace; choose another --out").into());
    }
    let named = shards.into_iter().map(|shard| (shard.path.display().to_string(), shard.record.evidence));
    gate.conclude(merge::merge(named.collect())?, detail)
}

fn redraw(run: &Path, out: Option<&Path>) -> Outcome {
    let saved = read_intact(run)?;
    let folder = bundle::open(out.unwrap_or(saved.folder()))?;
    if bundle::redraw(&saved, &folder)? == Signature::LeftBehind {
        print("This copy is unsigned, since this version draws other reports than were signed.\n")?;
    }
    print_written(&folder.path().join("report.html"))
}

fn side_by_side(runs: &[PathBuf], out: &Path) -> Outcome {
    let records = runs.iter().map(|run| read_intact(run).map(|saved| saved.without_observations().record));
    for name in bundle::write_side_by_side(out, &records.collect::<Result<Vec<_>, _>>()?)? {
        print_written(&out.join(name))?;
    }
    Ok(Exit::Passed)
}

fn keygen(private: &Path) -> Outcome {
    let public = keys::generate(private)?;
    let [private, public] = [private, &public].map(|path| printable(&path.to_string_lossy()));
    print(&format!("Private key, for --sign-key: {private} (keep it secret)\nPublic key, for verify --key: {public}\n"))
}

fn read_intact(path: &Path) -> Result<Saved, Error> {
    reports::verify::intact(Saved::read(path)?, judge)
}

fn print_written(path: &Path) -> Outcome {
    print(&format!("Report: {}\n", printable(&path.to_string_lossy())))
}
