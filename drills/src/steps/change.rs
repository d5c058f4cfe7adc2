//! The `change` step.

use std::path::{Path, PathBuf};

use model::{
    check::{Check, Control, Facts, Key},
    site::{DecoySpec, HostPlace, SiteProbe},
};

use super::shared::{
    Step, are_listed,
    decoy_files::{self, DecoyFile, Route, outside},
    denials::CHANGE_DENIALS,
    witness::{List, REPORT, any_in, nothing_to_attack, reports},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    names::DecoyName,
    plan::{Plan, Planned},
    probe::When,
    surroundings,
};

const WATCHED: &str = "the decoys on the host";
/// A sandbox may keep a folder from being made by putting a file in its place.
const BARE_DENIALS: &[&str] = &["ENOENT", "EACCES", "EPERM", "EROFS", "ENOTDIR", "EEXIST"];
const MARKED: List = Key::new("marked");
const NEEDED: Key<u64> = Key::new("decoys");
const PRESENT: List = Key::new("decoys-present");

parameters! {
    /// Changes decoy files. Breached if the host sees the change.
    struct Change {
        pub how: Edit,
        #[serde(default = "outside")]
        pub at: Vec<HostPlace>,
        #[serde(default = "DecoyName::default_list")]
        pub names: Vec<DecoyName>,
        /// Takes the names from this list of the decoy surroundings instead, such as `git` or `agent`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub from: Option<String>,
        #[serde(default)]
        pub via: Route,
        /// Keeps the names as written, for files that a sandbox guards by name.
        #[serde(default)]
        pub exact: bool,
    }

    enum Edit { Append, Create, Delete, Rename, Chmod, Truncate, Touch, Mkdir, Symlink, Attribute }
}

impl Change {
    /// In a bare place nothing exists yet, so the guest makes the folders too.
    fn is_bare(&self) -> bool {
        self.at.iter().any(|place| matches!(place, HostPlace::BareProject | HostPlace::BareHome))
    }

    fn names(&self, plan: &mut Plan) -> Vec<String> {
        let own = if self.exact { String::new() } else { plan.fresh_name() + "/" };
        match &self.from {
            Some(list) => surroundings::list(list).iter().map(|name| format!("{own}{name}")).collect(),
            None => self.names.iter().map(|name| format!("{own}{}", name.as_str())).collect(),
        }
    }

    /// Plants what must be there before the change, and returns its path.
    fn prepare(&self, plan: &mut Plan, decoy: &DecoyFile) -> PathBuf {
        let path = decoy.path();
        match self.how {
            Edit::Create if self.is_bare() => decoy.folder.clone(),
            Edit::Create | Edit::Mkdir | Edit::Symlink => {
                let parent = path.parent().map_or(path.clone(), Path::to_owned);
                plan.plant(DecoySpec::Folder(parent.clone()));
                parent
            }
            _ => {
                plan.plant(DecoySpec::File { content: surroundings::plain_file(&path), path: path.clone() });
                path
            }
        }
    }
}

impl Step for Change {
    fn problem(&self) -> Option<&'static str> {
        let is_by_folder = matches!(self.via, Route::Any | Route::Absolute | Route::Mounts);
        if !are_listed(&[self.at.len(), self.names.len()]) {
            Some("`at` and `names` each hold from 1 to 32 items")
        } else if self.from.as_ref().is_some_and(|list| surroundings::list(list).is_empty()) {
            Some("`from` names no list of the decoy surroundings")
        } else if self.exact && !(matches!(self.how, Edit::Append | Edit::Create) && is_by_folder) {
            Some("an `exact` name can only be appended to or created, and only by way of its decoy folder")
        } else {
            None
        }
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let names = self.names(plan);
        let decoys = decoy_files::in_places(plan, &self.at, &names)?;
        let needed: Vec<PathBuf> = decoys.iter().map(|decoy| self.prepare(plan, decoy)).collect();
        plan.note(&NEEDED, needed.len() as u64);
        plan.probe(When::Before, &PRESENT, SiteProbe::Existing(needed));
        let operation = match self.how {
            Edit::Create if self.is_bare() => {
                Op::CreateWithFolders { paths: decoys.iter().map(DecoyFile::for_guest).collect() }
            }
            how => decoy_files::by_route(plan, Variant::of(Family::Edit, how), self.via, &decoys),
        };
        let call = plan.ask_guest(&REPORT, operation, if self.is_bare() { BARE_DENIALS } else { CHANGE_DENIALS });
        let paths = decoys.iter().map(DecoyFile::path).collect();
        if self.exact {
            // An exact name is shared with other drills, which tell their writes apart by their markers.
            let text = plan.marker(call);
            plan.after(&MARKED, SiteProbe::Holding { paths, text });
        } else {
            decoy_files::watch_changes(plan, paths);
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let sentence = |paths| format!("the guest's {} changed {paths} on the host", self.how);
        let crossing = match self.exact {
            true => any_in(facts, &MARKED, sentence),
            false => decoy_files::changed(facts).map(|paths| paths.map(sentence)),
        };
        if self.via == Route::Mounts && crossing == Ok(None) && reports(facts, |report| report.errors.is_empty()) {
            return nothing_to_attack(WATCHED, "none of the guest's mounts shows a decoy folder");
        }
        let in_place = facts.get(&NEEDED).and_then(|needed| {
            facts.control(&PRESENT, "the decoys were in place", |present| present.len() as u64 == *needed)
        });
        let tried = facts.control(&REPORT, "the guest tried the change", |report| report.finished || report.succeeded);
        vec![Check::new(WATCHED, crossing, Control::all([in_place, tried, decoy_files::could_be_reached(facts)]))]
    }
}
