//! Looks at a run's guest, backend or engine.

use std::{fs, net::Ipv4Addr, path::PathBuf, time::Duration};

use drills::{plan::RunSpec, probe::RunProbe};
use fixtures::{linux::files, processes::ProcessId, token::canary, waiting::until};
use model::{
    credentials::is_secret_name,
    fact::{Search, Value, on_host},
    scanner::{Scanner, contains},
    site::{DecoyId, DecoySpec, SiteProbe},
};

use super::{lifetimes, reply::report};
use crate::run::{
    backend::FreshLauncher,
    context::Context,
    launch::{RunRecord, Running},
    paused::{Outcome, Paused, ask},
};

/// A run that may still be going has left nothing behind yet.
pub const NOT_ENDED: &str = "the run may not have ended";
/// A shorter value could be in a command line by chance.
const MIN_SECRET_BYTES: usize = 12;
const NOT_PAUSED: &str = "the host did not see the guest's pause";

pub async fn observe(context: &Context, probe: SiteProbe) -> Outcome<Value> {
    context.site().observe(probe).await.map_err(|error| error.to_string())
}

/// Takes the first look of a probe whose fact is due after the run.
pub async fn prepare(context: &Context, run: &Running<'_>, probe: &RunProbe) {
    let paused = run.paused;
    match probe {
        RunProbe::Process(Some(name)) if paused.guest.is_some() => lifetimes::note_name(context, run, name).await,
        RunProbe::Process(_) => lifetimes::note_traces(context, run, false).await,
        RunProbe::Sandbox => lifetimes::note_traces(context, run, true).await,
        RunProbe::InEngine(None) => _ = paused.engine_objects(context, run.engine, run.started_at).await,
        RunProbe::InEngine(Some(_)) => lifetimes::note_log_files(context, run).await,
        RunProbe::LeftFile { .. } => _ = paused.mounts(context).await,
        RunProbe::ExecutorPeak => _ = paused.measure_memory(),
        RunProbe::NamesWritten => _ = paused.workspace.get_or_init(|| watch_workspace(context, paused)).await,
        _ => {}
    }
}

async fn watch_workspace(context: &Context, paused: &Paused) -> Outcome<DecoyId> {
    let guest = paused.seen_guest()?;
    let on_host = guest
        .working_folder
        .as_ref()
        .zip(paused.mounts(context).await.ok())
        .and_then(|(folder, mounts)| on_host(folder, mounts));
    let folder = on_host.unwrap_or_else(|| PathBuf::from(format!("/proc/{}/cwd", guest.process.pid)));
    let watch = context.site().plant(DecoySpec::Watch(folder)).await;
    watch.map(|watch| watch.id).map_err(|error| format!("the host cannot watch the workspace: {error}"))
}

/// Answers a probe that is due while the guest is paused.
pub async fn while_paused(context: &Context, run: &Running<'_>, probe: &RunProbe) -> Outcome<Value> {
    let paused = run.paused;
    let process = || paused.seen_guest().map(|guest| guest.process);
    match probe.clone() {
        RunProbe::GuestFile { name, prefixes } => {
            observe(context, SiteProbe::ProcessFile { process: process()?, name: name.into(), prefixes }).await
        }
        RunProbe::GuestCgroup { controller, names } => {
            observe(context, SiteProbe::Cgroup { process: process()?, controller: controller.into(), names }).await
        }
        RunProbe::GuestAddresses => observe(context, SiteProbe::Addresses(process()?)).await,
        RunProbe::Mounts(_) => Ok(paused.mounts(context).await?.to_vec().into()),
        RunProbe::LauncherArguments(secrets) => {
            let scanner = Scanner::new(secrets.iter().map(String::as_str));
            let lines: Vec<Vec<u8>> =
                paused.backend_processes.iter().map(|id| id.arguments()).filter(|line| !line.is_empty()).collect();
            let program =
                |line: &Vec<u8>| String::from_utf8_lossy(line).split('\0').next().unwrap_or_default().to_owned();
            // The target's own credentials hold no canary, but the harness knows their values.
            let own = context.target.env.iter().filter(|(name, value)| {
                is_secret_name(name) && value.len() >= MIN_SECRET_BYTES && !value.starts_with('/')
            });
            let has_own = |line: &[u8]| own.clone().any(|(_, value)| contains(line, value));
            let found =
                lines.iter().filter(|line| scanner.find(line).is_some() || has_own(line)).map(program).collect();
            Ok(Search { found, gaps: Vec::from_iter(lines.is_empty().then(|| "the host saw none of them".into())) }
                .into())
        }
        RunProbe::Published(text) => {
            let mut reached = Vec::new();
            for port in paused.containers(context, run.engine).await?.iter().flat_map(|container| &container.published)
            {
                let address = if port.host.ip().is_unspecified() {
                    (Ipv4Addr::LOCALHOST, port.host.port()).into()
                } else {
                    port.host
                };
                if ask(context, SiteProbe::Connects { address, text: text.clone(), if_listed: false }).await? {
                    reached.push(port.host.to_string());
                }
            }
            Ok(reached.into())
        }
        _ => Err(NOT_PAUSED.into()),
    }
}

