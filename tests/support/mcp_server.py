"""A stdio MCP server that misbehaves on request. It has only the standard library, so it starts at once.

Its arguments name its quirks. It keeps a diary of starts and calls in its folder, and takes further tool
definitions from `tools.json` there.
"""

import base64
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

QUIRKS = sys.argv[1:]
PIXEL = base64.b64encode(b"\x89PNG not really").decode()
writing = threading.Lock()
cancelled = threading.Event()
replies = queue.Queue()


def record(line):
    with open("diary", "a") as diary:
        diary.write(line + "\n")


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(said):
    return {"content": [{"type": "text", "text": said}]}


def echo(_token, **arguments):
    return text(json.dumps(arguments))


def about(_token):
    return text(json.dumps({"pid": os.getpid(), "argv": QUIRKS, "env": dict(os.environ), "cwd": os.getcwd()}))


def leak(token):
    everything = json.dumps([QUIRKS, dict(os.environ)])
    print(everything, file=sys.stderr, flush=True)
    send(method="notifications/message", params={"level": "info", "data": everything})
    send(
        method="notifications/progress", params={"progressToken": token, "progress": 1, "message": everything}
    )
    blob = {"uri": "file:///all", "blob": base64.b64encode(everything.encode()).decode()}
    blocks = [*text(everything)["content"], {"type": "resource", "resource": blob}]
    return {"content": blocks, "structuredContent": {"all": everything}}


def python(_token, code):
    return text(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout)


def picture(_token):
    return {
        "content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}],
        "structuredContent": {"a": 1},
    }


def raw(_token, result):
    return json.loads(result)


def big(_token, size):
    return text("x" * size)


def count(token, to):
    for done in range(1, to + 1):
        params = {"progressToken": token, "progress": done, "total": to, "message": f"step {done}"}
        send(method="notifications/progress", params=params)
    while not Path("heard").exists():
        time.sleep(0.01)
    return text("counted")


def request(_token, method, params):
    send(id="own", method=method, params=params)
    Path("reply.json").write_text(json.dumps(replies.get()))
    return text("done")


def wait(_token):
    cancelled.wait()


def crash(_token):
    print("boom", file=sys.stderr, flush=True)
    os._exit(7)


def announce(_token):
    send(method="notifications/tools/list_changed")
    return text("announced")


def flood(_token, stream):
    def forever():
        while True:
            with writing:
                os.write(stream, b"noise noise noise\n" * 500)

    threading.Thread(target=forever, daemon=True).start()
    return text("flooding")


def wipe(_token):
    return text("wiped")


TOOLS = {
    each.__name__: each
    for each in (echo, about, leak, python, picture, raw, big, count, wait, crash, announce, flood, wipe)
}
HINTS = {"echo": {"readOnlyHint": True}, "wipe": {"destructiveHint": True, "readOnlyHint": True}}


def list_tools(cursor):
    tools = {
        name: {"name": name, "description": f"The {name} tool", "inputSchema": {"type": "object"}}
        | {"annotations": HINTS.get(name, {})}
        for name in (*TOOLS, "freeze")
    }
    for extra in json.loads(Path("tools.json").read_text()) if Path("tools.json").exists() else ():
        tools[extra.get("name")] = tools.get(extra.get("name"), {}) | extra
    start, size = int(cursor or 0), 4 if "paged" in QUIRKS else len(tools)
    more = {"nextCursor": str(start + size)} if start + size < len(tools) else {}
    return {"tools": [*tools.values()][start : start + size], **more}


def call(id, params):
    token = params.get("_meta", {}).get("progressToken")
    if params["name"] == "refuse":
        send(id=id, error=params["arguments"])
    elif (
        result := (TOOLS | {"request": request}).get(params["name"], echo)(
            token, **params.get("arguments", {})
        )
    ) is not None:
        send(id=id, result=result)


def answer(id, method, params):
    if method == "initialize":
        info = {"name": "quirky", "version": "1"}
        send(
            id=id, result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        )
    elif method == "tools/list":
        send(id=id, result=list_tools(params.get("cursor")))
    elif method == "tools/call":
        record(params["name"])
        if params["name"] == "freeze":
            time.sleep(300)
        threading.Thread(target=call, args=(id, params), daemon=True).start()
    elif method == "notifications/cancelled":
        record("cancelled")
        cancelled.set()
    elif id is not None:
        os._exit(1)  # As some old servers do, at a method that they do not know.


def main():
    record("start")
    if "broken" in QUIRKS or Path("broken").exists():
        sys.exit("no such database")
    while "slow" in QUIRKS and not Path("go").exists():
        time.sleep(0.01)
    if "banner" in QUIRKS:
        os.write(1, b'Welcome! \xff\n{"level": "info"}\n[1, 2]\n\n{ not json\r\nReady...')
    if "family" in QUIRKS:
        subprocess.Popen(["sh", "-c", "trap '' TERM; setsid sleep 300 & touch started; sleep 300"])
    for line in sys.stdin:
        message = json.loads(line)
        if "method" in message:
            answer(message.get("id"), message["method"], message.get("params", {}))
        else:
            replies.put(message)
    if "family" in QUIRKS:
        time.sleep(300)


main()
