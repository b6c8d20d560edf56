"""Connectors to real servers: the tests' own, and those that `.ci/mcp-peers` installs."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.machine import REPO, call, missing, program, wait_until

SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("mcp_server.py"))]
CALL = "call_connector_tool"


def add(machine, name="quirky", *quirks, options=(), grant=True):
    machine.orkas("mcp", "add", name, *options, "--", *SERVER, *quirks)
    if grant:
        allow(machine, name)


def allow(machine, name, *options):
    return machine.json("grants", "add", "--agent", "tester", "--connector", name, *options)


def use(tool, connector="quirky", **arguments):
    return {"connector": connector, "tool": tool, "arguments": arguments}


async def using(agent, tool, connector="quirky", *, fails=False, **arguments):
    return await call(agent, CALL, fails=fails, **use(tool, connector, **arguments))


async def found(agent, **arguments):
    return json.loads(await call(agent, "search_connector_tools", **arguments))


def about(machine, connector="quirky"):
    return json.loads(machine.orkas("mcp", "call", connector, "about").stdout)


def diary(machine):
    file = machine.workspace / "diary"
    return file.read_text().split() if file.exists() else []


def define(machine, *tools):
    (machine.workspace / "tools.json").write_text(json.dumps(tools))


def servers(machine):
    """The processes that run in the workspace, other than an agent's."""
    ours = (
        each for each in psutil.process_iter(["cwd", "cmdline"]) if each.info["cwd"] == str(machine.workspace)
    )
    return [
        each
        for each in ours
        if not {"cat"} & set(each.info["cmdline"]) and "orkas" not in str(each.info["cmdline"])
    ]


def peer(name):
    program("node")
    path = REPO / ".venv/mcp-peers/node_modules/.bin" / name
    return path if path.exists() else missing(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(machine, port, *argv, **variables):
    def accepts():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with machine.start(
        "env", f"PORT={port}", *(f"{k}={v}" for k, v in variables.items()), *argv, **quiet
    ) as process:
        wait_until(accepts)
        yield process
