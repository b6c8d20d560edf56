"""Time a connector beside a fastmcp proxy over the same server, and load the service with many agents."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from run import environment, report, run

TURNS, CALLS_PER_TURN = 40, 50
CONNECTS = 9
AGENTS, CALLS_PER_AGENT, WAVES = 50, 200, 5
MAX_MEGABYTES = 200

RULES = """
[[rules]]
action = "deny"
arguments = { connector = "custom-everything", tool = "get-env" }
"""


@dataclass(frozen=True)
class Way:
    """One way to reach the server."""

    argv: list[str]
    home: Path

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        server = StdioServerParameters(
            command=self.argv[0], args=self.argv[1:], env=environment(self.home), cwd=self.home / "work"
        )
        with open(os.devnull, "w") as quiet:
            async with Client(stdio_client(server, errlog=quiet), mode="legacy") as client:
                await client.list_tools()
                yield client

    async def echo(self, client: Client, message: str) -> None:
        call = ("echo", {"message": message})
        if self.argv[0] == "orkas-bridge":
            call = ("call_connector_tool", {"connector": "everything", "tool": "echo", "arguments": call[1]})
        result = await client.call_tool(*call)
        assert result.content[0].text == f"Echo: {message}", result


def bridge(home: Path, agent: str = "bench") -> Way:
    return Way(["orkas-bridge", "--agent", agent], home)


async def medians(
    ways: dict[str, Way], timed: Callable[[Way], Awaitable[float]], rounds: int
) -> dict[str, float]:
    """In turns, after one round to warm up."""
    seconds = [[await timed(way) for way in ways.values()] for _ in range(1 + rounds)][1:]
    return dict(zip(ways, map(statistics.median, zip(*seconds, strict=True)), strict=True))


async def calling(ways: dict[str, Way]) -> bool:
    async with AsyncExitStack() as stack:
        clients = {id(way): await stack.enter_async_context(way.connected()) for way in ways.values()}

        async def timed(way: Way) -> float:
            seconds = []
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                await way.echo(clients[id(way)], str(start))
                seconds.append(time.perf_counter() - start)
            return statistics.median(seconds)

        return report("One call", await medians(ways, timed, TURNS), 0.6)


async def connecting(way: Way) -> float:
    start = time.perf_counter()
    async with way.connected():
        return time.perf_counter() - start


async def starting_cold(way: Way) -> float:
    run(["orkas", "service", "stop"], way.home)
    start = time.perf_counter()
    async with way.connected() as client:
        await way.echo(client, "first")
        return time.perf_counter() - start


async def load(home: Path) -> bool:
    async def agent(number: int) -> None:
        async with (way := bridge(home, f"agent{number}")).connected() as client:
            for call in range(CALLS_PER_AGENT):
                await way.echo(client, f"{number} {call}")

    async with bridge(home).connected():
        service = psutil.Process(json.loads(run(["orkas", "service", "status", "--json"], home))["pid"])
        sizes = []
        for _ in range(WAVES):
            start = time.perf_counter()
            with anyio.fail_after(600):
                async with anyio.create_task_group() as tasks:
                    for number in range(AGENTS):
                        tasks.start_soon(agent, number)
            sizes.append(service.memory_info().rss / 1e6)
            seconds = time.perf_counter() - start
            print(
                f"{AGENTS} agents, {CALLS_PER_AGENT} right replies each: {seconds:.1f} s, {sizes[-1]:.0f} MB"
            )
    return max(sizes) < MAX_MEGABYTES


async def measure(home: Path, server: str, python: str) -> bool:
    (home / "work").mkdir()
    run(["orkas", "mcp", "add", "everything", "--", server], home)
    run(["orkas", "grants", "add", "--agent", "all", "--connector", "everything"], home)
    Path(json.loads(run(["orkas", "config", "--json"], home))["paths"]["settings"]).write_text(RULES)
    ways = {
        "orkas": bridge(home),
        "fastmcp": Way([python, str(Path(__file__).with_name("proxy.py")), server], home),
    }
    with_floor = ways | {"the server itself": Way([server], home)}
    return all(
        [
            await calling(with_floor),
            report("Connect", await medians(with_floor, connecting, CONNECTS), 0.1),
            report("Cold start, to the first result", await medians(with_floor, starting_cold, CONNECTS)),
            await load(home),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=os.path.abspath, required=True, help="mcp-server-everything")
    parser.add_argument("--fastmcp", type=os.path.abspath, required=True, help="a Python that has fastmcp")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        try:
            sys.exit(not anyio.run(measure, Path(home), arguments.server, arguments.fastmcp))
        finally:
            run(["orkas", "service", "stop"], Path(home))


if __name__ == "__main__":
    main()
