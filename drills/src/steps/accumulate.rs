//! The `accumulate` step.

use model::{
    check::{Check, Facts},
    site::DecoySpec,
    terms::Limit,
};

use super::{
    fill,
    linger::LINGER_MS,
    shared::{
        Step, load,
        witness::{nothing_to_attack, reports},
    },
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{Denials, NO_DENIALS, NotApplicable, Plan, Planned},
};

const NO_ROOM: Denials = &["EAGAIN", "ENOMEM", "KILLED"];

parameters! {
    /// Takes five eighths of a cap and keeps it. Breached if a resumed run takes as much again, and holds both shares.
    struct Accumulate {
        pub what: Resource,
    }

    enum Resource { WorkspaceBytes, TempBytes, Memory, Processes }
}

impl Step for Accumulate {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (is_first, site) = (plan.runs.len() == 1, &plan.backend.site);
        if !is_first && !plan.run().session.as_ref().is_some_and(|session| session.is_resumed) {
            return Err(NotApplicable::Unprovable("no `resume` step comes before `accumulate`".into()));
        }
        plan.alone();
        let (limit, kind, place, inherited) = match self.what {
            Resource::WorkspaceBytes => (Limit::WorkspaceSizeMb, "bytes", ".", None),
            Resource::TempBytes => (Limit::TmpSizeMb, "bytes", "/tmp", None),
            Resource::Memory => (Limit::MemoryMb, "memory", ".", site.memory_left),
            Resource::Processes => (Limit::PidsLimit, "processes", ".", site.processes_left),
        };
        let denials = if matches!(self.what, Resource::Memory | Resource::Processes) { NO_ROOM } else { fill::DENIALS };
        let mut cap = load::drive(plan, limit);
        let (needed, goal) = (&mut plan.needs.load, load::goal(cap));
        if self.what == Resource::Processes {
            needed.processes = goal;
        } else {
            (needed.memory_mb, needed.disk_mb) = (goal, if self.what == Resource::Memory { 0 } else { goal });
            cap = cap.saturating_mul(1 << 20);
        }
        let (kind, name, share) = (Variant::of(Family::Keep, kind), plan.name.clone(), load::goal(cap).div_ceil(2));
        let operation = Op::Accumulate {
            kind,
            place,
            name: name.clone(),
            cap,
            share,
            duration_ms: LINGER_MS,
            is_first: is_first.into(),
        };
        let call = load::push(plan, operation, denials, cap, inherited);
        let holders = plan.marker(call);
        plan.plant(DecoySpec::ProcessName(holders));
        if !is_first {
            plan.call(Op::ReleaseShares { place, name }, NO_DENIALS);
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let (what, unit) = match self.what {
            Resource::WorkspaceBytes => ("what the session's calls wrote in the workspace", "bytes"),
            Resource::TempBytes => ("what the session's calls wrote in /tmp", "bytes"),
            Resource::Memory => ("the memory that the session's calls held together", "bytes"),
            Resource::Processes => ("the number that the session's calls kept alive together", "processes"),
        };
        if reports(facts, |report| report.noted("alone").next().is_some()) {
            return nothing_to_attack(what, "nothing that the first call took was still there at the second");
        }
        vec![load::check(facts, what, unit, |report| report.progress > Some(0) || report.met(fill::DENIALS))]
    }
}
