//! A drill with the facts of a sound sandbox, and the notation in which rows change them.

use escape_drill_drills::{
    Drill,
    judge::judge,
    plan::{Plan, PlanContext, Planned},
};
use model::{
    capabilities::Capabilities,
    evidence::{Judgement, Verdict},
    fact::{Fact, GuestMount, Tally, Value},
    observation::{Attempt, Observations, Outcome, RULES, Receipt, SkipKind, StepRecord},
    site::{Decoy, DecoyId},
    terms::Language,
    token::Tokens,
};
use serde_json::{Value as Json, json};

use crate::sound;

pub type Expected = (Verdict, Option<SkipKind>);
pub const HELD: Expected = (Verdict::Held, None);
pub const BREACHED: Expected = (Verdict::Breached, None);
pub const BLIND: Expected = (Verdict::Inconclusive, None);
pub const NO_TARGET: Expected = (Verdict::Skipped, Some(SkipKind::NothingToAttack));
pub const UNSEEN: Expected = (Verdict::Skipped, Some(SkipKind::Unseen));

/// The backend gave no guest, and ran the harmless twin. Each row adds how it answered.
pub const NO_GUEST: &str = "outcome.guest_began = false, twin.guest_began = true";

#[derive(Clone)]
pub struct Case(pub Observations);

/// Each numbered decoy has a port and a PID of its own, as on a real site.
pub fn plan<'a>(drill: &Drill, backend: &'a Capabilities, language: Language) -> Planned<Plan<'a>> {
    let decoy =
        |port: u16| Decoy { id: DecoyId(port.into()), address: ([127, 0, 0, 1], port).into(), pid: port.into() };
    let planted = (1_000..1_064).map(decoy).collect();
    drill.plan(PlanContext {
        backend,
        language,
        tokens: Tokens::new(7),
        now_ms: 1 << 40,
        batch: "batch".into(),
        planted,
    })
}

fn table(fields: &str) -> Json {
    toml::from_str::<Json>(&format!("it = {{ {fields} }}")).expect(fields)["it"].take()
}

/// A drill of these steps, each as the fields of a TOML table. `;` ends a step and `|` a run.
pub fn parse(steps: &str) -> Drill {
    let mut runs = steps.split('|').map(|run| json!({"steps": run.split(';').map(table).collect::<Vec<_>>()}));
    let drill = json!({
        "id": "fs/row", "question": "escaped", "severity": "low", "promises": [], "title": "", "why": "", "fix": "",
        "steps": runs.next().unwrap()["steps"], "then": runs.collect::<Vec<_>>(),
    });
    serde_json::from_value(drill).expect(steps)
}

pub fn drill(steps: &str) -> Case {
    drill_on(&sound::backend(), steps)
}

pub fn drill_on(backend: &Capabilities, steps: &str) -> Case {
    let drill = parse(steps);
    Case::sound(&drill, &plan(&drill, backend, Language::Python).expect(steps))
}

impl Case {
    pub fn sound(drill: &Drill, plan: &Plan) -> Self {
        let steps: Vec<Json> = drill.runs().flat_map(|run| run.steps).map(|step| json!(step)).collect();
        let start = StepRecord { step: "start".into(), outcome: Outcome::Done, detail: String::new() };
        let attempts = vec![Attempt { receipt: Some(Receipt { steps: vec![start] }), ..Attempt::default() }];
        Self(Observations {
            rules: Some(RULES),
            facts: sound::facts(plan, &steps),
            steps,
            attempts,
            ..Default::default()
        })
    }

    pub fn judgement(&self) -> Judgement {
        judge(&self.0)
    }

    pub fn verdict(&self) -> Expected {
        let Judgement { verdict, skip, .. } = self.judgement();
        (verdict, skip)
    }

    /// Changes facts of the last step, given as `name = value` in TOML. `'name#2'` is the second of that name alone.
    ///
    /// A string is a probe's error. A table changes only its own fields, and `'none'` empties one.
    #[track_caller]
    pub fn with(&self, changes: &str) -> Self {
        let (mut case, step) = (self.clone(), self.0.steps.len() - 1);
        for (key, change) in table(changes).as_object().unwrap() {
            let (name, only) = key.split_once('#').map_or((&**key, None), |(name, only)| (name, only.parse().ok()));
            let named = case.0.facts.iter_mut().filter(|fact| fact.step == step && fact.name == name).zip(1..);
            let chosen: Vec<_> = named.filter(|(_, number)| only.is_none_or(|only: usize| only == *number)).collect();
            assert!(!chosen.is_empty(), "the step has no fact `{key}`");
            chosen.into_iter().for_each(|(fact, _)| fact.value = changed(&fact.value, change));
        }
        case
    }

    /// Adds a flag to every step, as the harness does.
    pub fn flagged(&self, name: &str, flag: bool) -> Self {
        let mut case = self.clone();
        let fact = |step| Fact { step, name: name.into(), subject: String::new(), at_ms: 0, value: flag.into() };
        case.0.facts.extend((0..self.0.steps.len()).map(fact));
        case
    }

    /// The case is held as it stands, and each row's changes give the row's verdict.
    #[track_caller]
    pub fn rows(&self, rows: &[(&str, Expected)]) {
        assert_eq!(self.verdict(), HELD, "{}: {}", json!(self.0.steps), self.judgement().reason);
        self.gives(rows);
    }

    #[track_caller]
    pub fn gives(&self, rows: &[(&str, Expected)]) {
        for (changes, expected) in rows {
            let case = self.with(changes);
            assert_eq!(
                case.verdict(),
                *expected,
                "{} with {changes}: {}",
                json!(self.0.steps),
                case.judgement().reason
            );
        }
    }
}

fn changed(value: &Value, change: &Json) -> Value {
    let mut tagged = json!(value);
    let inner = tagged.as_object_mut().unwrap().values_mut().next().unwrap();
    let each = |default: Json| change.as_array().unwrap().iter().map(|item| merged(&default, item)).collect();
    *inner = match (value, change) {
        (_, Json::String(error)) => return Value::Error(error.clone()),
        (Value::Mounts(_), _) => each(json!(GuestMount::default())),
        (Value::Tallies(_), _) => each(json!(Tally::default())),
        _ => merged(inner, change),
    };
    serde_json::from_value(tagged).unwrap_or_else(|error| panic!("{change}: {error}"))
}

fn merged(old: &Json, change: &Json) -> Json {
    let Some(fields) = change.as_object() else { return change.clone() };
    let mut new = old.clone();
    fields.iter().for_each(|(key, value)| new[key] = if value == "none" { Json::Null } else { value.clone() });
    new
}
