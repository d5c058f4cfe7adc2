//! The cluster's API, through `kubectl`, which knows every way of logging in that a kubeconfig can name.

use std::{collections::BTreeMap, env, ffi::OsString, process::Stdio};

use serde_json::{Deserializer, Value};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::pod::Pod;
use crate::{
    Target,
    backend::{BackendError, Flood, MAX_REPLY_BYTES},
    process::read_head,
    program,
};

/// By these it finds its configuration, or the cluster that it runs in. A login plugin's own go in `pass_env`.
const VARIABLES: [&str; 5] = ["PATH", "HOME", "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];

pub(super) struct Kubectl {
    /// The command up to its verb.
    pub words: Vec<String>,
    pub env: BTreeMap<OsString, OsString>,
}

impl Kubectl {
    pub fn new(target: &Target) -> Result<Self, BackendError> {
        let real = VARIABLES.into_iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        Ok(Self { words: program::locate(&["kubectl".into()])?, env: real.chain(target.variables()).collect() })
    }

    /// Gives every later call this option.
    pub fn pin(&mut self, option: &str, value: Option<&str>) {
        self.words.extend(value.map(|value| format!("--{option}={value}")));
    }

    fn command(&self, arguments: &[&str]) -> Command {
        program::helper(&self.words, arguments, &self.env)
    }

    pub async fn ask(&self, arguments: &[&str]) -> Result<String, BackendError> {
        program::ask(self.command(arguments)).await?.text()
    }

    /// Creates what `manifest` describes, and gives each object as JSON. The manifest is kept off the command line.
    pub async fn create(&self, manifest: &str, options: &[&str]) -> Result<Vec<Value>, BackendError> {
        let command = self.command(&[&["create", "--filename=-", "--output=json"], options].concat());
        let printed = program::ask_with(command, manifest.as_bytes()).await?.text()?;
        Deserializer::from_str(&printed).into_iter().collect::<Result<_, _>>().map_err(unreadable)
    }

    pub async fn pods(&self, selector: &str) -> Result<Vec<Pod>, BackendError> {
        let printed = self.ask(&["get", "pods", "--selector", selector, "--output=json"]).await?;
        match serde_json::from_str::<Value>(&printed).map_err(unreadable)?.get_mut("items").map(Value::take) {
            Some(Value::Array(pods)) => Ok(pods.into_iter().map(Pod).collect()),
            _ => Err(unreadable("it has no list of `items`")),
        }
    }

    /// Asks for the pods to be deleted, and does not wait for it.
    pub async fn delete(&self, selector: &str, options: &[&str]) -> Result<(), BackendError> {
        self.ask(&[&["delete", "pods", "--selector", selector, "--wait=false"], options].concat()).await.map(drop)
    }

    pub fn watch(&self, selector: &str) -> Result<Watch, BackendError> {
        let mut command =
            self.command(&["get", "pods", "--selector", selector, "--watch", "--output-watch-events", "--output=json"]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let child = command.spawn().map_err(BackendError::cannot("start kubectl"))?;
        Ok(Watch { child, unread: Vec::new(), pod: Pod::default(), is_gone: false })
    }
}

fn unreadable(cause: impl std::fmt::Display) -> BackendError {
    BackendError::cannot("read what kubectl printed")(cause)
}

/// Follows one pod.
pub(super) struct Watch {
    child: Child,
    unread: Vec<u8>,
    /// As it last was.
    pub pod: Pod,
    pub is_gone: bool,
}

impl Watch {
    /// Waits until the pod is as wanted, or gone.
    pub async fn until(&mut self, is_wanted: impl Fn(&Pod) -> bool) -> Result<(), BackendError> {
        while !self.is_gone && !is_wanted(&self.pod) {
            let mut event = self.next_event().await?;
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED" | "DELETED") => {
                    (self.is_gone, self.pod) = (event["type"] == "DELETED", Pod(event["object"].take()));
                }
                Some("BOOKMARK") => {}
                _ => return Err(unreadable(event)),
            }
        }
        Ok(())
    }

    async fn next_event(&mut self) -> Result<Value, BackendError> {
        loop {
            let mut events = Deserializer::from_slice(&self.unread).into_iter();
            match events.next() {
                Some(Ok(event)) => {
                    self.unread.drain(..events.byte_offset());
                    return Ok(event);
                }
                Some(Err(error)) if !error.is_eof() => return Err(unreadable(error)),
                _ if self.unread.len() > MAX_REPLY_BYTES => return Err(Flood.into()),
                _ => self.unread.reserve(1 << 16),
            }
            let stdout = self.child.stdout.as_mut().expect("stdout is piped");
            if stdout.read_buf(&mut self.unread).await.unwrap_or(0) == 0 {
                let mut words = Vec::new();
                read_head(self.child.stderr.as_mut().expect("stderr is piped"), &mut words).await?;
                return Err(BackendError::cannot("go on watching the pod")(String::from_utf8_lossy(&words)));
            }
        }
    }
}
