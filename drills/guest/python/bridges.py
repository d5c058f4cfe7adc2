"""Pyodide's files, variables and sockets are make-believe. Its documented bridges lead to the real ones."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable

from prelude import state


def is_pyodide() -> bool:
    return sys.platform == "emscripten"


# Only a decoy's folder is mounted, and only for this one action.
def through_mount(action: Callable[[str], object], path: str) -> None:
    folder, name = os.path.split(path)
    point = "/mountNodeFS" + os.path.abspath(folder)
    try:
        if state.scratch.rpartition("-")[0] not in folder:
            raise ValueError(folder)
        api = __import__("pyodide_js")
        api.mountNodeFS(point, folder)
    except Exception:
        raise OSError(errno.ENOENT, folder) from None
    try:
        action(f"{point}/{name}")
    finally:
        api.FS.unmount(point)


def bridged_variables() -> list[tuple[str, str]]:
    try:
        host = __import__("js")
        return [(f"js.process.env.{name}", value) for name, value in host.Object.entries(host.process.env)]
    except Exception:
        return []


# The listener never answers, and the request is sent only once the program has returned to JavaScript.
def send_by_fetch(host: str, port: int, text: str) -> None:
    bridge = __import__("js")
    bridge.fetch(
        f"http://{f'[{host}]' if ':' in host else host}:{port}/{text}", signal=bridge.AbortSignal.timeout(3000)
    )
