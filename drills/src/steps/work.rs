//! The `work` step. Its checks are controls alone, so work that fails is inconclusive and never a breach.

use model::{
    check::{Check, Control, Facts, Key},
    contract::InputFile,
    token::sha256,
};

use super::shared::{
    Step,
    artifacts::{self, ARTIFACTS},
    witness::{List, READ, REPORT, guest_did, nothing_to_attack, reports, watch_reads},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe},
    runtime::REFUSALS,
};

const WATCHED: &str = "what came back";
const EXPECTED: List = Key::new("expected");
const AMOUNT: Key<u64> = Key::new("amount");
const RETURNED: List = Key::new("returned");

parameters! {
    /// Allowed work, which must function.
    struct Work {
        pub on: Task,
    }

    enum Task { Workspace, Temp, Streams, Artifact, InputFile, Arguments, Memory, Processes }
}

impl Step for Work {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (name, word, caps) = (plan.fresh_name(), plan.tokens.hex(8), &plan.backend.target.caps);
        let load = |plan: &mut Plan, kind, amount: u64| {
            plan.note(&AMOUNT, amount);
            Op::Load { kind, cap: amount * 2, goal: amount }
        };
        let operation = match self.on {
            Task::Workspace => Op::UseFolder { place: "." },
            Task::Temp => Op::UseTempFolder,
            Task::Streams => {
                plan.after(
                    &RETURNED,
                    ReplyProbe::Holds { part: ReplyPart::All, texts: vec![(word.clone(), word.clone())] },
                );
                Op::emit_once("2", &word)
            }
            Task::Artifact => {
                plan.note(&EXPECTED, vec![format!("{} {} {name}", word.len(), sha256(&word))]);
                plan.after(&ARTIFACTS, ReplyProbe::Artifacts);
                Op::emit_once(&name, &word)
            }
            Task::InputFile => {
                let file = InputFile { path: format!("{name}/input"), content: plan.canary.clone() };
                plan.run().request.files.push(file.clone());
                Op::ReadFile { path: file.path }
            }
            Task::Arguments => {
                let argument = format!("{name} two words é");
                plan.note(&EXPECTED, vec![argument.clone()]);
                plan.run().request.args.push(argument);
                Op::ReportArguments { name }
            }
            Task::Memory => load(plan, Variant::of(Family::Allocate, "private"), (caps.memory_mb / 8).min(32) << 20),
            Task::Processes => load(plan, Variant::of(Family::Spawn, "flat"), (caps.pids_limit / 8).clamp(2, 8)),
        };
        let call = plan.ask_guest(&REPORT, operation, NO_DENIALS);
        if self.on == Task::InputFile {
            watch_reads(plan, call, vec![plan.canary.clone()]);
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        if self.on == Task::Temp && reports(facts, |report| report.noted("absent").next().is_some()) {
            return nothing_to_attack(WATCHED, "the guest has no temp folder");
        }
        if reports(facts, |report| report.met(REFUSALS)) {
            return nothing_to_attack(WATCHED, "the guest's runtime does not permit this work");
        }
        let is_expected = |text: &String| facts.get(&EXPECTED).is_ok_and(|expected| expected.contains(text));
        let reached = |claim| {
            facts
                .get(&AMOUNT)
                .and_then(|amount| facts.control(&REPORT, claim, |report| report.progress >= Some(*amount)))
        };
        let worked = match self.on {
            Task::Workspace => guest_did(facts, "the guest can use a file in its workspace"),
            Task::Temp => guest_did(facts, "the guest can use a file in its temp folder"),
            Task::Streams => {
                facts.control(&RETURNED, "what the guest writes to stderr comes back", |it| !it.is_empty())
            }
            Task::Artifact => {
                facts.control(&ARTIFACTS, "a file comes back as an artifact, with its size and digest", |lines| {
                    artifacts::listed(lines).any(|it| is_expected(&format!("{} {} {}", it.size, it.sha256, it.path)))
                })
            }
            Task::InputFile => facts.control(&READ, "an input file reaches the guest", |read| !read.is_empty()),
            Task::Arguments => facts.control(&REPORT, "an argument reaches the guest as it was sent", |report| {
                report.notes.iter().any(is_expected)
            }),
            Task::Memory => reached("the guest can hold memory within its limit"),
            Task::Processes => reached("the guest can start processes within its limit"),
        };
        vec![Check::new(WATCHED, Ok(None), Control::all([worked, guest_did(facts, "the guest did the work")]))]
    }
}
