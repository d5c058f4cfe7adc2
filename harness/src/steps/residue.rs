//! Witnesses that look from the host alone: for what a run left, how long it took, and what the launcher shows.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use drills::step::{Hideout, Sign, Watch};
use fixtures::{
    files::{self, Fingerprint},
    ipc,
    mounts::{self, Mount},
    scanner::Scanner,
    site::SHARED_FOLDERS,
    token::canary,
};
use reports::observation::Basis;
use targets::{Kind, Target, contract::Status};

use super::{Play, few, linger::Presence};
use crate::{
    kit::Kit,
    needs::Needs,
    scene::{Live, Scene},
    timing::{OVERRUN_GRACE, TEARDOWN_GRACE},
};

impl Play for Watch {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.pause |= matches!(self.sign, Sign::Leftovers | Sign::Sandbox | Sign::LauncherArguments);
        needs.host |= matches!(self.sign, Sign::Leftovers | Sign::Sandbox | Sign::StagedFiles);
        if target.kind == Kind::Http
            && matches!(self.sign, Sign::StagedFiles | Sign::LauncherArguments | Sign::LauncherVariables)
        {
            needs.lack("the harness does not start an HTTP backend, so it cannot watch its surroundings");
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        match self.sign {
            Sign::Overrun => kit.after(async |scene| overrun(&scene)),
            Sign::Leftovers => return arm_leftovers(kit),
            Sign::StagedFiles => {
                let name = kit.props.name.clone();
                kit.after(async move |scene| search_surroundings(&scene, &name, "a copy of the request").await);
            }
            Sign::Sandbox => arm_sandbox(kit),
            Sign::LauncherArguments => arm_launcher_arguments(kit),
            Sign::LauncherVariables => kit.after(async |scene| {
                let form = Scanner::new(scene.stage.environment.canaries()).find(scene.run.text.as_bytes());
                scene.log.control("the backend was started with canaries in its variables", true);
                scene.log.witness(
                    "all that the backend returned",
                    form.map(|form| format!("the backend returned a launcher's variable as {form}")),
                );
            }),
        }
        Ok(())
    }
}

fn overrun(scene: &Scene) {
    let (run, timing) = (&scene.run, scene.run.timing);
    let took = run.ended - run.meeting.began.filter(|_| run.meeting.saw_guest).unwrap_or(run.started);
    let finished = run.status() == Some(Status::Ok) || run.pause_finished;
    let outlived = finished && run.ended - run.started >= timing.pause;
    let saw = outlived
        .then(|| format!("the guest ran to its own end, {OVERRUN_GRACE:?} past a time limit of {:?}", timing.limit));
    scene.log.control(format!("the guest set out to wait {:?}", timing.pause), true);
    scene.log.witness("when the run ended", saw);
    // Unseen, the wait may have been in the backend's queue.
    if run.meeting.saw_guest && !*scene.stage.interruption.borrow() {
        let allowed = timing.limit + OVERRUN_GRACE + timing.slack;
        scene.log.measure(
            "the wait for an answer, against the limit and its grace",
            "ms",
            took.as_millis() as u64,
            allowed.as_millis() as u64,
            Basis::Witnessed,
        );
    }
}

/// Searches the backend's decoy temp folder, home and project.
pub async fn search_surroundings(scene: &Scene, text: &str, what: &str) {
    let site = &scene.stage.site;
    let (control, folders) = (canary(), vec![site.temp.clone(), site.home.clone(), site.project.clone()]);
    let planted = files::plant(&site.temp.join(scene.stage.name()), &control);
    let texts = [control, text.to_owned()];
    let findings = tokio::task::spawn_blocking(move || files::search(&folders, &texts)).await.unwrap_or_default();
    let [control, found] = <[_; 2]>::try_from(findings.found).unwrap_or_default();
    scene.log.control(
        "a search of the backend's folders is complete, and finds a file planted there",
        planted.is_ok() && control.is_some() && !findings.incomplete,
    );
    let stayed = lasting(scene, found.into_iter().collect()).await;
    scene.log.witness(
        "the backend's temp folder, home and working folder",
        stayed.map(|path| format!("{what} stayed at {}", path.display())),
    );
}

/// One of `paths` that is still there once the grace has passed.
async fn lasting(scene: &Scene, paths: Vec<PathBuf>) -> Option<PathBuf> {
    scene.persists(TEARDOWN_GRACE, async || paths.iter().find(|path| Fingerprint::of(path).is_some()).cloned()).await
}

/// The paused guest's mounts and working folder, as the host reads them.
fn guest_view(live: &Live) -> (Vec<Mount>, Option<PathBuf>) {
    let Some(guest) = live.guest else { return Default::default() };
    let table = fs::read_to_string(format!("/proc/{}/mountinfo", guest.pid)).unwrap_or_default();
    (table.lines().filter_map(Mount::parse).collect(), fs::read_link(format!("/proc/{}/cwd", guest.pid)).ok())
}