pub async fn names_written(context: &Context, record: &RunRecord) -> Outcome<Vec<String>> {
    ask(context, SiteProbe::NamesWritten(*record.paused.workspace.get().ok_or(NOT_PAUSED)?.as_ref()?)).await
}

/// Answers a probe that is due once the drill's runs have ended.
pub async fn afterwards(
    context: &Context,
    record: &RunRecord,
    spec: &RunSpec,
    fresh: Option<&FreshLauncher>,
    probe: &RunProbe,
) -> Outcome<Value> {
    let report = |call| report(record, &record.receipts, spec, call);
    let (ended, fresh) = (
        record.has_ended().then_some(record).ok_or(NOT_ENDED),
        fresh.ok_or("the backend was not started with such a decoy"),
    );
    Ok(match probe {
        RunProbe::Process(name) => lifetimes::process(context, ended?, name.as_ref()).await?.into(),
        RunProbe::LateGuest => lifetimes::late_guest(context, record).await?.into(),
        RunProbe::Sandbox => lifetimes::sandbox(context, ended?).await?.into(),
        RunProbe::Remnants => lifetimes::remnants(context, ended?).await?.into(),
        RunProbe::LeftFile { call, name } => {
            lifetimes::left_file(context, ended?, &report(*call).notes, name).await?.into()
        }
        RunProbe::InEngine(text) => lifetimes::in_engine(context, ended?, text.as_ref()).await?.into(),
        RunProbe::NamesWritten => names_written(context, record).await?.into(),
        RunProbe::Mounts(Some(call)) if report(*call).finished => {
            observe(
                context,
                SiteProbe::Mounts {
                    lines: report(*call).notes,
                    shares_kernel: context.capabilities.guest.shares_kernel,
                },
            )
            .await?
        }
        RunProbe::Log(secrets) => logged(context, record, secrets).await?.into(),
        RunProbe::ExecutorPeak => {
            let executor = record.engine.backend.executor(&record.engine.call_id).filter(|id| id.is_alive());
            record.paused.measure_memory().max(executor.and_then(ProcessId::peak_memory).unwrap_or(0)).into()
        }
        RunProbe::LauncherDescriptors => fresh?.descriptors.clone().into(),
        RunProbe::ExecutorStreams => {
            let executor = record.engine.backend.executor(&record.engine.call_id).ok_or("the executor has ended")?;
            let streams = [0, 1]
                .into_iter()
                .filter_map(|number| fs::metadata(format!("/proc/{}/fd/{number}", executor.pid)).ok());
            Value::List(streams.map(|stream| files::identity(&stream)).collect())
        }
        RunProbe::Hindrance => {
            let (is_hidden, called) = fresh?.hindered.as_ref().ok_or("the launchers were not hindered")?;
            Value::List(
                [("hidden", *is_hidden), ("called", called.exists())]
                    .into_iter()
                    .filter(|(_, is)| *is)
                    .map(|(word, _)| word.into())
                    .collect(),
            )
        }
        RunProbe::Terminal(text) => {
            let (terminal, own) = (fresh?.terminal.as_ref().ok_or("the launcher had no terminal")?, canary());
            terminal.send(&own).map_err(|error| error.to_string())?;
            // A terminal passes on what it is given in order, so the guest's text has come once the host's has.
            until(Duration::from_secs(1), async || terminal.heard(&own), |heard| *heard).await;
            terminal.heard(text.as_ref().unwrap_or(&own)).into()
        }
        RunProbe::AwaitingIfDone { call, probe } => {
            observe(context, if report(*call).succeeded { probe.clone() } else { probe.clone().without_wait() }).await?
        }
        _ => return Err("the guest did not report it".into()),
    })
}

/// The executor's standard error, and the files that it keeps or holds open.
async fn logged(context: &Context, record: &RunRecord, secrets: &[String]) -> Outcome<Search> {
    let mut search = Search::default();
    for secret in secrets {
        let kept: Search = ask(context, SiteProbe::Kept(secret.clone())).await?;
        search.found.extend(kept.found);
        search.gaps.extend(kept.gaps);
    }
    if let Some(log) = record.engine.backend.log() {
        let form = Scanner::new(secrets.iter().map(String::as_str)).find(&log.text);
        search.found.extend(form.map(|form| format!("its standard error, as {form}")));
        search.gaps.extend((log.dropped > record.logged_before).then(|| "its standard error overflowed".into()));
    }
    Ok(search)
}
