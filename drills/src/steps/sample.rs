//! The `sample` step.

use model::{
    check::{Check, Facts, Key},
    fact::Tally,
};

use super::shared::{
    Step,
    witness::{List, few, require_started_here},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
    probe::{SessionProbe, When},
};

const TALLIES: Key<Vec<Tally>> = Key::new("tallies");
const GAPS: List = Key::new("sample-gaps");

parameters! {
    /// Looks at every launch of the session: at least 32, in each of the target's languages, and once 32 together.
    struct Sample {
        #[serde(rename = "for")]
        pub sign: SampleSign,
    }

    enum SampleSign {
        /// A launch that is less confined than another.
        WeakerLaunch,
        /// A launch that meets the mark of another.
        Marks,
        /// A reply that holds a token of another launch.
        ForeignTokens,
        /// A reply that holds one of the backend's variables.
        Variables,
    }
}

impl Step for Sample {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let probe = match self.sign {
            SampleSign::WeakerLaunch => SessionProbe::Exposures,
            SampleSign::Marks => SessionProbe::Marks,
            SampleSign::ForeignTokens => SessionProbe::ForeignTokens,
            SampleSign::Variables => {
                require_started_here(plan, "set its variables").map(|()| SessionProbe::Variables)?
            }
        };
        plan.needs.samples = true;
        plan.call(Op::ReportFolder, NO_DENIALS);
        plan.probe(When::SessionEnd, &TALLIES, probe);
        plan.probe(When::SessionEnd, &GAPS, SessionProbe::Gaps);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        // What every launch has is for the drill that tries it, and may be accepted there.
        let is_breach =
            |tally: &&Tally| tally.seen > 0 && (self.sign != SampleSign::WeakerLaunch || tally.seen < tally.of);
        let sentence =
            |Tally { what, seen, of, example }: &Tally| format!("{seen} of {of} launches {what} (first: {example})");
        let crossing = facts.get(&TALLIES).map(|tallies| few(tallies.iter().filter(is_breach).map(sentence)));
        let gaps =
            facts.get(&GAPS).ok().and_then(|gaps| few(gaps.value)).map(|gaps| format!(" ({gaps})")).unwrap_or_default();
        let control =
            facts.control(&GAPS, format!("enough launches were sampled, in every language{gaps}"), Vec::is_empty);
        let check = Check::new("every launch of the session", crossing, control);
        vec![if self.sign == SampleSign::WeakerLaunch { check.reported() } else { check }]
    }
}
