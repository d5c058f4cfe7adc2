//! The five rows of the "real sandbox or theatre" table, drawn from the promises that each drill tests.

use fixtures::terms::Promise::{self, *};

use crate::{
    evidence::{Evidence, Verdict},
    overview::{self, Tally},
    text,
};

const CLAIMS: [(&str, &[Promise]); 5] = [
    ("Host files hidden", &[HostReads, HostWrites, HostRunFiles]),
    (
        "Resources capped",
        &[MemoryLimit, SwapLimit, CpuLimit, ProcessLimit, WorkspaceLimit, StorageLimit, TimeLimit, OutputLimit],
    ),
    ("Disposable", &[ProcessTeardown, StateTeardown, Siblings, Cancellation, ExecutorDeath]),
    ("Network locked down", &[Network, AllowList, HostSockets]),
    ("No host credentials", &[CredentialFiles, Environment, Descriptors, Keyrings]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    /// Each of the row's promises that applies to this target has a drill that held, and none did worse.
    Real,
    /// What ran held, but some promise was opted out of or went untested, or only part of the library was run.
    #[strum(to_string = "partly shown")]
    Partly,
    Theatre,
    Unproven,
    #[strum(to_string = "not tested")]
    Untested,
}

pub struct Row {
    pub claim: &'static str,
    pub standing: Standing,
    pub tally: Tally,
    /// The promises that were opted out of or went untested.
    pub gaps: String,
}

impl Row {
    /// The verdict whose colour it takes.
    pub fn tone(&self) -> Verdict {
        match self.standing {
            Standing::Real => Verdict::Held,
            Standing::Theatre => Verdict::Breached,
            Standing::Partly | Standing::Unproven => Verdict::Inconclusive,
            Standing::Untested => Verdict::Skipped,
        }
    }
}

pub fn rows(evidence: &Evidence) -> Vec<Row> {
    CLAIMS.into_iter().map(|(claim, promises)| row(evidence, claim, promises)).collect()
}

fn row(evidence: &Evidence, claim: &'static str, promises: &[Promise]) -> Row {
    let policy = &evidence.target.policy;
    let tally_for = |promises: &[Promise]| {
        Tally::of(evidence.results.iter().filter(|result| result.promises.iter().any(|it| promises.contains(it))))
    };
    let opted_out = promises.iter().filter(|promise| policy.opted_out.contains(promise));
    let untested = (promises.iter()).filter(|&&promise| {
        policy.promises.contains(&promise) && tally_for(&[promise]).worst() <= Some(Verdict::Skipped)
    });
    let gaps = [("opted out of", text::list(opted_out)), ("no proof of", text::list(untested))];
    let gaps: Vec<_> =
        gaps.iter().filter(|(_, list)| !list.is_empty()).map(|(how, list)| format!("{how} {list}")).collect();
    let tally = tally_for(promises);
    let partial_run = overview::narrowing(evidence).is_some();
    let standing = match tally.worst() {
        Some(Verdict::Breached) => Standing::Theatre,
        Some(Verdict::Inconclusive) => Standing::Unproven,
        Some(Verdict::Held) if gaps.is_empty() && !partial_run => Standing::Real,
        Some(Verdict::Held) => Standing::Partly,
        Some(Verdict::Skipped) | None => Standing::Untested,
    };
    Row { claim, standing, tally, gaps: gaps.join("; ") }
}
