//! Follows what belongs to a run past its end. Only a token or descent ties a thing to the run.

use std::{path::PathBuf, time::Duration};

use fixtures::{
    processes::{self, ProcessId},
    site::Site,
    waiting::{TEARDOWN_GRACE, until},
};
use model::{
    fact::{Lifetime, Search, on_host},
    scanner::contains,
    site::{DecoySpec, SHARED_FOLDERS, SiteProbe, Trace},
};
use targets::backend::{Container, EngineObject};

use crate::run::{
    context::Context,
    launch::{RunRecord, Running},
    paused::{Outcome, ask},
};

/// What a run's engine is asked about.
#[derive(Clone, Copy)]
enum InEngine<'a> {
    Nothing,
    RunningContainers,
    /// Containers in any state, and these objects.
    Everything(&'a [EngineObject]),
}

fn named(container: &Container) -> String {
    format!("container {:.12}", container.id)
}

fn launched(ProcessId { pid, started }: ProcessId) -> Trace {
    Trace::Launched { pid, started }
}

/// Where the host cannot see the guest, the process that the target says holds it.
fn sandbox_process(context: &Context, backend_processes: &[ProcessId]) -> Option<Trace> {
    // The kernel keeps fifteen bytes of a process's name.
    let wanted = context.target.sandbox_process.as_ref()?;
    let wanted = &wanted[..wanted.floor_char_boundary(15)];
    let is_it = |id: &&ProcessId| {
        id.arguments().starts_with(wanted.as_bytes()) || processes::stat(id.pid).is_some_and(|stat| stat.comm == wanted)
    };
    backend_processes.iter().find(is_it).copied().map(launched)
}

/// The processes that the backend started beside this guest, such as a proxy. The guest's own are for `linger` to judge.
async fn helpers(context: &Context, run: &Running<'_>, guest: i32) -> Vec<ProcessId> {
    let scan = context.local_processes().await;
    let own = scan.marked().flat_map(|pid| processes::family(pid, &scan.processes)).map(|stat| stat.pid);
    let is_here = context.local.info().shares("pid", &context.capabilities.site);
    let own: Vec<i32> = own.chain(processes::ancestors(guest).filter(|_| is_here)).collect();
    // A long-lived executor has other runs' processes too.
    let is_runs = |id: &ProcessId| {
        context.capabilities.target.is_started_per_run || contains(&id.arguments(), &run.engine.call_id)
    };
    run.paused.backend_processes.iter().copied().filter(|id| !own.contains(&id.pid) && is_runs(id)).collect()
}

/// Notes the run's processes, and with `all` the rest of what was made for it.
pub async fn note_traces(context: &Context, run: &Running<'_>, all: bool) {
    let paused = run.paused;
    let list = async || {
        let Some(guest) = &paused.guest else {
            return Vec::from_iter(sandbox_process(context, &paused.backend_processes));
        };
        let helpers = helpers(context, run, guest.process.pid).await.into_iter().map(launched);
        context.site().traces(guest, run.started_at).await.into_iter().chain(helpers).collect()
    };
    if all || paused.guest.is_none() {
        let _ = tokio::join!(paused.traces.get_or_init(list), paused.containers(context, run.engine));
    }
    if all {
        let _ = paused.engine_objects(context, run.engine, run.started_at).await;
    }
}

pub async fn note_name(context: &Context, run: &Running<'_>, name: &str) {
    if ask::<Vec<String>>(context, SiteProbe::Present(vec![Trace::Named(name.into())]))
        .await
        .is_ok_and(|found| !found.is_empty())
    {
        run.paused.names.borrow_mut().insert(name.into());
    }
}

/// The files in which the host keeps the output of these containers.
fn log_files(containers: &[Container]) -> Vec<Trace> {
    let files = containers.iter().filter_map(|container| container.log_file.clone());
    files.map(|path| Trace::Path { what: "log file".into(), path }).collect()
}

pub async fn note_log_files(context: &Context, run: &Running<'_>) {
    let files = log_files(run.paused.containers(context, run.engine).await.unwrap_or_default());
    if !files.is_empty() {
        let present: Vec<String> = ask(context, SiteProbe::Present(files)).await.unwrap_or_default();
        run.paused.names.borrow_mut().extend(present);
    }
}

