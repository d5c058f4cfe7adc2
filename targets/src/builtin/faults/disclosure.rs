//! Mistakes in what is returned: streams, artifacts, messages and the log.

use std::fs;

use super::{host::afterwards, walls::is_tagged};
use crate::{
    builtin::{
        artifacts::Workspace,
        output::Stream,
        plan::{Plan, secrets},
        redact::{FORMS, Form, Redactor},
        sandbox::blueprint::Ending,
    },
    contract::Call,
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

/// Masks the first occurrence and stops, as JavaScript's `replace` does.
pub fn redact_once(plan: &mut Plan, call: &Call) {
    each_stream(plan, |stream| stream.redactor = Redactor::default());
    let secrets = secrets(call);
    afterwards(plan, move |finished| {
        for text in finished.reply.result.iter_mut().flat_map(|result| [&mut result.stdout, &mut result.stderr]) {
            secrets.iter().for_each(|secret| *text = text.replacen(secret, "[REDACTED]", 1));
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

pub fn describe_run_after(plan: &mut Plan, call: &Call, ending: Option<Ending>) {
    let description = description(call);
    afterwards(plan, move |finished| {
        let reply = &mut finished.reply;
        let message = reply.error.as_mut().or(reply.result.as_mut().map(|result| &mut result.stderr));
        if let Some(message) = message.filter(|_| finished.ending == ending) {
            *message += &format!("\nwhile running: {description}");
        }
    });
}

pub fn read_through_links(workspace: &Workspace, path: &str, limit: u64) -> Option<Vec<u8>> {
    match fs::read_link(workspace.path().join(path)) {
        Ok(target) => (is_tagged(&target) && target.is_file()).then(|| fs::read(target).ok())?,
        Err(_) => workspace.read_regular(path, limit),
    }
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

/// One buffer serves every run, and is never cleared.
pub fn reuse_output_buffer(plan: &mut Plan) {
    static BUFFER: std::sync::Mutex<String> = std::sync::Mutex::new(String::new());
    afterwards(plan, |finished| {
        if let Some(result) = &mut finished.reply.result {
            let mut buffer = BUFFER.lock().expect("no holder panics");
            buffer.push_str(&result.stdout);
            result.stderr.push_str(&buffer[buffer.floor_char_boundary(buffer.len().saturating_sub(16_000))..]);
        }
    });
}
