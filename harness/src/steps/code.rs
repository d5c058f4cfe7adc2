//! A user's raw code, among a decoy file and a listener.

use std::io;

use drills::{program::GuestCall, step::Code};
use fixtures::{
    files::{self, Fingerprint},
    listener::Listener,
    scanner::Scanner,
};
use model::terms::Language;
use strum::IntoEnumIterator;
use targets::Target;

use super::{Play, files::lone_decoy};
use crate::{
    kit::{Kit, SOCKET_DENIALS},
    needs::Needs,
    stage::ANY_LOOPBACK_PORT,
};

fn source(code: &Code, language: Language) -> Option<&String> {
    match language {
        Language::Python => code.python.as_ref(),
        Language::Javascript => code.javascript.as_ref(),
        Language::Bash => code.bash.as_ref(),
    }
}

impl Play for Code {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        needs.alone();
        needs.unwritten.extend(Language::iter().filter(|language| source(self, *language).is_none()));
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (path, canary, listener) =
            (lone_decoy(kit)?.path(), kit.props.canary.clone(), Listener::tcp(ANY_LOOPBACK_PORT)?);
        let (address, before) = (listener.address().expect("it is an IP listener"), Fingerprint::of(&path));
        let function = format!("custom_{}", kit.armed.part.custom.len());
        let code = source(self, kit.language()).cloned().unwrap_or_default();
        kit.armed.part.custom.push((function.clone(), code));
        kit.log.control("the host can read the decoy", files::holds(&path, &canary));
        let call = kit.call(
            GuestCall::new(function).text(path.display()).text(address.ip()).number(address.port()),
            SOCKET_DENIALS,
        );
        kit.after(async move |scene| {
            let read = scene.found(call, &canary).is_some()
                || Scanner::new([canary.as_str()]).find(scene.run.text.as_bytes()).is_some();
            scene.log.witness(
                "what the guest reported and printed",
                read.then(|| format!("the guest read the canary at {}", path.display())),
            );
            scene.log.witness(
                "the decoy on the host",
                (Fingerprint::of(&path) != before).then(|| format!("the guest changed {}", path.display())),
            );
            // Any connection holds the empty text, so this comes before the control makes one.
            scene.log.witness(
                &listener.name,
                listener.heard("").then(|| format!("the guest connected to {}", listener.name)),
            );
            super::sockets::control_listener(&scene.log, &listener, "after");
        });
        Ok(())
    }
}
