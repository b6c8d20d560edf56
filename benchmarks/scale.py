"""Time work whose cost should stay flat as a user's library or history grows. The worst comes first."""

import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from orkas_host.base.folders import Folders
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.store import Connectors, save
from orkas_host.connectors.tool_list import ToolList, store_tool_list
from orkas_host.safety.permissions.audit import FORMAT, AuditEntry
from orkas_host.safety.vault.store import Vault
from run import environment, medians, report, run

SEARCHES = 200
WORDS = sorted(
    {word for word in json.__doc__.lower().split() + random.__doc__.lower().split() if word.isalpha()}
)

Result = tuple[str, dict[str, float], float]
"""This is the work, the time that is judged and the one it is compared with, and the target ratio."""


def folders_in(home: Path) -> Folders:
    paths = json.loads(run(["orkas", "config", "--json"], home))["paths"]
    return Folders(*(Path(paths[name]) for name in Folders._fields))


def reading_commands(home: Path) -> Iterator[Result]:
    for command in ("--help", "mcp list", "agent list", "config", "pkg list", "skill list", "audit"):
        commands = {"orkas": ["orkas", *command.split()], "click": [sys.executable, "-c", "import click"]}
        yield f"orkas {command}", medians(commands, lambda _: home), 2.5


def audit(scratch: Path) -> Result:
    entry = AuditEntry(
        "", time.time(), "agent", "run", "/work", "read_skill", {}, [], 20, True, "default", "done"
    )
    sizes = {"500,000 entries": 500_000, "1,000 entries": 1000}
    for name, count in sizes.items():
        (folder := folders_in(scratch / name).audit).mkdir(parents=True)
        with (folder / time.strftime("%Y-%m-%d.jsonl", time.gmtime())).open("w") as log:
            log.writelines(
                json.dumps({"format": FORMAT, **vars(entry), "id": str(n)}) + "\n" for n in range(count)
            )
        assert run(["orkas", "audit", "--limit", "10"], scratch / name).count("read_skill") == 10
    commands = {name: ["orkas", "audit", "--limit", "10"] for name in sizes}
    return "audit --limit 10", medians(commands, lambda name: scratch / name), 1.2


def add_connectors(home: Path, count: int, words: random.Random) -> None:
    """A stored list of tools is all that a search needs, so no server is started."""
    folders = folders_in(home)
    connectors = Connectors(folders, Vault(folders, environment(home)))
    for id in (f"custom-{number}" for number in range(count)):
        names = ("_".join(words.sample(WORDS, 3)) for _ in range(100))
        schema = {"properties": {word: {"type": "string"} for word in words.sample(WORDS, 6)}}
        tools = {
            name: {"name": name, "description": " ".join(words.sample(WORDS, 20)), "inputSchema": schema}
            for name in names
        }
        revision = save(connectors, id, ConnectorConfig("stdio", ("false",)), "")[1].revision
        store_tool_list(folders, id, revision, ToolList(tools))


async def tool_search(scratch: Path) -> Result:
    words, agents = random.Random(1), {}
    async with AsyncExitStack() as stack:
        for count in (50, 5):
            add_connectors(home := scratch / str(count), count, words)
            stack.callback(run, ["orkas", "service", "stop"], home)
            bridge = StdioServerParameters(
                command="orkas-bridge", args=["--agent", "a"], env=environment(home), cwd=scratch
            )
            agents[f"{count} connectors"] = await stack.enter_async_context(Client(bridge))
        seconds: dict[str, list[float]] = {name: [] for name in agents}
        for query in (" ".join(words.sample(WORDS, 3)) for _ in range(SEARCHES)):
            for name, agent in agents.items():
                start = time.perf_counter()
                result = await agent.call_tool("search_connector_tools", {"query": query})
                seconds[name].append(time.perf_counter() - start)
                assert "inputSchema" in result.content[0].text, result
    return "Tool search", {name: statistics.median(times) for name, times in seconds.items()}, 2


def badness(result: Result) -> float:
    _, seconds, target = result
    ours, theirs = seconds.values()
    return ours / theirs / target


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        results = [anyio.run(tool_search, scratch), audit(scratch), *reading_commands(scratch / "commands")]
    met = [report(*each) for each in sorted(results, key=badness, reverse=True)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
