//! Tries a language with a program that only describes its surroundings.

use std::{cell::RefCell, sync::Arc, time::Duration};

use drills::{Ending, guest::operation::Op, plan::NO_DENIALS};
use model::{
    contract::Status,
    fact::GuestMount,
    observation::Attempt,
    routes::ROUTE_FILES,
    site::{Reach, SiteProbe},
    terms::Language,
};
use targets::backend::{Backend, Breakdown, Engine};

use crate::{
    plan::readiness::LanguageSupport,
    run::{
        attempt,
        context::Context,
        launch::{RunRecord, Running, launch},
        pace::allowance_for_load,
        paused::ask,
        program::{Program, own_calls},
    },
};

/// How long a guest waits to be seen. One that the host cannot see waits all of it.
pub const SIGHTING: Duration = Duration::from_millis(1000);
/// A backend that fails now and then must not lose a language for the whole session.
const TRIES: usize = 3;
const NOT_FOUND: i64 = 127;
const NO_OUTPUT: &str = ". No standard output came back: check that a command passes on its standard input, or that \
    `stdout` in an HTTP target's `[response]` points at the output";
/// How backends and shells say that there is no such interpreter. Another language's says that the syntax is wrong.
const SIGNS_OF_ABSENCE: [&str; 9] = [
    "not found",
    "no such file",
    "enoent",
    "unsupported",
    "not supported",
    "language",
    "not installed",
    "syntaxerror",
    "syntax error",
];

pub struct Trivial {
    pub language: Language,
    pub support: LanguageSupport,
    pub record: RunRecord,
    pub from_host: FromHost,
}

/// What the host found out while the guest was paused.
#[derive(Default)]
pub struct FromHost {
    pub reach: Option<Reach>,
    pub routes: Option<Vec<String>>,
    pub addresses: Vec<String>,
    pub mounts: Vec<GuestMount>,
    pub engine: Option<Arc<dyn Engine>>,
    pub published_ports: Option<Vec<u16>>,
    /// How long that took.
    pub took: Duration,
}

impl Trivial {
    pub fn was_abandoned(&self) -> bool {
        matches!(self.record.answer.broken, Some(Breakdown::Abandoned { .. } | Breakdown::Interrupted))
            || self.record.status() == Some(Status::Timeout)
    }

    /// The notes of the program's own call at `index`, if it succeeded.
    pub fn notes(&self, index: usize) -> Option<&[String]> {
        self.record
            .receipts
            .get(self.record.program.parts[0].proof.value(), index)
            .filter(|report| report.succeeded)
            .map(|report| &report.notes[..])
    }
}

pub async fn try_language(context: &Context, backend: &Arc<dyn Backend>, language: Language) -> Trivial {
    let mut tries = 1;
    loop {
        let tried = read_files(context, backend, language, &["sys/kernel/random/boot_id"], true).await;
        if !matches!(tried.support, LanguageSupport::Failed(_)) || tried.was_abandoned() || tries == TRIES {
            return tried;
        }
        tries += 1;
    }
}

/// Has a guest read these files in `/proc`. With `pauses` it reports its fingerprint too, and the host looks at it.
pub async fn read_files(
    context: &Context,
    backend: &Arc<dyn Backend>,
    language: Language,
    files: &[&str],
    pauses: bool,
) -> Trivial {
    let (mut program, mut calls) =
        (Program::new(context, "the preflight", language, Ending::Exit, 1), own_calls(context, "preflight"));
    for file in files {
        calls.push("inspect", Op::ReadKernelFile { path: format!("/proc/{file}"), prefixes: Vec::new() }, NO_DENIALS);
    }
    program.parts.push(calls.part.clone());
    // A site is named so that guests will be seen, and may be a slower machine than this one.
    let sighting = SIGHTING * if context.target.site.is_some() { 3 } else { 1 } + context.machines.handshake_time();
    program.set_pause_length(sighting.min(program.timing.limit / 2));
    program.timing.seeks_guest = true;
    program.timing.deadline = context.target.startup_timeout.mul_f32(allowance_for_load()) + sighting;
    if pauses {
        program.add_sample(context);
    }
    if pauses && !context.capabilities.target.is_remote {
        program.add_pause();
    }
    let from_host = RefCell::default();
    let record = launch(context, backend, program, async |running| look(context, running, &from_host).await).await;
    record.release(context).await;
    let support = match attempt::record(context, &record, &[&calls], true) {
        Attempt { broken: Some(reason), .. } => LanguageSupport::Failed(reason),
        Attempt { receipt: Some(_), .. } => LanguageSupport::Works,
        Attempt { status, message, exit_code, .. } => {
            let is_absent = exit_code == Some(NOT_FOUND)
                || record.status() == Some(Status::Blocked)
                || SIGNS_OF_ABSENCE.iter().any(|sign| message.to_lowercase().contains(sign));
            let code = exit_code.map_or_default(|code| format!(", exit code {code}"));
            let is_silent = record.result().is_some_and(|it| it.status == Status::Ok && it.stdout.is_empty());
            let words = match (message.is_empty(), is_silent) {
                (false, _) => format!(": {message}"),
                (true, true) => NO_OUTPUT.into(),
                (true, false) => String::new(),
            };
            let reason = format!("a trivial {language} program returned no receipt (status {status}{code}){words}");
            if is_absent && context.target.languages.is_empty() {
                LanguageSupport::Absent(reason)
            } else {
                LanguageSupport::Failed(reason)
            }
        }
    };
    Trivial { language, support, record, from_host: from_host.take() }
}

async fn look(context: &Context, running: Running<'_>, found: &RefCell<FromHost>) {
    let (Some(guest), began) = (&running.paused.guest, std::time::Instant::now()) else { return };
    let read = async |name: &str| {
        ask::<Vec<String>>(
            context,
            SiteProbe::ProcessFile { process: guest.process, name: name.into(), prefixes: Vec::new() },
        )
        .await
    };
    running.paused.measure_memory();
    let (routes, routes6, reach, addresses, mounts) = tokio::join!(
        read(ROUTE_FILES[0]),
        read(ROUTE_FILES[1]),
        context.site().reach(guest.process),
        ask(context, SiteProbe::HostAddresses),
        running.paused.mounts(context),
    );
    found.replace(FromHost {
        reach: Some(reach),
        routes: routes.ok().map(|routes| [routes, routes6.unwrap_or_default()].concat()),
        addresses: addresses.unwrap_or_default(),
        mounts: mounts.unwrap_or_default().to_vec(),
        ..FromHost::default()
    });
    let Some(id) = &guest.container else { return };
    let engine = context.target.find_engine(id, &context.launcher()).await;
    found.borrow_mut().engine.clone_from(&engine);
    // Asking costs a process, and a guest with no network has no port to publish.
    let has_network = found.borrow().routes.iter().flatten().any(|line| model::routes::Route::parse(line).is_some());
    if let Some(engine) = running.engine.backend.engine().or(engine.as_deref()).filter(|_| has_network) {
        let container = engine.container(id).await.ok().flatten();
        found.borrow_mut().published_ports =
            container.map(|it| it.published.iter().map(|port| port.guest_port).collect());
    }
    found.borrow_mut().took = began.elapsed();
}
