"""What the knowledge base shows and says."""

import json
import shutil
import zipfile
from datetime import datetime

import docx
import openpyxl
import pytest

from orkas_host.cli.kb import _report
from orkas_host.knowledge.html import html_to_text
from orkas_host.knowledge.index import KnowledgeStats
from orkas_host.knowledge.passages import passages_of
from support.calls import write_rules
from support.machine import call
from support.repos import write_files

pytestmark = pytest.mark.anyio


@pytest.fixture
def docs(machine):
    return write_files(machine.home / "a/b/c/docs", {"faq.md": "Walrus"})


def best(machine, query):
    return machine.json("kb", "search", query)["results"][0]


async def test_a_folder_that_takes_the_place_of_the_added_one_is_searched(machine, docs):
    machine.orkas("kb", "add", docs)
    async with machine.bridge() as agent:
        assert "Walrus" in await call(agent, "search_knowledge", query="walrus narwhal")
        (machine.home / "a/b").rename(machine.home / "a/old")
        write_files(docs, {"faq.md": "Narwhal"})
        assert "Narwhal" in await call(agent, "search_knowledge", query="walrus narwhal")


async def test_searches_say_that_an_added_folder_has_gone(machine, docs):
    machine.orkas("kb", "add", docs)
    shutil.rmtree(docs)
    note = f"{docs} was not searched: it is gone"
    assert note in machine.orkas("kb", "search", "walrus").stderr
    async with machine.bridge() as agent:
        assert note in json.loads(await call(agent, "search_knowledge", query="walrus"))["note"]


def test_a_search_shows_the_lines_around_the_match_within_the_terminal(machine, docs):
    write_files(
        docs, {"a.txt": f"{'Filler text. ' * 65}\nif cold:\n    narwhals.dive()\n", "b.txt": "发票" * 99}
    )
    machine.orkas("kb", "add", docs)
    machine.env["COLUMNS"] = "60"
    rows = machine.orkas("kb", "search", "narwhal").stdout.splitlines()[1:]
    assert (rows[0], rows[-2:]) == ("    ...", ["    if cold:", "        narwhals.dive()"])
    assert max(map(len, rows)) <= 60
    assert max(map(len, machine.orkas("kb", "search", "发票").stdout.splitlines()[1:])) <= 32


def test_rows_come_with_their_header_and_with_values_as_they_are_shown(machine, docs):
    rows = [["Costs"], ["Item", "Price", "Day"], *([f"thing {at}", 1, 2] for at in range(200))]
    book = openpyxl.Workbook()
    for row in (*rows, ["narwhal", 42.90000000000001, datetime(2024, 1, 2)]):
        book.active.append(row)
    book.save(docs / "a.xlsx")
    write_files(docs, {"a.csv": "Animal,Age\n" + "seal,1\n" * 400 + "orca,2\n"})
    machine.orkas("kb", "add", docs)
    shown = machine.orkas("kb", "search", "narwhal").stdout.splitlines()
    assert (shown[1], shown[-1]) == ("    2 | Item | Price | Day", "    203 | narwhal | 42.9 | 2024-01-02")
    assert (best(machine, "orca")["columns"], "columns" in best(machine, "walrus")) == ("Animal,Age", False)


def test_word_and_html_are_cut_at_their_headings(machine, docs):
    document = docx.Document()
    for heading, text in {"Leave": "25 days", "Travel": "By narwhal"}.items():
        document.add_heading(heading, 2)
        document.add_paragraph(text)
    document.save(docs / "a.docx")
    page = "<style>p { color: teal }</style><p>Hi<h2>Food</h2><p>Fish &amp;\n <b>orca</b></p>"
    page += "<script>teal()</script>"
    machine.orkas("kb", "add", write_files(docs, {"a.html": page}))
    assert [(best(machine, word)["place"], best(machine, word)["text"]) for word in ("narwhal", "orca")] == [
        ("Travel", "## Travel\nBy narwhal\n"),
        ("Food", "## Food\nFish & orca\n"),
    ]
    assert machine.json("kb", "search", "teal")["results"] == []


def test_html_as_it_is_really_written_keeps_its_words_apart_and_spoils_no_other_file(machine, docs):
    page = "<h1>Help</h1><![ endif ]><summary>Refunds</summary>Within <option>Paris<option>London"
    page += "<pre># a comment</pre><table><tr><td>nar<b>whal</b></td><td>2</td></table>"
    write_files(docs, {"a.html": page, "bad.html": "<p>\0"})
    assert "bad.html" in machine.orkas("kb", "add", docs).stdout
    text = "# Help\nRefunds\nWithin\nParis\nLondon\n~~~\n# a comment\n~~~\nnarwhal\t2\n"
    assert [(hit := best(machine, "narwhal"))["place"], hit["text"]] == ["Help", text]


@pytest.mark.parametrize("start", ["<div>" * 5000, "<html></html>", f"&#{'9' * 5000};", "<script/>"], ids=len)
def test_no_text_is_lost_after_broken_html(start):
    assert html_to_text(f"{start}<p>Orca").endswith("Orca\n")


def test_a_file_that_cannot_be_read_is_not_added_or_tried_again_for_another(machine, docs):
    write_files(docs, {"old.doc": "\0", ".env": "A=1", "~$lock.docx": "x"})
    for name in ("old.doc", ".env", "~$lock.docx"):
        machine.orkas("kb", "add", docs / name, status=1)
    assert "lock" not in machine.orkas("kb", "add", *docs.iterdir()).stdout.replace(str(docs), "")
    assert [each["path"] for each in machine.json("kb", "list")["sources"]] == [f"{docs}/faq.md"]
    machine.orkas("kb", "add", docs)
    one = write_files(machine.home, {"one.md": "Orca"}) / "one.md"
    assert "Reading files: 1 of 1" in machine.orkas("kb", "add", one).stderr


