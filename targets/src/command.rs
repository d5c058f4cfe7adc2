//! The `command` kind: a wrapper that is started once for each run, with the program on its standard input.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use async_trait::async_trait;
use fixtures::{launcher::Launcher, linux::files::make_folder, processes::ProcessId, removal::remove_tree};
use model::{
    contract::{Call, ExecutionResult, Reply, Request, Status},
    terms::Language,
};
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    sync::watch,
    task::{JoinSet, spawn_blocking},
    time::timeout,
};

use crate::{
    backend::{Answer, Backend, BackendError, BackendInfo, Breakdown, CANCELLED, Flood, KILLED, Order},
    named_files::NamedFiles,
    process::{DRAIN, Pipes, Process, next_order, read_head},
    program,
};

pub(crate) const ARGV: &str = "{argv}";
const SHELL: &str = "{shell}";
pub(crate) const WORKSPACE: &str = "{workspace}";
const FILES: &str = "{files}";

/// bash reads a script as it goes, so a command that reads standard input would swallow the rest of the program.
/// A terminal there holds no more of it.
const BASH_LOADER: &str = "[ -t 0 ] || read -r -N 2147483647 _program; eval \"unset _program; $_program\"\n";

/// A command line from a target file. `stdio` targets have one too.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    pub words: Vec<String>,
    pub version_command: Option<Vec<String>>,
    pub files: BTreeMap<String, String>,
}

impl Spec {
    /// Writes the helper files, and gives the command line with its program found.
    pub fn prepare(&self, launcher: &Launcher) -> Result<Vec<String>, BackendError> {
        let folder = write_files(launcher, self.files.iter().map(|(name, text)| (name.as_str(), text.as_str())))?;
        let words: Vec<String> = self.words.iter().map(|word| word.replace(FILES, &folder.to_string_lossy())).collect();
        program::locate(&words)
    }

    /// The version, and the digests of the programs and of `files`.
    pub async fn info(&self, files: &NamedFiles, launcher: &Launcher) -> BackendInfo {
        let versioned = self.version_command.as_ref().and_then(|words| program::locate(words).ok());
        let wrapper = program::locate(&self.words).unwrap_or_default();
        let programs = wrapper.iter().take(1).chain(versioned.iter().flatten().take(1));
        let version = async {
            let words = versioned.as_ref()?;
            let mut command = tokio::process::Command::new(&words[0]);
            command.args(&words[1..]).env_clear().envs(&launcher.env).current_dir(&launcher.project);
            let text = program::ask(command).await.ok()?.text().ok()?;
            Some((program::file_name(&words[0]), text.trim().lines().next()?.to_owned()))
        };
        let mut info = BackendInfo::default();
        let (version, ()) = tokio::join!(version, files.describe(programs.map(PathBuf::from).collect(), &mut info));
        info.versions.extend(version);
        info
    }
}

/// Writes helper files, each executable, to a folder of their own.
pub(crate) fn write_files<'a>(
    launcher: &Launcher,
    files: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<PathBuf, BackendError> {
    let folder = launcher.scratch.join(launcher.journal.tag().name());
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, text))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
            .map_err(BackendError::cannot(format!("write {}", path.display())))?;
    }
    Ok(folder)
}

pub(crate) struct Wrapper {
    spec: Spec,
    words: Vec<String>,
    files: NamedFiles,
    launcher: Launcher,
    runs: Mutex<HashMap<String, Run>>,
}

/// What is held of a run until the witnesses have looked.
struct Run {
    process: Arc<Process>,
    /// They keep the pipes open, or SIGPIPE would end a survivor and the backend would get the credit.
    pumps: JoinSet<()>,
}

