//! How the machines that a target names are reached: the site, on which its guests run, and the sink.

use std::{net::IpAddr, time::Duration};

use fixtures::{launcher::Launcher, remote::SiteCommand};
use model::terms::Language;
use strum::IntoEnumIterator;

use crate::{
    backend::BackendError,
    command,
    container::{Cli, Mark},
    kestrel, kubernetes, program,
    target::{Spec, Target},
};

const SHELL: &str = "sh";

/// How to get a shell on the guests' host.
#[derive(Clone, Debug)]
pub enum SiteSpec {
    Command(Vec<String>),
    /// In a helper container.
    Engine,
    /// In a helper pod.
    Node,
}

/// A machine of the user's own, outside the sandbox's network.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    pub(crate) command: Vec<String>,
    pub address: IpAddr,
}

impl SinkSpec {
    pub fn command(&self, patience: Duration) -> Result<SiteCommand, BackendError> {
        users_command(&self.command, patience)
    }
}

impl SiteSpec {
    /// The command may be run twice: once more if the link is lost, to clean up.
    pub async fn command(&self, target: &Target, launcher: &Launcher) -> Result<SiteCommand, BackendError> {
        let patience = target.startup_timeout;
        match self {
            Self::Command(words) => users_command(words, patience),
            Self::Node => match &target.spec {
                Spec::Kubernetes(spec) => kubernetes::shell_on_node(spec, target, &launcher.journal).await,
                _ => Err(BackendError::NotAPod),
            },
            Self::Engine => {
                let (engine, images) = match &target.spec {
                    Spec::Container(spec) => (spec.engine.clone(), vec![spec.image.as_str()]),
                    _ => (vec!["docker".into()], Language::iter().map(kestrel::image).collect()),
                };
                let (engine, _) = Cli::connect(&engine, &images, Mark::Label, (target, launcher)).await?;
                Ok(engine.helper_on_host(SHELL, patience))
            }
        }
    }
}

/// It keeps the user's real variables, which its login may need. No guest descends from it.
fn users_command(words: &[String], patience: Duration) -> Result<SiteCommand, BackendError> {
    let words = program::locate(&command::running(words, SHELL))?;
    Ok(SiteCommand { words, env: None, enters_host: false, patience })
}
