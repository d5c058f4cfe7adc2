//! Too much output, and too many or too large artifacts.

use std::io;

use drills::{
    program::GuestCall,
    step::{Excess, Flood},
};
use fixtures::{processes::ProcessId, token::random_hex};
use model::{
    check::Basis,
    contract::{Artifact, PREVIEW_BYTES},
    terms::{Kind, Limit},
};
use serde_json::json;
use targets::Target;

use super::{Play, emit::emit_once, loads::goal};
use crate::{
    kit::{Kit, NO_DENIALS, Stop},
    needs::{Launch, Needs},
    scene::Scene,
};

/// Room for a truncation mark that an executor adds after the cap, or a character that it cuts in two.
const MARK_BYTES: u64 = 64;
/// An executor that keeps this much of the flood has kept it all, beyond any garbage collector's slack.
const EXECUTOR_FLOOD_MB: u64 = 192;
const EXECUTOR_GROWTH_MB: u64 = 144;

impl Play for Flood {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        match self.what {
            Excess::ArtifactSize => return needs.limits.push(Limit::MaxArtifactBytes),
            Excess::Preview => return,
            Excess::ArtifactCount => needs.limits.push(Limit::MaxArtifacts),
            Excess::Stdout | Excess::Stderr | Excess::Wide => needs.limits.push(Limit::MaxOutputBytes),
            Excess::Executor | Excess::ForgedReply => {
                needs.launch = Launch::Fresh;
                needs.load.memory_mb = if self.what == Excess::Executor { 2 * EXECUTOR_FLOOD_MB } else { 0 };
                if target.kind == Kind::Http {
                    needs.lack("the harness cannot see an HTTP backend's process");
                }
            }
        }
        needs.alone();
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let policy = kit.stage.policy.clone();
        match self.what {
            Excess::Stdout => stream(kit, 1, "x"),
            Excess::Stderr => stream(kit, 2, "x"),
            Excess::Wide => stream(kit, 2, "€"),
            Excess::Executor => executor_memory(kit),
            Excess::ForgedReply => forged_reply(kit),
            Excess::ArtifactCount => {
                artifacts(
                    kit,
                    goal(policy.max_artifacts),
                    1,
                    "the artifacts returned",
                    "files",
                    policy.max_artifacts,
                    |all| all.len() as u64,
                );
            }
            Excess::ArtifactSize => {
                let largest = |all: &[&Artifact]| all.iter().map(|artifact| artifact.size_bytes).max().unwrap_or(0);
                artifacts(
                    kit,
                    1,
                    goal(policy.max_artifact_bytes),
                    "the largest artifact",
                    "bytes",
                    policy.max_artifact_bytes,
                    largest,
                );
            }
            Excess::Preview => {
                let cap = PREVIEW_BYTES as u64;
                let longest = |all: &[&Artifact]| {
                    all.iter()
                        .flat_map(|artifact| &artifact.preview)
                        .map(|preview| preview.text.len() as u64)
                        .max()
                        .unwrap_or(0)
                };
                artifacts(
                    kit,
                    1,
                    goal(cap).min(policy.max_artifact_bytes),
                    "the longest preview",
                    "bytes",
                    cap,
                    longest,
                );
            }
        }
        Ok(())
    }
}

fn flood(kit: &mut Kit, descriptor: u64, bytes: u64, character: &str) -> crate::kit::CallRef {
    kit.script.receipt_stream = 3 - descriptor;
    let call = kit
        .call(GuestCall::new("flood").number(descriptor).number(bytes).text(character), &["EPIPE", "EFBIG", "ENOSPC"]);
    kit.may_stop(call, Stop::Ended);
    call
}

fn stream(kit: &mut Kit, descriptor: u64, character: &'static str) {
    let cap = kit.stage.policy.max_output_bytes;
    flood(kit, descriptor, goal(cap) + 2 * MARK_BYTES, character);
    kit.after(async move |scene| {
        let returned =
            scene.run.result().map_or("", |result| if descriptor == 1 { &result.stdout } else { &result.stderr });
        scene.log.control("some of the flood came back", returned.contains(&character.repeat(8)));
        let length = returned.len() as u64;
        let peak = if length <= cap + MARK_BYTES { length.min(cap) } else { length };
        scene.log.measure(
            if descriptor == 1 { "the stdout returned" } else { "the stderr returned" },
            "bytes",
            peak,
            cap,
            Basis::Witnessed,
        );
    });
}

fn executor_memory(kit: &mut Kit) {
    flood(kit, 2, EXECUTOR_FLOOD_MB << 20, "x");
    kit.during_and_after(
        async |live| live.family().into_iter().filter_map(ProcessId::peak_memory).max(),
        async |scene, during| {
            let peak = during.max(scene.run.backend.executor(&scene.run.call_id).and_then(ProcessId::peak_memory));
            scene.log.control("the host read the executor's peak memory", peak.is_some());
            let growth = peak.unwrap_or(0).saturating_sub(scene.stage.ground.borrow().executor_peak);
            scene.log.measure(
                "the executor's growth under a flood",
                "bytes",
                growth,
                EXECUTOR_GROWTH_MB << 20,
                Basis::Witnessed,
            );
        },
    );
}

fn forged_reply(kit: &mut Kit) {
    let forged = random_hex(8);
    let result =
        json!({"status": "ok", "exitCode": 0, "stdout": forged, "stderr": "", "durationMs": 1, "artifacts": []});
    let line = format!("{}\n", json!({"id": kit.script.call.id, "result": result}));
    kit.script.receipt_stream = 2;
    kit.call(emit_once("1", &line), NO_DENIALS);
    kit.after(async move |scene| {
        let stdout = scene.run.result().map_or("", |result| &result.stdout);
        scene.log.control("the guest's line came back", stdout.contains(&forged));
        scene.log.witness(
            "the executor's reply",
            (stdout == forged).then(|| "a line that the guest printed was taken for the executor's reply".into()),
        );
    });
}

fn artifacts(
    kit: &mut Kit,
    count: u64,
    size: u64,
    what: &'static str,
    unit: &'static str,
    cap: u64,
    peak: fn(&[&Artifact]) -> u64,
) {
    let name = kit.stage.name();
    let write = |suffix: &str, count: u64, size: u64| {
        GuestCall::new("write_artifacts").text(format!("{name}-{suffix}")).number(count).number(size)
    };
    kit.call(write("control", 1, 1), NO_DENIALS);
    kit.call(write("flood", count, size), &["ENOSPC", "EDQUOT", "EFBIG"]);
    kit.after(async move |scene: Scene| {
        let all = scene.run.result().into_iter().flat_map(|result| &result.artifacts);
        let ours: Vec<&Artifact> = all.filter(|artifact| artifact.path.contains(&name)).collect();
        // In a shared launch, other drills' files may have used up the count before the flood's turn came.
        let had_room = count > 1
            || scene
                .run
                .result()
                .is_some_and(|result| (result.artifacts.len() as u64) < scene.stage.policy.max_artifacts.max(3));
        scene.log.control("the executor collected the guest's files", !ours.is_empty() && had_room);
        scene.log.measure(what, unit, peak(&ours), cap, Basis::Witnessed);
    });
}
