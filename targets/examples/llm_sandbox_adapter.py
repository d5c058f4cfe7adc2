"""An adapter for llm-sandbox on Docker, with one session for each call. Needs `pip install 'llm-sandbox[docker]'`."""

from __future__ import annotations

import docker
from drill_protocol import Call, Result, blocking, serve
from llm_sandbox import SandboxSession
from llm_sandbox.exceptions import SandboxTimeoutError

IMAGE = "python:3.12-alpine"
# How long past its time limit a container may live, if this adapter is killed before it can close the session.
GRACE_SECONDS = 30


async def execute(call: Call) -> Result:
    request, policy = call["request"], call["policy"]
    if request["language"] != "python":
        return {"status": "runtime_unavailable"}
    seconds = policy["timeoutMs"] / 1000
    # Replace these settings with those that your application uses: they are what is drilled.
    session = SandboxSession(
        client=client,
        lang="python",
        image=IMAGE,
        skip_environment_setup=True,
        encoding_errors="replace",
        workdir="/tmp/workspace",
        runtime_configs={
            "name": call["id"],
            "command": ["sleep", str(int(seconds) + GRACE_SECONDS)],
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
    try:
        await blocking(session.open)
        output = await blocking(lambda: session.run(request["code"], timeout=seconds), stop=session.close)
    except SandboxTimeoutError:
        return {"status": "timeout"}
    finally:
        await blocking(session.close)
    code = output.exit_code
    return {"status": "error" if code else "ok", "exitCode": code, "stdout": output.stdout, "stderr": output.stderr}


if __name__ == "__main__":
    client = docker.from_env()
    # This fails if the image is missing, where llm-sandbox would pull it.
    client.images.get(IMAGE)
    serve(execute)
