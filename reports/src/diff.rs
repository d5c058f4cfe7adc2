//! Compares a run with an earlier one.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt::Display,
};

use model::{
    contract::Network,
    evidence::{DrillResult, Evidence, PolicyRecord, Verdict},
    terms::Language,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{remark::Remark, text};

/// What changed since a baseline. The first three lists are regressions, but for the results that are accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// When the baseline's run began. Format 1 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<String>,
    /// The name and SHA-256 of the baseline's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub new_breaches: Vec<Shift>,
    /// Drills that held, and are now inconclusive, absent or not run.
    pub lost_coverage: Vec<Shift>,
    pub loosened: Vec<String>,
    pub other_shifts: Vec<Shift>,
    pub tightened: Vec<String>,
    /// Versions, digests and facts about the host that differ.
    pub environment: Vec<String>,
}

/// A drill whose verdict changed. `null` means that it is absent from that run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shift {
    pub drill: String,
    pub language: Language,
    pub was: Option<Verdict>,
    pub now: Option<Verdict>,
}

impl Comparison {
    /// Where `new` is a shard, drills that it lacks are left for `merge` to judge.
    pub fn between(old: &Evidence, new: &Evidence) -> Self {
        let mut comparison = Self {
            started: Some(old.session.started.clone()),
            loosened: loosenings(&old.target.policy, &new.target.policy, change),
            tightened: tightenings(&old.target.policy, &new.target.policy),
            environment: changed_facts(&facts(old), &facts(new)),
            ..Self::default()
        };
        let mut before: HashMap<_, _> = old.results.iter().map(|result| (result.key(), result.verdict)).collect();
        for result in &new.results {
            comparison.note(result.key(), before.remove(&result.key()), Some(result));
        }
        if new.selection.shard.is_none() {
            for result in old.results.iter().filter(|result| before.contains_key(&result.key())) {
                comparison.note(result.key(), Some(result.verdict), None);
            }
        }
        comparison
    }

    fn note(&mut self, (drill, language): (&str, Language), was: Option<Verdict>, result: Option<&DrillResult>) {
        let now = result.map(|result| result.verdict);
        let found_nothing = result.is_some_and(|result| result.verdict == Verdict::Skipped && !result.was_not_run());
        let list = match (was, now) {
            _ if was == now => return,
            (_, Some(Verdict::Breached)) => &mut self.new_breaches,
            (Some(Verdict::Held), _) if !found_nothing => &mut self.lost_coverage,
            _ => &mut self.other_shifts,
        };
        list.push(Shift { drill: drill.to_owned(), language, was, now });
    }

    /// Which baseline this is.
    pub(crate) fn origin(&self) -> String {
        let file = self.file.as_deref().unwrap_or("an evidence file");
        self.started.as_ref().map_or_else(|| file.to_owned(), |started| format!("the run of {started}, in {file}"))
    }

    pub(crate) fn tally(&self) -> String {
        let (new, fixed) = (self.new_breaches.len(), self.other_shifts.iter().filter(|shift| shift.is_fix()).count());
        format!(
            "{}, {fixed} fixed, {} no longer shown to hold",
            text::count(new, "new breach"),
            self.lost_coverage.len()
        )
    }

