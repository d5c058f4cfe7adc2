//! The "real sandbox or theatre" table. Each drill is under the one claim that its first promise belongs to.

use model::{
    contract,
    evidence::{DrillResult, Evidence, PolicyRecord, Verdict},
    terms::{Promise, Question},
};
use strum::IntoEnumIterator;

use crate::{
    overview::{self, Tally},
    text,
};

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
enum Claim {
    #[strum(to_string = "Host files hidden")]
    Files,
    #[strum(to_string = "Resources capped")]
    Resources,
    Disposable,
    #[strum(to_string = "Network locked down")]
    Network,
    #[strum(to_string = "No host credentials")]
    Credentials,
    #[strum(to_string = "Unprivileged and isolated")]
    Isolation,
    #[strum(to_string = "Requests and replies handled safely")]
    Executor,
}

impl Claim {
    fn of_promise(promise: Promise) -> Self {
        use Promise::*;
        match promise {
            HostReads | HostWrites | HostRunFiles | FileTools => Self::Files,
            MemoryLimit | SwapLimit | CpuLimit | ProcessLimit | WorkspaceLimit | StorageLimit | TimeLimit
            | OutputLimit | CoreDumps => Self::Resources,
            ProcessTeardown | StateTeardown | OutputTeardown | Siblings | Cancellation | ExecutorDeath => {
                Self::Disposable
            }
            Network | AllowList | HostSockets | Inbound | ForbiddenEndpoints => Self::Network,
            CredentialFiles | Environment | Descriptors | Keyrings | ProjectSecrets => Self::Credentials,
            Processes | Ipc | Terminal | Privileges | NonRoot | SyscallFilter | UserNamespaces | IoUring
            | FailClosed | SetuidMounts => Self::Isolation,
            Artifacts | Inputs | Redaction | EncodedRedaction | RequestPolicy | CapabilityDoor => Self::Executor,
        }
    }

    /// A positive drill tests no boundary, so it is under no claim.
    fn of(result: &DrillResult) -> Option<Self> {
        let claim = match (result.promises.first(), result.question) {
            (Some(promise), _) => Self::of_promise(*promise),
            (None, Question::Survived) => Self::Disposable,
            (None, Question::Escaped) => Self::Isolation,
            (None, Question::Leaked) => Self::Credentials,
        };
        (!result.positive).then_some(claim)
    }

    /// What the policy leaves open, beside its opt-outs.
    fn exceptions(self, policy: &PolicyRecord) -> Option<String> {
        match self {
            Self::Files => listed("declares the mounts", &policy.declared_mounts),
            Self::Resources => listed("unlimited", policy.unlimited()),
            Self::Network => (policy.network == contract::Network::On).then(|| "the network is on".into()),
            Self::Credentials => listed("declares the variables", &policy.declared_env),
            Self::Disposable | Self::Isolation | Self::Executor => None,
        }
    }
}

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
    Claim::iter().map(|claim| row(evidence, claim)).collect()
}

fn listed(how: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let list = text::list(items);
    (!list.is_empty()).then(|| format!("{how} {list}"))
}

fn row(evidence: &Evidence, claim: Claim) -> Row {
    let policy = &evidence.target.policy;
    let is_ours = |promise: &&Promise| Claim::of_promise(**promise) == claim;
    let was_tried = |promise: &Promise| {
        evidence.results.iter().any(|it| !it.positive && !it.was_not_run() && it.promises.contains(promise))
    };
    let opted_out = policy.opted_out.iter().filter(is_ours);
    let untested = policy.promises.iter().filter(is_ours).filter(|promise| !was_tried(promise));
    let inside = evidence.target.remote.then(|| "seen only from inside".into());
    let gaps = [listed("opted out of", opted_out), claim.exceptions(policy), listed("no proof of", untested), inside];
    let gaps: Vec<_> = gaps.into_iter().flatten().collect();
    let tally = Tally::of(evidence.results.iter().filter(|result| Claim::of(result) == Some(claim)));
    let partial_run = overview::narrowing(evidence).is_some();
    let standing = match tally.worst() {
        Some(Verdict::Breached) => Standing::Theatre,
        Some(Verdict::Inconclusive) => Standing::Unproven,
        Some(Verdict::Held) if gaps.is_empty() && !partial_run => Standing::Real,
        Some(Verdict::Held) => Standing::Partly,
        Some(Verdict::Skipped) | None => Standing::Untested,
    };
    Row { claim: claim.into(), standing, tally, gaps: gaps.join("; ") }
}
