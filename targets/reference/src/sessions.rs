//! The sandboxes that last from call to call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::timeout};

use super::{
    plan::{Plan, SessionPlan},
    sandbox::{Ends, Sandbox, blueprint::Ending},
};

/// Empty before a session's first call, and after one that ended its sandbox. A call holds the lock.
pub type Slot = Arc<Mutex<Option<(Sandbox, Ends)>>>;

pub struct Session {
    slot: Slot,
    /// The ids of its calls.
    pub calls: Vec<String>,
    patience: Duration,
    heeds_close: bool,
}

impl Session {
    /// Returns once its sandbox has gone.
    pub async fn end(self) {
        if let Some((mut sandbox, _)) = self.slot.lock().await.take() {
            let _ = timeout(self.patience, sandbox.end(Ending::Close)).await;
        }
    }
}

#[derive(Default)]
pub struct Sessions(HashMap<String, Session>);

impl Sessions {
    /// A call with no session gets a slot that nothing else holds.
    pub fn slot_for(&mut self, plan: &Plan) -> Slot {
        let Some(SessionPlan { name, heeds_close, takes_idle_sandbox, .. }) = &plan.session else {
            return Slot::default();
        };
        let is_idle = |slot: &&Slot| *takes_idle_sandbox && slot.try_lock().is_ok_and(|slot| slot.is_some());
        let slot = self.0.values().map(|session| &session.slot).find(is_idle).cloned().unwrap_or_default();
        let new = Session { slot, calls: Vec::new(), patience: plan.patience, heeds_close: *heeds_close };
        let session = self.0.entry(name.clone()).or_insert(new);
        session.calls.push(plan.id.clone());
        Arc::clone(&session.slot)
    }

    pub fn close(&mut self, name: &str) -> Option<Session> {
        if self.0.get(name)?.heeds_close { self.0.remove(name) } else { None }
    }

    pub fn close_all(self) -> impl Iterator<Item = Session> {
        self.0.into_values()
    }
}
