"""A filled home in which commands are timed, and what some of them need first, which is not timed."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from homes import SERVER, folders_in, hello, write
from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.memory.paths import MemoryPaths
from run import environment
from support import agent
from support.machine import read_until, wait_until
from support.providers import Provider, call
from support.wheels import write_wheel

STDIN = "a-key-or-a-message"
UNTIL_FIRST_LINE = ("orkas approvals watch", "orkas console")
BROWSER = f"#!{sys.executable} -I\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
CODEX = f"""#!{sys.executable} -I
import json, sys, tomllib
sys.path.append({str(Path(agent.__file__).parent)!r})
from agent import connect, send

[server] = tomllib.loads(sys.argv[sys.argv.index("-c") + 1])["mcp_servers"].values()
with connect(server["command"], *server["args"]) as bridge:
    send(bridge, id=2, method="tools/list")
    bridge.stdout.readline()
print(json.dumps(dict(type="turn.completed", usage=dict(input_tokens=1, output_tokens=1))))
"""
"""This stands in for Codex. It loads the bridge, and ends its turn."""


class Home:
    """The steps fill in their `{placeholders}` from this."""

    def __init__(self, path: Path, model: Provider, **values: object) -> None:
        self.path, self.folders, self.model = path, folders_in(path), model
        self.values = {
            "home": path,
            "model": model.base_url("openai"),
            "server": shlex.join(SERVER),
            "document": min(path.glob("documents/*/*")),
            **values,
        }
        self.values["conversation"] = self["newest"]
        self.outputs: dict[str, str] = {}
        self.stdin = STDIN
        self._environment = environment(path) | {"BROWSER": f"{path}/bin/browser"}
        self._environment["PROMPT_TOOLKIT_NO_CPR"] = "1"  # No real terminal reports the cursor's position.
        self._environment["PATH"] = f"{path}/bin:{self._environment['PATH']}"
        extra = {**hello("extra"), "bin/extra": "#!/bin/sh\n"}
        market = {"name": "market", "plugins": [{"name": "plugin", "source": "./plugin"}]}
        write(path, {"servers.json": json.dumps({"mcpServers": {"imported": {"command": "true"}}})})
        write(path / "market", {".claude-plugin/marketplace.json": json.dumps(market)})
        for folder, files in {
            "extra": extra,
            "work/tools": extra,
            "market/plugin/skills": hello("p"),
        }.items():
            write(path / folder, files)
        write(
            path,
            {".codex/config.toml": "", "work/orkas.toml": "", "bin/browser": BROWSER, "bin/codex": CODEX},
        )

    def __getitem__(self, name: str) -> object:
        if name == "unique":
            return time.time_ns()
        if name == "newest":
            return max(self.folders.conversations.iterdir(), key=lambda each: each.stat().st_mtime_ns).name
        return self.values[name]

    async def seconds_for(self, line: str) -> float:
        prepare = next((each for start, each in _PREPARATIONS.items() if line.startswith(start)), nullcontext)
        with prepare(self), ExitStack() as running:
            start = time.perf_counter()
            if line == "orkas chat":
                self._chat_until_a_reply(running)
            elif line.startswith(UNTIL_FIRST_LINE):
                assert running.enter_context(self.started(line)).stdout.readline(), line
            else:
                self.run(line)
            return time.perf_counter() - start

    def _chat_until_a_reply(self, running: ExitStack) -> None:
        ours, theirs = pty.openpty()
        terminal = running.enter_context(open(ours, "r+b", buffering=0))  # noqa: SIM115
        running.enter_context(self.started("orkas chat", stdin=theirs, stdout=theirs, stderr=theirs))
        os.close(theirs)
        read_until(terminal, ">")
        terminal.write(b"Hello\r")
        read_until(terminal, "Done.")

    def run(self, line: str) -> str:
        with self.started(line, stderr=subprocess.STDOUT) as process:
            self.outputs[line] = output = process.communicate(self.stdin)[0]
        assert process.returncode == 0, (line, output)
        return output

    @contextmanager
    def started(self, line: str, **given: int) -> Iterator[subprocess.Popen[str]]:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, **given}
        argv = shlex.split(line.format_map(self))
        with subprocess.Popen(
            argv, env=self._environment, cwd=self.path / "work", text=True, **streams
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


@contextmanager
def _no_adopted_skill(home: Home) -> Iterator[None]:
    shutil.rmtree(home.folders.custom_skills / "extra", ignore_errors=True)
    yield


@contextmanager
def _new_version(home: Home) -> Iterator[None]:
    write(home.path / "extra", {"version": str(home["unique"])})
    yield


@contextmanager
def _package_with_dependency(home: Home) -> Iterator[None]:
    folder = write(home.path / "needy", {**hello("needy"), "requirements.txt": "./pad-1.0-py3-none-any.whl"})
    write_wheel(folder, "pad", "1.0", {"pad.py": ""})
    home.run("orkas pkg install {home}/needy --yes")
    yield
    home.run("orkas pkg remove needy --yes")


@contextmanager
def _waiting_call(home: Home) -> Iterator[None]:
    def requests() -> list[dict[str, str]]:
        return json.loads(home.run("orkas approvals list --json"))["pending"]

    home.values["call"] = shlex.join([sys.executable, agent.__file__, "run_shell", '{"command": "eval $X"}'])
    with home.started("{call}"):
        home.values["request"] = wait_until(requests)[0]["id"]
        yield
    wait_until(lambda: not requests())


@contextmanager
def _turn_that_wrote(home: Home) -> Iterator[None]:
    home.model.steps.append(call("write_file", path="made.txt", content="Some words"))
    home.run("orkas run Write")
    yield


@contextmanager
def _learned_change(home: Home) -> Iterator[None]:
    change = LearnedChange("competence.md", None, "Check the dates.", "A correction")
    ReflectionHistory(MemoryPaths(home.folders, "member0")).apply(change)
    home.values["change"] = change.id
    yield


@contextmanager
def _vault_put_back(home: Home) -> Iterator[None]:
    home.run("orkas service stop")
    with tempfile.TemporaryDirectory() as copies:
        files = [
            each
            for folder in (home.folders.data, home.folders.config)
            for each in folder.iterdir()
            if each.is_file()
        ]
        kept = {file: shutil.copy2(file, f"{copies}/{number}") for number, file in enumerate(files)}
        yield
        for file, copy in kept.items():
            shutil.copy2(copy, file)


@contextmanager
def _empty_remote(home: Home) -> Iterator[None]:
    shutil.rmtree(home.path / "sync.git", ignore_errors=True)
    home.run("git init --bare {home}/sync.git")
    yield


@contextmanager
def _deleted_skill(home: Home) -> Iterator[None]:
    write(home.folders.custom_skills, hello("gone"))
    home.run("orkas sync now")
    shutil.rmtree(home.folders.custom_skills / "gone")
    home.run("orkas sync now")
    yield


@contextmanager
def _key_on_stdin(home: Home) -> Iterator[None]:
    [shown] = (output for line, output in home.outputs.items() if line.startswith("orkas sync init"))
    home.stdin = json.loads(shown)["key"]
    yield
    home.stdin = STDIN
    home.run("orkas sync leave")


_PREPARATIONS: dict[str | tuple[str, ...], Callable[[Home], AbstractContextManager[None]]] = {
    "orkas skill adopt": _no_adopted_skill,
    "orkas pkg update": _new_version,
    "orkas pkg exec": _package_with_dependency,
    ("orkas approvals allow", "orkas approvals deny", "orkas approvals watch"): _waiting_call,
    "orkas conversation undo": _turn_that_wrote,
    "orkas reflect undo": _learned_change,
    "orkas secret reset": _vault_put_back,
    "orkas sync init": _empty_remote,
    ("orkas sync show", "orkas sync resolve"): _deleted_skill,
    "orkas sync join": _key_on_stdin,
}
