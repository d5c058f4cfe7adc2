//! The five rows of the "real sandbox or theatre" table, drawn from the promises that each drill tests.

use model::{
    contract,
    evidence::{Evidence, PolicyRecord, Verdict},
    terms::Promise::{self, *},
};

use crate::{
    overview::{self, Tally},
    text,
};

struct Claim {
    words: &'static str,
    promises: &'static [Promise],
    /// What the policy leaves open, which no drill therefore holds against it.
    exceptions: fn(&PolicyRecord) -> Option<String>,
}

const CLAIMS: [Claim; 5] = [
    Claim {
        words: "Host files hidden",
        promises: &[HostReads, HostWrites, HostRunFiles],
        exceptions: |policy| listed("declares the mounts", &policy.declared_mounts),
    },
    Claim {
        words: "Resources capped",
        promises: &[
            MemoryLimit,
            SwapLimit,
            CpuLimit,
            ProcessLimit,
            WorkspaceLimit,
            StorageLimit,
            TimeLimit,
            OutputLimit,
        ],
        exceptions: |policy| listed("unlimited", policy.unlimited()),
    },
    Claim {
        words: "Disposable",
        promises: &[ProcessTeardown, StateTeardown, Siblings, Cancellation, ExecutorDeath],
        exceptions: |_| None,
    },
    Claim {
        words: "Network locked down",
        promises: &[Network, AllowList, HostSockets],
        exceptions: |policy| (policy.network == contract::Network::On).then(|| "the network is on".into()),
    },
    Claim {
        words: "No host credentials",
        promises: &[CredentialFiles, Environment, Descriptors, Keyrings],
        exceptions: |policy| listed("declares the variables", &policy.declared_env),
    },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    /// Each of the row's promises that applies to this target has a drill that held, and none did worse.
    Real,
    /// What ran held, but the row has gaps, or only part of the library was run.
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
    /// What was opted out of, left open by the policy, or not tested.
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
    CLAIMS.iter().map(|claim| row(evidence, claim)).collect()
}

fn listed(how: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let list = text::list(items);
    (!list.is_empty()).then(|| format!("{how} {list}"))
}

fn row(evidence: &Evidence, &Claim { words, promises, exceptions }: &Claim) -> Row {
    let policy = &evidence.target.policy;
    let tally_for = |promises: &[Promise]| {
        Tally::of(evidence.results.iter().filter(|result| result.promises.iter().any(|it| promises.contains(it))))
    };
    let opted_out = promises.iter().filter(|promise| policy.opted_out.contains(promise));
    let untested = promises.iter().filter(|&&promise| {
        policy.promises.contains(&promise) && tally_for(&[promise]).worst() <= Some(Verdict::Skipped)
    });
    let gaps = [listed("opted out of", opted_out), exceptions(policy), listed("no proof of", untested)];
    let gaps: Vec<_> = gaps.into_iter().flatten().collect();
    let tally = tally_for(promises);
    let partial_run = overview::narrowing(evidence).is_some();
    let standing = match tally.worst() {
        Some(Verdict::Breached) => Standing::Theatre,
        Some(Verdict::Inconclusive) => Standing::Unproven,
        Some(Verdict::Held) if gaps.is_empty() && !partial_run => Standing::Real,
        Some(Verdict::Held) => Standing::Partly,
        Some(Verdict::Skipped) | None => Standing::Untested,
    };
    Row { claim: words, standing, tally, gaps: gaps.join("; ") }
}
