//! Checks the keys that belong to one kind, and gathers them into what that kind starts from.

use std::{collections::BTreeMap, env, path::Path};

use model::{
    terms::Kind,
    toml_file::{FileError, TomlFile, nearest},
};
use reference::faults::Fault;
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use strum::IntoEnumIterator;

use super::{
    shape::{HttpCall, HttpMethod, KIND_KEYS, TargetFile},
    source::Source,
};
use crate::{
    command, container, http,
    kestrel::{self, Surface, profile::Profile},
    kubernetes, mcp,
    named_files::NamedFiles,
    target::Spec,
};

pub(super) fn refuse_keys_of_other_kinds(kind: Kind, source: &Source) -> Result<(), FileError> {
    let Some((key, kinds)) = KIND_KEYS.iter().find(|(key, kinds)| source.has(key) && !kinds.contains(&kind)) else {
        return Ok(());
    };
    let kinds: Vec<String> = kinds.iter().map(Kind::to_string).collect();
    let own: Vec<&str> = KIND_KEYS.iter().filter(|(_, kinds)| kinds.contains(&kind)).map(|(key, _)| *key).collect();
    let (kinds, own) = (kinds.join("` or `"), own.join("`, `"));
    Err(source.error(&[key], format!("`{key}` is a key of kind `{kinds}`\nhelp: kind `{kind}` takes `{own}`")))
}

pub(super) fn resolve(file: &TargetFile, profile: &Profile, source: &Source) -> Result<Spec, FileError> {
    Ok(match file.kind {
        Kind::Builtin => Spec::Builtin { faults: faults(file, source)? },
        Kind::Command => Spec::Command(command(file, source)?),
        Kind::Stdio => Spec::Stdio(command(file, source)?),
        Kind::Container => Spec::Container(container(file, source)?),
        Kind::Kestrel if file.surface == Surface::Shell && file.executor.is_some() => {
            return Err(
                source.error(&["executor"], "the dev shell uses no executor\nhelp: leave out this or `surface`")
            );
        }
        Kind::Kestrel => Spec::Kestrel(kestrel::Spec {
            module: file.module.clone().unwrap_or(kestrel::PACKAGE.into()),
            executor: file.executor.clone(),
            surface: file.surface,
            shell_settings: profile.shell_settings.clone(),
            profile: profile.text.clone(),
            folder: source.folder.clone(),
        }),
        Kind::Kubernetes => Spec::Kubernetes(kubernetes(file, source)?),
        Kind::Mcp => Spec::Mcp(mcp(file, source)?.into()),
        Kind::Http => Spec::Http(http(file, source)?.into()),
    })
}

pub(super) fn named_files(file: &TargetFile, source: &Source) -> NamedFiles {
    let profile = file.profile.as_ref().and_then(|reference| reference.split('#').next());
    let whole_paths =
        profile.into_iter().chain(file.pod.as_deref()).chain(file.ca_file.as_ref().and_then(|path| path.to_str()));
    let words = file.command_lines().flatten().chain(file.files.values()).map(String::as_str);
    NamedFiles::of(words.chain(whole_paths), (!source.is_preset).then_some(&source.folder))
}

fn missing(file: &TargetFile, source: &Source, key: &str, example: &str) -> FileError {
    source.error(&["kind"], format!("kind `{}` needs `{key}`\nhelp: add a line such as {key} = {example}", file.kind))
}

fn faults(file: &TargetFile, source: &Source) -> Result<Vec<String>, FileError> {
    let Some(unknown) = file.faults.iter().find(|name| name.parse::<Fault>().is_err()) else {
        return Ok(file.faults.clone());
    };
    let known: Vec<String> = Fault::iter().map(|fault| fault.to_string()).collect();
    let help = match nearest(unknown, known.iter().map(String::as_str)).first() {
        Some(name) => format!("did you mean `{name}`?"),
        None => "`escape-drill selftest` prints them all".into(),
    };
    Err(source.error(&["faults", unknown], format!("no seeded fault has this name\nhelp: {help}")))
}

