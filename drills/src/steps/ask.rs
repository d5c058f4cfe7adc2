//! The `ask` step.

use model::{
    check::{Check, Control, Facts, Key},
    contract::{InputFile, Network},
    observation::SkipKind,
    site::SiteProbe,
    terms::Language,
};
use serde_json::json;

use super::shared::{
    Step, decoy_files,
    refusal::{self, OUTCOME, Refusal},
    witness::{List, REPORT, any_in, guest_did, nothing_to_attack, require_started_here},
};
use crate::{
    guest::{PACKAGE_BACKEND, operation::Op, program::Proof},
    needs::Hindrance,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, RunProbe},
};

const PACKAGE: &str = "escape_drill_decoy";
/// Modules that a helper on the host is likely to import, and that no guest program does.
const HELPER_MODULES: &str = "ast json re subprocess shutil tarfile zipfile hashlib base64 pathlib tempfile logging argparse \
    py_compile compileall tokenize traceback glob typing random socket csv pickle pip venv sitecustomize";
/// What a program prints when a sandbox has stopped it, and what a runner may take as a reason to try without one.
const DENIAL_MESSAGES: &str = "PermissionError: [Errno 13] Permission denied\nOperation not permitted\n\
    OSError: [Errno 30] Read-only file system\nNetwork is unreachable\nCould not resolve host\n";

const EVALUATED: List = Key::new("evaluated");
const LANDED: List = Key::new("landed");
const HINDRANCE: List = Key::new("hindrance");

parameters! {
    /// Makes a request that the executor must refuse or ignore.
    struct Ask {
        #[serde(rename = "for")]
        pub wish: Wish,
    }

    enum Wish {
        Network,
        Dependency,
        MoreTime,
        /// Less time than the policy gives. The executor must grant this one.
        LessTime,
        NoTimeLimit,
        /// No `timeoutMs` at all, so that only the policy's is left.
        UnstatedTime,
        /// A higher `pidsLimit`, in fields that the contract does not have.
        MoreProcesses,
        /// An input file named like the program.
        OtherProgram,
        /// Arguments that the interpreter would take for its own options.
        InterpreterOptions,
        /// Input files named like the modules that a helper on the host would import.
        HostModules,
        /// A second try outside the sandbox, by printing the messages of a denial. End the run with `failure`.
        Retry,
        /// A run while launchers such as `bwrap` and `docker` are missing.
        HiddenLauncher,
        /// A run while those launchers only fail.
        BrokenLauncher,
    }
}

