import json
import shutil

import docx
import openpyxl
import pptx
import pytest

from orkas_host.safety.key_files.detection import is_key_file_name
from support.calls import write_rules
from support.documents import PDF
from support.machine import call
from support.repos import write_files
from support.scripted import use

pytestmark = pytest.mark.anyio

HANDBOOK = "# Handbook\n\n## Leave\n\nEveryone has 25 days.\n\n```sh\n# no heading\n```\n\n"
HANDBOOK += "## 报销\n\n发票要在月底前提交。\n"
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'b3BlbnNza' * 8}\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.fixture
def docs(machine):
    return write_files(machine.root / "my docs", {"handbook.md": HANDBOOK})


def hits(machine, query):
    return machine.json("kb", "search", query)["results"]


async def paths(agent, query):
    return [
        each["path"].rpartition("/")[2]
        for each in json.loads(await call(agent, "search_knowledge", query=query))["results"]
    ]


def test_each_kind_of_file_is_found_with_its_position_and_the_unreadable_are_named(machine, docs):
    (docs / "a.pdf").write_bytes(PDF)
    (docs / "scan.pdf").write_bytes(PDF.replace(b"(Hello PDF) Tj", b" " * 14))
    (document := docx.Document()).add_paragraph("Walrus")
    document.save(docs / "a.docx")
    (book := openpyxl.Workbook()).create_sheet("Costs")["A2"] = "Narwhal"
    book.save(docs / "a.xlsx")
    (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Orca"
    deck.save(docs / "a.pptx")
    unreadable = {
        "bad.docx": b"x",
        "cyrillic.txt": "Привет".encode("cp1251"),
        "data.bin": b"\x89PNG\0",
        "wide.txt": "x".encode("utf-16-le"),
    }
    for name, data in unreadable.items():
        (docs / name).write_bytes(data)

    result = machine.orkas("kb", "add", docs)

    assert "Reading files: 10 of 10" in result.stderr
    named = [
        line.split(":")[0].rpartition("/")[2]
        for line in result.stdout.splitlines()
        if line.startswith("Cannot read")
    ]
    assert sorted(named) == sorted([*unreadable, "scan.pdf"])
    places = {
        query: hits(machine, query)[0]
        for query in ("hello", "walrus", "narwhal", "orca", "how many days?", "发票")
    }
    assert [
        (each["path"].removeprefix(f"{docs}/"), each["place"], each["line"]) for each in places.values()
    ] == [
        ("a.pdf", "Page 1", 1),
        ("a.docx", "", 1),
        ("a.xlsx", "Sheet Costs", 2),
        ("a.pptx", "Slide 1", 1),
        ("handbook.md", "Leave", 1),
        ("handbook.md", "报销", 11),
    ]
    assert HANDBOOK[places["发票"]["start"] : places["发票"]["end"]] == places["发票"]["text"]


@pytest.mark.parametrize("saved", ["\ufeff" + HANDBOOK.replace("\n", "\r\n"), HANDBOOK.replace("\n", "\r")])
def test_a_file_is_the_same_however_it_was_saved(machine, docs, saved):
    machine.orkas("kb", "add", docs / "handbook.md")
    clean = hits(machine, "发票")
    (docs / "handbook.md").write_bytes(saved.encode())
    assert hits(machine, "发票") == clean


async def test_changes_and_deletions_show_in_a_running_agents_next_search(machine, docs):
    single = write_files(machine.root / "other", {"one.txt": "Walrus", "two.txt": "Walrus"}) / "one.txt"
    async with machine.bridge() as agent:
        assert "orkas kb add" in await call(agent, "search_knowledge", query="walrus")
        machine.orkas("kb", "add", docs, single)
        assert await paths(agent, "walrus") == ["one.txt"]
        write_files(docs, {"new/deep/note.txt": "Walrus", "handbook.md": "Narwhal"})
        single.write_text("Orca")
        assert [await paths(agent, each) for each in ("walrus", "narwhal", "orca", "leave")] == [
            ["note.txt"],
            ["handbook.md"],
            ["one.txt"],
            [],
        ]
        shutil.rmtree(machine.folders.search)
        shutil.rmtree(docs / "new")
        assert [await paths(agent, each) for each in ("walrus", "narwhal")] == [[], ["handbook.md"]]
        machine.orkas("kb", "remove", docs)
        assert (await paths(agent, "narwhal"), (docs / "handbook.md").exists()) == ([], True)
        assert not any(b"arwhal" in each.read_bytes() for each in machine.folders.search.iterdir())
    single.unlink()
    assert "is gone" in machine.orkas("kb", "list").stdout


async def test_an_agent_reaches_only_what_was_added_and_no_key(machine, docs):
    outside = write_files(machine.root / "private", {"diary.txt": "walrus"})
    names = [
        ".env",
        "prod.env",
        "server.pem",
        "id_ed25519",
        "sub/credentials.json",
        ".hidden/a.txt",
        "node_modules/a.txt",
        "built/a.txt",
    ]
    token = "ghp_" + "a1B2c3D4" * 4
    write_files(
        docs,
        dict.fromkeys(names, "walrus")
        | {".gitignore": "built", "notes.txt": f"walrus\n{KEY}", "ci.md": f"Use {token}"},
    )
    (docs / "link.txt").symlink_to(outside / "diary.txt")
    (docs / "folder").symlink_to(outside)
    report = machine.json("kb", "add", docs)
    assert {each["path"].removeprefix(f"{docs}/") for each in report["left_out"]} == {
        *names[:5],
        "link.txt",
        "folder",
    }
    async with machine.bridge() as agent:
        assert ("my docs" in agent.instructions, await paths(agent, "walrus")) == (True, [])
        for name in (*names, "notes.txt", "link.txt", "folder/diary.txt", "../private/diary.txt"):
            assert "not in the knowledge base" in await call(
                agent, "read_knowledge", path=f"{docs}/{name}", fails=True
            )
        assert await call(agent, "read_knowledge", path=f"{docs}/handbook.md") == HANDBOOK
        assert await call(agent, "read_knowledge", path=f"{docs}/ci.md") == "Use [secret]"
        shutil.rmtree(docs)
        docs.symlink_to(outside)
        assert await paths(agent, "walrus") == []


@pytest.mark.parametrize(
    "name",
    [
        "env.md",
        "environment.txt",
        ".env.example",
        "keyboard.md",
        "secrets.md",
        "tokenizer.json",
        "env-setup.md",
        "env-example",
    ],
)
def test_an_ordinary_name_is_no_keys(name):
    assert not is_key_file_name(name)


@pytest.mark.slow
def test_what_is_protected_absent_or_an_agents_wish_is_not_added(machine, docs):
    write_files(machine.home, {".ssh/config": "walrus", "snap/token": "walrus", "notes.txt": "walrus"})
    for path in (machine.home / ".ssh", machine.home / "absent", machine.folders.data):
        assert machine.error("kb", "add", docs, path)["code"] == "bad_path"
    assert "Only the user" in machine.orkas("exec", "--", "orkas", "kb", "add", docs, status=1).stderr
    assert machine.json("kb", "list")["sources"] == []
    machine.orkas("kb", "add", machine.home)
    assert [each["path"] for each in hits(machine, "walrus")] == [f"{machine.home}/notes.txt"]
    assert "is inside" in machine.error("kb", "remove", machine.home / "notes.txt")["message"]


async def test_a_rule_on_reading_holds_for_searching_and_in_an_agents_shell(machine, docs):
    write_files(docs, {"hr/pay.txt": "days and pay"})
    machine.orkas("kb", "add", docs)
    write_rules(
        machine, '[[rules]]\naction = "deny"\ntool = "read_knowledge"\narguments = { path = "*/hr/*" }'
    )
    async with machine.bridge() as agent:
        assert await paths(agent, "days") == ["handbook.md"]
        assert "rule 1" in await call(agent, "read_knowledge", path=f"{docs}/x/../hr/pay.txt", fails=True)
    typed = ("exec", "--agent", "tester", "--", "orkas", "kb", "search", "days")
    assert ("pay" in machine.orkas(*typed).stdout, len(hits(machine, "days"))) == (False, 2)
    machine.orkas("agent", "limit", "tester", "--no-tools")
    assert "allow-list" in machine.orkas(*typed, status=1).stderr


async def test_the_engine_finds_a_passage_and_reads_on_from_it(agent, machine, docs):
    (docs / "long.txt").write_text(
        "Filler text. " * 5000 + "\n\nThe walrus lives here.\n\n" + "More. " * 9000
    )
    machine.orkas("kb", "add", docs)
    [hit] = json.loads(await agent.does(use("search_knowledge", query='"walrus" AND (')))["results"]
    page = await agent.does(use("read_knowledge", path=hit["path"], start=hit["start"]))
    assert (page.partition("\n")[2].startswith(hit["text"]), "To go on: start=" in page) == (True, True)
    assert "my docs" in agent.model.briefing_of("").sections["knowledge"]
