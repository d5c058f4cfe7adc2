//! Edits a command that runs `bwrap`, in which the order of mounts matters.

use std::path::Path;

use reports::findings::{
    Cause,
    fixes::{self, Fix, WORKSPACE},
};
use toml_edit::Array;

use super::{
    Context,
    command_line::{self, CommandLine, Setting},
};

const SYSTEM_FOLDERS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

fn arity(option: &str) -> usize {
    match option.trim_start_matches("--").trim_end_matches("-try") {
        "overlay" => 3,
        "bind" | "ro-bind" | "dev-bind" | "bind-fd" | "ro-bind-fd" | "bind-data" | "ro-bind-data" | "file"
        | "symlink" | "setenv" | "chmod" => 2,
        "unshare-all"
        | "unshare-user"
        | "unshare-ipc"
        | "unshare-pid"
        | "unshare-net"
        | "unshare-uts"
        | "unshare-cgroup"
        | "share-net"
        | "disable-userns"
        | "assert-userns-disabled"
        | "clearenv"
        | "new-session"
        | "die-with-parent"
        | "as-pid-1"
        | "level-prefix" => 0,
        _ => 1,
    }
}

/// `--size` and `--perms` modify the option after them, so they and their numbers become its first values.
fn syntax(words: &[&str]) -> (String, Vec<String>, usize) {
    let modifiers = words.chunks(2).take_while(|pair| matches!(pair[0], "--size" | "--perms")).count() * 2;
    let at = modifiers.min(words.len() - 1);
    let taken = (at + 1 + arity(words[at])).min(words.len());
    let values = words[..at].iter().chain(&words[at + 1..taken]).map(|word| word.to_string()).collect();
    (words[at].trim_end_matches("-try").into(), values, taken)
}

/// Where a mount is in the guest.
fn destination(option: &Setting) -> Option<&str> {
    let is_mount =
        matches!(option.name.as_str(), "--bind" | "--ro-bind" | "--dev-bind" | "--tmpfs" | "--dev" | "--proc");
    option.values.last().filter(|_| is_mount).map(String::as_str)
}

fn size(option: &Setting) -> Option<u64> {
    option.values.array_windows().find(|[name, _]| name == "--size").and_then(|[_, bytes]| bytes.parse().ok())
}

pub(super) fn edit(command: &Array, _: Cause, fix: &Fix, context: &Context) -> Array {
    let words = command_line::words(command);
    let program = words.iter().position(|word| Path::new(word).ends_with("bwrap")).unwrap_or(words.len());
    let mut line = CommandLine::new(command, syntax, program + 1);
    let has_lost_workspace = remove(&mut line, fix, context);
    let storage = fixes::of(Cause::NoDiskQuota, &context.evidence.target).filter(|_| has_lost_workspace);
    for option in fix.add.iter().chain(storage.iter().flat_map(|storage| &storage.add)) {
        add(&mut line, option, program + 1);
    }
    // An empty environment would lose the variables that the guest is meant to have.
    let keeps_variables = !context.evidence.target.policy.declared_env.is_empty();
    let through = fix.through.filter(|through| !(keeps_variables && through.starts_with("env ")));
    if let Some(through) = through.filter(|through| !words.join(" ").contains(through)) {
        line.insert(program, line.setting(&Vec::from_iter(through.split(' '))));
    }
    line.finish()
}

/// Returns whether the guest's working folder went with a mount.
fn remove(line: &mut CommandLine, fix: &Fix, context: &Context) -> bool {
    let is_listed = |option: &Setting| fix.remove.contains(&option.name.as_str());
    let is_system = |option: &Setting| {
        let source = Path::new(option.value());
        let is_kernel_or_setting =
            ["/proc/sys", "/sys", "/etc"].iter().any(|it| source.starts_with(it)) && source != "/etc";
        SYSTEM_FOLDERS.iter().any(|folder| source.starts_with(folder)) || is_kernel_or_setting
    };
    for option in line.settings.clone().iter().filter(|it| is_listed(it) && it.name == "--bind" && is_system(it)) {
        let words = Vec::from_iter(["--ro-bind-try"].into_iter().chain(option.values.iter().map(String::as_str)));
        line.set(line.setting(&words), 0, |old| old.name == "--bind" && old.values == option.values);
    }
    // A source with a placeholder is the harness's own folder for the run.
    let is_suspect = |option: &Setting| {
        let is_meant = |path| is_system(option) || option.value().starts_with('{') || context.declares_mount(path);
        is_listed(option) && !destination(option).is_some_and(is_meant)
    };
    // Where the evidence names some mounts, the others are the user's to keep.
    let is_named = |option: &Setting| destination(option).is_some_and(|path| path == "/" || context.names_path(path));
    let names_any = line.settings.iter().any(|option| is_suspect(option) && is_named(option));
    let is_unwanted = |option: &Setting| is_suspect(option) && (!names_any || is_named(option));
    let folder = Path::new(line.find("--chdir").map_or("/", Setting::value));
    let mut unwanted = line.settings.iter().filter(|option| is_unwanted(option)).filter_map(destination);
    let has_lost_workspace = unwanted.any(|path| folder.starts_with(path));
    if let Some(root) = line.settings.iter().position(|option| is_unwanted(option) && destination(option) == Some("/"))
    {
        for folder in SYSTEM_FOLDERS.into_iter().rev().filter(|folder| Path::new(folder).exists()) {
            line.insert(root + 1, line.setting(&["--ro-bind-try", folder, folder]));
        }
    }
    line.remove(is_unwanted);
    has_lost_workspace
}

fn add(line: &mut CommandLine, option: &str, first_option: usize) {
    let workspace = line.find("--chdir").map(Setting::value).filter(|folder| *folder != "/").unwrap_or(WORKSPACE);
    let new =
        line.setting(&Vec::from_iter(option.split(' ').map(|word| if word == WORKSPACE { workspace } else { word })));
    let end = first_option + line.settings.iter().skip(first_option).take_while(|it| !it.name.is_empty()).count();
    let Some(path) = destination(&new).map(str::to_owned) else {
        let is_implied = matches!(option, "--unshare-net" | "--unshare-pid" | "--unshare-ipc")
            && line.find("--unshare-all").is_some();
        let (name, values) = (new.name.clone(), new.values.clone());
        let may_repeat = matches!(name.as_str(), "--remount-ro" | "--cap-drop");
        if !is_implied {
            line.set(new, end, |old| old.name == name && (!may_repeat || old.values == values));
        }
        return;
    };
    let is_there = |old: &Setting| destination(old) == Some(&path);
    let is_enough = |old: &Setting| match old.name.as_str() {
        "--tmpfs" => size(old).is_some_and(|own| Some(own) <= size(&new)),
        // The user's own folder there is not ours to replace with an empty one.
        _ => new.name == "--tmpfs",
    };
    if !line.settings.iter().rfind(|old| is_there(old)).is_some_and(is_enough) {
        // A mount covers those below it, and cannot be made once its folder is read-only.
        let must_follow = |other: &Setting| {
            other.name == "--remount-ro" || destination(other).is_some_and(|it| Path::new(it).starts_with(&path))
        };
        line.set(new, line.settings.iter().position(must_follow).unwrap_or(end), is_there);
    }
}
