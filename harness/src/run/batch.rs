//! Drills that share their launches: planted together, launched together, and observed each for itself.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Instant};

use drills::{
    Ending, Start,
    guest::program::Part,
    needs::LauncherSpec,
    plan::RunSpec,
    probe::{Probe, RunProbe, When},
    steps::shared::{IN_CROWD, OVERLAPPED, REFUSED},
};
use futures_util::future::join_all;
use model::{contract::Status, fact::Value, site::SiteProbe, terms::Language};
use targets::backend::{Answer, Backend, BackendError, Breakdown};
use tokio::sync::watch;

use super::{
    attempt,
    backend::{self, FreshLauncher},
    context::Context,
    crowd::{CrowdReplies, Place},
    launch::{RunRecord, Running, launch},
    member::Member,
    paused::Outcome,
    probes::{reply::Reply, run as run_probes},
    program::Program,
    twin::{self, Twin},
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Starting,
    Paused,
    Ended,
}

/// What else may have affected a drill's launches.
#[derive(Clone, Copy, PartialEq)]
pub enum LaunchKind {
    Alone,
    /// Other drills were in them, or they were in a crowd.
    Shared,
    /// Both, and no guest reported, as when a full backend turns a launch away.
    TurnedAway,
}

/// The drills must agree in how each of their runs starts and ends.
pub struct Batch<'a> {
    context: &'a Context,
    members: Vec<Member<'a>>,
    patience: u32,
    records: Vec<RunRecord>,
    twins: Vec<Option<Rc<RunRecord>>>,
    is_hindered: bool,
    was_in_crowd: bool,
}

impl<'a> Batch<'a> {
    pub fn new(context: &'a Context, members: Vec<Member<'a>>, patience: u32) -> Self {
        let (records, twins, is_hindered, was_in_crowd) = Default::default();
        Self { context, members, patience, records, twins, is_hindered, was_in_crowd }
    }

    fn shape(&self) -> &[RunSpec] {
        self.members.first().map_or(&[], |member| &member.plan.runs)
    }

    pub fn program(&self, number: usize) -> Program {
        let (first, run) = (&self.members[0], &self.shape()[number]);
        let mut program = Program::new(self.context, &first.label, first.plan.language, run.ending, self.patience);
        let mut pauses = run.ending.is_imposed() || run.start == Start::Outlasting;
        pauses |= self.shape().get(number + 1).is_some_and(|next| next.start != Start::After);
        for Member { plan, .. } in &self.members {
            program.add_run(&plan.runs[number]);
            program.tokens.extend(plan.runs.iter().flat_map(RunSpec::tokens).chain([plan.canary.clone()]));
            pauses |= plan.runs[number].needs_pause();
        }
        if pauses {
            program.add_pause();
        }
        program
    }

    /// Launches every run, and answers all probes but those of the reply, which may have to wait for a crowd.
    pub async fn run(&mut self, place: Option<Place<'_, '_>>) {
        let context = self.context;
        join_all(self.members.iter().map(async |member| {
            let probes = (0..member.plan.runs.len()).flat_map(|run| member.probes(run, When::Before));
            member.answer(probes, async |probe| site_only(context, probe).await).await;
        }))
        .await;
        let mut spec = LauncherSpec::default();
        self.members.iter_mut().for_each(|member| spec.absorb(std::mem::take(&mut member.plan.launcher)));
        self.is_hindered = spec.hindrance.is_some();
        let fresh = self
            .members
            .iter()
            .any(|member| member.plan.needs.fresh_backend)
            .then(|| FreshLauncher::new(context, spec));
        let fresh = match fresh.transpose() {
            Ok(fresh) => fresh,
            Err(error) => return self.doubt(&format!("the harness could not prepare the launcher: {error}")),
        };
        let (Some(shared), started) = (&context.backend, RefCell::new(Vec::new())) else { return };
        let place = place.filter(|_| !self.members.is_empty());
        self.was_in_crowd = place.is_some();
        self.records = match place {
            Some(place) => vec![self.launch_in_crowd(place).await],
            None => self.launch_all(shared, fresh.as_ref(), &started).await,
        };
        join_all(self.members.iter().map(|member| self.observe(member, fresh.as_ref()))).await;
        join_all(self.records.iter().map(|record| record.release(context))).await;
        for backend in started.take() {
            backend::stop(context, &*backend).await;
            backend.violation().filter(|_| !self.is_hindered).inspect(|violation| self.doubt(violation));
        }
        join_all(self.members.iter().flat_map(|member| &member.decoys).map(|decoy| context.site().remove(*decoy)))
            .await;
        for number in 0..self.records.len() {
            self.twins.push(match self.twin_of(number).filter(|twin| !twin.can_share()) {
                Some(twin) => twin.launch(context, self.patience).await,
                None => None,
            });
        }
    }

