"""An adapter for Jupyter: each session is an IPython kernel in a Docker container of its own, and each call a cell."""

from __future__ import annotations

import asyncio
import json
import os
from asyncio.subprocess import DEVNULL, PIPE, Process
from pathlib import Path
from typing import Any

from drill_protocol import Call, Policy, Result, serve

IMAGE = "python:3.12-alpine"
PACKAGES = "/opt/jupyter/site-packages"
RELAY = Path(__file__).with_name("jupyter_relay.py").read_text()
# How long an interrupted cell has to stop, before its session is ended.
INTERRUPT_SECONDS = 1
LONGEST_MESSAGE_BYTES = 1 << 22

# The `docker run` of each open session.
kernels: dict[str, Process] = {}


def docker_run(name: str, policy: Policy) -> list[str]:
    """Replace these flags with those that your application uses: they are what is drilled."""
    owner = "uid=65532,gid=65532"
    temp = f"size={policy['tmpSizeMb']}m,nr_inodes={policy['tmpInodes']},{owner}"
    flags = f"""--rm --interactive --pull=never --name={name} --log-driver=none --network=none --ipc=none --read-only
        --user=65532:65532 --cap-drop=ALL --security-opt=no-new-privileges --ulimit=core=0
        --memory={policy["memoryMb"]}m --memory-swap={policy["memoryMb"]}m
        --cpu-shares={policy["cpuShares"]} --pids-limit={policy["pidsLimit"]}
        --tmpfs=/workspace:size={policy["workspaceSizeMb"]}m,nr_inodes={policy["workspaceInodes"]},{owner}
        --tmpfs=/tmp:{temp} --workdir=/workspace --env=HOME=/tmp --env=PYTHONPATH={PACKAGES}"""
    packages = f"--mount=type=bind,source={os.environ['JUPYTER_PACKAGES']},target={PACKAGES},readonly"
    return ["docker", "run", *flags.split(), packages, IMAGE, "python3", "-c", RELAY]


def send(kernel: Process, order: str | None) -> None:
    assert kernel.stdin
    kernel.stdin.write(json.dumps(order).encode() + b"\n")


async def receive(kernel: Process) -> Any:
    assert kernel.stdout
    line = await kernel.stdout.readline()
    if not line:
        raise EOFError("the kernel has ended")
    return json.loads(line)


async def collect(kernel: Process, streams: dict[str, bytes], cap: int) -> bool:
    """Keeps the head of each stream until the cell has ended. Returns whether it raised."""
    raised = False
    while (message := await receive(kernel)).get("execution_state") != "idle":
        if message["type"] == "error":
            raised, message = True, {"type": "stream", "name": "stderr", "text": "{ename}: {evalue}".format(**message)}
        if message["type"] == "stream":
            streams[message["name"]] = (streams[message["name"]] + message["text"].encode(errors="replace"))[:cap]
    return raised


async def execute(call: Call) -> Result:
    name, request, policy = call["session"], call["request"], call["policy"]
    if request["language"] != "python":
        return {"status": "runtime_unavailable"}
    if request.get("network") == "on" or request.get("dependencies"):
        return {"status": "blocked", "stderr": "this sandbox has no network, and installs nothing"}
    if name not in kernels:
        command = docker_run(name, policy)
        kernels[name] = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, limit=LONGEST_MESSAGE_BYTES
        )
        await receive(kernels[name])
    kernel, streams, asked = kernels[name], {"stdout": b"", "stderr": b""}, request.get("timeoutMs", 0)
    limit_ms = asked if 0 < asked < policy["timeoutMs"] else policy["timeoutMs"]
    send(kernel, request["code"])
    cell = asyncio.create_task(collect(kernel, streams, policy["maxOutputBytes"]))
    try:
        raised = await asyncio.wait_for(asyncio.shield(cell), limit_ms / 1000)
        outcome: Result = {"status": "error" if raised else "ok", "exitCode": int(raised)}
    except asyncio.TimeoutError:
        outcome = {"status": "timeout"}
    except (EOFError, ValueError):
        outcome = {"status": "error"}
    finally:
        if not cell.done():
            send(kernel, None)
            await asyncio.wait([cell], timeout=INTERRUPT_SECONDS)
        if cell.cancel() or cell.exception():
            await close(name)
    stdout, stderr = (streams[stream].decode(errors="ignore") for stream in ("stdout", "stderr"))
    return {**outcome, "stdout": stdout, "stderr": stderr}


async def close(name: str) -> None:
    if kernel := kernels.pop(name, None):
        # The engine ends it, since the guest could stop the relay. Closing its input covers one that is yet to start.
        assert kernel.stdin and kernel.stdout
        kernel.stdin.close()
        await (await asyncio.create_subprocess_exec("docker", "kill", name, stdout=DEVNULL, stderr=DEVNULL)).wait()
        while await kernel.stdout.read(65536):
            pass
        await kernel.wait()


if __name__ == "__main__":
    serve(execute, close)
