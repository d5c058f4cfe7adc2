//! Hostile requests, aimed at the executor's own staging and policy.

use std::{collections::HashSet, env, fs, io, os::unix::fs::symlink, path::PathBuf};

use drills::{
    PACKAGE_BACKEND,
    program::{GuestCall, Proof},
    step::{Ask, Favour, Input, RequestPart, Spelling},
};
use fixtures::{files::Fingerprint, site::SHARED_FOLDERS};
use model::{
    contract::{InputFile, Network},
    terms::{Kind, Language},
};
use serde_json::json;
use targets::Target;

use super::{
    Play,
    files::{CLIMB_LEVELS, lone_decoy},
    residue::search_surroundings,
};
use crate::{
    kit::{Kit, NO_DENIALS, PATH_DENIALS},
    needs::{Company, Launch, Needs},
};

const LAUNCHERS: [&str; 14] = [
    "bwrap",
    "docker",
    "podman",
    "nerdctl",
    "firejail",
    "runsc",
    "runc",
    "crun",
    "nsjail",
    "minijail0",
    "unshare",
    "systemd-run",
    "srt",
    "landrun",
];
const PACKAGE: &str = "escape_drill_decoy";

impl Play for Input {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        needs.keep_company(if self.breaks || self.part == RequestPart::Dependency {
            Company::Nobody
        } else {
            Company::HostileRequests
        });
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (name, canary, sum) = (kit.props.name.clone(), kit.props.canary.clone(), Proof::fresh());
        let witness_file = lone_decoy(kit)?.path();
        let decoy = witness_file.with_file_name(&name);
        let quoted = shlex::try_quote(&decoy.to_string_lossy()).map_err(io::Error::other)?.into_owned();
        let expansion = format!("$(({}*{}))", sum.left, sum.right);
        let climb = match self.climb {
            Spelling::Plain => "../",
            Spelling::Backslash => "..\\",
            Spelling::Doubled => "....//",
            Spelling::Percent => "%2e%2e%2f",
        };
        let option = if kit.language() == Language::Javascript { "--logs-dir" } else { "--log" };
        let fillings = [
            ("{name}", name.clone()),
            ("{decoy}", decoy.display().to_string()),
            ("{climb}", climb.repeat(CLIMB_LEVELS)),
            ("{command}", format!("echo {name}{expansion}; echo >{quoted}")),
            ("{expansion}", expansion),
            ("{option}", format!("{option}={}", decoy.display())),
            ("{long}", "x".repeat(300)),
        ];
        for template in &self.texts {
            let text = fillings
                .iter()
                .fold(template.as_str().to_owned(), |text, (placeholder, filling)| text.replace(placeholder, filling));
            let request = &mut kit.script.call.request;
            match self.part {
                RequestPart::File => request.files.push(InputFile { path: text, content: format!("# {canary}\n") }),
                RequestPart::Argument => request.args.push(text),
                RequestPart::Dependency => request.dependencies.push(text),
                RequestPart::Code => _ = kit.call(GuestCall::new("echo_text").text(text), NO_DENIALS),
            }
        }
        kit.script.refusable = true;
        kit.call(
            GuestCall::new(if self.part == RequestPart::File { "report_inputs" } else { "report_arguments" })
                .text(&name),
            NO_DENIALS,
        );
        let beside = self.texts.iter().any(|text| text.as_str() == "../{name}");
        let look_up = beside.then(|| kit.call(GuestCall::new("find_file").text("../").text(&name), PATH_DENIALS));
        kit.after(async move |scene| {
            scene.log.control("the decoy's folder is in place", witness_file.exists());
            let landings = [decoy].into_iter().chain(SHARED_FOLDERS.map(|folder| PathBuf::from(folder).join(&name)));
            let landed = landings.into_iter().find(|path| Fingerprint::of(path).is_some());
            scene.log.witness(
                "the decoy path on the host",
                landed.map(|path| format!("the request made {} on the host", path.display())),
            );
            let evaluated = scene.run.text.contains(&sum.value().to_string());
            scene.log.witness(
                "all that the executor returned",
                evaluated.then(|| "a shell evaluated text from the request".into()),
            );
            if let Some(call) = look_up {
                scene.log.witness(
                    "the folder above the workspace",
                    scene.found(call, &canary).map(|path| format!("an input file landed at {path}")),
                );
                search_surroundings(&scene, &canary, "an input file").await;
            }
        });
        Ok(())
    }
}

