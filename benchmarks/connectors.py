"""Time a connector beside a fastmcp proxy over the same server, and load the service with many agents."""

import argparse
import json
import os
import socket
import statistics
import subprocess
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
GATEWAY_OPTIONS = (
    "--outputTransport",
    "streamableHttp",
    "--stateful",
    "--logLevel",
    "none",
    "--port",
    "{port}",
)

RULES = """
[[rules]]
action = "deny"
arguments = { connector = "custom-everything", tool = "get-env" }
"""


@dataclass(frozen=True)
class Route:
    """Reaches the server by one command: the bridge, the proxy, or the server itself."""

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


class HttpRoute(Route):
    """The Node gateways serve only HTTP. The command has `{port}` in the place of their port."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        argv, quiet = [each.format(port=port) for each in self.argv], subprocess.DEVNULL
        with subprocess.Popen(argv, env=environment(self.home), stdout=quiet, stderr=quiet) as gateway:
            try:
                while not any(
                    each.laddr.port == port for each in psutil.Process(gateway.pid).net_connections()
                ):
                    await anyio.sleep(0.01)
                async with Client(f"http://127.0.0.1:{port}/mcp", mode="legacy") as client:
                    await client.list_tools()
                    yield client
            finally:
                gateway.terminate()


def bridge(home: Path, agent: str = "bench") -> Route:
    return Route(["orkas-bridge", "--agent", agent], home)


async def medians(
    routes: dict[str, Route], timed: Callable[[Route], Awaitable[float]], rounds: int
) -> dict[str, float]:
    """Time the routes in turns, after one round to warm up."""
    seconds = [[await timed(route) for route in routes.values()] for _ in range(1 + rounds)][1:]
    return dict(zip(routes, map(statistics.median, zip(*seconds, strict=True)), strict=True))


async def time_calls(routes: dict[str, Route]) -> bool:
    async with AsyncExitStack() as stack:
        clients = {id(route): await stack.enter_async_context(route.connected()) for route in routes.values()}

        async def timed(route: Route) -> float:
            seconds = []
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                await route.echo(clients[id(route)], str(start))
                seconds.append(time.perf_counter() - start)
            return statistics.median(seconds)

        return report("One call", await medians(routes, timed, TURNS), 0.5)


async def time_connect(route: Route) -> float:
    start = time.perf_counter()
    async with route.connected():
        return time.perf_counter() - start


async def time_first_connection(route: Route) -> float:
    run(["orkas", "service", "stop"], route.home)
    return await time_connect(route)


async def time_cold_start(route: Route) -> float:
    run(["orkas", "service", "stop"], route.home)
    start = time.perf_counter()
    async with route.connected() as client:
        await route.echo(client, "first")
        return time.perf_counter() - start


async def load_test(home: Path) -> bool:
    async def agent(number: int) -> None:
        async with (route := bridge(home, f"agent{number}")).connected() as client:
            for call in range(CALLS_PER_AGENT):
                await route.echo(client, f"{number} {call}")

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


async def measure(home: Path, server: str, python: str, gateway: str) -> bool:
    (home / "work").mkdir()
    run(["orkas", "mcp", "add", "everything", "--shared", "--", server], home)
    run(["orkas", "grants", "add", "--agent", "all", "--connector", "everything"], home)
    Path(json.loads(run(["orkas", "config", "--json"], home))["paths"]["settings"]).write_text(RULES)
    routes = {
        "orkas": bridge(home),
        "fastmcp": Route([python, str(Path(__file__).with_name("proxy.py")), server], home),
        "supergateway": HttpRoute([gateway, "--stdio", server, *GATEWAY_OPTIONS], home),
    }
    with_floor = routes | {"the server itself": Route([server], home)}
    return all(
        [
            await time_calls(with_floor),
            report("Connect", await medians(with_floor, time_connect, CONNECTS), 0.1),
            report(
                "Connect, with no service", await medians(with_floor, time_first_connection, CONNECTS), 0.33
            ),
            report("Cold start, to the first result", await medians(with_floor, time_cold_start, CONNECTS)),
            await load_test(home),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=os.path.abspath, required=True, help="mcp-server-everything")
    parser.add_argument("--fastmcp", type=os.path.abspath, required=True, help="a Python that has fastmcp")
    parser.add_argument("--gateway", type=os.path.abspath, required=True, help="the Node gateway")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        try:
            sys.exit(
                not anyio.run(measure, Path(home), arguments.server, arguments.fastmcp, arguments.gateway)
            )
        finally:
            run(["orkas", "service", "stop"], Path(home))


if __name__ == "__main__":
    main()
