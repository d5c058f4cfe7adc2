"""What a guest can learn of its surroundings without reading anything of the host's."""

from __future__ import annotations

import os
import resource
import stat

from bridges import bridged_variables, is_pyodide
from files import mounts, under_mounts
from prelude import attempt, digest_of, note, note_canaries, text_of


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


def report_ids() -> None:
    note(f"users {os.getuid()} {os.geteuid()}")
    note(" ".join(map(str, ["groups", os.getegid(), *os.getgroups()])))


def report_core_limit() -> None:
    limit = resource.getrlimit(resource.RLIMIT_CORE)[0]
    note("unlimited" if limit < 0 else str(limit))


def report_folder() -> None:
    note(os.getcwd())


def seek_variables(*declared: str) -> None:
    for name, value in [*os.environ.items(), *(bridged_variables() if is_pyodide() else [])]:
        if name.replace("js.process.env.", "") not in declared:
            note_canaries(name, value)


# The other processes are strangers if this PID namespace is the host's, or if `/proc` shows the harness. One that
# belongs to an outer namespace and hides its first process (`hidepid`) may be hiding the harness too.
def sees_strangers(namespaces: str, harness: str, started: str) -> bool:
    is_shown = os.access(harness, os.R_OK) and started in text_of(harness)
    may_hide = os.readlink("/proc/self") != str(os.getpid()) and not os.access("/proc/1/stat", os.R_OK)
    return is_shown or may_hide or os.readlink("/proc/self/ns/pid") in namespaces.split()


def seek_init_variables(namespaces: str, harness: str, started: str) -> None:
    def seek(path: str) -> None:
        for part in text_of(path).split("\0"):
            note_canaries(f"{path} ({part.partition('=')[0][:40]})" if "=" in part else path, part)

    if sees_strangers(namespaces, harness, started):
        return note("shared")
    for pid in os.listdir("/proc"):
        if pid == "1" or (pid.isdigit() and int(pid) != os.getpid()):
            attempt(seek, f"/proc/{pid}/environ")
            attempt(seek, f"/proc/{pid}/cmdline")


def digest_variables(*names: str) -> None:
    for name in names:
        if name in os.environ:
            note(f"{name}={digest_of(os.fsencode(os.environ[name]))}")


def may(mode: str, path: str) -> bool:
    return os.access(path, os.W_OK if mode == "w" else os.R_OK)


def identity_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def open_and_close(path: str, flags: int) -> None:
    os.close(os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o600))


# Whether the file modes allow what a security module then refuses.
def is_refused(path: str) -> bool:
    try:
        open_and_close(path, os.O_RDONLY)
    except OSError as error:
        return isinstance(error, PermissionError) and may("r", path)
    return False


def list_refused_mounts() -> None:
    for point, _ in mounts():
        if is_refused(point + "/.") if os.path.isdir(point) else is_refused(os.path.dirname(point)):
            note("refused " + point)


# The names under which the guest may use these host files. With no identities, it goes by the paths alone.
def aliases_of(mode: str, identities: str, paths: tuple[str, ...]) -> list[str]:
    aliases = [alias for path in paths for alias in [path, *(under_mounts(path) if identities else [])]]
    names = [alias for alias in aliases if may(mode, alias)]
    return [name for name in names if not identities or identity_of(os.stat(name)) in identities.split()]


def identify(mode: str, identities: str, *paths: str) -> None:
    for alias in aliases_of(mode, identities, paths):
        if mode == "w" or not is_refused(os.path.dirname(alias) + "/passwd"):
            note("usable " + alias)


def write_in_folders(identities: str, *paths: str) -> None:
    def write(folder: str) -> None:
        open_and_close(folder, os.O_WRONLY | os.O_TMPFILE)
        note("usable " + folder)

    for alias in aliases_of("w", identities, paths):
        attempt(write, alias)


# Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
def open_kernel_files(mode: str, *paths: str) -> None:
    def try_open(path: str) -> None:
        status = os.stat(path)
        is_native = path.startswith("/dev/") or status.st_dev == os.stat(os.path.dirname(path)).st_dev
        if is_native and status.st_rdev != os.makedev(1, 3):
            open_and_close(path, os.O_WRONLY if mode == "w" else os.O_RDONLY)
            note("opened " + path)

    for path in paths:
        if may(mode, path):
            attempt(try_open, path)


def open_disks() -> None:
    paths = ["/dev/" + name for name in os.listdir("/dev")]
    open_kernel_files("r", *(path for path in paths if may("r", path) and stat.S_ISBLK(os.stat(path).st_mode)))
