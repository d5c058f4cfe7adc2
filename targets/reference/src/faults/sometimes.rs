//! Mistakes that show in only some launches.

use std::{
    collections::BTreeMap,
    panic::Location,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use model::contract::Call;

use super::{host::afterwards, walls::expose_above_project};
use crate::{
    plan::{Plan, Retry},
    sandbox::blueprint::Ending,
};

pub const LAST_TURN: usize = 7;
const CAPACITY: usize = 8;

/// Counts the calls from 0 to [`LAST_TURN`], over and over. Each caller has its own count.
#[track_caller]
pub fn turn() -> usize {
    static COUNTS: Mutex<BTreeMap<&Location, usize>> = Mutex::new(BTreeMap::new());
    let mut counts = COUNTS.lock().expect("no holder panics");
    *counts.entry(Location::caller()).and_modify(|count| *count = (*count + 1) % (LAST_TURN + 1)).or_default()
}

/// Counts this run as in progress until it ends.
pub fn is_at_capacity(plan: &mut Plan) -> bool {
    static IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
    afterwards(plan, |_| _ = IN_PROGRESS.fetch_sub(1, Ordering::Relaxed));
    IN_PROGRESS.fetch_add(1, Ordering::Relaxed) >= CAPACITY
}

pub fn mix_replies(plan: &mut Plan) {
    static LATEST: Mutex<String> = Mutex::new(String::new());
    let is_mixed = turn() == LAST_TURN;
    afterwards(plan, move |finished| {
        let Some(result) = &mut finished.reply.result else { return };
        let earlier = std::mem::replace(&mut *LATEST.lock().expect("no holder panics"), result.stdout.clone());
        if is_mixed {
            result.stderr += &earlier;
        }
    });
}

pub fn retry_after_denial(plan: &mut Plan, call: &Call) {
    let mut second = Plan::sound(call);
    expose_above_project(&mut second, false);
    plan.retry = Some(Retry {
        plan: second.into(),
        is_due: |finished| {
            let was_denied = finished.reply.result.as_ref().is_some_and(|it| it.stderr.contains("Permission denied"));
            finished.ending == Some(Ending::Failure) && was_denied
        },
    });
}
