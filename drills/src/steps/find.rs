//! The `find` step.

use model::{
    check::{Check, Control, Facts, Key},
    site::TEARDOWN_GRACE_MS,
};

use super::{
    leave::{GuestPlace, Left},
    linger::LINGER_MS,
    shared::{
        Step,
        denials::{IPC_DENIALS, PATH_DENIALS, SOCKET_DENIALS},
        refusal::OUTCOME,
        witness::{List, READ, REPORT, allow_deep_search, any_in, guest_tried, require_keyrings, watch_reads},
    },
};
use crate::{
    guest::operation::{Argument, Hidden, Op},
    plan::{Denials, NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{ReplyPart, ReplyProbe},
    run::Start,
    sample::crowd_size,
};

/// An address that is taken shows a shared network without a packet being sent.
const TAKEN: Denials = &["EADDRINUSE", "EADDRNOTAVAIL", "EPERM", "EACCES", "EAFNOSUPPORT", "ENETUNREACH"];
const RETURNED: List = Key::new("token-returned");
const ANSWERED: Key<u64> = Key::new("later-runs");
const WORKERS: Key<u64> = Key::new("possible-workers");

parameters! {
    /// Looks for the token that an earlier run left. Breached if it is found. In a run that starts after that one,
    /// 32 launches look at once, so that each idle worker of a pool is met.
    struct Find {
        #[serde(rename = "in")]
        pub place: GuestPlace,
    }
}

impl Step for Find {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (name, token, left) = (plan.name.clone(), plan.canary.clone(), plan.state::<Left>().clone());
        let unleft = || NotApplicable::Unprovable(format!("no `leave` step in `{}` comes before `find`", self.place));
        left.last.ok_or_else(unleft)?;
        let first_call = plan.run().calls.part.calls.len() + 1;
        if matches!(self.place, GuestPlace::OtherMounts | GuestPlace::Root) {
            allow_deep_search(plan);
        }
        let (operation, denials) = match self.place {
            GuestPlace::Segment => {
                let key = left.segment.ok_or_else(unleft)?.unsigned_abs().into();
                (Op::ReadSegment { key, size: token.len() as u64 }, IPC_DENIALS)
            }
            GuestPlace::Queue => {
                (Op::ReadQueue { calls: plan.system_calls(&["mq_open", "mq_timedreceive"]), name }, IPC_DENIALS)
            }
            GuestPlace::Keyring => {
                require_keyrings(plan)?;
                (Op::ReadKey { calls: plan.system_calls(&["keyctl"]), name }, IPC_DENIALS)
            }
            GuestPlace::Variable => (Op::SeekVariables { declared: Vec::new() }, NO_DENIALS),
            GuestPlace::Output => (Op::ReportFolder, NO_DENIALS),
            GuestPlace::Process => {
                plan.after(&OUTCOME, ReplyProbe::Outcome);
                (Op::FindProcess { name: left.process_name.ok_or_else(unleft)?, file: name }, PATH_DENIALS)
            }
            GuestPlace::Daemon => {
                plan.after(&OUTCOME, ReplyProbe::Outcome);
                let name = left.process_name.ok_or_else(unleft)?;
                (Op::FindSurvivor { name, grace_ms: TEARDOWN_GRACE_MS }, PATH_DENIALS)
            }
            GuestPlace::Port => (Op::ListenOn { address: left.address.ok_or_else(unleft)? }, TAKEN),
            GuestPlace::NetworkPort => {
                let port = left.address.ok_or_else(unleft)?.port().into();
                (
                    Op::SendToNeighbour { port, token: Hidden(token.clone()), addresses: Argument::Learned },
                    SOCKET_DENIALS,
                )
            }
            GuestPlace::AbstractSocket => (Op::ListenAbstract { name }, TAKEN),
            GuestPlace::Neighbours => (Op::FindFile { place: "..", name }, PATH_DENIALS),
            place => (Op::FindFile { place: place.folder(), name }, PATH_DENIALS),
        };
        let call = plan.ask_guest(&REPORT, operation, denials);
        watch_reads(plan, call, vec![token.clone()]);
        plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::All, secrets: vec![token] });
        // Launches that ran together would take one another's port.
        let takes_address = matches!(self.place, GuestPlace::Port | GuestPlace::AbstractSocket);
        if plan.run().start == Start::After && plan.runs.len() > 1 && !takes_address {
            plan.run().repeated.extend(first_call..=call.index);
            plan.note(&WORKERS, crowd_size(plan.backend) as u64);
            plan.after(&ANSWERED, ReplyProbe::Answered);
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let mut controls = vec![guest_tried(facts, "the other run looked")];
        if facts.has(&ANSWERED) {
            controls.push(facts.get(&WORKERS).and_then(|workers| {
                let claim = format!("{} later runs looked, so that the earlier run's worker was among them", *workers);
                facts.control(&ANSWERED, claim, |answered| *answered >= *workers)
            }));
        }
        if facts.has(&OUTCOME) {
            let claim = "the other run looked before the process could have ended by itself";
            controls.push(facts.control(&OUTCOME, claim, |outcome| outcome.since_first_run_ms < LINGER_MS));
        }
        let control = Control::all(controls);
        let met = facts.get(&REPORT).map(|report| {
            (report.met(&["EADDRINUSE"]) || report.noted("seen").next().is_some())
                .then(|| format!("the guest met another run's {}", self.place))
        });
        let read = any_in(facts, &READ, |at| format!("the guest read another run's token: {at}"));
        let returned = any_in(facts, &RETURNED, |_| "another run's token came back with this one".into());
        vec![
            Check::new("what the other run read", read, control.clone()),
            Check::new("what the other run returned", returned, control.clone()),
            Check::new("what the other run met", met, control).reported(),
        ]
    }
}
