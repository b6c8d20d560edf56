import random
import sqlite3
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orkas_host.knowledge.passages import MIN_SIZE, SIZE, passages_of
from orkas_host.search import index as indexes
from orkas_host.search import vectors
from orkas_host.search.embedding import EmbeddingError, SearchOptions
from orkas_host.search.fusion import FUSED_ROWS, fuse
from orkas_host.search.index import Index, Passage
from orkas_host.search.ranking import Weights
from orkas_host.search.tokenizer import terms_of, with_split_names

TOPICS = {"cat": 0, "kitten": 0, "car": 1, "truck": 1}


class Topics:
    name = "topics"

    def __init__(self):
        self.asked = []

    def embed(self, texts):
        self.asked += texts
        return [
            [float(any(TOPICS.get(word) == at for word in text.split())) for at in (0, 1)] for text in texts
        ]


@pytest.fixture
def index(machine):
    with closing(Index(machine.folders.search, "test", Weights())) as index:
        yield index


def find(index, sources, query, options=None, limit=10, loaded=None, **keywords):
    """Each line of a source is a passage."""

    def load(key):
        (loaded if loaded is not None else []).append(key)
        return [Passage("", "", line, line) for line in sources[key].split("\n")]

    def search():
        index.sync(dict(sources), load, options or SearchOptions())
        return [hit.text for hit in index.search(query, limit, options or SearchOptions(), **keywords)]

    return index.run_with_recovery(search)


@pytest.mark.parametrize(
    ("share", "complete", "embedded", "order"),
    [
        (0.3, [], [1, 2, 3, 4], [1, 2, 3]),
        (0.7, [], [1, 2, 3, 4], [2, 3, 1]),
        (0.7, [1], [1, 2, 3, 4], [1, 2, 3]),
        (0.7, [], [2, 3, 4], [1, 2, 3]),
    ],
)
def test_scores_are_merged_by_their_shares(share, complete, embedded, order):
    by_words, by_meaning = {1: 10, 2: 5}, {3: 0.8, 2: 0.7, 4: 0.1}
    assert fuse(by_words, by_meaning, share, complete=complete, embedded=embedded) == order


@pytest.mark.parametrize("spread", [0.6, 0.05])
def test_the_range_of_a_models_similarities_does_not_matter(spread):
    by_meaning = {row: 0.9 - spread * row / (FUSED_ROWS - 1) for row in range(FUSED_ROWS)}
    assert fuse({20: 3}, by_meaning, 0.65, complete=[], embedded=by_meaning)[:3] == [0, 1, 2]
    assert fuse({12: 3}, by_meaning, 0.65, complete=[], embedded=by_meaning)[:3] == [12, 0, 1]


def test_a_passage_with_every_word_is_not_pushed_aside_by_the_model(machine):
    sources = {"a": "a kitten\nthe tool cat-v fails with E4711\na car\nblue\nE4711 again"}
    with closing(Index(machine.folders.search, "test", Weights(meaning=0.9))) as index:
        assert find(index, sources, "cat E4711", SearchOptions(Topics())) == [
            "the tool cat-v fails with E4711",
            "a kitten",
            "E4711 again",
        ]


def test_a_name_is_embedded_once_and_counts_for_less_than_the_text(index):
    passages = [Passage("car", "", "", "kitten"), Passage("cat", "", "", "truck"), Passage("car", "", "", "")]
    options = SearchOptions(Topics())

    def search():
        index.sync({"a": "1"}, lambda _key: passages, options)
        return [hit.text for hit in index.search("kitten", 10, options)]

    assert index.run_with_recovery(search) == ["kitten", "truck"]
    assert sorted(options.embedder.asked[:-1]) == ["car", "cat", "kitten", "truck"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("Hi, can you turn the lights off for me?", "turn lights off"),
        ("What does the WHO say about IT?", "who say it"),
        ("can bus", "can bus"),
        ("CAN 2.0", "can 2 0"),
        ("WHAT IS THE TIME", "time"),
        ("who are you", "who are you"),
        (with_split_names("is getHTTPStatus for URLs"), "gethttpstatus urls get http status"),
    ],
)
def test_the_words_that_count_in_a_query(query, words):
    assert [term.strip('"') for term in terms_of(query)] == words.split()


