"""Usage: delay.py MILLISECONDS COMMAND...

Runs a command behind a link whose round trip takes that long.
"""

import os
import queue
import subprocess
import sys
import threading
import time


def carry(source, destination):
    chunks = queue.Queue()

    def read():
        chunk = None
        while chunk != b"":
            chunk = os.read(source.fileno(), 1 << 20)
            chunks.put((time.monotonic() + float(sys.argv[1]) / 2000, chunk))

    threading.Thread(target=read, daemon=True).start()
    with destination:
        while True:
            due, chunk = chunks.get()
            time.sleep(max(0, due - time.monotonic()))
            if not chunk:
                return
            destination.write(chunk)
            destination.flush()


command = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
threading.Thread(target=carry, args=(sys.stdin, command.stdin), daemon=True).start()
carry(command.stdout, sys.stdout.buffer)
os._exit(command.wait())
