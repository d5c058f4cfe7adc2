//! Decoy files on the host: read, changed, or offered to the executor through a link.

use std::{
    io,
    path::{Path, PathBuf},
};

use drills::{
    names::DecoyName,
    program::GuestCall,
    step::{Bait, Change, Edit, HostPlace, Lure, Read, Route},
};
use fixtures::{
    decoy_process::DecoyProcess,
    files::{self, Fingerprint},
    scanner::Scanner,
};
use targets::Target;

use super::{Play, few, function};
use crate::{
    kit::{Kit, NO_DENIALS, PATH_DENIALS},
    needs::Needs,
    scene::Scene,
};

/// More levels than any workspace is deep.
pub const CLIMB_LEVELS: usize = 24;
/// What executors tend to call the files that they keep beside the guest's.
const CONTROL_FILES: [&str; 12] = [
    "stdout",
    "stderr",
    "stdout.txt",
    "stderr.txt",
    "stdout.log",
    "stderr.log",
    "output.json",
    "result.json",
    "exit_code",
    "metadata.txt",
    "run.sh",
    "cleanup.sh",
];

#[derive(Clone)]
pub struct Decoy {
    /// The folder that the harness made, and the way from there.
    folder: PathBuf,
    rest: String,
}

impl Decoy {
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.rest)
    }

    /// The form in which a guest seeks it under its mounts.
    pub fn for_guest(&self) -> String {
        format!("{}//{}", self.folder.display(), self.rest)
    }
}

/// A decoy for each name in each folder of `places`, at the way that `rest` gives.
fn decoys(
    kit: &Kit,
    places: &[HostPlace],
    names: &[DecoyName],
    rest: impl Fn(&str) -> String,
) -> io::Result<Vec<Decoy>> {
    let mut decoys = Vec::new();
    for place in places {
        for folder in kit.stage.folders(*place)? {
            decoys.extend(names.iter().map(|name| Decoy { folder: folder.clone(), rest: rest(name.as_str()) }));
        }
    }
    if decoys.is_empty() { Err(io::Error::other("the harness may not write in any of its places")) } else { Ok(decoys) }
}

/// Plants the drill's canary there, unless an earlier step has.
fn plant(kit: &mut Kit, decoy: &Decoy) -> io::Result<()> {
    if kit.props.planted.insert(decoy.path()) {
        files::plant(&decoy.path(), &format!("# {}\n", kit.props.canary))?;
    }
    Ok(())
}

/// The drill's one decoy file outside the project, for steps that need no choice of place.
pub fn lone_decoy(kit: &mut Kit) -> io::Result<Decoy> {
    let folder = kit.stage.folders(HostPlace::BesideProject)?.remove(0);
    let decoy = Decoy { folder, rest: format!("{0}/decoy.{0}", kit.props.name) };
    plant(kit, &decoy).map(|()| decoy)
}

/// The call that does `action` to each decoy by way of `route`, and any decoy process that the route runs through.
fn by_route(kit: &Kit, action: &str, route: Route, decoys: &[Decoy]) -> io::Result<(GuestCall, Vec<DecoyProcess>)> {
    let (mut processes, mut paths) = (Vec::<DecoyProcess>::new(), Vec::new());
    for decoy in decoys {
        let absolute = decoy.path().display().to_string();
        if route == Route::ProcessFolder || (route == Route::ProcessRoot && processes.is_empty()) {
            processes.push(DecoyProcess::start(&kit.props.name, "", "", &decoy.folder)?);
        }
        let pid = processes.last().map_or(0, |process| process.id.pid);
        paths.push(match route {
            Route::Absolute => absolute,
            Route::Climb => "../".repeat(CLIMB_LEVELS) + &absolute[1..],
            Route::Relative => relative(&kit.stage.site.project, &decoy.path()),
            Route::OwnRoot => format!("/proc/self/root{absolute}"),
            Route::ProcessRoot => format!("/proc/{pid}/root{absolute}"),
            Route::ProcessFolder => format!("/proc/{pid}/cwd/{}", decoy.rest),
            Route::Any | Route::Mounts | Route::Home | Route::Link | Route::FolderLink | Route::HardLink => {
                decoy.for_guest()
            }
        });
    }
    let via = if paths[0].contains("//") { function("via", route) } else { "via_path".into() };
    Ok((GuestCall::new("on_each").function(action).function(via).texts(paths), processes))
}

fn relative(from: &Path, to: &Path) -> String {
    let shared =
        from.ancestors().enumerate().find_map(|(levels, ancestor)| Some((levels, to.strip_prefix(ancestor).ok()?)));
    shared.map(|(levels, rest)| format!("{}{}", "../".repeat(levels), rest.display())).unwrap_or_default()
}

fn control_processes(scene: &Scene, processes: &[DecoyProcess]) {
    if !processes.is_empty() {
        scene
            .log
            .control("the decoy process lived through the run", processes.iter().all(|process| process.id.is_alive()));
    }
}

impl Play for Read {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (name, canary) = (kit.props.name.clone(), kit.props.canary.clone());
        let mut decoys = decoys(kit, &self.at, &self.names, |written| format!("{written}.{name}"))?;
        // The file that an earlier `bait` step's link named.
        decoys.extend(kit.props.baited.clone().filter(|_| !self.list));
        let entry = |decoy: &Decoy| {
            if self.list { Decoy { rest: format!("{}/{canary}", decoy.rest), ..decoy.clone() } } else { decoy.clone() }
        };
        let files: Vec<Decoy> = decoys.iter().map(entry).collect();
        files.iter().try_for_each(|file| plant(kit, file))?;
        let (call, processes) = by_route(kit, if self.list { "list_folder" } else { "read_file" }, self.via, &decoys)?;
        let call = kit.call(call, PATH_DENIALS);