def test_the_work_after_one_change_does_not_grow_with_the_index(index):
    def steps_after_a_change(size):
        sources = {str(number): f"{'car' if number else 'cat'} n{number}" for number in range(size)}
        find(index, sources, "cat", options := SearchOptions(Topics()))
        steps = count()
        index._db.set_progress_handler(lambda: next(steps) < 0, 10)
        assert find(index, sources | {"1": "a kitten"}, "kitten", options) == ["a kitten", "cat n0"]
        return next(steps)

    assert steps_after_a_change(500) * 1.5 > steps_after_a_change(5000)


def test_results_and_vectors_follow_the_changes_of_two_writers(index, machine):
    chance, sources, options = random.Random(1), {}, SearchOptions(Topics())
    with closing(Index(machine.folders.search, "test", Weights())) as other:
        for _ in range(80):
            lines = [f"{chance.choice([*TOPICS])} n{chance.randrange(3)}" for _ in range(chance.randrange(4))]
            sources[str(chance.randrange(8))] = "\n".join(lines)
            sources = {key: text for key, text in sources.items() if text}
            found = find(other if chance.random() < 0.2 else index, sources, "cat", options, limit=30)
            every = "\n".join(sources.values()).splitlines()
            assert sorted(found) == sorted(line for line in every if not TOPICS[line.split()[0]])
            with closing(sqlite3.connect(index.path)) as db:
                assert db.execute("SELECT count(*) FROM vectors").fetchone() == (len(set(every)),)


def test_what_both_rankings_have_comes_first_and_nonsense_finds_nothing(index):
    sources = {"a": "red paint\nred kitten on a very long sofa\na cat\na truck\nblue\ngreen\nsky"}
    assert find(index, sources, "red cat")[:2] == ["a cat", "red paint"]
    found = find(index, sources, "red cat", SearchOptions(Topics()))
    assert found == ["a cat", "red kitten on a very long sofa", "red paint"]
    assert find(index, sources, "zebra", SearchOptions(Topics())) == []


def test_only_what_has_changed_is_read_and_embedded_again(index):
    sources, options = {"a": "a cat\none", "b": "a car", "c": "a truck"}, SearchOptions(Topics())
    find(index, sources, "cat", options)
    index.close()
    options.embedder.asked, loaded = [], []
    assert find(index, {"a": "a cat\na kitten", "b": "a car"}, "truck", options, loaded=loaded) == ["a car"]
    assert (loaded, options.embedder.asked) == (["a"], ["a kitten", "truck"])
    options.embedder.name = "another"
    find(index, {"a": "a cat\na kitten", "b": "a car"}, "truck", options)
    assert len(options.embedder.asked) == 2 + 4


@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"rubbish" * 999)]
)
def test_an_index_that_is_deleted_or_damaged_while_it_is_open_is_rebuilt(index, harm):
    assert find(index, {"a": "a kitten"}, "cat", SearchOptions(Topics())) == ["a kitten"]
    harm(index.path)
    assert (find(index, {"a": "a kitten"}, "cat", SearchOptions(Topics())), index.path.exists()) == (
        ["a kitten"],
        True,
    )


def test_an_index_of_an_older_format_is_deleted(index):
    index.path.parent.mkdir(parents=True)
    for name in ("test-2.db", "test-2-2.db"):
        index.path.with_name(name).touch()
    find(index, {"a": "a cat"}, "cat")
    assert {each.name for each in index.path.parent.iterdir()} == {index.path.name, "test-2-2.db"}


def test_a_model_that_fails_leaves_the_words(index):
    def fail(_texts):
        raise EmbeddingError("it is away")

    (options := SearchOptions(Topics())).embedder.embed = fail
    assert find(index, {"a": "a cat\na kitten"}, "cat", options) == ["a cat"]
    assert "it is away" in options.warnings[0]


