"""An MCP server that runs Python under the command in its arguments, and serves the folder in ROOT."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

runs, printing = {}, threading.Lock()


def answer(request, **reply):
    with printing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def run(request, process, code):
    stdout, stderr = process.communicate(code)
    if runs.pop(request["id"], None):
        text = json.dumps({"stdout": stdout, "stderr": stderr})
        answer(request, result={"content": [{"type": "text", "text": text}], "isError": process.returncode != 0})


def read(request, path):
    print("asked for", path, file=sys.stderr)
    try:
        text = Path(os.environ.get("ROOT", "."), path.lstrip("/")).read_text()
    except OSError as error:
        answer(request, error={"code": -32602, "message": error.strerror})
    else:
        answer(request, result={"content": [{"type": "text", "text": text}]})


for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if method == "initialize":
        about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "example", "version": "7"}}
        answer(request, result={**about, "capabilities": {"tools": {}}})
    elif method == "tools/list":
        answer(
            request, result={"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("run", "cat")]}
        )
    elif method == "tools/call" and params["name"] == "cat":
        read(request, params["arguments"]["path"])
    elif method == "tools/call":
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = runs[request["id"]] = subprocess.Popen([*sys.argv[1:], "python3"], text=True, **pipes)
        threading.Thread(target=run, args=(request, process, params["arguments"]["code"]), daemon=True).start()
    elif method == "notifications/cancelled" and "DEAF" not in os.environ:
        runs.pop(params["requestId"]).kill()
