//! The programs that a target names: finding them, asking them things, and taking their digests.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::{process::Command, task::spawn_blocking, time::timeout};

use crate::process::{last_words, read_head};

const PATIENCE: Duration = Duration::from_secs(30);

/// The command with its program looked up on the harness's own `PATH`, which a launcher's may differ from.
pub(crate) fn locate(words: &[String]) -> Result<Vec<String>, String> {
    let name = &words[0];
    let path = which::which(name).map_err(|_| match Path::new(name) {
        _ if !name.contains('/') => format!("`{name}` is not on PATH: install it, or give its path in the target file"),
        path if path.is_file() => format!("{name} is not executable: run `chmod +x` on it"),
        _ => format!("{name} does not exist: a relative path starts from the target file's folder"),
    })?;
    Ok([path.display().to_string()].into_iter().chain(words[1..].iter().cloned()).collect())
}

/// What a short-lived helper printed.
pub(crate) struct Printed {
    /// It exited with status 0, or printed more than is kept.
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    /// Its standard output, or its complaint.
    pub fn text(self) -> Result<String, String> {
        if self.succeeded { Ok(String::from_utf8_lossy(&self.stdout).into_owned()) } else { Err(self.complaint()) }
    }

    pub fn complaint(&self) -> String {
        last_words(&self.stderr)
    }
}

/// Runs a helper to its end, within bounds of time and output.
pub(crate) async fn ask(mut command: Command) -> Result<Printed, String> {
    let name = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| format!("cannot start {name}: {error}"))?;
    let mut out = child.stdout.take().expect("stdout is piped");
    let mut err = child.stderr.take().expect("stderr is piped");
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let finished = async {
        tokio::try_join!(read_head(&mut out, &mut stdout), read_head(&mut err, &mut stderr)).is_err()
            || child.wait().await.is_ok_and(|status| status.success())
    };
    match timeout(PATIENCE, finished).await {
        Ok(succeeded) => Ok(Printed { succeeded, stdout, stderr }),
        Err(_) => Err(format!("{name} gave no answer in {} s", PATIENCE.as_secs())),
    }
}

pub(crate) fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name and SHA-256 of each of these that is a readable file.
pub(crate) async fn digests(paths: Vec<PathBuf>) -> Vec<(String, String)> {
    let all = move || {
        let files = paths.iter().filter(|path| path.is_absolute() && path.is_file() && !path.starts_with("/proc"));
        files.filter_map(|path| Some((file_name(path), digest(path).ok()?))).collect()
    };
    spawn_blocking(all).await.unwrap_or_default()
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
