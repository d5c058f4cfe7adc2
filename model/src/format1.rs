//! Observations as evidence format 1 saved them: conclusions, with no facts behind them.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    check::{self, Basis, Blind, Check},
    evidence::DrillResult,
    fact::{Fact, FactId},
    observation::{self, Attempt, Effect, Skip, SkipKind},
};

/// A result in format 1, read into the current format.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Migrated(DrillResult);

impl TryFrom<Value> for Migrated {
    type Error = serde_json::Error;

    fn try_from(mut saved: Value) -> serde_json::Result<Self> {
        if let Some(old) = saved.get_mut("observations") {
            *old = serde_json::to_value(observation::Observations::from(Observations::deserialize(old.take())?))?;
        }
        let mut result = DrillResult::deserialize(saved)?;
        result.skip = result.observations.skipped.as_ref().filter(|_| result.was_not_run()).map(|skip| skip.kind);
        Ok(Self(result))
    }
}

impl From<Migrated> for DrillResult {
    fn from(Migrated(result): Migrated) -> Self {
        result
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Observations {
    pub skipped: Option<String>,
    pub attempts: Vec<Attempt>,
    pub controls: Vec<Control>,
    pub witnesses: Vec<Witness>,
    pub measures: Vec<Measure>,
    pub effects: Vec<Effect>,
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub at_ms: u64,
    pub claim: String,
    pub live: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    pub at_ms: u64,
    pub watched: String,
    pub basis: Basis,
    pub saw: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    pub what: String,
    pub unit: String,
    pub peak: u64,
    pub cap: u64,
    pub basis: Basis,
}

/// Keeps the verdict that format 1 gave: there, all of a drill's controls together vouched for each witness.
impl From<Observations> for observation::Observations {
    fn from(Observations { skipped, attempts, controls, witnesses, measures, effects, doubts }: Observations) -> Self {
        let control = check::Control::all(controls.iter().enumerate().map(|(index, control)| match control.live {
            true => Ok(check::Control { claims: vec![control.claim.clone()], facts: vec![FactId(index)] }),
            false => Err(Blind(format!("not shown: {}", control.claim))),
        }));
        let fact = |name: &str, subject: &str, at_ms, flag: bool| Fact {
            step: 0,
            name: name.into(),
            subject: subject.into(),
            at_ms,
            value: flag.into(),
        };
        let facts = (controls.iter().map(|it| fact("control", &it.claim, it.at_ms, it.live)))
            .chain(witnesses.iter().map(|it| fact("witness", &it.watched, it.at_ms, it.saw.is_some())))
            .collect();
        let witnessed = witnesses.into_iter().map(|Witness { watched, basis, saw, .. }| Check {
            basis,
            ..Check::new(watched, Ok(saw), control.clone())
        });
        let measured = measures.into_iter().map(|Measure { what, unit, peak, cap, basis }| Check {
            basis,
            ..Check::measured(what, check::Measure { unit, peak, cap }, 0, control.clone())
        });
        let skipped = skipped.map(|reason| Skip { kind: SkipKind::Unstated, reason });
        Self {
            skipped,
            attempts,
            facts,
            checks: witnessed.chain(measured).collect(),
            effects,
            doubts,
            ..Self::default()
        }
    }
}
