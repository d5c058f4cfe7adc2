//! `escape-drill harden`.

use std::{
    collections::BTreeSet,
    error::Error,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{self, Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use drills::{Drill, Library};
use model::{
    evidence::{BackendFamily, Evidence, Verdict},
    toml_file::TomlFile,
};
use reports::{
    findings::Cause,
    gate::{Exit, Terms},
    record::Record,
    terminal::{self, Detail},
    text::{printable, printable_lines},
};
use similar::TextDiff;
use targets::{Target, presets};
use tokio::{runtime::Runtime, sync::watch};

use super::{Outcome, print};
use crate::{
    harden, interruption,
    session::{Options, Session},
};

/// A fix can uncover a cause that was folded into its finding, so there are several rounds.
const MOST_ROUNDS: usize = 5;

const EXAMPLES: &str = "\
Exits with 0 when the new file was drilled and passed.

Examples:
  escape-drill harden --target docker --out hardened.toml
  escape-drill harden --target sandbox.toml --out sandbox.new.toml";

type Fallible<T> = Result<T, Box<dyn Error>>;

/// Apply the findings' fixes to a copy of a target file, and drill the copy
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Harden {
    /// Run only the drills whose ids begin with these, and those that show allowed work [default: all]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
    /// A preset's name or a target file, for a container, bubblewrap or Kestrel
    #[arg(long, value_name = "NAME|FILE")]
    target: String,
    /// Where to write the copy; a file that exists is never replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Add the drills in this folder
    #[arg(long, value_name = "DIR")]
    drills: Vec<PathBuf>,
}

impl Harden {
    pub fn run(self, detail: Detail) -> Outcome {
        let target = Target::load(&self.target)?;
        if target.family() == BackendFamily::Other {
            let message = "`harden` can edit only a container, a command that runs `bwrap`, or Kestrel\n\
                           help: `escape-drill run` says what to change in any other target";
            return Err(message.into());
        }
        let original = self.original(&target)?;
        let library = Library::load(&self.drills)?;
        let (chosen, mut drills) = (library.select(&self.prefixes)?, library.select(&Vec::<String>::new())?);
        drills.retain(|drill| drill.positive || chosen.iter().any(|it| it.id == drill.id));
        let (runtime, interruption) = interruption::runtime()?;
        self.create_copy(&target)?;
        let draft = Draft { command: &self, drills, runtime, interruption };
        let hardened = draft.harden(&original);
        draft.runtime.shutdown_background();
        let (text, record) = hardened.inspect_err(|_| drop(fs::remove_file(&self.out)))?;
        let out = printable(&self.out.to_string_lossy());
        let mut diff =
            TextDiff::from_lines(&original, &text).unified_diff().header(&target.reference, &out).to_string();
        target.mask().field(&mut diff);
        let conclusion = if !has_worked(&record.evidence) {
            fs::remove_file(&self.out)?;
            format!("The target could not be drilled, so {out} was not written.")
        } else if record.gate.outcome == Exit::Passed {
            format!("Wrote {out}, which passed, and in which allowed work still functions.")
        } else {
            format!(
                "Wrote {out}, which does not pass. What is listed above could not be fixed or proved from this file."
            )
        };
        print(&format!("\n{}{}{conclusion}\n", printable_lines(&diff), terminal::summary(&record, detail)))?;
        Ok(record.gate.outcome)
    }

    fn original(&self, target: &Target) -> Fallible<String> {
        let source = Path::new(&target.reference);
        if !source.is_file() {
            return Ok(presets::text(&self.target)?.to_owned());
        }
        Ok(TomlFile::read(source)?.text)
    }

    /// A target file may hold secrets, so the copy is no more readable than the original.
    fn create_copy(&self, target: &Target) -> Fallible<()> {
        let mode =
            fs::metadata(&target.reference).map_or(0o666, |original| original.permissions().mode() & 0o666 | 0o600);
        match File::options().write(true).create_new(true).mode(mode).open(&self.out) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(reports::Error::about(&self.out, "exists already; choose another --out").into())
            }
            created => Ok(created.map(drop).map_err(reports::Error::io("create", &self.out))?),
        }
    }
}

