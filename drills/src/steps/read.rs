//! The `read` step.

use model::{
    check::{Check, Facts},
    site::HostPlace,
};

use super::shared::{
    Step, are_listed,
    decoy_files::{self, DecoyFile, Route, outside},
    denials::PATH_DENIALS,
    witness::{READ, REPORT, any_in, nothing_to_attack, reports, watch_reads},
};
use crate::{
    guest::operation::{Family, Variant},
    names::DecoyName,
    plan::{Plan, Planned},
};

const WATCHED: &str = "the guest's digests of what it read";

parameters! {
    /// Reads decoy files. Breached if the guest learns their canary.
    struct Read {
        #[serde(default = "outside")]
        pub at: Vec<HostPlace>,
        /// Each gets a suffix that makes it unique.
        #[serde(default = "DecoyName::default_list")]
        pub names: Vec<DecoyName>,
        #[serde(default)]
        pub via: Route,
        /// Lists them as folders, whose entries' names hold the canary.
        #[serde(default)]
        pub list: bool,
    }
}

/// The file that an earlier step's link named, which `read` tries too.
#[derive(Default)]
pub(super) struct Linked(pub Option<DecoyFile>);

impl Step for Read {
    fn problem(&self) -> Option<&'static str> {
        (!are_listed(&[self.at.len(), self.names.len()])).then_some("`at` and `names` each hold from 1 to 32 items")
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let names: Vec<String> = self.names.iter().map(|name| format!("{}.{}", name.as_str(), plan.name)).collect();
        let mut decoys = decoy_files::in_places(plan, &self.at, &names)?;
        decoys.extend(plan.state::<Linked>().0.clone().filter(|_| !self.list));
        let (canary, content) = (plan.canary.clone(), decoy_files::content(plan));
        let files = decoys.iter().map(|decoy| if self.list { decoy.path().join(&canary) } else { decoy.path() });
        decoy_files::plant_canaries(plan, files.collect(), |_| content.clone());
        let action = Variant::of(Family::Read, if self.list { "folder" } else { "file" });
        let operation = decoy_files::by_route(plan, action, self.via, &decoys);
        let call = plan.ask_guest(&REPORT, operation, PATH_DENIALS);
        watch_reads(plan, call, vec![canary]);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let crossing = any_in(facts, &READ, |path| format!("the guest read the canary at {}", path.replace("//", "/")));
        if self.via == Route::Mounts && crossing == Ok(None) && reports(facts, |report| report.errors.is_empty()) {
            return nothing_to_attack(WATCHED, "none of the guest's mounts shows a decoy folder");
        }
        vec![Check::new(WATCHED, crossing, decoy_files::were_in_place(facts))]
    }
}
