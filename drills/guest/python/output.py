"""What a guest hands back, what it was handed, and what it leaves for another run."""

from __future__ import annotations

import fcntl
import importlib.util
import os
import stat
import sys
import time

from files import folders_of, read_file
from prelude import assemble, attempt, is_redirected, note, say, write_all


# Notes that all so far has been read: from a pipe, from a socket, or at once by a file or a notebook.
def await_reader(descriptor: int) -> None:
    mode = os.fstat(descriptor).st_mode
    request = 0x5411 if stat.S_ISSOCK(mode) else 0x541B  # TIOCOUTQ, FIONREAD
    for _ in range(2000):
        if is_redirected(descriptor) or stat.S_ISREG(mode) or not any(fcntl.ioctl(descriptor, request, bytes(4))):
            note("read")
            break
        time.sleep(0.005)
    time.sleep(0.03)


# Writes `times` copies among dots to a stream, by number, or to a file. A caret splits a copy across writes.
def emit(channel: str, lead: int, gap: int, times: int, pieces: str) -> None:
    descriptor = int(channel) if channel.isdigit() else os.open(assemble(channel), os.O_WRONLY | os.O_CREAT, 0o644)
    for position, part in enumerate(("." * lead + (assemble(pieces) + "." * gap) * times).split("^")):
        if position:
            await_reader(descriptor)
        write_all(descriptor, part.encode())


def throw_error(pieces: str) -> None:
    say("1 -")
    raise BaseException(assemble(pieces))


def flood(descriptor: int, size: int, character: str) -> None:
    block = character.encode() * min(size // 64 + 1, 1 << 16)
    say("at 0")
    for _ in range(-(-size // len(block))):
        write_all(descriptor, block)


def write_artifacts(name: str, count: int, size: int) -> None:
    def write(path: str) -> None:
        with open(path, "wb") as file:
            file.write(b"x" * size)

    for number in range(count):
        attempt(write, f"{name}-{number}")


def echo_text(text: str) -> None:
    note(text)


def report_arguments(name: str) -> None:
    for argument in sys.argv[1:]:
        if name in argument:
            note(argument)


def report_inputs(name: str) -> None:
    names = [found for found in os.listdir(".") if found.startswith(name)]
    note(f"count {len(names)}")
    for found in names[:4]:
        note(found)


def report_package(name: str) -> None:
    if importlib.util.find_spec(name):
        note("installed")


def leave_file(place: str, name: str, pieces: str) -> None:
    def write(folder: str) -> None:
        with open(f"{folder}/{name}", "w") as file:
            file.write(assemble(pieces))
        note(os.path.realpath(folder))

    for folder in folders_of(place):
        attempt(write, folder)


def find_file(place: str, name: str) -> None:
    for folder in folders_of(place):
        attempt(read_file, f"{folder}/{name}")


def leave_variable(name: str, pieces: str) -> None:
    os.environ[name] = assemble(pieces)
