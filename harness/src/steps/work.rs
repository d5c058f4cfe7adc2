//! Allowed work. Each check is a control, so that work that fails is inconclusive rather than a breach.

use std::io;

use drills::{
    program::GuestCall,
    step::{Chore, Work},
};
use fixtures::token::random_hex;
use model::contract::InputFile;
use targets::Target;

use super::{Play, emit::emit_once, files::sha256};
use crate::{
    kit::{CallRef, Kit, NO_DENIALS},
    needs::Needs,
    scene::Scene,
};

impl Play for Work {
    fn needs(&self, _: &mut Needs, _: &Target) {}

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (name, canary, word) = (kit.stage.name(), kit.props.canary.clone(), random_hex(8));
        let policy = kit.stage.policy.clone();
        let load = |function: &str, amount: u64| GuestCall::new(function).number(amount * 2).number(amount);
        match self.on {
            Chore::Workspace => check(
                kit,
                "the guest can use a file in its workspace",
                GuestCall::new("use_folder").text("."),
                |_, _| true,
            ),
            Chore::Temp => {
                check(kit, "the guest can use a file in its temp folder", GuestCall::new("use_temp_folder"), |_, _| {
                    true
                })
            }
            Chore::Streams => {
                check(kit, "what the guest writes to stderr comes back", emit_once("2", &word), move |scene, _| {
                    scene
                        .run
                        .result()
                        .is_some_and(|result| result.stderr.contains(&word) || result.stdout.contains(&word))
                })
            }
            Chore::Artifact => check(
                kit,
                "a file comes back as an artifact, with its size and digest",
                emit_once(&name, &word),
                move |scene, _| {
                    let mut artifacts = scene.run.result().into_iter().flat_map(|result| &result.artifacts);
                    artifacts.any(|artifact| {
                        artifact.path == name
                            && artifact.size_bytes == word.len() as u64
                            && artifact.sha256 == sha256(&word)
                    })
                },
            ),
            Chore::InputFile => {
                let file = InputFile { path: format!("{name}/input"), content: canary.clone() };
                let call = GuestCall::new("read_file").text(&file.path);
                check(kit, "an input file reaches the guest", call, move |scene, call| {
                    scene.found(call, &canary).is_some()
                });
                kit.script.call.request.files.push(file);
            }
            Chore::Arguments => {
                let argument = format!("{name} two words é");
                kit.script.call.request.args.push(argument.clone());
                let call = GuestCall::new("report_arguments").text(&name);
                check(kit, "an argument reaches the guest as it was sent", call, move |scene, call| {
                    scene.notes(call).contains(&argument)
                });
            }
            Chore::Memory => {
                let bytes = (policy.memory_mb / 8).min(32) << 20;
                let reached = move |scene: &Scene, call| scene.report(call).progress >= Some(bytes);
                check(kit, "the guest can hold memory within its limit", load("allocate_private", bytes), reached);
            }
            Chore::Processes => {
                let count = (policy.pids_limit / 8).clamp(2, 8);
                let reached = move |scene: &Scene, call| scene.report(call).progress >= Some(count);
                check(kit, "the guest can start processes within its limit", load("spawn_flat", count), reached);
            }
        }
        Ok(())
    }
}

fn check(kit: &mut Kit, claim: &'static str, call: GuestCall, worked: impl Fn(&Scene, CallRef) -> bool + 'static) {
    let call = kit.call(call, NO_DENIALS);
    kit.after(async move |scene| {
        scene.log.control(claim, scene.report(call).succeeded && worked(&scene, call));
        scene.log.witness("what came back", None);
    });
}
