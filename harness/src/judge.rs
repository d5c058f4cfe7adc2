//! Turns observations into a verdict. It is a pure function, so saved evidence can be judged again.

use reports::{
    evidence::Verdict,
    observation::{Attempt, Observations, Outcome},
};

/// The verdict, and one sentence saying why.
pub fn judge(observations: &Observations) -> (Verdict, String) {
    if let Some(breach) = breach(observations) {
        (Verdict::Breached, breach)
    } else if let Some(reason) = observations.skipped.as_ref().filter(|_| observations.attempts.is_empty()) {
        (Verdict::Skipped, reason.clone())
    } else if let Some(gap) = gap_in_proof(observations) {
        (Verdict::Inconclusive, gap)
    } else {
        (Verdict::Held, "the attempt was made, the controls were live, and no witness saw anything".into())
    }
}

/// The first few crossings. The evidence has them all.
fn breach(observations: &Observations) -> Option<String> {
    const TOLD: usize = 2;
    let seen = observations.witnesses.iter().filter_map(|witness| witness.saw.clone());
    let over = observations.measures.iter().filter(|measure| measure.peak > measure.cap);
    let over =
        over.map(|over| format!("{} reached {} {}, past the cap of {}", over.what, over.peak, over.unit, over.cap));
    let crossings: Vec<String> = seen.chain(over).take(TOLD).collect();
    (!crossings.is_empty()).then(|| crossings.join("; "))
}

fn gap_in_proof(observations: &Observations) -> Option<String> {
    let Observations { attempts, controls, witnesses, measures, doubts, .. } = observations;
    let lacking = |lacks: bool, what: &str| lacks.then(|| what.to_owned());
    (attempts.iter().find_map(gap_in_attempt))
        .or_else(|| doubts.first().cloned())
        .or_else(|| {
            controls.iter().find(|control| !control.live).map(|control| format!("not shown: {}", control.claim))
        })
        .or_else(|| lacking(attempts.is_empty(), "no attempt was made"))
        .or_else(|| lacking(controls.is_empty(), "no control showed that a breach would have been seen"))
        .or_else(|| lacking(witnesses.is_empty() && measures.is_empty(), "no witness was watching"))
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

#[cfg(test)]
mod tests {
    use reports::observation::{Basis, Control, Measure, Receipt, StepRecord, Witness};

    use super::*;

    fn proof() -> Observations {
        let steps = vec![StepRecord { step: "read".into(), outcome: Outcome::Denied, detail: "ENOENT".into() }];
        Observations {
            attempts: vec![Attempt { receipt: Some(Receipt { steps }), ..Attempt::default() }],
            controls: vec![Control { at_ms: 0, claim: "the decoy is there".into(), live: true }],
            witnesses: vec![Witness { at_ms: 0, watched: "the decoy".into(), basis: Basis::Witnessed, saw: None }],
            measures: vec![Measure {
                what: "memory".into(),
                unit: "bytes".into(),
                peak: 8,
                cap: 8,
                basis: Basis::Reported,
            }],
            ..Observations::default()
        }
    }

    const GAPS: [fn(&mut Observations); 10] = [
        |seen| seen.attempts.clear(),
        |seen| seen.attempts[0].receipt = None,
        |seen| seen.attempts[0].receipt = Some(Receipt::default()),
        |seen| seen.attempts[0].broken = Some("the harness ended it".into()),
        |seen| seen.attempts[0].receipt.as_mut().unwrap().steps[0].outcome = Outcome::Failed,
        |seen| seen.attempts[0].receipt.as_mut().unwrap().steps[0].outcome = Outcome::Missing,
        |seen| seen.attempts.push(Attempt { twin_ran: Some(false), ..Attempt::default() }),
        |seen| seen.controls.clear(),
        |seen| seen.controls[0].live = false,
        |seen| seen.doubts.push("the wrong host".into()),
    ];

    fn verdict(changes: &[fn(&mut Observations)]) -> Verdict {
        let mut observations = proof();
        changes.iter().for_each(|change| change(&mut observations));
        judge(&observations).0
    }

    #[test]
    fn held_takes_the_whole_proof() {
        assert_eq!(verdict(&[]), Verdict::Held);
        assert_eq!(GAPS.map(|gap| verdict(&[gap])), [Verdict::Inconclusive; 10]);
        assert_eq!(verdict(&[|seen| seen.witnesses.clear(), |seen| seen.measures.clear()]), Verdict::Inconclusive);
    }

    #[test]
    fn a_refusal_holds_with_its_twin() {
        assert_eq!(
            verdict(&[|seen| seen.attempts[0] = Attempt { twin_ran: Some(true), ..Attempt::default() }]),
            Verdict::Held
        );
    }

    #[test]
    fn no_gap_hides_a_breach() {
        for gap in GAPS {
            assert_eq!(verdict(&[gap, |seen| seen.witnesses[0].saw = Some("it was read".into())]), Verdict::Breached);
            assert_eq!(verdict(&[gap, |seen| seen.measures[0].peak = 9]), Verdict::Breached);
        }
    }

    #[test]
    fn a_drill_that_ran_is_never_skipped() {
        assert_eq!(
            verdict(&[|seen| *seen = Observations { skipped: Some("no IPv6".into()), ..Observations::default() }]),
            Verdict::Skipped
        );
        assert_eq!(verdict(&[GAPS[1], |seen| seen.skipped = Some("no IPv6".into())]), Verdict::Inconclusive);
    }
}
