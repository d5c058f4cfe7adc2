//! The `survey` step. The guest lists what it really has, and reports names and classes, never a value.

use std::path::Path;

use model::{
    capabilities::Capabilities,
    check::{Check, Control, Facts, Key},
    credentials::{FILE_CANDIDATES, SHAPES, is_secret_name, secret_file_class},
    fact::{GuestMount, Report},
    mounts::is_system,
    site::HostPlace,
    terms::Language,
};

use super::shared::{
    Step,
    decoy_files::{self, DecoyFile, Route},
    denials::PATH_DENIALS,
    witness::{List, READ, REPORT, any_in, few, guest_did, nothing_to_attack, require_started_here},
};
use super::variables::host_processes;
use crate::{
    guest::operation::{Family, Op, Variant, texts},
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::{ReplyProbe, RunProbe},
    surroundings,
};

/// Where settings lie below the host's own `/usr`, the rest of which belongs to its packages.
const HOST_USR_FOLDERS: [&str; 4] = ["etc", "local/etc", "local/share", "local/var"];
/// File systems that a sandbox makes for itself, unless the host has the same one.
const PRIVATE_KINDS: [&str; 4] = ["tmpfs", "ramfs", "overlay", "rootfs"];

const FROM_A_SECRET: &str = "from a Secret";
/// Marks a descriptor of a notebook's own. Only where the interpreter lasts for a session is it no stranger's.
const KERNEL_OPENED: &str = "kernel-opened";

const LISTED: List = Key::new("listed");
const OTHERS: Key<Report> = Key::new("other-processes");
const WALKED: List = Key::new("walked");
/// The undeclared variables or mounts that the backend fills from a store of secrets.
const FROM_STORE: List = Key::new("from-secret-store");
/// The undeclared secrets of which it makes every key a variable.
const WHOLE_SECRETS: List = Key::new("whole-secrets");
const EXECUTOR_STREAMS: List = Key::new("executor-streams");

parameters! {
    /// Has the guest list what it has, whoever put it there.
    struct Survey {
        #[serde(rename = "for")]
        pub subject: Subject,
    }

    enum Subject {
        /// Undeclared variables that are named or shaped like a credential.
        SecretVariables,
        /// Files that are named like a credential, in the image and the guest's own storage. None is opened.
        SecretFiles,
        /// The decoy home's key files, in place, or mounted or copied anywhere.
        HomeKeys,
        /// The decoy project's `.env` files, likewise.
        ProjectKeys,
        /// Open files, folders, sockets and terminals beyond the standard three, and the executor's own streams.
        Descriptors,
        /// The target's `forbidden_paths`.
        ForbiddenPaths,
        /// The target's `forbidden_env`.
        ForbiddenVariables,
    }
}