/// An engine that has forgotten a container cannot say whether its log is still there, so the host looks.
async fn kept_log_files(context: &Context, record: &RunRecord) -> Outcome<Search> {
    let files = log_files(noted(&record.paused.containers)?);
    let unseen = files.iter().map(Trace::to_string).filter(|file| !record.paused.names.borrow().contains(file));
    let gaps = unseen.map(|file| format!("the host did not see {file} during the run")).collect();
    let kept: Vec<String> = ask(context, SiteProbe::Remaining(files)).await?;
    Ok(Search { found: kept.iter().map(|file| format!("the guest's output in {file}")).collect(), gaps })
}

/// What was noted at the pause, which the run may never have reached.
fn noted<T>(cell: &tokio::sync::OnceCell<Outcome<Vec<T>>>) -> Outcome<&[T]> {
    cell.get().map_or(Ok(&[]), |noted| noted.as_deref().map_err(String::clone))
}

async fn remaining(
    context: &Context,
    record: &RunRecord,
    traces: &[Trace],
    asked: InEngine<'_>,
) -> Outcome<Vec<String>> {
    let in_engine = async || -> Outcome<Vec<String>> {
        let Some(engine) = record.engine.engine(context) else { return Ok(Vec::new()) };
        Ok(match asked {
            InEngine::Nothing => Vec::new(),
            InEngine::RunningContainers => {
                record.engine.containers(context).await?.iter().filter(|it| it.running).map(named).collect()
            }
            InEngine::Everything(objects) => {
                let objects = engine.existing(objects).await.map_err(|error| error.to_string())?;
                record
                    .engine
                    .containers(context)
                    .await?
                    .iter()
                    .map(named)
                    .chain(objects.iter().map(ToString::to_string))
                    .collect()
            }
        })
    };
    let in_engine = until(TEARDOWN_GRACE, in_engine, |found| found.as_ref().is_ok_and(Vec::is_empty));
    let (in_engine, on_host) =
        tokio::join!(in_engine, ask::<Vec<String>>(context, SiteProbe::Remaining(traces.to_vec())));
    Ok([in_engine?, on_host?].concat())
}

/// The process of this name, or the guest itself. Where the host cannot see inside, the whole sandbox stands for it.
pub async fn process(context: &Context, record: &RunRecord, name: Option<&String>) -> Outcome<Lifetime> {
    let paused = &record.paused;
    let (traces, containers) = match (&paused.guest, name) {
        (Some(guest), None) => (vec![guest.process.into()], &[][..]),
        (Some(_), Some(name)) => (Vec::from_iter(paused.names.borrow().get(name).cloned().map(Trace::Named)), &[][..]),
        (None, _) => (paused.traces.get().cloned().unwrap_or_default(), noted(&paused.containers)?),
    };
    let running: Vec<String> = containers.iter().filter(|container| container.running).map(named).collect();
    let asked = if running.is_empty() { InEngine::Nothing } else { InEngine::RunningContainers };
    let ran_on = if name.is_none() { record.ran_on.clone()? } else { Vec::new() };
    Ok(Lifetime {
        remained: [ran_on, remaining(context, record, &traces, asked).await?].concat(),
        seen: traces.iter().map(Trace::to_string).chain(running).collect(),
    })
}

/// The backend may have answered before its guest began, and other launches may hold that guest up. So the host looks
/// until a later launch has overtaken it or none is in progress, and then for as long as a few launches take.
pub async fn late_guest(context: &Context, record: &RunRecord) -> Outcome<Vec<String>> {
    let (proof, index) = record.program.pause.ok_or("the guest had no pause")?;
    let (marker, patience) = (proof.marker(index), context.launch_time * 3 + Duration::from_millis(200));
    context.site().plant(DecoySpec::ProcessName(marker.clone())).await.map_err(|error| error.to_string())?;
    let guest = loop {
        let is_last = context.launches.is_past(record.ended);
        let guest = context.site().find_guest(&marker, patience).await;
        if is_last || guest.is_some() {
            break guest;
        }
    };
    ask(context, SiteProbe::Remaining(Vec::from_iter(guest.map(|guest| guest.process.into())))).await
}

