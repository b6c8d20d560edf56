"""A headless agent: `agent.py TOOL ARGUMENTS` makes one call through the bridge, and prints the result."""

import json
import subprocess
import sys

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def send(bridge, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=bridge.stdin, flush=True)


def connect(*argv):
    bridge = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    send(bridge, id=1, method="initialize", params=HELLO)
    bridge.stdout.readline()
    send(bridge, method="notifications/initialized")
    return bridge


if __name__ == "__main__":
    with connect("orkas-bridge", "--agent", "tester") as bridge:
        send(
            bridge,
            id=2,
            method="tools/call",
            params={"name": sys.argv[1], "arguments": json.loads(sys.argv[2])},
        )
        print(json.loads(bridge.stdout.readline())["result"]["content"][0]["text"])
