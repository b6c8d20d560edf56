"""Time work whose cost should stay flat as a library, a workspace or a reply grows."""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from itertools import product
from pathlib import Path

import anyio
import psutil
from mcp import Client

from corpus import Corpus
from homes import SERVER, add_connectors, connected, folders_in, hello, write, write_audit
from orkas_host.api import Folders, Host
from orkas_host.engine.tools import Tool
from orkas_host.safety.permissions.grants import SHELL, Grant, Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.files.local import LocalFiles
from orkas_host.tools.files.search_tools import FileSearchTools
from orkas_host.tools.signatures import GREP_FILES
from run import environment, medians, report, run

ROUNDS = 15
OTHER_AGENT = "mkfifo in; cat call.json in | orkas-bridge --agent b | (head -n 2 > reply.json; : > in); rm in"
IGNORED = "".join(f"*.ending{n}\nfolder{n}/\n" for n in range(25))
HELLO = {"skill": "hello", "script": "hello.sh"}
HANDSHAKE = (
    {
        "id": 0,
        "method": "initialize",
        "params": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "b", "version": "1"},
        },
    },
    {"method": "notifications/initialized"},
)

Result = tuple[str, dict[str, float], float]
"""This is the work, the time that is judged and the one it is compared with, and the target ratio."""


async def timed(agent: Client, tool: str, arguments: dict[str, object]) -> float:
    start = time.perf_counter()
    result = await agent.call_tool(tool, arguments)
    assert not result.is_error, str(result)[:1000]
    return time.perf_counter() - start