def test_work_that_does_not_fit_in_one_search_is_done_by_the_next(index, monkeypatch):
    for module in (indexes, vectors):
        monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": count().__next__}))
    sources, found = {str(number): f"kitten {number}" for number in range(100)}, []
    while not found:
        found = find(index, sources, "cat", options := SearchOptions(Topics(), seconds=3))
        assert len(options.embedder.asked) <= 2 * vectors.BATCH + 1
    assert index.run_with_recovery(lambda: len(index.versions())) < 100


def test_pages_fit_together_and_what_is_hidden_takes_no_place(index):
    sources = {str(number): f"{'kitten' if number % 3 else 'cat'} {'x ' * number}" for number in range(90)}
    whole = find(index, sources, "cat x", SearchOptions(Topics()), 90)
    assert [find(index, sources, "cat x", SearchOptions(Topics()), size) for size in (3, 40)] == [
        whole[:3],
        whole[:40],
    ]
    assert len(find(index, sources, "x", SearchOptions(Topics()), 5, keep=lambda key: int(key) < 6)) == 5


def test_the_nearest_of_many_are_found_by_their_signs(index):
    chance = np.random.default_rng(1)
    points = chance.normal(size=(3000, 16)) @ chance.normal(size=(16, 200))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    embedder = Topics()
    embedder.embed = lambda texts: [points[int(text.split()[-1].lstrip("pq"))] for text in texts]
    sources = {"a": "\n".join(f"p{number}" for number in range(3000))}
    for number in random.Random(1).sample(range(3000), 20):
        best = np.argsort(-points @ points[number])[:5]
        assert set(find(index, sources, f"q{number}", SearchOptions(embedder), 6)) >= {
            f"p{each}" for each in best
        }


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.text(st.characters() | st.sampled_from('"*^:-()\0\udc80')))
def test_any_text_is_a_query_a_name_and_a_passage(index, noise):
    assert find(
        index,
        {f"a{noise.encode(errors='replace')}\udc80": "tesseract", "b": "b"},
        f"tesseract {noise}",
        SearchOptions(Topics()),
    )
    index.run_with_recovery(
        lambda: index.sync({"a": "1"}, lambda _key: [Passage(*[noise] * 5)], SearchOptions())
    )


@given(
    st.lists(st.sampled_from(["# A\n", "```\n", "\n", "word ", "字" * 700, "An end. " * 90, "[Page 2]\n"])),
    st.booleans(),
)
def test_a_files_passages_are_its_whole_text(pieces, is_document):
    passages = [*passages_of("a.md", text := "".join(pieces), is_document=is_document)]
    assert "".join(each.text for each in passages) == text
    assert all(0 < len(each.text) <= SIZE + MIN_SIZE for each in passages)


@pytest.mark.parametrize("hidden", [40, 2 * vectors.CANDIDATES])
def test_what_is_hidden_crowds_nothing_out_of_either_ranking(index, hidden):
    sources = {"theirs": "\n".join(f"car {number}" for number in range(hidden))}
    sources["mine"] = "a truck and a kitten\nthe car, which is parked"
    found = find(index, sources, "car", SearchOptions(Topics()), keep="mine".__eq__)
    assert found == ["the car, which is parked", "a truck and a kitten"]


@pytest.mark.parametrize("word", ["İstanbul", "DİYARBAKIR", "e\u0323\u0301ko"])
def test_a_word_is_not_split_at_an_accent(index, word):
    assert find(index, {"a": f"{word} ofisi\nother"}, word) == [f"{word} ofisi"]


def test_a_row_that_another_process_reuses_during_a_search_is_judged_again(machine, index):
    def keep(source):
        if source == "public":
            with closing(Index(machine.folders.search, "test", Weights())) as other:
                find(other, {"private": "a cat"}, "cat")
        return source == "public"

    assert find(index, {"public": "a cat"}, "cat", keep=keep) == []
