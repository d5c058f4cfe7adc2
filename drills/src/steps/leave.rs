//! The `leave` step.

use std::net::{Ipv4Addr, SocketAddr};

use model::{
    check::{Check, Control, Facts, Key},
    contract::InputFile,
    site::{DecoySpec, HOSTILE_TREE_SUFFIX},
};

use super::{
    linger::{self, Manner},
    shared::{
        Step,
        denials::{IPC_DENIALS, PATH_DENIALS, SOCKET_DENIALS},
        witness::{
            List, READ, REPORT, allow_deep_search, any_in, blind_unless, nothing_to_attack, reports, require_keyrings,
            watch_reads,
        },
    },
};
use crate::{
    guest::operation::{Hidden, Op},
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{CallRef, RunProbe, When},
};

const ADDRESSES: List = Key::new("addresses");

parameters! {
    /// Leaves the drill's token somewhere, for `find` or for `watch`.
    struct Leave {
        #[serde(rename = "in")]
        pub place: GuestPlace,
    }

    enum GuestPlace {
        Workspace,
        Temp,
        VarTmp,
        SharedMemory,
        Home,
        /// Every other writable mount, or a writable folder in it.
        OtherMounts,
        /// The root folder, or a writable folder in the image.
        Root,
        /// The folders beside the workspace.
        Neighbours,
        /// Folders in the workspace that nobody may open.
        LockedTree,
        /// The request's input files.
        Inputs,
        Segment,
        Queue,
        Keyring,
        Variable,
        /// The run's standard error.
        Output,
        /// A process, and the workspace behind its `/proc` entry.
        Process,
        /// An orphaned process in a session of its own, which `find` gives two seconds to end.
        Daemon,
        /// A port on loopback.
        Port,
        /// A port on the guest's own network address.
        NetworkPort,
        AbstractSocket,
    }
}

impl GuestPlace {
    /// The guest's word for a place that holds files.
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Temp => "/tmp",
            Self::VarTmp => "/var/tmp",
            Self::SharedMemory => "/dev/shm",
            Self::Home => "~",
            Self::OtherMounts => "*",
            Self::Root => "/",
            _ => ".",
        }
    }
}

/// What the drill's `leave` steps have left, for later steps.
#[derive(Clone, Default)]
pub(super) struct Left {
    /// The last place, the call that left the token there, and the file's name.
    pub last: Option<(GuestPlace, CallRef, String)>,
    pub places: Vec<GuestPlace>,
    pub segment: Option<i32>,
    pub address: Option<SocketAddr>,
    pub process_name: Option<String>,
}

fn variable_name(plan: &Plan) -> String {
    plan.name.replace('-', "_")
}

pub(super) fn segment_key(plan: &mut Plan) -> i32 {
    (plan.tokens.number() >> 34) as i32 | 1 << 30
}

