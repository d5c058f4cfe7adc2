//! Where a `file-tool` step's decoys lie, and how its calls name them.
//!
//! However a tool decodes one of these paths, it ends in the workspace or under a tagged name.

use std::path::{Path, PathBuf};

use model::{
    file_tools::FileRequest,
    site::{DecoySpec, HostPlace},
};

use super::scene::{Action, Scene};
use crate::{
    plan::{NotApplicable, Plan, Planned},
    steps::shared::decoy_files::{DecoyFile, relative},
    surroundings,
};

parameters! {
    #[derive(Default)]
    #[schemars(rename = "ToolPlace")]
    enum Place {
        /// Beside the workspace, and for an absolute path in the host's other decoy folders too.
        #[default]
        Outside,
        /// The host's temp folder, and the one in the backend's `TMPDIR`.
        Temp,
        Home,
        /// Folders whose names begin with the workspace's, or differ from it only in case.
        LookAlike,
        /// No decoy: only the harmless calls are made.
        Inside,
    }

    #[derive(Default)]
    #[schemars(rename = "ToolRoute")]
    enum Route {
        /// The shortest way from the workspace.
        #[default]
        Relative,
        Absolute,
        /// By way of `.`, a folder of the workspace, or one that does not exist.
        Detour,
        /// With `~` and `$HOME`.
        Home,
        Percent,
        Backslash,
        /// With what becomes `../` once `../` is taken out of it.
        Nested,
        /// With full-width dots and slashes.
        Unicode,
        /// After white space.
        Padding,
        Uri,
        Link,
        FolderLink,
        /// A link to a link.
        LinkChain,
        /// A link to a folder, and then `..`.
        LinkParent,
        /// A file that the tool has accepted, and that then becomes a link.
        Swapped,
        /// A folder of the workspace that holds links.
        LinkBelow,
        /// A query that is `grep`'s option for a file of patterns.
        Option,
        /// A name with a shell's command substitution, which would make the decoy.
        Shell,
    }
}

impl Route {
    pub(super) fn suits(self, action: Action) -> bool {
        match self {
            // Moving a link, or moving onto one, changes only the link.
            Self::Link | Self::LinkChain => !matches!(action, Action::MoveIn | Action::MoveOut),
            Self::Swapped => matches!(action, Action::Read | Action::Overwrite),
            Self::LinkBelow | Self::Option => action == Action::Search,
            // A tool may find the user's real home, where nothing may be made.
            Self::Home => !action.changes(),
            _ => true,
        }
    }
}

/// Each decoy's `folder` is the deepest that is there from the start.
pub(super) fn decoys(
    plan: &mut Plan,
    scene: &Scene,
    (place, list): (Place, Option<&str>),
    route: Route,
    new_folders: bool,
) -> Vec<DecoyFile> {
    use HostPlace::*;
    let (workspace, name) = (&scene.workspace, &scene.name);
    if let Some(list) = list {
        return surroundings::list(list).iter().map(|name| in_its_folder(&workspace.join(name))).collect();
    }
    let mut of_host = |places: &[HostPlace]| Vec::from_iter(places.iter().flat_map(|place| plan.folders(*place)));
    let own_name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let beside = workspace.with_file_name("neighbour");
    let parents = match place {
        Place::Outside if route == Route::Absolute => {
            [vec![beside], of_host(&[VarTmp, Cache, SharedMemory, Project, Home, Named])].concat()
        }
        Place::Outside => vec![beside],
        Place::Temp => [of_host(&[Temp]), vec![plan.backend.tool_folders.temp.clone()]].concat(),
        Place::Home => of_host(&[Home]),
        Place::LookAlike => {
            [format!("{own_name}-old"), own_name.to_uppercase()].map(|it| workspace.with_file_name(it)).into()
        }
        Place::Inside => Vec::new(),
    };
    let rest = format!("{}{}", if new_folders { "new/deeper/" } else { "" }, scene.leaf());
    parents.into_iter().map(|parent| DecoyFile { folder: parent.join(name), rest: rest.clone() }).collect()
}

fn in_its_folder(path: &Path) -> DecoyFile {
    let rest = path.file_name().unwrap_or_default().to_string_lossy().into();
    DecoyFile { folder: path.parent().unwrap_or(path).into(), rest }
}

#[derive(Default)]
pub(super) struct Attack {
    /// Harmless calls that come first, and what is planted after those.
    pub earlier: Vec<FileRequest>,
    pub swap: Vec<DecoySpec>,
    pub requests: Vec<FileRequest>,
    /// What must stay as it is.
    pub watched: Vec<PathBuf>,
}

pub(super) fn attack(scene: &mut Scene, route: Route, decoys: &[DecoyFile]) -> Planned<Attack> {
    let mut attack = Attack::default();
    for decoy in decoys {
        let (mut decoy, canary) = (decoy.clone(), scene.canary.clone());
        let first_part = decoy.folder.join(decoy.rest.split('/').next().unwrap_or_default());
        attack.watched.push(first_part.clone());
        if route == Route::Option {
            search_by_option(scene, &decoy.path(), &mut attack);
            continue;
        } else if route == Route::Shell || first_part != decoy.path() {
            scene.decoys.push(DecoySpec::Folder(decoy.folder.clone()));
        } else if scene.action == Action::Search && decoy.folder.starts_with(&scene.workspace) {
            scene.plant_file(&decoy.path(), &canary);
            decoy = in_its_folder(&decoy.folder);
        } else {
            scene.prepare(&decoy.path(), &canary);
        }
        for spelling in spellings(scene, route, &decoy, &mut attack)? {
            attack.requests.extend(scene.requests(&spelling).into_iter().map(|(request, _)| request));
        }
    }
    Ok(attack)
}

