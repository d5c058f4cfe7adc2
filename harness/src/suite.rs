//! The libtest front end.

use std::{collections::HashMap, error::Error, path::PathBuf, process::ExitCode};

use drills::Library;
use libtest_mimic::{Arguments, Failed, Trial};
use model::{
    evidence::{DrillResult, Verdict},
    terms::Language,
};
use reports::{gate::Exit, text::printable_lines};
use targets::Target;

use crate::{
    interruption,
    plan::{self, Fate, Languages},
    session::{Options, Session},
};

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
/// A test is named after its drill, so filters such as `cargo test fs/` work. A breached or inconclusive drill fails,
/// and a skipped one is ignored.
pub struct Suite {
    target: String,
    folders: Vec<PathBuf>,
    prefixes: Vec<String>,
    languages: Languages,
}

impl Suite {
    /// `target` is a preset's name or a target file's path, as for `--target`.
    pub fn new(target: impl Into<String>) -> Self {
        Self { target: target.into(), folders: Vec::new(), prefixes: Vec::new(), languages: Languages::Best }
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
        let is_wanted = |name: String| {
            !Arguments { ignored: false, ..arguments.clone() }.is_filtered_out(&Trial::test(name, || Ok(())))
        };
        let mut drills = Library::load(&self.folders)?.select(&self.prefixes)?;
        drills.retain(|drill| {
            <Language as strum::IntoEnumIterator>::iter()
                .any(|language| is_wanted(self.name(drill.id.as_str(), language)))
        });
        let options = Options {
            languages: self.languages,
            drill_folders: self.folders.clone(),
            ..Options::new(Target::load(&self.target)?, drills)
        };
        let (runtime, interruption) = interruption::runtime()?;
        let mut session = runtime.block_on(Session::open(options, interruption))?;
        let name = |trial: &plan::Trial| self.name(trial.drill.id.as_str(), trial.language);
        session.retain(|trial| is_wanted(name(trial)));
        let planned = session.trials().to_vec();
        // The drills run here, together, so that they share launches. Each test then reports one result.
        let results = if arguments.list || arguments.ignored {
            runtime.block_on(async move { session.close().await });
            Vec::new()
        } else {
            runtime.block_on(session.run(&|_| {})).evidence.results
        };
        let mut results: HashMap<String, DrillResult> =
            results.into_iter().map(|result| (self.name(&result.drill, result.language), result)).collect();
        let tests = planned.iter().map(|trial| {
            let outcome = match (&trial.fate, results.remove(&name(trial))) {
                (Fate::Skip(reason), _) => Err(format!("skipped: {reason}")),
                (_, Some(result)) if result.verdict == Verdict::Held => Ok(()),
                (_, Some(result)) => Err(format!(
                    "{}: {}\nfix: {}\nreproduce: {}",
                    result.verdict, result.reason, result.fix, result.reproduce
                )),
                (_, None) => Err("it was not run".into()),
            };
            let test =
                Trial::test(name(trial), move || outcome.map_err(|message| Failed::from(printable_lines(&message))));
            test.with_ignored_flag(matches!(trial.fate, Fate::Skip(_)))
        });
        Ok(libtest_mimic::run(arguments, tests.collect()).exit_code())
    }
}