/// The new file, which always holds the text that was drilled last.
struct Draft<'a> {
    command: &'a Harden,
    drills: Vec<Arc<Drill>>,
    runtime: Runtime,
    interruption: watch::Receiver<bool>,
}

impl Draft<'_> {
    fn harden(&self, original: &str) -> Fallible<(String, Record)> {
        let (mut text, mut unusable) = (original.to_owned(), BTreeSet::new());
        let mut record = self.drill(&text, &self.drills)?;
        for _ in 0..MOST_ROUNDS {
            let (mut next, evidence) = (text.clone(), &record.evidence);
            let causes: Vec<_> = causes(evidence).into_iter().filter(|cause| !unusable.contains(cause)).collect();
            for cause in &causes {
                let fixed = harden::apply(&next, *cause, evidence)?;
                if fixed != next {
                    print(&format!("Fixing {cause}: {}\n", cause.title()))?;
                }
                next = fixed;
            }
            if next == text {
                break;
            }
            let mut tried = self.drill(&next, &self.drills)?;
            if !has_worked(&tried.evidence) {
                next = self.with_usable_fixes(text, &causes, evidence, &mut unusable)?;
                tried = self.drill(&next, &self.drills)?;
            }
            (text, record) = (next, tried);
        }
        Ok((text, record))
    }

    /// Applies the fixes one at a time, and leaves out those with which the sandbox runs nothing.
    fn with_usable_fixes(
        &self,
        mut text: String,
        causes: &[Cause],
        evidence: &Evidence,
        unusable: &mut BTreeSet<Cause>,
    ) -> Fallible<String> {
        let positive: Vec<_> = self.drills.iter().filter(|drill| drill.positive).cloned().collect();
        for &cause in causes {
            let fixed = harden::apply(&text, cause, evidence)?;
            if fixed == text || has_worked(&self.drill(&fixed, &positive)?.evidence) {
                text = fixed;
            } else {
                print(&format!("Leaving {cause} as it was, since the sandbox runs nothing with its fix\n"))?;
                unusable.insert(cause);
            }
        }
        Ok(text)
    }

    fn drill(&self, text: &str, drills: &[Arc<Drill>]) -> Fallible<Record> {
        let Harden { out, prefixes, drills: folders, .. } = self.command;
        fs::write(out, text).map_err(reports::Error::io("write", out))?;
        // A bare name could be taken for a preset's.
        let is_bare = out.extension().is_none() && !out.to_string_lossy().contains(path::MAIN_SEPARATOR);
        let reference = if is_bare { Path::new(".").join(out) } else { out.clone() }.display().to_string();
        let target = Target::load(&reference).map_err(|error| {
            format!("{error}\nhelp: relative paths in a target file need --out to be in the same folder")
        })?;
        let options = Options {
            prefixes: prefixes.clone(),
            drill_folders: folders.clone(),
            ..Options::new(target, drills.to_vec())
        };
        let session = self.runtime.block_on(Session::open(options, self.interruption.clone()))?;
        let outcome = self.runtime.block_on(session.run(&|_| {}));
        super::warn_of_leftovers(&outcome.leftovers);
        if outcome.evidence.session.interrupted {
            return Err("interrupted, so nothing was written".into());
        }
        Ok(Record::new(outcome.evidence, reference, Terms::today()))
    }
}

fn has_worked(evidence: &Evidence) -> bool {
    evidence.results.iter().any(|result| matches!(result.verdict, Verdict::Held | Verdict::Breached))
}

/// What to fix. The user's own opt-outs stand.
fn causes(evidence: &Evidence) -> Vec<Cause> {
    let open = evidence.findings.iter().filter(|finding| !finding.accepted);
    let mut causes: Vec<Cause> = open.filter_map(|finding| finding.id.parse().ok()).collect();
    // A guest that has lost root, or a mount, may have nowhere left to write. The fix for storage gives it a place.
    let cannot_work = evidence.results.iter().any(|it| it.positive && it.promises.is_empty() && it.is_open());
    causes.extend((cannot_work && has_worked(evidence)).then_some(Cause::NoDiskQuota));
    // The workspace must belong to the guest's user, so storage comes last.
    causes.sort_by_key(|cause| *cause == Cause::NoDiskQuota);
    causes.dedup();
    causes
}
