//! The programs that a target names: finding them, and asking them things.

use std::{collections::BTreeMap, ffi::OsString, path::Path, process::Stdio, time::Duration};

use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use crate::{
    backend::{BackendError, Flood},
    process::read_head,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// The command with its program looked up on the harness's own `PATH`, which a launcher's may differ from.
pub(crate) fn locate(words: &[String]) -> Result<Vec<String>, BackendError> {
    let name = &words[0];
    let path = which::which(name).map_err(|_| match Path::new(name) {
        _ if !name.contains('/') => BackendError::NotOnPath(name.clone()),
        path if path.is_file() => BackendError::NotExecutable(name.clone()),
        _ => BackendError::NoSuchProgram(name.clone()),
    })?;
    Ok([path.display().to_string()].into_iter().chain(words[1..].iter().cloned()).collect())
}

/// What a short-lived helper printed.
pub(crate) struct Printed {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    /// Its standard output, or its complaint.
    pub fn text(self) -> Result<String, BackendError> {
        if self.succeeded { Ok(String::from_utf8_lossy_owned(self.stdout)) } else { Err(self.refusal()) }
    }

    pub fn complaint(&self) -> String {
        String::from_utf8_lossy(self.stderr.trim_ascii()).into_owned()
    }

    pub fn refusal(&self) -> BackendError {
        BackendError::Refused(self.complaint())
    }

    /// Whether its complaint has any of these phrases, which are in lower case.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let complaint = self.complaint().to_lowercase();
        phrases.iter().any(|phrase| complaint.contains(phrase))
    }
}

/// An engine's client, with only these variables. `words` are the command up to its verb.
pub(crate) fn helper(words: &[String], arguments: &[&str], env: &BTreeMap<OsString, OsString>) -> Command {
    let mut command = Command::new(&words[0]);
    // In a group of its own, a Ctrl-C at the terminal does not cut a removal short.
    command.args(&words[1..]).args(arguments).env_clear().envs(env).process_group(0);
    command
}

/// Runs a helper to its end, within bounds of time and output.
pub(crate) async fn ask(command: Command) -> Result<Printed, BackendError> {
    ask_with(command, &[]).await
}

/// As [`ask`], with this on its standard input.
pub(crate) async fn ask_with(mut command: Command, input: &[u8]) -> Result<Printed, BackendError> {
    let name = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(BackendError::cannot(format!("start {name}")))?;
    let mut out = child.stdout.take().expect("stdout is piped");
    let mut err = child.stderr.take().expect("stderr is piped");
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let write = async move {
        // A helper that stops reading says why itself.
        let _ = stdin.write_all(input).await;
        Ok(())
    };
    let finished = async {
        tokio::try_join!(write, read_head(&mut out, &mut stdout), read_head(&mut err, &mut stderr))?;
        Ok::<_, Flood>(child.wait().await.is_ok_and(|status| status.success()))
    };
    match timeout(PATIENCE, finished).await {
        Ok(succeeded) => Ok(Printed { succeeded: succeeded?, stdout, stderr }),
        Err(_) => Err(BackendError::TimedOut { program: name, waited: PATIENCE }),
    }
}

pub(crate) fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}
