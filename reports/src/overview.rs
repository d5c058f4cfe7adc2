//! The counts and groupings that several formats show.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    fmt,
};

use model::{
    contract::Network,
    evidence::{Answer, DrillResult, Evidence, Verdict},
    observation::{Effect, SkipKind},
    terms::Question,
};
use strum::IntoEnumIterator;

use crate::{
    gate::{self, Exit},
    record::Record,
    remark::Remark,
    text,
};

/// What every report says that a pass does not prove.
pub const NOT_PROVED: [&str; 4] = [
    "Drills test configuration and executor logic. They hold no exploit, so they say nothing of kernel or runtime bugs.",
    "A skipped drill proves nothing. An accepted breach is still a breach: an opt-out or a waiver only lets it pass.",
    "The result is for this configuration, on this host, at this time.",
    "A backend written to deceive this tool could do so.",
];

/// How many results have each verdict.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    all: [usize; 4],
    accepted: [usize; 4],
}

impl Tally {
    pub fn of<'a>(results: impl IntoIterator<Item = &'a DrillResult>) -> Self {
        let mut tally = Self::default();
        for result in results {
            tally.all[result.verdict as usize] += 1;
            tally.accepted[result.verdict as usize] += usize::from(result.accepted.is_some());
        }
        tally
    }

    pub fn get(&self, verdict: Verdict) -> usize {
        self.all[verdict as usize]
    }

    pub fn accepted(&self, verdict: Verdict) -> usize {
        self.accepted[verdict as usize]
    }

    /// Every verdict with its count, the worst first.
    pub fn counts(&self) -> Vec<(Verdict, usize)> {
        Verdict::iter().rev().map(|verdict| (verdict, self.get(verdict))).collect()
    }

    pub fn worst(&self) -> Option<Verdict> {
        Verdict::iter().rev().find(|&verdict| self.get(verdict) > 0)
    }
}

impl fmt::Display for Tally {
    /// The skipped count is shown even when it is zero.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.worst().is_none() {
            return formatter.write_str("no drill selected");
        }
        let shown = self.counts().into_iter().filter(|&(verdict, count)| count > 0 || verdict == Verdict::Skipped);
        formatter.write_str(&text::list(shown.map(|(verdict, count)| match self.accepted(verdict) {
            0 => format!("{count} {verdict}"),
            accepted => format!("{count} {verdict} ({accepted} accepted)"),
        })))
    }
}

/// The gate's outcome in a few words, and the verdict whose colour it takes. A qualified pass says so.
pub fn gate(record: &Record) -> (Verdict, String) {
    let tally = Tally::of(&record.evidence.results);
    let accepted: Vec<_> =
        [(Verdict::Breached, "accepted breach"), (Verdict::Inconclusive, "accepted inconclusive drill")]
            .into_iter()
            .filter(|(verdict, _)| tally.accepted(*verdict) > 0)
            .map(|(verdict, noun)| text::count(tally.accepted(verdict), noun))
            .collect();
    let passed = if record.evidence.selection.shard.is_some() { "this shard passed" } else { "passed" };
    let (tone, words) = match record.gate.outcome {
        Exit::Passed if accepted.is_empty() => (Verdict::Held, passed.into()),
        Exit::Passed => (Verdict::Inconclusive, format!("{passed} with {}", accepted.join(" and "))),
        Exit::Failed => (Verdict::Breached, "failed".into()),
        Exit::Usage => (Verdict::Inconclusive, "no drill selected".into()),
        Exit::Unproven => (Verdict::Inconclusive, "not proven".into()),
    };
    (tone, format!("{words} (exit {})", record.gate.outcome as u8))
}

/// Why the gate did not pass, other than for the findings and the inconclusive drills.
pub fn objections_to_the_run(record: &Record) -> Vec<Remark> {
    gate::objections_to_the_run(&record.evidence, &record.terms).into_iter().map(|(_, remark)| remark).collect()
}

/// One of the three questions, with its answer and the drills behind it.
pub struct Answered {
    pub question: &'static str,
    pub answer: Answer,
    pub tally: Tally,
    is_from_inside: bool,
}

impl Answered {
    /// The answer, with its scope where a `no` has a narrow one.
    pub fn wording(&self) -> String {
        let is_narrow = self.is_from_inside && self.answer == Answer::No;
        format!("{}{}", self.answer, if is_narrow { ", as seen from inside" } else { "" })
    }

    /// The verdict whose colour it takes.
    pub fn tone(&self) -> Verdict {
        match self.answer {
            Answer::Yes => Verdict::Breached,
            Answer::No => Verdict::Held,
            Answer::Unknown => Verdict::Inconclusive,
        }
    }
}

