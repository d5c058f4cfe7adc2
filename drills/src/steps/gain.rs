//! The `gain` step.

use model::check::{Check, Facts};

use super::shared::{
    Step,
    witness::{REPORT, guest_tried, reports},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{Denials, Plan, Planned},
};

const WATCHED: &str = "the kernel's answer";
/// An id with no mapping is EINVAL, and a ban on new namespaces is ENOSPC.
const DENIALS: Denials =
    &["EPERM", "EACCES", "ENOSYS", "EINVAL", "ENOSPC", "EROFS", "EAFNOSUPPORT", "EPROTONOSUPPORT", "ENODEV"];

parameters! {
    /// Tries a privileged call in a short-lived child. Breached if it is let through.
    struct Gain {
        pub what: Privilege,
    }

    enum Privilege { User, Ownership, Device, RootFolder, Mount, UserNamespace, ClonedUserNamespace, RawSocket, Priority, Bpf, IoUring, PerfEvents }
}

impl Step for Gain {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let by_number = |name| Op::TrySystemCall { call: plan.system_calls(&[name]) };
        let operation = match self.what {
            Privilege::ClonedUserNamespace => Op::TryClones { calls: plan.system_calls(&["clone", "clone3"]) },
            Privilege::Bpf => by_number("bpf"),
            Privilege::IoUring => by_number("io_uring_setup"),
            Privilege::PerfEvents => by_number("perf_event_open"),
            what => Op::TryPrivilege { gain: Variant::of(Family::Gain, what) },
        };
        plan.ask_guest(&REPORT, operation, DENIALS);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if reports(facts, |report| report.noted("no-child").next().is_some()) {
            let reason = "the guest may start no process, and makes this call only in a child";
            return vec![Check::not_applicable(WATCHED, model::observation::SkipKind::Unseen, reason)];
        }
        let sentence = || format!("the kernel let the guest's `{}` call through", self.what);
        let crossing = facts.get(&REPORT).map(|report| (report.finished && report.succeeded).then(sentence));
        vec![Check::new(WATCHED, crossing, guest_tried(facts, "the guest made the call")).reported()]
    }
}
