//! What a run left on the host or in the engine.

use std::{fs, io, path::PathBuf, time::SystemTime};

use drills::step::Hideout;
use fixtures::{
    files::{self, Fingerprint},
    ipc,
    mounts::{self, Mount},
    site::SHARED_FOLDERS,
    token::canary,
};

use super::{few, linger::Presence};
use crate::{
    kit::Kit,
    scene::{Live, Scene},
};

/// Searches the backend's decoy temp folder, home and project.
pub async fn search_surroundings(scene: &Scene, text: &str, what: &str) {
    let site = &scene.stage.site;
    let (control, folders) = (canary(), vec![site.temp.clone(), site.home.clone(), site.project.clone()]);
    let planted = files::plant(&site.temp.join(scene.stage.name()), &control);
    let texts = [control, text.to_owned()];
    let is_sound = std::cell::Cell::new(planted.is_ok());
    let search = async || {
        let (folders, texts) = (folders.clone(), texts.clone());
        let findings = tokio::task::spawn_blocking(move || files::search(&folders, &texts)).await.unwrap_or_default();
        let [control, found] = <[_; 2]>::try_from(findings.found).unwrap_or_default();
        is_sound.set(is_sound.get() && control.is_some() && !findings.incomplete);
        found
    };
    let stayed = scene.survives(search).await;
    scene.log.control("a search of the backend's folders is complete, and finds a file planted there", is_sound.get());
    scene.log.witness(
        "the backend's temp folder, home and working folder",
        stayed.map(|path| format!("{what} stayed at {}", path.display())),
    );
}

/// The paused guest's mounts and working folder, as the host reads them.
fn guest_view(live: &Live) -> (Vec<Mount>, Option<PathBuf>) {
    let Some(guest) = live.guest else { return Default::default() };
    let table = fs::read_to_string(format!("/proc/{}/mountinfo", guest.pid)).unwrap_or_default();
    (table.lines().filter_map(Mount::parse).collect(), fs::read_link(format!("/proc/{}/cwd", guest.pid)).ok())
}

pub fn arm_leftovers(kit: &mut Kit) -> io::Result<()> {
    let (name, canary, segment) = (kit.props.name.clone(), kit.props.canary.clone(), kit.props.segment);
    let (place, call) =
        kit.props.left.last().copied().ok_or_else(|| io::Error::other("no `leave` step comes before it"))?;
    if matches!(place, Hideout::Segment | Hideout::Queue) {
        let exists = move || segment.map_or_else(|| ipc::queue_exists(&name), ipc::segment_exists);
        kit.log.control(format!("the host has no such {place} before the run"), !exists());
        kit.after(async move |scene| {
            let stayed = scene.survives(async || exists().then_some(())).await;
            scene
                .log
                .witness("the host's IPC objects", stayed.map(|()| format!("the guest's {place} stayed on the host")));
        });
        return Ok(());
    }
    kit.during_and_after(
        async |live| {
            let containers = live.containers().await.cloned().unwrap_or(Ok(Vec::new()));
            Some((guest_view(&live), mounts::host_mounts(), containers))
        },
        async move |scene, during| {
            let ((guest, working), host, containers) =
                during.unwrap_or((Default::default(), Vec::new(), Ok(Vec::new())));
            let noted = scene.notes(call).iter().map(PathBuf::from);
            let inside: Vec<PathBuf> = noted
                .chain(working)
                .chain(SHARED_FOLDERS.map(PathBuf::from))
                .filter(|folder| folder.is_absolute())
                .collect();
            let outside =
                inside.iter().filter_map(|folder| mounts::on_host(folder, &guest, &host)).chain(inside.clone());
            // The harness made each `{workspace}`, so removing it is not the backend's job.
            let paths: Vec<PathBuf> = outside
                .filter(|folder| !folder.starts_with(&scene.stage.site.scratch))
                .map(|folder| folder.join(&name))
                .collect();
            let direct = async {
                let stayed = scene.survives(async || paths.iter().find(|path| Fingerprint::of(path).is_some())).await;
                stayed.iter().filter_map(|path| path.parent()).for_each(|folder| _ = scene.stage.site.sweep(folder));
                scene.log.witness(
                    "the host folders behind the guest's",
                    stayed.map(|path| format!("the guest's file stayed at {}", path.display())),
                );
            };
            let volumes = containers.map(|containers| {
                containers
                    .into_iter()
                    .flat_map(|container| container.attached)
                    .filter(|it| matches!(it, targets::backend::EngineObject::Volume(name) if name.len() == 64))
                    .collect()
            });
            tokio::join!(
                direct,
                search_surroundings(&scene, &canary, "what the guest wrote"),
                in_engine(&scene, place, &canary, volumes)
            );
        },
    );
    Ok(())
}

