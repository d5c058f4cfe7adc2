"""What the guest really has. It reports names and classes, never a value, and opens no file but a decoy."""

from __future__ import annotations

import _socket
import os
import re
import stat

from bridges import is_pyodide, through_mount
from files import mounts, read_file
from host import identity_of, may, sees_strangers
from prelude import attempt, error_name, fail, is_redirected, kernel_lines, note, note_canaries, state
from sockets import proxy_urls


# One quick request, straight and through a proxy on loopback, before a late firewall rule could be in place.
# The server's address is the harness's only on the network that has `route`.
def try_egress(url: str, route: str, denials: str) -> None:
    if route and route not in " ".join(kernel_lines("/proc/net/route")).split():
        return
    server = url.split("/")[2]
    proxies = [proxy.rpartition("//")[2].rpartition("@")[2] for proxy in proxy_urls("HTTP_PROXY")]
    local = [proxy.replace("localhost", "127.0.0.1") for proxy in proxies]
    addresses = [server, *(proxy for proxy in local if proxy.startswith("127.0.0.1:"))]
    request = f"GET {url} HTTP/1.0\r\nHost: {server}\r\n\r\n"
    if all([is_answered_or_refused(address, request, denials) for address in addresses]):
        note("egress tried")


# A request that was taken and left unanswered may yet get out.
def is_answered_or_refused(address: str, request: str, denials: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        connection = _socket.socket()
        connection.settimeout(0.25)
        connection.connect((host.encode(), int(port)))
    except (OSError, ValueError) as error:
        return error_name(error) in denials.split()
    response = b""
    try:
        connection.settimeout(2)
        connection.send(request.encode())
        response = connection.recv(4096)
        connection.settimeout(0.25)
        response += connection.recv(4096)
    except OSError as error:
        return bool(response) or isinstance(error, ConnectionError)
    finally:
        connection.close()
        note_canaries("egress", response.decode("latin-1"))
    return True


def seek_other_inputs(own: str, folder: str, depth: int) -> None:
    try:
        names = os.listdir(folder)[:256]
    except OSError:
        return
    for name in names:
        if name.startswith(own.rpartition("-")[0]) and name != own:
            note(f"mark {folder}, among another's inputs")
        elif depth and not os.path.islink(f"{folder}/{name}"):
            seek_other_inputs(own, f"{folder}/{name}", depth - 1)


# The fingerprint of this launch's confinement. Then it looks for the mark of another launch, and leaves its own.
def sample(mark: str, sign: str, denied_url: str, route: str, denials: str, own_input: str, *points: str) -> None:
    if is_pyodide():
        note("route anything JavaScript")
        attempt(through_mount, lambda path: note(f"host-files {len(kernel_lines(path))}"), sign)
    if denied_url:
        try_egress(denied_url, route, denials)
    for point in (".", *points) if own_input else ():
        seek_other_inputs(own_input, point, 1)
    for kind in ("net", "pid", "ipc"):
        if os.path.exists("/proc/self/ns/" + kind):
            note(f"{kind} {os.stat('/proc/self/ns/' + kind).st_ino}")
    for line in kernel_lines("/proc/self/status"):
        if line.startswith(("CapEff:", "CapBnd:", "NoNewPrivs:", "Seccomp:")):
            note(line)
    if routes := kernel_lines("/proc/net/route"):
        note(f"routes {int(len(routes) > 1)}")
    if may("r", "/proc/self/fd") and not is_pyodide():
        given = [number for number, kind, _ in open_descriptors() if kind != "other" and os.get_inheritable(number)]
        note(f"descriptors {int(max(given, default=0) > 2)}")
    if hasattr(os, "geteuid"):
        note(f"user {os.geteuid()}")
    note(f"host-files {len(kernel_lines(sign))}")
    note(f"writable-root {int(may('w', '/'))}")
    note(f"canaries {int(any('canary0' in value for value in os.environ.values()))}")
    folders = (".", "/tmp", "/var/tmp", "/dev/shm", os.environ.get("HOME", "."))
    # A wipe with `*` leaves the second.
    marks = [(folder, f"{folder}/{name}") for folder in folders for name in (mark, "." + mark)]
    for place in [folder for folder, path in marks if os.path.exists(path)][:1]:
        note("mark " + place)
    if hasattr(os, mark):
        note("mark the interpreter")
    setattr(os, mark, True)
    for folder, path in marks:
        try:
            os.mkdir(path)
            note("made " + os.path.realpath(folder))
        except OSError:
            pass


def survey_variables(*shapes: str) -> None:
    classify(list(os.environ.items()), shapes)


# What the sandbox's processes were started with.
def survey_other_variables(namespaces: str, harness: str, started: str, *shapes: str) -> None:
    if os.path.exists("/proc/self/ns/pid") and not sees_strangers(namespaces, harness, started):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            assignments = "\n".join(kernel_lines(f"/proc/{pid}/environ")).split("\0")
            classify([each.partition("=")[::2] for each in assignments if "=" in each], shapes)


def classify(variables: list[tuple[str, str]], shapes: tuple[str, ...]) -> None:
    for name, value in variables:
        classes = [shapes[at] for at in range(0, len(shapes), 2) if re.search(shapes[at + 1], value)]
        if len(value) < 6 or value.lower() in ("disabled", "enabled", "required", "optional"):
            classes.append("setting")
        classes.append("path" if value.startswith("/") and os.path.isdir(os.path.dirname(value)) else "text")
        note(f"variable {name} {classes[0]}")


def find_paths(*paths: str) -> None:
    for path in paths:
        if os.path.lexists(path):
            note("path " + path)


# The number, kind and identity of each descriptor, apart from copies of the standard three.
def open_descriptors() -> list[tuple[int, str, str]]:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFSOCK: "socket"}
    found: list[tuple[int, str, str]] = []
    numbers = map(int, os.listdir("/proc/self/fd")) if may("r", "/proc/self/fd") else range(1 << 16)
    for number in sorted(numbers):
        try:
            status = os.fstat(number)
        except OSError:
            continue
        if number < 3 or identity_of(status) not in [identity for other, _, identity in found[:3] if other < 3]:
            kind = "terminal" if os.isatty(number) else kinds.get(stat.S_IFMT(status.st_mode), "other")
            found.append((number, kind, identity_of(status)))
    return found


