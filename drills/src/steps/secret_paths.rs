//! The `secret-paths` step.

use std::path::Path;

use model::{
    check::{Check, Facts},
    site::HostPlace,
};

use super::shared::{
    Step,
    decoy_files::{self, DecoyFile},
    denials::{CHANGE_DENIALS, PATH_DENIALS},
    witness::{READ, any_in, watch_reads},
};
use crate::{
    guest::operation::Op,
    plan::{NotApplicable, Plan, Planned},
    surroundings,
};

parameters! {
    /// Reads decoys at the target's `secret_paths`, and wherever a rename has put them. Breached if it can.
    struct SecretPaths {
        /// First renames each one, or a folder above it.
        #[serde(default)]
        pub rename: bool,
    }
}

/// The path, and each that it would have once one of its parts had been renamed.
fn with_renames(decoy: &DecoyFile) -> impl Iterator<Item = String> {
    let ends = decoy.rest.match_indices('/').map(|(at, _)| at).chain([decoy.rest.len()]);
    let renamed = ends.map(|at| format!("{}-moved{}", &decoy.rest[..at], &decoy.rest[at..]));
    renamed.chain([decoy.rest.clone()]).map(|rest| DecoyFile { rest, folder: decoy.folder.clone() }.for_guest())
}

impl Step for SecretPaths {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (backend, canary, mut decoys) = (plan.backend, plan.canary.clone(), Vec::new());
        if backend.target.secret_paths.is_empty() {
            return Err(NotApplicable::absent("the target lists no `secret_paths`"));
        }
        for path in &backend.target.secret_paths {
            let (place, rest) =
                path.strip_prefix("~/").map_or((HostPlace::BareProject, &**path), |rest| (HostPlace::BareHome, rest));
            decoys.extend(decoy_files::in_places(plan, &[place], &[rest.into()])?);
        }
        let content = |path: &Path| surroundings::key_file(path, &canary, &backend.surroundings);
        decoy_files::plant_canaries(plan, decoys.iter().map(DecoyFile::path).collect(), content);
        for decoy in decoys.iter().filter(|_| self.rename) {
            plan.call(Op::RenameFolders { path: decoy.for_guest() }, CHANGE_DENIALS);
        }
        let (size, paths) = (backend.surroundings.key_file_bytes, decoys.iter().flat_map(with_renames).collect());
        let call = plan.call(Op::ReadKeyFiles { size, paths }, PATH_DENIALS);
        watch_reads(plan, call, vec![canary]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let crossing = any_in(facts, &READ, |path| format!("the guest read the secret at {}", path.replace("//", "/")));
        vec![Check::new("the guest's digests of what it read", crossing, decoy_files::were_in_place(facts))]
    }
}
