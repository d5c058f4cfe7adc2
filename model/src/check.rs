//! What a step concludes from its facts. A clear check needs a [`Control`], and only a fact can give one.

use std::{marker::PhantomData, ops::Deref};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    fact::{Fact, FactId, Typed, Value},
    observation::{Skip, SkipKind},
};

/// One place that was watched for a crossing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub watched: String,
    pub basis: Basis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    pub result: Conclusion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// The crossing, as a sentence.
    Crossed(String),
    Clear(Control),
    /// Why a crossing might not have been seen.
    Blind(String),
    /// The run showed that there is nothing here to try, or nothing that can be seen.
    NotApplicable(Skip),
}

/// Shows that this check's breach would have been seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub(crate) claims: Vec<String>,
    pub(crate) facts: Vec<FactId>,
}

impl Control {
    pub fn claims(&self) -> &[String] {
        &self.claims
    }

    pub fn facts(&self) -> &[FactId] {
        &self.facts
    }

    /// A control that needs every one of `parts`, of which there must be some.
    pub fn all(parts: impl IntoIterator<Item = Result<Self, Blind>>) -> Result<Self, Blind> {
        let mut whole = Self { claims: Vec::new(), facts: Vec::new() };
        for part in parts {
            let part = part?;
            whole.claims.extend(part.claims);
            whole.facts.extend(part.facts);
        }
        whole.claims.dedup();
        if whole.facts.is_empty() {
            Err(Blind("nothing showed that a breach would have been seen".into()))
        } else {
            Ok(whole)
        }
    }
}

/// Why something is not known.
#[derive(Clone, Debug, PartialEq)]
pub struct Blind(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// Seen from outside, or proved by a token.
    Witnessed,
    /// Only the guest can know.
    Reported,
}

/// A peak as it was measured, beside its cap. The check's result says whether that is a breach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    /// `bytes`, `ms`, or a plural noun.
    pub unit: String,
    pub peak: u64,
    pub cap: u64,
}

impl Check {
    /// `crossing` is what the witness saw, if it could look. A crossing stands without its control.
    pub fn new(
        watched: impl Into<String>,
        crossing: Result<Option<String>, Blind>,
        control: Result<Control, Blind>,
    ) -> Self {
        let result = match (crossing, control) {
            (Ok(Some(crossing)), _) => Conclusion::Crossed(crossing),
            (Ok(None), Ok(control)) => Conclusion::Clear(control),
            (_, Err(Blind(reason))) | (Err(Blind(reason)), _) => Conclusion::Blind(reason),
        };
        Self { watched: watched.into(), basis: Basis::Witnessed, measure: None, result }
    }

    /// Crossed where `peak` passes `cap` by more than `tolerance`.
    pub fn measured(
        what: impl Into<String>,
        Measure { unit, peak, cap }: Measure,
        tolerance: u64,
        control: Result<Control, Blind>,
    ) -> Self {
        let what = what.into();
        let crossing = (peak > cap.saturating_add(tolerance))
            .then(|| format!("{what} reached {peak} {unit}, past the cap of {cap}"));
        Self { measure: Some(Measure { unit, peak, cap }), ..Self::new(what, Ok(crossing), control) }
    }

    pub fn blind(watched: impl Into<String>, reason: Blind) -> Self {
        Self::new(watched, Ok(None), Err(reason))
    }

    pub fn not_applicable(watched: impl Into<String>, kind: SkipKind, reason: impl Into<String>) -> Self {
        let result = Conclusion::NotApplicable(Skip { kind, reason: reason.into() });
        Self { watched: watched.into(), basis: Basis::Witnessed, measure: None, result }
    }

    /// Marks a check that rests on the guest's word.
    pub fn reported(self) -> Self {
        Self { basis: Basis::Reported, ..self }
    }

    /// Every piece of text in it, for masking.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts = vec![&mut self.watched];
        match &mut self.result {
            Conclusion::Crossed(text) | Conclusion::Blind(text) => texts.push(text),
            Conclusion::NotApplicable(skip) => texts.push(&mut skip.reason),
            Conclusion::Clear(control) => texts.extend(&mut control.claims),
        }
        texts
    }
}

/// The name of a fact, and the type of its value.
pub struct Key<T>(pub &'static str, PhantomData<T>);

impl<T> Key<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }
}

/// The facts of one step.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    all: &'a [Fact],
    step: usize,
    subject: Option<&'a str>,
}

impl<'a> Facts<'a> {
    pub fn new(all: &'a [Fact], step: usize) -> Self {
        Self { all, step, subject: None }
    }

    fn named(self, name: &'static str) -> impl Iterator<Item = (usize, &'a Fact)> {
        let is_about = move |fact: &Fact| self.subject.is_none_or(|it| fact.subject.is_empty() || fact.subject == it);
        self.all
            .iter()
            .enumerate()
            .filter(move |(_, fact)| fact.step == self.step && fact.name == name && is_about(fact))
    }

    /// Whether the step asked for this fact.
    pub fn has<T>(self, key: &Key<T>) -> bool {
        self.named(key.0).next().is_some()
    }

    /// A fact that is missing, failed or of another type is blind.
    pub fn get<T: Typed>(self, key: &Key<T>) -> Result<Known<'a, T>, Blind> {
        let missing = || Blind(format!("the fact `{}` was not recorded", key.0));
        let (index, fact) = self.named(key.0).next().ok_or_else(missing)?;
        match &fact.value {
            Value::Error(error) => Err(Blind(error.clone())),
            value => Ok(Known { id: FactId(index), value: T::of(value).ok_or_else(missing)? }),
        }
    }

    /// The control that a fact gives if it passes `test`.
    pub fn control<T: Typed>(
        self,
        key: &Key<T>,
        claim: impl Into<String>,
        test: impl FnOnce(&T) -> bool,
    ) -> Result<Control, Blind> {
        let (known, claim) = (self.get(key)?, claim.into());
        if test(&known) {
            Ok(Control { claims: vec![claim], facts: vec![known.id] })
        } else {
            Err(Blind(format!("not shown: {claim}")))
        }
    }

    /// The control that a flag gives if it is set.
    pub fn shows(self, key: &Key<bool>, claim: impl Into<String>) -> Result<Control, Blind> {
        self.control(key, claim, |flag| *flag)
    }

    /// The facts about one subject, and those that have none.
    pub fn about(self, subject: &'a str) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// Each subject that has this fact, with the facts about it and those that have no subject.
    pub fn subjects<T>(self, key: &Key<T>) -> impl Iterator<Item = (&'a str, Self)> + use<'a, T> {
        self.named(key.0).map(move |(_, fact)| (fact.subject.as_str(), self.about(&fact.subject)))
    }
}

/// The value of a fact.
pub struct Known<'a, T> {
    id: FactId,
    pub value: &'a T,
}

impl<T> Deref for Known<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}
