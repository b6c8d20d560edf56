"""How often a right skill comes first, on SkillRouter's tasks.

DATA holds a clone of zhengyanzhao1997/SkillRouter, and beside it the repos whose skills make the pool.
"""

import argparse
import json
import random
import re
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.providers.embeddings import download
from orkas_host.providers.embeddings.choice import ChosenEmbedder
from orkas_host.providers.embeddings.spec import EmbeddingChoice
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.skills import SkillIndex
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import SkillSource
from orkas_skills.tiers import SkillScan

TUNING = Path(__file__).with_name("tuning-tasks.txt").read_text().split()
TARGETS = {"by words": 22, "with vectors": 24}
DEPTH = 10
RARE_WORDS = 300


def pool_in(data, scratch):
    """Each distinct SKILL.md once, in a folder named like its own."""
    files = sorted(each for each in data.rglob("*") if each.name.lower() == "skill.md" and each.is_file())
    distinct = {each.read_bytes(): each.parent.name for each in files}
    for number, (text, name) in enumerate(distinct.items()):
        (folder := scratch / str(number) / name).mkdir(parents=True)
        (folder / "SKILL.md").write_bytes(text)
    return SkillSet(SkillScan().add_sources([SkillSource("custom", "custom", scratch)]), set(), "user")


def tasks_in(data, skills):
    """By id, the text and the folders of its right skills, if the pool has one and not all are generic."""
    labels = next(data.rglob("eval_core/relevance.json"))
    relevance, there = json.loads(labels.read_bytes()), {skill.folder.name for skill in skills.listed}
    tasks = {}
    for task in map(json.loads, labels.with_name("tasks.jsonl").read_bytes().splitlines()):
        about = relevance[task["task_id"]]
        right = {id.removeprefix("gt/") for id in about["gt_skill_ids"]}
        if right & there and about["task_type"] != "generic_only":
            tasks[task["task_id"]] = task["instruction_text"], right
    return tasks


def plain_bm25(db, skills):
    db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61')")
    texts = [(at, skill.file.read_text(errors="replace")) for at, skill in enumerate(skills.listed)]
    db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", texts)

    def search(query):
        words = " OR ".join(f'"{word}"' for word in set(re.findall(r"[^\W_]+", query.lower())))
        found = db.execute("SELECT rowid FROM texts(?) ORDER BY rank LIMIT ?", [words, DEPTH])
        return [skills.listed[row] for (row,) in found]

    return search


def embedder_in(folders, model):
    return ChosenEmbedder(folders, EmbeddingChoice(model, "", download.install(folders, model)), {})


def rank_of(right, found):
    return next((at for at, each in enumerate(found, 1) if each in right), DEPTH + 1)


def rare_words_in(skills):
    """Return a sample of the words that only one skill holds, which a model must not push aside."""
    holders = defaultdict(list)
    for skill in skills.listed:
        for word in set(re.findall(r"[a-z]{4,}", skill.file.read_text(errors="replace").lower())):
            holders[word].append(skill)
    rare = sorted(word for word in holders if len(holders[word]) == 1)
    return {word: holders[word][0] for word in random.Random(1).sample(rare, RARE_WORDS)}


def score(label, search, tasks):
    ranks = {
        id: rank_of(right, [skill.folder.name for skill in search(text)])
        for id, (text, right) in tasks.items()
    }
    parts = [
        [rank for id, rank in ranks.items() if (id in TUNING) == is_tuning] for is_tuning in (True, False)
    ]
    shown = (
        f"{name}: first {part.count(1)}, in the best five {sum(rank <= 5 for rank in part)}, of {len(part)}"
        for name, part in zip(("tuning", "held out"), parts, strict=True)
    )
    print(f"{label:<14}{'    '.join(shown)}" + f"    (target {TARGETS.get(label)})" * (label in TARGETS))
    return parts[0].count(1) >= TARGETS.get(label, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help="A name on the hub, or a folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, closing(sqlite3.connect(":memory:")) as db:
        folders, skills = Folders.under(Path(root)), pool_in(options.data, Path(root, "pool"))
        tasks = tasks_in(options.data, skills)
        model, rare = embedder_in(folders, options.model), rare_words_in(skills)
        print(f"{len(skills.listed)} skills, {len(tasks)} tasks")
        with closing(SkillIndex(folders.search, "bench")) as index:
            searches = {
                "plain BM25": plain_bm25(db, skills),
                "by words": lambda query: index.search(skills, query, DEPTH, SearchOptions()),
                "with vectors": lambda query: index.search(skills, query, DEPTH, SearchOptions(model)),
            }
            met = [score(label, search, tasks) for label, search in searches.items()]
            for label, search in searches.items():
                first = sum(search(word)[:1] == [skill] for word, skill in rare.items())
                print(f"{label:<14}a word of one skill: first {first}, of {len(rare)}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
