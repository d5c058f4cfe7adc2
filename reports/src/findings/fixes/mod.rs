//! The change that ends each cause, in one backend's own terms. Reports word it, and `harden` applies it.

mod bubblewrap;
mod container;
mod kestrel;
mod pod;

use std::fmt;

use model::{
    contract::Policy,
    evidence::{BackendFamily, TargetRecord},
    terms::Limit,
};
use serde_json::Value;

use super::Cause;
use crate::text;

/// The user that fixes run the guest as.
pub const GUEST_ID: &str = "65532";
/// Where fixes put the guest's workspace.
pub const WORKSPACE: &str = "/workspace";

const DECLARE_MOUNTS: &str = "Keep a mount that is meant to be there by listing it in `declared_mounts`.";

/// Edits to a command line or a manifest, and what is left to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fix {
    /// Options to add, as they would be typed. Each replaces any that sets the same thing.
    pub add: Vec<String>,
    /// Fields to set, such as `containers[0].workingDir`.
    pub set: Vec<(String, Value)>,
    /// Places to mount an `emptyDir` in memory on, each with its size in MiB.
    pub empty_dirs: Vec<(&'static str, u64)>,
    /// Options or fields to remove. An option may have the start of its value.
    pub remove: Vec<&'static str>,
    /// Which of those, where it is not all of them.
    which: &'static str,
    /// A command to start the backend through.
    pub through: Option<&'static str>,
    pub advice: Option<String>,
}

/// `None` where nothing is known beyond the drills' own remedies.
pub fn of(cause: Cause, target: &TargetRecord) -> Option<Fix> {
    let caps = Caps(target);
    match target.family {
        BackendFamily::Docker | BackendFamily::Podman => container::fix(cause, caps),
        BackendFamily::Bubblewrap => bubblewrap::fix(cause, caps),
        BackendFamily::Kestrel => kestrel::fix(cause, caps),
        BackendFamily::KestrelShell => kestrel::shell_fix(cause),
        BackendFamily::Kubernetes => pod::fix(cause, caps),
        BackendFamily::Other => None,
    }
}

#[derive(Clone, Copy)]
struct Caps<'a>(&'a TargetRecord);

impl Caps<'_> {
    /// The target's own number, or the default where it is unlimited.
    fn get(self, limit: Limit) -> u64 {
        self.0.policy.limits.get(&limit).copied().flatten().unwrap_or_else(|| Policy::default().limit(limit))
    }
}

fn add(options: impl IntoIterator<Item = impl Into<String>>) -> Fix {
    Fix { add: options.into_iter().map(Into::into).collect(), ..Fix::default() }
}

fn remove(options: &[&'static str]) -> Fix {
    Fix::default().without(options)
}

fn advise(advice: impl Into<String>) -> Fix {
    Fix::default().saying(advice)
}

fn through(command: &'static str) -> Fix {
    Fix { through: Some(command), ..Fix::default() }
}

impl Fix {
    fn without(mut self, options: &[&'static str]) -> Self {
        self.remove.extend(options);
        self
    }

    fn only(self, which: &'static str) -> Self {
        Self { which, ..self }
    }

    fn saying(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn and(mut self, other: Self) -> Self {
        self.add.extend(other.add);
        self.set.extend(other.set);
        self.advice = self.advice.or(other.advice);
        self.remove.retain(|option| !other.remove.contains(option));
        self.without(&other.remove)
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let removed = text::list(self.remove.iter().map(|option| format!("`{option}`")));
        let fields = text::list(self.set.iter().map(|(field, value)| format!("`{field}: {value}`")));
        let places = text::list(self.empty_dirs.iter().map(|(path, mib)| format!("{path} ({mib}Mi)")));
        let sentences = [
            (!fields.is_empty()).then(|| format!("Set {fields}.")),
            (!places.is_empty())
                .then(|| format!("Mount an `emptyDir` with `medium: Memory` and a `sizeLimit` on {places}.")),
            self.through.map(|command| format!("Start it through `{command}`.")),
            (!self.add.is_empty()).then(|| format!("Add `{}`.", self.add.join(" "))),
            (!self.remove.is_empty()).then(|| format!("Remove any {removed}{}.", self.which)),
            self.advice.clone(),
        ];
        formatter.write_str(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
