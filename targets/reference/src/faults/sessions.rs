//! Edits to the part that a run takes in its sandbox session, if it has one.

use crate::plan::{Plan, SessionPlan};

pub fn session(plan: &mut Plan, edit: impl FnOnce(&mut SessionPlan)) {
    plan.session.as_mut().map(edit);
}

pub fn later_calls(plan: &mut Plan, edit: fn(&mut Plan)) {
    session(plan, |session| session.later_calls = edit);
}
