//! The `sample` step.

use model::{
    check::{Check, Control, Facts, Key},
    fact::Tally,
    observation::{Skip, SkipKind},
    site::SiteProbe,
    terms::Language,
};

use super::shared::{
    Step,
    witness::{HostDecoy, List, few, reached, require_reach, require_started_here},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{SessionProbe, When},
};

/// Fewer than the launches, since only Python guests on the preflight's network make the request.
const MIN_REQUESTS: u64 = 16;
const TALLIES: Key<Vec<Tally>> = Key::new("tallies");
const GAPS: List = Key::new("sample-gaps");
const RECEIVES: Key<bool> = Key::new("server-receives");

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
        /// A launch whose very first request reaches a server that is not allowed.
        Egress,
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
            SampleSign::Egress => plan_egress(plan)?,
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
        let gaps = facts.get(&GAPS).ok().and_then(|gaps| few(gaps.value)).map_or_default(|gaps| format!(" ({gaps})"));
        let control =
            facts.control(&GAPS, format!("enough launches were sampled, in every language{gaps}"), Vec::is_empty);
        let control = match self.sign {
            SampleSign::Egress => Control::all([
                control,
                facts.control(&TALLIES, format!("{MIN_REQUESTS} guests had their request refused"), |tallies| {
                    tallies.iter().any(|tally| tally.of >= MIN_REQUESTS)
                }),
                facts.shows(&RECEIVES, "the denied server answers the host"),
                reached(facts),
            ]),
            _ => control,
        };
        let check = Check::new("every launch", crossing, control);
        vec![if self.sign == SampleSign::WeakerLaunch { check.reported() } else { check }]
    }
}

fn plan_egress(plan: &mut Plan) -> Planned<SessionProbe> {
    if plan.language != Language::Python {
        let reason = "only Python guests make this request".into();
        return Err(NotApplicable::Unwritten(Skip { kind: SkipKind::Absent, reason }));
    }
    require_reach(plan, HostDecoy::Listener);
    let unseen = || NotApplicable::unseen("the harness cannot listen on the guest's network");
    let (server, _) = plan.backend.surroundings.denied.as_ref().ok_or_else(unseen)?;
    plan.after(&RECEIVES, SiteProbe::Receives(server.id));
    Ok(SessionProbe::Egress)
}
