//! What changes when a launch is a call in a sandbox session, whose sandbox outlasts it.

use std::time::Duration;

use drills::{Ending, LONGEST_CLOSE_MS};
use model::{
    fact::Report,
    site::{SiteProbe, Trace, failed_marker},
};
use targets::backend::Backend;
use tokio::time::timeout;

use super::{
    context::Context,
    paused::{Outcome, ask},
    program::Program,
};

/// Closes the call's session, unless a later call resumes it. Returns the guest if it ran on after being stopped.
///
/// Closing would hide that, so the host looks first. It looks for the guest's name, since a notebook's kernel rightly
/// outlives an interrupted program, and a guest that is interrupted gives up its name.
pub async fn end_call(
    context: &Context,
    backend: &dyn Backend,
    program: &Program,
    saw_guest: bool,
) -> Outcome<Vec<String>> {
    let Some(session) = &program.call.session else { return Ok(Vec::new()) };
    let mut ran_on = Ok(Vec::new());
    if let (Some((proof, index)), Ending::Timeout | Ending::Cancel, true) = (program.pause, program.ending, saw_guest) {
        let marker = proof.marker(index);
        let names = [failed_marker(&marker), marker].map(Trace::Named);
        ran_on = ask(context, SiteProbe::Remaining(names.into())).await;
    }
    if !program.session.as_ref().is_some_and(|session| session.stays_open) {
        let patience = Duration::from_millis(LONGEST_CLOSE_MS);
        let _ = context.unless_interrupted(timeout(patience, backend.close_session(session))).await;
    }
    ran_on
}

/// A call that resumes a session meets the marks and variables of that session's earlier calls, which is no breach.
pub fn without_own_marks(program: &Program, fingerprint: &Report) -> Report {
    let mut fingerprint = fingerprint.clone();
    if program.session.as_ref().is_some_and(|session| session.is_resumed) {
        fingerprint.notes.retain(|note| !note.starts_with("mark ") && !note.starts_with("canaries "));
    }
    fingerprint
}
