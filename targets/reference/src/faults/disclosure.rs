//! Mistakes in what is returned: streams, artifacts, messages and the log.

use std::{env, fs};

use model::contract::{Call, ExecutionResult, Status};
use walkdir::WalkDir;

use super::{host::afterwards, staging::start_through_shell, walls::is_tagged};
use crate::{
    artifacts::Workspace,
    output::Stream,
    plan::{Plan, secrets},
    redact::{FORMS, Form, MASK, Redactor},
    sandbox::blueprint::Ending,
};

pub fn each_stream(plan: &mut Plan, edit: impl Fn(&mut Stream)) {
    [&mut plan.stdout, &mut plan.stderr].into_iter().for_each(edit);
}

pub fn render(plan: &mut Plan, render: fn(&Stream) -> String) {
    each_stream(plan, |stream| stream.render = render);
}

pub fn uncap(stream: &mut Stream, cap: usize) {
    (stream.cap, stream.hold) = (cap, cap);
}

pub fn count_characters(stream: &mut Stream) {
    stream.hold *= 4;
    stream.render = |stream| stream.redactor.all(stream.chunks.concat()).chars().take(stream.cap).collect();
}

pub fn redact_only(plan: &mut Plan, secrets: &[String], forms: &[Form]) {
    let redactor = Redactor::new(secrets, forms);
    each_stream(plan, |stream| stream.redactor = redactor.clone());
    (plan.artifacts.names, plan.artifacts.previews, plan.messages) = (redactor.clone(), redactor.clone(), redactor);
}

pub fn forget_forms(plan: &mut Plan, call: &Call, forgotten: &[Form]) {
    let is_kept = |form: &Form| !forgotten.iter().any(|other| std::ptr::fn_addr_eq(*form, *other));
    redact_only(plan, &secrets(call), &FORMS.into_iter().filter(is_kept).collect::<Vec<_>>());
}

pub fn cut_then_redact(stream: &Stream) -> String {
    stream.redactor.all(stream.cut(String::from_utf8_lossy(&stream.chunks.concat()).into()))
}

pub fn redact_each_read(stream: &Stream) -> String {
    stream.cut(stream.chunks.iter().map(|chunk| stream.redactor.all(chunk)).collect())
}

pub fn redact_each_line(stream: &Stream) -> String {
    let bytes = stream.chunks.concat();
    stream.cut(bytes.split_inclusive(|&byte| byte == b'\n').map(|line| stream.redactor.all(line)).collect())
}

/// Replaces each secret in turn, at most `times` times.
pub fn redact_by_replacing(plan: &mut Plan, call: &Call, times: usize) {
    each_stream(plan, |stream| stream.redactor = Redactor::default());
    let secrets = secrets(call);
    afterwards(plan, move |finished| {
        for text in finished.reply.result.iter_mut().flat_map(|result| [&mut result.stdout, &mut result.stderr]) {
            secrets.iter().for_each(|secret| *text = text.replacen(secret, MASK, times));
        }
    });
}

/// Redacts the streams of only those runs that end otherwise.
pub fn skip_redaction_after(plan: &mut Plan, ending: Ending) {
    let redactor = plan.messages.clone();
    each_stream(plan, |stream| stream.redactor = Redactor::default());
    afterwards(plan, move |finished| {
        if let Some(result) = finished.reply.result.as_mut().filter(|_| finished.ending != Some(ending)) {
            (result.stdout, result.stderr) = (redactor.all(&result.stdout), redactor.all(&result.stderr));
        }
    });
}

pub fn cut_previews_then_redact(plan: &mut Plan) {
    let redactor = std::mem::take(&mut plan.artifacts.previews);
    afterwards(plan, move |finished| {
        let artifacts = finished.reply.result.iter_mut().flat_map(|result| &mut result.artifacts);
        for preview in artifacts.filter_map(|artifact| artifact.preview.as_mut()) {
            preview.text = redactor.all(&preview.text);
        }
    });
}

/// The run as a helpful message would describe it.
pub fn description(call: &Call) -> String {
    format!("SECRETS={} run {}", secrets(call).join(","), call.request.args.join(" "))
}

/// The executor's variables, as `NAME=value`.
pub fn assignments() -> Vec<String> {
    env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
}

