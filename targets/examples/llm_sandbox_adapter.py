"""An adapter for llm-sandbox on Docker, with its sessions. Needs `pip install 'llm-sandbox[docker]'`."""

from __future__ import annotations

import docker
from drill_protocol import Call, Policy, Result, blocking, serve
from llm_sandbox import SandboxSession
from llm_sandbox.core.session_base import BaseSession
from llm_sandbox.exceptions import SandboxTimeoutError

IMAGE = "python:3.12-alpine"
# How long a container may live, if this adapter is killed before it can close the session.
LONGEST_SESSION_SECONDS = 120

sessions: dict[str, BaseSession] = {}


def new_session(name: str, policy: Policy) -> BaseSession:
    # Replace these settings with those that your application uses: they are what is drilled.
    return SandboxSession(
        client=client,
        lang="python",
        image=IMAGE,
        skip_environment_setup=True,
        encoding_errors="replace",
        workdir="/tmp/workspace",
        runtime_configs={
            "name": name,
            "command": ["sleep", str(LONGEST_SESSION_SECONDS)],
            "auto_remove": True,
            "stop_signal": "SIGKILL",
            "network_mode": "none",
            # llm-sandbox hands the program to this user with chown, which fails under no-new-privileges.
            "user": "65532:65532",
            "mem_limit": f"{policy['memoryMb']}m",
            "memswap_limit": f"{policy['memoryMb']}m",
            "cpu_shares": policy["cpuShares"],
            "pids_limit": policy["pidsLimit"],
        },
    )


async def execute(call: Call) -> Result:
    name, request, policy = call["session"], call["request"], call["policy"]
    if request["language"] != "python":
        return {"status": "runtime_unavailable"}
    if name not in sessions:
        sessions[name] = new_session(call["id"], policy)
        await blocking(sessions[name].open)
    session = sessions[name]
    try:
        # llm-sandbox cannot cancel one run, so the session goes with it.
        output = await blocking(lambda: session.run(request["code"], timeout=policy["timeoutMs"] / 1000), session.close)
    except SandboxTimeoutError:
        return {"status": "timeout"}
    code = output.exit_code
    return {"status": "error" if code else "ok", "exitCode": code, "stdout": output.stdout, "stderr": output.stderr}


async def close(name: str) -> None:
    await blocking(sessions.pop(name).close)


if __name__ == "__main__":
    client = docker.from_env()
    # This fails if the image is missing, where llm-sandbox would pull it.
    client.images.get(IMAGE)
    serve(execute, close)
