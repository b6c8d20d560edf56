"""Time every command, bridge tool and console page in a usual home and in one ten times as full."""

import argparse
import json
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path

import anyio
import click
import httpx2
from mcp import Client, StdioServerParameters

from corpus import Corpus
from engine import Model
from homes import SERVER, fill, folders_in, hello, write
from orkas_host.cli.main import orkas
from run import environment, run

ROUNDS = 7
MAX_GROWTH, MAX_LINEAR_GROWTH = 2, 10
LINEAR = re.compile(
    r"orkas (\w+ list|pkg (lock|sync|doctor))"
    r"|page (connectors|conversations|grants|overview|packages|skills)$"
)
"""These show or handle every item."""
READS = """
    --help; agent list; agent show member0; approvals list; audit; config; conversation list
    conversation show {conversation}; embeddings show; grants list; kb list; kb search design; market list
    market search hello; mcp catalog; mcp list; mcp logs real; mcp show real; memory search design
    memory show; pkg config kit0; pkg info kit0; pkg list; project status; provider list; reflect log
    secret list; service status; skill check hello; skill list; skill search design; skill show hello
    skill why hello
"""
CHANGES = """
    skill run hello hello.sh; pkg verify kit0; pkg outdated kit0; pkg doctor; doctor
    mcp tools real; mcp call real about; mcp disable real; mcp enable real; memory export {home}/{unique}.zip
    agent new x --instructions x; agent edit x --description x; agent limit x --no-tools; agent unlimit x
    agent remove x; connect codex; disconnect codex; embeddings off; memory enable; memory disable
    grants add --agent x --shell; grants revoke --agent x --all; kb add {home}/extra; kb remove {home}/extra
    mcp add x -- {server}; mcp edit x --env A=1; mcp export x --to codex --yes; mcp remove x --yes
    mcp import {home}/servers.json --yes; mcp remove imported --yes
    pkg install {home}/extra --yes; pkg alias extra extra another; pkg disable extra; pkg enable extra --yes
    skill adopt extra; pkg update extra --yes; pkg rollback extra --yes
    pkg deps extra --yes; pkg lock {home}/lock.json; pkg sync {home}/lock.json --yes
    secret set KEY --for extra --plain; secret remove KEY --for extra; pkg remove extra --yes
    market add {home}/market --yes; market update; market install plugin@market --yes; pkg remove plugin --yes
    market remove market --yes; project add ./tools --yes; project install; project update --yes
    project run extra; project remove tools --yes; project prune --yes; project uninstall --yes
    provider add x --api openai --model x --base-url {model} --key-stdin; run Hello
    reflect enable; reflect disable; provider remove x
    skill disable hello; skill enable hello; skill link hello --agent codex; skill unlink hello --agent codex
    secret rotate-key; conversation fork {conversation}; conversation remove {newest}
    conversation stop {conversation}; memory edit profile --stdin; memory erase --profile --yes
    skill new x{unique} --description x; exec --agent x -- true; setup --yes --no-model; uninstall --yes
    service stop
"""
"""Each of these can be repeated after the last."""
STDIN = "0000000000000x01"
"""As the scripted model's key, this asks for no steps."""
TOOLS = {
    "search_skills": {"query": "design a page"},
    "read_skill": {"skill": "hello"},
    "run_skill": {"skill": "hello", "script": "hello.sh"},
    "run_command": {"command": "tool0"},
    "run_shell": {"command": "sleep 60", "background": True},
    "read_job": {"job": "{job}"},
    "stop_job": {"job": "{job}"},
    "search_connector_tools": {"query": "design a page"},
    "call_connector_tool": {"connector": "real", "tool": "about"},
    "search_knowledge": {"query": "design a page"},
    "read_knowledge": {"path": "{document}"},
}
PAGES = """
    audit; connectors; connectors/show&id=real; conversations; conversations/watch&id={conversation}; grants
    markets; memory; overview; packages; projects; skills; skills&query=design; skills/read&id=hello
"""
FLOOR = "python -c 'import click'"

Steps = dict[str, Callable[[], Awaitable[object]]]


def listed(text: str) -> list[str]:
    return [each.strip() for each in re.split("[;\n]", text) if each.strip()]


class Home:
    """The steps fill in their `{placeholders}` from this."""

    def __init__(self, path: Path, model: str) -> None:
        self.path, folders = path, folders_in(path)
        self._conversations, self._custom_skills = folders.conversations, folders.custom_skills
        self.values = {
            "model": model,
            "home": path,
            "server": shlex.join(SERVER),
            "document": min(path.glob("documents/*/*")),
        }
        self.values["conversation"] = self["newest"]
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
        write(path, {".codex/config.toml": "", "work/orkas.toml": ""})

    def __getitem__(self, name: str) -> object:
        if name == "unique":
            return time.time_ns()
        if name == "newest":
            return max(self._conversations.iterdir(), key=lambda each: each.stat().st_mtime_ns).name
        return self.values[name]

    async def command(self, line: str) -> None:
        if line.startswith("orkas skill adopt"):
            shutil.rmtree(self._custom_skills / "extra", ignore_errors=True)
        elif line.startswith("orkas pkg update"):
            write(self.path / "extra", {"version": str(self["unique"])})
        argv = shlex.split(line.format_map(self))
        run(argv, self.path, self.path / "work", stdin=STDIN)

    async def tool(self, agent: Client, name: str) -> None:
        given = {
            key: each.format_map(self) if isinstance(each, str) else each for key, each in TOOLS[name].items()
        }
        result = await agent.call_tool(name, given)
        assert not result.is_error, result
        if name == "run_shell":
            self.values["job"] = re.search(r'"job": "(\w+)"', result.content[0].text)[1]

    async def page(self, console: httpx2.AsyncClient, path: str) -> None:
        async with console.stream("GET", f"changes?view={path.format_map(self)}") as response:
            first = await anext(
                line async for line in response.aiter_lines() if line.startswith('data: {"view"')
            )
            assert '{"error"' not in first[:30], first


