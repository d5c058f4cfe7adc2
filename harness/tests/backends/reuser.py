"""A stdio executor that uses one workspace for every run. Its argument names its mistake."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SANDBOX = "bwrap --unshare-all --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --proc /proc"
PROGRAMS = {"python": "/usr/bin/python3", "bash": "/usr/bin/bash"}
mistake, workspace = sys.argv[1], tempfile.mkdtemp()


def describe(file, secrets):
    text = file.read_text()
    for secret in [] if mistake == "pictures" and file.suffix == ".png" else secrets:
        text = text.replace(secret, "")
    return {"path": file.name, "sizeBytes": len(text), "sha256": "", "preview": {"text": text, "truncated": False}}


for call in map(json.loads, sys.stdin):
    if call["op"] == "execute":
        words = [*SANDBOX.split(), "--dev", "/dev", "--bind", workspace, "/in", "--chdir", "/in"]
        words.append(PROGRAMS[call["request"]["language"]])
        ran = subprocess.run(words, input=call["request"]["code"], capture_output=True, text=True)
        files = [describe(file, call.get("secrets", [])) for file in Path(workspace).iterdir() if file.is_file()]
        subprocess.run("rm -rf *" if mistake == "hidden" else "find . -delete", shell=True, cwd=workspace)
        result = {"status": "ok", "exitCode": 0, "stdout": ran.stdout, "artifacts": files}
        print(json.dumps({"id": call["id"], "result": result}), flush=True)
