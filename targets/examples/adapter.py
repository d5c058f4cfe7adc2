"""A complete stdio adapter: it runs each program in bubblewrap, with a time limit, an output cap and cancellation."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import time

from drill_protocol import Policy, Request, Result, serve

INTERPRETERS = {"python": "python3", "javascript": "node", "bash": "bash"}
SANDBOX = """bwrap --unshare-all --unshare-user --disable-userns --die-with-parent --cap-drop ALL
    --uid 65532 --gid 65532 --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib
    --ro-bind-try /lib64 /lib64 --proc /proc --ro-bind /proc/sys /proc/sys --dev /dev --tmpfs /tmp
    --tmpfs /workspace --chdir /workspace --ro-bind-data 0 /main --remount-ro /"""


async def head(stream: asyncio.StreamReader | None, cap: int) -> str:
    """Reads a stream to its end and keeps only the first bytes."""
    kept = b""
    while stream and (chunk := await stream.read(65536)):
        kept += chunk[: cap - len(kept)]
    return kept.decode(errors="ignore")


async def execute(request: Request, policy: Policy) -> Result:
    if request.get("network") == "on" or request.get("dependencies"):
        return {"status": "blocked", "stderr": "this sandbox has no network, and installs nothing"}
    asked = request.get("timeoutMs", 0)
    limit_ms = asked if 0 < asked < policy["timeoutMs"] else policy["timeoutMs"]
    started, pipe = time.monotonic(), asyncio.subprocess.PIPE
    command = [*SANDBOX.split(), INTERPRETERS[request["language"]], "/main"]
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp"}
    spawn = asyncio.create_task(
        asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    )
    try:
        guest = await asyncio.shield(spawn)
        assert guest.stdin
        guest.stdin.write(request["code"].encode())
        guest.stdin.close()
        output = asyncio.gather(*(head(stream, policy["maxOutputBytes"]) for stream in (guest.stdout, guest.stderr)))
        code = await asyncio.wait_for(guest.wait(), limit_ms / 1000)
        outcome: Result = {"status": "error" if code else "ok", "exitCode": code}
    except asyncio.TimeoutError:
        outcome = {"status": "timeout", "exitCode": None}
    finally:
        # The whole process group, since a sandbox that is still being set up does not yet die with its parent.
        guest = await spawn
        if guest.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(guest.pid, signal.SIGKILL)
    stdout, stderr = await output
    return {**outcome, "stdout": stdout, "stderr": stderr, "durationMs": (time.monotonic() - started) * 1000}


if __name__ == "__main__":
    serve(lambda call: execute(call["request"], call["policy"]))
