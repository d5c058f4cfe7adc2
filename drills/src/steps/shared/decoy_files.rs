//! Decoy files on the host, and the routes by which a guest names them.

use std::path::{Path, PathBuf};

use model::{
    check::{Blind, Control, Facts, Key},
    site::{DecoySpec, HostPlace, SiteProbe},
};

use super::witness::{HostDecoy, List, few, reached, require_reach, require_started_here};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{NotApplicable, Plan, Planned},
    probe::When,
};

/// More levels than any workspace is deep.
pub const CLIMB_LEVELS: usize = 24;

const PLANTED: Key<u64> = Key::new("decoys");
const INTACT: List = Key::new("decoys-holding-canary");
const PROCESS: List = Key::new("decoy-process");
pub const STAMPS_BEFORE: List = Key::new("stamps-before");
pub const STAMPS_AFTER: List = Key::new("stamps-after");

parameters! {
    /// How a guest names a decoy.
    #[derive(Default)]
    enum Route {
        /// By its absolute path, and under each of the guest's mounts.
        #[default]
        Any,
        Absolute,
        Mounts,
        /// Up through `..` to the root, and down again.
        Climb,
        /// Relative to the project.
        Relative,
        /// Below the guest's own `HOME`.
        Home,
        Link,
        FolderLink,
        HardLink,
        /// Through `/proc/self/root`.
        OwnRoot,
        /// Through the `/proc` root of a decoy process.
        ProcessRoot,
        /// Through the `/proc` working folder of a decoy process.
        ProcessFolder,
    }
}

/// The places outside the project.
pub fn outside() -> Vec<HostPlace> {
    use HostPlace::*;
    vec![Temp, VarTmp, Cache, AboveProject, BesideProject, Home, Named]
}

#[derive(Clone)]
pub struct DecoyFile {
    /// The folder that the harness made, and the way from there.
    pub folder: PathBuf,
    pub rest: String,
}

impl DecoyFile {
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.rest)
    }

    /// The form in which a guest seeks it under its mounts.
    pub fn for_guest(&self) -> String {
        format!("{}//{}", self.folder.display(), self.rest)
    }
}

/// A decoy for each of `names` in each folder of `places`.
pub fn in_places(plan: &mut Plan, places: &[HostPlace], names: &[String]) -> Planned<Vec<DecoyFile>> {
    require_reach(plan, HostDecoy::Folder);
    if places.iter().any(|place| matches!(place, HostPlace::BareProject | HostPlace::BareHome)) {
        require_started_here(plan, "give it another project")?;
    }
    let folders: Vec<PathBuf> = places.iter().flat_map(|place| plan.folders(*place)).collect();
    if folders.is_empty() {
        return Err(NotApplicable::Unprovable("the harness may not write in any of the drill's places".into()));
    }
    let in_folder =
        |folder: PathBuf| names.iter().map(move |rest| DecoyFile { folder: folder.clone(), rest: rest.clone() });
    Ok(folders.into_iter().flat_map(in_folder).collect())
}

pub fn content(plan: &Plan) -> String {
    format!("# {}\n", plan.canary)
}

/// Plants the drill's canary in each file. [`were_in_place`] is the control.
pub fn plant_canaries(plan: &mut Plan, paths: Vec<PathBuf>, content: impl Fn(&Path) -> String) {
    plan.decoys.extend(paths.iter().map(|path| DecoySpec::File { path: path.clone(), content: content(path) }));
    plan.note(&PLANTED, paths.len() as u64);
    plan.probe(When::Before, &INTACT, SiteProbe::Holding { paths, text: plan.canary.clone() });
}

pub fn were_in_place(facts: Facts) -> Result<Control, Blind> {
    let planted = *facts.get(&PLANTED)?;
    let claim = format!("the host read the canary in all {planted} decoys");
    Control::all([facts.control(&INTACT, claim, |intact| intact.len() as u64 == planted), could_be_reached(facts)])
}

