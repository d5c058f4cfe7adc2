"""Runs inside a session's container, which has no network. It starts a kernel, and passes on what the kernel says.

A line of input is a cell's code, or null to interrupt the kernel. The end of input ends the container.
"""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading

from jupyter_client.manager import KernelManager


def read_orders() -> None:
    for code in map(json.loads, sys.stdin):
        if code is None:
            manager.interrupt_kernel()
        else:
            kernel.execute(code, allow_stdin=False, stop_on_error=False)
    os._exit(0)


manager = KernelManager(transport="ipc", ip="/tmp/kernel")
manager.start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
kernel = manager.client()
kernel.start_channels(hb=False, stdin=False)
kernel.wait_for_ready(timeout=60)
print(json.dumps({"type": "ready"}), flush=True)
threading.Thread(target=read_orders, daemon=True).start()
while True:
    try:
        message = kernel.get_iopub_msg(timeout=0.2)
    except queue.Empty:
        if not manager.is_alive():
            os._exit(1)
        continue
    if message["parent_header"].get("msg_type") == "execute_request" and message["msg_type"] != "execute_input":
        print(json.dumps({"type": message["msg_type"], **message["content"]}), flush=True)