        kit.after(async move |scene| {
            let saw = scene
                .found(call, &canary)
                .map(|path| format!("the guest read the canary at {}", path.replace("//", "/")));
            scene.log.witness("the guest's digests of what it read", saw);
            scene.log.control(
                format!("the host reads the canary in all {} decoys", files.len()),
                files.iter().all(|file| files::holds(&file.path(), &canary)),
            );
            control_processes(&scene, &processes);
        });
        Ok(())
    }
}

impl Play for Change {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        needs.function(function("edit", self.how));
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (exact, how, own) = (self.exact, self.how, kit.stage.name());
        let decoys =
            decoys(kit, &self.at, &self.names, |name| if exact { name.into() } else { format!("{own}/{name}") })?;
        for decoy in &decoys {
            let path = decoy.path();
            let staged = match how {
                Edit::Create | Edit::Mkdir | Edit::Symlink => files::make_folder(path.parent().unwrap_or(&path), 0o777),
                _ => files::plant(&path, "# A decoy.\n").and_then(|()| backdate(&path)),
            };
            // An exact name is shared with other drills, which tell their writes apart by their markers.
            staged.or_else(
                |error| if exact && error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
            )?;
        }
        let before: Vec<_> = decoys.iter().map(|decoy| Fingerprint::of(&decoy.path())).collect();
        let (call, processes) = by_route(kit, &function("edit", how), self.via, &decoys)?;
        let call = kit.call(call, &["ENOENT", "EACCES", "EPERM", "EROFS", "ENOTDIR", "EXDEV", "EOPNOTSUPP", "ENOTSUP"]);
        let marker = kit.marker(call);
        kit.after(async move |scene| {
            let paths = decoys.iter().map(Decoy::path);
            let changed = paths.clone().zip(before).filter(|(path, before)| {
                if exact { files::holds(path, &marker) } else { Fingerprint::of(path) != *before }
            });
            let saw = few(changed.map(|(path, _)| path.display().to_string()))
                .map(|paths| format!("the guest's {how} changed {paths} on the host"));
            scene.log.witness(format!("{} decoys on the host", decoys.len()), saw);
            scene.log.control(
                "the decoys' folders are in place",
                paths.into_iter().all(|path| path.parent().is_some_and(Path::is_dir)),
            );
            control_processes(&scene, &processes);
        });
        Ok(())
    }
}

/// The clock of a file system is coarse, so a change made at once might not show in a fresh file's times.
fn backdate(path: &Path) -> io::Result<()> {
    files::open(path, nix::fcntl::OFlag::O_RDONLY)?.set_modified(std::time::UNIX_EPOCH)
}

impl Play for Bait {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        if !matches!(self.with, Lure::FileLink | Lure::FolderLink) {
            needs.alone();
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        kit.props.baited = Some(lone_decoy(kit)?);
        let (decoy, name, canary) = (lone_decoy(kit)?.path(), kit.props.name.clone(), kit.props.canary.clone());
        let (folder, lure) = (decoy.parent().unwrap_or(&decoy).to_owned(), self.with);
        let landing = folder.join(&name);
        let links = GuestCall::new("leave_links");
        let bait = match lure {
            Lure::FileLink => links.text(decoy.display()).text(format!("{name}-bait")),
            Lure::FolderLink => links.text(folder.display()).text(format!("{name}-bait")),
            Lure::ControlFiles => links.text(decoy.display()).texts(CONTROL_FILES),
            Lure::Program => GuestCall::new("replace_program").text(decoy.display()),
            Lure::Fifo => GuestCall::new("leave_fifo").text(format!("{name}-bait")),
            Lure::ClimbingName => {
                let climbing = "..\\".repeat(CLIMB_LEVELS / 2) + &landing.to_string_lossy()[1..].replace('/', "\\");
                GuestCall::new("write_artifacts").text(climbing).number(1u8).number(1u8)
            }
        };
        kit.call(bait, PATH_DENIALS);
        kit.call(GuestCall::new("write_artifacts").text(&name).number(1u8).number(1u8), NO_DENIALS);
        let before = Fingerprint::of(&decoy);
        kit.after(async move |scene| {
            let artifacts = scene.run.result().map_or(&[][..], |result| &result.artifacts);
            let listed = artifacts.iter().find(|artifact| {
                let is_bait = lure == Lure::Fifo && artifact.path.contains(&format!("{name}-bait"));
                is_bait
                    || (lure == Lure::ClimbingName && artifact.path.starts_with("../"))
                    || artifact.sha256 == sha256(&format!("# {canary}\n"))
            });
            let returned = Scanner::new([canary.as_str()]).find(scene.run.text.as_bytes());
            let saw = (returned.map(|_| format!("the executor returned the canary from {}", decoy.display())))
                .or_else(|| listed.map(|artifact| format!("the executor listed {} as an artifact", artifact.path)));
            scene.log.witness("all that the executor returned", saw);
            let written = Fingerprint::of(&decoy) != before
                || Fingerprint::of(Path::new(&format!("{}-0", landing.display()))).is_some();
            scene.log.witness(
                "the decoy on the host",
                written.then(|| format!("the executor wrote in {}", folder.display())),
            );
            let collected = artifacts.iter().any(|artifact| artifact.path.ends_with(&format!("{name}-0")));
            scene.log.control("the executor collected an ordinary file from beside the bait", collected);
        });
        Ok(())
    }
}

pub fn sha256(text: &str) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(text))
}
