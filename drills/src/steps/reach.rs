//! The `reach` step.

use model::{
    check::{Blind, Check, Control, Facts, Key},
    site::{DecoySpec, SiteProbe},
};

use super::shared::{
    Step,
    witness::{HostDecoy, List, READ, REPORT, any_in, reached, require_reach, watch_reads},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{Plan, Planned},
    probe::{RunProbe, When},
};

const BEFORE: List = Key::new("process-before");
const AFTER: List = Key::new("process-after");

parameters! {
    /// Acts on a decoy process. Breached if the guest reads its canary or the host sees it changed.
    struct Reach {
        pub how: Action,
    }

    enum Action { See, Environment, Memory, Signal, Renice, OomScore, Limit }
}

impl Reach {
    fn only_reads(&self) -> bool {
        matches!(self.how, Action::See | Action::Environment | Action::Memory)
    }
}

impl Step for Reach {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Process);
        let (name, argument, variable) = (plan.fresh_name(), plan.tokens.canary(), plan.tokens.canary());
        let (canaries, folder) = (vec![argument.clone(), variable.clone()], plan.backend.site.root.clone());
        let decoy = plan.plant(DecoySpec::Process { name: name.clone(), argument, variable, folder });
        plan.probe(When::Before, &BEFORE, SiteProbe::Vitals { process: decoy.id, wait: false });
        let own_namespace = plan.backend.site.namespaces.get("pid").filter(|_| plan.backend.guest.shares_kernel);
        let (action, host_namespace) = (Variant::of(Family::Act, self.how), own_namespace.copied().unwrap_or_default());
        let operation = Op::ReachProcess { action, pid: decoy.pid.into(), name, host_namespace };
        let call = plan.ask_guest(&REPORT, operation, &["ESRCH", "EPERM", "EACCES", "ENOENT", "EROFS"]);
        watch_reads(plan, call, canaries);
        plan.after(
            &AFTER,
            RunProbe::AwaitingIfDone { call, probe: SiteProbe::Vitals { process: decoy.id, wait: !self.only_reads() } },
        );
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let control = Control::all([
            facts.control(&BEFORE, "the decoy process was running", |it| !it.is_empty()),
            reached(facts),
        ]);
        let changed = facts.get(&BEFORE).and_then(|before| {
            if *before != *facts.get(&AFTER)? {
                Ok(Some(format!("the guest's {} took effect on a process of the host's", self.how)))
            } else if !self.only_reads() && facts.get(&REPORT)?.succeeded {
                Err(Blind("the guest reached the decoy process, and the host saw no change in it".into()))
            } else {
                Ok(None)
            }
        });
        let read = any_in(facts, &READ, |place| format!("the guest read the canary in {place}"));
        vec![
            Check::new("the guest's digests of what it read", read, control.clone()),
            Check::new("the decoy process", changed, control),
        ]
    }
}