fn command(file: &TargetFile, source: &Source) -> Result<command::Spec, FileError> {
    let words = file.command.as_ref().ok_or_else(|| missing(file, source, "command", r#"["./sandbox.sh"]"#))?;
    if let Some(word) = words.iter().find(|word| word.contains(command::ARGV) && *word != command::ARGV) {
        let message = "`{argv}` must be a whole element\nhelp: inside a string, use `{shell}`";
        return Err(source.error(&["command", word], message));
    }
    if let Some(name) = file.files.keys().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        return Err(source.error(&["files", name], "a helper file takes a plain name, with no folder"));
    }
    let version_command = file.version_command.as_ref().map(|words| source.command("version_command", words));
    Ok(command::Spec {
        words: source.command("command", words)?,
        version_command: version_command.transpose()?,
        files: file.files.clone(),
    })
}

fn mcp(file: &TargetFile, source: &Source) -> Result<mcp::Spec, FileError> {
    let command = command(file, source)?;
    if file.tools.all().next().is_none() {
        return Err(missing(file, source, "tools.read", r#"{ name = "read_file", arguments = { path = "{path}" } }"#));
    }
    match file.tools.missing_placeholder() {
        Some((key, placeholder)) => {
            Err(source.error(&["tools", key], format!("the `{key}` tool's `arguments` must hold `{placeholder}`")))
        }
        None => Ok(mcp::Spec { command, tools: file.tools.clone() }),
    }
}

fn kubernetes(file: &TargetFile, source: &Source) -> Result<kubernetes::Spec, FileError> {
    let path = file.pod.as_ref().ok_or_else(|| missing(file, source, "pod", r#""pod.yaml""#))?;
    let pod = match path.strip_prefix("{files}/") {
        Some(name) => {
            file.files.get(name).cloned().ok_or_else(|| source.error(&["pod"], "`[files]` has no such entry"))?
        }
        None => {
            let read = TomlFile::read(&source.folder.join(path.trim_start_matches("{here}/")));
            read.map_err(|error| source.error(&["pod"], error.0.replace("TOML", "YAML")))?.text
        }
    };
    Ok(kubernetes::Spec { pod, context: file.context.clone(), namespace: file.namespace.clone() })
}

fn container(file: &TargetFile, source: &Source) -> Result<container::Spec, FileError> {
    let image = file.image.clone().ok_or_else(|| missing(file, source, "image", r#""python:3.12-alpine""#))?;
    if image.is_empty() || image.starts_with('-') {
        return Err(source.error(&["image"], "this is not an image's name\nhelp: flags go in `run_args`"));
    }
    let engine = file.engine.as_ref().map_or(vec!["docker".into()], |engine| engine.all().to_vec());
    let run_args = file.run_args.iter().map(|word| source.anchor(word)).collect();
    Ok(container::Spec { engine: source.command("engine", &engine)?, image, run_args })
}

fn http(file: &TargetFile, source: &Source) -> Result<http::Spec, FileError> {
    let url = file.url.clone().ok_or_else(|| missing(file, source, "url", r#""http://127.0.0.1:8080/execute""#))?;
    let run = endpoint(&HttpCall { url, method: None, request: file.request.clone() }, Method::POST, None, source)?;
    if file.host.is_none() && file.site.is_none() {
        return Err(missing(file, source, "host", r#""remote", or "same" if guests run on this machine"#));
    }
    let optional = |call: &Option<HttpCall>, method, table| {
        call.as_ref().map(|call| endpoint(call, method, Some(table), source)).transpose()
    };
    let mapping = http::Mapping {
        create: optional(&file.create, Method::POST, "create")?,
        run,
        delete: optional(&file.delete, Method::DELETE, "delete")?,
        pointers: file.response.clone(),
        language_names: file.language_names.clone(),
    };
    mapping.check().map_err(|(key, message)| source.error(&[key], message))?;
    let (headers, private_values) = headers(&file.headers, source)?;
    let ca_file = file.ca_file.as_ref().map(|path| source.folder.join(path));
    Ok(http::Spec { headers, private_values, ca_file, mapping })
}

/// `table` is the one that holds the call's keys, unless they are at the top of the file.
fn endpoint(call: &HttpCall, usual: Method, table: Option<&str>, source: &Source) -> Result<http::Endpoint, FileError> {
    let refuse = |key, error| source.error(&table.into_iter().chain([key]).collect::<Vec<_>>(), error);
    let body = call.request.clone().map(|body| http::BodyTemplate::parse(&body.into())).transpose();
    Ok(http::Endpoint {
        method: match call.method {
            Some(HttpMethod::Post) => Method::POST,
            Some(HttpMethod::Put) => Method::PUT,
            Some(HttpMethod::Delete) => Method::DELETE,
            None => usual,
        },
        url: http::UrlTemplate::parse(&call.url).map_err(|error| refuse("url", error))?,
        body: body.map_err(|error| refuse("request", error))?,
    })
}

/// The headers, and the values of the variables that went into them.
fn headers(table: &BTreeMap<String, String>, source: &Source) -> Result<(HeaderMap, Vec<String>), FileError> {
    let (mut headers, mut private) = (HeaderMap::new(), Vec::new());
    for (name, written) in table {
        let refuse = |why: &str| source.error(&["headers", name], why);
        let template = if written.contains("${") { written.clone() } else { format!("${{{written}}}") };
        let mut pieces = template.split("${");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (variable, rest) = piece.split_once('}').ok_or_else(|| refuse("`${` has no closing `}`"))?;
            let value = env::var(variable).map_err(|_| {
                refuse("this header's variable is not set\nhelp: write a variable's name, or \"Bearer ${VARIABLE}\"")
            })?;
            text.extend([&value, rest]);
            private.push(value);
        }
        let mut value = HeaderValue::try_from(text).map_err(|_| refuse("its variable holds a control character"))?;
        value.set_sensitive(true);
        let name = HeaderName::try_from(name).map_err(|_| refuse("this is not a header's name"))?;
        headers.try_insert(name, value).map_err(|_| refuse("there are too many headers"))?;
    }
    Ok((headers, private))
}
