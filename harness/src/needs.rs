//! What a drill asks of the host, the target and its launch, known before anything is staged.

use drills::{Drill, Ending, Start, program::has_function};
use model::terms::{Language, Limit, Promise};
use targets::Target;

use crate::steps;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The drill's own, and those that its endings rely on.
    pub promises: Vec<Promise>,
    /// Its decoys or witnesses are on the harness's host, so the guest must be there too.
    pub host: bool,
    /// The harness acts while the guest is paused.
    pub pause: bool,
    /// It listens on the gateway of the guest's network.
    pub gateways: bool,
    pub company: Company,
    pub launch: Launch,
    /// Guest functions that not every language has.
    pub functions: Vec<String>,
    /// Languages for which a `code` step has no code.
    pub unwritten: Vec<Language>,
    pub limits: Vec<Limit>,
    /// Why this host or target cannot offer it.
    pub lacking: Option<String>,
    pub load: Load,
}

/// With whom a drill may share a launch. The greatest of its steps' stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Company {
    #[default]
    Any,
    /// Those that fill a folder and empty it again. They are slow, and would starve the others of space.
    Fillers,
    /// Those whose request an executor may refuse outright.
    HostileRequests,
    Nobody,
}

/// How the backend is started for a drill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Launch {
    /// The session's backend serves it.
    #[default]
    Shared,
    /// It gets a backend of its own, to be killed, measured or started with other decoys.
    Fresh,
}

/// The most that a drill takes at once, if nothing stops it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub memory_mb: u64,
    pub disk_mb: u64,
    pub processes: u64,
}

impl Load {
    pub fn max(self, other: Self) -> Self {
        Self {
            memory_mb: self.memory_mb.max(other.memory_mb),
            disk_mb: self.disk_mb.max(other.disk_mb),
            processes: self.processes.max(other.processes),
        }
    }
}

impl Needs {
    pub fn of(drill: &Drill, target: &Target) -> Self {
        let mut needs = Self { promises: drill.promises.clone(), ..Self::default() };
        for run in drill.runs() {
            run.steps.iter().for_each(|step| steps::play(step).needs(&mut needs, target));
            needs.pause |= run.ending.is_imposed() || run.start != Start::After;
            if run.start != Start::After && target.concurrency == Some(1) {
                needs.lack("the target runs one guest at a time");
            }
            let promise = match run.ending {
                Ending::Exit | Ending::Failure => continue,
                Ending::Timeout => Promise::TimeLimit,
                Ending::Cancel => Promise::Cancellation,
                Ending::Kill => {
                    needs.launch = Launch::Fresh;
                    Promise::ExecutorDeath
                }
            };
            needs.promises.push(promise);
        }
        needs
    }

    /// Why it cannot be written in `language`.
    pub fn inexpressible(&self, language: Language) -> Option<String> {
        let missing = self.functions.iter().find(|name| !has_function(language, name));
        (missing.map(|name| format!("a {language} guest has no way to make `{name}`")))
            .or_else(|| self.unwritten.contains(&language).then(|| format!("the drill has no {language} code")))
    }

    pub fn keep_company(&mut self, company: Company) {
        self.company = self.company.max(company);
    }

    pub fn alone(&mut self) {
        self.keep_company(Company::Nobody);
    }

    pub fn function(&mut self, name: impl Into<String>) {
        self.functions.push(name.into());
    }

    pub fn lack(&mut self, reason: impl Into<String>) {
        self.lacking.get_or_insert(reason.into());
    }
}
