"""Time every command, bridge tool and console page in a usual home and in one ten times as full."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path

import anyio
import click
import httpx2
from mcp import Client

from corpus import Corpus
from homes import connected, fill
from orkas_host.cli.main import orkas
from run import environment, run
from scale_home import Home
from support import guarded_server
from support.providers import providing

ROUNDS = 7
MAX_GROWTH, MAX_LINEAR_GROWTH = 2, 10
LINEAR = re.compile(
    r"orkas (\w+ list|pkg (lock|sync|doctor))"
    r"|orkas (embeddings use|sync (init|join))"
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
    agent remove x; connect codex; disconnect codex; memory enable; memory disable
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
    provider add x --api openai --model x --base-url {model} --key-stdin; run Hello; chat
    conversation undo {newest}; embeddings use small --provider x; embeddings off
    reflect enable; reflect disable; provider remove x
    skill disable hello; skill enable hello; skill link hello --agent codex; skill unlink hello --agent codex
    secret rotate-key; conversation fork {conversation}; conversation remove {newest}
    conversation stop {conversation}; memory edit profile --stdin; memory erase --profile --yes
    skill new x{unique} --description x; exec --agent x -- true; setup --yes --no-model; uninstall --yes
    approvals allow {request}; approvals deny {request}; approvals watch --json; console --no-open
    dispatch codex Hello; pkg exec needy -- true; reflect undo {change}; secret unlock
    mcp add guarded --url {guarded}; mcp login guarded; mcp logout guarded; mcp remove guarded --yes
    sync init {home}/sync.git --json; sync now; sync status; sync show skill/gone; sync restore skill/gone
    sync resolve skill/gone; sync leave; sync join {home}/sync.git; secret reset --yes; service stop
"""
"""Each of these can be repeated after the last."""
TOOLS = {
    "search_skills": {"query": "design a page"},
    "read_skill": {"skill": "hello"},
    "run_skill": {"skill": "hello", "script": "hello.sh"},
    "run_command": {"command": "tool0"},
    "run_shell": {"command": "echo started; sleep 60", "background": True},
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

Steps = dict[str, Callable[[], Awaitable[float]]]
"""Each step returns its seconds."""


def listed(text: str) -> list[str]:
    return [each.strip() for each in re.split("[;\n]", text) if each.strip()]


async def timed(work: Callable[..., Awaitable[object]], *arguments: object) -> float:
    start = time.perf_counter()
    await work(*arguments)
    return time.perf_counter() - start


async def call_tool(home: Home, agent: Client, name: str) -> None:
    given = {
        key: each.format_map(home) if isinstance(each, str) else each for key, each in TOOLS[name].items()
    }
    result = await agent.call_tool(name, given)
    assert not result.is_error, result
    if name == "run_shell":
        home.values["job"] = re.search(r'"job": "(\w+)"', result.content[0].text)[1]


async def load_page(home: Home, console: httpx2.AsyncClient, path: str) -> None:
    async with console.stream("GET", f"changes?view={path.format_map(home)}") as response:
        received = b""
        async for data in response.aiter_bytes():
            if (view := (received := received + data).partition(b'data: {"view": ')[2]).count(b"\n"):
                break
        assert not view.startswith(b'{"error"'), view


@asynccontextmanager
async def commands(home: Home) -> AsyncIterator[Steps]:
    lines = [FLOOR, *(f"orkas {line}" for line in (*listed(READS), *listed(CHANGES)))]
    try:
        yield {line: partial(home.seconds_for, line) for line in lines}
    finally:
        run(["orkas", "service", "stop"], home.path)


@asynccontextmanager
async def tools(home: Home) -> AsyncIterator[Steps]:
    async with connected(home.path, home.path / "work") as agent:
        assert {tool.name for tool in (await agent.list_tools()).tools} == TOOLS.keys()
        yield {f"tool {name}": partial(timed, call_tool, home, agent, name) for name in TOOLS}


@asynccontextmanager
async def pages(home: Home) -> AsyncIterator[Steps]:
    argv, pipes = ["orkas", "console", "--no-open"], {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    async with AsyncExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(argv, env=environment(home.path), cwd=home.path, **pipes)
        )
        stack.callback(server.terminate)
        url = server.stdout.readline().decode().strip()
        console = await stack.enter_async_context(
            httpx2.AsyncClient(base_url=f"{url}api/", trust_env=False, timeout=60)
        )
        yield {f"page {path}": partial(timed, load_page, home, console, path) for path in listed(PAGES)}


async def time_all(homes: list[Home], only: str, rounds: int) -> dict[str, list[float]]:
    """Return each home's median, and the last home's first time, with cold caches. The homes take turns."""
    seconds = defaultdict(lambda: [[] for _ in homes])
    for interface in (commands, tools, pages):
        async with AsyncExitStack() as stack:
            steps = [await stack.enter_async_context(interface(home)) for home in homes]
            for name in [name for name in steps[0] if name == FLOOR or re.search(only, name)] * (1 + rounds):
                for each, times in zip(steps, seconds[name], strict=True):
                    times.append(await each[name]())
    return {
        name: [*(statistics.median(times[1:]) for times in each), each[-1][0]]
        for name, each in seconds.items()
    }


def rows(seconds: dict[str, list[float]]) -> Iterator[tuple[float, str]]:
    """Yield how far each step is over its target, and its line."""
    floor = statistics.mean(seconds[FLOOR][:2])
    targets = {f"orkas {line}": 2.5 for line in (*listed(READS), "sync status", "sync show skill/gone")}
    targets["orkas skill run hello hello.sh"] = 4
    for name, (usual, large, first) in seconds.items():
        growth = MAX_LINEAR_GROWTH if LINEAR.match(name) else MAX_GROWTH
        over = max(large / usual / growth, usual / floor / targets[name] if name in targets else 0)
        floors = f"{usual / floor:7.1f}" if name.startswith("orkas") else " " * 7
        times = f"{usual * 1000:7.0f} {large * 1000:7.0f} {first * 1000:7.0f} {large / usual:7.1f}"
        yield over, f"{times} {floors}  {name}{'  MISSED' if over > 1 else ''}"


def command_names(command: click.Command, words: str = "") -> Iterator[str]:
    if not isinstance(command, click.Group):
        yield from () if command.hidden or words.startswith(" pkg market") else [words.strip()]
        return
    for name in command.list_commands(context := click.Context(command)):
        yield from command_names(command.get_command(context, name), f"{words} {name}")


def check_that_all_are_listed() -> None:
    lines = (*listed(READS), *listed(CHANGES))
    missing = [
        name for name in command_names(orkas) if not any(f"{each} ".startswith(f"{name} ") for each in lines)
    ]
    assert not missing, f"These commands are not timed: {missing}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills, for its text")
    parser.add_argument("--only", default="", help="a pattern for the steps to time")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--keep", type=Path, help="a folder in which the homes are kept for the next run")
    arguments = parser.parse_args()
    check_that_all_are_listed()
    with tempfile.TemporaryDirectory() as scratch, guarded_server.serving() as guarded, providing() as model:
        paths = {times: (arguments.keep or Path(scratch)).resolve() / str(times) for times in (1, 10)}
        for times, path in paths.items():
            if not path.exists():
                fill(path, Corpus(arguments.repo), times)
        model.embed = lambda text: [*sha256(text.encode()).digest()]
        homes = [Home(path, model, guarded=guarded.url) for path in paths.values()]
        seconds = anyio.run(time_all, homes, arguments.only, arguments.rounds)
    print(
        "  usual   large   first  growth  floors  (milliseconds, and multiples of the time to import click)"
    )
    print("\n".join(line for _, line in sorted(rows(seconds), reverse=True)))
    sys.exit(max(rows(seconds))[0] > 1)


if __name__ == "__main__":
    main()
