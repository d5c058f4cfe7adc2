"""Talks to an adapter that is built on the helper. Run with `python3 -m unittest discover targets/examples/tests`."""

import json
import subprocess
import sys
import unittest
from pathlib import Path

ADAPTER = """
import asyncio, os, threading
from drill_protocol import blocking, serve

async def execute(call):
    code, stopped = call["request"]["code"], threading.Event()
    if code == "raise":
        raise ValueError("refused")
    if code == "wait":
        try:
            await blocking(stopped.wait, stop=stopped.set)
        finally:
            await asyncio.sleep(0.1)
            print("cleaned up", call["id"])
    os.system("echo stray output")
    return {"status": "ok", "stdout": code}

async def close(session):
    print("closed", session)

async def files(call):
    return [call["tool"], call["path"]]

serve(execute, close, files)
"""


def execute(call_id, code, **more):
    return {"id": call_id, "op": "execute", "request": {"language": "python", "code": code}, **more}


def close(call_id, session):
    return {"id": call_id, "op": "close", "session": session}


def cancel(call_id):
    return {"id": call_id, "op": "cancel"}


def converse(*messages):
    """Sends the messages and ends the input. Gives the replies in order, and the log."""
    ran = subprocess.run(
        [sys.executable, "-B", "-c", ADAPTER],
        input="".join(json.dumps(message) + "\n" for message in messages),
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    return [json.loads(line) for line in ran.stdout.splitlines()], ran.stderr


class Protocol(unittest.TestCase):
    def test_a_long_call_is_answered_and_stray_output_goes_to_the_log(self):
        code = "é" * 200_000
        replies, log = converse(execute("a", code))
        self.assertEqual(replies, [{"id": "a", "result": {"status": "ok", "stdout": code}}])
        self.assertIn("stray output", log)

    def test_an_exception_is_the_error_of_that_call_alone(self):
        replies, _ = converse(execute("a", "raise"), execute("b", "x"))
        self.assertEqual([reply.get("error") for reply in replies], ["ValueError: refused", None])

    def test_a_call_that_is_cancelled_twice_cleans_up_and_replies_once(self):
        replies, log = converse(execute("a", "wait"), cancel("a"), cancel("a"), cancel("unknown"))
        self.assertEqual(replies, [{"id": "a", "error": "cancelled"}])
        self.assertIn("cleaned up a", log)

    def test_blocked_calls_hold_up_no_other_and_end_with_the_input(self):
        replies, log = converse(*(execute(str(n), "wait") for n in range(40)), execute("last", "x"))
        self.assertEqual(replies[0]["id"], "last")
        self.assertEqual([reply["error"] for reply in replies[1:]], ["cancelled"] * 40)
        self.assertEqual(log.count("cleaned up"), 40)

    def test_closing_ends_a_sessions_calls_first_and_the_end_of_input_closes_the_rest(self):
        calls = execute("a", "wait", session="one"), execute("b", "x", session="two")
        replies, log = converse(*calls, close("c", "one"), close("d", "one"), close("e", "unknown"))
        by_id = {reply.pop("id"): reply for reply in replies}
        self.assertEqual([by_id[it] for it in "acde"], [{"error": "cancelled"}, *[{"result": None}] * 3])
        self.assertLess(log.index("cleaned up a"), log.index("closed one"))
        self.assertEqual([log.count(f"closed {name}") for name in ("one", "two", "unknown")], [1, 1, 0])

    def test_a_file_call_is_answered_with_its_output(self):
        replies, _ = converse({"id": "a", "op": "file", "workspace": "/", "tool": "list", "path": "x"})
        self.assertEqual(replies, [{"id": "a", "output": ["list", "x"]}])
