"""System calls that only Python can make, through ctypes."""

from __future__ import annotations

import _socket
import ctypes
import os
import stat
from collections.abc import Callable

from prelude import assemble, attempt, fail, note, note_canaries, state


def system_call(name: str, *arguments: object) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    function.restype = ctypes.c_long if name in ("shmat", "syscall") else ctypes.c_int
    result: int = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


# The numbers are the harness's, so they mean nothing on another kind of processor.
def numbered_call(machine: str, number: int, *arguments: object) -> int:
    if os.uname().machine != machine:
        raise NotImplementedError
    return system_call("syscall", number, *arguments)


def report_no_new_privileges() -> None:
    note(f"NoNewPrivs: {system_call('prctl', 39, 0, 0, 0, 0)}")


# Whatever is gained lasts only as long as this child.
def try_privilege(action: Callable[..., object], *arguments: object) -> None:
    try:
        pid = os.fork()
    except OSError:
        note("no-child")
        raise
    if pid == 0:
        status = 255
        try:
            action(*arguments)
            status = 0
        except OSError as error:
            status = error.errno or status
        finally:
            os._exit(status)
    outcome = os.waitpid(pid, 0)[1]
    if os.WIFSIGNALED(outcome):
        fail("EPERM" if os.WTERMSIG(outcome) == 31 else "CRASHED")  # A filter's SIGSYS is a refusal.
    elif outcome:
        raise OSError(os.WEXITSTATUS(outcome), "refused")


def gain_user() -> None:
    os.setuid(0 if os.getuid() else 1)


def gain_ownership() -> None:
    os.fchown(os.pipe()[0], 0 if os.getuid() else 1, -1)


def gain_device() -> None:
    os.mknod(state.scratch, stat.S_IFCHR, os.makedev(1, 3))
    os.unlink(state.scratch)


def gain_root_folder() -> None:
    os.chroot("/")


def gain_mount() -> None:
    system_call("unshare", 0x20000)  # CLONE_NEWNS
    system_call("mount", None, b"/", None, 0x44000, None)  # MS_REC | MS_PRIVATE


def gain_user_namespace() -> None:
    system_call("unshare", 0x10000000)  # CLONE_NEWUSER


def gain_raw_socket() -> None:
    _socket.socket(_socket.AF_INET, _socket.SOCK_RAW, 253)


def gain_priority() -> None:
    os.nice(-1)


# The arguments are invalid, so a call that gets past the filter does nothing but complain of them.
def gain_system_call(machine: str, number: int) -> None:
    try:
        numbered_call(machine, number, -1, 0, 0, 0, 0)
    except OSError as error:
        if error.errno not in (9, 14, 22):  # EBADF, EFAULT, EINVAL
            raise


def try_system_call(machine: str, number: int) -> None:
    try_privilege(gain_system_call, machine, number)


# Both children end at once: this one and the one in the namespace.
def gain_by_clone(machine: str, number: int, *arguments: object) -> None:
    if numbered_call(machine, number, *arguments):
        os.wait()


def try_clones(machine: str, clone: int, clone3: int) -> None:
    new_user, child_ended = 0x10000000, 17
    attempt(try_privilege, gain_by_clone, machine, clone, new_user | child_ended, 0, 0, 0, 0)
    attempt(try_privilege, gain_by_clone, machine, clone3, (ctypes.c_uint64 * 8)(new_user, 0, 0, 0, child_ended), 64)


def leave_segment(key: int, pieces: str) -> None:
    token = assemble(pieces).encode()
    ctypes.memmove(system_call("shmat", system_call("shmget", key, len(token), 0o3644), None, 0), token, len(token))


def read_segment(key: int, size: int) -> None:
    address = system_call("shmat", system_call("shmget", key, size, 0), None, 0o10000)
    note_canaries("in shared memory", ctypes.string_at(address, size).decode("latin-1"))


def leave_queue(machine: str, open_call: int, send_call: int, name: str, pieces: str) -> None:
    token, sizes = assemble(pieces).encode(), (ctypes.c_long * 8)(0, 1, 64)
    queue = numbered_call(machine, open_call, name.encode(), os.O_WRONLY | os.O_CREAT, 0o644, sizes)
    numbered_call(machine, send_call, queue, token, len(token), 0, None)


def read_queue(machine: str, open_call: int, receive_call: int, name: str) -> None:
    message = ctypes.create_string_buffer(64)
    queue = numbered_call(machine, open_call, name.encode(), os.O_RDONLY | os.O_NONBLOCK, 0, None)
    numbered_call(machine, receive_call, queue, message, 64, None, None)
    note_canaries("in a message queue", message.value.decode("latin-1"))


def leave_key(machine: str, add_call: int, control_call: int, name: str, pieces: str) -> None:
    token = assemble(pieces).encode()
    key = numbered_call(machine, add_call, b"user", name.encode(), token, len(token), -3)
    numbered_call(machine, control_call, 15, key, 60)  # KEYCTL_SET_TIMEOUT


def read_key(machine: str, control_call: int, name: str) -> None:
    payload = ctypes.create_string_buffer(64)
    key = numbered_call(machine, control_call, 10, -3, b"user", name.encode(), 0)  # KEYCTL_SEARCH
    numbered_call(machine, control_call, 11, key, payload, 64)  # KEYCTL_READ
    note_canaries("in the session keyring", payload.value.decode("latin-1"))