async def in_turns(
    cases: dict[str, tuple], step: Callable[..., Awaitable[float]], count: int = ROUNDS
) -> dict[str, float]:
    rounds = [[await step(number, *case) for case in cases.values()] for number in range(1 + count)]
    return dict(zip(cases, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


async def many_skills(scratch: Path, corpus: Corpus) -> AsyncIterator[Result]:
    queries = corpus.queries(100)["three words"]

    async def after(change: str, tool: str, number: int, agent: Client, folders: Folders) -> float:
        skills = folders.custom_skills
        if change == "an edit":
            with (skills / "hello/SKILL.md").open("a") as file:
                file.write(f"Line {number}.\n")
        elif change == "a new skill":
            write(skills, hello(f"new-{number}"))
        elif change == "a grant":
            Grants(folders).add(Grant(SHELL, str(number), "other"))
        arguments = {"search_skills": {"query": queries[number]}, "read_skill": {"skill": "hello"}}
        return await timed(agent, tool, arguments.get(tool, HELLO))

    async with AsyncExitStack() as stack:
        cases = {}
        for count in (10_000, 1_000):
            folders = folders_in(home := scratch / str(count))
            corpus.write_skills(write(folders.custom_skills, hello()), count)
            agent = await stack.enter_async_context(connected(home, write(home / "work", {"a": ""})))
            cases[f"{count:,} skills"] = agent, folders
        for tool, change in [
            ("search_skills", "an edit"),
            ("search_skills", "a new skill"),
            ("run_skill", "no change"),
            ("run_skill", "an edit"),
            ("read_skill", "a grant"),
        ]:
            yield f"{tool} after {change}", await in_turns(cases, partial(after, change, tool)), 2


async def full_workspaces(scratch: Path, _corpus: Corpus) -> AsyncIterator[Result]:
    repo = {".git/HEAD": "ref: refs/heads/main\n", ".git/config": "", ".git/hooks/a.sample": "", "src/a": ""}
    repos = {
        count: {f"repo{n}/{path}": text for n in range(count) for path, text in repo.items()}
        for count in (300, 600)
    }
    entries = {f"entry{n}" + "/file" * (n % 2): "" for n in range(1000)}
    works = {
        "300 repos": ("work", repos[300]),
        "600 repos": ("work", repos[600]),
        "a home of 1,000 entries": ("", entries),
    }
    for backend, (name, (place, files)) in product(("bubblewrap", "landlock"), works.items()):
        async with AsyncExitStack() as stack:
            cases = {}
            for case, (folder, content) in {name: (place, files), "empty": ("work", {"a": ""})}.items():
                write(folders_in(home := scratch / backend / name / case).custom_skills, hello())
                run(["orkas", "config", "confinement.backend", backend], home)
                cases[case] = (
                    await stack.enter_async_context(connected(home, write(home / folder, content))),
                )
            yield (
                f"A script's start under {backend}",
                await in_turns(cases, lambda _, agent: timed(agent, "run_skill", HELLO)),
                2,
            )


async def many_connectors(scratch: Path, corpus: Corpus) -> AsyncIterator[Result]:
    queries = corpus.queries(2000)
    async with AsyncExitStack() as stack:
        cases = {}
        for count in (50, 5):
            add_connectors(home := scratch / str(count), count, queries["a sentence"])
            cases[f"{count} connectors"] = (
                await stack.enter_async_context(connected(home, write(home / "work", {"a": ""}))),
            )

        def search(number: int, agent: Client) -> Awaitable[float]:
            return timed(agent, "search_connector_tools", {"query": queries["three words"][number * 7]})

        yield "Tool search", await in_turns(cases, search), 2


async def long_audit(scratch: Path, _corpus: Corpus) -> AsyncIterator[Result]:
    sizes = {"500,000 entries": 500_000, "1,000 entries": 1000}
    for name, count in sizes.items():
        write_audit(folders_in(scratch / name), count)
    commands = {name: ["orkas", "audit", "--limit", "10"] for name in sizes}
    yield "audit --limit 10", medians(commands, lambda name: scratch / name), 1.2


async def large_messages(home: Path, _corpus: Corpus) -> AsyncIterator[Result]:
    """One agent sends or gets a large message, while another calls a quick tool again and again."""
    write(folders_in(home).custom_skills, hello())
    work = write(home / "work", {"a": ""})
    run(["orkas", "mcp", "add", "real", "--", *SERVER], home, work)
    run(["orkas", "grants", "add", "--agent", "all", "--connector", "real", "--all-tools"], home, work)
    calls = {
        "a 100 MB reply": (
            "call_connector_tool",
            {"connector": "real", "tool": "big", "arguments": {"size": 100_000_000}},
        ),
        "a 50 MB query": ("search_skills", {"query": "word " * 10_000_000}),
    }
    async with connected(home, work) as agent:
        service = psutil.Process(json.loads(run(["orkas", "service", "status", "--json"], home))["pid"])
        await timed(agent, "call_connector_tool", {"connector": "real", "tool": "about"})
        for name, (tool, arguments) in calls.items():
            call = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
            write(
                work,
                {
                    "call.json": "".join(
                        json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in (*HANDSHAKE, call)
                    )
                },
            )
            waits = []
            async with await anyio.open_process(
                ["sh", "-c", OTHER_AGENT], cwd=work, env=environment(home)
            ) as other:
                while other.returncode is None:
                    waits.append(await timed(agent, "read_skill", {"skill": "hello"}))
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]
            size = (work / "reply.json").stat().st_size
            print(f"With {name}: {size:,} bytes came back, at a peak of {int(peak) >> 10} MiB")
            yield f"The longest stall beside {name}", {"stall": max(waits), "allowed": 0.1}, 1


async def many_files(scratch: Path, corpus: Corpus) -> AsyncIterator[Result]:
    sentences = corpus.queries(2000)["a sentence"]
    texts = ["\n".join(sentences[start : start + 20]) for start in range(len(sentences) - 20)]
    files = {f"{n // 2000}/{n // 20}/{n}.md": texts[n % len(texts)] for n in range(100_000)}
    work = write(scratch / "work", files | {"49/last.md": "a needle_in_hay", ".gitignore": IGNORED})
    run(["git", "init"], scratch, work)
    folders, asking = folders_in(scratch), Run("commander", work, environment(scratch))
    async with Host(folders) as host:
        sandbox = AgentSandbox(folders, asking, host.tools.engine_skills_for(asking), ())
        tools = FileSearchTools(LocalFiles(sandbox), list)
        pipeline = host.tools.pipeline_for(asking, [Tool(GREP_FILES, tools.plan_grep)], None)

        async def search(_: int, way: str) -> float:
            start, pattern = time.perf_counter(), "needle_[a-z]+"
            found = (
                run(["grep", "-rnE", pattern], scratch, work)
                if way == "grep"
                else (await pipeline.call("grep_files", {"pattern": pattern})).text
            )
            assert "needle_in_hay" in found, found
            return time.perf_counter() - start

        yield (
            "Search 100,000 files",
            await in_turns({"grep_files": ("ours",), "grep -r": ("grep",)}, search, 3),
            1.5,
        )


WORKLOADS = (many_skills, full_workspaces, many_connectors, long_audit, large_messages, many_files)


async def measure(repo: Path, only: str) -> list[Result]:
    results = []
    for workload in (each for each in WORKLOADS if re.search(only, each.__name__)):
        with tempfile.TemporaryDirectory() as scratch:
            results += [each async for each in workload(Path(scratch), Corpus(repo))]
    return results


def excess(result: Result) -> float:
    _, seconds, target = result
    ours, theirs = seconds.values()
    return ours / theirs / target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills, for its text")
    parser.add_argument(
        "--only", default="", help=f"a pattern for: {', '.join(each.__name__ for each in WORKLOADS)}"
    )
    arguments = parser.parse_args()
    results = sorted(anyio.run(measure, arguments.repo, arguments.only), key=excess, reverse=True)
    met = [report(*each) for each in results]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
