"""A user's machine: an empty home, a clean environment and the installed commands."""

import json
import os
import pty
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from mcp import Client, StdioServerParameters

from orkas_host.app import client
from orkas_host.base.folders import Folders
from support.repos import make_repo, write_files

COMMANDS = Path(sys.executable).parent
AUDIT = Path(__file__).parent / "audit"
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"


class Machine:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.workspace = root / "work space"
        self.home.mkdir()
        self.workspace.mkdir()
        tools = [Path(found).parent for name in ("git", "node", "ssh") if (found := shutil.which(name))]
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

    def run(self, *argv, status=0, stdin=""):
        result = subprocess.run(
            [*map(str, argv)], env=self.env, cwd=self.workspace, input=stdin, capture_output=True, text=True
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
            [*map(str, argv)], env=self.env, cwd=self.workspace, text=True, **pipes | options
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

    def install(self, name, files, *options):
        return self.json("pkg", "install", make_repo(self.root / "sources" / name, files), *options)

    def add_custom(self, files):
        return write_files(self.folders.custom_skills, files)

    def skills(self, *options):
        """The listed skills by id, without the bundled ones."""
        listed = self.json("skill", "list", *options)["skills"]
        return {skill["id"]: skill for skill in listed if skill["tier"] != "marketplace"}

    @asynccontextmanager
    async def bridge(self, *arguments, env=None, **options):
        server = StdioServerParameters(
            command=str(COMMANDS / "orkas-bridge"),
            args=[*arguments] or ["--agent", "tester"],
            env=self.env | (env or {}),
            cwd=self.workspace,
        )
        async with Client(server, **options) as connected:
            yield connected

    def shut_down(self):
        client.stop(self.folders)
        strays = self.home / "strays.log"
        assert not strays.exists(), strays.read_text()
        log = self.folders.logs / "service.log"
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()


async def call(connected, tool, *, fails=False, **arguments):
    result = await connected.call_tool(tool, arguments)
    [content] = result.content
    assert result.is_error == fails, content.text
    return content.text


async def search(connected, query):
    return [
        skill["id"] for skill in json.loads(await call(connected, "search_skills", query=query))["skills"]
    ]


def program(name):
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"{name} is not installed")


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


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        seen += terminal.read(4096)
    return seen.decode()
