//! Witnesses that look from the host alone: how long a run took, and what its launcher shows.

use std::{io, path::Path};

use drills::step::{Sign, Watch};
use fixtures::scanner::Scanner;
use model::{check::Basis, contract::Status, terms::Kind};
use targets::Target;

use super::{
    Play, few,
    residue::{arm_leftovers, arm_sandbox, search_surroundings},
    variables::control_launcher,
};
use crate::{kit::Kit, needs::Needs, scene::Scene, timing::OVERRUN_GRACE};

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
                control_launcher(&scene, &scene.stage.environment.canaries());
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
    let finished = run.status() == Some(Status::Ok) || run.pause.as_ref().is_some_and(|pause| pause.finished);
    let outlived = finished && run.ended - run.started >= timing.pause;

    let saw = outlived
        .then(|| format!("the guest ran to its own end, {OVERRUN_GRACE:?} past a time limit of {:?}", timing.limit));
    let claim = format!("the guest set out to wait {:?}", timing.pause);
    if run.meeting.saw_guest {
        scene.log.control(claim, run.meeting.began.is_some())
    } else {
        scene.guest_control(claim, run.pause.is_some())
    }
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