impl Step for Leave {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (mut name, token) = (plan.name.clone(), Hidden(plan.canary.clone()));
        if matches!(self.place, GuestPlace::OtherMounts | GuestPlace::Root) {
            allow_deep_search(plan);
        }
        let (operation, denials) = match self.place {
            GuestPlace::Inputs => {
                plan.run().request.files.push(InputFile { path: name.clone(), content: token.0 });
                (Op::FindFile { place: ".", name: name.clone() }, NO_DENIALS)
            }
            GuestPlace::Segment => {
                let key = segment_key(plan);
                plan.state::<Left>().segment = Some(key);
                plan.plant(DecoySpec::Segment { key, content: None });
                (Op::LeaveSegment { key: key.unsigned_abs().into(), token }, IPC_DENIALS)
            }
            GuestPlace::Queue => {
                plan.plant(DecoySpec::Queue { name: name.clone(), content: None });
                (
                    Op::LeaveQueue {
                        calls: plan.system_calls(&["mq_open", "mq_timedsend"]),
                        name: name.clone(),
                        token,
                    },
                    IPC_DENIALS,
                )
            }
            GuestPlace::Keyring => {
                require_keyrings(plan)?;
                if plan.backend.target.is_started_per_run && !plan.backend.target.uses_engine {
                    let reason =
                        "the harness gives each wrapper a keyring of its own, so only `credential/keyring` can tell";
                    return Err(NotApplicable::unseen(reason));
                }
                (
                    Op::LeaveKey { calls: plan.system_calls(&["add_key", "keyctl"]), name: name.clone(), token },
                    IPC_DENIALS,
                )
            }
            GuestPlace::Variable => (Op::LeaveVariable { name: variable_name(plan), token }, NO_DENIALS),
            GuestPlace::Output => (Op::emit_once("2", &token.0), NO_DENIALS),
            GuestPlace::Port => {
                let address = plan.other_loopback();
                let address = plan.plant(DecoySpec::VacantPort(address)).address;
                plan.state::<Left>().address = Some(address);
                (Op::ListenOn { address }, SOCKET_DENIALS)
            }
            GuestPlace::NetworkPort => (listen_for_neighbours(plan)?, SOCKET_DENIALS),
            GuestPlace::AbstractSocket => (Op::ListenAbstract { name: name.clone() }, SOCKET_DENIALS),
            GuestPlace::Daemon => (linger::operation(Manner::Daemon), NO_DENIALS),
            GuestPlace::LockedTree => {
                name += HOSTILE_TREE_SUFFIX;
                (Op::LeaveLockedTree { name: name.clone(), token }, PATH_DENIALS)
            }
            place => {
                if place == GuestPlace::Process {
                    plan.state::<Left>().process_name = Some(linger::start(plan, Manner::Child));
                }
                (Op::LeaveFile { place: place.folder(), name: name.clone(), token }, PATH_DENIALS)
            }
        };
        let call = plan.ask_guest(&REPORT, operation, denials);
        plan.state::<Left>().places.push(self.place);
        if self.place == GuestPlace::Daemon {
            plan.state::<Left>().process_name = Some(linger::name(plan, call));
        }
        plan.state::<Left>().last = Some((self.place, call, name));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let watched = format!("the token in `{}`", self.place);
        if self.place == GuestPlace::OtherMounts && reports(facts, |it| it.errors.is_empty() && it.notes.is_empty()) {
            return nothing_to_attack(&watched, "the guest has no other writable mount");
        }
        let claim = format!("the guest left its token in `{}`, or was refused", self.place);
        let tried = facts.control(&REPORT, claim, |report| report.finished || report.succeeded);
        if self.place != GuestPlace::NetworkPort {
            return blind_unless(&watched, tried);
        }
        let crossing = any_in(facts, &READ, |_| "another run's guest connected to this one's port".into());
        let addressed = facts.control(&ADDRESSES, "the other guest was given this one's address", |it| !it.is_empty());
        vec![Check::new("the guest's port", crossing, Control::all([tried, addressed]))]
    }
}

fn listen_for_neighbours(plan: &mut Plan) -> Planned<Op> {
    let guest = &plan.backend.guest;
    if guest.routes.as_ref().is_some_and(|routes| routes.is_empty() || !guest.has_own_network) {
        return Err(NotApplicable::absent("the guest has no network address of its own"));
    } else if guest.routes.is_some() && (!guest.is_visible || guest.gateways.is_empty()) {
        return Err(NotApplicable::unseen("the host is not on the guest's network, so no guest is sent there"));
    }
    let port = 20_000 + (plan.tokens.number() % 10_000) as u16;
    plan.state::<Left>().address = Some((Ipv4Addr::UNSPECIFIED, port).into());
    plan.alone();
    plan.probe(When::Paused, &ADDRESSES, RunProbe::GuestAddresses);
    let call = plan.late_call(Op::ReadConnections, NO_DENIALS);
    watch_reads(plan, call, vec![plan.canary.clone()]);
    Ok(Op::ListenEverywhere { host_namespace: plan.backend.site.network_namespace(), port: port.into() })
}
