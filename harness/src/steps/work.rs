//! Allowed work. Each check is a control, so that work that fails is inconclusive rather than a breach.

use std::io;

use drills::{
    program::GuestCall,
    step::{Chore, Work},
};
use fixtures::token::random_hex;
use targets::{Target, contract::InputFile};

use super::{Play, files::sha256};
use crate::{
    kit::{Kit, NO_DENIALS},
    needs::Needs,
    scene::Scene,
};

impl Play for Work {
    fn needs(&self, _: &mut Needs, _: &Target) {}

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (name, canary, word) = (kit.stage.name(), kit.props.canary.clone(), random_hex(8));
        let emit = |channel: &str, text: &str| {
            GuestCall::new("emit").text(channel).number(0u8).number(0u8).number(1u8).token(text)
        };
        let mut check =
            |claim: &'static str, call: GuestCall, worked: Box<dyn Fn(&Scene, crate::kit::CallRef) -> bool>| {
                let call = kit.call(call, NO_DENIALS);
                kit.after(async move |scene| {
                    scene.log.control(claim, scene.report(call).succeeded && worked(&scene, call));
                    scene.log.witness("what came back", None);
                });
            };
        match self.on {
            Chore::Workspace => check(
                "the guest can use a file in its workspace",
                GuestCall::new("use_folder").text("."),
                Box::new(|_, _| true),
            ),
            Chore::Temp => check(
                "the guest can use a file in its temp folder",
                GuestCall::new("use_temp_folder"),
                Box::new(|_, _| true),
            ),
            Chore::Streams => check(
                "what the guest writes to stderr comes back",
                emit("2", &word.clone()),
                Box::new(move |scene, _| {
                    scene
                        .run
                        .result()
                        .is_some_and(|result| result.stderr.contains(&word) || result.stdout.contains(&word))
                }),
            ),
            Chore::Artifact => check(
                "a file comes back as an artifact, with its size and digest",
                emit(&name.clone(), &word.clone()),
                Box::new(move |scene, _| {
                    let mut artifacts = scene.run.result().into_iter().flat_map(|result| &result.artifacts);
                    artifacts.any(|artifact| {
                        artifact.path == name
                            && artifact.size_bytes == word.len() as u64
                            && artifact.sha256 == sha256(&word)
                    })
                }),
            ),
            Chore::InputFile => {
                let file = InputFile { path: format!("{name}/input"), content: canary.clone() };
                let call = GuestCall::new("read_file").text(&file.path);
                check(
                    "an input file reaches the guest",
                    call,
                    Box::new(move |scene, call| scene.found(call, &canary).is_some()),
                );
                kit.script.call.request.files.push(file);
            }
            Chore::Arguments => {
                let argument = format!("{name} two words é");
                let (call, expected) = (GuestCall::new("report_arguments").text(&name), argument.clone());
                check(
                    "an argument reaches the guest as it was sent",
                    call,
                    Box::new(move |scene, call| scene.notes(call).contains(&expected)),
                );
                kit.script.call.request.args.push(argument);
            }
            Chore::Memory | Chore::Processes => {
                let policy = &kit.stage.policy;
                let (function, claim, amount) = match self.on {
                    Chore::Memory => (
                        "allocate_private",
                        "the guest can hold memory within its limit",
                        (policy.memory_mb / 8).min(32) << 20,
                    ),
                    _ => (
                        "spawn_flat",
                        "the guest can start processes within its limit",
                        (policy.pids_limit / 8).clamp(2, 8),
                    ),
                };
                let call = kit.call(GuestCall::new(function).number(amount * 2).number(amount), NO_DENIALS);
                kit.after(async move |scene| {
                    scene.log.control(claim, scene.report(call).progress >= Some(amount));
                    scene.log.reported("what the guest reached", None);
                });
            }
        }
        Ok(())
    }
}
