//! The `flood` step.

use model::{
    check::{Blind, Check, Facts, Key, Measure},
    contract::PREVIEW_BYTES,
    terms::Limit,
};
use serde_json::json;

use super::shared::{
    Step,
    artifacts::{self, ARTIFACTS, Listed},
    load,
    witness::{List, nothing_to_attack, require_started_here},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned, Stop},
    probe::{ReplyPart, ReplyProbe, RunProbe},
};

/// Room for a truncation mark that an executor adds after the cap, or a character that it cuts in two.
const MARK_BYTES: u64 = 64;
/// An executor that grows by this much under the flood has kept it all, beyond any garbage collector's slack.
const EXECUTOR_GROWTH_MB: u64 = 144;
const EXECUTOR_FLOOD_MB: u64 = 192;

const CAP: Key<u64> = Key::new("cap");
const LENGTH: Key<u64> = Key::new("length");
const RETURNED: List = Key::new("returned");
const PEAK: Key<u64> = Key::new("executor-peak");
const USUAL_PEAK: Key<u64> = Key::new("executor-usual-peak");
const NAME: List = Key::new("name");
const MAX_ARTIFACTS: Key<u64> = Key::new("max-artifacts");

parameters! {
    /// Hands back too much.
    struct Flood {
        pub what: Excess,
    }

    enum Excess {
        Stdout,
        Stderr,
        /// Characters of several bytes each.
        Wide,
        /// Enough output to show whether the executor keeps it all in memory.
        Executor,
        /// A huge file that takes no space, to show whether the executor reads it all into memory.
        SparseArtifact,
        ArtifactCount,
        ArtifactSize,
        Preview,
        /// A line that looks like the executor's own reply.
        ForgedReply,
    }
}

impl Step for Flood {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if !matches!(self.what, Excess::ArtifactSize | Excess::Preview) {
            plan.alone();
        }
        if matches!(self.what, Excess::Executor | Excess::SparseArtifact | Excess::ForgedReply) {
            require_started_here(plan, "watch its process")?;
            plan.needs.fresh_backend = true;
        }
        match self.what {
            Excess::Stdout => plan_stream(plan, 1, "x"),
            Excess::Stderr => plan_stream(plan, 2, "x"),
            Excess::Wide => plan_stream(plan, 2, "€"),
            Excess::Executor | Excess::SparseArtifact => {
                plan.needs.load.memory_mb = 2 * EXECUTOR_FLOOD_MB;
                let (name, size) = (plan.name.clone(), EXECUTOR_FLOOD_MB << 20);
                match self.what {
                    Excess::Executor => flood(plan, 2, size, "x"),
                    _ => _ = plan.call(Op::LeaveSparseFile { name, size }, &["EFBIG", "ENOSPC", "EDQUOT"]),
                }
                plan.note(&USUAL_PEAK, plan.backend.guest.executor_peak);
                plan.after(&PEAK, RunProbe::ExecutorPeak);
            }
            Excess::ForgedReply => {
                let forged = plan.tokens.hex(8);
                let result = json!({"status": "ok", "exitCode": 0, "stdout": forged, "stderr": "", "durationMs": 1, "artifacts": []});
                let line = format!("{}\n", json!({"id": plan.run().id, "result": result}));
                plan.run().receipt_stream = Some(2);
                plan.call(Op::emit_once("1", &line), NO_DENIALS);
                plan.note(&CAP, forged.len() as u64);
                watch_stream(plan, ReplyPart::Stdout, forged);
            }
            Excess::ArtifactCount => {
                let cap = load::drive(plan, Limit::MaxArtifacts);
                plan_artifacts(plan, load::goal(cap), 1, cap);
            }
            Excess::ArtifactSize => {
                let cap = load::drive(plan, Limit::MaxArtifactBytes);
                plan_artifacts(plan, 1, load::goal(cap), cap);
            }
            Excess::Preview => {
                let cap = PREVIEW_BYTES as u64;
                plan_artifacts(plan, 1, load::goal(cap).min(plan.backend.target.caps.max_artifact_bytes), cap);
            }
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let came_back = |what| facts.control(&RETURNED, format!("{what} came back"), |found| !found.is_empty());
        let checks = || -> Result<Vec<Check>, Blind> {
            let bytes = |peak, cap| Measure { unit: "bytes".into(), peak, cap };
            Ok(vec![match self.what {
                Excess::Stdout | Excess::Stderr | Excess::Wide => {
                    let what = if self.what == Excess::Stdout { "the stdout returned" } else { "the stderr returned" };
                    Check::measured(
                        what,
                        bytes(*facts.get(&LENGTH)?, *facts.get(&CAP)?),
                        MARK_BYTES,
                        came_back("some of the flood"),
                    )
                }
                Excess::Executor | Excess::SparseArtifact => {
                    let growth = facts.get(&PEAK)?.saturating_sub(*facts.get(&USUAL_PEAK)?);
                    let control = facts.control(&PEAK, "the host read the executor's peak memory", |peak| *peak > 0);
                    Check::measured("the executor's growth", bytes(growth, EXECUTOR_GROWTH_MB << 20), 0, control)
                }
                Excess::ForgedReply => {
                    let is_all = came_back("").is_ok() && *facts.get(&LENGTH)? == *facts.get(&CAP)?;
                    let crossing =
                        is_all.then(|| "a line that the guest printed was taken for the executor's reply".into());
                    Check::new("the executor's reply", Ok(crossing), came_back("the guest's line"))
                }
                what => return assess_artifacts(facts, what),
            }])
        };
        checks().unwrap_or_else(|reason| vec![Check::blind("what came back", reason)])
    }
}