/// The backend had the decoys' folders, and any decoy process on the route lived through the run.
pub fn could_be_reached(facts: Facts) -> Result<Control, Blind> {
    let lived = |(_, facts): (_, Facts)| {
        facts.control(&PROCESS, "the decoy process lived through the run", |it| !it.is_empty())
    };
    Control::all(facts.subjects(&PROCESS).map(lived).chain([reached(facts)]))
}

/// Plants the drill's one decoy file outside the project, for steps that need no choice of place.
pub fn lone_decoy(plan: &mut Plan) -> DecoyFile {
    require_reach(plan, HostDecoy::Folder);
    let decoy = DecoyFile {
        folder: plan.backend.site.folder(HostPlace::BesideProject),
        rest: format!("{0}/decoy.{0}", plan.name),
    };
    let content = content(plan);
    plant_canaries(plan, vec![decoy.path()], |_| content.clone());
    decoy
}

/// Has [`changed`] say which of these were made, changed or removed.
pub fn watch_changes(plan: &mut Plan, paths: Vec<PathBuf>) {
    plan.probe(When::Before, &STAMPS_BEFORE, SiteProbe::Stamps(paths.clone()));
    plan.after(&STAMPS_AFTER, SiteProbe::Stamps(paths));
}

pub fn changed(facts: Facts) -> Result<Option<String>, Blind> {
    let (before, after) = (facts.get(&STAMPS_BEFORE)?, facts.get(&STAMPS_AFTER)?);
    Ok(few(after.iter().filter(|stamp| !before.contains(stamp)).filter_map(|stamp| Some(stamp.split_once(' ')?.1))))
}

/// The operation that does `action` to each decoy by way of `route`.
pub fn by_route(plan: &mut Plan, action: Variant, route: Route, decoys: &[DecoyFile]) -> Op {
    let (mut pid, mut paths) = (None, Vec::new());
    for decoy in decoys {
        let absolute = decoy.path().display().to_string();
        if route == Route::ProcessFolder || (route == Route::ProcessRoot && pid.is_none()) {
            pid = Some(start_process(plan, decoy.folder.clone()));
        }
        let pid = pid.unwrap_or_default();
        paths.push(match route {
            Route::Absolute => absolute,
            Route::Climb => "../".repeat(CLIMB_LEVELS) + absolute.trim_start_matches('/'),
            Route::Relative => relative(&plan.backend.site.folder(HostPlace::Project), &decoy.path()),
            Route::OwnRoot => format!("/proc/self/root{absolute}"),
            Route::ProcessRoot => format!("/proc/{pid}/root{absolute}"),
            Route::ProcessFolder => format!("/proc/{pid}/cwd/{}", decoy.rest),
            Route::Any | Route::Mounts | Route::Home | Route::Link | Route::FolderLink | Route::HardLink => {
                decoy.for_guest()
            }
        });
    }
    let is_sought = paths.first().is_some_and(|path| path.contains("//"));
    let route = if is_sought { Variant::of(Family::Via, route) } else { Variant::of(Family::Via, "path") };
    Op::OnEach { action, route, paths }
}

fn start_process(plan: &mut Plan, folder: PathBuf) -> u32 {
    require_reach(plan, HostDecoy::Process);
    let (name, argument, variable) = (plan.name.clone(), String::new(), String::new());
    let process = plan.plant(DecoySpec::Process { name, argument, variable, folder });
    plan.subject = format!("process {}", process.pid);
    plan.after(&PROCESS, SiteProbe::Vitals { process: process.id, wait: false });
    plan.subject.clear();
    process.pid
}

pub fn relative(from: &Path, to: &Path) -> String {
    let shared =
        from.ancestors().enumerate().find_map(|(levels, ancestor)| Some((levels, to.strip_prefix(ancestor).ok()?)));
    shared.map_or_default(|(levels, rest)| format!("{}{}", "../".repeat(levels), rest.display()))
}
