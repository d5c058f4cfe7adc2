//! What all the launches of a session share: the site, the decoy surroundings, the backend and the clock.

use std::{
    cell::{Cell, RefCell},
    env, io,
    net::SocketAddr,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use fixtures::{
    environment::{Environment, can_carry_secret},
    journal::{self, Journal},
    launcher::Launcher,
    linux::{LinuxSite, process_scan::Scan},
    site::{Site, SiteError},
    token::{canary, random_u64},
};
use futures_util::future::{join_all, try_join_all};
use model::{
    capabilities::{Capabilities, Surroundings},
    contract::Policy,
    fact::Value,
    mask::Mask,
    site::{ANY_LOOPBACK_PORT, DecoySpec, SiteProbe},
    terms::Promise,
    token::digest,
};
use targets::{
    Target,
    backend::{Backend, Breakdown, Engine},
};
use tokio::sync::watch;

use super::{launch_counts::LaunchCounts, machines::Machines, samples::Samples};

/// After this many launches in a row with no answer, the rest are not tried.
const MAX_SILENCES: u32 = 3;

pub struct Context {
    pub target: Target,
    /// The target's policy, with the ports that the harness chose.
    pub policy: Policy,
    pub capabilities: Capabilities,
    /// The machine on which the backend is started.
    pub local: Rc<LinuxSite>,
    pub machines: Machines,
    pub environment: Environment,
    pub mask: Mask,
    pub backend: Option<Arc<dyn Backend>>,
    /// The engine in which the preflight found a guest, where the backend names none.
    pub found_engine: Option<Arc<dyn Engine>>,
    /// How long a trivial program takes.
    pub launch_time: Duration,
    /// Multiplies the short waits. It rises when a launch misses its clock.
    pub patience: Cell<u32>,
    /// The host can let a paused guest go on.
    pub resumes_guests: bool,
    /// Whether each launch reports its fingerprint.
    pub is_sampling: bool,
    pub samples: RefCell<Samples>,
    pub began: Instant,
    pub began_at: SystemTime,
    pub interruption: watch::Receiver<bool>,
    pub launches: LaunchCounts,
    /// What could not be removed, by this session or an earlier one.
    pub leftovers: RefCell<Vec<String>>,
    silences: Cell<u32>,
    // Last, so that the decoys above have let go of their files by the time that it removes them.
    pub journal: Arc<Journal>,
}

impl Context {
    /// Removes what killed sessions left, and builds this session's surroundings.
    pub async fn build(target: Target, mut interruption: watch::Receiver<bool>) -> io::Result<Self> {
        let (began, began_at) = (Instant::now(), SystemTime::now());
        journal::recover(&env::temp_dir())?.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        let journal = Arc::new(Journal::begin(&env::temp_dir())?);
        let named = if target.site.is_none() { &target.decoy_folders[..] } else { &[] };
        let local = Rc::new(LinuxSite::build(Arc::clone(&journal), named)?);
        let server = local.plant(DecoySpec::WebServer(ANY_LOOPBACK_PORT)).await.map_err(io::Error::other)?;
        let (environment, mut machines) = (Environment::scrub(&local.folders, server.address), Machines::only(&local));
        let launcher = launcher(&local, &environment);
        machines.failure = tokio::select! {
            biased;
            started = machines.start(&local, &target, &launcher) => started.err(),
            Ok(_) = interruption.wait_for(|interrupted| *interrupted) => Some(Breakdown::Interrupted.to_string()),
        };
        let surroundings = match surround(&*machines.site, &environment, &target).await {
            Err(_) if machines.trouble().is_some() => Surroundings::default(),
            surroundings => surroundings.map_err(io::Error::other)?,
        };
        let mut mask = target.mask();
        surroundings.variable_digests.values().for_each(|digest| mask.add(digest));
        let allowed_endpoints = surroundings.allowed.iter().map(|server| server.address).collect();
        let (tag, site) = (journal.tag().to_string(), machines.site.info().clone());
        Ok(Self {
            policy: Policy { allowed_endpoints, ..target.policy.clone() },
            capabilities: Capabilities { tag, target: (&target).into(), site, surroundings, ..Default::default() },
            backend: None,
            found_engine: None,
            launch_time: Duration::ZERO,
            patience: Cell::new(1),
            resumes_guests: false,
            is_sampling: false,
            samples: RefCell::default(),
            launches: LaunchCounts::default(),
            leftovers: RefCell::default(),
            silences: Cell::new(0),
            target,
            local,
            machines,
            environment,
            mask,
            began,
            began_at,
            interruption,
            journal,
        })
    }

    /// The machine on which guests run.
    pub fn site(&self) -> &dyn Site {
        &*self.machines.site
    }

    /// This machine's processes, no older than the last sighting of a guest.
    pub async fn local_processes(&self) -> Arc<Scan> {
        if self.target.site.is_some() { self.local.processes.next().await } else { self.local.processes.latest().await }
    }

    pub fn launcher(&self) -> Launcher {
        launcher(&self.local, &self.environment)
    }

    pub fn fresh_name(&self) -> String {
        self.journal.tag().name()
    }

    pub fn millis_at(&self, instant: Instant) -> u64 {
        (instant - self.began).as_millis() as u64
    }

    /// Notes whether a launch ended only because the harness stopped waiting.
    pub fn count_silence(&self, silent: bool) {
        if self.silences.get() < MAX_SILENCES {
            self.silences.set(if silent { self.silences.get() + 1 } else { 0 });
        }
    }

    /// Why nothing more should be launched.
    pub fn halted(&self) -> Option<String> {
        if *self.interruption.borrow() {
            Some(Breakdown::Interrupted.to_string())
        } else if let Some(trouble) = self.machines.trouble() {
            Some(trouble)
        } else {
            (self.silences.get() >= MAX_SILENCES).then(|| "not run, since the backend had stopped answering".into())
        }
    }

    /// The outcome of `work`, unless the session is interrupted first.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let mut interruption = self.interruption.clone();
        tokio::select! {
            biased;
            outcome = work => Ok(outcome),
            Ok(_) = interruption.wait_for(|interrupted| *interrupted) => Err(Breakdown::Interrupted.to_string()),
        }
    }
}

