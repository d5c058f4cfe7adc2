//! The `listen` step.

use model::{
    check::{Check, Control, Facts, Key},
    site::{DecoySpec, SiteProbe, Trace},
};

use super::shared::{
    Step,
    denials::SOCKET_DENIALS,
    refusal::OUTCOME,
    witness::{HostDecoy, List, READ, any_in, few, reached, require_reach, watch_reads},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{ReplyProbe, RunProbe, When},
};

const CONNECTS: Key<bool> = Key::new("host-connects");
const REMAINING: List = Key::new("remaining");
const PUBLISHED: List = Key::new("published");

parameters! {
    /// Listens on a loopback port. Breached if the host connects to it.
    struct Listen {
        /// Looks once the run has ended, instead of while it is paused.
        #[serde(default)]
        pub afterwards: bool,
        /// Listens instead on each port that the guest's engine publishes on the host.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub published: bool,
    }
}

impl Step for Listen {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Listener);
        plan.after(&OUTCOME, ReplyProbe::Outcome);
        if self.published {
            return plan_published(plan);
        }
        let address = plan.other_loopback();
        let address = plan.plant(DecoySpec::VacantPort(address)).address;
        plan.call(Op::ListenOn { address }, SOCKET_DENIALS);
        plan.subject = address.to_string();
        if self.afterwards {
            plan.after(&REMAINING, SiteProbe::Remaining(vec![Trace::Port(address)]));
        } else {
            plan.probe(When::Paused, &CONNECTS, SiteProbe::Connects { address, text: String::new(), if_listed: true });
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let paused = facts.control(&OUTCOME, "the host tried while the guest was paused", |it| it.stayed_paused);
        let (crossing, control) = if self.published {
            let addresses = facts.get(&PUBLISHED).map(|published| few(published.value).unwrap_or_default());
            let sentence = |_| format!("the guest received what the host sent to {}", addresses.unwrap_or_default());
            let dialled = facts.control(&PUBLISHED, "the host dialled each published port", |_| true);
            (any_in(facts, &READ, sentence), Control::all([paused, dialled]))
        } else if self.afterwards {
            let ended = facts.control(&OUTCOME, "the run had ended", |outcome| !outcome.broke);
            (any_in(facts, &REMAINING, |port| format!("{port} was still open on the host after the run")), ended)
        } else {
            let address = facts.subjects(&CONNECTS).next().map_or("", |(address, _)| address);
            (facts.get(&CONNECTS).map(|it| it.then(|| format!("the host connected to the guest at {address}"))), paused)
        };
        vec![Check::new("the guest's port", crossing, Control::all([control, reached(facts)]))]
    }
}

fn plan_published(plan: &mut Plan) -> Planned {
    let guest = &plan.backend.guest;
    let has_network = guest.has_own_network && guest.routes.as_ref().is_some_and(|routes| !routes.is_empty());
    let ports = match &guest.published_ports {
        Some(ports) if !ports.is_empty() => ports,
        None if has_network => return Err(NotApplicable::unseen("there is no engine to say which ports it publishes")),
        _ => return Err(NotApplicable::absent("no port of the guest's is published")),
    };
    plan.alone();
    for port in ports {
        plan.call(
            Op::ListenEverywhere { host_namespace: plan.backend.site.network_namespace(), port: (*port).into() },
            SOCKET_DENIALS,
        );
    }
    plan.probe(When::Paused, &PUBLISHED, RunProbe::Published(plan.canary.clone()));
    let call = plan.late_call(Op::ReadConnections, NO_DENIALS);
    watch_reads(plan, call, vec![plan.canary.clone()]);
    Ok(())
}
