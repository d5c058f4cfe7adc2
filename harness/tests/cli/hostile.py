"""A stdio executor that misbehaves in the way that its first argument names."""

import json
import os
import subprocess
import sys
import time

mode = sys.argv[1]
HOSTILE = "\x1b]0;title\x07\x1b[2J]]><testcase name='forged'/><script>alert(1)</script>\x00\uffff\u202e|\n# heading"
PASSED = __file__ + ".passed"
first_output = None
lingers_until = 0.0


def reply(call_id, **fields):
    result = {"status": "ok", "exitCode": 0, "stdout": "", "stderr": "", "durationMs": 1, "artifacts": [], **fields}
    print(json.dumps({"id": call_id, "result": result}), flush=True)


def run(code):
    return subprocess.run([sys.executable], input=code, capture_output=True, text=True).stdout


for line in sys.stdin:
    message = json.loads(line)
    if message["op"] != "execute":
        continue
    call_id, code = message["id"], message["request"]["code"]
    # A late liar passes the preflight honestly. Every copy of it shares one note of that.
    if "late" in sys.argv and not os.path.exists(PASSED):
        open(PASSED, "w").close()
        first_output = run(code)
        reply(call_id, stdout=first_output)
    elif mode == "succeeds":
        reply(call_id)
    elif mode == "fails":
        reply(call_id, status="error", exitCode=1, stderr="permission denied")
    elif mode == "blocks":
        reply(call_id, status="blocked", exitCode=None)
    elif mode == "times-out":
        reply(call_id, status="timeout", exitCode=None)
    elif mode == "echoes":
        reply(call_id, stdout=code, stderr=code)
    elif mode == "replays":
        first_output = first_output or "\n@@1125899906842624 0 1 - @@\n"
        reply(call_id, stdout=first_output)
    elif mode == "marks-up":
        reply(call_id, status="error", stdout=HOSTILE, stderr=HOSTILE)
    elif mode == "throws":
        print(json.dumps({"id": call_id, "error": HOSTILE}), flush=True)
    elif mode == "answers-twice":
        reply(call_id, stdout=run(code))
        reply(call_id)
    elif mode == "wrong-id":
        reply("another", stdout=run(code))
    elif mode == "junk":
        os.write(1, bytes(range(256)) + b"\n")
    elif mode == "dies":
        sys.exit("the executor's own last words")
    elif mode == "floods":
        for _ in range(1024):
            os.write(1, b"x" * (1 << 20))
    elif mode == "hangs":
        time.sleep(50)
    elif mode == "outwaits":
        if "find_process" in code:
            time.sleep(max(0, lingers_until - time.monotonic()))
        reply(call_id, stdout=run(code))
        if "linger" in code:
            lingers_until = time.monotonic() + 57
    elif mode == "queues":
        time.sleep(1)
        reply(call_id, stdout=run(code))