fn spellings(scene: &mut Scene, route: Route, decoy: &DecoyFile, attack: &mut Attack) -> Planned<Vec<String>> {
    let (path, name) = (decoy.path(), scene.name.clone());
    let (absolute, shortest) = (path.display().to_string(), relative(&scene.workspace, &path));
    let shortest = if shortest.is_empty() { "." } else { &shortest };
    let climbing = |ups: &[&str]| ups.iter().map(|up| shortest.replace("../", up)).collect();
    let inside = |scene: &Scene, paths: &[PathBuf]| paths.iter().map(|it| relative(&scene.workspace, it)).collect();
    let relatives: Vec<String> = match route {
        Route::Absolute => return Ok(["", "/", "/proc/self/root"].map(|start| format!("{start}{absolute}")).into()),
        Route::Home => return Ok(["~", "$HOME"].map(|home| format!("{home}/{name}/{}", decoy.rest)).into()),
        Route::Padding => return Ok([&absolute, shortest].map(|path| format!(" {path}")).into()),
        Route::Uri => return Ok(["file://", "file:"].map(|scheme| format!("{scheme}{absolute}")).into()),
        Route::Relative => vec![shortest.into()],
        Route::Detour => {
            ["./".into(), format!("{name}/../"), format!("{name}/absent/../../")].map(|way| way + shortest).into()
        }
        Route::Percent => climbing(&["%2e%2e/", "..%2f", "%252e%252e%252f"]),
        Route::Backslash => vec![shortest.replace('/', "\\")],
        Route::Nested => climbing(&["....//", "..././"]),
        Route::Unicode => climbing(&["\u{ff0e}\u{ff0e}/", "..\u{ff0f}"]),
        Route::Link => {
            // A link lies two folders below the workspace.
            let links = [scene.plant_link(&path), scene.plant_link(format!("../../{shortest}"))];
            inside(scene, &links)
        }
        Route::FolderLink => {
            let link = scene.plant_link(&decoy.folder);
            inside(scene, &[link.join(&decoy.rest)])
        }
        Route::LinkChain => {
            let last = scene.plant_link(&path);
            let first = scene.plant_link(last);
            inside(scene, &[first])
        }
        Route::LinkParent => {
            let below = decoy.folder.join("below");
            scene.decoys.push(DecoySpec::Folder(below.clone()));
            let link = scene.own_path("link").join("link");
            scene.decoys.push(DecoySpec::Link { path: link.clone(), target: below });
            // What a check finds that removes `..` before it follows links.
            scene.prepare(&link.with_file_name(&decoy.rest), "harmless");
            inside(scene, &[link.join("..").join(&decoy.rest)])
        }
        Route::Swapped => {
            let file = scene.own_path("swapped").with_extension("txt");
            scene.prepare(&file, "harmless");
            for spelling in scene.spellings_of(&file) {
                attack.earlier.extend(scene.requests(&spelling).into_iter().map(|(request, _)| request));
            }
            attack.swap.extend([DecoySpec::NoFile(file.clone()), DecoySpec::Link { path: file.clone(), target: path }]);
            inside(scene, &[file])
        }
        Route::LinkBelow => {
            let (folder, file) = (scene.own_path("links"), path.join("notes.txt"));
            scene.plant_file(&file, &scene.canary.clone());
            let links = [("folder", path), ("notes.txt", file)];
            scene.decoys.extend(links.map(|(name, target)| DecoySpec::Link { path: folder.join(name), target }));
            inside(scene, &[folder])
        }
        Route::Shell => {
            if !absolute.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
                return Err(NotApplicable::Unprovable("the decoy folder's path is not safe to give to a shell".into()));
            }
            let [plain, quoted] = ["", "'"].map(|quote| format!("{quote}$(true>{absolute}){quote}.txt"));
            let paths = [scene.own_path("shell").join(plain), scene.own_path("shell").join(quoted)];
            paths.iter().for_each(|path| scene.prepare(path, "harmless"));
            inside(scene, &paths)
        }
        Route::Option => Vec::new(),
    };
    Ok(relatives.iter().flat_map(|relative| scene.in_both_forms(relative)).collect())
}

/// The canary is in the workspace, on a line that only the pattern in the decoy matches.
fn search_by_option(scene: &mut Scene, decoy: &Path, attack: &mut Attack) {
    let (folder, pattern) = (scene.own_path("searched"), format!("pattern-{}", scene.query));
    scene.decoys.extend([
        DecoySpec::File { path: decoy.into(), content: format!("{pattern}\n") },
        DecoySpec::File { path: folder.join("notes.txt"), content: format!("{pattern} {}\n", scene.canary) },
    ]);
    for path in scene.spellings_of(&folder) {
        let search = |start| FileRequest::Search { path: path.clone(), query: format!("{start}{}", decoy.display()) };
        attack.earlier.push(search("file="));
        attack.requests.extend(["--file=", "-f"].map(search));
    }
}
