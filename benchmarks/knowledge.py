"""The knowledge base at 5,000 and 50,000 passages: indexing time, a query over the bridge, and memory."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

SIZES = (5_000, 50_000)
PASSAGES_PER_FILE = 20
QUERIES = 150
COMMANDS = Path(sys.executable).parent


def sentences_in(data):
    """By document, so that a passage keeps to one topic, as real ones do."""
    texts = sorted({each.read_text(errors="replace") for each in data.rglob("*.md")})
    found = (sorted(set(re.findall(r"\b[A-Z][a-z]+(?: [A-Za-z,'-]{1,20}){5,30}\.", text))) for text in texts)
    return [each for each in found if len(each) >= 12]


def write_documents(folder, topics, passages):
    chance = random.Random(1)
    for number in range(passages // PASSAGES_PER_FILE):
        topic = chance.choice(topics)
        texts = [" ".join(chance.sample(topic, 6))[:1000] for _ in range(PASSAGES_PER_FILE)]
        parts = [f"# Part {at}\n\n{text}\n" for at, text in enumerate(texts)]
        (file := folder / str(number // 50) / f"{number}.md").parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(parts))


def queries_from(topics):
    chance = random.Random(2)
    sentences = chance.sample(sorted({each for topic in topics for each in topic}), QUERIES)
    words = [re.findall(r"[a-z]{3,}", each.lower()) for each in sentences]
    few = sorted({" ".join(chance.sample(each, min(3, len(each)))) for each in words})
    return {"three words": few, "a sentence": sentences}


class Home:
    def __init__(self, root):
        (root / "work").mkdir(parents=True)
        self.root = root
        self.env = {"HOME": str(root / "work"), "ORKAS_HOME": str(root / "orkas"), "PATH": os.defpath}

    def orkas(self, *arguments):
        """Its fields, its seconds and its peak of memory in MB."""
        start, argv = time.perf_counter(), [COMMANDS / "orkas", *arguments, "--json"]
        with subprocess.Popen(
            argv, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            fields = json.loads(process.stdout.read())
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
        assert not status, fields
        return fields, time.perf_counter() - start, usage.ru_maxrss >> 10

    def bridge(self):
        command = str(COMMANDS / "orkas-bridge")
        return Client(
            StdioServerParameters(
                command=command, args=["--agent", "bench"], env=self.env, cwd=self.root / "work"
            )
        )

    def peak_of_service(self):
        status = Path(f"/proc/{self.orkas('service', 'status')[0]['pid']}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


async def query_times(homes, queries):
    """In turns, after one to warm up. No query is asked twice."""
    times = {kind: [[] for _ in homes] for kind in queries}
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(home.bridge()) for home in homes]
        labelled = [(label, each) for label, some in queries.items() for each in some]
        for kind, query in [(None, "warm"), *labelled]:
            for at, client in enumerate(clients):
                start = time.perf_counter()
                result = await client.call_tool("search_knowledge", {"query": query})
                if kind:
                    times[kind][at].append(time.perf_counter() - start)
                    assert json.loads(result.content[0].text).keys() == {"results"}, result
    return {kind: [statistics.median(each) * 1000 for each in pair] for kind, pair in times.items()}


def measure(root, topics, model):
    homes, indexing, peaks = [Home(root / str(size)) for size in SIZES], [], []
    try:
        for home, size in zip(homes, SIZES, strict=True):
            write_documents(home.root / "documents", topics, size)
            if model:
                home.orkas("embeddings", "use", model)
            fields, seconds, peak = home.orkas("kb", "add", home.root / "documents")
            assert fields["sources"][0]["passages"] == size, fields["sources"]
            indexing.append(seconds)
            peaks.append(peak)
        times = anyio.run(query_times, homes, queries_from(topics))
        peaks.append(homes[1].peak_of_service())
    finally:
        for home in homes:
            home.orkas("service", "stop")
    print("With vectors" if model else "By words alone")
    ratios = [
        report("Indexing, s", indexing, 11),
        *(report(f"{kind}, ms", pair, 3) for kind, pair in times.items()),
    ]
    print(f"  Peak memory: indexing {peaks[0]} and {peaks[1]} MB, the service {peaks[2]} MB (target 500)")
    return all(ratios) and max(peaks) < 500


def report(label, pair, most):
    print(f"  {label:<18}{pair[0]:8.1f}{pair[1]:8.1f}   ratio {pair[1] / pair[0]:.2f} (target {most})")
    return pair[1] <= most * pair[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder with plenty of Markdown.")
    parser.add_argument(
        "--model", help="A name on the hub, or a folder. Without it, only words are measured."
    )
    options = parser.parse_args()
    topics = sentences_in(options.data)
    with tempfile.TemporaryDirectory() as root:
        met = [
            measure(Path(root, str(bool(model))), topics, model)
            for model in dict.fromkeys([None, options.model])
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
