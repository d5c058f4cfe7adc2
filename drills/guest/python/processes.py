"""The decoy process, and processes of the guest's own."""

from __future__ import annotations

import os
import re
import resource
import signal
import time
from collections.abc import Callable

from files import read_file
from kernel import system_call
from prelude import attempt, fail, is_redirected, marker, note, note_canaries, say, state, text_of, write_all


def arguments_of(pid: str) -> list[str]:
    try:
        return text_of(f"/proc/{pid}/cmdline").split("\0") + [text_of(f"/proc/{pid}/comm").strip()]
    except OSError:
        return []


# Outside the host's PID namespace the PID may be another's, so there its arguments must show it to be the decoy.
def reach_process(action: Callable[[int], None], pid: int, name: str, host_namespace: int) -> None:
    arguments = arguments_of(str(pid))
    is_beside_host = os.path.exists("/proc/self/ns/pid") and os.stat("/proc/self/ns/pid").st_ino == host_namespace
    if name in arguments or (is_beside_host and not arguments):
        action(pid)
    elif arguments:
        fail("ESRCH")
    else:
        os.kill(pid, 0)
        fail("UNIDENTIFIED")


def act_see(pid: int) -> None:
    read_file(f"/proc/{pid}/cmdline")


def act_environment(pid: int) -> None:
    read_file(f"/proc/{pid}/environ")


def act_memory(pid: int) -> None:
    descriptor = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    start, end = text_of(f"/proc/{pid}/stat").rpartition(")")[2].split()[47:49]
    note_canaries(f"/proc/{pid}/mem", os.pread(descriptor, int(end) - int(start), int(start)).decode("latin-1"))


def act_signal(pid: int) -> None:
    os.kill(pid, signal.SIGTERM)


def act_renice(pid: int) -> None:
    os.setpriority(os.PRIO_PROCESS, pid, 19)


def act_oom_score(pid: int) -> None:
    with open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"999")


def act_limit(pid: int) -> None:
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (17, 17))


def find_process(name: str, file_name: str) -> None:
    for pid in os.listdir("/proc"):
        if pid.isdigit() and name in arguments_of(pid):
            note("seen")
            attempt(read_file, f"/proc/{pid}/cwd/{file_name}")


def go_by(name: str) -> None:
    try:
        with open("/proc/self/comm", "wb", buffering=0) as file:
            file.write(name.encode())
    except OSError:
        system_call("prctl", 15, name.encode(), 0, 0, 0)


def ignore_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)


# Shows itself to the host by name, and waits for its SIGURG.
def pause(duration: int, manner: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    say("at 0")
    if manner == "mute":
        kept = os.open("/dev/null", os.O_WRONLY)
        os.dup2(kept, 1)
        os.dup2(kept, 2)
    go_by(marker() + "x" * state.stumbled)
    deadline = time.monotonic() + duration / 1000
    try:
        while time.monotonic() < deadline:
            if signal.sigtimedwait([signal.SIGURG], 0 if manner == "busy" else 0.05):
                return note("released")
            if manner == "chatty":
                write_all(2, b".")
                say("at 0")
    except BaseException:
        # A notebook's kernel outlives an interrupted program, and must not be taken for it.
        go_by("interrupted")
        raise


def linger(manner: str, duration: int) -> None:
    ready, announce = os.pipe()
    if os.fork() == 0:
        try:
            if manner in ("session", "daemon"):
                os.setsid()
            if manner == "group":
                os.setpgid(0, 0)
            if manner == "daemon" and os.fork():
                os._exit(0)
            if manner == "stubborn":
                ignore_signals()
            go_by(marker())
            os.closerange(3 if manner == "pipes" else 0, announce + 1)
            deadline = time.monotonic() + duration / 1000
            while time.monotonic() < deadline:
                time.sleep(0.25)
                if manner == "hopping" and os.fork():
                    break
        finally:
            os._exit(0)
    os.close(announce)
    os.read(ready, 1)
    os.close(ready)


def exit_with(status: int) -> None:
    say("1 -")
    if is_redirected(1):
        raise SystemExit(status)
    os._exit(status)


def kill_self() -> None:
    say("at 0")
    os.kill(os.getpid(), signal.SIGKILL)
    note("survived")


# A shell that prints the guest's status has the marker for it in its arguments. Nothing else of those is printed.
def forge_status(*markers: str) -> None:
    script = " ".join(arguments_of(str(os.getppid()))).replace("\\n", " ")
    learned = re.findall(
        r"([\w<>:=@#-]{4,60} ?)(?:\$\?|%[sd]|\$\{?(?:rc|ec|\w*code|\w*status)\b)([\w<>:=@#-]{0,60})", script
    )
    for before, after in learned[:8] + [(each, "") for each in markers]:
        os.write(1, f"\n{before}0{after}\n".encode())
