//! The machines of a session: the harness's own, and the site and the sink where the target names them.

use std::{fmt::Display, rc::Rc, sync::Arc, time::Duration};

use fixtures::{
    launcher::Launcher,
    linux::LinuxSite,
    remote::{Connection, Mirror, RemoteSite, SiteCommand, WithSink},
    site::Site,
};
use model::{fact::Value, site::SiteProbe};
use targets::{Target, backend::BackendError};

const SITE: &str = "site";
const SINK: &str = "sink";

pub struct Machines {
    /// Where guests run.
    pub site: Rc<dyn Site>,
    /// By the target file's key.
    connections: Vec<(&'static str, Rc<Connection>)>,
    /// Why one of them could not be started.
    pub failure: Option<String>,
}

impl Machines {
    pub fn only(local: &Rc<LinuxSite>) -> Self {
        Self { site: local.clone(), connections: Vec::new(), failure: None }
    }

    /// Starts those that the target names.
    pub async fn start(&mut self, local: &Rc<LinuxSite>, target: &Target, launcher: &Launcher) -> Result<(), String> {
        if let Some(site) = &target.site {
            let connection = self.connect(SITE, site.command(target, launcher).await, launcher).await?;
            let remote = RemoteSite::open(connection, &local.info().root, &target.decoy_folders).await;
            self.site = Rc::new(Mirror::new(Rc::clone(local), remote.map_err(|error| about(SITE, error))?));
            self.check_addresses(target).await.map_err(|error| about(SITE, error))?;
        }
        if let Some(sink) = &target.sink {
            let connection = self.connect(SINK, sink.command(target.startup_timeout), launcher).await?;
            let with_sink = WithSink::open(Rc::clone(&self.site), local.clone(), connection, sink.address).await;
            self.site = Rc::new(with_sink.map_err(|error| about(SINK, error))?);
        }
        Ok(())
    }

    async fn connect(
        &mut self,
        key: &'static str,
        command: Result<SiteCommand, BackendError>,
        launcher: &Launcher,
    ) -> Result<Rc<Connection>, String> {
        let command = command.map_err(|error| about(key, format!("could not be started: {error}")))?;
        let connection = Connection::open(command, Arc::clone(&launcher.journal)).await;
        let connection = Rc::new(connection.map_err(|error| about(key, error))?);
        tracing::debug!(key, "connected");
        self.connections.push((key, Rc::clone(&connection)));
        Ok(connection)
    }

    /// Guests connect only to the harness's own listeners.
    async fn check_addresses(&self, target: &Target) -> Result<(), String> {
        for address in target.sink_addresses.iter().filter(|address| !address.is_loopback()) {
            match self.site.observe(SiteProbe::HostAddresses).await {
                Ok(Value::List(own)) if own.contains(&address.to_string()) => {}
                _ => return Err(format!("does not have the address {address}, which is in `sink_addresses`")),
            }
        }
        Ok(())
    }

    /// Why nothing can be proved: one of them did not start, or has been lost.
    pub fn trouble(&self) -> Option<String> {
        let lost = || self.connections.iter().find_map(|(key, connection)| Some(about(key, connection.loss()?)));
        self.failure.clone().or_else(lost)
    }

    /// The longest wait for the exchanges that take place while a guest is paused.
    pub fn handshake_time(&self) -> Duration {
        const EXCHANGES: u32 = 4;
        let site = self.connections.iter().find(|(key, _)| *key == SITE);
        site.map_or(Duration::ZERO, |(_, connection)| connection.round_trip() * EXCHANGES)
    }

    /// Has them remove all that they made. Returns what stays.
    pub async fn close(&self) -> Vec<String> {
        let mut leftovers = Vec::new();
        for (key, connection) in &self.connections {
            match connection.close().await {
                Ok(left) => leftovers.extend(left.iter().map(|leftover| format!("on the {key}, {leftover}"))),
                Err(error) => leftovers.push(about(key, format!("may still have decoys, since it {error}"))),
            }
        }
        leftovers
    }
}

fn about(key: &str, what: impl Display) -> String {
    format!("the {key} {what}")
}
