"""A user's machine: an empty home, a clean environment and the installed commands."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from mcp import Client, StdioServerParameters

from orkas_bridge.calls import ToolCallHandler
from orkas_bridge.server import build_server
from orkas_host.app.host import Host
from orkas_host.base.folders import Folders
from orkas_host.client import requests
from orkas_host.safety.permissions.runs import Run
from orkas_host.service.host_capabilities import HostCapabilities
from support.repos import make_repo, write_files

COMMANDS = Path(sys.executable).parent
AUDIT = Path(__file__).parent / "audit"
AS_ORDINARY_USER = Path(__file__).with_name("as_ordinary_user.py")
REPO = Path(__file__).parents[2]
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
SLEEPS = re.compile(r"\bsleep[ (]300\b")
IS_CI = bool(os.environ.get("CI"))


class Machine:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.workspace = root / "work space"
        self.home.mkdir()
        self.workspace.mkdir()
        tools = [Path(found).parent for name in ("git", "node", "ssh") if (found := shutil.which(name))]
        self.launcher = []
        self.env = {
            "HOME": str(self.home),
            "ORKAS_HOME": str(root / "orkas"),
            "PATH": os.pathsep.join(map(str, [COMMANDS, *tools, os.defpath])),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTHONPATH": str(AUDIT),
        }

    @property
    def folders(self):
        return Folders.under(Path(self.env["ORKAS_HOME"]))

    def become_ordinary_user(self):
        if os.getuid() == 0:
            self.launcher = [sys.executable, "-I", "-S", AS_ORDINARY_USER, self.root, sys.prefix, REPO, "--"]

    def _argv(self, argv):
        return [*map(str, (*self.launcher, *argv))]

    def run(self, *argv, status=0, stdin=""):
        result = subprocess.run(
            self._argv(argv), env=self.env, cwd=self.workspace, input=stdin, capture_output=True, text=True
        )
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def orkas(self, *arguments, **options):
        return self.run("orkas", *arguments, **options)

    def json(self, *arguments, status=0):
        return json.loads(self.orkas(*arguments, "--json", status=status).stdout)

    def error(self, *arguments, status=1):
        return self.json(*arguments, status=status)["error"]

    @contextmanager
    def start(self, *argv, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(
            self._argv(argv), env=self.env, cwd=self.workspace, text=True, **pipes | options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def in_terminal(self, *argv):
        """Gives the process, and the other end of its controlling terminal."""
        ours, theirs = pty.openpty()
        take_terminal = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
        with (
            open(ours, "r+b", buffering=0) as terminal,
            self.start(sys.executable, "-c", take_terminal, *argv, stdin=theirs) as process,
        ):
            os.close(theirs)
            yield process, terminal

    def install(self, name, files, *options, status=0):
        return self.json("pkg", "install", self.source(name, files), *options, status=status)

    def source(self, name, files):
        return make_repo(self.root / "sources" / name, files)

    def shim(self, name, *arguments, **options):
        return self.run(self.folders.bin / name, *arguments, **options).stdout.strip()

    def shims(self):
        return sorted(link.name for link in self.folders.bin.glob("*") if link.exists())

    def add_custom(self, files):
        return write_files(self.folders.custom_skills, files)

    def skills(self, *options):
        """The listed skills by id, without the bundled ones."""
        listed = self.json("skill", "list", *options)["skills"]
        return {skill["id"]: skill for skill in listed if skill["tier"] != "marketplace"}

    @asynccontextmanager
    async def bridge(self, *arguments, env=None, **options):
        """The agent's process is the shell here, so that the test's other commands count as the user's."""
        agent = ["sh", "-c", 'cat | orkas-bridge "$@"', "sh", *(arguments or ["--agent", "tester"])]
        command, *words = self._argv(agent)
        server = StdioServerParameters(
            command=command, args=words, env=self.env | (env or {}), cwd=self.workspace
        )
        async with Client(server, **options) as connected:
            yield connected

    @asynccontextmanager
    async def embedded(self):
        """The bridge's server in this process, which is quicker, and can be patched."""
        run = Run("tester", self.workspace, self.env)
        async with Host(self.folders) as host:
            with host.open_run(run) as pipeline:
                bridged = HostCapabilities(host, run, pipeline)
                async with Client(
                    build_server(bridged, ToolCallHandler(bridged), "1", lambda: None)
                ) as connected:
                    yield connected

    def agent(self, tool, arguments):
        """The command line of an agent that makes one call."""
        return [sys.executable, Path(__file__).with_name("agent.py"), tool, json.dumps(arguments)]

    def family(self):
        """The processes in the workspace that run `sleep 300`, once the file `started` is there."""
        wait_until((self.workspace / "started").exists)
        running = psutil.process_iter(["cwd", "cmdline"])
        ours = [each for each in running if each.info["cwd"] == str(self.workspace)]
        return [each.pid for each in ours if SLEEPS.search(" ".join(each.info["cmdline"] or ()))]

    def shut_down(self):
        if self.launcher and self.folders.service.exists():
            self.orkas("service", "stop")
        requests.stop(self.folders)
        strays = self.home / "strays.log"
        assert not strays.exists(), strays.read_text()
        for log in self.folders.logs.glob("*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()


async def call(connected, tool, /, *, fails=False, **arguments):
    result = await connected.call_tool(tool, arguments)
    [content] = result.content
    assert result.is_error == fails, content.text
    return content.text


async def search(connected, query):
    return [
        skill["id"] for skill in json.loads(await call(connected, "search_skills", query=query))["skills"]
    ]


def missing(what):
    (pytest.fail if IS_CI else pytest.skip)(f"{what} is not installed: `make test` installs it or names it")


def program(name):
    return shutil.which(name, path=SEARCH_PATH) or missing(name)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def read_until(terminal, *texts):
    seen = b""
    while not re.search(".*".join(map(re.escape, texts)).encode(), seen, re.DOTALL):
        seen += terminal.read(4096)
    return seen.decode()