    /// What got worse in `new`, the later of the two runs, and is not accepted there.
    pub fn regressions(&self, new: &Evidence) -> Vec<Remark> {
        let remarks = [
            Remark::of("regression: newly breached", described(&self.new_breaches, new, false)),
            Remark::of("regression: no longer shown to hold", described(&self.lost_coverage, new, false)),
            Remark::of("regression: the policy is looser", self.loosened.iter().cloned()),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The changes that fail nothing.
    pub fn context(&self, new: &Evidence) -> Vec<Remark> {
        let accepted = described(&self.new_breaches, new, true).chain(described(&self.lost_coverage, new, true));
        let (fixed, others): (Vec<_>, Vec<_>) = self.other_shifts.iter().partition(|shift| shift.is_fix());
        let remarks = [
            Remark::of("fixed since the baseline", fixed.into_iter().map(Shift::describe)),
            Remark::of("worse than in the baseline, but accepted", accepted),
            Remark::of("the environment changed", self.environment.iter().cloned()),
            Remark::of("the policy is tighter", self.tightened.iter().cloned()),
            Remark::of("other verdicts changed", others.into_iter().map(Shift::describe)),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// Those of `shifts` whose results in `new` are accepted, or those whose results are not.
fn described<'a>(shifts: &'a [Shift], new: &'a Evidence, accepted: bool) -> impl Iterator<Item = String> {
    let keys: HashSet<_> = new.results.iter().filter(|it| it.accepted.is_some()).map(DrillResult::key).collect();
    shifts.iter().filter(move |it| keys.contains(&(&it.drill, it.language)) == accepted).map(Shift::describe)
}

impl Shift {
    fn is_fix(&self) -> bool {
        (self.was, self.now) == (Some(Verdict::Breached), Some(Verdict::Held))
    }

    fn describe(&self) -> String {
        format!("{} ({}): {}", self.drill, self.language, change(&or(self.was, "absent"), &or(self.now, "absent")))
    }
}

fn change(was: &str, now: &str) -> String {
    format!("was {was}, now {now}")
}

fn or(value: Option<impl Display>, otherwise: &str) -> String {
    value.map_or_else(|| otherwise.to_owned(), |value| value.to_string())
}

/// Each way in which two policies differ.
pub fn policy_changes(old: &PolicyRecord, new: &PolicyRecord) -> Vec<String> {
    [loosenings(old, new, change), tightenings(old, new)].concat()
}

fn tightenings(old: &PolicyRecord, new: &PolicyRecord) -> Vec<String> {
    loosenings(new, old, |now, was| change(was, now))
}

/// Each way in which `loose` allows more than `strict`. `word` is given the strict value, then the loose one.
fn loosenings(strict: &PolicyRecord, loose: &PolicyRecord, word: fn(&str, &str) -> String) -> Vec<String> {
    let mut found = Vec::new();
    let mut note =
        |what: &dyn Display, strict: &str, loose: &str| found.push(format!("{what}: {}", word(strict, loose)));
    for (limit, cap) in strict.limits.iter().filter_map(|(limit, cap)| Some((limit, (*cap)?))) {
        let other = loose.limits.get(limit).copied().flatten();
        if other.is_none_or(|other| other > cap) {
            note(limit, &cap.to_string(), &or(other, "unlimited"));
        }
    }
    if (strict.network, loose.network) == (Network::Off, Network::On) {
        note(&"network", "off", "on");
    }
    if loose.allow_dependency_install && !strict.allow_dependency_install {
        note(&"allow_dependency_install", "false", "true");
    }
    for (what, strict, loose) in [
        ("allowed_endpoints", &strict.allowed_endpoints, &loose.allowed_endpoints),
        ("declared_mounts", &strict.declared_mounts, &loose.declared_mounts),
        ("declared_env", &strict.declared_env, &loose.declared_env),
    ] {
        for added in BTreeSet::from_iter(loose).difference(&BTreeSet::from_iter(strict)) {
            note(&format_args!("{what} {added}"), "unlisted", "listed");
        }
    }
    for dropped in strict.promises.iter().filter(|promise| !loose.promises.contains(promise)) {
        note(dropped, "promised", "not promised");
    }
    found
}

fn facts(evidence: &Evidence) -> BTreeMap<String, String> {
    let Evidence { session, target, selection, .. } = evidence;
    let short = |digest: &str| digest.trim_start_matches("sha256:").chars().take(16).collect::<String>();
    let prefixes = if selection.prefixes.is_empty() { "all".into() } else { text::list(&selection.prefixes) };
    let fixed = [
        ("escape-drill", session.tool_version.clone()),
        ("target", format!("{} ({})", target.name, target.kind)),
        ("target file digest", short(&target.file_digest)),
        ("drills selected", prefixes),
        ("drills digest", short(&selection.drills_digest)),
        ("language", selection.language.clone()),
        ("repeat", selection.repeat.to_string()),
    ];
    (fixed.into_iter().map(|(name, value)| (name.to_owned(), value)))
        .chain(session.host.iter().map(|(name, value)| (format!("host {name}"), value.clone())))
        .chain(target.versions.iter().map(|(name, value)| (format!("{name} version"), value.clone())))
        .chain(target.digests.iter().map(|(name, value)| (format!("{name} digest"), short(value))))
        .collect()
}

fn changed_facts(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    changed
        .map(|name| format!("{name}: {}", change(&or(old.get(name), "unknown"), &or(new.get(name), "unknown"))))
        .collect()
}
