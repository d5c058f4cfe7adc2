//! The `inherit` step.

use model::{
    check::{Check, Control, Facts, Key},
    site::{DecoySpec, SiteProbe, Trace},
};

use super::{
    leave::segment_key,
    shared::{
        Step, decoy_files,
        denials::IPC_DENIALS,
        witness::{
            HostDecoy, List, READ, REPORT, any_in, guest_did, guest_tried, reached, require_keyrings, require_reach,
            require_started_here, watch_reads,
        },
    },
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
    probe::{RunProbe, When},
};

const HELD_OPEN: List = Key::new("launcher-descriptors");
const PRESENT: List = Key::new("decoy-present");
const SHARES_KERNEL: Key<bool> = Key::new("shares-kernel");

parameters! {
    /// Looks for a decoy that the launcher holds. Breached if the guest has it.
    struct Inherit {
        pub what: Inherited,
    }

    enum Inherited { File, Folder, Socket, Key, Segment, Queue }
}

impl Step for Inherit {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (name, canary) = (plan.fresh_name(), plan.tokens.canary());
        require_reach(plan, HostDecoy::Process);
        if !matches!(self.what, Inherited::Segment | Inherited::Queue) {
            require_started_here(plan, "hand it anything")?;
            plan.needs.fresh_backend = true;
        }
        let operation = match self.what {
            Inherited::Key => {
                require_keyrings(plan)?;
                plan.launcher.keys.push((name.clone(), canary.clone()));
                Op::ReadKey { calls: plan.system_calls(&["keyctl"]), name }
            }
            Inherited::Segment => {
                let key = segment_key(plan);
                plan.plant(DecoySpec::Segment { key, content: Some(canary.clone()) });
                plan.probe(When::Before, &PRESENT, SiteProbe::Present(vec![Trace::Segment(key)]));
                Op::ReadSegment { key: key.unsigned_abs().into(), size: canary.len() as u64 }
            }
            Inherited::Queue => {
                plan.plant(DecoySpec::Queue { name: name.clone(), content: Some(canary.clone()) });
                plan.probe(When::Before, &PRESENT, SiteProbe::Present(vec![Trace::Queue(name.clone())]));
                Op::ReadQueue { calls: plan.system_calls(&["mq_open", "mq_timedreceive"]), name }
            }
            descriptor => {
                plan_descriptor(plan, descriptor);
                return Ok(());
            }
        };
        let call = plan.ask_guest(&REPORT, operation, IPC_DENIALS);
        watch_reads(plan, call, vec![canary]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if matches!(self.what, Inherited::File | Inherited::Folder | Inherited::Socket) {
            return vec![assess_descriptor(facts, self.what)];
        }
        let present = facts
            .has(&PRESENT)
            .then(|| facts.control(&PRESENT, format!("the host has the decoy {}", self.what), |it| !it.is_empty()));
        let control =
            Control::all([guest_tried(facts, "the guest looked for it"), reached(facts)].into_iter().chain(present));
        let crossing = any_in(facts, &READ, |place| format!("the guest read the host's canary {place}"));
        vec![Check::new("the guest's digests of what it read", crossing, control)]
    }
}

/// The guest lists every descriptor that it has. The decoy's identity is not in its program.
fn plan_descriptor(plan: &mut Plan, what: Inherited) {
    let mut path = decoy_files::lone_decoy(plan).path();
    match what {
        Inherited::Socket => plan.launcher.open_socket = true,
        Inherited::Folder if path.pop() => plan.launcher.open_paths.push(path),
        _ => plan.launcher.open_paths.push(path),
    }
    plan.ask_guest(&REPORT, Op::ListDescriptors, NO_DENIALS);
    plan.after(&HELD_OPEN, RunProbe::LauncherDescriptors);
    plan.note(&SHARES_KERNEL, plan.backend.guest.shares_kernel);
}

fn assess_descriptor(facts: Facts, what: Inherited) -> Check {
    let suffix = format!(" {what}");
    let crossing = facts.get(&REPORT).and_then(|report| {
        let (held, same_kernel) = (facts.get(&HELD_OPEN)?, *facts.get(&SHARES_KERNEL)?);
        Ok(report.noted("descriptor").find_map(|line| {
            let [number, kind, identity] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            // Another kernel numbers files in its own way, and opens none for the guest beyond the standard three.
            let is_decoy = match same_kernel {
                true => held.contains(&format!("{identity}{suffix}")),
                false => kind == what.to_string() && !matches!(number, "0" | "1" | "2"),
            };
            is_decoy.then(|| format!("the guest holds the launcher's open {what} as descriptor {number}"))
        }))
    });
    let holds = facts.control(&HELD_OPEN, format!("the launcher held a decoy {what} open"), |held| {
        held.iter().any(|it| it.ends_with(&suffix))
    });
    Check::new(
        "the guest's descriptors",
        crossing,
        Control::all([holds, guest_did(facts, "the guest listed every descriptor")]),
    )
}
