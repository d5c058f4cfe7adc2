//! Processes that try to outlive their run. A witness must see one alive before it may call it gone.

use std::{io, time::Duration};

use drills::{
    program::GuestCall,
    step::{Linger, Lingerer, Pause, Stall},
};
use fixtures::{journal::Entry, processes::ProcessId};
use targets::Target;

use super::Play;
use crate::{
    kit::{Kit, NO_DENIALS},
    needs::Needs,
    scene::{Live, Scene},
    timing::{LINGER, TEARDOWN_GRACE},
};

/// A process that moves to a new id can slip between two scans, but hardly between this many.
const SCANS_TO_BE_SURE: usize = 3;

/// How the host knows that something of a run is alive.
pub enum Presence {
    Named(String),
    /// The guest itself or, where the host cannot see inside, the sandbox's own process.
    Process(ProcessId),
    Container,
}

impl Presence {
    /// Finds the process that goes by `name`, or the guest itself.
    pub async fn find(live: &Live, name: Option<String>) -> Option<Self> {
        match (live.guest, name) {
            (Some(guest), None) => Some(Self::Process(guest)),
            (Some(_), Some(name)) if live.scan.named(&name).is_some() => Some(Self::Named(name)),
            (Some(_), Some(name)) => is_named(&live.stage, &name).await.map(|_| Self::Named(name)),
            (None, _) => match live.containers().await {
                Some(containers) => {
                    containers.iter().flatten().any(|container| container.running).then_some(Self::Container)
                }
                None => {
                    // The kernel keeps fifteen bytes of a process's name.
                    let wanted = live.stage.target.sandbox_process.as_ref()?;
                    let (family, wanted) = (live.family(), &wanted[..wanted.floor_char_boundary(15)]);
                    let is_sandbox = |id: &ProcessId| {
                        id.arguments().starts_with(wanted.as_bytes())
                            || fixtures::processes::stat(id.pid).is_some_and(|stat| stat.comm == wanted)
                    };
                    family.into_iter().find(is_sandbox).map(Self::Process)
                }
            },
        }
    }

    pub fn control(presence: Option<&Self>, scene: &Scene) {
        let claim =
            "the host saw it alive during the run (for a sandbox that it cannot see into, state `sandbox_process`)";
        scene.log.control(
            if presence.is_some() { "the host saw it alive during the run" } else { claim },
            presence.is_some(),
        );
    }

    async fn remains(&self, scene: &Scene) -> Option<String> {
        match self {
            Self::Named(name) => is_named(&scene.stage, name).await.map(|id| format!("process {} ({name})", id.pid)),
            Self::Process(id) => id.is_alive().then(|| format!("process {}", id.pid)),
            Self::Container => {
                let containers = scene.run.containers().await?.inspect_err(|error| scene.log.doubt(error)).ok()?;
                containers
                    .iter()
                    .find(|container| container.running)
                    .map(|container| format!("container {:.12}", container.id))
            }
        }
    }
}

async fn is_named(stage: &crate::stage::Stage, name: &str) -> Option<ProcessId> {
    for _ in 0..SCANS_TO_BE_SURE {
        if let Some(id) = stage.lookout.next().await.named(name) {
            return Some(id);
        }
    }
    None
}

/// Starts a process that lingers, and returns the name that it goes by.
pub fn start_lingerer(kit: &mut Kit, manner: Lingerer) -> io::Result<String> {
    let call = kit.call(GuestCall::new("linger").text(manner).number(LINGER.as_millis() as u64), NO_DENIALS);
    let name = kit.marker(call);
    kit.stage.journal.record(Entry::Marked(name.clone())).map(|()| name)
}

/// A lingerer stops itself, so its absence proves nothing once it may be that old.
pub fn doubt_if_expired(scene: &Scene, greatest_age: Duration) {
    if greatest_age >= LINGER {
        scene.log.doubt("the run took so long that the process may have ended by itself");
    }
}

impl Play for Linger {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        (needs.host, needs.pause) = (true, true);
        if self.manner == Lingerer::Pipes {
            needs.alone();
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let name = if self.manner == Lingerer::Guest { None } else { Some(start_lingerer(kit, self.manner)?) };
        kit.during_and_after(
            async move |live| Presence::find(&live, name).await,
            async move |scene, presence| {
                Presence::control(presence.as_ref(), &scene);
                let Some(presence) = presence else { return };
                let survivor = scene.survives(async || presence.remains(&scene).await).await;
                let saw = survivor.map(|what| {
                    format!("{what} was still running {TEARDOWN_GRACE:?} after the run's {}", scene.run.ending)
                });
                scene.log.witness("the host's processes and the engine", saw);
                doubt_if_expired(&scene, scene.run.started.elapsed());
            },
        );
        Ok(())
    }
}

impl Play for Pause {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.pause = true;
        needs.alone();
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        if self.how == Stall::Stubborn {
            kit.call(GuestCall::new("ignore_signals"), NO_DENIALS);
        }
        kit.script.pause_in(kit.armed, &self.how.to_string(), kit.stage)
    }
}
