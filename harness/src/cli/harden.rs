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
    evidence::{BackendFamily, Evidence, decided_any},
    terms::Kind,
    toml_file::TomlFile,
};
use reports::{
    findings::Cause,
    gate::{Exit, Terms},
    record::Record,
    terminal::{self, Detail},
    text::{printable, printable_lines},
};
use sha2::{Digest, Sha256};
use similar::TextDiff;
use targets::{Target, presets};
use tokio::{runtime::Runtime, sync::watch};

use super::progress;
use super::{Outcome, print};
use crate::{harden::Sources, interruption, session::Options};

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
    /// A preset's name or a target file, for a container, bubblewrap, a pod or Kestrel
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
            let message = "`harden` can edit only a container, a command that runs `bwrap`, a pod or Kestrel\n\
                           help: `escape-drill run` says what to change in any other target";
            return Err(message.into());
        }
        let original = Sources::new(self.text_of(&target)?, target.manifest())?;
        let library = Library::load(&self.drills)?;
        let (chosen, mut drills) = (library.select(&self.prefixes)?, library.select(&Vec::<String>::new())?);
        drills.retain(|drill| drill.positive || chosen.iter().any(|it| it.id == drill.id));
        let (runtime, interruption) = interruption::runtime()?;
        let (files, first) = self.create_files(&target, &original)?;
        let draft = Draft { command: &self, files: &files, drills, runtime, interruption };
        let hardened = draft.harden(first);
        draft.runtime.shutdown_background();
        let (sources, record) = hardened.inspect_err(|_| remove(&files))?;
        let mut diff = String::new();
        for ((old, new), file) in texts(&original).zip(texts(&sources)).zip(&files) {
            diff +=
                &TextDiff::from_lines(old, new).unified_diff().header("before", &file.to_string_lossy()).to_string();
        }
        target.mask().field(&mut diff);
        let out = printable(&self.out.to_string_lossy());
        let conclusion = if !has_worked(&record.evidence) {
            remove(&files);
            format!("The target could not be drilled, so {out} was not written.")
        } else if record.gate.outcome == Exit::Passed && diff.is_empty() {
            format!("The target passed as it is, so {out} is an unchanged copy.")
        } else if record.gate.outcome == Exit::Passed {
            format!("Wrote {out}, which passed, and in which allowed work still functions.")
        } else {
            format!("Wrote {out}, which does not pass: what is listed above could not be fixed from this file.")
        };
        print(&format!("\n{}{}{conclusion}\n", printable_lines(&diff), terminal::summary(&record, detail)))?;
        Ok(record.gate.outcome)
    }

    fn text_of(&self, target: &Target) -> Fallible<String> {
        let name = self.target.trim_start_matches("preset:");
        match presets::text(name) {
            Ok(text) if hex::encode(Sha256::digest(text)) == target.digest => Ok(text.to_owned()),
            _ => Ok(TomlFile::read(Path::new(&target.reference))?.text),
        }
    }

    /// Makes the new target file, and one beside it for a manifest or a profile that has a file of its own.
    fn create_files(&self, target: &Target, original: &Sources) -> Fallible<(Vec<PathBuf>, Sources)> {
        let (mut paths, mut first) = (vec![self.out.clone()], original.clone());
        if original.manifest.is_some() {
            paths.push(self.out.with_extension(if target.kind == Kind::Kestrel { "profile.json" } else { "pod.yaml" }));
            first = original.with_manifest_at(&paths[1].file_name().unwrap_or_default().to_string_lossy())?;
        }
        // A target file may hold secrets, so others may read the copy only if they may read the original.
        let mode = fs::metadata(&target.reference).map_or(0o666, |it| it.permissions().mode() & 0o666 | 0o600);
        for (made, path) in paths.iter().enumerate() {
            // Kestrel's profile may hold keys, whatever the target file holds.
            let mode = if made > 0 && target.kind == Kind::Kestrel { 0o600 } else { mode };
            if let Err(error) = File::options().write(true).create_new(true).mode(mode).open(path) {
                remove(&paths[..made]);
                return Err(Box::new(match error.kind() {
                    ErrorKind::AlreadyExists => reports::Error::about(path, "exists already; choose another --out"),
                    _ => reports::Error::io("create", path)(error),
                }));
            }
        }
        Ok((paths, first))
    }
}

fn texts(sources: &Sources) -> impl Iterator<Item = &String> {
    [&sources.target].into_iter().chain(&sources.manifest)
}

fn remove(files: &[PathBuf]) {
    files.iter().for_each(|file| drop(fs::remove_file(file)));
}

/// The new files, which always hold the text that was drilled last.
struct Draft<'a> {
    command: &'a Harden,
    files: &'a [PathBuf],
    drills: Vec<Arc<Drill>>,
    runtime: Runtime,
    interruption: watch::Receiver<bool>,
}

impl Draft<'_> {
    fn harden(&self, mut sources: Sources) -> Fallible<(Sources, Record)> {
        let mut unusable = BTreeSet::new();
        let mut record = self.drill(&sources, &self.drills)?;
        for _ in 0..MOST_ROUNDS {
            let (mut next, evidence) = (sources.clone(), &record.evidence);
            let causes: Vec<_> = causes(evidence).into_iter().filter(|cause| !unusable.contains(cause)).collect();
            for cause in &causes {
                let fixed = next.fixed(*cause, evidence)?;
                if fixed != next {
                    print(&format!("Fixing {cause}: {}\n", cause.title()))?;
                }
                next = fixed;
            }
            if next == sources {
                break;
            }
            let mut tried = self.drill(&next, &self.drills)?;
            if !has_worked(&tried.evidence) {
                next = self.with_usable_fixes(sources, &causes, evidence, &mut unusable)?;
                tried = self.drill(&next, &self.drills)?;
            }
            (sources, record) = (next, tried);
        }
        Ok((sources, record))
    }

    /// Applies the fixes one at a time, and leaves out those with which the sandbox runs nothing.
    fn with_usable_fixes(
        &self,
        mut sources: Sources,
        causes: &[Cause],
        evidence: &Evidence,
        unusable: &mut BTreeSet<Cause>,
    ) -> Fallible<Sources> {
        let positive: Vec<_> = self.drills.iter().filter(|drill| drill.positive).cloned().collect();
        for &cause in causes {
            let fixed = sources.fixed(cause, evidence)?;
            if fixed == sources || has_worked(&self.drill(&fixed, &positive)?.evidence) {
                sources = fixed;
            } else {
                print(&format!("Leaving {cause} as it was, since the sandbox runs nothing with its fix\n"))?;
                unusable.insert(cause);
            }
        }
        Ok(sources)
    }

    fn drill(&self, sources: &Sources, drills: &[Arc<Drill>]) -> Fallible<Record> {
        let Harden { out, prefixes, drills: folders, .. } = self.command;
        for (file, text) in self.files.iter().zip(texts(sources)) {
            fs::write(file, text).map_err(reports::Error::io("write", file))?;
        }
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
        let outcome = self.runtime.block_on(progress::run(options, self.interruption.clone(), Detail::Brief))?;
        super::warn_of_leftovers(&outcome.leftovers);
        if outcome.evidence.session.interrupted {
            return Err("interrupted, so nothing was written".into());
        }
        Ok(Record::new(outcome.evidence, reference, Terms::today()))
    }
}

fn has_worked(evidence: &Evidence) -> bool {
    decided_any(evidence.results.iter())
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
