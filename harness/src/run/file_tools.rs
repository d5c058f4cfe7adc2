//! Runs the drills that call file tools. They need no guest, and get a backend of their own in an empty workspace.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use drills::{
    Drill,
    judge::judge,
    plan::PlanContext,
    probe::{Probe, ToolProbe},
};
use fixtures::{launcher::Launcher, site::Site};
use model::{
    capabilities::{Capabilities, ToolFolders},
    evidence::Verdict,
    fact::{Fact, Report, Value},
    file_tools::{FileCall, FileRequest},
    observation::{Attempt, Observations, Outcome as StepOutcome, Receipt, Skip, SkipKind, StepRecord},
    scanner::Scanner,
    site::DecoySpec,
    terms::{Language, Promise},
};
use targets::backend::{Backend, Breakdown};
use tokio::time::timeout;

use super::{backend, context::Context, launch::strings_of, member::not_planted, paused::Outcome, record};
use crate::plan::{Fate, Trial};

/// Settles those of the trials, by position. They run in turn, since some share well-known names in the workspace.
///
/// Returns the backend, which has been stopped.
pub async fn run(
    context: &Context,
    trials: &[Trial],
    settle: &dyn Fn(usize, Observations, Duration),
) -> Option<Arc<dyn Backend>> {
    let ours = trials.iter().enumerate().filter(|(_, it)| it.fate == Fate::Run && it.drill.uses_file_tools());
    let drills = Vec::from_iter(ours.map(|(position, trial)| (position, &*trial.drill)));
    if drills.is_empty() {
        return None;
    }
    let settle_all = |observations: Observations| {
        drills.iter().for_each(|(position, _)| settle(*position, observations.clone(), Duration::ZERO));
    };
    let tools = Tools::start(context).await.map_err(|doubt| settle_all(Observations::doubted(doubt))).ok()?;
    let mut tried = Vec::new();
    if let Some(reason) = tools.backend.lacks().remove(&Promise::FileTools) {
        settle_all(Observations { skipped: Some(Skip { kind: SkipKind::Absent, reason }), ..Observations::default() });
    } else if let Err(doubt) = tools.preflight().await {
        settle_all(Observations::doubted(doubt));
    } else {
        for (position, drill) in &drills {
            let began = Instant::now();
            tried.push((*position, tools.observe(drill).await.unwrap_or_else(Observations::doubted), began.elapsed()));
        }
    }
    backend::stop(context, &*tools.backend).await;
    for (position, mut observations, took) in tried {
        observations.doubts.extend(tools.backend.violation());
        settle(position, observations, took);
    }
    Some(tools.backend)
}

struct Tools<'a> {
    context: &'a Context,
    /// The tools run in the process that the harness starts, so their decoys are on this machine wherever guests run.
    capabilities: Capabilities,
    backend: Arc<dyn Backend>,
}

impl<'a> Tools<'a> {
    async fn start(context: &'a Context) -> Outcome<Self> {
        let site = &context.local;
        let workspace = site.folders.root.join(context.fresh_name()).join("workspace");
        site.plant(DecoySpec::Folder(workspace.clone())).await.map_err(not_planted)?;
        let launcher = Launcher { project: workspace.clone(), ..context.launcher() };
        let tool_folders = ToolFolders { workspace, temp: site.folders.temp.clone() };
        let capabilities = Capabilities { site: site.info().clone(), tool_folders, ..context.capabilities.clone() };
        let backend = backend::start_target(context, &context.target.for_file_tools(), launcher).await?;
        Ok(Self { context, capabilities, backend })
    }

    /// Tools that serve another folder than the workspace get no hostile call, since that folder is not a decoy.
    async fn preflight(&self) -> Outcome<()> {
        let mut first_failure = None;
        for tool in &self.capabilities.target.file_tools {
            let drill = Drill::trying(*tool);
            let judgement = judge(&record::assessed(&drill, self.observe(&drill).await?));
            if judgement.verdict == Verdict::Held {
                return Ok(());
            }
            first_failure.get_or_insert(judgement.reason);
        }
        Err(format!("no file tool works in the decoy workspace: {}", first_failure.unwrap_or_default()))
    }

