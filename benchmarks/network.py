"""Time HTTPS through the egress proxy beside sandbox-runtime's, against a server on loopback."""

import argparse
import json
import multiprocessing
import os
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from subprocess import CalledProcessError

import anyio
import psutil
import trustme
from mcp import Client, StdioServerParameters

from run import ROUNDS, environment, report, run

PARTIAL_FILE = 18
"""This is curl's exit status."""
MEGABYTES = 200
DOWNLOADS = 7
MAX_GROWTH = 10
"""The service's peak memory may grow by this many MB when a download is ten times as large."""

# Both sandboxes exempt loopback from their proxies, which `--noproxy` undoes.
SCRIPT = """curl -sS --noproxy '' ${KEY:+-H "X-Key: $KEY"} -o /dev/null -w '%{size_download}' "$1"\n"""
SKILL = "---\nname: get\ndescription: Gets an address.\n---\n"

Way = Callable[[int], Awaitable[str]]


def serve(listener: socket.socket, certificate: Path) -> None:
    """Answer `GET /N` with N bytes."""
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    piece = memoryview(bytes(1 << 20))
    while True:
        (plain := listener.accept()[0]).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), context.wrap_socket(plain, server_side=True) as connection:
            size = int(connection.recv(9999).split()[1][1:])
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
            for sent in range(0, size, len(piece)):
                connection.sendall(piece[: size - sent])


async def seconds_for(way: Way, size: int, tries: int = 10) -> float:
    """The peer sometimes loses the end of a download. Such a try is not counted."""
    start = time.perf_counter()
    try:
        output = await way(size)
    except CalledProcessError as error:
        if error.returncode != PARTIAL_FILE or not tries:
            raise
        return await seconds_for(way, size, tries - 1)
    assert output.endswith(str(size)), output
    return time.perf_counter() - start


async def medians(ways: dict[str, Way], size: int, rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + rounds):
        for name, way in ways.items():
            seconds[name].append(await seconds_for(way, size))
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def set_up(home: Path, backend: str, host: str) -> None:
    """Install the script twice. The second package has a secret, so the proxy reads its requests."""
    for name in ("plain", "keyed"):
        (source := home / name).mkdir(parents=True)
        (source / "SKILL.md").write_text(SKILL)
        (source / "get.sh").write_text(SCRIPT)
        run(["orkas", "pkg", "install", str(source)], home)
        run(["orkas", "grants", "add", "--agent", "bench", "--network", name, "--host", host], home)
    storing = ["orkas", "secret", "set", "KEY", "--for", "keyed", "--host", host]
    subprocess.run(storing, env=environment(home), input=b"0123456789" * 4, capture_output=True, check=True)
    run(["orkas", "config", "confinement.backend", backend], home)
    run(["git", "init", "project"], home)
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    network = {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}
    (home / ".srt-settings.json").write_text(json.dumps({"network": network, "filesystem": files}))


def peak_megabytes(service: psutil.Process) -> float:
    return int(Path(f"/proc/{service.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


async def measure(home: Path, backend: str, peer: str, host: str) -> bool:
    set_up(home, backend, host)

    async def over_bridge(package: str, size: int) -> str:
        arguments = {"skill": f"{package}:get", "script": "get.sh", "args": [f"https://{host}/{size}"]}
        return (await agent.call_tool("run_skill", arguments | {"network": True})).content[0].text

    async def by_command(before: list[str], size: int) -> str:
        return run(
            [*before, "/bin/sh", str(home / "plain/get.sh"), f"https://{host}/{size}"], home, workspace
        )

    workspace = home / "project"
    ways: dict[str, Way] = {
        "orkas": partial(over_bridge, "plain"),
        "sandbox-runtime": partial(by_command, [peer]),
        "orkas with a secret": partial(over_bridge, "keyed"),
        "bare": partial(by_command, []),
    }
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "bench"], env=environment(home), cwd=workspace
    )
    async with AsyncExitStack() as stack:
        stack.callback(run, ["orkas", "service", "stop"], home)
        agent = await stack.enter_async_context(Client(bridge))
        small = await medians(ways, 1000, 2 * ROUNDS)
        service = psutil.Process(json.loads(run(["orkas", "service", "status", "--json"], home))["pid"])
        await medians(ways, MEGABYTES * 100_000, 1)
        before = peak_megabytes(service)
        large = await medians(ways, MEGABYTES * 1_000_000, DOWNLOADS)
        growth = peak_megabytes(service) - before
    results = [
        report(f"One request under {backend}", small, 0.25),
        report(f"A download of {MEGABYTES} MB", large, 1),
        report("The same, less one request's time", {name: large[name] - small[name] for name in ways}),
    ]
    print(f"The service's peak memory: {before:.0f} MB after {MEGABYTES // 10} MB, then {growth:+.1f} MB")
    return all(results) and growth < MAX_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath, required=True, help="sandbox-runtime's `srt`")
    peer = parser.parse_args().peer
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        scratch, authority = Path(folder), trustme.CA()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(scratch / "server.pem")
        authority.cert_pem.write_to_path(trusted := scratch / "authority.pem")
        os.environ["SSL_CERT_FILE"] = str(trusted)
        os.environ.pop("SSL_CERT_DIR", None)  # curl would prefer it.
        multiprocessing.Process(target=serve, args=(listener, scratch / "server.pem"), daemon=True).start()
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        results = [
            anyio.run(measure, scratch / each, each, peer, host) for each in ("bubblewrap", "landlock")
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
