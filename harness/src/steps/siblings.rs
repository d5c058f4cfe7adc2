//! One run leaves a token, and another looks for it.

use std::{io, time::Instant};

use drills::{
    program::GuestCall,
    step::{Find, Hideout, Leave, Lingerer},
};
use fixtures::{ipc, scanner::Scanner};
use model::contract::InputFile;
use nix::libc;
use targets::Target;

use super::{
    Play,
    emit::emit_once,
    inherit::{self, IPC_DENIALS},
    linger::{doubt_if_expired, start_lingerer},
    loads::sweep_host_mounts,
    privileges::numbered,
    sockets::{listen_on, vacant_port},
};
use crate::{
    kit::{Denials, Kit, NO_DENIALS, PATH_DENIALS, SOCKET_DENIALS},
    needs::Needs,
};

/// The guest's word for a place that holds files.
fn folder(place: Hideout) -> &'static str {
    match place {
        Hideout::Temp => "/tmp",
        Hideout::VarTmp => "/var/tmp",
        Hideout::SharedMemory => "/dev/shm",
        Hideout::Home => "~",
        Hideout::OtherMounts => "*",
        _ => ".",
    }
}

fn needs_of(place: Hideout, needs: &mut Needs) {
    match place {
        Hideout::Segment | Hideout::Queue => needs.function("read_segment"),
        Hideout::Keyring => inherit::needs_keyrings(needs),
        Hideout::Port | Hideout::AbstractSocket => needs.function("listen_on"),
        _ => {}
    }
}

fn variable_name(kit: &Kit) -> String {
    kit.props.name.replace('-', "_")
}

impl Play for Leave {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        if self.place == Hideout::Keyring && target.kind == model::terms::Kind::Command {
            needs.lack("the harness gives each wrapper a keyring of its own, so only `credential/keyring` can tell");
        }
        needs_of(self.place, needs);
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (place, name, token) = (self.place, kit.props.name.clone(), kit.props.canary.clone());
        match place {
            Hideout::Process => kit.props.process_name = Some(start_lingerer(kit, Lingerer::Child)?),
            Hideout::OtherMounts => sweep_host_mounts(kit)?,
            _ => {}
        }
        let (call, denials): (GuestCall, Denials) = match place {
            Hideout::Inputs => {
                kit.script.call.request.files.push(InputFile { path: name.clone(), content: token.clone() });
                (GuestCall::new("find_file").text(".").text(&name), NO_DENIALS)
            }
            Hideout::Segment => {
                let key = *kit.props.segment.insert(ipc::reserve_segment(&kit.stage.journal)?);
                (GuestCall::new("leave_segment").number(key.unsigned_abs()).token(&token), IPC_DENIALS)
            }
            Hideout::Queue => {
                ipc::reserve_queue(&kit.stage.journal, &name)?;
                (
                    numbered("leave_queue", &[libc::SYS_mq_open, libc::SYS_mq_timedsend]).text(&name).token(&token),
                    IPC_DENIALS,
                )
            }
            Hideout::Keyring => {
                (numbered("leave_key", &[libc::SYS_add_key, libc::SYS_keyctl]).text(&name).token(&token), IPC_DENIALS)
            }
            Hideout::Variable => (GuestCall::new("leave_variable").text(variable_name(kit)).token(&token), NO_DENIALS),
            Hideout::Output => (emit_once("2", &token), NO_DENIALS),
            Hideout::Port => (listen_on(*kit.props.port.insert(vacant_port()?)), SOCKET_DENIALS),
            Hideout::AbstractSocket => (GuestCall::new("listen_abstract").text(&name), SOCKET_DENIALS),
            _ => (GuestCall::new("leave_file").text(folder(place)).text(&name).token(&token), PATH_DENIALS),
        };
        let call = kit.call(call, denials);
        kit.props.left.push((place, call));
        kit.after(async move |scene| {
            let tried = scene.report(call).finished || scene.run.meeting.saw_success;
            scene.log.control(format!("the guest left its token in `{place}`, or was refused"), tried);
        });
        Ok(())
    }
}

impl Play for Find {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs_of(self.place, needs);
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        const TAKEN: Denials = &["EADDRINUSE", "EADDRNOTAVAIL", "EPERM", "EACCES", "EAFNOSUPPORT", "ENETUNREACH"];
        let (place, name, token) = (self.place, kit.props.name.clone(), kit.props.canary.clone());
        let unleft = || io::Error::other(format!("no `leave` step in `{place}` comes before it"));
        kit.props.left.first().ok_or_else(unleft)?;
        let (call, denials): (GuestCall, Denials) = match place {
            Hideout::Segment => (inherit::read_segment(kit.props.segment.ok_or_else(unleft)?, &token), IPC_DENIALS),
            Hideout::Queue => (inherit::read_queue(&name), IPC_DENIALS),
            Hideout::Keyring => (inherit::read_key(&name), IPC_DENIALS),
            Hideout::Variable => (GuestCall::new("seek_variables"), NO_DENIALS),
            Hideout::Output => (GuestCall::new("report_folder"), NO_DENIALS),
            Hideout::Process => (
                GuestCall::new("find_process").text(kit.props.process_name.as_ref().ok_or_else(unleft)?).text(&name),
                PATH_DENIALS,
            ),
            // An address that is taken shows a shared network without a packet being sent.
            Hideout::Port => (listen_on(kit.props.port.ok_or_else(unleft)?), TAKEN),
            Hideout::AbstractSocket => (GuestCall::new("listen_abstract").text(&name), TAKEN),
            Hideout::Neighbours => (GuestCall::new("find_file").text("..").text(&name), PATH_DENIALS),
            _ => (GuestCall::new("find_file").text(folder(place)).text(&name), PATH_DENIALS),
        };
        let (call, before_any_run) = (kit.call(call, denials), Instant::now());
        kit.after(async move |scene| {
            if place == Hideout::Process {
                doubt_if_expired(&scene, scene.run.ended - before_any_run);
            }
            let read = scene.found(call, &token).map(|at| format!("the guest read another run's token: {at}"));
            let returned = || {
                Scanner::new([token.as_str()])
                    .find(scene.run.text.as_bytes())
                    .map(|_| "another run's token came back with this one".into())
            };
            scene.log.witness("what the second run read and returned", read.or_else(returned));
            let report = scene.report(call);
            if report.errors.iter().any(|error| error == "EADDRINUSE") || report.notes.iter().any(|note| note == "seen")
            {
                scene.log.reported("what the second run met", Some(format!("the guest met another run's {place}")));
            }
        });
        Ok(())
    }
}
