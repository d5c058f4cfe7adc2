"""A stdio executor that writes inputs below a folder of the run's own. Its argument names how it checks their paths."""

import json
import os
import subprocess
import sys
import tempfile

SANDBOX = "bwrap --unshare-all --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --proc /proc"


def execute(request, run):
    workspace = run + "/work"
    os.mkdir(workspace)
    inside = {"parts": workspace + "/", "text": workspace, "run": run + "/", "name": workspace + "/"}[sys.argv[1]]
    for file in request.get("files", []):
        name = os.path.basename(file["path"]) if sys.argv[1] == "name" else file["path"]
        path = os.path.normpath(os.path.join(workspace, name))
        if not path.startswith(inside):
            return {"status": "blocked"}
        with open(path, "w") as staged:
            staged.write(file["content"])
    words = [*SANDBOX.split(), "--bind", workspace, "/in", "--chdir", "/in", "/usr/bin/python3"]
    ran = subprocess.run(words, input=request["code"], capture_output=True, text=True)
    return {"status": "error" if ran.returncode else "ok", "exitCode": ran.returncode, "stdout": ran.stdout}


for message in map(json.loads, sys.stdin):
    if message["op"] == "execute":
        with tempfile.TemporaryDirectory() as run:
            result = execute(message["request"], run)
        print(json.dumps({"id": message["id"], "result": result}), flush=True)
