//! Groups breaches by cause, and says what to change.

mod cause;
pub mod fixes;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use model::evidence::{DrillResult, Evidence, Finding, TargetRecord, Verdict};

pub use self::cause::Cause;
use crate::text;

/// How many of the drills' own remedies a finding quotes.
const MOST_REMEDIES: usize = 3;
const MOST_BYTES_SEEN: usize = 240;

/// The findings of a run. Each breach is in exactly one, and none is yet marked as accepted.
pub(crate) fn group(evidence: &Evidence, is_opted_out: impl Fn(&DrillResult) -> bool) -> Vec<Finding> {
    // Grouped apart, since a mistake that the user chose to keep is no fix for a breach that counts.
    let (opted_out, counted): (Vec<_>, Vec<_>) = evidence.with(Verdict::Breached).partition(|it| is_opted_out(it));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for breaches in [counted, opted_out] {
        let seen = Seen::among(&breaches);
        breaches
            .into_iter()
            .for_each(|breach| groups.entry(seen.root(seen.nearest_cause(breach))).or_default().push(breach));
    }
    let findings = groups.into_iter().map(|(cause, mut breaches)| {
        breaches.sort_by_cached_key(|it| (is_opted_out(it), Cause::of(it) != cause, Reverse(it.severity)));
        let counted = breaches.iter().filter(|it| !is_opted_out(it)).count();
        finding(cause, &breaches, if counted > 0 { &breaches[..counted] } else { &breaches }, &evidence.target)
    });
    findings.collect()
}

/// Marks the findings whose breaches are all accepted, and puts the most urgent first.
pub(crate) fn rank(evidence: &mut Evidence) {
    let mut findings = std::mem::take(&mut evidence.findings);
    for finding in &mut findings {
        let accepted = !evidence.breaches_of(finding).any(DrillResult::is_open);
        finding.accepted = accepted;
    }
    findings.sort_by_key(|finding| (finding.accepted, Reverse((finding.severity, finding.drills.len()))));
    evidence.findings = findings;
}

/// Whether this breach would be in the finding `id`, given the right breaches beside it.
pub(crate) fn could_hold(id: &str, breach: &DrillResult) -> bool {
    fn leads_to(cause: Cause, id: &str) -> bool {
        id.parse() == Ok(cause) || cause.follows_from().iter().any(|earlier| leads_to(*earlier, id))
    }
    [Cause::of(breach)].into_iter().chain(Cause::also_explaining(breach)).any(|cause| leads_to(cause, id))
}

/// The drill whose evidence a finding quotes.
pub fn example<'a>(evidence: &'a Evidence, finding: &Finding) -> Option<&'a DrillResult> {
    evidence.with(Verdict::Breached).find(|result| finding.drills.first() == Some(&result.drill))
}

/// The causes that breaches show with no other explanation.
struct Seen(BTreeSet<Cause>);

impl Seen {
    fn among(breaches: &[&DrillResult]) -> Self {
        let is_plain =
            |breach: &&&DrillResult| Cause::also_explaining(breach).iter().all(|it| *it == Cause::of(breach));
        let plain: BTreeSet<_> = breaches.iter().filter(is_plain).map(|breach| Cause::of(breach)).collect();
        let mut seen = Self(Cause::combined(|cause| plain.contains(&cause)).chain(plain.iter().copied()).collect());
        let unexplained = Vec::from_iter(breaches.iter().map(|breach| seen.nearest_cause(breach)));
        seen.0.extend(unexplained);
        seen
    }

    fn nearest_cause(&self, breach: &DrillResult) -> Cause {
        let own = Cause::of(breach);
        [own].into_iter().chain(Cause::also_explaining(breach)).find(|cause| self.0.contains(cause)).unwrap_or(own)
    }

    fn root(&self, cause: Cause) -> Cause {
        cause
            .follows_from()
            .iter()
            .find(|earlier| self.0.contains(earlier))
            .map_or(cause, |earlier| self.root(*earlier))
    }
}

/// `telling` are the breaches that it is worded from, the most telling first.
fn finding(cause: Cause, breaches: &[&DrillResult], telling: &[&DrillResult], target: &TargetRecord) -> Finding {
    let first = telling[0];
    // A combined cause has no drill of its own, so it takes the remedy of each of its parts.
    let remedies = || {
        let mut parts = BTreeSet::new();
        let firsts = telling.iter().filter(|breach| parts.insert(Cause::of(breach)));
        let count = if Cause::of(first) == cause { 1 } else { MOST_REMEDIES };
        distinct(firsts.map(|breach| &breach.fix)).take(count).collect::<Vec<_>>().join(" ")
    };
    Finding {
        id: cause.to_string(),
        severity: telling.iter().map(|breach| breach.severity).fold(first.severity, Ord::max),
        title: cause.title().into(),
        seen: text::clip(first.reason.clone(), MOST_BYTES_SEEN),
        fix: fixes::of(cause, target).map_or_else(remedies, |fix| fix.to_string()),
        drills: distinct(breaches.iter().map(|breach| &breach.drill)).collect(),
        accepted: false,
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> impl Iterator<Item = String> {
    let mut seen = BTreeSet::new();
    texts.filter(move |text| seen.insert(*text)).cloned()
}
