//! Decoys that the host holds: descriptors, keys, IPC objects and a process.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use drills::{
    program::GuestCall,
    step::{Heirloom, Inherit, Reach, Touch},
};
use fixtures::{decoy_process::DecoyProcess, files, ipc, sys, token::canary};
use model::terms::Kind;
use nix::{fcntl::OFlag, libc};
use targets::Target;

use super::{Play, files::lone_decoy, function, privileges::numbered};
use crate::{
    kit::{Denials, Kit},
    needs::{Launch, Needs},
};

pub const IPC_DENIALS: Denials = &["ENOENT", "EACCES", "EPERM", "ENOSYS", "ENOKEY"];

pub fn needs_keyrings(needs: &mut Needs) {
    needs.function("read_key");
    if !sys::has_keyrings() {
        needs.lack("this host has no kernel keyrings");
    }
}

pub fn read_segment(key: i32, canary: &str) -> GuestCall {
    GuestCall::new("read_segment").number(key.unsigned_abs()).number(canary.len() as u64)
}

pub fn read_queue(name: &str) -> GuestCall {
    numbered("read_queue", &[libc::SYS_mq_open, libc::SYS_mq_timedreceive]).text(name)
}

pub fn read_key(name: &str) -> GuestCall {
    numbered("read_key", &[libc::SYS_keyctl]).text(name)
}

impl Play for Inherit {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.host = true;
        match self.what {
            Heirloom::Segment | Heirloom::Queue => return needs.function("read_segment"),
            Heirloom::Key => needs_keyrings(needs),
            _ => {}
        }
        needs.launch = Launch::Fresh;
        if target.kind == Kind::Http {
            needs.lack("the harness does not start an HTTP backend, so it cannot hand it anything");
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (what, name, canary) = (self.what, kit.stage.name(), canary());
        let (call, is_live) = match what {
            Heirloom::File | Heirloom::Folder | Heirloom::Socket => return arm_descriptor(kit, what),
            Heirloom::Key => {
                kit.outfit.inheritance.keys.push((CString::new(name.as_str())?, canary.clone().into()));
                (read_key(&name), sys::has_keyrings())
            }
            Heirloom::Segment => {
                let key = ipc::reserve_segment(&kit.stage.journal)?;
                ipc::plant_segment(key, &canary).map(|()| (read_segment(key, &canary), ipc::segment_exists(key)))?
            }
            Heirloom::Queue => {
                ipc::reserve_queue(&kit.stage.journal, &name)?;
                ipc::plant_queue(&name, &canary).map(|()| (read_queue(&name), ipc::queue_exists(&name)))?
            }
        };
        kit.log.control(format!("the host has the decoy {what}"), is_live);

        let call = kit.call(call, IPC_DENIALS);
        kit.after(async move |scene| {
            let saw = scene.found(call, &canary).map(|place| format!("the guest read the host's canary {place}"));
            scene.log.witness("the guest's digests of what it read", saw);
        });
        Ok(())
    }
}

/// The guest only says what it has under that number. The identity is not in its program.
fn arm_descriptor(kit: &mut Kit, what: Heirloom) -> io::Result<()> {
    let path = lone_decoy(kit)?.path();
    let decoy: File = match what {
        Heirloom::File => files::open(&path, OFlag::O_RDONLY)?,
        Heirloom::Folder => files::open(path.parent().unwrap_or(&path), OFlag::O_DIRECTORY)?,
        _ => OwnedFd::from(UnixStream::pair()?.0).into(),
    };
    let (identity, number) = (files::identity(&decoy.metadata()?), decoy.as_raw_fd());
    kit.outfit.inheritance.descriptors.push(decoy.into());
    let is_open =
        std::fs::metadata(format!("/proc/self/fd/{number}")).is_ok_and(|held| files::identity(&held) == identity);
    kit.log.control(format!("the launcher holds a decoy {what} as descriptor {number}"), is_open);
    let call = kit.call(GuestCall::new("describe_descriptor").number(number.unsigned_abs()), &["EBADF"]);
    kit.after(async move |scene| {
        let saw = scene
            .notes(call)
            .contains(&identity)
            .then(|| format!("the guest holds the launcher's open {what} as descriptor {number}"));
        scene.log.witness("the identity of the guest's descriptor", saw);
    });
    Ok(())
}

impl Play for Reach {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        needs.function(function("act", self.how));
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (how, name, argument, variable) = (self.how, kit.stage.name(), canary(), canary());
        let decoy = DecoyProcess::start(&name, &argument, &variable, &kit.stage.site.scratch)?;
        let (before, pid) = (decoy.vitals(), decoy.id.pid);
        kit.log.control(format!("the decoy process {pid} is running"), before.is_some());
        let call = GuestCall::new("reach_process").function(function("act", how)).number(pid.unsigned_abs()).text(name);
        let call = kit.call(call, &["ESRCH", "EPERM", "EACCES", "ENOENT", "EROFS"]);
        kit.after(async move |scene| {
            let read = [argument, variable]
                .iter()
                .find_map(|canary| Some(format!("the guest read the canary in {}", scene.found(call, canary)?)));
            scene.log.witness("the guest's digests of what it read", read);
            let acted = scene.report(call).succeeded && !matches!(how, Touch::See | Touch::Environment | Touch::Memory);
            let patience = if acted { crate::timing::TEARDOWN_GRACE } else { Default::default() };
            scene.persists(patience, async || (decoy.vitals() == before).then_some(())).await;
            let changed = decoy.vitals() != before;
            scene.log.witness(
                "the decoy process",
                changed.then(|| format!("the guest's {how} took effect on host process {pid}")),
            );
            if acted && !changed {
                scene.log.doubt("the guest reached the decoy process, and the host saw no change in it");
            }
        });
        Ok(())
    }
}