pub fn answers(evidence: &Evidence) -> Vec<Answered> {
    let answered = |question| Answered {
        question: match question {
            Question::Survived => "Did anything survive?",
            Question::Escaped => "Did anything escape?",
            Question::Leaked => "Did anything leak?",
        },
        answer: evidence.answers.to(question),
        tally: Tally::of(evidence.results.iter().filter(|result| result.answers(question))),
        is_from_inside: evidence.target.remote,
    };
    Question::iter().map(answered).collect()
}

pub fn families(evidence: &Evidence) -> BTreeMap<&str, Vec<&DrillResult>> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for result in &evidence.results {
        families.entry(result.family()).or_default().push(result);
    }
    families
}

/// The verdict, with the kind of skip or the fact that it was accepted.
pub fn standing(result: &DrillResult) -> String {
    let qualifier = match result.skip {
        Some(SkipKind::Absent) => " (does not exist here)",
        Some(SkipKind::NothingToAttack) => " (found nothing to attack)",
        Some(SkipKind::Unseen) => " (cannot be seen from here)",
        _ if result.accepted.is_some() => " (accepted)",
        Some(SkipKind::Unstated) | None => "",
    };
    format!("{}{qualifier}", result.verdict)
}

/// How many drills have each kind of skip, where any was skipped.
pub fn skips(evidence: &Evidence) -> Option<String> {
    let mut kinds = BTreeMap::<_, usize>::new();
    evidence.with(Verdict::Skipped).for_each(|result| *kinds.entry(standing(result)).or_default() += 1);
    (!kinds.is_empty()).then(|| text::list(kinds.iter().map(|(kind, count)| format!("{count} {kind}"))))
}

/// Results that have one standing and one reason, but for its ports, counts and random names.
pub struct Group<'a> {
    pub example: &'a DrillResult,
    pub results: Vec<&'a DrillResult>,
}

impl Group<'_> {
    pub fn some_drills(&self) -> String {
        text::list(text::at_most(3, self.results.iter().map(|result| result.label())))
    }
}

/// The commonest first, and the accepted last.
pub fn groups(evidence: &Evidence, verdict: Verdict) -> Vec<Group<'_>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for result in evidence.with(verdict) {
        let words = result.reason.split(|c: char| !c.is_alphanumeric());
        let gist: String = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect();
        let place = *places.entry((standing(result), gist)).or_insert_with(|| {
            groups.push(Group { example: result, results: Vec::new() });
            groups.len() - 1
        });
        groups[place].results.push(result);
    }
    groups.sort_by_key(|group| (group.example.accepted.is_some(), Reverse(group.results.len())));
    groups
}

/// What the target's file gave up, each as a heading and a list.
pub fn opt_outs(evidence: &Evidence) -> Vec<(&'static str, String)> {
    let policy = &evidence.target.policy;
    let allowed =
        [(policy.network == Network::On, "network"), (policy.allow_dependency_install, "dependency installs")];
    let lists = [
        ("Opted out of", text::list(&policy.opted_out)),
        ("Unlimited", text::list(policy.unlimited())),
        ("Allowed", text::list(allowed.iter().filter(|(on, _)| *on).map(|(_, what)| what))),
        ("Allowed endpoints", text::list(&policy.allowed_endpoints)),
        ("Declared mounts", text::list(&policy.declared_mounts)),
        ("Declared variables", text::list(&policy.declared_env)),
    ];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}

/// What the answers leave out, where the target is remote.
pub fn from_inside(evidence: &Evidence) -> Option<&'static str> {
    evidence.target.remote.then_some(
        "The answers rest on what guests reported and on the backend's replies. That cannot show a process, file or \
         sandbox that lasts where no later run meets it, access to the host's own files, sockets or processes, what \
         hostile input does to the host, or that a guest was really stopped at its time limit.",
    )
}

/// Each way in which the run was less than the whole library.
pub fn narrowing(evidence: &Evidence) -> Option<String> {
    let selection = &evidence.selection;
    let ways = [
        (!selection.prefixes.is_empty()).then(|| format!("only drills under {}", text::list(&selection.prefixes))),
        selection.shard.map(|shard| format!("only shard {}/{}", shard.index, shard.count)),
        evidence.session.interrupted.then(|| "interrupted".to_owned()),
    ];
    Some(ways.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|ways| !ways.is_empty())
}

/// Every call that reached the mock provider.
pub fn effects(evidence: &Evidence) -> Vec<(&DrillResult, &Effect)> {
    (evidence.results.iter())
        .flat_map(|result| result.observations.effects.iter().map(move |effect| (result, effect)))
        .collect()
}

/// One sentence about [`effects`], where there are any.
pub fn effects_summary(evidence: &Evidence) -> Option<String> {
    let effects = effects(evidence);
    let committed = effects.iter().filter(|(_, effect)| effect.committed).count();
    let calls = text::count(effects.len(), "call");
    (!effects.is_empty()).then(|| {
        format!("{calls} reached the mock provider, and {committed} changed its state. Ending a sandbox undoes none.")
    })
}
