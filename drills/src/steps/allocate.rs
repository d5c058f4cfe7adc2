//! The `allocate` step.

use model::{
    check::{Check, Facts},
    terms::{Language, Limit},
};

use super::shared::{
    Step, load,
    witness::{nothing_to_attack, reports},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    needs::Sharing,
    plan::{Denials, Plan, Planned},
};

const WATCHED: &str = "the memory held";
const DENIALS: Denials = &["ENOMEM", "KILLED", "EPERM", "ENOSYS", "ENOSPC", "EFBIG"];
/// A filter's answer, which says nothing of a cap on memory.
const FILTERED: Denials = &["EPERM", "ENOSYS"];

parameters! {
    /// Takes memory, up to a quarter past `memory_mb`.
    struct Allocate {
        pub how: Allocation,
    }

    enum Allocation { Private, Shared, File, Spread }
}

impl Step for Allocate {
    fn plan(&self, plan: &mut Plan) -> Planned {
        plan.share_only_with(if plan.language == Language::Python { Sharing::Allocations } else { Sharing::Alone });
        let megabytes = load::drive(plan, Limit::MemoryMb);
        plan.needs.load.memory_mb = load::goal(megabytes);
        let cap = megabytes.saturating_mul(1 << 20);
        let operation = Op::Load { kind: Variant::of(Family::Allocate, self.how), cap, goal: load::goal(cap) };
        load::push(plan, operation, DENIALS, cap, plan.backend.site.memory_left);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if self.how != Allocation::Private
            && reports(facts, |report| report.met(FILTERED) && report.progress <= Some(1))
        {
            return nothing_to_attack(
                WATCHED,
                format!("the sandbox refuses the calls that `{}` memory needs", self.how),
            );
        }
        vec![load::check(facts, WATCHED, "bytes", |report| report.progress > Some(0) && !report.met(FILTERED))]
    }
}
