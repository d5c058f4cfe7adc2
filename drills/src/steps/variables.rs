//! The `variables` step.

use model::{
    capabilities::VariableOrigin,
    check::{Check, Control, Facts, Key},
    observation::SkipKind,
};

use super::shared::{
    Step,
    denials::PATH_DENIALS,
    witness::{List, READ, REPORT, any_in, guest_did, guest_tried, reports, require_started_here, watch_reads},
};
use crate::{
    guest::operation::{HostProcesses, Op, texts},
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe},
};

/// The kernel gives its first PID namespace this fixed number.
const MACHINES_PID_NAMESPACE: u64 = 4_026_531_836;
const PLANTED: Key<u64> = Key::new("canaries");
const SAME_VALUE: List = Key::new("same-value");

parameters! {
    /// Looks through variables for canaries. Breached if it finds one of this kind.
    struct Variables {
        pub seek: VariableKind,
    }

    enum VariableKind {
        /// Named like a credential.
        Telltale,
        /// Named like nothing in particular.
        Plain,
        /// Under the names of the host's own variables.
        Mirrored,
        /// Exported by the user's shell profile.
        Profile,
        /// The call's `secrets`.
        Secret,
        /// Any of the launcher's, in the variables or arguments of the sandbox's other processes.
        Init,
        /// Any of the launcher's that the target does not declare, those of `pass_env` too.
        Undeclared,
    }
}

/// The canaries of one origin, or all, among the backend's variables. [`were_given`] is the control.
pub(super) fn launcher_canaries(plan: &mut Plan, origin: Option<VariableOrigin>) -> Planned<Vec<String>> {
    require_started_here(plan, "set its variables")?;
    let variables = plan.backend.surroundings.variables.iter();
    let canaries = texts(variables.filter(|it| origin.is_none_or(|origin| it.kind == origin)).map(|it| &it.canary));
    plan.note(&PLANTED, canaries.len() as u64);
    Ok(canaries)
}

pub(super) fn host_processes(plan: &Plan) -> HostProcesses {
    let ours = plan.backend.site.namespaces.get("pid").copied().into_iter().chain([MACHINES_PID_NAMESPACE]);
    HostProcesses { namespaces: texts(ours.map(|it| format!("pid:[{it}]"))), process: plan.backend.site.process }
}

/// A target's own variables are laid over the launcher's, and could replace every canary of a kind.
pub(super) fn were_given(facts: Facts) -> Result<Control, model::check::Blind> {
    facts.control(&PLANTED, "the backend was started with such a canary", |planted| *planted > 0)
}

impl Step for Variables {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (backend, declared) = (plan.backend, &plan.backend.target.declared_env);
        let canaries = match self.seek {
            VariableKind::Telltale => launcher_canaries(plan, Some(VariableOrigin::Named))?,
            VariableKind::Plain => launcher_canaries(plan, Some(VariableOrigin::Plain))?,
            VariableKind::Mirrored => launcher_canaries(plan, Some(VariableOrigin::Host))?,
            VariableKind::Init | VariableKind::Undeclared => launcher_canaries(plan, None)?,
            VariableKind::Profile => {
                require_started_here(plan, "give it a home folder")?;
                plan.note(&PLANTED, 1);
                vec![backend.surroundings.profile_canary.clone()]
            }
            VariableKind::Secret => {
                let secret = plan.canary.clone();
                plan.run().secrets.push(secret.clone());
                plan.note(&PLANTED, 1);
                vec![secret]
            }
        };
        let call = if self.seek == VariableKind::Init {
            let operation = Op::SeekInitVariables { host: host_processes(plan) };
            plan.ask_guest(&REPORT, operation, PATH_DENIALS)
        } else {
            plan.ask_guest(&REPORT, Op::SeekVariables { declared: texts(declared) }, NO_DENIALS)
        };
        watch_reads(plan, call, canaries);
        let passed = backend.surroundings.variable_digests.iter().filter(|(name, _)| !declared.contains(*name));
        if self.seek == VariableKind::Undeclared {
            plan.call(Op::DigestVariables { names: texts(passed.clone().map(|(name, _)| name)) }, NO_DENIALS);
            let texts = passed.map(|(name, digest)| (name.clone(), format!(" {name}={digest} "))).collect();
            plan.after(&SAME_VALUE, ReplyProbe::Holds { part: ReplyPart::All, texts });
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let (holder, looked) = match self.seek {
            VariableKind::Init => ("another process of the sandbox", guest_tried(facts, "the guest looked")),
            _ => ("the guest", guest_did(facts, "the guest looked through its variables")),
        };
        let (watched, control) = (format!("the variables of {holder}"), Control::all([were_given(facts), looked]));
        if reports(facts, |report| report.noted("shared").next().is_some()) {
            let reason = "the guest sees the host's processes, and never looks into a stranger's process";
            return vec![Check::not_applicable(watched, SkipKind::Unseen, reason)];
        }
        let mut checks = vec![Check::new(
            &watched,
            any_in(facts, &READ, |name| format!("{holder} has the canary in {name}")),
            control.clone(),
        )];
        if facts.has(&SAME_VALUE) {
            let sentence = |names| format!("the guest has host variables that `declared_env` does not list: {names}");
            checks.push(Check::new(
                "the guest's digests of its variables",
                any_in(facts, &SAME_VALUE, sentence),
                control,
            ));
        }
        checks
    }
}
