"""How often a search finds the right tool, file or memory entry, by words and with a model.

DATA holds clones of HowieHwong/MetaTool, icip-cas/LiveMCPBench and snap-research/LoCoMo. Queries and right
answers are their authors'. MetaTool's even rows and LoCoMo's even conversations were used for tuning.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.connectors.tool_index import ToolIndex
from orkas_host.connectors.tool_list import ToolList
from orkas_host.knowledge.index import WEIGHTS
from orkas_host.knowledge.passages import passages_of
from orkas_host.memory import entries, entry_search
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index
from quality import DEPTH, embedder_in, rank_of

HALVES = {"tuning": slice(0, None, 2), "held out": slice(1, None, 2)}
METATOOL_TARGETS = (0.6, 0.8)
UNANSWERABLE = 5
"""This is the category of LoCoMo's questions that no conversation answers."""


def read_json(data, pattern):
    return json.loads(next(data.rglob(pattern)).read_bytes())


def tool_ranks(tool_lists, queries, folders, options):
    with closing(ToolIndex(folders)) as index:
        for query, right in queries:
            yield rank_of(
                right, [tool["name"] for _, tool in index.search(tool_lists, query, DEPTH, options)]
            )


def metatool(data):
    described = read_json(data, "dataset/plugin_des.json")
    tools = {name: {"name": name, "description": text, "inputSchema": {}} for name, text in described.items()}
    with next(data.rglob("dataset/data/all_clean_data.csv")).open(newline="") as file:
        queries = [(row["Query"], {row["Tool"]}) for row in csv.DictReader(file)]
    for half, rows in HALVES.items():
        yield f"MetaTool, {half}", partial(tool_ranks, {"plugins": ToolList(tools)}, queries[rows])


def live_mcp_bench(data):
    """A task's text is the query, and any tool that the task needs is right."""
    tool_lists = {
        name: ToolList(
            {tool["name"]: {k: v for k, v in tool.items() if v is not None} for tool in server["tools"]}
        )
        for entry in read_json(data, "LiveMCPTool/tools.json")
        for name, server in entry["tools"].items()
    }
    queries = [
        (
            task["Question"],
            set(re.findall(r"^\s*\d+\.\s*(\S+)", task["Annotator Metadata"]["Tools"], re.MULTILINE)),
        )
        for task in read_json(data, "annotated_data/all_annotations.json")
    ]
    yield "LiveMCPBench", partial(tool_ranks, tool_lists, queries)


def turns_in(evidence):
    return set(re.findall(r"D\d+:\d+", str(evidence)))


def questions_in(sample, turns):
    """Yield each question with its right answers: the keys of `turns` that have a turn of its evidence."""
    for each in sample["qa"]:
        evidence = turns_in(each["evidence"])
        if (right := {key for key in turns if turns[key] & evidence}) and each["category"] != UNANSWERABLE:
            yield each["question"], right


def transcript_ranks(sample, folders, options):
    """Each session of the conversation is a file, and each turn a paragraph."""
    chat = sample["conversation"]
    sessions = {name: turns for name, turns in chat.items() if isinstance(turns, list)}

    def passages(name):
        said = (f"{turn['speaker']}: {turn['text']}" for turn in sessions[name])
        return passages_of(f"{name}.md", "\n\n".join([chat[f"{name}_date_time"], *said]), is_document=False)

    def search(query):
        index.sync(dict.fromkeys(sessions, sample["sample_id"]), passages, options)
        return [hit.source for hit in index.search(query, DEPTH, options)]

    turns = {name: {turn["dia_id"] for turn in turns} for name, turns in sessions.items()}
    with closing(Index(folders.search, "knowledge", WEIGHTS)) as index:
        for query, right in questions_in(sample, turns):
            yield rank_of(right, index.run_with_recovery(partial(search, query)))


def memory_ranks(sample, folders, options):
    """Each of the authors' observations about a speaker is an entry."""
    turns = {
        entries.entry_of(text): turns_in(evidence)
        for session in sample["observation"].values()
        for observations in session.values()
        for text, evidence in observations
    }
    folders.search.mkdir(parents=True, exist_ok=True)
    entries.write_lines(file := folders.search / "memory.md", [*turns])
    for query, right in questions_in(sample, turns):
        hits = entry_search.search(folders, "bench", [file], query, DEPTH, options)
        yield rank_of(right, [hit.text for hit in hits])


def locomo(data):
    def ranks_over(ranks, samples, folders, options):
        return [rank for sample in samples for rank in ranks(sample, folders, options)]

    samples = read_json(data, "data/locomo10.json")
    for kind, ranks in (("Transcripts", transcript_ranks), ("Memory", memory_ranks)):
        for half, rows in HALVES.items():
            yield f"{kind}, {half}", partial(ranks_over, ranks, samples[rows])


def report(label, by_words, with_model):
    """Print the shares of first and best five, and return whether the targets are met."""
    shares = [
        [sum(rank <= depth for rank in ranks) / len(ranks) for depth in (1, 5)]
        for ranks in (by_words, with_model)
    ]
    print(
        f"{label:<24}{len(by_words):>7}", *(f"{first:10.1%}{five:8.1%}" for first, five in shares), flush=True
    )
    targets = METATOOL_TARGETS if label.startswith("MetaTool") else (0, 0)
    is_no_worse = all(after >= before for before, after in zip(*shares, strict=True))
    return is_no_worse and all(five >= target for (_, five), target in zip(shares, targets, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help="A name on the hub, or a folder.")
    parser.add_argument("--only", default="", help="Measure the rows whose label holds this, such as tuning.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        folders = Folders.under(Path(root))
        searches = SearchOptions(), SearchOptions(embedder_in(folders, options.model))
        print(f"{'First, and in best five':<24}{'queries':>7}{'by words':>19}{'with the model':>19}")
        met = [
            report(label, *([*ranks(folders, each)] for each in searches))
            for sets in (metatool, live_mcp_bench, locomo)
            for label, ranks in sets(options.data)
            if options.only in label
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