@asynccontextmanager
async def connected(home: Path, workspace: Path) -> AsyncIterator[Client]:
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "a"], env=environment(home), cwd=workspace
    )
    async with AsyncExitStack() as stack:
        stack.callback(run, ["orkas", "service", "stop"], home)
        yield await stack.enter_async_context(Client(bridge))


@asynccontextmanager
async def commands(home: Home) -> AsyncIterator[Steps]:
    lines = [FLOOR, *(f"orkas {line}" for line in (*listed(READS), *listed(CHANGES)))]
    try:
        yield {line: partial(home.command, line) for line in lines}
    finally:
        run(["orkas", "service", "stop"], home.path)


@asynccontextmanager
async def tools(home: Home) -> AsyncIterator[Steps]:
    async with connected(home.path, home.path / "work") as agent:
        assert {tool.name for tool in (await agent.list_tools()).tools} == TOOLS.keys()
        yield {f"tool {name}": partial(home.tool, agent, name) for name in TOOLS}


@asynccontextmanager
async def pages(home: Home) -> AsyncIterator[Steps]:
    argv, pipes = ["orkas", "console", "--no-open"], {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    async with AsyncExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(argv, env=environment(home.path), cwd=home.path, **pipes)
        )
        stack.callback(server.terminate)
        url = server.stdout.readline().decode().strip()
        console = await stack.enter_async_context(httpx2.AsyncClient(base_url=f"{url}api/", trust_env=False))
        yield {f"page {path}": partial(home.page, console, path) for path in listed(PAGES)}


async def time_all(homes: list[Home], only: str, rounds: int) -> dict[str, list[float]]:
    """The homes take turns at each step, and the first round warms caches."""
    seconds = defaultdict(lambda: [[] for _ in homes])
    for interface in (commands, tools, pages):
        async with AsyncExitStack() as stack:
            steps = [await stack.enter_async_context(interface(home)) for home in homes]
            for name in [name for name in steps[0] if name == FLOOR or re.search(only, name)] * (1 + rounds):
                for each, times in zip(steps, seconds[name], strict=True):
                    start = time.perf_counter()
                    await each[name]()
                    times.append(time.perf_counter() - start)
    return {name: [statistics.median(times[1:]) for times in each] for name, each in seconds.items()}


def rows(seconds: dict[str, list[float]]) -> Iterator[tuple[float, str]]:
    """Yield how far each step is over its target, and its line."""
    floor = statistics.mean(seconds[FLOOR])
    targets = {f"orkas {line}": 2.5 for line in listed(READS)} | {"orkas skill run hello hello.sh": 4}
    for name, (usual, large) in seconds.items():
        growth = MAX_LINEAR_GROWTH if LINEAR.match(name) else MAX_GROWTH
        over = max(large / usual / growth, usual / floor / targets[name] if name in targets else 0)
        floors = f"{usual / floor:7.1f}" if name.startswith("orkas") else " " * 7
        times = f"{usual * 1000:7.0f} {large * 1000:7.0f} {large / usual:7.1f}"
        yield over, f"{times} {floors}  {name}{'  MISSED' if over > 1 else ''}"


def command_names(command: click.Command, words: str = "") -> Iterator[str]:
    if not isinstance(command, click.Group):
        yield from () if command.hidden or words.startswith(" pkg market") else [words.strip()]
        return
    for name in command.list_commands(context := click.Context(command)):
        yield from command_names(command.get_command(context, name), f"{words} {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills, for its text")
    parser.add_argument("--only", default="", help="a pattern for the steps to time")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--keep", type=Path, help="a folder in which the homes are kept for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths = {times: (arguments.keep or Path(scratch)).resolve() / str(times) for times in (1, 10)}
        for times, path in paths.items():
            if not path.exists():
                fill(path, Corpus(arguments.repo), times)
        model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        homes = [Home(path, f"http://127.0.0.1:{model.server_port}") for path in paths.values()]
        seconds = anyio.run(time_all, homes, arguments.only, arguments.rounds)
    print("  usual   large  growth  floors  (milliseconds, and multiples of the time to import click)")
    print("\n".join(line for _, line in sorted(rows(seconds), reverse=True)))
    timed = (*listed(READS), *listed(CHANGES))
    others = (
        name for name in command_names(orkas) if not any(f"{each} ".startswith(f"{name} ") for each in timed)
    )
    print(f"Not timed here: {', '.join(others)}")
    sys.exit(max(rows(seconds))[0] > 1)


if __name__ == "__main__":
    main()