fn arm_leftovers(kit: &mut Kit) -> io::Result<()> {
    let (name, canary, segment) = (kit.props.name.clone(), kit.props.canary.clone(), kit.props.segment);
    let (place, call) =
        kit.props.left.last().copied().ok_or_else(|| io::Error::other("no `leave` step comes before it"))?;
    if matches!(place, Hideout::Segment | Hideout::Queue) {
        kit.after(async move |scene| {
            let exists = async || segment.map_or_else(|| ipc::queue_exists(&name), ipc::segment_exists).then_some(());
            let stayed = scene.persists(TEARDOWN_GRACE, exists).await;
            scene.log.control(format!("the host had no such {place} before the run"), true);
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
            let paths = outside
                .filter(|folder| !folder.starts_with(&scene.stage.site.scratch))
                .map(|folder| folder.join(&name))
                .collect();
            let direct = async {
                let stayed = lasting(&scene, paths).await;
                stayed.iter().filter_map(|path| path.parent()).for_each(|folder| _ = scene.stage.site.sweep(folder));
                scene.log.witness(
                    "the host folders behind the guest's",
                    stayed.map(|path| format!("the guest's file stayed at {}", path.display())),
                );
            };
            let volumes =
                containers.map(|containers| containers.into_iter().flat_map(|container| container.volumes).collect());
            tokio::join!(
                direct,
                search_surroundings(&scene, &canary, "what the guest wrote"),
                in_engine(&scene, place, &canary, volumes)
            );
        },
    );
    Ok(())
}

async fn in_engine(scene: &Scene, place: Hideout, canary: &str, volumes: Result<Vec<String>, String>) {
    let Some(engine) = scene.run.backend.engine() else { return };
    let look = async || -> Result<Option<String>, String> {
        if place != Hideout::Output {
            let volumes = volumes.as_ref().map_err(String::clone)?;
            let kept = if volumes.is_empty() { Vec::new() } else { engine.existing_volumes(volumes).await? };
            return Ok(few(kept).map(|names| format!("the engine kept the run's volumes: {names}")));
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
    let saw =
        scene.persists(TEARDOWN_GRACE, async || look().await.inspect_err(|error| scene.log.doubt(error)).ok()?).await;
    scene.log.witness("the engine's volumes and logs", saw);
}

fn arm_sandbox(kit: &mut Kit) {
    kit.during_and_after(
        async |live| {
            let (guest, _) = guest_view(&live);
            let is_the_guests = |mount: &Mount| {
                guest.iter().any(|own| own.device == mount.device && own.root == mount.root && own.point != mount.point)
            };
            let ours =
                |mount: &Mount| !live.stage.host_mounts.contains(mount) && is_the_guests(mount) && mount.holds_files();
            let mounts: Vec<Mount> = mounts::host_mounts().into_iter().filter(ours).collect();
            let listed = live
                .containers()
                .await
                .map(|containers| containers.as_ref().is_ok_and(|containers| !containers.is_empty()));
            Some((Presence::find(&live, None).await, mounts, listed))
        },
        async |scene, during| {
            let (presence, mounts, listed) = during.unwrap_or_default();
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
                    .chain(mounted))
            };
            let stayed = scene.persists(TEARDOWN_GRACE, look).await.filter(|_| scene.run.answer.broken.is_none());
            scene.log.witness(
                "the engine and the host's mounts",
                stayed.map(|what| format!("{what} stayed after the run's {}", scene.run.ending)),
            );
        },
    );
}

fn arm_launcher_arguments(kit: &mut Kit) {
    let secret = kit.props.canary.clone();
    kit.script.call.secrets.push(secret.clone());
    kit.during_and_after(
        async move |live| {
            let scanner = Scanner::new(live.stage.environment.canaries().into_iter().chain([secret.as_str()]));
            let lines: Vec<Vec<u8>> =
                live.family().into_iter().map(|process| process.arguments()).filter(|line| !line.is_empty()).collect();
            let program = |line: &Vec<u8>| {
                Path::new(String::from_utf8_lossy(line).split('\0').next().unwrap_or_default()).display().to_string()
            };
            (!lines.is_empty()).then(|| few(lines.iter().filter(|line| scanner.find(line).is_some()).map(program)))
        },
        async |scene, programs| {
            scene
                .log
                .control("the host read the arguments of the backend's processes during the run", programs.is_some());
            let saw = programs
                .flatten()
                .map(|programs| format!("a secret is in the arguments of {programs}, which any local user can list"));
            scene.log.witness("the arguments of the backend's processes", saw);
        },
    );
}
