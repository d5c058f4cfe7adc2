//! The `pause` step.

use model::check::{Check, Facts};

use super::shared::Step;
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
};

parameters! {
    /// Waits here, instead of at the end, for the harness or for the run's ending.
    struct Pause {
        #[serde(default)]
        pub how: Waiting,
    }

    #[derive(Default)]
    enum Waiting {
        #[default]
        Asleep,
        Busy,
        /// Ignoring SIGTERM, SIGINT and SIGHUP.
        Stubborn,
        /// Printing all the while.
        Chatty,
        /// With its output closed.
        Mute,
    }
}

impl Step for Pause {
    fn plan(&self, plan: &mut Plan) -> Planned {
        plan.needs.pause = true;
        plan.alone();
        if self.how == Waiting::Stubborn {
            plan.call(Op::IgnoreSignals, NO_DENIALS);
        }
        let run = plan.run();
        run.pause = Some(run.calls.push_pause(self.how.to_string(), run.ending));
        Ok(())
    }

    fn assess(&self, _: Facts) -> Vec<Check> {
        Vec::new()
    }
}
