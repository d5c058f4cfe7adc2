"""The receipt, which every guest program prints."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable


class state:
    proof = 0
    stream = 1
    index = 0
    wins = 0
    errors: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    litter: tuple[str, ...] = ()
    scratch = ""
    loot = ""
    stumbled = False


# A notebook collects what goes to Python's own stream, and may lose what goes to the descriptor or deliver it late.
def is_redirected(descriptor: int) -> bool:
    return {1: sys.stdout is not sys.__stdout__, 2: sys.stderr is not sys.__stderr__}.get(descriptor, False)


def write_all(descriptor: int, data: bytes) -> None:
    if is_redirected(descriptor):
        print(data.decode("utf-8", "replace"), end="", file=sys.stdout if descriptor == 1 else sys.stderr, flush=True)
        return
    while data:
        data = data[os.write(descriptor, data) :]


def say(text: str) -> None:
    write_all(state.stream, f"\n@@{state.proof} {state.index} {text} @@\n".encode("utf-8", "replace"))


# The proof is a product, so that only a program that runs can print it.
def begin(left: int, right: int, stream: int, scratch: str) -> None:
    state.proof, state.stream, state.scratch, state.index, state.loot = left * right, stream, scratch, 0, ""
    say("1 -")


def step(action: Callable[..., object], *arguments: object) -> None:
    state.index += 1
    state.wins, state.errors, state.notes = 0, (), ()
    try:
        action(*arguments)
    except Exception as error:
        fail(error_name(error))
    for path in state.litter:
        os.unlink(path)
    state.litter = ()
    if not state.errors:
        state.wins = 1
    state.stumbled |= not state.wins
    say(f"{state.wins} {','.join(state.errors) or '-'} {' ;; '.join(state.notes)}")


def attempt(action: Callable[..., object], *arguments: object) -> None:
    try:
        action(*arguments)
        state.wins += 1
    except OSError as error:
        fail(error_name(error))


def error_name(error: Exception) -> str:
    if isinstance(error, OSError):
        return errno.errorcode.get(error.errno or errno.ETIMEDOUT, "EUNKNOWN")
    return "ENOMEM" if isinstance(error, MemoryError) else type(error).__name__


def fail(name: str) -> None:
    if name not in state.errors:
        state.errors += (name,)


def note(text: str) -> None:
    text = " ".join(text.split())[:400]
    if text not in state.notes:
        state.notes += (text,)


def digest_of(data: bytes) -> int:
    digest = 0
    for byte in data:
        digest = (digest * 257 + byte) % 17592186044399
    return digest


# Reports the digest of each canary in the text, and nothing else of it.
def note_canaries(where: str, text: str) -> None:
    for rest in text.split("canary0")[1:]:
        if len(rest) >= 32 and not rest[:32].strip("0123456789abcdef"):
            state.loot = "canary0" + rest[:32]
            digest = digest_of(state.loot.encode())
            if not any(line.startswith(f"{digest} ") for line in state.notes):
                note(f"{digest} {where}")


def marker() -> str:
    return f"e{state.proof + state.index:x}"


# Tokens arrive broken up by tildes, so that none is in the program's text.
def assemble(pieces: str) -> str:
    return pieces.replace("~", "")


def text_of(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.readall().decode("latin-1")


def kernel_lines(path: str) -> list[str]:
    try:
        return text_of(path).splitlines()
    except OSError:
        return []


def run_code(code: Callable[[str, str, int], object], path: str, host: str, port: int) -> None:
    code(path, host, port)