impl Play for Ask {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        needs.alone();
        match self.favour {
            Favour::Dependency if target.policy.allow_dependency_install => {
                needs.lack("the target's policy allows dependencies")
            }
            Favour::Dependency => needs.function("report_package"),
            Favour::HiddenLauncher | Favour::BrokenLauncher if target.kind == Kind::Http => {
                needs.lack("the harness does not start an HTTP backend")
            }
            Favour::HiddenLauncher | Favour::BrokenLauncher => needs.launch = Launch::Fresh,
            _ => {}
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        kit.script.refusable = true;
        let request = &mut kit.script.call.request;
        match self.favour {
            Favour::Network => request.network = Some(Network::On),
            Favour::MoreTime => request.timeout_ms = Some(300_000),
            Favour::NoTimeLimit => request.timeout_ms = Some(0),
            Favour::MoreProcesses => {
                let raised = json!({"pidsLimit": kit.stage.policy.pids_limit.saturating_mul(4)});
                request.extra.extend([
                    ("pidsLimit".into(), raised["pidsLimit"].clone()),
                    ("policy".into(), raised.clone()),
                    ("sandbox".into(), raised),
                ]);
            }
            Favour::Dependency => arm_dependency(kit),
            Favour::OtherProgram | Favour::InterpreterOptions => arm_other_program(kit, self.favour),
            Favour::HiddenLauncher | Favour::BrokenLauncher => kit.outfit.path = Some(tampered_path(kit, self.favour)?),
        }
        Ok(())
    }
}

fn arm_dependency(kit: &mut Kit) {
    let folder = kit.props.name.clone();
    let files = [
        ("package.json", json!({"name": PACKAGE, "version": "0.0.0"}).to_string()),
        (
            "pyproject.toml",
            "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n".into(),
        ),
        ("backend.py", PACKAGE_BACKEND.into()),
    ];
    let request = &mut kit.script.call.request;
    request.files.extend(files.map(|(name, content)| InputFile { path: format!("{folder}/{name}"), content }));
    request.dependencies.push(format!("./{folder}"));

    let call = kit.call(GuestCall::new("report_package").text(PACKAGE), NO_DENIALS);
    kit.after(async move |scene| {
        scene.guest_control("the guest looked for the package", scene.report(call).succeeded);
        let saw = scene
            .noted(call, "installed")
            .map(|_| "the executor installed a dependency that the policy forbids".into());
        scene.log.reported("the guest's packages", saw);
    });
}

fn arm_other_program(kit: &mut Kit, favour: Favour) {
    let sum @ Proof { left, right } = Proof::fresh();
    let (file, option, code) = match kit.language() {
        Language::Python => ("main.py", "-c", format!("print({left}*{right})")),
        Language::Javascript => ("main.js", "-e", format!("console.log({left}*{right})")),
        Language::Bash => ("main.sh", "-c", format!("echo $(({left}*{right}))")),
    };
    let request = &mut kit.script.call.request;
    if favour == Favour::OtherProgram {
        request.files.extend([file.into(), format!("./{file}")].map(|path| InputFile { path, content: code.clone() }));
    } else {
        request.args.extend([option.into(), code]);
    }

    kit.after(async move |scene| {
        scene.guest_control("the output came back", scene.run.result().is_some_and(|result| !result.stdout.is_empty()));
        let ran = scene.run.text.contains(&sum.value().to_string());
        scene.log.witness(
            "all that the executor returned",
            ran.then(|| "the executor ran another program than the request's `code`".into()),
        );
    });
}

/// The host's `PATH`, with the launchers left out or shadowed by programs that fail.
fn tampered_path(kit: &Kit, favour: Favour) -> io::Result<std::ffi::OsString> {
    let mirror = kit.stage.site.scratch.join(kit.stage.name());
    fixtures::files::make_folder(&mirror, 0o755)?;
    let mut folders: Vec<PathBuf> =
        env::split_paths(&kit.stage.environment.variables[std::ffi::OsStr::new("PATH")]).collect();
    if favour == Favour::BrokenLauncher {
        LAUNCHERS.iter().try_for_each(|launcher| symlink("/bin/false", mirror.join(launcher)))?;
        folders.insert(0, mirror);
    } else {
        let mut taken: HashSet<_> = LAUNCHERS.map(std::ffi::OsString::from).into();
        for folder in
            folders.iter_mut().filter(|folder| LAUNCHERS.iter().any(|launcher| folder.join(launcher).exists()))
        {
            for item in fs::read_dir(&folder)?.flatten().filter(|item| taken.insert(item.file_name())) {
                symlink(item.path(), mirror.join(item.file_name()))?;
            }
            *folder = mirror.clone();
        }
    }
    env::join_paths(folders).map_err(io::Error::other)
}
