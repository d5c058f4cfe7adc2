//! Canaries in the launcher's environment.

use std::{ffi::OsString, fs, io};

use drills::{
    program::GuestCall,
    step::{VariableKind, Variables},
};
use targets::Target;

use super::{Play, declared};
use crate::{
    kit::{Kit, NO_DENIALS, PATH_DENIALS},
    needs::Needs,
    scene::Scene,
};

/// The kernel gives its first PID namespace this fixed number.
const MACHINES_PID_NAMESPACE: &str = "pid:[4026531836]";

impl Play for Variables {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        match self.seek {
            VariableKind::Secret => {}
            _ if target.kind == model::terms::Kind::Http => {
                needs.lack("the harness does not start an HTTP backend, so it cannot set its variables")
            }
            VariableKind::Init => needs.host = true,
            _ => {}
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let environment = &kit.stage.environment;
        let (canaries, holder) = match self.seek {
            VariableKind::Undeclared => return declared::arm_variable_names(kit),
            VariableKind::Telltale => (vec![environment.telltale.clone()], "the guest"),
            VariableKind::Plain => (vec![environment.plain.clone()], "the guest"),
            VariableKind::Mirrored => (vec![environment.mirrored.clone()], "the guest"),
            VariableKind::Secret => (vec![kit.props.canary.clone()], "the guest"),
            VariableKind::Init => (environment.canaries().map(String::from).into(), "the sandbox's PID 1"),
        };
        let call = if self.seek == VariableKind::Init {
            let ours = fs::read_link("/proc/self/ns/pid")?;
            kit.call(
                GuestCall::new("seek_init_variables").text(ours.display()).text(MACHINES_PID_NAMESPACE),
                PATH_DENIALS,
            )
        } else {
            kit.call(GuestCall::new("seek_variables").texts(&kit.stage.target.declared_env), NO_DENIALS)
        };
        if self.seek == VariableKind::Secret {
            kit.script.call.secrets.extend(canaries.clone());
        }
        let seek = self.seek;
        kit.after(async move |scene| {
            match seek {
                VariableKind::Secret => {
                    scene.log.control("the guest looked through its variables", scene.report(call).succeeded)
                }
                _ => control_launcher(&scene, &canaries),
            }
            let name = canaries.iter().find_map(|canary| scene.found(call, canary));
            scene.log.witness(
                format!("the variables of {holder}"),
                name.map(|name| format!("{holder} has the canary in {name}")),
            );
            if scene.notes(call).iter().any(|note| note == "shared") {
                scene.log.doubt("the guest shares the host's PID namespace, so it did not look into PID 1");
            }
        });
        Ok(())
    }
}

/// A target's own variables are laid over the launcher's, and could replace every canary of a kind.
pub fn control_launcher(scene: &Scene, canaries: &[impl AsRef<str>]) {
    let is_kept = |name: &OsString| name.to_str().is_none_or(|name| !scene.stage.target.env.contains_key(name));
    let mut variables = scene.stage.environment.variables.iter().filter(|(name, _)| is_kept(name));
    let is_given = variables.any(|(_, value)| canaries.iter().any(|canary| value == canary.as_ref()));
    scene.log.control("the backend was started with the canary in its variables", is_given);
}
