//! The libtest front end.

use std::{collections::HashMap, env, error::Error, path::PathBuf, process::ExitCode};

use drills::Library;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use model::{
    evidence::{DrillResult, Evidence, Verdict},
    terms::Language,
    toml_file::TomlFile,
};
use reports::{
    baseline::Baseline,
    gate::{Exit, Terms, waivers},
    record::{Record, Saved},
    text::{printable, printable_lines},
};
use strum::IntoEnumIterator;
use targets::Target;

use crate::{
    interruption,
    plan::{self, Fate, Languages},
    run::preflight::SharedPreflight,
    session::{Options, Session},
};

/// The name of the test that passes when `escape-drill run` would.
const GATE: &str = "gate";

type Report = Result<Completion, Failed>;

/// Turns each drill into a test for `cargo test` and `cargo nextest`.
///
/// Declare a test with `harness = false` in `Cargo.toml`:
///
/// ```toml
/// [[test]]
/// name = "drills"
/// harness = false
/// ```
///
/// and write `tests/drills.rs`:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     escape_drill::Suite::new("sandbox.toml").drills("tests/drills").main()
/// }
/// ```
///
/// A test is named after its drill, so filters such as `cargo test fs/` work. A breached or inconclusive drill fails
/// unless it is accepted, and an accepted or skipped one is ignored. One more test, `gate`, passes when
/// `escape-drill run` would.
pub struct Suite {
    target: String,
    folders: Vec<PathBuf>,
    prefixes: Vec<String>,
    languages: Languages,
    baseline: Option<PathBuf>,
    waivers: Option<PathBuf>,
    require: Vec<String>,
}

impl Suite {
    /// `target` is a preset's name or a target file's path, as for `--target`.
    pub fn new(target: impl Into<String>) -> Self {
        let (folders, prefixes, baseline, waivers, require) = Default::default();
        Self { target: target.into(), folders, prefixes, languages: Languages::Best, baseline, waivers, require }
    }

    /// Adds the drills in a folder to the library's.
    pub fn drills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Keeps only the drills whose ids begin with this prefix, or with another that is given.
    pub fn only(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.push(prefix.into());
        self
    }

    /// Makes a test for each language, named as in `fs/symlink::bash`.
    pub fn all_languages(mut self) -> Self {
        self.languages = Languages::All;
        self
    }

    /// Fails `gate` on a regression since this evidence, as `--baseline` does.
    pub fn baseline(mut self, evidence: impl Into<PathBuf>) -> Self {
        self.baseline = Some(evidence.into());
        self
    }

    /// Accepts the breaches and gaps in this file, as `--waivers` does.
    pub fn waivers(mut self, file: impl Into<PathBuf>) -> Self {
        self.waivers = Some(file.into());
        self
    }

    /// Fails `gate` unless the drills with this prefix run, as `--require` does. It may be repeated.
    pub fn require(mut self, prefix: impl Into<String>) -> Self {
        self.require.push(prefix.into());
        self
    }

    /// Runs or lists the tests, as the command line asks. Call it first in `main`, and return what it returns: the
    /// built-in target starts this same binary again as its executor.
    pub fn main(self) -> ExitCode {
        reference::serve_if_asked();
        self.run(&Arguments::from_args()).unwrap_or_else(|error| {
            eprintln!("error: {}", printable_lines(&error.to_string()));
            Exit::Usage.into()
        })
    }

    fn name(&self, drill: &str, language: Language) -> String {
        if self.languages == Languages::All { format!("{drill}::{language}") } else { drill.into() }
    }

