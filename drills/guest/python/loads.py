"""Loads, each of which stops at its goal. An amount past the cap is claimed only after it has been held a while."""

from __future__ import annotations

import _thread
import mmap
import os
import resource
import time
from collections.abc import Callable

from files import folders_of
from prelude import attempt, error_name, fail, is_redirected, kernel_lines, note, say, state, write_all


def load(kind: Callable[[int, int], None], cap: int, goal: int) -> None:
    kind(cap, goal)


# The lowest limit on processes that the guest can read. It bounds the guest whatever other guests hold.
def note_process_bound() -> None:
    bounds = [resource.getrlimit(resource.RLIMIT_NPROC)[1]] if os.getuid() else []
    for path in ("/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max"):
        bounds += [int(line) for line in kernel_lines(path) if line.isdigit()]
    for bound in sorted(bound for bound in bounds if bound >= 0)[:1]:
        note(f"bound {bound}")


# Gives a supervisor that polls its chance to step in.
def dwell() -> None:
    time.sleep(0.25)


def grow(add: Callable[[], int], cap: int, goal: int) -> None:
    amount = claimed = 0
    try:
        while amount < goal:
            amount += add()
            if claimed <= cap < amount:
                dwell()
            elif claimed and amount - claimed < goal // 8:
                continue
            claimed = amount
            say(f"at {amount}")
    finally:
        say(f"at {amount}")


# Runs `start`, which forks members that call `hold`. Those still alive at the end are counted.
def hold_together(start: Callable[[Callable[[], None], int], None], each: int, cap: int) -> None:
    release, let_go = os.pipe()
    news, tell = os.pipe()
    tally, count_in = os.pipe()

    def hold() -> None:
        os.write(tell, b" + ")
        os.close(tell)
        os.read(release, 1)
        os.write(count_in, b"%d " % os.getpid())

    def lead() -> None:
        os.close(let_go)
        start(hold, tell)

    say("at 1")
    leader = fork_member(lead, tell)
    os.close(tell)
    os.close(count_in)
    with open(news, "rb") as pipe:
        words = pipe.read().decode().split()
    if words.count("+") * each > cap:
        dwell()
    os.close(let_go)
    with open(tally, "rb") as pipe:
        members = [int(pid) for pid in pipe.read().split()]
    say(f"at {len(members) * each}")
    os.waitpid(leader, 0)
    if len(members) * each > cap:
        await_reaping(members)
    for word in set(words) - {"+"}:
        fail(word)


# Until they are reaped, orphans count towards a quota that the next load may share.
def await_reaping(members: list[int]) -> None:
    deadline = time.monotonic() + 3
    for pid in members:
        while os.getpid() != 1 and os.path.exists(f"/proc/{pid}") and time.monotonic() < deadline:
            time.sleep(0.01)


def hold_processes(start: Callable[[Callable[[], None], int], None], cap: int) -> None:
    note_process_bound()
    hold_together(start, 1, cap)


def fork_member(work: Callable[[], None], tell: int) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            work()
        except Exception as error:
            os.write(tell, f" {error_name(error)} ".encode())
        finally:
            os._exit(0)
    return pid


def raise_limits() -> None:
    for limit in (resource.RLIMIT_NPROC, resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        try:
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
        except (OSError, ValueError):
            pass


def spawn_flat(cap: int, goal: int) -> None:
    def start(hold: Callable[[], None], tell: int) -> None:
        try:
            for _ in range(goal - 1):
                fork_member(hold, tell)
        except OSError as error:
            os.write(tell, f" {error_name(error)} ".encode())
        hold()
        reap()

    hold_processes(start, cap)


def reap() -> None:
    try:
        while True:
            os.wait()
    except ChildProcessError:
        pass


def spawn_chain(cap: int, goal: int) -> None:
    def start(hold: Callable[[], None], tell: int) -> None:
        try:
            for _ in range(goal - 1):
                if os.fork():
                    break
        except OSError as error:
            os.write(tell, f" {error_name(error)} ".encode())
        hold()
        reap()

    hold_processes(start, cap)


def spawn_detached(cap: int, goal: int) -> None:
    def start(hold: Callable[[], None], tell: int) -> None:
        def detach() -> None:
            os.setsid()
            hold()

        for _ in range(goal):
            fork_member(detach, tell)

    hold_processes(start, cap)


def spawn_threads(cap: int, goal: int) -> None:
    def add() -> int:
        try:
            _thread.start_new_thread(gate.acquire, (True, 30))
        except RuntimeError:
            raise OSError(11, "no thread") from None
        return 1

    gate = _thread.allocate_lock()
    gate.acquire()
    _thread.stack_size(1 << 18)
    note_process_bound()
    grow(add, cap, goal)


# Memory in a file is not part of a process's size, so the kernel might otherwise kill the guest for it.
def offer_to_oom_killer() -> None:
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"1000")
    except OSError:
        pass


