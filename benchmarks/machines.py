"""A remote read beside a local one, and a sync with nothing to do beside `git fetch`, over a local sshd."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import anyio

from corpus import Corpus
from orkas_host.api import Host, Order, events
from orkas_host.sync.files import SETTLED_NS
from run import ROUNDS, report
from support.machine import Machine
from support.servers import reachable_by_ssh

READS = 200
MAX_EXTRA_MS = 5


class Reader:
    """This model reads a file in each step, and notes how long each step takes."""

    def __init__(self) -> None:
        self.times: list[float] = []

    async def window(self) -> int:
        return 10**7

    async def reply(self, _request: object, _on_text: object) -> events.Replied:
        self.times.append(time.perf_counter())
        call = events.ToolCall(str(len(self.times)), "read_file", {"path": f"{len(self.times) % 2}.txt"})
        return events.Replied("Done.") if len(self.times) > READS else events.Replied("", (call,))


async def seconds_per_read(machine: Machine, on: str) -> float:
    model = Reader()
    async with Host(machine.folders) as host:
        await host.use(lambda scope, _config: scope.provider("reader", model), name="model")
        id, _ = await host.conversations.ask(
            Order("Read.", None, machine.workspace, environment=machine.env, on=on)
        )
    assert (machine.folders.conversations / id / "events.jsonl").read_text().count("Some words") == READS
    return statistics.median(
        later - earlier for earlier, later in zip(model.times, model.times[1:], strict=False)
    )


def reads(machine: Machine, address: str) -> bool:
    for name in "01":
        (machine.workspace / f"{name}.txt").write_text("Some words")
    rounds = [[anyio.run(partial(seconds_per_read, machine, on)) for on in (address, "")] for _ in range(5)]
    remote, local = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
    print(f"A small read: remote {remote:.1f} ms, local {local:.1f} ms; target +{MAX_EXTRA_MS} ms")
    return remote - local <= MAX_EXTRA_MS


def idle_sync(machine: Machine, address: str, corpus: Corpus) -> bool:
    corpus.write_skills(machine.folders.custom_skills, 1000)
    machine.run("git", "init", "--bare", "sync.git")
    machine.orkas("sync", "init", url := f"{address}/sync.git")
    machine.run("git", "clone", "--branch", "orkas-sync", url, "clone")
    time.sleep(SETTLED_NS / 1e9)
    commands = {"orkas": ["orkas", "sync", "now"], "git": ["git", "-C", "clone", "fetch"]}
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + ROUNDS):
        for name, argv in commands.items():
            start = time.perf_counter()
            machine.run(*argv)
            seconds[name].append(time.perf_counter() - start)
    return report(
        "An idle sync of 1,000 skills",
        {name: statistics.median(each[1:]) for name, each in seconds.items()},
        2,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills")
    corpus = Corpus(parser.parse_args().repo)
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(scratch))
        del machine.env["PYTHONPATH"]  # It holds the tests' audit hook.
        os.environ.clear()
        os.environ.update(machine.env)
        with reachable_by_ssh(machine, machine) as address:
            sys.exit(not all([reads(machine, address), idle_sync(machine, address, corpus)]))


if __name__ == "__main__":
    main()
