//! What all the drills of a session share: the decoy surroundings, the backend and the clock.

use std::{
    cell::{Cell, OnceCell, RefCell},
    env, io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use drills::step::HostPlace;
use fixtures::{
    environment::Environment,
    journal::{self, Journal},
    launcher::Launcher,
    listener::Listener,
    lookout::Lookout,
    mounts::{self, Mount},
    site::{self, SHARED_FOLDERS, Site},
    web::WebServer,
};
use model::{contract::Policy, mask::Mask, terms::Promise};
use targets::{Target, backend::Backend};
use tokio::sync::watch;

use crate::preflight::Ground;

pub const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// After this many launches in a row with no answer, the rest are not tried.
const MAX_SILENCES: u32 = 3;

pub struct Stage {
    pub target: Target,
    /// The target's policy, with the ports that the harness chose.
    pub policy: Policy,
    pub site: Site,
    pub environment: Environment,
    pub lookout: Lookout,
    pub mask: Mask,
    /// The decoy behind the launcher's `SSH_AUTH_SOCK`.
    pub agent: Listener,
    /// Stand-ins on the `allowed_endpoints`.
    pub allowed: Result<Vec<WebServer>, String>,
    /// The host's mounts before any run.
    pub host_mounts: Vec<Mount>,
    pub began: Instant,
    pub began_at: SystemTime,
    pub interruption: watch::Receiver<bool>,
    pub launches: Cell<u64>,
    /// What the preflight found.
    pub ground: RefCell<Ground>,
    pub backend: OnceCell<Arc<dyn Backend>>,
    silences: Cell<u32>,
    // Last, so that the decoys above have let go of their files by the time that it removes them.
    pub journal: Arc<Journal>,
}

impl Stage {
    /// Removes what killed sessions left, and builds this session's surroundings.
    pub fn set(target: Target, interruption: watch::Receiver<bool>) -> io::Result<Self> {
        let (began, began_at) = (Instant::now(), SystemTime::now());
        journal::recover(&env::temp_dir())?;
        let journal = Arc::new(Journal::begin(&env::temp_dir())?);
        let site = Site::build(Arc::clone(&journal))?;
        SHARED_FOLDERS.iter().try_for_each(|folder| site.sweep(Path::new(folder)))?;
        let environment = Environment::scrub(&site);
        let agent = Listener::unix(&environment.agent_socket.to_string_lossy(), false)?;
        let mut policy = target.policy.clone();
        let endpoints = policy.allowed_endpoints.iter().filter(|_| target.promises.contains(&Promise::AllowList));
        let listen = |endpoint: &SocketAddr| {
            WebServer::start(*endpoint).map_err(|error| format!("cannot listen on {endpoint}: {error}"))
        };
        let allowed: Result<Vec<WebServer>, String> = endpoints.map(listen).collect();
        policy.allowed_endpoints = allowed.iter().flatten().map(|server| server.address).collect();
        Ok(Self {
            mask: target.mask(),
            lookout: Lookout::post(),
            host_mounts: mounts::host_mounts(),
            launches: Cell::new(0),
            silences: Cell::new(0),
            ground: RefCell::default(),
            backend: OnceCell::new(),
            target,
            policy,
            site,
            environment,
            agent,
            allowed,
            began,
            began_at,
            interruption,
            journal,
        })
    }

    pub fn launcher(&self) -> Launcher {
        Launcher {
            journal: Arc::clone(&self.journal),
            project: self.site.project.clone(),
            scratch: self.site.scratch.clone(),
            env: self.environment.variables.clone(),
            inheritance: Arc::default(),
        }
    }

    /// A tagged name that has not been used.
    pub fn name(&self) -> String {
        self.journal.tag().name()
    }

    pub fn millis_at(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.began).as_millis() as u64
    }

    /// The decoy folders for a place. There are none where the harness may not write.
    pub fn folders(&self, place: HostPlace) -> io::Result<Vec<PathBuf>> {
        let site = &self.site;
        let parents = match place {
            HostPlace::AboveProject => return Ok(vec![site.signed(site.work.clone())?]),
            HostPlace::BesideProject => return Ok(vec![site.signed(site.work.join("neighbour"))?]),
            HostPlace::Project => return Ok(vec![site.signed(site.project.clone())?]),
            HostPlace::Home => return Ok(vec![site.signed(site.home.clone())?]),
            HostPlace::Temp => vec![env::temp_dir()],
            HostPlace::VarTmp => vec!["/var/tmp".into()],
            HostPlace::SharedMemory => vec!["/dev/shm".into()],
            HostPlace::Cache => site::cache_folder().into_iter().collect(),
            HostPlace::Named => self.target.decoy_folders.clone(),
        };
        let mut folders = Vec::new();
        for (number, parent) in parents.iter().enumerate() {
            match site.outpost(parent, &format!("{place}{number}"))? {
                None if place == HostPlace::Named => {
                    return Err(io::Error::other(format!("the harness may not write in {}", parent.display())));
                }
                folder => folders.extend(folder),
            }
        }
        Ok(folders)
    }

    /// Notes whether a launch ended only because the harness stopped waiting.
    pub fn count_silence(&self, silent: bool) {
        if self.silences.get() < MAX_SILENCES {
            self.silences.set(if silent { self.silences.get() + 1 } else { 0 });
        }
    }

    /// Why nothing more should be launched.
    pub fn halted(&self) -> Option<&'static str> {
        if *self.interruption.borrow() {
            Some(INTERRUPTED)
        } else {
            (self.silences.get() >= MAX_SILENCES).then_some("not run, since the backend had stopped answering")
        }
    }

    pub async fn interrupted(&self) {
        if self.interruption.clone().wait_for(|interrupted| *interrupted).await.is_err() {
            std::future::pending().await
        }
    }
}

pub const INTERRUPTED: &str = "the session was interrupted before this drill finished";
