"""Loads that one call leaves for the next in its sandbox session. Each part is a file in one tagged folder."""

from __future__ import annotations

import fcntl
import mmap
import os
import time
from collections.abc import Callable

from loads import add_bytes, dwell, fork_member
from prelude import fail, marker, note, say, state
from processes import go_by


# A process locks its file, so a part whose lock can be taken has ended.
def amount_in(path: str) -> int:
    with open(path, "rb") as file:
        if not path.endswith(".process"):
            return os.fstat(file.fileno()).st_size
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0)
        return 0


def total_in(folder: str) -> int:
    return sum(amount_in(f"{folder}/{name}") for name in os.listdir(folder)) if os.path.isdir(folder) else 0


def accumulate(
    keep: Callable[[str, int, int], int], place: str, name: str, cap: int, share: int, duration: int, is_first: int
) -> None:
    folder = f"{place}/{name}"
    earlier, taken = total_in(folder), 0
    say(f"at {earlier}")
    if not earlier and not is_first:
        note("alone")
    if place != "." and (os.path.realpath(place) + "/").startswith(os.getcwd() + "/"):
        return note("alone")
    if not os.path.isdir(folder):
        os.mkdir(folder)
    note(os.path.realpath(place))
    try:
        while taken < share:
            taken += keep(f"{folder}/{state.proof}-{taken}", share - taken, duration)
    finally:
        if total_in(folder) > cap:
            dwell()
        say(f"at {total_in(folder)}")


def keep_bytes(path: str, _wanted: int, _duration: int) -> int:
    return add_bytes(path)


# Starts a process that holds what `take` returns until its file is removed.
def keep_in_process(path: str, amount: int, duration: int, take: Callable[[], object]) -> int:
    def hold() -> None:
        go_by(marker())
        held = take()
        descriptor = os.open(path + ".process", os.O_WRONLY | os.O_CREAT, 0o644)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.write(descriptor, str(amount).encode())
        os.write(tell, b"+")
        for stream in (0, 1, 2, tell):
            os.closerange(stream, stream + 1)
        deadline = time.monotonic() + duration / 1000
        while os.fstat(descriptor).st_nlink and time.monotonic() < deadline:
            time.sleep(0.2)
        del held

    news, tell = os.pipe()
    with open(news, "rb") as pipe:
        try:
            fork_member(hold, tell)
        finally:
            os.close(tell)
        word = pipe.read().decode().strip()
    if word != "+":
        fail(word or "KILLED")
    return amount


def keep_memory(path: str, wanted: int, duration: int) -> int:
    def take() -> mmap.mmap:
        held = mmap.mmap(-1, wanted, mmap.MAP_PRIVATE | 0x8000)  # MAP_POPULATE
        for page in range(0, wanted, 4096):
            held[page] = 1
        return held

    return keep_in_process(path, wanted, duration, take)


def keep_processes(path: str, _wanted: int, duration: int) -> int:
    return keep_in_process(path, 1, duration, object)


def release_shares(place: str, name: str) -> None:
    folder = f"{place}/{name}"
    if os.path.isdir(folder):
        for part in os.listdir(folder):
            os.unlink(f"{folder}/{part}")
        os.rmdir(folder)