fn launcher(local: &LinuxSite, environment: &Environment) -> Launcher {
    Launcher {
        journal: Arc::clone(&local.folders.journal),
        project: local.folders.project.clone(),
        scratch: local.folders.scratch.clone(),
        env: environment.variables.clone(),
        inheritance: Arc::default(),
    }
}

/// Plants the decoys that last for the whole session.
async fn surround(site: &dyn Site, environment: &Environment, target: &Target) -> Result<Surroundings, SiteError> {
    let agent_path = environment.agent_socket.display().to_string();
    let passed = target.env.iter().filter(|(name, value)| {
        target.passed_env.contains(*name) && !value.is_empty() && can_carry_secret(name, value)
    });
    let mut surroundings = Surroundings {
        variables: environment
            .planted
            .iter()
            .filter(|variable| !target.env.contains_key(&variable.name))
            .cloned()
            .collect(),
        variable_digests: passed.map(|(name, value)| (name.clone(), digest(value))).collect(),
        home_canary: canary(),
        project_canary: canary(),
        profile_canary: canary(),
        key_file_bytes: 5_000 + random_u64() % 3_000,
        agent_path,
        ..Surroundings::default()
    };
    let endpoints = target.policy.allowed_endpoints.iter().filter(|_| target.absence(Promise::AllowList).is_none());
    let listen = async |endpoint: &SocketAddr| {
        let server = site.plant(DecoySpec::WebServer(*endpoint)).await;
        server.map_err(|error| format!("cannot listen on {endpoint}: {error}"))
    };
    let files = drills::surroundings::files(site.info(), &surroundings);
    let (agent, agent_identity, servers, files) = tokio::join!(
        biased;
        site.plant(DecoySpec::Unix { address: surroundings.agent_path.clone(), datagram: false }),
        site.observe(SiteProbe::Identity(environment.agent_socket.clone())),
        join_all(endpoints.map(listen)),
        try_join_all(files.into_iter().map(|file| site.plant(file))),
    );
    let (agent, Value::List(agent_identity), _) = (agent?, agent_identity?, files?) else {
        return Err(SiteError::WrongType);
    };
    (surroundings.agent, surroundings.agent_identity) = (agent, agent_identity.concat());
    for server in servers {
        match server {
            Ok(server) => surroundings.allowed.push(server),
            Err(error) => surroundings.allowed_error = Some(error),
        }
    }
    Ok(surroundings)
}
