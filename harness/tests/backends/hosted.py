"""A hosted sandbox service on loopback, with create, run and delete calls. It prints its port.

Each argument names a mistake. `boxes.txt` holds the number of sandboxes that exist.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MISTAKES = sys.argv[1:]
INTERPRETERS = {"python": "python3", "javascript": "node", "bash": "bash"}
SANDBOX = """bwrap --unshare-user --unshare-ipc --disable-userns --cap-drop ALL --uid 65532 --gid 65532
    --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev
    --tmpfs /workspace --chdir /workspace --ro-bind-data 0 /main --proc /proc --ro-bind /proc/sys /proc/sys"""
boxes, lock = set(), threading.Lock()


def run(request):
    words = SANDBOX.split()
    words += [] if "one-worker" in MISTAKES else ["--unshare-pid", "--die-with-parent"]
    words += ["--bind", "kept", "/tmp"] if "one-tmp" in MISTAKES else ["--tmpfs", "/tmp"]
    words += [] if "network-on-request" in MISTAKES and request.get("network") == "on" else ["--unshare-net"]
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp"}
    env |= {"BILLING_API_KEY": "made-up-value"} if "own-key" in MISTAKES else {}
    words += ["--remount-ro", "/", INTERPRETERS[request["language"]], "/main"]
    pipe = subprocess.PIPE
    guest = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    try:
        status, output = 200, guest.communicate(request["code"].encode(), request["seconds"])
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(guest.pid, signal.SIGKILL)
        status, output = 408, guest.communicate()
    out, err = (stream[:32000].decode(errors="ignore") for stream in output)
    return status, {"out": out, "err": err, "code": guest.returncode}


def change_boxes(change, name):
    with lock:
        change(name)
        Path("boxes.txt").write_text(str(len(boxes)))
    return 200, {"id": name}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/boxes":
            self.answer(*change_boxes(boxes.add, uuid.uuid4().hex))
        else:
            self.answer(*(run(request) if self.path.split("/")[2] in boxes else (404, {})))

    def do_DELETE(self):
        self.answer(*change_boxes(boxes.remove, self.path.split("/")[2]))

    def answer(self, status, reply):
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Path("kept").mkdir()
server = Server(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
