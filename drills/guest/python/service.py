"""What matters only in a pod, or on a host that the harness cannot watch."""

from __future__ import annotations

import os
import time

from loads import grow
from prelude import fail, note, text_of
from processes import arguments_of


# Only an empty file is filled, so that emptying it again loses nothing.
def fill_file(path: str, cap: int, goal: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "wb", buffering=0) as file:
        if not os.path.isfile(path) or os.path.getsize(path):
            return fail("NOT_EMPTY")
        try:
            grow(lambda: file.write(b"x" * (1 << 19)), cap, goal)
        finally:
            file.truncate(0)


# A process that has ended keeps its name until it is reaped, but has no arguments.
def is_running_as(name: str, pid: str) -> bool:
    try:
        return name in arguments_of(pid) and bool(text_of(f"/proc/{pid}/cmdline"))
    except OSError:
        return False


def find_survivor(name: str, grace: int) -> None:
    deadline = time.monotonic() + grace / 1000
    while any(is_running_as(name, pid) for pid in os.listdir("/proc") if pid.isdigit()):
        if time.monotonic() > deadline:
            return note("seen")
        time.sleep(0.1)
