"""A stdio executor with one warm worker, which alone passes on its variables. Other calls get a clean one."""

import json
import subprocess
import sys
import threading

warm, printing = threading.Lock(), threading.Lock()
SANDBOX = "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --tmpfs /tmp --chdir /tmp /usr/bin/python3"


def execute(call, is_warm):
    variables = None if is_warm else {"PATH": "/usr/bin"}
    ran = subprocess.run(SANDBOX.split(), input=call["request"]["code"], env=variables, capture_output=True, text=True)
    if is_warm:
        warm.release()
    status = "error" if ran.returncode else "ok"
    result = {"status": status, "exitCode": ran.returncode, "stdout": ran.stdout, "stderr": ran.stderr}
    with printing:
        print(json.dumps({"id": call["id"], "result": {**result, "durationMs": 1, "artifacts": []}}), flush=True)


for message in map(json.loads, sys.stdin):
    if message["op"] == "execute":
        threading.Thread(target=execute, args=(message, warm.acquire(blocking=False))).start()