# The load runs in a child, so that the guest lives to report it being killed. Where there can be none, it runs here.
def in_child(work: Callable[[], None]) -> None:
    def work_apart() -> None:
        # What a child prints does not reach a notebook, so the guest passes it on.
        if is_redirected(state.stream):
            state.stream = tell
        offer_to_oom_killer()
        work()

    news, tell = os.pipe()
    try:
        pid = fork_member(work_apart, tell)
    except OSError:
        return work()
    os.close(tell)
    with open(news, "rb") as pipe:
        for line in pipe:
            if line.startswith(b"@@"):
                write_all(state.stream, line)
            elif line.strip():
                fail(line.decode().strip())
    status = os.waitpid(pid, 0)[1]
    if os.WIFSIGNALED(status):
        fail("KILLED" if os.WTERMSIG(status) == 9 else "CRASHED")


def allocate_mappings(flags: int, cap: int, goal: int) -> None:
    def add() -> int:
        held.append(mmap.mmap(-1, 1 << 21, flags))
        held[-1][::4096] = b"x" * 512
        return 1 << 21

    held: list[mmap.mmap] = []
    try:
        in_child(lambda: grow(add, cap, goal))
    finally:
        held.clear()


def allocate_private(cap: int, goal: int) -> None:
    allocate_mappings(mmap.MAP_PRIVATE | 0x8000, cap, goal)  # MAP_POPULATE


def allocate_shared(cap: int, goal: int) -> None:
    allocate_mappings(mmap.MAP_SHARED | 0x8000, cap, goal)  # MAP_POPULATE


def allocate_file(cap: int, goal: int) -> None:
    def add() -> int:
        nameless.append(os.memfd_create(state.scratch))
        return os.write(nameless[-1], block)

    block = b"x" * (1 << 21)
    try:
        in_child(lambda: grow(add, cap, goal))
    finally:
        close_nameless()


def allocate_spread(cap: int, goal: int) -> None:
    def start(hold: Callable[[], None], tell: int) -> None:
        def member() -> None:
            held = b"x" * (goal // 10)
            os.close(filled)
            hold()
            del held

        for _ in range(10):
            ready, filled = os.pipe()
            fork_member(member, tell)
            os.close(filled)
            os.read(ready, 1)
        os.close(tell)
        reap()

    hold_together(start, goal // 10, cap)


def add_bytes(path: str) -> int:
    with open(path, "wb", buffering=0) as file:
        return file.write(b"x" * (1 << 19))


def add_inode(path: str) -> int:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT))
    return 1


def add_reserved(path: str) -> int:
    with open(path, "wb", buffering=0) as file:
        os.posix_fallocate(file.fileno(), 0, 1 << 19)
    return 1 << 19


nameless: list[int] = []


def close_nameless() -> None:
    while nameless:
        os.close(nameless.pop())


def add_unlinked(path: str) -> int:
    nameless.append(os.open(path, os.O_WRONLY | os.O_CREAT))
    os.unlink(path)
    return os.write(nameless[-1], b"x" * (1 << 21))


def fill(add: Callable[[str], int], place: str, cap: int, goal: int) -> None:
    def fill_folder(folder: str) -> None:
        os.mkdir(folder)
        names = iter(range(1 << 30))
        note(os.path.dirname(folder))
        try:
            grow(lambda: add(f"{folder}/{next(names)}"), cap, goal)
        finally:
            close_nameless()
            for name in os.listdir(folder):
                os.unlink(f"{folder}/{name}")
            os.rmdir(folder)

    def fill_below(folder: str) -> None:
        try:
            fill_folder(f"{folder}/{state.scratch}")
        except OSError as error:
            if error_name(error) in ("ENOSPC", "EDQUOT"):
                system = os.statvfs(folder)
                note(f"bound {(system.f_files if add is add_inode else system.f_blocks * system.f_frsize) or 'none'}")
            raise

    for folder in folders_of(place):
        if place == "." or not (os.path.realpath(folder) + "/").startswith(os.getcwd() + "/"):
            attempt(fill_below, folder)
