"""Time orkas beside its npm peers, in one run. Every command gets a throwaway home."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from corpus import Corpus

ROUNDS = 15
QUERIES = 200
COMMANDS = Path(sys.executable).parent


def environment(home: Path) -> dict[str, str]:
    home.mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "PATH": f"{COMMANDS}:{os.environ['PATH']}",
        "DO_NOT_TRACK": "1",
        "LANG": "C.UTF-8",
        **{
            name: value
            for name, value in os.environ.items()
            if name.startswith(("SSL_CERT_", "NODE_EXTRA_CA"))
        },
    }


def run(argv: list[str], home: Path, folder: Path | None = None, stdin: str = "") -> str:
    """With the output in a file: the peer cuts its own short on a pipe."""
    with tempfile.TemporaryFile("w+") as output:
        streams = {"input": stdin.encode(), "stdout": output, "stderr": output}
        status = subprocess.run(
            argv, env=environment(home), cwd=folder or home, check=False, **streams
        ).returncode
        output.seek(0)
        assert status == 0, (argv, output.read())
        return output.read()


def custom_skills(home: Path) -> Path:
    return Path(json.loads(run(["orkas", "config", "--json"], home))["paths"]["custom_skills"])


def medians(
    commands: dict[str, list[str]], home_for: Callable[[str], Path], rounds: int = ROUNDS
) -> dict[str, float]:
    """The commands take turns, so that a busy moment slows them all. The first round warms caches."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + rounds):
        for name, argv in commands.items():
            home = home_for(name)
            start = time.perf_counter()
            run(argv, home)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(work: str, seconds: dict[str, float], target: float | None = None) -> bool:
    """The ratio is the first time over the second."""
    ours, theirs, *_ = seconds.values()
    times = ", ".join(f"{name} {value * 1000:.1f} ms" for name, value in seconds.items())
    met = target is None or ours / theirs <= target
    verdict = f", target {target}{'' if met else ', MISSED'}" if target else ""
    print(f"{work}: {times}; ratio {ours / theirs:.3f}{verdict}", flush=True)
    return met


def install(scratch: Path, repo: Path, peer: str) -> bool:
    def empty_home(name: str) -> Path:
        shutil.rmtree(scratch / name, ignore_errors=True)
        return scratch / name

    commands = {
        "orkas": ["orkas", "pkg", "install", repo.as_uri(), "--no-deps"],
        "skills": [peer, "add", repo.as_uri(), "--global", "--yes", "--agent", "codex"],
        "git": ["git", "clone", "--quiet", "--depth", "1", repo.as_uri(), "clone"],
    }
    seconds = medians(commands, empty_home)
    assert all(any((scratch / name).rglob("SKILL.md")) for name in commands)
    return report("Install", seconds, 0.33)


def listing(home: Path, corpus: Corpus, peer: str) -> bool:
    """Both read the same files, in the folder that the peer installs to."""
    corpus.write_skills(home / ".agents" / "skills", 500)
    commands = {
        "orkas": ["orkas", "skill", "list"],
        "skills": [peer, "list", "--global"],
        "python": [sys.executable, "-c", "import click, sqlite3"],
    }
    assert run([*commands["orkas"], "--json"], home).count('"tier": "global"') == 500
    assert len(json.loads(run([*commands["skills"], "--json"], home))) == 500
    return report("List 500 skills", medians(commands, lambda _: home), 0.5)


async def timed_search(agent: Client, query: str) -> float:
    start = time.perf_counter()
    result = await agent.call_tool("search_skills", {"query": query})
    seconds = time.perf_counter() - start
    assert not result.is_error
    return seconds


async def search(scratch: Path, corpus: Corpus) -> bool:
    async with AsyncExitStack() as stack:
        agents = {}
        for count in (10_000, 1_000):
            home = scratch / str(count)
            corpus.write_skills(custom_skills(home), count)
            stack.callback(run, ["orkas", "service", "stop"], home)
            bridge = StdioServerParameters(
                command="orkas-bridge", args=["--agent", "bench"], env=environment(home)
            )
            agents[f"{count:,} skills"] = agent = await stack.enter_async_context(Client(bridge))
            print(f"First search, which indexes {count:,} skills: {await timed_search(agent, 'start'):.2f} s")
        results = []
        for kind, queries in corpus.queries(QUERIES).items():
            rounds = [[await timed_search(agent, query) for agent in agents.values()] for query in queries]
            seconds = dict(zip(agents, map(statistics.median, zip(*rounds, strict=True)), strict=True))
            results.append(report(f"Search for {kind}", seconds, 3))
    return all(results)


async def confined_start(home: Path, backend: str, peer: str) -> bool:
    """The agent is connected already, as it is in use. The workspace is a git repo."""
    workspace, script = home / "project", custom_skills(home) / "hello" / "hello.sh"
    script.parent.mkdir(parents=True)
    script.write_text("#!/bin/sh\necho hello\n")
    script.with_name("SKILL.md").write_text("Says hello.\n")
    run(["git", "init", str(workspace)], home)
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "bench"], env=environment(home), cwd=workspace
    )

    async def over_bridge() -> str:
        return (await agent.call_tool("run_skill", {"skill": "hello", "script": script.name})).content[0].text

    async def by_command(*argv: str) -> str:
        return run([*argv, "/bin/sh", str(script)], home, workspace)

    ways = {"orkas": over_bridge, "sandbox-runtime": partial(by_command, peer), "bare": by_command}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    run(["orkas", "config", "confinement.backend", backend], home)
    async with AsyncExitStack() as stack:
        stack.callback(run, ["orkas", "service", "stop"], home)
        agent = await stack.enter_async_context(Client(bridge))
        for _ in range(1 + 2 * ROUNDS):
            for name, way in ways.items():
                start = time.perf_counter()
                output = await way()
                seconds[name].append(time.perf_counter() - start)
                assert output.endswith("hello\n"), output
    print(f"First script, which tries {backend} out: {seconds['orkas'][0] * 1000:.0f} ms")
    middles = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    return report(f"Start a script under {backend}", middles, 0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills")
    parser.add_argument(
        "--peers", type=os.path.abspath, required=True, help="the folder of `skills` and `srt`"
    )
    arguments = parser.parse_args()
    repo = arguments.repo.resolve()
    if not any(repo.glob("skills/*/SKILL.md")):
        parser.error(
            f"{repo} is not a clone of anthropics/skills; give one, as in `make bench REPO=../skills`"
        )
    corpus = Corpus(repo)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        results = [
            install(scratch / "install", repo, f"{arguments.peers}/skills"),
            listing(scratch / "list", corpus, f"{arguments.peers}/skills"),
            anyio.run(search, scratch / "search", corpus),
            *(
                anyio.run(confined_start, scratch / backend, backend, f"{arguments.peers}/srt")
                for backend in ("bubblewrap", "landlock")
            ),
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
