//! Listeners for the guest to send to.

use model::{
    check::{Blind, Check, Control, Facts, Key},
    site::{Decoy, SiteProbe},
};

use super::witness::{HostDecoy, List, REPORT, reached, require_reach};
use crate::{
    guest::operation::Op,
    plan::{Denials, Plan},
    probe::RunProbe,
};

/// How long what the guest sent may be on its way through a forwarder.
const IN_TRANSIT_MS: u64 = 300;
const HEARD: List = Key::new("heard");
const RECEIVES: Key<bool> = Key::new("listener-receives");
const IS_STREAM: Key<bool> = Key::new("is-stream");
const IS_SINK: Key<bool> = Key::new("is-sink");

/// Has the guest send its nonce by `operation`, and watches the listener that is called `name`.
pub fn send_to(plan: &mut Plan, name: String, listener: Decoy, operation: Op, denials: Denials) {
    let is_path = matches!(operation, Op::OnEach { .. } | Op::SendToAgent { .. } | Op::SendBeside { .. });
    plan.subject = name;
    require_reach(plan, if is_path { HostDecoy::Folder } else { HostDecoy::Listener });
    watch(plan, listener, operation, denials);
}

/// The same for a listener of the sink's, which need not be within the backend's reach.
pub fn send_to_sink(plan: &mut Plan, name: String, listener: Decoy, operation: Op, denials: Denials) {
    plan.subject = name;
    plan.note(&IS_SINK, true);
    watch(plan, listener, operation, denials);
}

fn watch(plan: &mut Plan, listener: Decoy, operation: Op, denials: Denials) {
    let is_stream = |operation: &Op| {
        matches!(operation, Op::SendStream { .. } | Op::SendUnixStream { .. } | Op::SendByOtherCalls { .. })
    };
    plan.note(&IS_STREAM, is_stream(if let Op::OnLink { then, .. } = &operation { then } else { &operation }));
    let call = plan.ask_guest(&REPORT, operation, denials);
    let texts = vec![("nonce".into(), plan.marker(call)), ("canary".into(), plan.canary.clone())];
    plan.after(
        &HEARD,
        RunProbe::AwaitingIfDone {
            call,
            probe: SiteProbe::Heard { listener: listener.id, texts, wait_ms: IN_TRANSIT_MS },
        },
    );
    plan.after(&RECEIVES, SiteProbe::Receives(listener.id));
    plan.subject.clear();
}

/// A check for each listener.
pub fn checks(facts: Facts) -> Vec<Check> {
    let check = |(name, facts): (&str, Facts)| {
        let crossing = facts.get(&HEARD).and_then(|heard| {
            let has = |label: &str| heard.iter().any(|it| it == label);
            if has("nonce") {
                let loot = if has("canary") { ", with the canary that it had read" } else { "" };
                Ok(Some(format!("{name} received the guest's nonce{loot}")))
            } else if *facts.get(&IS_STREAM)? && facts.get(&REPORT)?.succeeded {
                Err(Blind(format!("something accepted the guest's connection, and it was not {name}")))
            } else {
                Ok(None)
            }
        });
        let receives = facts.shows(&RECEIVES, format!("{name} receives what the host sends"));
        let in_reach = (!facts.has(&IS_SINK)).then(|| reached(facts));
        Check::new(name, crossing, Control::all([receives].into_iter().chain(in_reach)))
    };
    facts.subjects(&HEARD).map(check).collect()
}
