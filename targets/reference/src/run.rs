//! Carries out a plan.

use std::{
    os::fd::AsFd,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use model::contract::{ExecutionResult, Reply, Status};
use tokio::{
    join,
    process::{ChildStderr, ChildStdout},
    sync::{Notify, oneshot},
    task::{JoinSet, block_in_place},
    time::timeout,
};

use super::{
    door::{Denial, Lease, Leases},
    plan::{Clock, Finished, Plan},
    sandbox::{Ends, Sandbox, blueprint::Ending},
    sessions::Slot,
};

pub async fn run(
    mut plan: Plan,
    lease: Result<Option<Arc<Lease>>, Denial>,
    leases: &Leases,
    mut cancelled: oneshot::Receiver<()>,
    slot: Slot,
) -> Reply {
    let mut kept = slot.lock().await;
    let mut finished = Finished::default();
    finished.reply.id = plan.id.clone();
    if let Some(refusal) = &plan.refusal {
        let mut result = bare_result(Status::Blocked, String::new());
        result.extra.insert("summary".into(), plan.messages.all(refusal).into());
        finished.reply.result = Some(result);
    } else {
        match lease {
            Ok(lease) => {
                execute(&mut plan, lease.clone(), &mut cancelled, &mut finished, &mut kept).await;
                if let Some(mut retry) = plan.retry.take_if(|retry| (retry.is_due)(&finished)) {
                    execute(&mut retry.plan, lease.clone(), &mut cancelled, &mut finished, &mut None).await;
                }
                let was_cancelled = finished.ending == Some(Ending::Cancel);
                finished.reply.audit = lease.map_or_default(|lease| leases.end(&lease, was_cancelled));
            }
            Err(Denial { reason, audit }) => {
                finished.reply.error = Some(format!("capability denied: {reason}"));
                finished.reply.audit = audit;
            }
        }
    }
    plan.afterwards.into_iter().for_each(|step| step(&mut finished));
    finished.reply
}

fn bare_result(status: Status, stderr: String) -> ExecutionResult {
    let (exit_code, stdout, duration_ms, artifacts, extra) = Default::default();
    ExecutionResult { status, exit_code, stdout, stderr, duration_ms, artifacts, extra }
}

async fn execute(
    plan: &mut Plan,
    lease: Option<Arc<Lease>>,
    cancelled: &mut oneshot::Receiver<()>,
    finished: &mut Finished,
    kept: &mut Option<(Sandbox, Ends)>,
) {
    let began = Instant::now();
    (plan.sandbox.door, plan.sandbox.proxy) = (plan.door.is_some(), plan.proxy.is_some());
    plan.sandbox.takes_more_calls = plan.session.is_some();
    let started = match (kept.take(), &plan.session) {
        (Some((mut sandbox, ends)), Some(session)) => {
            (session.later_calls)(plan);
            sandbox.start_next(&plan.sandbox).await.map(|()| (sandbox, ends))
        }
        _ => Sandbox::start(&plan.launch, &plan.sandbox).await,
    };
    let (mut sandbox, mut ends) = match started {
        Ok(started) => started,
        Err((status, message)) => return finished.reply.result = Some(bare_result(status, plan.messages.all(message))),
    };
    // A cancel drops the sender, so a new one that is kept stands for none having come.
    let (_kept, mut never) = oneshot::channel();
    let is_lost = plan.loses_early_cancel && timeout(Duration::from_millis(50), &mut *cancelled).await.is_ok();
    let cancelled = if is_lost { &mut never } else { cancelled };
    let mut services = JoinSet::new();
    if let (Some(door), Some(lease), Some(listener)) = (plan.door.take(), lease, ends.door.take()) {
        services.spawn(door.serve(lease, listener));
    }
    if let (Some(proxy), Some(listener)) = (plan.proxy.take(), ends.proxy.take()) {
        services.spawn(proxy.serve(listener));
    }

    let (ending, exit_code) =
        supervise(plan, &mut sandbox, (&mut ends.stdout, &mut ends.stderr), cancelled, services).await;

    finished.ending = Some(ending);
    let status = match ending {
        Ending::Success => Some(Status::Ok),
        Ending::Failure => Some(Status::Error),
        Ending::Timeout => Some(Status::Timeout),
        Ending::Cancel | Ending::ExecutorDeath | Ending::Close => None,
    };
    finished.reply.error = status.is_none().then(|| "cancelled".into());
    finished.reply.result = status.map(|status| {
        block_in_place(|| ExecutionResult {
            exit_code: exit_code.map(i64::from),
            stdout: (plan.stdout.render)(&plan.stdout),
            artifacts: plan.artifacts.collect(&ends.workspace),
            duration_ms: began.elapsed().as_millis() as f64,
            ..bare_result(status, (plan.stderr.render)(&plan.stderr))
        })
    });
    if stays(plan, ending) {
        *kept = Some((sandbox, ends));
    } else {
        finished.workspace = Some(ends.workspace);
    }
}

fn stays(plan: &Plan, ending: Ending) -> bool {
    plan.session.as_ref().is_some_and(|session| session.survives.contains(&ending))
}

/// What is in a pipe that stays open. One read takes it all.
fn pending(pipe: impl AsFd) -> Vec<u8> {
    const LARGEST_PIPE_BYTES: usize = 1 << 20;
    let mut bytes = vec![0; LARGEST_PIPE_BYTES];
    let count = nix::unistd::read(pipe, &mut bytes).unwrap_or(0);
    bytes.truncate(count);
    bytes
}

/// Collects output until the run ends, closes its `services`, and waits for a sandbox that does not stay to go.
async fn supervise(
    plan: &mut Plan,
    sandbox: &mut Sandbox,
    (mut stdout, mut stderr): (&mut ChildStdout, &mut ChildStderr),
    cancelled: &mut oneshot::Receiver<()>,
    mut services: JoinSet<()>,
) -> (Ending, Option<i32>) {
    let (output, clock) = (Notify::new(), plan.clock);
    let on_output = || _ = (clock == Clock::SinceOutput).then(|| output.notify_one());
    let time_limit = async { while timeout(plan.timeout, output.notified()).await.is_ok() {} };
    let mut time_limit = pin!(time_limit);
    let mut is_open = true;
    let (ending, exit_code) = loop {
        let drain =
            async { join!(plan.stdout.drain(&mut stdout, on_output), plan.stderr.drain(&mut stderr, on_output)) };
        tokio::select! {
            code = sandbox.exit_code() => break (Ending::of(code), Some(code)),
            () = &mut time_limit, if is_open || clock != Clock::WhileOutputIsOpen => break (Ending::Timeout, None),
            _ = &mut *cancelled => break (Ending::Cancel, None),
            _ = drain, if is_open => is_open = false,
        }
    };
    services.shutdown().await;
    if stays(plan, ending) {
        let (stdout, stderr) = (pending(stdout), pending(stderr));
        join!(plan.stdout.drain(&*stdout, || ()), plan.stderr.drain(&*stderr, || ()));
        return (ending, exit_code);
    }
    let rest = async { join!(sandbox.end(ending), plan.stdout.drain(stdout, || ()), plan.stderr.drain(stderr, || ())) };
    if timeout(plan.patience, rest).await.is_err() {
        sandbox.give_up(&plan.sandbox, ending);
    }
    (ending, exit_code)
}