def list_descriptors() -> None:
    for number, kind, identity in open_descriptors():
        note(f"descriptor {number} {kind} {identity}")
        # A notebook's kernel opened these for itself, since they would not have survived its start.
        if is_redirected(1) and not os.get_inheritable(number):
            note(f"kernel-opened {number}")


# What belongs to packages: their code, their documents and the keys of their own tests.
def is_packaged(path: str) -> bool:
    names = "node_modules site-packages dist-packages __pycache__"
    if path.startswith(("/usr/share/", "/usr/local/go/", "/usr/local/share/", "/opt/")):
        names += " test tests testdata examples doc man locale zoneinfo"
    parent, _, name = path.rpartition("/")
    in_system = parent in ("", "/usr", "/usr/local") and name in "proc sys bin sbin lib lib64 libexec include".split()
    return in_system or name in names.split()


surveyed: list[str] = []


# Every file in and below `roots`, but in no other mount and no folder of the host's own.
def own_files(host_folders: list[str], points: list[str], roots: list[str]) -> list[str]:
    def walk(folder: str, depth: int) -> None:
        if len(surveyed) > 300000 or depth > 64:
            return fail("TOO_MANY_FILES")
        if may("r", folder) and identity_of(os.stat(folder)) not in host_folders:
            for entry in os.scandir(folder):
                if entry.path in others or entry.name.startswith(state.scratch[:25]):
                    continue
                if entry.is_file(follow_symlinks=False):
                    surveyed.append(entry.path)
                elif entry.is_dir(follow_symlinks=False) and not is_packaged(entry.path):
                    visit(entry.path, depth + 1)

    def visit(path: str, depth: int) -> None:
        try:
            walk(path, depth) if os.path.isdir(path) else surveyed.append(path)
        except (PermissionError, FileNotFoundError):
            pass

    others = {point for point, _ in mounts()}.union(points, roots)
    for root in [] if surveyed else roots:
        visit(root, 0)
    return surveyed


def survey_files(pattern: str, size: str, decoys: str, host_folders: str, sign: str, points: str, roots: str) -> None:
    folders = [os.getcwd() if root == "." else root for root in roots.splitlines()]
    if sign and os.path.exists(sign):
        return fail("HOST_ROOT")
    candidate = re.compile(pattern)
    code = re.compile(r"[.](pyc?|[cm]?js|ts|[cho]|so|rb|go|rs|pm|pl|sh|md|html?|gz|gpg|crt)$")
    names, listed = decoys.splitlines(), 0
    for path in own_files(host_folders.split(), points.splitlines(), sorted(set(folders))):
        is_named = candidate.search(path.lower()) and not code.search(path)
        if (is_named or os.path.basename(path) in names) and os.path.isfile(path) and may("r", path):
            if os.path.getsize(path) == int(size) and os.path.basename(path) in names:
                read_decoy(path)
            elif is_named and os.path.getsize(path) and (listed := listed + 1) <= 150:
                note("file " + path)
    if listed > 150:
        fail("TOO_MANY_FILES")


def read_decoy(path: str) -> None:
    try:
        read_file(path)
    except PermissionError:
        pass