    fn run(&self, arguments: &Arguments) -> Result<ExitCode, Box<dyn Error>> {
        let filters = Arguments { ignored: false, ..arguments.clone() };
        let is_named = |name: &str| !filters.is_filtered_out(&Trial::test(name, || Ok(())));
        let names_drill = |id: &str| Language::iter().any(|language| is_named(&self.name(id, language)));
        let target = Target::load(&self.target)?;
        let (mut terms, mut baseline) = self.terms(&target)?;
        let mut drills = Library::load(&self.folders)?.select(&self.prefixes)?;
        let names_any = drills.iter().any(|drill| names_drill(drill.id.as_str()));
        // Named alone, as nextest does, the gate runs every drill. Beside a filter it answers for the drills kept.
        let has_gate = is_named(GATE) || (names_any && !arguments.exact && !arguments.skip.iter().any(|it| it == GATE));
        let is_whole = (has_gate && !names_any) || (arguments.filter.is_none() && arguments.skip.is_empty());
        if !is_whole {
            drills.retain(|drill| names_drill(drill.id.as_str()));
            terms.require.retain(|prefix| drills.iter().any(|drill| drill.id.as_str().starts_with(prefix)));
            if let Some(baseline) = &mut baseline {
                baseline.evidence.results.retain(|result| is_named(&self.name(&result.drill, result.language)));
            }
        }
        let options = Options {
            languages: self.languages,
            drill_folders: self.folders.clone(),
            shared_preflight: shared_preflight().filter(|_| !has_gate),
            ..Options::new(target, drills)
        };
        let (runtime, interruption) = interruption::runtime()?;
        let mut session = runtime.block_on(Session::open(options, interruption))?;
        let name = |trial: &plan::Trial| self.name(trial.drill.id.as_str(), trial.language);
        session.retain(|trial| is_whole || is_named(&name(trial)));
        let mut planned: Vec<_> =
            session.trials().iter().map(|trial| (name(trial), matches!(trial.fate, Fate::Skip(_)))).collect();
        // The drills run here, together, so that they share launches. Each test then reports one result.
        let mut reports = if arguments.list || arguments.ignored {
            runtime.block_on(async move { session.close().await });
            HashMap::new()
        } else {
            let mut evidence = runtime.block_on(session.run(&|_| {})).evidence;
            evidence.selection.total = planned.len();
            terms.baseline = baseline.map(|baseline| baseline.compare(&evidence));
            self.reports(evidence, terms)
        };
        planned.retain(|(name, _)| is_named(name));
        planned.extend(has_gate.then(|| (GATE.to_owned(), false)));
        let tests = planned.into_iter().map(|(name, is_skipped)| {
            let report = reports.remove(&name).unwrap_or_else(|| Err("it was not run".into()));
            Trial::ignorable_test(name, move || report).with_ignored_flag(is_skipped)
        });
        let unfiltered = Arguments { filter: None, skip: Vec::new(), ..arguments.clone() };
        Ok(libtest_mimic::run(&unfiltered, tests.collect()).exit_code())
    }

    fn terms(&self, target: &Target) -> Result<(Terms, Option<Baseline>), Box<dyn Error>> {
        let waivers = self.waivers.as_ref().map(|path| waivers::parse(&TomlFile::read(path)?)).transpose()?;
        let baseline =
            self.baseline.as_ref().map(|path| Baseline::new(Saved::read(path)?, &target.name, target.kind, None));
        let terms = Terms { require: self.require.clone(), waivers: waivers.unwrap_or_default(), ..Terms::today() };
        Ok((terms, baseline.transpose()?))
    }

    /// What each test reports, by its name.
    fn reports(&self, evidence: Evidence, terms: Terms) -> HashMap<String, Report> {
        let Record { evidence, gate, .. } = Record::new(evidence, self.target.clone(), terms);
        let objections: Vec<_> = gate.objections.iter().map(|objection| printable(&objection.sentence())).collect();
        let ruling =
            if gate.outcome == Exit::Passed { Ok(Completion::Completed) } else { Err(objections.join("\n").into()) };
        let drills = evidence.results.iter().map(|result| (self.name(&result.drill, result.language), report(result)));
        drills.chain([(GATE.to_owned(), ruling)]).collect()
    }
}

/// nextest starts a process for each test. The file lies beside the test program, where only its builder can write.
fn shared_preflight() -> Option<SharedPreflight> {
    let (run_id, program) = (env::var("NEXTEST_RUN_ID").ok()?, env::current_exe().ok()?);
    Some(SharedPreflight { file: program.with_extension("preflight.json"), run_id })
}

fn report(DrillResult { verdict, reason, accepted, fix, reproduce, .. }: &DrillResult) -> Report {
    match (verdict, accepted) {
        (Verdict::Held, _) => Ok(Completion::Completed),
        (Verdict::Skipped, _) => Ok(Completion::ignored_with(printable(reason))),
        (_, Some(grounds)) => Ok(Completion::ignored_with(printable(&format!("{verdict}, but accepted: {grounds}")))),
        (_, None) => Err(printable_lines(&format!("{verdict}: {reason}\nfix: {fix}\nreproduce: {reproduce}")).into()),
    }
}