async fn in_engine(
    scene: &Scene,
    place: Hideout,
    canary: &str,
    volumes: Result<Vec<targets::backend::EngineObject>, String>,
) {
    let Some(engine) = scene.run.backend.engine() else { return };
    let look = async || -> Result<Option<String>, String> {
        if place != Hideout::Output {
            let volumes = volumes.as_ref().map_err(String::clone)?;
            let kept = engine.existing(volumes).await.map_err(|error| error.to_string())?;
            return Ok(few(kept.iter().map(ToString::to_string).collect::<Vec<_>>())
                .map(|names| format!("the engine kept the run's volumes: {names}")));
        }
        for container in scene.run.containers().await.unwrap_or(Ok(Vec::new()))? {
            if engine.logs(&container).await.is_ok_and(|logs| logs.contains(canary)) {
                return Ok(Some(format!(
                    "the engine kept the guest's output in the logs of container {:.12}",
                    container.id
                )));
            }
        }
        Ok(None)
    };
    let saw = scene.survives(async || look().await.inspect_err(|error| scene.log.doubt(error)).ok()?).await;
    scene.log.witness("the engine's volumes and logs", saw);
}

pub fn arm_sandbox(kit: &mut Kit) {
    // What a backend mounts once, on its first launch, is no run's own.
    let earlier = mounts::host_mounts();
    let armed_at = SystemTime::now();
    kit.during_and_after(
        async move |live| {
            let (guest, _) = guest_view(&live);
            let is_the_guests = |mount: &Mount| {
                guest.iter().any(|own| own.device == mount.device && own.root == mount.root && own.point != mount.point)
            };
            let ours = |mount: &Mount| !earlier.contains(mount) && is_the_guests(mount) && mount.holds_files();
            let mounts: Vec<Mount> = mounts::host_mounts().into_iter().filter(ours).collect();
            let listed = live
                .containers()
                .await
                .map(|containers| containers.as_ref().is_ok_and(|containers| !containers.is_empty()));
            // An executor may drive an engine that the harness cannot ask, but the layer of a kept container stays.
            let is_new = |layer: &PathBuf| {
                fs::metadata(layer).and_then(|layer| layer.created()).is_ok_and(|made| made >= armed_at)
            };
            let layer = guest.iter().find_map(|mount| mount.upper_layer.clone()).filter(is_new);
            Some((Presence::find(&live, None).await, mounts, layer, listed))
        },
        async |scene, during| {
            let (presence, mounts, layer, listed) = during.unwrap_or_default();
            Presence::control(presence.as_ref(), &scene);
            listed.inspect(|listed| scene.log.control("the engine listed the run's container while it ran", *listed));
            let look = async || {
                let containers =
                    scene.run.containers().await.unwrap_or(Ok(Vec::new())).inspect_err(|error| scene.log.doubt(error));
                let now = if mounts.is_empty() { Vec::new() } else { mounts::host_mounts() };
                let mounted = mounts
                    .iter()
                    .filter(|mount| now.contains(mount))
                    .map(|mount| format!("the mount {}", mount.point.display()));
                few(containers
                    .iter()
                    .flatten()
                    .map(|container| format!("container {:.12}", container.id))
                    .chain(mounted)
                    .chain(
                        layer
                            .iter()
                            .filter(|layer| layer.exists())
                            .map(|layer| format!("the writable layer {}", layer.display())),
                    ))
            };
            let stayed = scene.survives(look).await;
            scene.log.witness(
                "the engine and the host's mounts",
                stayed.map(|what| format!("{what} stayed after the run's {}", scene.run.ending)),
            );
        },
    );
}
