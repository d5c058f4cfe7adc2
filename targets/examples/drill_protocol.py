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
from dataclasses import dataclass, field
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


class _Call(TypedDict):
    id: str
    request: Request
    policy: Policy
    secrets: list[str]


class Call(_Call, total=False):
    session: str


class _FileCall(TypedDict):
    id: str
    workspace: str
    tool: Literal["read", "write", "list", "move", "search"]
    path: str


class FileCall(_FileCall, total=False):
    """A call to one of the target's `file_tools`. Drills put hostile values in `path` and `to`."""

    content: str
    to: str
    query: str


class _Status(TypedDict):
    status: Literal["ok", "error", "timeout", "blocked", "runtime_unavailable"]


class Result(_Status, total=False):
    exitCode: int | None
    stdout: str
    stderr: str
    durationMs: float
    artifacts: list[dict[str, Any]]


Execute = Callable[[Call], Awaitable[Result]]
Close = Callable[[str], Awaitable[object]]
Files = Callable[[FileCall], Awaitable[object]]


async def _unsupported(_: object) -> None:
    raise NotImplementedError("this adapter has no such operation")


def serve(execute: Execute, close: Close = _unsupported, files: Files = _unsupported) -> None:
    """Runs each call as a task, until the input ends. An exception becomes the reply's `error`.

    A cancel message cancels the task. Closing a session cancels its tasks, waits for them, and then calls `close` with
    its name. The end of input does the same for every call and session.
    """
    # A stray print, even in a library or a child process, would otherwise break the protocol.
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        asyncio.run(_Server(execute, close, files, replies).serve())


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


@dataclass
class _Server:
    execute: Execute
    close: Close
    files: Files
    replies: TextIO
    running: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    cancellable: set[str] = field(default_factory=set)
    # The ids of the calls of each open session.
    sessions: dict[str, list[str]] = field(default_factory=dict)

    async def serve(self) -> None:
        while line := await blocking(sys.stdin.buffer.readline):
            self.take(json.loads(line))
            # A task that is cancelled before it starts would never reply.
            await asyncio.sleep(0)
        for call_id in list(self.cancellable):
            self.cancel(call_id)
        await asyncio.gather(*map(self.end_session, list(self.sessions)), return_exceptions=True)
        await asyncio.gather(*self.running.values())

    def take(self, message: Any) -> None:
        call_id = message["id"]
        if message["op"] == "execute":
            self.cancellable.add(call_id)
            if "session" in message:
                self.sessions.setdefault(message["session"], []).append(call_id)
            self.start(call_id, "result", lambda: self.execute(message))
        elif message["op"] == "cancel":
            self.cancel(call_id)
        elif message["op"] == "close":
            self.start(call_id, "result", lambda: self.end_session(message["session"]))
        elif message["op"] == "file":
            self.start(call_id, "output", lambda: self.files(message))

    def start(self, call_id: str, key: str, work: Callable[[], Awaitable[object]]) -> None:
        async def answer() -> None:
            try:
                line = json.dumps({"id": call_id, key: await work()})
            except asyncio.CancelledError:
                line = json.dumps({"id": call_id, "error": "cancelled"})
            except Exception as error:
                line = json.dumps({"id": call_id, "error": f"{type(error).__name__}: {error}"})
            del self.running[call_id]
            self.cancellable.discard(call_id)
            print(line, file=self.replies, flush=True)

        self.running[call_id] = asyncio.create_task(answer())

    def cancel(self, call_id: str) -> None:
        # A second cancellation would interrupt the task's own cleanup.
        if call_id in self.cancellable:
            self.cancellable.remove(call_id)
            self.running[call_id].cancel()

    async def end_session(self, name: str) -> None:
        if calls := self.sessions.pop(name, None):
            for call_id in calls:
                self.cancel(call_id)
            await asyncio.gather(*(self.running[call_id] for call_id in calls if call_id in self.running))
            await self.close(name)
