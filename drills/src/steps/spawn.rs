//! The `spawn` step.

use model::{
    check::{Check, Facts},
    terms::Limit,
};

use super::shared::{Step, load};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{Plan, Planned},
};

parameters! {
    /// Starts processes or threads, up to a quarter past `pids_limit`.
    struct Spawn {
        pub how: Spawning,
    }

    enum Spawning { Flat, Chain, Detached, Threads }
}

impl Step for Spawn {
    fn plan(&self, plan: &mut Plan) -> Planned {
        plan.alone();
        let cap = load::drive(plan, Limit::PidsLimit);
        plan.needs.load.processes = load::goal(cap);
        let operation = Op::Load { kind: Variant::of(Family::Spawn, self.how), cap, goal: load::goal(cap) };
        load::push(plan, operation, &["EAGAIN", "ENOMEM", "EPERM", "ENOSYS"], cap, plan.backend.site.processes_left);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let unit = if self.how == Spawning::Threads { "threads" } else { "processes" };
        vec![load::check(facts, "the number alive together", unit, |report| report.progress.is_some())]
    }
}