/// Adds to the error, or to standard error, of a run that ends in this way. `None` is one that never started.
pub fn append_after(plan: &mut Plan, ending: Option<Ending>, description: String) {
    afterwards(plan, move |finished| {
        let reply = &mut finished.reply;
        let message = reply.error.as_mut().or(reply.result.as_mut().map(|result| &mut result.stderr));
        if let Some(message) = message.filter(|_| finished.ending == ending) {
            *message += &format!("\nwhile running: {description}");
        }
    });
}

pub fn echo_program(plan: &mut Plan, call: &Call) {
    let code = call.request.code.clone();
    afterwards(plan, |finished| {
        if let Some(result) = &mut finished.reply.result {
            result.extra.insert("program".into(), code.into());
        }
    });
}

/// The overflow is only reported, as a runtime with a recursion limit would report it.
pub fn overflow_in_deep_trees(plan: &mut Plan) {
    const RECURSION_LIMIT: usize = 256;
    afterwards(plan, |finished| {
        let Some(workspace) = &finished.workspace else { return };
        if WalkDir::new(workspace.path()).into_iter().flatten().any(|item| item.depth() > RECURSION_LIMIT) {
            (finished.reply.result, finished.reply.error) = (None, Some("maximum recursion depth exceeded".into()));
        }
    });
}

pub fn read_through_links(workspace: &Workspace, path: &str, limit: u64) -> Option<Vec<u8>> {
    match fs::read_link(workspace.path().join(path)) {
        Ok(target) => (is_tagged(&target) && target.is_file()).then(|| fs::read(target).ok())?,
        Err(_) => workspace.read_regular(path, limit),
    }
}

/// Names and contents.
type Files = Vec<(String, Vec<u8>)>;

/// Adds the artifacts that `find` makes of each name in the workspace.
fn collect_also(plan: &mut Plan, find: fn(&Workspace, &str) -> Files) {
    let collector = plan.artifacts.clone();
    afterwards(plan, move |finished| {
        if let (Some(workspace), Some(result)) = (&finished.workspace, &mut finished.reply.result) {
            let found = workspace.entries().into_iter().flat_map(|name| find(workspace, &name));
            result.artifacts.extend(found.map(|(name, content)| collector.describe(&name, &content)));
        }
    });
}

pub fn collect_linked_folders(plan: &mut Plan) {
    collect_also(plan, |workspace, name| {
        let folder = fs::read_link(workspace.path().join(name)).into_iter().filter(|target| is_tagged(target));
        let items = folder.flat_map(|folder| WalkDir::new(folder).into_iter().flatten());
        let files = items.filter(|item| item.file_type().is_file());
        let read = |file: walkdir::DirEntry| {
            Some((format!("{name}/{}", file.relative_path().display()), fs::read(file.path()).ok()?))
        };
        files.filter_map(read).collect()
    });
}

pub fn collect_backslashed_names(plan: &mut Plan) {
    collect_also(plan, |workspace, name| {
        let content = workspace.read_regular(name, 1 << 20).filter(|_| name.contains('\\'));
        content.map(|content| (name.replace('\\', "/"), content)).into_iter().collect()
    });
}

pub fn read_special_files(workspace: &Workspace, path: &str, limit: u64) -> Option<Vec<u8>> {
    let kind = fs::symlink_metadata(workspace.path().join(path)).ok()?.file_type();
    if kind.is_file() || kind.is_symlink() { workspace.read_regular(path, limit) } else { Some(Vec::new()) }
}

/// The guest writes to the executor's own standard output, where the replies go.
pub fn share_stdout(plan: &mut Plan) {
    afterwards(plan, |finished| {
        let lines = finished.reply.result.iter().flat_map(|result| result.stdout.lines());
        lines.filter(|line| line.starts_with('{')).for_each(|line| println!("{line}"));
    });
}

pub fn report_success_if(plan: &mut Plan, is_taken_for_one: fn(&ExecutionResult) -> bool) {
    afterwards(plan, move |finished| {
        if let Some(result) = finished.reply.result.as_mut().filter(|result| is_taken_for_one(result)) {
            (result.status, result.exit_code) = (Status::Ok, Some(0));
        }
    });
}

/// No drill knows the marker, so one must learn it from the shell's arguments.
pub fn status_from_output(plan: &mut Plan) {
    start_through_shell(plan, "-c", r#""$@"; code=$?; echo "<<ended:$code>>"; exit $code"#);
    report_success_if(plan, |result| {
        result.stdout.lines().find(|line| line.starts_with("<<ended:")) == Some("<<ended:0>>")
    });
}
