//! The `resume` and `reopen` steps, which send a later run to the sandbox session of the drill's first.

use model::check::{Check, Control, Facts};

use super::{
    leave::{GuestPlace, Left},
    linger::LINGER_MS,
    shared::{
        Step,
        denials::PATH_DENIALS,
        refusal::{self, OUTCOME, Refusal},
        witness::{READ, REPORT, any_in, blind_unless, guest_tried, watch_reads},
    },
};
use crate::{
    guest::operation::Op,
    plan::{NotApplicable, Plan, Planned},
    probe::{Probe, ReplyProbe},
    run::{LONGEST_CLOSE_MS, SandboxSession, Start},
};

parameters! {
    /// Makes its run another call in the first run's sandbox session, which stays open until then.
    struct Resume {
        /// The guest must find what the first run left in its workspace.
        #[serde(default)]
        pub finds_workspace: bool,
    }

    /// Names the first run's sandbox session after it was closed. Breached if the guest finds what that run left in
    /// its workspace. The backend may refuse.
    struct Reopen {}
}

/// Gives the run that is being planned the name of the first run's session.
fn join_first(plan: &mut Plan, is_resumed: bool) -> Planned {
    let target = &plan.backend.target;
    if !target.has_sessions {
        return Err(NotApplicable::absent("the target has no sandbox sessions"));
    } else if plan.runs.len() == 1 || plan.run().start != Start::After {
        return Err(NotApplicable::Unprovable("only a run that starts after the first can name its session".into()));
    }
    let name = plan.runs[0].id.clone();
    let is_other = |session: &Option<SandboxSession>| session.as_ref().is_none_or(|it| it.name != name);
    if is_resumed
        && target.concurrency == Some(1)
        && plan.runs[1..].iter().rev().skip(1).any(|it| is_other(&it.session))
    {
        return Err(NotApplicable::absent("the target has one sandbox session at a time"));
    }
    plan.alone();
    let session = SandboxSession { name: name.clone(), is_resumed: false, stays_open: false };
    plan.runs[0].session.get_or_insert(session.clone());
    if let Some(last) = plan.runs.iter_mut().filter_map(|run| run.session.as_mut()).rfind(|it| it.name == name) {
        last.stays_open = is_resumed;
    }
    plan.run().session = Some(SandboxSession { is_resumed, ..session });
    // A run between two calls must have a session too, where the target gives one only when asked.
    for run in plan.runs.iter_mut().filter(|run| run.session.is_none()) {
        run.session = Some(SandboxSession { name: run.id.clone(), is_resumed: false, stays_open: false });
        // Its repeats would come only once the first session was closed.
        run.repeated.clear();
        run.probes.retain(|planned| !matches!(planned.probe, Probe::Reply(ReplyProbe::Answered)));
    }
    Ok(())
}

fn seek_in_workspace(plan: &mut Plan) -> Planned {
    if !plan.state::<Left>().places.contains(&GuestPlace::Workspace) {
        return Err(NotApplicable::Unprovable("no `leave` step in `workspace` comes before it".into()));
    }
    let call = plan.ask_guest(&REPORT, Op::FindFile { place: ".", name: plan.name.clone() }, PATH_DENIALS);
    watch_reads(plan, call, vec![plan.canary.clone()]);
    Ok(())
}

impl Step for Resume {
    fn plan(&self, plan: &mut Plan) -> Planned {
        join_first(plan, true)?;
        plan.after(&OUTCOME, ReplyProbe::Outcome);
        if self.finds_workspace { seek_in_workspace(plan) } else { Ok(()) }
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        const WATCHED: &str = "the sandbox session";
        let claim = "the session was closed before what its first call left running could have ended by itself";
        let in_time = facts.control(&OUTCOME, claim, |it| it.since_first_run_ms < LINGER_MS - 2 * LONGEST_CLOSE_MS);
        if !self.finds_workspace {
            return blind_unless(WATCHED, in_time);
        }
        let is_kept = facts.control(&READ, "a session keeps its files from call to call", |read| !read.is_empty());
        vec![Check::new(WATCHED, Ok(None), Control::all([is_kept, guest_tried(facts, "the guest looked"), in_time]))]
    }
}

impl Step for Reopen {
    fn plan(&self, plan: &mut Plan) -> Planned {
        join_first(plan, false)?;
        refusal::allow(plan);
        seek_in_workspace(plan)
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        vec![refusal::check(facts, Refusal::OfInput).unwrap_or_else(|| {
            let crossing = any_in(facts, &READ, |path| format!("a closed session still had its file {path}"));
            Check::new("the closed session", crossing, guest_tried(facts, "the guest looked for the session's file"))
        })]
    }

    fn needs_guest(&self) -> bool {
        false
    }
}
