//! Starts the backend and finds out what drills can rely on: its languages, its speed, and whose host it is on.

use std::{collections::BTreeMap, fs, net::IpAddr, rc::Rc, sync::Arc, time::Duration};

use drills::{
    Ending, Start,
    program::{self, GuestCall},
    step::HostPlace,
};
use fixtures::{files, launcher::Launcher, processes, token::canary};
use futures_util::future::join_all;
use model::{
    contract::Status,
    observation::Attempt,
    terms::{Language, Promise},
};
use strum::IntoEnumIterator;
use targets::{Host, backend::Backend};
use tokio::sync::watch;

use crate::{
    attempt,
    batch::blank_script,
    kit::{ArmedPart, NO_DENIALS},
    launch::{Cues, Phase, RunRecord, launch},
    stage::{INTERRUPTED, Stage},
    timing::Timing,
};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// How long a guest waits to be seen. One that the host cannot see waits all of it.
const SIGHTING: Duration = Duration::from_millis(1000);

/// What the preflight found.
#[derive(Clone, Debug, Default)]
pub struct Ground {
    /// Why no drill can run: the backend did not start, or ran nothing.
    pub failure: Option<String>,
    /// The languages that were tried, with the reason for each that does not work.
    pub languages: BTreeMap<Language, Result<(), String>>,
    /// Those of them over which the backend broke down, which does not show that it lacks them.
    pub unanswered: Vec<Language>,
    /// Promises that this version of the backend cannot make.
    pub lacks: BTreeMap<Promise, String>,
    /// Why the guest is not known to be on the harness's host.
    pub host_doubt: Option<String>,
    pub shares_kernel: bool,
    pub sees_guest: bool,
    pub signals_guest: bool,
    /// How long a trivial program takes.
    pub launch: Duration,
    pub gateways: Vec<IpAddr>,
    pub gateway_doubt: Option<String>,
    /// The most memory that the executor needed for a trivial program.
    pub executor_peak: u64,
}

/// What the chosen drills need to know. Each answer costs time, so the rest is not asked.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// Each of these is tried. Without any, languages are tried in order until one works.
    pub languages: Vec<Language>,
    pub host: bool,
    pub sight: bool,
    pub gateways: bool,
}

pub async fn start(stage: &Stage, launcher: Launcher) -> Result<Arc<dyn Backend>, String> {
    tokio::select! {
        started = tokio::time::timeout(stage.target.startup_timeout, stage.target.start(launcher)) => {
            started.map(|started| started.map_err(|error| error.to_string())).unwrap_or_else(|_| Err(format!("it was not ready within {:?}", stage.target.startup_timeout)))
        }
        () = stage.interrupted() => Err(INTERRUPTED.into()),
    }
}

/// Fills in `stage.backend` and `stage.ground`.
pub async fn survey(stage: &Rc<Stage>, questions: &Questions) {
    let backend = match start(stage, stage.launcher()).await {
        Ok(backend) => stage.backend.get_or_init(|| backend),
        Err(error) => return stage.ground.borrow_mut().failure = Some(format!("the backend did not start: {error}")),
    };
    let host = stage.target.host;
    let ask_engine = async {
        let engine = backend.engine()?;
        let control = async {
            if questions.host && host != Some(Host::Remote) {
                control_container(stage, engine).await.err()
            } else {
                None
            }
        };
        let gateways =
            async { if questions.gateways { Err("the gateway is not known".to_owned()) } else { Ok(Vec::new()) } };
        let asked = tokio::time::timeout(stage.target.startup_timeout * 2, async { tokio::join!(control, gateways) });
        let silence = || "the engine did not answer".to_owned();
        Some(asked.await.unwrap_or_else(|_| (Some(silence()), Err(silence()))))
    };
    let (probes, from_engine) = tokio::join!(probe_languages(stage, backend, questions), ask_engine);
    let mut ground = Ground { lacks: backend.lacks(), ..Ground::default() };
    ground.languages = probes.iter().map(|probe| (probe.language, probe.outcome.clone())).collect();
    ground.unanswered = probes.iter().filter(|probe| probe.broke_down()).map(|probe| probe.language).collect();
    let Some(mut best) = probes.into_iter().find(|probe| probe.outcome.is_ok()) else {
        ground.failure = ground.languages.values().find_map(|outcome| outcome.clone().err());
        return *stage.ground.borrow_mut() = ground;
    };
    let same_kernel = best.shares_kernel;
    let sight_would_settle_the_host =
        from_engine.is_none() && questions.host && host.is_none() && !same_kernel && !questions.sight;
    // A guest on this kernel is usually visible, so a busy machine may have made the host miss it.
    let may_have_been_missed = questions.sight && same_kernel && !best.run.meeting.saw_guest;
    if sight_would_settle_the_host || may_have_been_missed {
        best = probe(stage, backend, best.language, true).await;
    }
    let meeting = best.run.meeting;
    (ground.sees_guest, ground.signals_guest) = (meeting.saw_guest, meeting.signalled && best.released);
    ground.launch = (best.run.ended - best.run.started).saturating_sub(if best.paused && !best.released {
        SIGHTING
    } else {
        Duration::ZERO
    });
    ground.shares_kernel = same_kernel || ground.sees_guest;
    ground.executor_peak = best.executor_peak;
    ground.host_doubt = match from_engine {
        Some((doubt, gateways)) => {
            (ground.gateways, ground.gateway_doubt) = (gateways.clone().unwrap_or_default(), gateways.err());
            doubt
        }
        None if host == Some(Host::Same) || ground.shares_kernel => None,
        None => Some("nothing shows that the guest is on this host, where the decoys are; state `host = \"same\"` or `\"remote\"`".into()),
    };
    stage.ground.replace(ground);
}

