"""What the conformance suite runs as its client: the installed commands, as a user would type them."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

MAX_LOGINS = 3

scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def orkas(*arguments):
    result = json.loads(subprocess.run(["orkas", "mcp", *arguments, "--json"], stdout=subprocess.PIPE).stdout)
    print(result)
    return result


def orkas_with_login(*arguments):
    for _ in range(MAX_LOGINS):
        if (result := orkas(*arguments)).get("error", {}).get("code") != "needs_login":
            break
        if orkas("login", "suite").get("error", {}).get("code", "needs_login") != "needs_login":
            break
    return result


def options():
    for name in {"client_id", "client_secret"} & context.keys():
        yield from (f"--{name.replace('_', '-')}", context[name])
    if "private_key_pem" in context:
        Path("key.pem").write_text(context["private_key_pem"])
        yield from ("--private-key", "key.pem")
    if "client-credentials" in scenario:
        yield "--client-credentials"
    if "cimd" in scenario:
        yield from ("--client-id", "https://conformance-test.local/client-metadata.json")


def accept_defaults():
    """The user leaves each field of a server's form as it is."""
    watch = subprocess.Popen(["orkas", "approvals", "watch", "--json"], stdout=subprocess.PIPE)
    with watch:
        subprocess.run(["orkas", "approvals", "allow", json.loads(watch.stdout.readline())["id"]])
        watch.kill()


if "elicitation" in scenario:
    threading.Thread(target=accept_defaults, daemon=True).start()
orkas("add", "suite", "--url", sys.argv[1], *options())
for tool in orkas_with_login("tools", "suite").get("tools", ()):
    if "/" not in tool["name"]:
        orkas_with_login(
            "call", "suite", tool["name"], '{"a": 1, "b": 2}' if tool["name"] == "add_numbers" else "{}"
        )
subprocess.run(["orkas", "service", "stop"])  # The suite waits for its connections to close.
