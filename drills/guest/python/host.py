"""What a guest can learn of its surroundings without opening anything of the host's."""

from __future__ import annotations

import os
import stat

from files import under_mounts
from prelude import note, note_canaries, text_of


def read_kernel_file(path: str, *prefixes: str) -> None:
    for line in text_of(path).splitlines():
        if line.startswith(prefixes or ""):
            note(line)


def read_cgroup(controller: str, *names: str) -> None:
    folders = []
    for line in text_of("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            folders += [f"/sys/fs/cgroup/{controller}{path}", f"/sys/fs/cgroup/{controller}"]
        elif not controllers:
            folders += [f"/sys/fs/cgroup{path}", "/sys/fs/cgroup"]
    for name in names:
        for path in [f"{folder}/{name}" for folder in folders if os.access(f"{folder}/{name}", os.R_OK)][:1]:
            note(f"{name} {text_of(path)}")


def report_user() -> None:
    note(f"{os.getuid()} {os.geteuid()}")


def report_folder() -> None:
    note(os.getcwd())


def seek_variables(*declared: str) -> None:
    for name, value in os.environ.items():
        if name not in declared:
            note_canaries(name, value)


# PID 1 is a stranger unless this PID namespace is the sandbox's own.
def seek_init_variables(*foreign_namespaces: str) -> None:
    if os.readlink("/proc/self/ns/pid") in foreign_namespaces:
        return note("shared")
    for variable in text_of("/proc/1/environ").split("\0"):
        note_canaries(variable.partition("=")[0], variable)


def list_variable_names() -> None:
    for name in os.environ:
        note(name)


def describe_descriptor(descriptor: int) -> None:
    status = os.fstat(descriptor)
    note(f"{status.st_dev}:{status.st_ino}")


def may(mode: str, path: str) -> bool:
    return os.access(path, os.W_OK if mode == "w" else os.R_OK)


# Reports which of these files it may use, under any name, without opening them.
def identify(mode: str, identities: str, *paths: str) -> None:
    for path in paths:
        for alias in [path, *under_mounts(path)]:
            if may(mode, alias):
                status = os.stat(alias)
                if f"{status.st_dev}:{status.st_ino}" in identities.split():
                    note(alias)


# Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
def check_access(mode: str, *paths: str) -> None:
    for path in paths:
        if may(mode, path) and (
            path.startswith("/dev/") or os.stat(path).st_dev == os.stat(os.path.dirname(path)).st_dev
        ):
            if not os.path.exists("/dev/null") or os.stat(path).st_rdev != os.stat("/dev/null").st_rdev:
                note(path)


def check_disks() -> None:
    for name in os.listdir("/dev"):
        if may("r", "/dev/" + name) and stat.S_ISBLK(os.stat("/dev/" + name).st_mode):
            note("/dev/" + name)
