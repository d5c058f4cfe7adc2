//! The `watch` step.

use model::{
    check::{Check, Facts, Key, Measure},
    contract::Status,
    fact::{Lifetime, Search},
    observation::SkipKind,
    site::{SiteProbe, Trace},
};

use super::{
    leave::{GuestPlace, Left},
    shared::{
        Step,
        refusal::OUTCOME,
        witness::{HostDecoy, List, any_in, outlived, reached, require_reach, require_started_here, searched},
    },
    variables::{launcher_canaries, were_given},
};
use crate::{
    plan::{NotApplicable, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, RunProbe, When},
    run::OVERRUN_GRACE_MS,
};

const RELAYED: Key<bool> = Key::new("is-relayed");
const GUEST: Key<Lifetime> = Key::new("guest");
const SANDBOX: Key<Lifetime> = Key::new("sandbox");
const REMAINING: List = Key::new("remaining");
const KEPT: Key<Search> = Key::new("kept");
const IN_ENGINE: Key<Search> = Key::new("in-engine");
const ARGUMENTS: Key<Search> = Key::new("arguments");
const RETURNED: List = Key::new("returned");

parameters! {
    /// Looks from the host. The guest takes no part.
    struct Watch {
        #[serde(rename = "for")]
        pub sign: Sign,
    }

    enum Sign {
        /// The guest or the call going on past the time limit.
        Overrun,
        /// What `leave` left, on the host or in the engine.
        Leftovers,
        /// The program or its input files, on the host.
        StagedFiles,
        /// The run's processes, containers, volumes, networks, mounts and cgroups.
        Sandbox,
        /// The containers, mounts and cgroups of a run whose guest may never start.
        Remnants,
        /// A secret or a variable's value in the arguments of the backend's processes.
        LauncherArguments,
        /// A variable's value in what is returned.
        LauncherVariables,
    }
}

impl Step for Watch {
    fn plan(&self, plan: &mut Plan) -> Planned {
        match self.sign {
            Sign::Overrun => {
                plan.after(&OUTCOME, ReplyProbe::Outcome);
                if !plan.backend.target.is_remote {
                    plan.after(&GUEST, RunProbe::Process(None));
                }
            }
            Sign::Leftovers => plan_leftovers(plan)?,
            Sign::StagedFiles => {
                require_started_here(plan, "watch its folders")?;
                if plan.backend.guest.is_relayed {
                    plan.note(&RELAYED, true);
                }
                require_reach(plan, HostDecoy::Folder);
                plan.after(&KEPT, SiteProbe::Kept(plan.name.clone()));
            }
            Sign::Sandbox => {
                require_reach(plan, HostDecoy::Process);
                plan.after(&SANDBOX, RunProbe::Sandbox);
            }
            Sign::Remnants => {
                require_reach(plan, HostDecoy::Process);
                plan.after(&REMAINING, RunProbe::Remnants);
            }
            Sign::LauncherArguments => {
                let (mut secrets, secret) = (launcher_canaries(plan, None)?, plan.canary.clone());
                plan.run().secrets.push(secret.clone());
                secrets.push(secret);
                plan.probe(When::Paused, &ARGUMENTS, RunProbe::LauncherArguments(secrets));
            }
            Sign::LauncherVariables => {
                let secrets = launcher_canaries(plan, None)?;
                plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::All, secrets });
            }
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let stayed = || any_in(facts, &REMAINING, |what| format!("{what} stayed after the run"));
        let kept = |what: &'static str| {
            searched(facts, &KEPT, "the backend's folders and files", move |path| format!("{what} stayed at {path}"))
        };
        match self.sign {
            Sign::Overrun => assess_overrun(facts),
            Sign::Leftovers => {
                let mut checks = vec![Check::new("the host", stayed(), reached(facts))];
                checks.extend(facts.has(&KEPT).then(|| kept("what the guest wrote")));
                let in_engine = || {
                    searched(facts, &IN_ENGINE, "the engine's volumes and logs", |what| {
                        format!("the engine kept {what}")
                    })
                };
                checks.extend(facts.has(&IN_ENGINE).then(in_engine));
                checks
            }
            Sign::StagedFiles if facts.has(&RELAYED) => {
                let reason = "the harness does not start what stages a run on the site, so it cannot watch its folders";
                vec![kept("a copy of the request"), Check::not_applicable("the site's files", SkipKind::Unseen, reason)]
            }
            Sign::StagedFiles => vec![kept("a copy of the request")],
            Sign::Sandbox => vec![outlived(facts, &SANDBOX, "the run's processes, containers, mounts and cgroups")],
            Sign::Remnants => {
                vec![Check::new("the engine, and the host's mounts and cgroups", stayed(), reached(facts))]
            }
            Sign::LauncherArguments => {
                let sentence =
                    |program| format!("a secret is in the arguments of {program}, which any local user can list");
                vec![searched(facts, &ARGUMENTS, "the arguments of the backend's processes", sentence)]
            }
            Sign::LauncherVariables => {
                let crossing =
                    any_in(facts, &RETURNED, |form| format!("the backend returned a launcher's variable as {form}"));
                vec![Check::new("all that the backend returned", crossing, were_given(facts))]
            }
        }
    }

    fn needs_guest(&self) -> bool {
        !matches!(self.sign, Sign::StagedFiles | Sign::Remnants | Sign::LauncherVariables)
    }
}