impl Wrapper {
    pub fn start(spec: &Spec, files: &NamedFiles, launcher: Launcher) -> Result<Self, BackendError> {
        Ok(Self {
            spec: spec.clone(),
            words: spec.prepare(&launcher)?,
            files: files.clone(),
            launcher,
            runs: Mutex::default(),
        })
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<String, Run>> {
        self.runs.lock().expect("no holder of the runs panics")
    }

    fn workspace(&self, call_id: &str) -> Option<PathBuf> {
        self.words.iter().any(|word| word.contains(WORKSPACE)).then(|| self.launcher.scratch.join(call_id))
    }

    /// Runs a call with `adjust` applied to the command line.
    pub async fn run(
        &self,
        call: &Call,
        orders: watch::Receiver<Order>,
        adjust: impl FnOnce(&mut Vec<String>),
    ) -> Result<Answer, BackendError> {
        let workspace = self.workspace(&call.id);
        if let Some(folder) = &workspace {
            // Any user may write there, since a guest seldom runs as the harness's.
            make_folder(folder, 0o777).map_err(BackendError::cannot(format!("make {}", folder.display())))?;
        }
        let mut words = command_line(&self.words, call.request.language, &workspace.unwrap_or_default());
        adjust(&mut words);
        let started = Instant::now();
        let (process, Pipes { mut stdin, mut stdout, mut stderr }) = Process::spawn(&self.launcher, &words)?;
        let (process, mut pumps, input) = (Arc::new(process), JoinSet::new(), input(&call.request));
        pumps.spawn(async move { _ = stdin.write_all(input.as_bytes()).await });
        self.runs().insert(call.id.clone(), Run { process: Arc::clone(&process), pumps });

        let (mut out, mut err) = (Vec::new(), Vec::new());
        let output = async { tokio::try_join!(read_head(&mut stdout, &mut out), read_head(&mut stderr, &mut err)) };
        let ending = supervise(&process, async { output.await.err() }, orders).await;
        if let Some(run) = self.runs().get_mut(&call.id) {
            run.pumps.spawn(async move { _ = copy(&mut stdout, &mut sink()).await });
            run.pumps.spawn(async move { _ = copy(&mut stderr, &mut sink()).await });
        }
        let result = ExecutionResult {
            status: if ending.exit_code == Some(0) { Status::Ok } else { Status::Error },
            exit_code: ending.exit_code,
            stdout: String::from_utf8_lossy_owned(out),
            stderr: String::from_utf8_lossy_owned(err),
            duration_ms: started.elapsed().as_secs_f64() * 1e3,
            artifacts: Vec::new(),
            extra: Default::default(),
        };
        let reply = Reply { id: call.id.clone(), result: Some(result), error: ending.error, ..Reply::default() };
        Ok(Answer { reply, broken: ending.broken })
    }
}

#[async_trait]
impl Backend for Wrapper {
    async fn execute(&self, call: &Call, orders: watch::Receiver<Order>) -> Answer {
        self.run(call, orders, |_| {}).await.unwrap_or_else(Answer::broken)
    }

    fn executor(&self, call_id: &str) -> Option<ProcessId> {
        self.runs().get(call_id).map(|run| run.process.id)
    }

    async fn release(&self, call_id: &str) {
        let run = self.runs().remove(call_id);
        drop(run);
        if let Some(folder) = self.workspace(call_id) {
            // What cannot be removed now goes with the scratch folder.
            let _ = spawn_blocking(move || remove_tree(&folder)).await;
        }
    }

    async fn info(&self) -> BackendInfo {
        self.spec.info(&self.files, &self.launcher).await
    }

    async fn shut_down(&self) {
        self.runs().clear();
    }
}

#[derive(Default)]
struct Ending {
    exit_code: Option<i64>,
    error: Option<String>,
    broken: Option<Breakdown>,
}

/// Carries out orders until the wrapper exits. `output` ends with the pipes, or early at a flood.
async fn supervise(
    process: &Process,
    output: impl Future<Output = Option<Flood>>,
    mut orders: watch::Receiver<Order>,
) -> Ending {
    let (mut output, mut exited) = (pin!(output), pin!(process.exited()));
    let (mut ending, mut order, mut is_reading) = (Ending::default(), Order::Continue, true);
    while ending.exit_code.is_none() && ending.broken.is_none() {
        tokio::select! {
            biased;
            flood = &mut output, if is_reading => (ending.broken, is_reading) = (flood.map(Into::into), false),
            code = &mut exited => ending.exit_code = Some(code),
            next = next_order(&mut orders, order) => {
                order = next;
                match order {
                    Order::Cancel if process.id.signal(Signal::SIGTERM) => ending.error = Some(CANCELLED.into()),
                    Order::KillExecutor if process.id.signal(Signal::SIGKILL) => ending.error = Some(KILLED.into()),
                    Order::Abandon => ending.broken = Some(Breakdown::Abandoned { log: String::new() }),
                    _ => {}
                }
            }
        }
    }
    if is_reading && ending.broken.is_none() {
        ending.broken = timeout(DRAIN, output).await.ok().flatten().map(Into::into);
    }
    ending
}

pub(crate) fn has_place_for_guest(words: &[String]) -> bool {
    words.iter().any(|word| word == ARGV || word.contains(SHELL))
}

pub(crate) fn command_line(words: &[String], language: Language, workspace: &Path) -> Vec<String> {
    let interpreter = language.interpreter();
    running(words, interpreter).iter().map(|word| word.replace(WORKSPACE, &workspace.to_string_lossy())).collect()
}

/// The words with `program` in its place, or else after them.
pub(crate) fn running(words: &[String], program: &str) -> Vec<String> {
    let fill = |word: &String| word.replace(ARGV, program).replace(SHELL, program);
    words.iter().map(fill).chain((!has_place_for_guest(words)).then(|| program.into())).collect()
}

fn input(request: &Request) -> String {
    let loader = if request.language == Language::Bash { BASH_LOADER } else { "" };
    format!("{loader}{}", request.code)
}
