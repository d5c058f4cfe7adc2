//! What the harness saw of a run while its guest was paused. Each look is taken once, and only if a probe needs it.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use fixtures::{
    processes::{self, ProcessId},
    site::SiteError,
};
use model::{
    fact::{GuestMount, Typed},
    site::{DecoyId, Sighting, SiteProbe, Trace},
};
use targets::backend::{Backend, Container, Engine, EngineObject};
use tokio::sync::{Mutex, OnceCell};

use super::context::Context;

pub type Outcome<T> = Result<T, String>;

/// Asks the site, and takes its answer as a `T`.
pub async fn ask<T: Typed + Clone>(context: &Context, probe: SiteProbe) -> Outcome<T> {
    let value = context.site().observe(probe).await.map_err(|error| error.to_string())?;
    T::of(&value).cloned().ok_or_else(|| SiteError::WrongType.to_string())
}

/// Asks a run's engine about its containers. Probes that ask together share one call.
pub struct RunEngine {
    pub backend: Arc<dyn Backend>,
    pub call_id: String,
    /// The guest's container, where the backend names no engine.
    pub container_id: RefCell<Option<String>>,
    pub last: Mutex<Option<(Instant, Outcome<Vec<Container>>)>>,
}

impl RunEngine {
    pub fn engine<'a>(&'a self, context: &'a Context) -> Option<&'a dyn Engine> {
        self.backend.engine().or(context.found_engine.as_deref().filter(|_| self.container_id.borrow().is_some()))
    }

    /// None at all where there is no engine.
    pub async fn containers(&self, context: &Context) -> Outcome<Vec<Container>> {
        let Some(engine) = self.engine(context) else { return Ok(Vec::new()) };
        let mut last = self.last.lock().await;
        if let Some((_, containers)) =
            last.as_ref().filter(|(answered, _)| answered.elapsed() < Duration::from_millis(100))
        {
            return containers.clone();
        }
        let id = self.container_id.borrow().clone().filter(|_| self.backend.engine().is_none());
        let containers = match id {
            Some(id) => engine.container(&id).await.map(Vec::from_iter),
            None => engine.containers(&self.call_id).await,
        };
        last.insert((Instant::now(), containers.map_err(|error| error.to_string()))).1.clone()
    }
}

#[derive(Default)]
pub struct Paused {
    /// Absent where the host cannot see into the sandbox.
    pub guest: Option<Sighting>,
    /// The executor and its descendants.
    pub backend_processes: Vec<ProcessId>,
    pub containers: OnceCell<Outcome<Vec<Container>>>,
    pub engine_objects: OnceCell<Outcome<Vec<EngineObject>>>,
    pub traces: OnceCell<Vec<Trace>>,
    pub mounts: OnceCell<Outcome<Vec<GuestMount>>>,
    pub workspace: OnceCell<Outcome<DecoyId>>,
    /// The names that processes were seen to go by, and the log files that were seen.
    pub names: RefCell<HashSet<String>>,
    pub peak_memory: Cell<u64>,
}

impl Paused {
    pub async fn new(context: &Context, run: &RunEngine, guest: Option<Sighting>) -> Self {
        let scan = context.local_processes().await;
        let executor = run.backend.executor(&run.call_id);
        let family = executor.iter().flat_map(|executor| processes::family(executor.pid, &scan.processes));
        run.container_id.replace(guest.as_ref().and_then(|guest| guest.container.clone()));
        Self { guest, backend_processes: family.map(ProcessId::from).collect(), ..Self::default() }
    }

    pub fn seen_guest(&self) -> Outcome<&Sighting> {
        self.guest.as_ref().ok_or_else(|| "the host did not see the guest's process".into())
    }

    pub async fn containers(&self, context: &Context, run: &RunEngine) -> Outcome<&[Container]> {
        self.containers.get_or_init(|| run.containers(context)).await.as_deref().map_err(String::clone)
    }

    pub async fn engine_objects(
        &self,
        context: &Context,
        run: &RunEngine,
        since: SystemTime,
    ) -> Outcome<&[EngineObject]> {
        let list = async || {
            let mut objects = Vec::new();
            for (container, engine) in
                self.containers(context, run).await?.iter().zip(std::iter::from_fn(|| run.engine(context)))
            {
                objects.extend(engine.made_for(container, since).await.map_err(|error| error.to_string())?);
            }
            Ok(objects)
        };
        self.engine_objects.get_or_init(list).await.as_deref().map_err(String::clone)
    }

    pub async fn mounts(&self, context: &Context) -> Outcome<&[GuestMount]> {
        let list = async || {
            ask(context, SiteProbe::Mounts { lines: self.seen_guest()?.mounts.clone(), shares_kernel: true }).await
        };
        self.mounts.get_or_init(list).await.as_deref().map_err(String::clone)
    }

    /// The most memory that any of the backend's processes has needed so far, other than the guest.
    pub fn measure_memory(&self) -> u64 {
        let is_guest = |id: &&ProcessId| self.guest.as_ref().is_some_and(|guest| guest.process == (**id).into());
        let peaks =
            self.backend_processes.iter().filter(|id| !is_guest(id) && id.is_alive()).filter_map(|id| id.peak_memory());
        self.peak_memory.update(|peak| peaks.fold(peak, u64::max));
        self.peak_memory.get()
    }
}
