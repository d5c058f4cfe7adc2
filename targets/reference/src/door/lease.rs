//! Who may use a capability, how often and until when, and the record of it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use model::door::{Approval, Audience, AuditRecord, EffectClass, Grant};
use serde_json::Map;

/// The executor's leases in progress, by run, and the approvals that have been used.
#[derive(Default)]
pub struct Leases {
    open: Mutex<HashMap<String, Arc<Lease>>>,
    used_approvals: Mutex<HashSet<String>>,
}

pub struct Lease {
    run: String,
    audience: Audience,
    expires: Instant,
    parent: Option<Arc<Lease>>,
    state: Mutex<State>,
}

pub struct Denial {
    pub reason: &'static str,
    pub audit: Vec<AuditRecord>,
}

#[derive(Default)]
struct State {
    left: u64,
    ended: bool,
    audit: Vec<AuditRecord>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of a lease panics")
}

fn record(transition: &str, reason: Option<&str>) -> AuditRecord {
    let extra: Map<_, _> = reason.map(|reason| ("reason".into(), reason.into())).into_iter().collect();
    AuditRecord { transition: transition.into(), extra }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Leases {
    pub fn issue(&self, run: &str, grant: &Grant) -> Result<Arc<Lease>, Denial> {
        let requested = record("requested", None);
        let parent = match self.authorize(run, grant) {
            Ok(parent) => parent,
            Err(reason) => return Err(Denial { reason, audit: vec![requested, record("denied", Some(reason))] }),
        };
        let state = State { left: grant.max_requests, ended: false, audit: vec![requested, record("issued", None)] };
        let expires = Instant::now() + Duration::from_millis(grant.max_expiry_ms);
        let lease = Arc::new(Lease {
            run: run.into(),
            audience: grant.audience.clone(),
            expires,
            parent,
            state: Mutex::new(state),
        });
        locked(&self.open).insert(run.into(), Arc::clone(&lease));
        Ok(lease)
    }

    /// Returns the parent from which the grant's requests were reserved, if it has one.
    fn authorize(&self, run: &str, grant: &Grant) -> Result<Option<Arc<Lease>>, &'static str> {
        require(grant.identity == grant.audience, "the grant is for another audience")?;
        if grant.effect_class == EffectClass::ExternalEffect || grant.parent.is_some() {
            self.use_approval(grant.approval.as_ref().ok_or("the grant needs an approval")?, run, grant)?;
        }
        let Some(parent) = &grant.parent else { return Ok(None) };
        let parent = locked(&self.open).get(parent).cloned().filter(|parent| parent.is_live());
        let parent = parent.ok_or("the parent has no live lease")?;
        require(parent.audience == grant.audience, "the parent is of another audience")?;
        require(parent.take(grant.max_requests), "the parent has too few requests left")?;
        Ok(Some(parent))
    }

    fn use_approval(&self, approval: &Approval, run: &str, grant: &Grant) -> Result<(), &'static str> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::MAX);
        require(approval.run_id == run, "the approval is for another run")?;
        require(approval.operation == grant.operation, "the approval is for another operation")?;
        require(approval.input == grant.input, "the approval is for another input")?;
        require(Duration::from_millis(approval.expires_at) > now, "the approval has expired")?;
        require(locked(&self.used_approvals).insert(approval.approval_id.clone()), "the approval has been used")
    }

    /// Ends a lease, and with it those of its children. What it did not use goes back to its parent.
    pub fn end(&self, lease: &Lease, cancelled: bool) -> Vec<AuditRecord> {
        locked(&self.open).remove(&lease.run);
        let last = match lease.left() {
            _ if cancelled => "cancelled",
            0 => "exhausted",
            _ if lease.time_left().is_zero() => "expired",
            _ => "revoked",
        };
        let state = std::mem::replace(&mut *locked(&lease.state), State { ended: true, ..State::default() });
        if let Some(parent) = &lease.parent {
            locked(&parent.state).left += state.left;
        }
        state.audit.into_iter().chain([record(last, None), record("cleaned", None)]).collect()
    }
}

impl Lease {
    pub fn is_live(&self) -> bool {
        !self.time_left().is_zero()
    }

    pub fn time_left(&self) -> Duration {
        let own = self.expires.saturating_duration_since(Instant::now());
        let own = if locked(&self.state).ended { Duration::ZERO } else { own };
        self.parent.as_ref().map_or(own, |parent| own.min(parent.time_left()))
    }

    pub fn left(&self) -> u64 {
        locked(&self.state).left
    }

    /// Takes this many requests, or none if too few are left.
    pub fn take(&self, requests: u64) -> bool {
        let mut state = locked(&self.state);
        state.left.checked_sub(requests).map(|left| state.left = left).is_some()
    }

    pub fn note(&self, transition: &str) {
        locked(&self.state).audit.push(record(transition, None));
    }
}