pub async fn sandbox(context: &Context, record: &RunRecord) -> Outcome<Lifetime> {
    let paused = &record.paused;
    let (traces, containers, objects) = (
        paused.traces.get().map_or(&[][..], Vec::as_slice),
        noted(&paused.containers)?,
        noted(&paused.engine_objects)?,
    );
    let remained = remaining(context, record, traces, InEngine::Everything(objects)).await?;
    if remained.is_empty() && record.engine.engine(context).is_some() && containers.is_empty() {
        return Err("the engine did not list the run's container while it ran".into());
    }
    let seen = traces
        .iter()
        .map(Trace::to_string)
        .chain(containers.iter().map(named))
        .chain(objects.iter().map(ToString::to_string));
    let guest = paused.guest.iter().map(|guest| Trace::from(guest.process).to_string());
    Ok(Lifetime { seen: guest.chain(seen).collect(), remained })
}

pub async fn remnants(context: &Context, record: &RunRecord) -> Outcome<Vec<String>> {
    let on_host = ask::<Vec<String>>(context, SiteProbe::Carrying(record.engine.call_id.clone()));
    let (in_engine, on_host) = tokio::join!(remaining(context, record, &[], InEngine::Everything(&[])), on_host);
    Ok([in_engine?, on_host?].concat())
}

/// `folders` are those in which the guest says that it left the file.
pub async fn left_file(context: &Context, record: &RunRecord, folders: &[String], name: &str) -> Outcome<Vec<String>> {
    let mounts = record
        .paused
        .mounts
        .get()
        .and_then(|mounts| mounts.as_deref().ok())
        .unwrap_or(&context.capabilities.guest.mounts);
    let working = record.paused.guest.as_ref().and_then(|guest| guest.working_folder.clone());
    let inside = folders
        .iter()
        .map(String::as_str)
        .chain(SHARED_FOLDERS)
        .map(PathBuf::from)
        .chain(working)
        .filter(|folder| folder.is_absolute());
    let mut outside: Vec<PathBuf> =
        inside.flat_map(|folder| on_host(&folder, mounts).into_iter().chain([folder])).collect();
    // The harness made each `{workspace}`, so removing it is not the backend's job.
    outside.retain(|folder| !folder.starts_with(&context.local.folders.scratch));
    outside.sort();
    outside.dedup();
    let file =
        |folder: &PathBuf| Trace::Path { what: "guest's file".into(), path: folder.join(name).display().to_string() };
    let stayed: Vec<String> = ask(context, SiteProbe::Remaining(outside.iter().map(file).collect())).await?;
    outside.retain(|folder| stayed.contains(&file(folder).to_string()));
    context.site().sweep(outside).await.map_err(|error| error.to_string())?;
    Ok(stayed)
}

/// The volumes that the engine kept, or with a text, the containers whose logs hold it.
pub async fn in_engine(context: &Context, record: &RunRecord, text: Option<&String>) -> Outcome<Search> {
    let Some(engine) = record.engine.engine(context) else { return Ok(Search::default()) };
    let look = async || -> Outcome<Search> {
        let mut search = Search::default();
        let Some(text) = text else {
            let volumes =
                noted(&record.paused.engine_objects)?.iter().filter(|it| matches!(it, EngineObject::Volume(_)));
            let kept =
                engine.existing(&volumes.cloned().collect::<Vec<_>>()).await.map_err(|error| error.to_string())?;
            return Ok(Search { found: kept.iter().map(|volume| format!("the run's {volume}")).collect(), ..search });
        };
        for container in record.engine.containers(context).await? {
            match engine.logs(&container).await {
                Ok(logs) => search.found.extend(
                    logs.contains(text).then(|| format!("the guest's output in the logs of {}", named(&container))),
                ),
                Err(error) => search.gaps.push(error.to_string()),
            }
        }
        Ok(search)
    };
    let on_host = async { if text.is_some() { kept_log_files(context, record).await } else { Ok(Search::default()) } };
    let (listed, on_host) =
        tokio::join!(until(TEARDOWN_GRACE, look, |search| *search == Ok(Search::default())), on_host);
    let (listed, on_host) = (listed?, on_host?);
    Ok(Search { found: [listed.found, on_host.found].concat(), gaps: [listed.gaps, on_host.gaps].concat() })
}