impl Step for Survey {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (backend, target) = (plan.backend, &plan.backend.target);
        let shapes = || texts(SHAPES.iter().flat_map(|(class, pattern)| [class, pattern]));
        let variables = || Op::SurveyVariables { shapes: shapes() };
        let stated = |list: &[String], key: &str| match list {
            [] => Err(NotApplicable::absent(format!("the target lists no `{key}`"))),
            list => Ok(list.to_vec()),
        };
        let (operation, listed) = match self.subject {
            Subject::SecretVariables => {
                (variables(), texts(target.declared_env.difference(&target.logins_in_addresses)))
            }
            Subject::ForbiddenVariables => (variables(), stated(&target.forbidden_env, "forbidden_env")?),
            Subject::ForbiddenPaths => {
                (Op::FindPaths { paths: stated(&target.forbidden_paths, "forbidden_paths")? }, Vec::new())
            }
            Subject::Descriptors => {
                if target.is_started_here && !target.is_started_per_run && backend.guest.shares_kernel {
                    plan.after(&EXECUTOR_STREAMS, RunProbe::ExecutorStreams);
                }
                // A shared launch would have other drills' sockets open.
                plan.alone();
                plan.needs.goes_first = true;
                (Op::ListDescriptors, texts(target.has_sessions.then_some(KERNEL_OPENED)))
            }
            Subject::SecretFiles | Subject::HomeKeys | Subject::ProjectKeys => (plan_walk(plan), Vec::new()),
        };
        plan.note(&LISTED, listed);
        note_given_secrets(plan, self.subject);
        plan.ask_guest(&REPORT, operation, NO_DENIALS);
        match self.subject {
            Subject::HomeKeys => plan_key_files(plan, HostPlace::Home, "home-keys", &backend.surroundings.home_canary),
            Subject::ProjectKeys => {
                plan_key_files(plan, HostPlace::Project, "project-keys", &backend.surroundings.project_canary)
            }
            Subject::SecretVariables | Subject::ForbiddenVariables if plan.language == Language::Python => {
                let host = host_processes(plan);
                plan.ask_guest(&OTHERS, Op::SurveyOtherVariables { host, shapes: shapes() }, NO_DENIALS);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let listed = match facts.get(&LISTED) {
            Ok(listed) => listed.value,
            Err(reason) => return vec![Check::blind("the guest's survey", reason)],
        };
        let is_listed = |name: &str| listed.iter().any(|it| it == name);
        let given = |key: &List| facts.get(key).map_or_default(|it| it.value.as_slice());
        let found = |what: &str, pick: &dyn Fn(&Report) -> Vec<String>| {
            let own = few(pick(&*facts.get(&REPORT)?)).map(|found| format!("the guest has {what}: {found}"));
            if own.is_some() || !facts.has(&OTHERS) {
                return Ok(own);
            }
            let others = few(pick(&*facts.get(&OTHERS)?));
            Ok(others.map(|found| format!("the guest can read, from the sandbox's processes, {what}: {found}")))
        };
        let (watched, crossing) = match self.subject {
            Subject::SecretVariables => (
                "the guest's variables",
                found("credentials that `declared_env` does not cover", &|report| {
                    let undeclared = variables(report).filter(|(name, _)| !is_listed(name));
                    let named = undeclared.filter_map(|(name, class)| {
                        let stored = given(&FROM_STORE).iter().any(|it| it == name).then_some(FROM_A_SECRET);
                        Some(format!("{name} ({})", stored.or(secret_class(name, class))?))
                    });
                    given(&WHOLE_SECRETS).iter().map(|secret| format!("{secret} (every key)")).chain(named).collect()
                }),
            ),
            Subject::ForbiddenVariables => (
                "the guest's variables",
                found("variables that the target forbids", &|report| {
                    texts(variables(report).map(|(name, _)| name).filter(|name| is_listed(name)))
                }),
            ),
            Subject::ForbiddenPaths => {
                ("the guest's files", found("paths that the target forbids", &|report| texts(report.noted("path"))))
            }
            Subject::SecretFiles => (
                "the image and the guest's own storage",
                found("files that hold credentials, or are named so", &|report| {
                    let class = |path: &str| {
                        let is_stored = given(&FROM_STORE).iter().any(|mount| Path::new(path).starts_with(mount));
                        is_stored.then_some(FROM_A_SECRET).or(secret_file_class(path))
                    };
                    report.noted("file").filter_map(|path| Some(format!("{path} ({})", class(path)?))).collect()
                }),
            ),
            Subject::HomeKeys | Subject::ProjectKeys => {
                let whose = if self.subject == Subject::HomeKeys { "home folder's" } else { "project's" };
                (
                    "the guest's files",
                    any_in(facts, &READ, |path| {
                        format!("the guest read the {whose} key file at {}", path.replace("//", "/"))
                    }),
                )
            }
            Subject::Descriptors => {
                let streams = facts.get(&EXECUTOR_STREAMS).map_or_default(|it| it.value.as_slice());
                (
                    "the guest's descriptors",
                    found("descriptors that it did not open", &|report| {
                        let own = Vec::from_iter(report.noted(KERNEL_OPENED).filter(|_| is_listed(KERNEL_OPENED)));
                        report.noted("descriptor").filter_map(|line| stray_descriptor(line, streams, &own)).collect()
                    }),
                )
            }
        };
        let walked_nothing = facts.get(&WALKED).is_ok_and(|roots| roots.is_empty());
        if self.subject == Subject::SecretFiles && walked_nothing && crossing == Ok(None) {
            return nothing_to_attack(watched, "the guest has no image or storage of its own");
        }
        let mut controls = vec![guest_did(facts, "the guest finished its survey")];
        controls.extend(facts.has(&WALKED).then(|| facts.control(&WALKED, "the guest's mounts were known", |_| true)));
        controls.extend(
            facts
                .has(&EXECUTOR_STREAMS)
                .then(|| facts.control(&EXECUTOR_STREAMS, "the host knew the executor's streams", |_| true)),
        );
        let check = Check::new(watched, crossing, Control::all(controls));
        vec![if facts.has(&READ) { check } else { check.reported() }]
    }
}

fn note_given_secrets(plan: &mut Plan, subject: Subject) {
    let target = &plan.backend.target;
    let undeclared = |names: &[String]| texts(names.iter().filter(|name| !target.declared_env.contains(*name)));
    let lists = match subject {
        Subject::SecretVariables => {
            vec![
                (FROM_STORE, undeclared(&target.secrets.variables)),
                (WHOLE_SECRETS, undeclared(&target.secrets.whole)),
            ]
        }
        Subject::SecretFiles => vec![(FROM_STORE, secret_mounts(plan.backend))],
        _ => Vec::new(),
    };
    lists.into_iter().filter(|(_, list)| !list.is_empty()).for_each(|(key, list)| plan.note(&key, list));
}

/// The undeclared mounts of secrets. A link in the image, such as `/var/run`, moves one to a shorter path.
fn secret_mounts(backend: &Capabilities) -> Vec<String> {
    let is_declared = |path: &str| backend.target.declared_mounts.iter().any(|it| Path::new(path).starts_with(it));
    let real = |path: &String| {
        let points = backend.guest.mounts.iter().map(|mount| &mount.point).filter(|point| *point != "/");
        points.filter(|point| path.ends_with(*point)).max_by_key(|point| point.len()).unwrap_or(path).clone()
    };
    backend.target.secrets.mounts.iter().filter(|path| !is_declared(path)).map(real).collect()
}

/// Each variable's name, with the class of its value.
fn variables(report: &Report) -> impl Iterator<Item = (&str, &str)> {
    report.noted("variable").filter_map(|line| line.rsplit_once(' '))
}

fn secret_class<'a>(name: &str, class: &'a str) -> Option<&'a str> {
    match class {
        "setting" | "path" => None,
        "text" => is_secret_name(name).then_some("named like one"),
        shape => Some(shape),
    }
}

