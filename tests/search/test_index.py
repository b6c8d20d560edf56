import random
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
from orkas_host.search.index import Index, Passage, fuse_rankings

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
    with closing(Index(machine.folders.search, "test", "1, 1, 1")) as index:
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


def test_rankings_are_merged_by_reciprocal_rank():
    assert fuse_rankings([1, 2, 3], [4, 3, 5]) == [3, 1, 4, 2, 5]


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
    assert (loaded, options.embedder.asked) == (["a"], [": a kitten", "truck"])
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
