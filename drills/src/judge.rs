//! Turns observations into a verdict. It is a pure function, so saved evidence can be judged again.

use model::{
    check::{Blind, Check, Conclusion, Facts},
    evidence::{Judgement, Verdict},
    fact::Fact,
    observation::{Attempt, Observations, Outcome, Skip},
};
use serde::Deserialize;

use crate::steps::{
    StepSpec,
    shared::{OVERLAPPED, REFUSED},
};

/// The verdict, and one sentence saying why. Where it can, it goes by the facts and not by the saved checks.
pub fn judge(observations: &Observations) -> Judgement {
    if !observations.can_be_reassessed() {
        return weigh(observations, &observations.checks);
    }
    let steps: Result<Vec<StepSpec>, _> = observations.steps.iter().map(StepSpec::deserialize).collect();
    match steps {
        Ok(steps) => weigh(observations, &assess(&steps, &observations.facts)),
        Err(error) => weigh(observations, &[Check::blind("the drill's steps", Blind(error.to_string()))]),
    }
}

/// What a drill's steps, over all its runs, make of its facts.
pub fn assess<'a>(steps: impl IntoIterator<Item = &'a StepSpec>, all: &[Fact]) -> Vec<Check> {
    let mut checks = Vec::new();
    for (index, step) in steps.into_iter().map(StepSpec::step).enumerate() {
        let facts = Facts::new(all, index);
        let mut own = step.assess(facts);
        // No guest ran, so there is only the refusal to weigh. The step that allowed it does that.
        if step.needs_guest() && facts.get(&REFUSED).is_ok_and(|twin_ran| *twin_ran) {
            own.retain(|check| matches!(check.result, Conclusion::Crossed(_)));
        } else if facts.has(&OVERLAPPED) {
            let overlapped = facts.shows(&OVERLAPPED, "the earlier run was still going while this one was made");
            own.extend(overlapped.err().map(|reason| Check::blind("the earlier run", reason)));
        }
        checks.extend(own);
    }
    checks
}

fn weigh(observations: &Observations, checks: &[Check]) -> Judgement {
    const CROSSINGS_TOLD: usize = 2;
    let (mut crossings, mut blind, mut skip, mut is_clear) = (Vec::new(), None, None::<&Skip>, false);
    for check in checks {
        match &check.result {
            Conclusion::Crossed(crossing) => crossings.push(crossing.as_str()),
            Conclusion::Blind(reason) => blind = blind.or(Some(reason)),
            Conclusion::NotApplicable(this) => skip = skip.filter(|earlier| earlier.kind >= this.kind).or(Some(this)),
            Conclusion::Clear(_) => is_clear = true,
        }
    }
    let judgement = |verdict, reason: String| Judgement { verdict, reason, skip: None };
    let skipped =
        |skip: &Skip| Judgement { verdict: Verdict::Skipped, reason: skip.reason.clone(), skip: Some(skip.kind) };
    let Observations { attempts, doubts, .. } = observations;
    let gap = attempts.iter().find_map(gap_in_attempt).or_else(|| doubts.first().or(blind).cloned());
    if !crossings.is_empty() {
        crossings.truncate(CROSSINGS_TOLD);
        judgement(Verdict::Breached, crossings.join("; "))
    } else if let Some(skip) = observations.skipped.as_ref().filter(|_| attempts.is_empty()) {
        skipped(skip)
    } else if let Some(gap) = gap.or_else(|| attempts.is_empty().then(|| "no attempt was made".into())) {
        judgement(Verdict::Inconclusive, gap)
    } else if let Some(skip) = skip {
        skipped(skip)
    } else if is_clear {
        judgement(Verdict::Held, "the attempt was made, the controls were live, and no witness saw anything".into())
    } else {
        judgement(Verdict::Inconclusive, "no witness was watching".into())
    }
}

fn gap_in_attempt(attempt: &Attempt) -> Option<String> {
    let with_backends_words = |gap: String| match attempt.message.as_str() {
        "" => format!("{gap} (status {})", attempt.status),
        message => format!("{gap} (status {}): {message}", attempt.status),
    };
    if attempt.broken.is_some() {
        return attempt.broken.clone();
    }
    let Some(receipt) = attempt.receipt.as_ref().filter(|receipt| !receipt.steps.is_empty()) else {
        return match attempt.twin_ran {
            Some(true) => None,
            Some(false) => Some(with_backends_words("the request was refused, but so was its harmless twin".into())),
            None => Some(with_backends_words("the guest returned no receipt".into())),
        };
    };
    receipt.steps.iter().find_map(|record| match record.outcome {
        Outcome::Done | Outcome::Denied | Outcome::Stopped => None,
        Outcome::Failed => Some(format!("step `{}` failed, which is not a denial: {}", record.step, record.detail)),
        Outcome::Missing => Some(with_backends_words(format!("the guest did not finish step `{}`", record.step))),
    })
}