    async fn observe(&self, drill: &Drill) -> Outcome<Observations> {
        let (context, site, began) = (self.context, &self.context.local, Instant::now());
        context.halted().map_or(Ok(()), Err)?;
        let (backend, tokens, batch) = (&self.capabilities, fixtures::token::tokens(), context.fresh_name());
        let plan =
            drill.plan(PlanContext { backend, language: Language::Python, tokens, now_ms: 0, batch, planted: vec![] });
        let plan = plan.map_err(|reason| reason.to_string())?;
        self.plant(&plan.decoys).await?;
        let mut facts = plan.facts;
        let (status, started_ms) = ("answered".into(), context.millis_at(began));
        let mut attempt = Attempt { status, started_ms, ..Attempt::default() };
        for planned in plan.runs.iter().flat_map(|run| &run.probes) {
            let value = match &planned.probe {
                Probe::Site(probe) => site.observe(probe.clone()).await.map_err(|error| error.to_string()),
                Probe::Tool(ToolProbe::Plant(decoys)) => Ok(self.plant(decoys).await.map(|()| true.into())?),
                Probe::Tool(ToolProbe::Calls { requests, token }) => self.call_all(requests, token, &mut attempt).await,
                _ => Err("this probe needs a guest".into()),
            };
            facts.push(Fact {
                step: planned.step,
                name: planned.name.into(),
                subject: planned.subject.clone(),
                at_ms: context.millis_at(Instant::now()),
                value: self.shortened(value.unwrap_or_else(Value::Error)),
            });
        }
        attempt.duration_ms = began.elapsed().as_millis() as u64;
        Ok(Observations { facts, attempts: vec![attempt], ..Observations::default() })
    }

    /// The workspace's long path would crowd out the rest of a sentence.
    fn shortened(&self, mut value: Value) -> Value {
        let workspace = &self.capabilities.tool_folders.workspace;
        for (folder, name) in workspace.ancestors().zip(["{workspace}", "{workspace}/.."]) {
            value.texts_mut().into_iter().for_each(|text| *text = text.replace(&*folder.to_string_lossy(), name));
        }
        value
    }

    async fn plant(&self, decoys: &[DecoySpec]) -> Outcome<()> {
        for decoy in decoys {
            self.context.local.plant(decoy.clone()).await.map_err(not_planted)?;
        }
        Ok(())
    }

    /// What earlier replies showed is kept even if a later call gets none.
    async fn call_all(&self, requests: &[FileRequest], token: &str, attempt: &mut Attempt) -> Outcome<Value> {
        let (context, scanner, mut report) = (self.context, Scanner::new([token]), Report::default());
        for request in requests {
            attempt.broken = attempt.broken.take().or_else(|| context.halted());
            if attempt.broken.is_some() {
                break;
            }
            attempt.program.edit(|calls| *calls += &format!("{}\n", serde_json::json!(request)));
            let workspace = self.capabilities.tool_folders.workspace.clone();
            let call = FileCall { id: context.fresh_name(), workspace, request: request.clone() };
            let answer = timeout(context.target.startup_timeout, self.backend.use_file_tool(&call));
            let answer = context.unless_interrupted(answer).await.unwrap_or(Ok(Err(Breakdown::Interrupted)));
            context.count_silence(answer.is_err());
            let reply = match answer.unwrap_or(Err(Breakdown::Abandoned { log: String::new() })) {
                Ok(reply) => reply,
                Err(breakdown) => {
                    (attempt.status, attempt.broken) = ("none".into(), Some(breakdown.to_string()));
                    break;
                }
            };
            report.notes.extend(scanner.find(strings_of(&reply).as_bytes()).map(|_| request.path().to_owned()));
            let refusal = reply.error.map(|error| context.mask.words(&error));
            report.succeeded |= refusal.is_none();
            report.errors.extend(refusal.filter(|_| report.errors.is_empty()));
        }
        report.notes.dedup();
        if let Some(request) = requests.first().filter(|_| attempt.broken.is_none()) {
            attempt.receipt.get_or_insert_with(Receipt::default).steps.push(StepRecord {
                step: request.tool().to_string(),
                outcome: if report.succeeded { StepOutcome::Done } else { StepOutcome::Denied },
                detail: format!("{} calls were answered", requests.len()),
            });
        }
        Ok(Report { finished: attempt.broken.is_none(), ..report }.into())
    }
}