def test_removing_says_what_is_still_reached_and_how_to_leave_out_a_part(machine, docs):
    write_files(docs, {".drafts/a.md": "Orca", "old/a.md": "Narwhal"})
    machine.orkas("kb", "add", docs, docs / ".drafts", docs / "faq.md")
    assert "still reached" not in machine.orkas("kb", "remove", docs / ".drafts").stdout
    assert "still reached" in machine.orkas("kb", "remove", docs / "faq.md").stdout
    assert f"such as {docs}" in machine.error("kb", "remove", docs.parent)["message"]
    assert f"/old to {docs}/.gitignore" in machine.error("kb", "remove", docs / "old")["message"]
    write_files(docs, {".gitignore": "/old"})
    assert machine.json("kb", "search", "narwhal")["results"] == []


def test_the_report_counts_media_and_names_documents_first(machine, docs):
    write_files(docs, {f"{at}.JPG": "\0" for at in range(30)} | {"a.bin": "\0"})
    (docs / "wide.txt").write_text("Привет", "cp1251")
    with zipfile.ZipFile(docs / "talk.key", "w") as talk:
        talk.writestr("Index/Slide.iwa", "x")
    unknown = "it is no PDF, docx, xlsx or pptx, and no text"
    assert machine.orkas("kb", "add", docs).stdout.splitlines()[1:] == [
        f"Cannot read {docs}/talk.key: {unknown}.",
        f"Cannot read {docs}/wide.txt: it is not saved as UTF-8, UTF-16 or Windows-1252.",
        f"Cannot read {docs}/a.bin: {unknown}.",
        "Passed over 30 files of pictures, sound or video.",
    ]


def test_the_report_does_not_compare_every_file_with_every_root():
    class Counted(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return super().__eq__(other)

    files = [Counted(f"/docs/{at}.md") for at in range(300)]
    _report(files, KnowledgeStats(dict.fromkeys(files[:200], 1), dict.fromkeys(files[200:], "bad"), {}))
    assert Counted.comparisons < 10 * len(files)


async def test_a_document_is_read_by_the_end_of_its_path(machine, docs):
    write_files(docs, {"old/faq.md": "Narwhal", "hr/pay.md": "Orca"})
    machine.orkas("kb", "add", docs)
    write_rules(
        machine, '[[rules]]\naction = "deny"\ntool = "read_knowledge"\narguments = { path = "*/hr/*" }'
    )
    async with machine.bridge() as agent:
        for path in ("docs/faq.md", "~/a/b/c/docs/faq.md"):
            assert await call(agent, "read_knowledge", path=path) == "Walrus"
        assert f"{docs}/old/faq.md" in await call(agent, "read_knowledge", path="faq.md", fails=True)
        for path in ("absent.md", "pay.md"):
            assert "No document's path ends in" in await call(agent, "read_knowledge", path=path, fails=True)
        write_rules(machine, "")
        machine.orkas("agent", "limit", "tester", "--no-tools")
        for path in ("faq.md", "pay.md"):
            assert str(docs) not in await call(agent, "read_knowledge", path=path, fails=True)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_table_as_a_spreadsheet_exports_it_is_found_with_its_header(machine, docs, encoding):
    (docs / "whales.csv").write_bytes("Wale, März 2026;\r\n;\r\nTier;Größe\r\nOrca;7,5\r\n".encode(encoding))
    machine.orkas("kb", "add", docs)
    assert best(machine, "orca")["columns"] == "Tier;Größe"


@pytest.mark.cheap
@pytest.mark.parametrize("rows", [1, 60])
@pytest.mark.parametrize(
    "above", ["", "Whales\n\n", "Whales,,,\n,,,\n", '"Whales, 2026"\nMade by:,Sam\n', "sep=,\n# Notes\n"]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_header_is_found_below_titles_and_notes(above, delimiter, rows):
    header = delimiter.join(["Animal", "Age", "Size", "Note"])
    table = (
        above.replace(",", delimiter)
        + f"{header}\n"
        + (delimiter.join(["Orca", "7", '"7,5"', ""]) + "\n") * rows
    )
    first = next(passages_of("/whales.csv", table, is_document=False))
    assert json.loads(first.data)["columns"] == header


def test_an_essay_about_secrets_is_indexed_and_a_list_of_them_is_not(machine, docs):
    essay = "A narwhal's recipe is protected for as long as it stays secret. The law of 2016 says so.\n"
    lists = {
        "my-secrets.txt": "The narwhal's login is below.\nadmin / Tr0ub@dor&3",
        "bot-token.txt": "narwhal",
        "passwords.txt": essay,
    }
    write_files(docs, {"trade-secrets.txt": essay, **lists})
    machine.orkas("kb", "add", docs)
    found = machine.json("kb", "search", "narwhal")["results"]
    assert [each["path"] for each in found] == [str(docs / "trade-secrets.txt")]


@pytest.mark.cheap
def test_a_header_may_have_an_empty_corner():
    first = next(passages_of("/sales.csv", ",city,sales\n" + "0,Town,5\n" * 9, is_document=False))
    assert json.loads(first.data)["columns"] == ",city,sales"
