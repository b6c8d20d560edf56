"""Time orkas beside the npm `skills` CLI, in one run. Every command gets a throwaway home."""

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
    }


def run(argv: list[str], home: Path) -> str:
    """With the output in a file: the peer cuts its own short on a pipe."""
    with tempfile.TemporaryFile("w+") as output:
        subprocess.run(
            argv,
            env=environment(home),
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=True,
        )
        output.seek(0)
        return output.read()


def custom_skills(home: Path) -> Path:
    return Path(json.loads(run(["orkas", "config", "--json"], home))["paths"]["custom_skills"])


def medians(commands: dict[str, list[str]], home_for: Callable[[str], Path]) -> dict[str, float]:
    """The commands take turns, so that a busy moment slows them all. The first round warms caches."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + ROUNDS):
        for name, argv in commands.items():
            home = home_for(name)
            start = time.perf_counter()
            run(argv, home)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(work: str, seconds: dict[str, float], target: float) -> bool:
    """The ratio is the first time over the second."""
    ours, theirs, *_ = seconds.values()
    times = ", ".join(f"{name} {value * 1000:.1f} ms" for name, value in seconds.items())
    met = ours / theirs <= target
    print(
        f"{work}: {times}; ratio {ours / theirs:.2f}, target {target}{'' if met else ', MISSED'}", flush=True
    )
    return met


def install(scratch: Path, repo: Path, peer: str) -> bool:
    def empty_home(name: str) -> Path:
        shutil.rmtree(scratch / name, ignore_errors=True)
        return scratch / name

    commands = {
        "orkas": ["orkas", "pkg", "install", repo.as_uri()],
        "skills": [peer, "add", repo.as_uri(), "--global", "--yes", "--agent", "codex"],
        "git": ["git", "clone", "--quiet", "--depth", "1", repo.as_uri(), "clone"],
    }
    seconds = medians(commands, empty_home)
    assert all(any((scratch / name).rglob("SKILL.md")) for name in commands)
    return report("Install", seconds, 0.6)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills")
    parser.add_argument("--peer", type=os.path.abspath, required=True, help="the `skills` command")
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
            install(scratch / "install", repo, arguments.peer),
            listing(scratch / "list", corpus, arguments.peer),
            anyio.run(search, scratch / "search", corpus),
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
