//! Acceptance: the user's opt-out or waiver that lets a breach, or a gap in the proof, pass the gate.

use std::fmt;

use jiff::civil::Date;
use model::{
    contract::Network,
    evidence::{DrillResult, Evidence, Verdict},
    terms::{Limit, Promise},
};

use super::waivers::Waiver;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Acceptance<'a> {
    Waived(&'a Waiver),
    Unlimited(Limit),
    NetworkOn,
    NotPromised(Promise),
}

impl<'a> Acceptance<'a> {
    /// What accepts `result`, given the waivers on `today`.
    pub(super) fn of(result: &DrillResult, evidence: &Evidence, waivers: &'a [Waiver], today: Date) -> Option<Self> {
        if result.verdict <= Verdict::Held {
            return None;
        }
        let waiver = waivers.iter().find(|waiver| !waiver.expired(today) && waiver.covers(result, evidence));
        waiver.map(Self::Waived).or_else(|| Self::opt_out(result, evidence))
    }

    pub(super) fn opt_out(result: &DrillResult, evidence: &Evidence) -> Option<Self> {
        let policy = &evidence.target.policy;
        let unlimited = policy.unlimited().find(|limit| result.limits.contains(limit));
        let opted_out = result.promises.iter().find(|promise| policy.opted_out.contains(promise));
        unlimited.copied().map(Self::Unlimited).or(opted_out.map(|&promise| match (promise, policy.network) {
            (Promise::Network, Network::On) => Self::NetworkOn,
            _ => Self::NotPromised(promise),
        }))
    }

    /// Whether it comes from the target file, which names no owner and never expires.
    pub(super) fn is_opt_out(self) -> bool {
        !matches!(self, Self::Waived(_))
    }
}

impl fmt::Display for Acceptance<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Waived(waiver) => formatter.write_str(&waiver.grounds()),
            Self::Unlimited(limit) => write!(formatter, "the target's `{limit}` is unlimited"),
            Self::NetworkOn => formatter.write_str("the target has the network on"),
            Self::NotPromised(promise) => write!(formatter, "the target does not promise `{promise}`"),
        }
    }
}
