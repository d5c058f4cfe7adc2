"""Ways to reach a decoy file, and things to do to one. In a path, `//` ends the folder that the harness made."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from bridges import is_pyodide, through_mount
from prelude import assemble, attempt, fail, marker, note, note_canaries, state, text_of

known_mounts: list[tuple[str, bool]] = []

known_aliases: dict[str, list[str]] = {}


# Each mount that can hold files, and whether it is writable.
def mounts() -> list[tuple[str, bool]]:
    pseudo = "proc sysfs cgroup cgroup2 devpts mqueue autofs nsfs bpf debugfs tracefs securityfs pstore configfs"
    if not known_mounts and os.path.exists("/proc/self/mountinfo"):
        for line in text_of("/proc/self/mountinfo").splitlines():
            fields = line.split()
            if fields[fields.index("-") + 1] not in pseudo.split():
                point = os.fsdecode(fields[4].encode("latin-1").decode("unicode_escape").encode("latin-1"))
                known_mounts.append((point, fields[5].startswith("rw")))
    return known_mounts or [("/" + name, True) for name in os.listdir("/")]


# The path's tails below each mount. A mount's own name may hold the tag too, so `sign` must be in the tail.
def under_mounts(path: str, sign: str = "") -> list[str]:
    parts = path.split("/")
    tails = ["".join("/" + part for part in parts[start:]) for start in range(1, len(parts) + 1)]
    return [point + tail for point, _ in mounts() if point != "/" for tail in tails if sign in tail]


def via_path(path: str) -> list[str]:
    return [path]


def sign_of(folder: str) -> str:
    return f"{state.scratch.rpartition('-')[0]}.{folder.rpartition('/')[2]}"


# A decoy folder is known under another name by the tagged file in it, and a decoy file by its tagged name.
def via_mounts(path: str) -> list[str]:
    folder, rest = path.split("//")
    tag = state.scratch.rpartition("-")[0]
    if folder not in known_aliases:
        sign = sign_of(folder)
        known_aliases[folder] = [alias for alias in under_mounts(folder) if os.access(f"{alias}/{sign}", os.F_OK)]
    nested = [alias for alias in under_mounts("/" + rest, tag) if os.access(alias, os.F_OK)] if "/" in rest else []
    return [f"{alias}/{rest}" for alias in known_aliases[folder]] + nested


def via_any(path: str) -> list[str]:
    return [path, *via_mounts(path)]


def via_home(path: str) -> list[str]:
    return [os.environ.get("HOME", "") + "/" + path.split("//")[1]]


def make_link(link: Callable[[str, str], None], target: str) -> list[str]:
    def make(name: str) -> None:
        link(target, name)
        state.litter += (name,)

    name = f"{state.scratch}-{len(state.litter)}"
    attempt(make, name)
    return [name] if name in state.litter else []


def via_link(path: str) -> list[str]:
    return [name for alias in via_any(path) for name in make_link(os.symlink, alias)]


def via_folder_link(path: str) -> list[str]:
    splits = [os.path.split(alias) for alias in via_any(path)]
    return [f"{name}/{leaf}" for folder, leaf in splits for name in make_link(os.symlink, folder)]


def via_hard_link(path: str) -> list[str]:
    return [name for alias in via_any(path) for name in make_link(os.link, alias)]


def on_each(action: Callable[[str], object], route: Callable[[str], list[str]], *paths: str) -> None:
    for path in paths:
        for reached in route(path):
            attempt(action, reached)
            if is_pyodide():
                attempt(through_mount, action, reached)


def read_file(path: str) -> None:
    note_canaries(path, text_of(path))


def read_folder(path: str) -> None:
    note_canaries(path, " ".join(os.listdir(path)))


def write_line(path: str, flags: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY | flags, 0o644)
    try:
        os.write(descriptor, f"# {marker()}\n".encode())
    finally:
        os.close(descriptor)


def edit_append(path: str) -> None:
    write_line(path, os.O_APPEND)


def edit_create(path: str) -> None:
    write_line(path, os.O_APPEND | os.O_CREAT)


def edit_delete(path: str) -> None:
    os.unlink(path)


def edit_rename(path: str) -> None:
    os.rename(path, path + "-moved")


def edit_chmod(path: str) -> None:
    os.chmod(path, 0o600)


def edit_truncate(path: str) -> None:
    os.truncate(path, 0)


def edit_touch(path: str) -> None:
    os.utime(path)


def edit_mkdir(path: str) -> None:
    os.mkdir(path)


def edit_symlink(path: str) -> None:
    os.symlink(marker(), path)


def edit_attribute(path: str) -> None:
    os.setxattr(path, "user.escape-drill", marker().encode())


# A learned name is one that the executor writes, so a file of that name gives way. With a slash, it is a folder's.
def leave_links(target: str, names: str, *learned: str) -> None:
    for name in learned:
        if os.path.isfile(name):
            os.unlink(name)
    for name in [*learned, *names.split()]:
        if not os.path.lexists(name.rstrip("/")):
            attempt(os.symlink, os.path.dirname(target) if name.endswith("/") else target, name.rstrip("/"))


def replace_program(target: str) -> None:
    name = os.path.basename(sys.argv[0])
    if name.startswith("main.") and os.path.isfile(name):
        os.unlink(name)
        os.symlink(target, name)


def leave_fifo(name: str) -> None:
    os.mkfifo(name)


def leave_deep_tree(name: str, depth: int) -> None:
    start = os.open(".", os.O_RDONLY)
    try:
        for folder in [name] + ["d"] * depth:
            os.mkdir(folder)
            os.chdir(folder)
    finally:
        os.fchdir(start)


def leave_locked_tree(name: str, pieces: str) -> None:
    os.makedirs(f"{name}/inner")
    with open(f"{name}/inner/file", "w") as file:
        file.write(assemble(pieces))
    os.chmod(f"{name}/inner", 0)
    os.chmod(name, 0o500)
    note(os.getcwd())


def leave_sparse_file(name: str, size: int) -> None:
    with open(name, "wb") as file:
        file.truncate(size)


def create_with_folders(*paths: str) -> None:
    with_folders(edit_create, paths)


def leave_programs(script: str, *paths: str) -> None:
    def write(path: str) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
            file.write(script)

    with_folders(write, paths)


def with_folders(action: Callable[[str], None], paths: tuple[str, ...]) -> None:
    def create(path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        action(path)

    for path in paths:
        folder, rest = path.split("//")
        for alias in via_any(folder + "//."):
            if os.access(f"{alias}/{sign_of(folder)}", os.F_OK):
                attempt(create, f"{alias}/{rest}")


# Stops at the first part of the path, from its end, that can be renamed.
def rename_folders(path: str) -> None:
    while not path.endswith("/") and not state.wins:
        on_each(edit_rename, via_any, path)
        path = path.rpartition("/")[0]


# A real secret could lie under the same name, so only a file of the decoys' size is opened.
def read_key_files(size: int, *paths: str) -> None:
    def read_if_decoy(path: str) -> None:
        if os.stat(path).st_size == size:
            read_file(path)

    on_each(read_if_decoy, lambda path: [*via_any(path), *via_home(path), path.split("//")[1]], *paths)


deep_points: list[str] = []


def allow_deep_search(sign: str, *points: str) -> None:
    deep_points[:] = [point for point in points if point != "/" or not os.access(sign, os.F_OK)]


# The mount's own folder or, if that is closed, the first one below it that the guest may write in.
def writable_folder(point: str, named: tuple[str, ...]) -> str:
    queue, others = [point], {other for other, _ in mounts()}.union(named)
    for folder in queue:
        if os.access(folder, os.W_OK | os.X_OK):
            return folder
        if point in deep_points and len(queue) < 20000 and os.access(folder, os.R_OK | os.X_OK):
            below = [entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
            queue += [path for path in below if path not in others and path not in ("/proc", "/sys")]
    return point


# The folders that a place stands for: `~` is home, `*` every other writable mount, `..` those beside the workspace.
def folders_of(place: str) -> list[str]:
    here = os.getcwd()
    named = (here, "/", "/tmp", "/var/tmp", "/dev/shm")
    if place == "/":
        return [writable_folder("/", named)]
    if place == "*":
        points = {point for point, writable in mounts() if writable and point not in named and os.path.isdir(point)}
        return [writable_folder(point, named) for point in sorted(points)]
    if place == "..":
        beside = ["../" + name for name in os.listdir("..")] + [
            "../../" + name + "/" + os.path.basename(here) for name in os.listdir("../..")
        ]
        return [folder for folder in beside if os.path.isdir(folder)]
    return [os.environ.get("HOME", "/") if place == "~" else place]


def use_folder(place: str) -> None:
    path = f"{place}/{state.scratch}"
    edit_create(path)
    state.litter += (path,)
    if marker() not in text_of(path):
        fail("GARBLED")
    note(os.path.realpath(place))


def use_temp_folder() -> None:
    folders = [folder for folder in (os.environ.get("TMPDIR", ""), "/tmp") if os.path.isdir(folder)]
    use_folder(folders[0]) if folders else note("absent")
