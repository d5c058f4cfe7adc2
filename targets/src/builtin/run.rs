//! Carries out a plan.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, oneshot},
    task::{JoinSet, block_in_place},
    time::timeout,
};

use super::{
    door::{Lease, Leases},
    plan::{Finished, Plan},
    sandbox::{Sandbox, blueprint::Ending},
};
use crate::contract::{ExecutionResult, Reply, Status};

pub async fn run(mut plan: Plan, leases: &Leases, mut cancelled: oneshot::Receiver<()>) -> Reply {
    let mut finished = Finished::default();
    finished.reply.id = plan.id.clone();
    if let Some(refusal) = &plan.refusal {
        let mut result = bare_result(Status::Blocked, String::new());
        result.extra.insert("summary".into(), plan.messages.all(refusal).into());
        finished.reply.result = Some(result);
    } else {
        match plan.door.as_ref().map(|door| leases.issue(&plan.id, &door.grant)).transpose() {
            Ok(lease) => {
                execute(&mut plan, lease.clone(), &mut cancelled, &mut finished).await;
                let was_cancelled = finished.ending == Some(Ending::Cancel);
                finished.reply.audit = lease.map(|lease| leases.end(&lease, was_cancelled)).unwrap_or_default();
            }
            Err((reason, audit)) => {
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
) {
    let began = Instant::now();
    (plan.sandbox.door, plan.sandbox.proxy) = (plan.door.is_some(), plan.proxy.is_some());
    let (mut sandbox, mut ends) = match Sandbox::start(&plan.launch, &plan.sandbox).await {
        Ok(started) => started,
        Err((status, message)) => return finished.reply.result = Some(bare_result(status, plan.messages.all(message))),
    };
    let mut services = JoinSet::new();
    if let (Some(door), Some(lease), Some(listener)) = (plan.door.take(), lease, ends.door) {
        services.spawn(door.serve(lease, listener));
    }
    if let (Some(proxy), Some(listener)) = (plan.proxy.take(), ends.proxy) {
        services.spawn(proxy.serve(listener));
    }

    let output = Notify::new();
    let on_output = || _ = plan.output_extends_time.then(|| output.notify_one());
    let (ending, exit_code) = {
        let mut drained = std::pin::pin!(async {
            tokio::join!(
                plan.stdout.drain(&mut ends.stdout, on_output),
                plan.stderr.drain(&mut ends.stderr, on_output)
            );
        });
        let mut is_drained = false;
        let (ending, exit_code) = tokio::select! {
            code = sandbox.exit_code() => (Ending::of(code), Some(code)),
            () = time_limit(plan.timeout, &output) => (Ending::Timeout, None),
            _ = cancelled => (Ending::Cancel, None),
            never = async { drained.as_mut().await; is_drained = true; pending().await } => never,
        };
        services.shutdown().await;
        let rest = async {
            if !is_drained {
                drained.await;
            }
        };
        if timeout(plan.patience, async { tokio::join!(sandbox.end(ending), rest) }).await.is_err() {
            sandbox.give_up(&plan.sandbox, ending);
        }
        (ending, exit_code)
    };

    finished.ending = Some(ending);
    let status = match ending {
        Ending::Success => Some(Status::Ok),
        Ending::Failure => Some(Status::Error),
        Ending::Timeout => Some(Status::Timeout),
        Ending::Cancel | Ending::ExecutorDeath => None,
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
    finished.workspace = Some(ends.workspace);
}

async fn time_limit(limit: Duration, extended: &Notify) {
    while timeout(limit, extended.notified()).await.is_ok() {}
}
