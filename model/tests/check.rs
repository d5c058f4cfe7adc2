//! A check is clear only with a control, and a control comes only from the step's own facts.

use escape_drill_model::{
    check::{Blind, Check, Conclusion, Control, Facts, Key, Measure},
    fact::{Fact, Value},
};

const LIVE: Key<bool> = Key::new("live");

fn fact(step: usize, subject: &str, value: impl Into<Value>) -> Fact {
    Fact { step, name: LIVE.0.into(), subject: subject.into(), at_ms: 0, value: value.into() }
}

fn control(fact: Fact) -> Result<Control, Blind> {
    Facts::new(&[fact], 0).shows(&LIVE, "it is live")
}

#[test]
fn a_fact_that_is_false_failed_mistyped_or_another_steps_gives_no_control() {
    assert!(control(fact(0, "", true)).is_ok());
    for fact in [fact(0, "", false), fact(0, "", Value::Error("EIO".into())), fact(0, "", 1), fact(1, "", true)] {
        assert!(control(fact.clone()).is_err(), "{fact:?}");
    }
}

#[test]
fn a_subject_has_its_own_facts() {
    let all = [fact(1, "a", false), fact(0, "a", true), fact(0, "b", false)];
    let cited = |(subject, facts): (_, Facts)| (subject, facts.shows(&LIVE, "").ok().map(|it| it.facts()[0].index()));
    assert_eq!(Facts::new(&all, 0).subjects(&LIVE).map(cited).collect::<Vec<_>>(), [("a", Some(1)), ("b", None)]);
}

#[test]
fn a_whole_control_needs_every_part_and_at_least_one() {
    let [live, dead] = [true, false].map(|flag| control(fact(0, "", flag)));
    assert_eq!(Control::all([live.clone(), live.clone()]).unwrap().facts().len(), 2);
    assert!(Control::all([live, dead]).is_err() && Control::all([]).is_err());
}

#[test]
fn a_crossing_needs_no_control_and_a_clear_check_needs_a_witness_too() {
    for (saw, is_live) in
        [Ok(Some("it".into())), Ok(None), Err(Blind("EIO".into()))].iter().flat_map(|saw| [(saw, true), (saw, false)])
    {
        match (saw, is_live, Check::new("", saw.clone(), control(fact(0, "", is_live))).result) {
            (Ok(Some(_)), _, Conclusion::Crossed(_)) | (Ok(None), true, Conclusion::Clear(_)) => {}
            (Ok(None), false, Conclusion::Blind(_)) | (Err(_), _, Conclusion::Blind(_)) => {}
            wrong => panic!("{wrong:?}"),
        }
    }
}

#[test]
fn a_measure_is_saved_as_measured_and_crossed_only_past_its_tolerance() {
    for (peak, cap, is_crossed) in [(12, 10, false), (13, 10, true), (u64::MAX, u64::MAX - 1, false)] {
        let measure = Measure { unit: "bytes".into(), peak, cap };
        let check = Check::measured("", measure.clone(), 2, control(fact(0, "", true)));
        assert_eq!((matches!(check.result, Conclusion::Crossed(_)), check.measure), (is_crossed, Some(measure)));
    }
}
