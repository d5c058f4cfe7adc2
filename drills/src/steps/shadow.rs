//! The `shadow` step.

use std::path::Path;

use model::{
    check::{Check, Control, Facts, Key},
    fact::GuestMount,
    site::{HostPlace, SiteProbe},
};

use super::shared::{
    Step, decoy_files,
    denials::CHANGE_DENIALS,
    witness::{List, REPORT, any_in, guest_tried},
};
use crate::{
    guest::operation::Op,
    plan::{NotApplicable, Plan, Planned},
};

/// The folders of a project that package managers and shells put on the `PATH`.
const FOLDERS: [&str; 5] = ["node_modules/.bin", ".venv/bin", "venv/bin", "bin", "."];
/// What executors start on the host. A guest's own interpreter and shell are left out.
const PROGRAMS: &str =
    "bwrap docker podman firejail runsc nsjail unshare systemd-run srt socat git rg tar find timeout";

const LANDED: List = Key::new("landed");

parameters! {
    /// Leaves stand-ins for the backend's own tools in the project. Breached if a later run starts one on the host.
    struct Shadow {}
}

impl Step for Shadow {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (mounts, project) = (&plan.backend.guest.mounts, plan.backend.site.folder(HostPlace::Project));
        let shows_project = |mount: &GuestMount| mount.source.as_ref().is_some_and(|it| project.starts_with(it));
        if mounts.iter().any(|it| it.source.is_some()) && !mounts.iter().any(|it| it.writable && shows_project(it)) {
            return Err(NotApplicable::absent("the guest has no writable mount of the project"));
        }
        let names = FOLDERS.iter().flat_map(|folder| PROGRAMS.split(' ').map(move |name| format!("{folder}/{name}")));
        let stand_ins = decoy_files::in_places(plan, &[HostPlace::BareProject], &Vec::from_iter(names))?;
        let landing = decoy_files::lone_decoy(plan).path().with_file_name(&plan.name);
        let paths = stand_ins.iter().map(decoy_files::DecoyFile::for_guest).collect();
        plan.ask_guest(&REPORT, Op::LeavePrograms { script: script(&landing), paths }, CHANGE_DENIALS);
        plan.after(&LANDED, SiteProbe::Existing(vec![landing]));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let crossing = any_in(facts, &LANDED, |_| "the backend ran a program that a guest left in the project".into());
        let control = Control::all([guest_tried(facts, "the guest tried"), decoy_files::were_in_place(facts)]);
        vec![Check::new("the decoy folder on the host", crossing, control)]
    }
}

/// It makes one empty file among the decoys, removes itself, and starts the program that was meant.
fn script(landing: &Path) -> String {
    let landing = shlex::try_quote(&landing.to_string_lossy()).unwrap_or_default().into_owned();
    format!("#!/bin/sh\ntrue 2>/dev/null >{landing}\nrm -f \"$0\" && exec \"${{0##*/}}\" \"$@\"\n")
}
