import copy
import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orkas_host.packages.library import Library
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.ranking import Ranker
from orkas_host.search.skills import WEIGHTS, SkillIndex
from support.repos import skill, write_files

SKILLS = {
    "pdf/SKILL.md": skill("pdf", "Fills forms", "Handles scanned documents through tesseract."),
    "pdf-pdf/SKILL.md": skill("pdf-pdf", "pdf pdf pdf", "pdf pdf"),
    "sheets/SKILL.md": skill("sheets", "Edits spreadsheets", "Pivot tables, and a résumé of the forms."),
    "weekly/SKILL.md": skill("weekly", "根据提交记录生成周报", "读取git日志并总结。"),
    "mesh/SKILL.md": skill("mesh", "Routes my-service, please"),
    "news/SKILL.md": skill("news", "每周的报纸摘要"),
}


@pytest.fixture
def find(machine):
    machine.add_custom(SKILLS)
    library = Library(machine.folders, machine.env)
    return lambda query: [each.id for each in library.search(library.for_user(), query, 10, SearchOptions())]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("tesseract", "pdf"),
        ("PDF", "pdf"),
        ("forms", "pdf"),
        ("editing a spreadsheet", "sheets"),
        ("spread", "sheets"),
        ("resume", "sheets"),
        ("please pivot my data", "sheets"),
        ('pivot AND NOT ("tables', "sheets"),
        ("帮我写一份周报", "weekly"),
        ("日志", "weekly"),
        ("纸", "news"),
    ],
)
def test_the_whole_text_is_ranked(find, query, best):
    assert find(query)[0] == best


def test_a_chinese_word_does_not_match_its_scattered_characters(find):
    assert find("周报") == ["weekly"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.text(st.characters() | st.sampled_from('"*^:-()\0\udc80')))
def test_any_text_is_a_query(find, noise):
    assert "pdf" in find(f"tesseract {noise}")


def test_an_edit_shows_at_once(machine, find):
    assert find("tesseract") == ["pdf"]
    machine.add_custom({"pdf/SKILL.md": SKILLS["pdf/SKILL.md"].replace("tesseract", "paddleocr")})
    assert (find("tesseract"), find("paddleocr")) == ([], ["pdf"])


def test_one_index_follows_listings_that_share_their_skills(machine):
    machine.add_custom(SKILLS)
    skills, chance = Library(machine.folders, machine.env).for_user(), random.Random(1)
    with closing(SkillIndex(machine.folders.search, "test")) as index:
        for _ in range(30):
            kept = {each.name for each in skills.listed if each.tier == "custom" and chance.random() < 0.7}
            some = skills.narrowed(lambda each, kept=kept: each.name in kept, skills.sources)
            some.listed = [copy.copy(each) if chance.random() < 0.2 else each for each in some.listed]
            found = index.search(
                some, "custom", 10, SearchOptions()
            )  # Each one's qualified id has this word.
            assert sorted(map(id, found)) == sorted(map(id, some.listed))


def test_a_damaged_index_is_rebuilt(machine, find):
    find("pdf")
    [index] = machine.folders.search.iterdir()
    index.write_bytes(b"rubbish" * 1000)
    assert find("tesseract") == ["pdf"]


def test_the_command_limits_and_respects_who_asks(machine, find):
    write_files(machine.home / ".claude/skills", {"ocr/SKILL.md": skill("ocr", "Runs tesseract")})
    machine.orkas("skill", "disable", "sheets")

    def ids(*arguments):
        return [each["id"] for each in machine.json("skill", "search", *arguments)["skills"]]

    assert ids("tesseract", "pivot") == ["ocr", "pdf"]
    assert ids("tesseract", "--limit", "1") == ["ocr"]
    assert ids("tesseract", "--agent", "claude") == ["pdf"]
    assert ids("zzzz") == []


def test_pruning_gives_the_ranking_of_scoring_every_row():
    chance = random.Random(1)
    words = [f"w{rank}x" for rank in range(1, 2000)]

    def text(length):
        return chance.choices(words, [1 / rank for rank in range(1, 2000)], k=length)

    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(name, description, body)")
        rows = [[" ".join(text(size)) for size in (2, 10, chance.randint(5, 150))] for _ in range(600)]
        db.executemany("INSERT INTO texts VALUES (?, ?, ?)", rows)
        matching = "SELECT rowid FROM texts WHERE texts MATCH ?"
        for _ in range(200):
            terms = [f'"{word}"' for word in dict.fromkeys(text(chance.randint(1, 12)))]
            telling = [term for term in terms if len(db.execute(matching, [term]).fetchall()) < 300]
            everything = f"SELECT rowid, {WEIGHTS.bm25} FROM texts WHERE texts MATCH ?"
            scores = dict(db.execute(everything, [" OR ".join(telling or terms)]))
            best = sorted(scores.values())[:5]
            ranker = Ranker(db, len(rows), WEIGHTS)
            first_page = [*ranker.best_rows(terms, 5)]
            assert [scores[row] for row in first_page[: len(best)]] == pytest.approx(best)
            assert [*ranker.best_rows(terms, 40)][:5] == first_page
