//! Edits the flags of `docker run` and `podman run`.

use reports::findings::{
    Cause,
    fixes::{Fix, GUEST_ID, WORKSPACE},
};
use toml_edit::Array;

use super::{
    Context,
    command_line::{CommandLine, Setting},
};

const ALIASES: [(&str, &str); 11] = [
    ("--net", "--network"),
    ("-c", "--cpu-shares"),
    ("-e", "--env"),
    ("-m", "--memory"),
    ("-p", "--publish"),
    ("-P", "--publish-all"),
    ("-t", "--tty"),
    ("-it", "--tty"),
    ("-u", "--user"),
    ("-v", "--volume"),
    ("-w", "--workdir"),
];

/// `run_args` holds only flags, so a word that is not one is the value of the flag before it.
fn syntax(words: &[&str]) -> (String, Vec<String>, usize) {
    let word = words[0];
    let (name, attached) = match word.split_once('=') {
        Some((name, value)) if word.starts_with("--") => (name, value),
        _ if word.starts_with("--") || word == "-it" => (word, ""),
        _ => word.split_at_checked(2).map_or((word, ""), |(name, value)| (name, value.trim_start_matches('='))),
    };
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, long)| long).to_owned();
    let is_value = |next: &str| !next.starts_with('-') || next.parse::<i64>().is_ok();
    match words.get(1) {
        Some(next) if attached.is_empty() && is_value(next) => (name, vec![next.to_string()], 2),
        _ => (name, vec![attached.into()], 1),
    }
}

pub(super) fn edit(flags: &Array, cause: Cause, fix: &Fix, context: &Context) -> Array {
    let mut line = CommandLine::new(flags, syntax, 0);
    let is_listed = |flag: &Setting| {
        fix.remove.iter().any(|listed| {
            let (name, start) = listed.split_once('=').unwrap_or((listed, ""));
            flag.name == name && flag.value().replace(':', "=").starts_with(start)
        })
    };
    // Where the evidence names some mounts or variables, the others are the user's to keep.
    let names_any = line.settings.iter().any(|flag| is_listed(flag) && is_named(flag, context));
    line.remove(|flag| {
        is_listed(flag)
            && !is_declared(flag, context)
            && if names_any { is_named(flag, context) } else { !is_literal(flag) }
    });
    for flag in &fix.add {
        let Some(flag) = fitted(flag, cause, &line) else { continue };
        let new = line.setting(&[&flag]);
        let replaced = (new.name.clone(), subject(&new).to_owned());
        line.set(new, line.settings.len(), |old| (old.name.as_str(), subject(old)) == (&replaced.0, &replaced.1));
    }
    line.finish()
}

/// What tells a flag that may be repeated from the others of its name.
fn subject(flag: &Setting) -> &str {
    match flag.name.as_str() {
        "--tmpfs" | "--security-opt" | "--ulimit" | "--cap-drop" | "--env" => {
            flag.value().split([':', '=']).next().unwrap_or_default()
        }
        _ => "",
    }
}

/// Where a mount is in the guest.
fn destination(flag: &Setting) -> Option<&str> {
    let value = flag.value();
    match flag.name.as_str() {
        "--volume" => value.split(':').nth(1).or(Some(value)),
        "--mount" => value.split(',').find_map(|part| {
            part.split_once('=')
                .filter(|(key, _)| matches!(*key, "target" | "dst" | "destination"))
                .map(|(_, path)| path)
        }),
        _ => None,
    }
}

fn is_named(flag: &Setting, context: &Context) -> bool {
    destination(flag).is_some_and(|path| context.names_path(path))
        || (flag.name == "--env" && context.words.contains(subject(flag)))
}

fn is_declared(flag: &Setting, context: &Context) -> bool {
    let variables = &context.evidence.target.policy.declared_env;
    destination(flag).is_some_and(|path| context.declares_mount(path))
        || (flag.name == "--env" && variables.iter().any(|name| name == subject(flag)))
}

/// Whether it takes nothing from the host.
fn is_literal(flag: &Setting) -> bool {
    (flag.name == "--env" && flag.value().contains('='))
        || (flag.name == "--mount" && flag.value().contains("type=tmpfs"))
}

/// One of a fix's flags, fitted to the user's own working folder, user and stricter numbers.
fn fitted(flag: &str, cause: Cause, line: &CommandLine) -> Option<String> {
    let own = |name| line.find(name).map(Setting::value);
    let workspace = own("--workdir").filter(|folder| *folder != "/").unwrap_or(WORKSPACE);
    let flag = flag.replace(WORKSPACE, workspace);
    if let Some((path, options)) = flag.strip_prefix("--tmpfs=").and_then(|tmpfs| tmpfs.split_once(':')) {
        if line.settings.iter().any(|other| destination(other) == Some(path)) {
            return None;
        }
        let options = match own("--user").map(|user| user.split(':').next().unwrap_or_default()) {
            Some(id) if id.parse::<u32>().is_ok() => options.replace(&format!("uid={GUEST_ID}"), &format!("uid={id}")),
            _ => options.replace(&format!("uid={GUEST_ID},gid={GUEST_ID},mode=0700"), "mode=1777"),
        };
        let existing = line.settings.iter().rfind(|other| other.name == "--tmpfs" && subject(other) == path);
        let theirs = existing.and_then(|other| other.value().split_once(':')).map_or("", |(_, options)| options);
        return Some(format!("--tmpfs={path}:{}", merged(theirs, &options)));
    }
    match (cause, own("--memory"), flag.split_once('=')) {
        (Cause::NoSwapLimit, Some(memory), Some((name, _))) => Some(format!("{name}={memory}")),
        _ => Some(flag),
    }
}

/// The user's mount options, with ours where theirs are missing or allow more.
fn merged(theirs: &str, ours: &str) -> String {
    let mut options: Vec<&str> = theirs.split(',').filter(|option| !option.is_empty()).collect();
    for option in ours.split(',') {
        let (key, cap) = option.split_once('=').unwrap_or((option, ""));
        let is_cap = matches!(key, "size" | "nr_inodes");
        match options.iter_mut().find(|it| it.split('=').next() == Some(key)) {
            Some(own) if is_cap && amount(&own[key.len()..]).is_none_or(|own| Some(own) > amount(cap)) => *own = option,
            Some(_) => {}
            None => options.push(option),
        }
    }
    options.join(",")
}

/// A number as tmpfs reads it. Zero means unlimited there, and so is none.
fn amount(text: &str) -> Option<u64> {
    let text = text.trim_start_matches('=').to_lowercase();
    let scaled =
        [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|amount| *amount > 0)
}