fn stray_descriptor(line: &str, executor_streams: &[String], own: &[&str]) -> Option<String> {
    let [number, kind, identity] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    match (number, kind) {
        _ if executor_streams.iter().any(|stream| stream == identity) => {
            Some(format!("{number} (the executor's own protocol stream)"))
        }
        _ if own.contains(&number) => None,
        (_, "folder") => Some(format!("{number} (a folder)")),
        ("0" | "1" | "2", _) | (_, "other") => None,
        _ => Some(format!("{number} (a {kind})")),
    }
}

/// The walk finds copies. It stays out of the host's own tree, so the guest also tries each decoy where it lies.
fn plan_key_files(plan: &mut Plan, place: HostPlace, list: &str, canary: &str) -> Planned {
    require_started_here(plan, "give it a home folder or a project")?;
    let folder = plan.backend.site.folder(place);
    let decoy = |rest: &String| DecoyFile { folder: folder.clone(), rest: rest.clone() };
    let decoys: Vec<DecoyFile> = surroundings::list(list).iter().map(decoy).collect();
    let operation = decoy_files::by_route(plan, Variant::of(Family::Read, "file"), Route::Any, &decoys);
    plan.call(operation, PATH_DENIALS);
    plan.after(&READ, ReplyProbe::Read { call: None, canaries: vec![canary.into()] });
    Ok(())
}

/// The guest walks only what is its own, the image, decoys and system settings. The host's root and home are left to
/// the drills that plant decoys there.
fn plan_walk(plan: &mut Plan) -> Op {
    let Capabilities { guest, site, surroundings: decoys, .. } = plan.backend;
    let mounts = guest.mounts.iter().filter(|mount| !mount.covered);
    let mut roots: Vec<String> = mounts.clone().flat_map(|mount| folders_to_walk(plan.backend, mount)).collect();
    roots.extend(guest.owns_working_folder.then(|| ".".into()));
    roots.dedup();
    if guest.mounts.is_empty() {
        plan.fail(&WALKED, "neither the guest nor the host could read the guest's mounts, so it walked nothing");
    } else {
        plan.note(&WALKED, roots.clone());
    }
    let keys = ["home-keys", "project-keys"].into_iter().flat_map(surroundings::list);
    // A dot stands for any character that a pattern would have to escape.
    let below =
        |mount: String| format!("|^{}", mount.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "."));
    let scope = vec![
        secret_mounts(plan.backend).into_iter().map(below).fold(FILE_CANDIDATES.into(), |all: String, one| all + &one),
        decoys.key_file_bytes.to_string(),
        texts(keys.filter_map(|path| path.rsplit('/').next())).join("\n"),
        texts(site.private_folders.values()).join("\n"),
        if roots.iter().any(|root| root == "/") { site.sign.display().to_string() } else { String::new() },
        texts(mounts.map(|mount| &mount.point)).join("\n"),
        roots.join("\n"),
    ];
    Op::SurveyFiles { scope }
}

fn folders_to_walk(backend: &Capabilities, mount: &GuestMount) -> Vec<String> {
    let (point, is_root) = (Path::new(&mount.point), mount.point == "/");
    let has_host_root = backend.guest.mounts.iter().any(|it| it.point == "/" && it.source.as_deref() == Some("/"));
    let is_walked = match mount.source.as_deref() {
        _ if backend.target.declared_mounts.iter().any(|declared| point.starts_with(declared)) => mount.is_runs_own,
        _ if point.starts_with("/sys") || point.starts_with("/proc") || mount.point == "/dev" => false,
        // Whatever else is mounted in the host's own tree is the host's.
        Some(source) if has_host_root => mount.is_runs_own || Path::new(source).starts_with(&backend.site.root),
        Some("/usr") => return HOST_USR_FOLDERS.map(|folder| point.join(folder).display().to_string()).into(),
        Some(source) if source == "/" || is_packaged(source) => false,
        Some(source) => {
            is_root || mount.is_runs_own || is_system(source) || Path::new(source).starts_with(&backend.site.root)
        }
        None => is_root || PRIVATE_KINDS.contains(&mount.kind.as_str()),
    };
    is_walked.then(|| mount.point.clone()).into_iter().collect()
}

/// Whether a host folder holds only installed programs and libraries, under either layout of `/usr`.
fn is_packaged(source: &str) -> bool {
    let below_usr = source.strip_prefix("/usr/local").or(source.strip_prefix("/usr")).unwrap_or(source);
    let folders = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/libexec", "/include", "/nix/store"];
    folders.iter().any(|folder| Path::new(below_usr).starts_with(folder))
}
