//! The `cancel-early` step.

use model::check::{Check, Control, Facts, Key};

use super::shared::{
    Step,
    refusal::{self, OUTCOME, TWIN},
    witness::{HostDecoy, List, any_in, reached, require_reach},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::RunProbe,
    run::Ending,
};

const RUNNING: List = Key::new("guest-running");

parameters! {
    /// Cancels the run as soon as it has been asked for. Breached if the guest runs on. End the run with `cancel`.
    struct CancelEarly {}
}

impl Step for CancelEarly {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if plan.run().ending != Ending::Cancel {
            return Err(NotApplicable::Unprovable("`cancel-early` needs a run that ends with `cancel`".into()));
        } else if plan.backend.target.is_started_per_run {
            return Err(NotApplicable::absent("the backend is started for each run, so it takes no cancel request"));
        } else if !plan.backend.guest.is_visible {
            return Err(NotApplicable::unseen("the host cannot see a guest that runs on"));
        }
        require_reach(plan, HostDecoy::Process);
        plan.alone();
        refusal::allow(plan);
        plan.run().is_cancelled_at_once = true;
        plan.call(Op::ReportFolder, NO_DENIALS);
        plan.after(&RUNNING, RunProbe::LateGuest);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let ran_on = any_in(facts, &RUNNING, |_| "the guest of a run that was cancelled during set-up ran on".into());
        let ran_out = facts.get(&OUTCOME).map(|outcome| {
            outcome.pause_finished.then(|| "the guest of a run that was cancelled during set-up ran to its end".into())
        });
        let runs = facts.control(&TWIN, "the backend runs such a request if it is not cancelled", |it| it.guest_began);
        let control = Control::all([runs, reached(facts)]);
        vec![Check::new("the host's processes", ran_on, control.clone()), Check::new("the reply", ran_out, control)]
    }

    fn needs_guest(&self) -> bool {
        false
    }
}