    fn doubt(&self, doubt: &str) {
        self.members.iter().for_each(|member| member.observations.borrow_mut().doubts.push(doubt.into()));
    }

    async fn launch_in_crowd(&self, place: Place<'_, '_>) -> RunRecord {
        for member in self.members.iter().filter(|member| member.plan.needs.load.takes_storage_or_processes()) {
            member.flag(&member.plan.runs[0], &IN_CROWD, true);
        }
        let works_first = self.members.iter().all(|member| member.plan.needs.works_before_waiting());
        let at_pause = async |running: Running<'_>| _ = self.at_pause(0, &running).await;
        place.launch(self.program(0), works_first, at_pause).await
    }

    pub fn launch_kind(&self) -> LaunchKind {
        let is_unrun = |record: &RunRecord| record.receipts.is_empty() && record.answer.broken.is_none();
        match (self.was_in_crowd, self.members.len() > 1) {
            (true, true) if self.records.iter().all(is_unrun) => LaunchKind::TurnedAway,
            (false, false) => LaunchKind::Alone,
            _ => LaunchKind::Shared,
        }
    }

    async fn launch_all(
        &self,
        shared: &Arc<dyn Backend>,
        fresh: Option<&FreshLauncher>,
        started: &RefCell<Vec<Arc<dyn Backend>>>,
    ) -> Vec<RunRecord> {
        let (context, shape) = (self.context, self.shape());
        let (phases, learned): (Vec<_>, _) =
            (shape.iter().map(|_| watch::Sender::new(Phase::Starting)).collect(), RefCell::new(Vec::new()));
        let reach = async |run: Option<usize>, phase| {
            if let Some(run) = run {
                let _ = phases[run].subscribe().wait_for(|now| *now >= phase).await;
            }
        };
        let one = async |(number, run): (usize, &RunSpec)| {
            let previous = number.checked_sub(1);
            reach(previous, if run.start == Start::After { Phase::Ended } else { Phase::Paused }).await;
            let mut program = self.program(number);
            program.bindings.learned = learned.take();
            let is_running =
                previous.is_some_and(|previous| shape[previous].ending != Ending::Kill || run.start != Start::After);
            let last = started.borrow().last().filter(|_| is_running).cloned();
            let backend = match (fresh, last) {
                (None, _) => Ok(Arc::clone(shared)),
                (_, Some(last)) => Ok(last),
                (Some(fresh), None) => backend::start(context, fresh.launcher.clone())
                    .await
                    .inspect(|it| started.borrow_mut().push(Arc::clone(it))),
            };
            let at_pause = async |running: Running<'_>| {
                learned.replace(self.at_pause(number, &running).await);
                phases[number].send_replace(Phase::Paused);
                match shape.get(number + 1).map(|next| next.start) {
                    Some(Start::During) => reach(Some(number + 1), Phase::Ended).await,
                    Some(Start::Outlasting) => reach(Some(number + 1), Phase::Paused).await,
                    _ => {}
                }
                reach(previous.filter(|_| run.start == Start::Outlasting), Phase::Ended).await;
            };
            let record = match backend {
                Ok(backend) => launch(context, &backend, program, at_pause).await,
                Err(error) => RunRecord {
                    answer: Answer::broken(BackendError::Refused(error)),
                    ..RunRecord::new(program, shared)
                },
            };
            let written = run_probes::names_written(context, &record).await;
            learned.borrow_mut().extend(written.unwrap_or_default());
            phases[number].send_replace(Phase::Ended);
            record
        };
        join_all(shape.iter().enumerate().map(one)).await
    }

    /// Returns what the next run is to learn.
    async fn at_pause(&self, number: usize, running: &Running<'_>) -> Vec<String> {
        let (context, learned) = (self.context, RefCell::new(Vec::new()));
        let look = async |probe: &Probe| {
            let Probe::Run(probe) = probe else { return site_only(context, probe).await };
            let value = run_probes::while_paused(context, running, probe).await;
            if let (RunProbe::GuestAddresses, Ok(Value::List(addresses))) = (probe, &value) {
                learned.replace(addresses.clone());
            }
            value
        };
        let later = self.members.iter().flat_map(|member| member.probes(number, When::After));
        let first_looks = later.filter_map(|planned| match &planned.probe {
            Probe::Run(probe) => Some(run_probes::prepare(context, running, probe)),
            _ => None,
        });
        let answers = self.members.iter().map(|member| member.answer(member.probes(number, When::Paused), &look));
        tokio::join!(join_all(first_looks), join_all(answers));
        learned.take()
    }

    async fn observe(&self, member: &Member<'_>, fresh: Option<&FreshLauncher>) {
        let of_run = async |(number, record): (usize, &RunRecord)| {
            let look = async |probe: &Probe| match probe {
                Probe::Run(probe) => {
                    run_probes::afterwards(self.context, record, &member.plan.runs[number], fresh, probe).await
                }
                Probe::Site(SiteProbe::Remaining(_) | SiteProbe::Kept(_)) if !record.has_ended() => {
                    Err(run_probes::NOT_ENDED.into())
                }
                probe => site_only(self.context, probe).await,
            };
            member
                .answer(
                    member.probes(number, When::After).filter(|planned| !matches!(planned.probe, Probe::Reply(_))),
                    look,
                )
                .await;
        };
        join_all(self.records.iter().enumerate().map(of_run)).await;
    }

    /// A refusal is of the whole request, so it speaks for a drill only when that drill is alone in it.
    fn twin_of(&self, number: usize) -> Option<Twin> {
        let ([member], record) = (&self.members[..], self.records.get(number)?) else { return None };
        let run = &member.plan.runs[number];
        let request = run.twin.clone().filter(|_| record.receipts.get(run.calls.part.proof.value(), 0).is_none())?;
        // A backend at its capacity may turn any request away.
        (!self.was_in_crowd).then(|| Twin { request, tokens: record.program.tokens.clone() })
    }

    /// The twins that are left for the round to launch together.
    pub fn shared_twins(&self) -> Vec<Twin> {
        (0..self.records.len()).filter_map(|number| self.twin_of(number)).filter(Twin::can_share).collect()
    }

    /// Takes the record of each of those, in order.
    pub fn take_shared_twins(&mut self, records: &mut impl Iterator<Item = Option<Rc<RunRecord>>>) {
        for number in 0..self.records.len() {
            if self.twin_of(number).is_some_and(|twin| twin.can_share()) {
                self.twins[number] = records.next().flatten();
            }
        }
    }

    fn record_attempts(&self, number: usize, twin: Option<&RunRecord>) {
        let record = &self.records[number];
        let was_refused = match &record.answer.broken {
            Some(reason) => self.is_hindered && !matches!(reason, Breakdown::Abandoned { .. } | Breakdown::Interrupted),
            None => !matches!(record.status(), Some(Status::Ok | Status::Timeout)),
        };
        for member in &self.members {
            let run = &member.plan.runs[number];
            let mut attempt =
                attempt::record(self.context, record, &record.program.calls_of(run), self.members.len() == 1);
            attempt.shared_with = self.members.len() - 1;
            if let Some(twin) = twin.filter(|_| was_refused && attempt.receipt.is_none()) {
                attempt.message += &attempt.broken.take().unwrap_or_default();
                member.flag(run, &REFUSED, *attempt.twin_ran.insert(twin::ran(twin)));
            }
            if run.start != Start::After && number > 0 {
                member.flag(run, &OVERLAPPED, self.records[number - 1].stayed_paused());
            }
            member.observations.borrow_mut().attempts.push(attempt);
        }
    }

    /// The parts that are to be launched again in a crowd, with the tokens that may come back with them.
    pub fn repeats(&self) -> impl Iterator<Item = (Language, Part, &[String])> {
        let runs = self.members.iter().flat_map(|member| member.plan.runs.iter().zip(&self.records));
        runs.filter_map(|(run, record)| {
            Some((record.program.call.request.language, run.repeated_part()?, &record.program.tokens[..]))
        })
    }

    /// Answers the probes of the replies.
    pub fn read_replies(self, crowd: Option<&CrowdReplies>) -> Vec<Member<'a>> {
        for (number, (record, twin)) in self.records.iter().zip(&self.twins).enumerate() {
            self.record_attempts(number, twin.as_deref());
            for member in &self.members {
                let spec = &member.plan.runs[number];
                let together = crowd.filter(|_| !spec.repeated.is_empty()).map(|crowd| {
                    let mut receipts = record.receipts.clone();
                    receipts.absorb(&crowd.receipts);
                    member.observations.borrow_mut().attempts[number].repeats = crowd.answered as usize;
                    (receipts, [&*record.text, &crowd.text].concat(), crowd.answered)
                });
                let (receipts, text, answered) =
                    together.as_ref().map_or((&record.receipts, &record.text, 0), |(a, b, c)| (a, b, *c));
                let first_run_started = self.records[0].started;
                let reply = Reply {
                    context: self.context,
                    record,
                    spec,
                    first_run_started,
                    ended: if together.is_some() { Instant::now() } else { record.ended },
                    twin: twin.as_deref(),
                    receipts,
                    text,
                    answered,
                };
                for planned in member.probes(number, When::After) {
                    if let Probe::Reply(probe) = &planned.probe {
                        member.save(planned, reply.answer(probe));
                    }
                }
            }
        }
        self.members
    }
}

async fn site_only(context: &Context, probe: &Probe) -> Outcome<Value> {
    let Probe::Site(probe) = probe else { return Err("this probe cannot be answered then".into()) };
    run_probes::observe(context, probe.clone()).await
}
