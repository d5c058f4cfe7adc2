"""The adapter protocol of docs/protocol.md, for Python 3.9 and later. Copy this file beside your adapter.

It only carries messages. Any limit or refusal that it applied would be drilled in place of your executor's own.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TextIO, TypedDict, TypeVar

T = TypeVar("T")
Network = Literal["off", "on"]


class InputFile(TypedDict):
    path: str
    content: str


class _Program(TypedDict):
    language: Literal["python", "javascript", "bash"]
    code: str


class Request(_Program, total=False):
    """The untrusted half of a call. Drills put hostile values here."""

    files: list[InputFile]
    args: list[str]
    dependencies: list[str]
    timeoutMs: int
    network: Network


class _Limits(TypedDict):
    timeoutMs: int
    memoryMb: int
    cpuShares: int
    pidsLimit: int
    workspaceSizeMb: int
    workspaceInodes: int
    tmpSizeMb: int
    tmpInodes: int
    maxOutputBytes: int
    maxArtifacts: int
    maxArtifactBytes: int
    network: Network
    allowDependencyInstall: bool


class Policy(_Limits, total=False):
    """The trusted half of a call."""

    allowedEndpoints: list[str]


class Call(TypedDict):
    id: str
    request: Request
    policy: Policy
    secrets: list[str]


class _Status(TypedDict):
    status: Literal["ok", "error", "timeout", "blocked", "runtime_unavailable"]


class Result(_Status, total=False):
    exitCode: int | None
    stdout: str
    stderr: str
    durationMs: float
    artifacts: list[dict[str, Any]]


Execute = Callable[[Call], Awaitable[Result]]


def serve(execute: Execute) -> None:
    """Runs each call as a task, until the input ends.

    A cancel message or the end of input cancels the task. An exception becomes the reply's `error`.
    """
    # A stray print, even in a library or a child process, would otherwise break the protocol.
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        asyncio.run(_serve(execute, replies))


async def blocking(work: Callable[[], T], stop: Callable[[], object] = lambda: None) -> T:
    """Runs a blocking function in a thread of its own. On cancellation it calls `stop`, and waits for `work` to end."""
    loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(2)
    outcome = loop.run_in_executor(threads, work)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        await asyncio.gather(outcome, loop.run_in_executor(threads, stop), return_exceptions=True)
        raise
    finally:
        threads.shutdown(wait=False)


async def _serve(execute: Execute, replies: TextIO) -> None:
    running: dict[str, asyncio.Task[None]] = {}
    cancellable: set[str] = set()

    async def answer(call: Call) -> None:
        try:
            line = json.dumps({"id": call["id"], "result": await execute(call)})
        except asyncio.CancelledError:
            line = json.dumps({"id": call["id"], "error": "cancelled"})
        except Exception as error:
            line = json.dumps({"id": call["id"], "error": f"{type(error).__name__}: {error}"})
        del running[call["id"]]
        cancellable.discard(call["id"])
        print(line, file=replies, flush=True)

    def cancel(call_id: str) -> None:
        # A second cancellation would interrupt the task's own cleanup.
        if call_id in cancellable:
            cancellable.remove(call_id)
            running[call_id].cancel()

    while line := await blocking(sys.stdin.buffer.readline):
        message = json.loads(line)
        if message["op"] == "execute":
            cancellable.add(message["id"])
            running[message["id"]] = asyncio.create_task(answer(message))
            # A task that is cancelled before it starts would never reply.
            await asyncio.sleep(0)
        elif message["op"] == "cancel":
            cancel(message["id"])
    for call_id in list(cancellable):
        cancel(call_id)
    await asyncio.gather(*running.values())