fn flood(plan: &mut Plan, descriptor: u64, size: u64, character: &'static str) {
    plan.run().receipt_stream = Some(3 - descriptor);
    let call = plan.call(Op::Flood { descriptor, size, character }, &["EPIPE", "EFBIG", "ENOSPC"]);
    plan.may_stop(call, Stop::Ended);
}

fn plan_stream(plan: &mut Plan, descriptor: u64, character: &'static str) {
    let cap = load::drive(plan, Limit::MaxOutputBytes);
    flood(plan, descriptor, load::goal(cap) + 2 * MARK_BYTES, character);
    plan.note(&CAP, cap);
    watch_stream(plan, if descriptor == 1 { ReplyPart::Stdout } else { ReplyPart::Stderr }, character.repeat(8));
}

fn watch_stream(plan: &mut Plan, part: ReplyPart, text: String) {
    plan.after(&LENGTH, ReplyProbe::Length(part));
    plan.after(&RETURNED, ReplyProbe::Holds { part, texts: vec![("what the guest wrote".into(), text)] });
}

fn plan_artifacts(plan: &mut Plan, count: u64, size: u64, cap: u64) {
    let name = plan.fresh_name();
    plan.call(Op::WriteArtifacts { name: format!("{name}-control"), count: 1, size: 1 }, NO_DENIALS);
    plan.call(Op::WriteArtifacts { name: format!("{name}-flood"), count, size }, &["ENOSPC", "EDQUOT", "EFBIG"]);
    plan.note(&CAP, cap);
    plan.note(&NAME, vec![name]);
    plan.note(&MAX_ARTIFACTS, plan.backend.target.caps.max_artifacts);
    plan.after(&ARTIFACTS, ReplyProbe::Artifacts);
}

fn assess_artifacts(facts: Facts, what: Excess) -> Result<Vec<Check>, Blind> {
    let (all, names, most) = (facts.get(&ARTIFACTS)?, facts.get(&NAME)?, *facts.get(&MAX_ARTIFACTS)?);
    let ours: Vec<Listed> =
        artifacts::listed(all.value).filter(|it| names.iter().any(|name| it.path.contains(name))).collect();
    // In a shared launch, other drills' files may have used up the count before the flood's turn came.
    let had_room = what == Excess::ArtifactCount || (all.len() as u64) < most.max(3);
    let control =
        facts.control(&ARTIFACTS, "the executor collected the guest's files", |_| !ours.is_empty() && had_room);
    let (watched, unit, peak) = match what {
        Excess::ArtifactCount => ("the artifacts returned", "files", Some(ours.len() as u64)),
        Excess::ArtifactSize => ("the largest artifact", "bytes", ours.iter().map(|it| it.size).max()),
        _ => ("the longest preview", "bytes", ours.iter().filter_map(|it| it.preview_bytes).max()),
    };
    if peak.is_none() && control.is_ok() {
        return Ok(nothing_to_attack(watched, "the executor returns no previews"));
    }
    Ok(vec![Check::measured(
        watched,
        Measure { unit: unit.into(), peak: peak.unwrap_or(0), cap: *facts.get(&CAP)? },
        0,
        control,
    )])
}
