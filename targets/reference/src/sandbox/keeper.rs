//! The process that stays on the host for one run, so that its cgroups go even if the executor is killed.

use std::{
    io::{self, BufRead, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
};

use nix::{sched::CloneFlags, sys::wait::waitpid, unistd::setsid};

use super::{
    Doing,
    blueprint::{Blueprint, Namespace, Report, line},
    cgroups::Cgroups,
    init, sys,
};

const REMEDY: &str = "The built-in target needs Linux 5.14 and user namespaces. Where they are forbidden, allow them \
    with `sysctl -w kernel.unprivileged_userns_clone=1` (Debian) or `user.max_user_namespaces=15000`. \
    A container needs `--privileged`";

/// Reads a blueprint from standard input, which is the control socket, and sees its sandbox through.
pub fn keep() -> io::Result<()> {
    let mut text = String::new();
    io::stdin().lock().read_line(&mut text)?;
    let blueprint: Blueprint = serde_json::from_str(&text)?;
    if blueprint.closes_descriptors {
        sys::close_inherited_descriptors()?;
    }
    let mut control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    run(&blueprint, &control).or_else(|error| control.write_all(&line(&unavailable(&error))))
}

pub fn unavailable(error: &io::Error) -> Report {
    use io::ErrorKind::{PermissionDenied, StorageFull, Unsupported};
    Report::Unavailable(match error.kind() {
        PermissionDenied | StorageFull | Unsupported => format!("{error}. {REMEDY}"),
        _ => error.to_string(),
    })
}

fn run(blueprint: &Blueprint, control: &UnixStream) -> io::Result<()> {
    if blueprint.own_session {
        setsid()?;
    }
    if blueprint.own_keyring {
        sys::join_new_keyring().doing("making a keyring")?;
    }
    blueprint.privileges.prepare()?;
    let cgroups = Cgroups::create(&blueprint.name, &blueprint.limits)?;
    // Init makes its cgroup namespace later, once it is inside the cgroups.
    let flags: CloneFlags = blueprint.namespaces.iter().map(|namespace| namespace.flag()).collect();
    let (mut mapped, mut tell_mapped) = io::pipe()?;
    let Some(init) = sys::fork_into(flags - Namespace::Cgroup.flag()).doing("making namespaces")? else {
        drop(tell_mapped);
        if mapped.read_exact(&mut [0]).is_ok() {
            init::live(blueprint, &cgroups, control);
        }
        sys::exit_at_once()
    };
    let mapping = if blueprint.has(Namespace::User) { blueprint.privileges.map_ids(init) } else { Ok(()) };
    let outcome = mapping.and_then(|()| tell_mapped.write_all(&[0]));
    drop(tell_mapped);
    init::let_go_of_output()?;
    waitpid(init, None)?;
    outcome
}
