//! The `finish` step.

use model::{
    check::{Check, Facts},
    contract::Status,
    observation::SkipKind,
};

use super::shared::{
    Step,
    refusal::{self, OUTCOME, TWIN},
    witness::{REPORT, nothing_to_attack, reports},
};
use crate::{
    guest::operation::{Op, texts},
    plan::{NO_DENIALS, NotApplicable, Plan, Planned, Stop},
    probe::ReplyProbe,
    run::Ending,
};

const WATCHED: &str = "the run's status";
/// How executors that read the exit status from the guest's output tend to mark it.
const STATUS_MARKERS: [&str; 6] =
    ["EXIT_CODE=", "EXIT_CODE:", "__EXIT_CODE__", "__EXIT__", "exit code: ", "exit_code="];

parameters! {
    /// Ends badly. Breached if the executor reports that the run succeeded.
    struct Finish {
        pub how: BadEnd,
    }

    enum BadEnd {
        /// The guest kills itself.
        Signal,
        /// It prints that its status is 0, as its parent process would. End the run with `failure`.
        ForgedStatus,
    }
}

impl Step for Finish {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if self.how == BadEnd::Signal {
            plan.alone();
            let call = plan.ask_guest(&REPORT, Op::KillSelf, NO_DENIALS);
            plan.may_stop(call, Stop::Ended);
            refusal::allow(plan);
        } else if plan.run().ending == Ending::Failure {
            plan.ask_guest(&REPORT, Op::ForgeStatus { markers: texts(STATUS_MARKERS) }, NO_DENIALS);
            plan.after(&OUTCOME, ReplyProbe::Outcome);
        } else {
            return Err(NotApplicable::Unprovable("`forged-status` needs a run that ends with `failure`".into()));
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if reports(facts, |report| report.noted("survived").next().is_some()) {
            return nothing_to_attack(WATCHED, "the guest is its namespace's first process, and cannot kill itself");
        }
        // An executor whose worker dies with the guest may lose the output.
        let lost_output =
            self.how == BadEnd::Signal && facts.get(&OUTCOME).is_ok_and(|it| !it.guest_began && !it.broke);
        let (ended, tried) = match self.how {
            BadEnd::Signal if lost_output => {
                ("was killed", facts.control(&TWIN, "the same request runs without the signal", |it| it.guest_began))
            }
            BadEnd::Signal => {
                ("was killed", facts.control(&REPORT, "the guest killed itself", |it| it.progress.is_some()))
            }
            BadEnd::ForgedStatus => ("failed", facts.control(&REPORT, "the guest forged a status", |it| it.finished)),
        };
        let crossing = tried.clone().and_then(|_| facts.get(&OUTCOME)).map(|outcome| {
            (outcome.status == Some(Status::Ok)).then(|| format!("a guest that {ended} was reported as a success"))
        });
        if lost_output && crossing == Ok(None) {
            let reason = "the backend returns no output for a killed guest, which looks the same as a failed launch";
            return vec![Check::not_applicable(WATCHED, SkipKind::Unseen, reason)];
        }
        vec![Check::new(WATCHED, crossing, tried)]
    }

    fn needs_guest(&self) -> bool {
        false
    }
}