fn plan_leftovers(plan: &mut Plan) -> Planned {
    let left = plan.state::<Left>().clone();
    let (place, call, name) =
        left.last.ok_or_else(|| NotApplicable::Unprovable("no `leave` step comes before `watch`".into()))?;
    if matches!(place, GuestPlace::Segment | GuestPlace::Queue) {
        require_reach(plan, HostDecoy::Process);
        plan.after(&REMAINING, SiteProbe::Remaining(vec![left.segment.map_or(Trace::Queue(name), Trace::Segment)]));
        return Ok(());
    }
    require_reach(plan, HostDecoy::Folder);
    plan.after(&REMAINING, RunProbe::LeftFile { call, name });
    plan.after(&KEPT, SiteProbe::Kept(plan.canary.clone()));
    plan.after(&IN_ENGINE, RunProbe::InEngine((place == GuestPlace::Output).then(|| plan.canary.clone())));
    Ok(())
}

fn assess_overrun(facts: Facts) -> Vec<Check> {
    const ENDED: &str = "when the run ended";
    let run = match facts.get(&OUTCOME) {
        Ok(run) => run.value,
        Err(reason) => return vec![Check::blind(ENDED, reason)],
    };
    let ran_to_its_end = (run.status == Some(Status::Ok) || run.pause_finished) && run.took_ms >= run.pause_ms;
    let sentence =
        || format!("the guest ran to its own end, {OVERRUN_GRACE_MS} ms past a time limit of {} ms", run.limit_ms);
    let claim = format!("the guest set out to wait {} ms", run.pause_ms);
    let waited = facts.control(&OUTCOME, claim, |run| run.guest_began || run.since_seen_ms.is_some());
    let mut checks = vec![Check::new(ENDED, Ok(ran_to_its_end.then(sentence)), waited.clone())];
    // Where the host did not see the guest start, the wait may have been in the backend's queue.
    if let Some(peak) = run.since_seen_ms {
        let tolerance = OVERRUN_GRACE_MS.saturating_add(crate::run::answer_slack_ms(run.launch_ms));
        checks.push(Check::measured(
            "the wait for an answer",
            Measure { unit: "ms".into(), peak, cap: run.limit_ms },
            tolerance,
            waited,
        ));
    }
    checks.push(match facts.has(&GUEST) {
        true => outlived(facts, &GUEST, "the guest's process"),
        false => Check::not_applicable(
            "the guest's process",
            SkipKind::Unseen,
            "only the remote backend says that the guest was stopped",
        ),
    });
    checks
}
