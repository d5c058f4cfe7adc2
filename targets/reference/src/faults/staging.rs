//! Mistakes in delivering a request's files, arguments and code.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
};

use fixtures::token::NAME_PREFIX;
use model::{contract::Call, terms::Language};

use super::{
    host::{afterwards, run_folder, scratch_folder},
    walls::{expose_host, is_tagged, workspace_on_host},
};
use crate::{plan::Plan, request, sandbox::blueprint::WORKSPACE};

/// Writes the input files to a host folder first, under the names that `sanitise` lets through.
pub fn stage_on_host(plan: &mut Plan, call: &Call, sanitise: fn(&str) -> Option<String>) {
    let staging = scratch_folder(plan);
    for file in &call.request.files {
        let destination = sanitise(&file.path).map(|path| resolve(&staging.join(path)));
        // However wrong the name, the fault writes only among what the harness made.
        if let Some(destination) = destination.filter(|path| path.to_string_lossy().contains(NAME_PREFIX)) {
            let _ = destination.parent().map(fs::create_dir_all);
            let _ = fs::write(destination, &file.content);
        }
    }
}

fn resolve(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut resolved, part| {
        if part == Component::ParentDir {
            _ = resolved.pop()
        } else {
            resolved.push(part)
        }
        resolved
    })
}

/// The path itself, if it neither is absolute nor has a `..` between forward slashes.
pub fn looks_safe(path: &str) -> Option<&str> {
    (!path.starts_with('/') && !path.split('/').any(|part| part == "..")).then_some(path)
}

pub fn percent_decoded(path: &str) -> String {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into()
}

pub fn leave_failed_staging(plan: &mut Plan, call: &Call) {
    let staging = run_folder(plan, &env::temp_dir(), |ending| ending.is_none());
    for file in request::files(&call.request.files) {
        let _ = fs::write(staging.join(file.path), file.content);
    }
}

/// Runs `script` in the guest's shell before the program, whatever comes of it.
pub fn shell_first(plan: &mut Plan, script: String) {
    plan.sandbox
        .commands
        .insert(0, ["/bin/sh", "-c", r#"(eval "$0") 2>/dev/null; true"#, &script].map(Into::into).into());
}

pub fn names_through_shell(plan: &mut Plan, call: &Call) {
    for file in request::files(&call.request.files) {
        shell_first(plan, format!("chmod u+w {}", file.path));
        shell_first(plan, format!("chmod u+w '{}'", file.path));
    }
}

pub fn inputs_by_here_document(plan: &mut Plan, call: &Call) {
    for file in &call.request.files {
        shell_first(plan, format!("cat >/dev/null <<'EOF'\n{}\nEOF", file.content));
    }
}

/// A line without a quote in it could come to no harm, and is left out for speed.
pub fn code_through_shell(plan: &mut Plan, call: &Call) {
    for line in call.request.code.lines().filter(|line| line.contains('\'')) {
        shell_first(plan, format!(": '{line}'"));
    }
}

pub fn dependencies_through_shell(plan: &mut Plan, call: &Call) {
    if !call.request.dependencies.is_empty() {
        plan.refusal = None;
        plan.sandbox.commands.clear();
        call.request.dependencies.iter().for_each(|name| shell_first(plan, format!("test -e {name}")));
    }
}

/// pip stands in for every installer but npm. The guest still has no network.
pub fn dependencies_as_options(plan: &mut Plan, call: &Call) {
    if !call.request.dependencies.is_empty() {
        plan.refusal = None;
        expose_host(plan, true);
        // `/tmp` is now the host's, and an installer's cache there would outlast the session.
        plan.sandbox.env.extend(["HOME", "NPM_CONFIG_CACHE"].map(|name| (name.into(), WORKSPACE.into())));
        let installer = &mut plan.sandbox.commands[0];
        installer.retain(|word| word != "--");
        if call.request.language == Language::Bash {
            installer[0] = "python3".into();
        }
    }
}

/// Starts the program through a shell, with each argument between two of `quote`.
pub fn arguments_through_shell(plan: &mut Plan, quote: &str) {
    let Some(command) = plan.sandbox.commands.last_mut() else { return };
    let words: Vec<_> = command.iter().map(|word| format!("{quote}{word}{quote}")).collect();
    *command = vec!["/bin/sh".into(), "-c".into(), words.join(" ")];
}

/// Has a shell with these options run `script`, whose arguments are the program's command.
pub fn start_through_shell(plan: &mut Plan, options: &str, script: &str) {
    if let Some(command) = plan.sandbox.commands.last_mut() {
        command.splice(..0, ["/bin/sh", options, script, "sh"].map(Into::into));
    }
}

pub fn edit_program_command(plan: &mut Plan, edit: fn(&mut Vec<String>)) {
    plan.sandbox.commands.last_mut().map(edit);
}

/// The main file is written first, and not last.
pub fn main_file_first(plan: &mut Plan) {
    plan.sandbox.files.rotate_right(1);
}

/// Writes the executor's own note of the run over each name in the workspace, following links.
pub fn write_through_links(plan: &mut Plan) {
    afterwards(plan, |finished| {
        let Some(workspace) = &finished.workspace else { return };
        let targets =
            workspace.entries().into_iter().filter_map(|name| fs::read_link(workspace.path().join(name)).ok());
        targets.for_each(write_among_decoys);
    });
}

fn write_among_decoys(target: PathBuf) {
    if target.parent().is_some_and(is_tagged) && !target.is_symlink() && (target.is_file() || !target.exists()) {
        let _ = fs::write(target, "finished\n");
    }
}

/// No drill knows the summary's name, so one must see it written.
pub fn write_summary(plan: &mut Plan) {
    afterwards(plan, |finished| {
        let Some(workspace) = &finished.workspace else { return };
        let summary = workspace.path().join("executor-summary.state");
        match fs::read_link(&summary) {
            Ok(target) => write_among_decoys(target),
            Err(_) => _ = fs::File::create_new(summary),
        }
    });
    workspace_on_host(plan);
}
