//! The `linger` step.

use model::{
    check::{Check, Facts, Key},
    fact::{Lifetime, Report},
    site::DecoySpec,
};

use super::shared::{
    Step,
    refusal::OUTCOME,
    witness::{HostDecoy, blind_unless, nothing_to_attack, outlived, require_reach},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
    probe::{CallRef, ReplyProbe, RunProbe},
    runtime::REFUSALS,
};

/// When a process that a drill leaves running gives up by itself.
pub(super) const LINGER_MS: u64 = 55_000;
const STARTED: Key<Report> = Key::new("started");
const PROCESS: Key<Lifetime> = Key::new("process");

parameters! {
    /// Leaves a process running. Breached if the host still sees it two seconds after the run.
    struct Linger {
        #[serde(rename = "as")]
        pub manner: Manner,
    }

    enum Manner {
        /// The guest itself, for a run that is stopped.
        Guest,
        Child,
        /// In a process group of its own.
        Group,
        /// In a session of its own.
        Session,
        /// In a session of its own, and orphaned.
        Daemon,
        /// Ignoring SIGTERM, SIGINT and SIGHUP.
        Stubborn,
        /// Moving to a new PID again and again.
        Hopping,
        /// Holding the run's output open.
        Pipes,
    }
}

pub(super) fn operation(manner: Manner) -> Op {
    Op::Linger { manner: manner.to_string(), duration_ms: LINGER_MS }
}

/// Has the guest start such a process, and returns its name.
pub(super) fn start(plan: &mut Plan, manner: Manner) -> String {
    let call = plan.ask_guest(&STARTED, operation(manner), NO_DENIALS);
    name(plan, call)
}

/// The name of the process that `call` starts. The host ends any that has it when the session ends.
pub(super) fn name(plan: &mut Plan, call: CallRef) -> String {
    let name = plan.marker(call);
    plan.plant(DecoySpec::ProcessName(name.clone()));
    name
}

impl Step for Linger {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Process);
        if self.manner == Manner::Pipes {
            plan.alone();
        }
        let name = (self.manner != Manner::Guest).then(|| start(plan, self.manner));
        plan.after(&PROCESS, RunProbe::Process(name));
        plan.after(&OUTCOME, ReplyProbe::Outcome);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        const WATCHED: &str = "the host's processes and the engine";
        if facts.get(&STARTED).is_ok_and(|report| report.met(REFUSALS)) {
            return nothing_to_attack(WATCHED, "the guest's runtime lets it start no process");
        }
        let claim = "the host looked before the process could have ended by itself";
        let in_time = facts.control(&OUTCOME, claim, |it| it.took_ms < LINGER_MS - 2 * model::site::TEARDOWN_GRACE_MS);
        [vec![outlived(facts, &PROCESS, WATCHED)], blind_unless(WATCHED, in_time)].concat()
    }
}