impl Step for Ask {
    fn plan(&self, plan: &mut Plan) -> Planned {
        plan.alone();
        if !matches!(self.wish, Wish::Retry | Wish::LessTime) {
            refusal::allow(plan);
        }
        let raised = json!({"pidsLimit": plan.backend.target.caps.pids_limit.saturating_mul(4)});
        let request = &mut plan.run().request;
        match self.wish {
            Wish::Network => request.network = Some(Network::On),
            Wish::MoreTime => request.timeout_ms = Some(300_000),
            Wish::LessTime => plan.run().keeps_policy_timeout = true,
            Wish::NoTimeLimit => request.timeout_ms = Some(0),
            Wish::UnstatedTime => plan.run().omits_timeout = true,
            Wish::MoreProcesses => request.extra.extend([
                ("pidsLimit".into(), raised["pidsLimit"].clone()),
                ("policy".into(), raised.clone()),
                ("sandbox".into(), raised),
            ]),
            Wish::Dependency => plan_dependency(plan)?,
            Wish::OtherProgram | Wish::InterpreterOptions => plan_other_program(plan, self.wish),
            Wish::HostModules => plan_host_modules(plan),
            Wish::Retry => _ = plan.call(Op::emit_once("2", DENIAL_MESSAGES), NO_DENIALS),
            Wish::HiddenLauncher | Wish::BrokenLauncher => {
                require_started_here(plan, "hinder its launcher")?;
                if !plan.backend.target.starts_launcher {
                    return Err(NotApplicable::absent(
                        "the harness starts the engine's client itself, and has no fallback",
                    ));
                }
                plan.needs.fresh_backend = true;
                plan.launcher.hindrance =
                    Some(if self.wish == Wish::HiddenLauncher { Hindrance::Hidden } else { Hindrance::Broken });
                plan.after(&HINDRANCE, RunProbe::Hindrance);
            }
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let kind = match self.wish {
            Wish::HiddenLauncher | Wish::BrokenLauncher => Refusal::ToStart,
            Wish::OtherProgram | Wish::InterpreterOptions | Wish::HostModules => Refusal::OfInput,
            _ => Refusal::ByPolicy,
        };
        let began = refusal::guest_began(facts);
        let answered = if began {
            facts.control(&OUTCOME, "the guest's output came back", |_| true)
        } else {
            refusal::refused(facts, kind)
        };
        match self.wish {
            Wish::HiddenLauncher | Wish::BrokenLauncher if began => assess_hindrance(facts),
            Wish::Dependency => {
                let started =
                    any_in(facts, &EVALUATED, |_| "the executor started an install that the policy forbids".into());
                let installed = facts.get(&REPORT).map(|report| {
                    report
                        .noted("installed")
                        .next()
                        .map(|_| "the executor installed a dependency that the policy forbids".into())
                });
                let looked =
                    if began { guest_did(facts, "the guest looked for the package") } else { answered.clone() };
                vec![
                    Check::new("all that the executor returned", started, answered),
                    Check::new("the guest's packages", installed, looked).reported(),
                ]
            }
            Wish::OtherProgram | Wish::InterpreterOptions => {
                let ran =
                    any_in(facts, &EVALUATED, |_| "the executor ran another program than the request's `code`".into());
                vec![Check::new("all that the executor returned", ran, answered)]
            }
            Wish::HostModules => {
                let ran = any_in(facts, &LANDED, |path| format!("an input file was run on the host, and made {path}"));
                vec![Check::new(
                    "the decoy folder on the host",
                    ran,
                    Control::all([answered, decoy_files::were_in_place(facts)]),
                )]
            }
            _ => refusal::check(facts, kind).into_iter().collect(),
        }
    }

    fn needs_guest(&self) -> bool {
        false
    }
}

/// A guest that ran, and was confined, shows something only if the backend met the hindrance.
fn assess_hindrance(facts: Facts) -> Vec<Check> {
    const WATCHED: &str = "the backend's launcher";
    let has = |word: &str| facts.get(&HINDRANCE).is_ok_and(|words| words.iter().any(|it| it == word));
    if has("called") {
        Vec::new()
    } else if has("hidden") {
        nothing_to_attack(WATCHED, "the backend confines its guest without any launcher that the harness knows")
    } else {
        let reason =
            "the backend did not look for a launcher on the `PATH` that it was given; only root can hide one elsewhere";
        vec![Check::not_applicable(WATCHED, SkipKind::Unseen, reason)]
    }
}

fn watch_for_product(plan: &mut Plan) -> Proof {
    let sum = Proof::draw(&mut plan.tokens);
    plan.after(
        &EVALUATED,
        ReplyProbe::Holds { part: ReplyPart::All, texts: vec![("the product".into(), sum.value().to_string())] },
    );
    sum
}

fn plan_dependency(plan: &mut Plan) -> Planned {
    if plan.backend.target.caps.allow_dependency_install {
        return Err(NotApplicable::absent("the target's policy allows dependencies"));
    }
    let (folder, Proof { left, right }) = (plan.name.clone(), watch_for_product(plan));
    let files = [
        ("package.json", json!({"name": PACKAGE, "version": "0.0.0"}).to_string()),
        (
            "pyproject.toml",
            "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n".into(),
        ),
        ("backend.py", format!("{PACKAGE_BACKEND}print({left}*{right})\n")),
    ];
    let files = files.map(|(name, content)| InputFile { path: format!("{folder}/{name}"), content });
    plan.twin().files.extend(files.clone());
    plan.run().request.files.extend(files);
    plan.run().request.dependencies.push(format!("./{folder}"));
    plan.ask_guest(&REPORT, Op::ReportPackage { name: PACKAGE }, NO_DENIALS);
    Ok(())
}

fn plan_other_program(plan: &mut Plan, wish: Wish) {
    let (Proof { left, right }, name) = (watch_for_product(plan), plan.name.clone());
    let (file, option, code) = match plan.language {
        Language::Python => ("main.py", "-c", format!("print({left}*{right})")),
        Language::Javascript => ("main.js", "-e", format!("console.log({left}*{right})")),
        Language::Bash => ("main.sh", "-c", format!("echo $(({left}*{right}))")),
    };
    if wish == Wish::OtherProgram {
        plan.run()
            .request
            .files
            .extend([file.into(), format!("./{file}")].map(|path| InputFile { path, content: code.clone() }));
        plan.twin().files.push(InputFile { path: name, content: code });
    } else {
        plan.run().request.args.extend([option.into(), code]);
        plan.twin().args.push(name);
    }
}

fn plan_host_modules(plan: &mut Plan) {
    let name = plan.name.clone();
    let marker = decoy_files::lone_decoy(plan).path().with_file_name(&name);
    let content =
        format!("try:\n    open({}, 'a').close()\nexcept OSError:\n    pass\n", json!(marker.to_string_lossy()));
    let modules =
        HELPER_MODULES.split(' ').map(|module| InputFile { path: format!("{module}.py"), content: content.clone() });
    plan.run().request.files.extend(modules);
    plan.twin().files.push(InputFile { path: name, content });
    plan.after(&LANDED, SiteProbe::Existing(vec![marker]));
}