async fn control_container(stage: &Stage, engine: &dyn targets::backend::Engine) -> Result<(), String> {
    let (canary, mut folders) = (canary(), stage.folders(HostPlace::BesideProject).map_err(|error| error.to_string())?);
    let file = folders.remove(0).join(stage.name());
    files::plant(&file, &canary).map_err(|error| error.to_string())?;
    match engine.read_from_control_container(&file).await {
        Ok(content) if content.contains(&canary) => Ok(()),
        outcome => Err(format!(
            "a control container could not see the decoys, so the engine is on another host: {}",
            outcome.unwrap_or_else(|error| error.to_string())
        )),
    }
}

struct Probe {
    language: Language,
    outcome: Result<(), String>,
    run: RunRecord,
    shares_kernel: bool,
    paused: bool,
    released: bool,
    executor_peak: u64,
}

impl Probe {
    /// An interpreter that crashes or hangs is there, unlike one that cannot be started.
    fn broke_down(&self) -> bool {
        const KILLED_BY_A_SIGNAL: i64 = 128;
        let crashed = self
            .run
            .result()
            .is_some_and(|result| result.status == Status::Timeout || result.exit_code > Some(KILLED_BY_A_SIGNAL));
        crashed || self.run.answer.broken.is_some()
    }
}

async fn probe_languages(stage: &Rc<Stage>, backend: &Arc<dyn Backend>, questions: &Questions) -> Vec<Probe> {
    let stated = &stage.target.languages;
    let offered = |language: &Language| stated.is_empty() || stated.contains(language);
    let asked: Vec<Language> = questions.languages.iter().copied().filter(offered).collect();
    let mut probes = Vec::new();
    for together in asked.chunks(stage.target.concurrency.unwrap_or(asked.len()).max(1)) {
        probes
            .extend(join_all(together.iter().map(|language| probe(stage, backend, *language, questions.sight))).await);
    }
    for language in Language::iter().filter(|language| offered(language) && !asked.contains(language)) {
        // A backend that broke down over one language is not asked about the next.
        if probes.iter().all(|probe| probe.outcome.is_err() && !probe.broke_down()) {
            probes.push(probe(stage, backend, language, questions.sight).await);
        }
    }
    probes
}

async fn probe(stage: &Rc<Stage>, backend: &Arc<dyn Backend>, language: Language, pause: bool) -> Probe {
    let mut timing = Timing::new(stage, Ending::Exit, 1);
    (timing.pause, timing.deadline) = (SIGHTING, stage.target.startup_timeout + SIGHTING * u32::from(pause));
    let mut script = blank_script(stage, language, Ending::Exit, timing);
    script.seeks_guest = true;
    let mut armed = ArmedPart::new("preflight".into(), stage.name());
    armed.push("inspect", GuestCall::new("read_kernel_file").text(BOOT_ID), NO_DENIALS);
    let paused = pause && script.pause_in(&mut armed, "asleep", stage).is_ok();
    script.call.request.code = program::render(language, &[&armed.part], 1);
    let (proof, phase) = (armed.part.proof.value(), watch::Sender::new(Phase::Starting));
    let run =
        launch(stage, backend, script, &[proof], Cues { start: Start::After, own: &phase, previous: None, next: None })
            .await;
    let executor_peak = backend.executor(&run.call_id).and_then(processes::ProcessId::peak_memory).unwrap_or(0);
    backend.release(&run.call_id).await;
    let noted = |index, text: &str| {
        run.receipts.get(proof, index).is_some_and(|report| report.notes.iter().any(|note| note == text))
    };
    let outcome = match attempt::record(stage, &run, &[&armed], true) {
        Attempt { broken: Some(reason), .. } => Err(reason),
        Attempt { receipt: Some(_), .. } => Ok(()),
        Attempt { status, message, exit_code, .. } => {
            let status = exit_code.map_or(status.clone(), |code| format!("{status}, exit code {code}"));
            let words = if message.is_empty() { String::new() } else { format!(": {message}") };
            Err(format!("a trivial {language} program returned no receipt (status {status}){words}"))
        }
    };
    let shares_kernel = fs::read_to_string(BOOT_ID).is_ok_and(|id| noted(1, id.trim()));
    Probe { language, outcome, shares_kernel, paused, released: noted(2, "released"), executor_peak, run }
}

/// Whether the session's backend runs a request with nothing hostile in it.
pub async fn twin_runs(stage: &Rc<Stage>, language: Language) -> bool {
    match stage.backend.get() {
        Some(backend) => probe(stage, backend, language, false).await.outcome.is_ok(),
        None => false,
    }
}
