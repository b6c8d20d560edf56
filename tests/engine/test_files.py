import io
import os
import re
from base64 import b64decode

import docx
import openpyxl
import pptx
import pytest
from PIL import Image

from orkas_host.base import masking
from orkas_host.engine.events import Touched
from orkas_host.safety.permissions.audit import Audit
from support.calls import write_rules
from support.documents import PDF
from support.repos import make_repo, write_files
from support.scripted import bash, use

pytestmark = pytest.mark.anyio


@pytest.fixture
def agent(agent_anywhere):
    return agent_anywhere


def read(path, **range):
    return use("read_file", path=str(path), **range)


def edit(path, old, new, **options):
    return use("edit_file", path=str(path), old=old, new=new, **options)


def write(path, content="new"):
    return use("write_file", path=str(path), content=content)


@pytest.fixture
def file(machine):
    return machine.workspace / "a.txt"


async def test_a_range_is_in_characters_and_pages_add_up_to_the_file(agent, file):
    file.write_text(text := "".join(f"第{number}行 line\n" for number in range(6000)))
    assert (await agent.does(read(file, start=1, end=3))).endswith("]\n0行")
    pages, start = [], "0"
    while start:
        heading, _, page = (await agent.does(read("a.txt", start=int(start)))).partition("\n")
        pages.append(page)
        start = "".join(re.findall(r"start=(\d+)", heading))
    assert (len(pages) > 2, "".join(pages)) == (True, text)
    assert "range is empty" in await agent.fails(read(file, start=10**7))


async def test_text_is_taken_from_pdf_and_office_files(agent, machine):
    (machine.workspace / "a.PDF").write_bytes(PDF)
    document = docx.Document()
    document.add_paragraph("Hello 周")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, "AB", strict=True):
        cell.text = text
    document.add_paragraph("After")
    document.save(machine.workspace / "a.docx")
    book = openpyxl.Workbook()
    book.active["B3"], book.active["C3"] = 4, "=B3*2"
    book.save(machine.workspace / "a.xlsx")
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Title", "Say this"
    deck.save(machine.workspace / "a.pptx")
    (machine.workspace / "b.docx").write_text("no zip")

    results = await agent.results(*map(read, ("a.PDF", "a.docx", "a.xlsx", "a.pptx", "b.docx")))

    assert [each.text for each in results[:4]] == [
        "[Page 1]\nHello PDF\n",
        "Hello 周\nA\tB\nAfter\n",
        "[Sheet Sheet]\n3\t\t4\t=B3*2\n",
        "[Slide 1]\nTitle\nNotes: Say this\n",
    ]
    assert "damaged, encrypted or no .docx" in results[4].text


async def test_an_image_is_scaled_and_a_broken_one_never_reaches_the_provider(agent, machine):
    Image.new("RGBA", (4000, 100)).save(machine.workspace / "a.png")
    (machine.workspace / "b.png").write_text("no image")
    good, bad = await agent.results(read("a.png"), read("b.png"))
    assert Image.open(io.BytesIO(b64decode(good.images[0].base64))).width == 1568
    assert (bad.images, "Left out" in bad.text) == ((), True)


async def test_a_change_needs_a_read_of_the_version_that_is_there(agent, file):
    file.write_text("one")
    assert "Read a.txt first" in await agent.fails(edit("a.txt", "one", "two"))
    assert "Read a.txt first" in await agent.fails(write("a.txt"))
    await agent.results(read(file), edit(file, "one", "two"), edit(file, "two", "six"))
    times = file.stat()
    file.write_text("ten")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "Stale" in await agent.fails(edit(file, "ten", "one"))
    assert "Stale" in await agent.fails(write(file))
    assert file.read_text() == "ten"
    assert [each.how for each in agent.events(Touched)] == ["read", "wrote", "wrote"]
    assert [each.targets for each in Audit(agent.machine.folders).entries(0, 1e11)][2]["path"] == "a.txt"


async def test_a_read_counts_only_once_the_model_has_seen_it(agent, file):
    file.write_text("one")
    await agent.does(read(file))
    file.write_text("the user's edit")
    await agent.turn([read(file), write(file)])
    assert ("Stale" in agent.last_input.results[1].text, file.read_text()) == (True, "the user's edit")
    await agent.does(write(file))


async def test_only_a_file_that_was_seen_whole_is_replaced(agent, file):
    file.write_text("one two six")
    calls = [read(file, end=4), read(file, start=8), write(file), edit(file, "six", "ten"), write(file, "")]
    results = await agent.results(*calls)
    assert ["only part" in each.text for each in results] == [False, False, True, False, True]
    assert file.read_text() == "one two ten"
    await agent.results(read(file, end=4), read(file, start=4), write(file))
    assert file.read_text() == "new"


async def test_a_page_fits_a_small_window_and_is_never_cut(agent, file):
    agent.model.size = 32_000
    file.write_text("line\n" * 50_000)
    heading, _, page = (await agent.does(read(file))).partition("\n")
    assert (heading.endswith("start=16000]"), page) == (True, "line\n" * 3200)


async def test_what_is_shown_as_an_escape_is_matched_and_never_written_as_one(agent, file):
    file.write_bytes(before := b"cafe \x0c one\n")
    shown = await agent.does(read(file))
    assert shown == "cafe \\x0c one\n"
    spoilers = [write(file, shown), edit(file, shown, ""), edit(file, "one", "\\x0c")]
    assert all(each.is_error for each in await agent.results(*spoilers))
    assert file.read_bytes() == before
    file.write_bytes(b"\x01" * 100_000)
    assert len(await agent.does(read(file))) < 41_000


@pytest.mark.parametrize(
    ("encoding", "mark"), [("windows-1252", ""), ("utf-16le", "\ufeff"), ("utf-16be", "\ufeff")]
)
async def test_a_file_as_windows_saves_it_is_read_searched_and_edited_in_its_encoding(
    agent, file, encoding, mark
):
    file.write_bytes(f"{mark}Größe: 5 €\r\n".encode(encoding))
    assert await agent.does(read(file)) == f"[It is read as {encoding}.]\nGröße: 5 €\n"
    assert "Größe" in await agent.does(use("grep_files", pattern="ö"))
    await agent.does(edit(file, "5 €", "6 €\ncafé"))
    assert file.read_bytes() == f"{mark}Größe: 6 €\r\ncafé\r\n".encode(encoding)
    [result] = await agent.results(edit(file, "café", "茶"))
    assert result.is_error == (encoding == "windows-1252") == ("茶" not in file.read_text(encoding))


async def test_a_stray_byte_spoils_no_other_character_and_the_file_is_not_rewritten(agent, file):
    file.write_bytes(before := "Größe\n".encode() + b"caf\xe9 \x81\n")
    assert (await agent.does(read(file))).endswith("Größe\ncafé \ufffd\n")
    [result] = await agent.results(edit(file, "Größe", "Köln"))
    assert (result.is_error, file.read_bytes()) == (True, before)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_a_key_file_as_windows_saves_it_is_masked_though_a_shell_has_added_to_it(
    agent, machine, file, encoding
):
    (machine.workspace / ".env").write_bytes(
        "DB_PASSWORD=größe-0123456789\n".encode(encoding) + b"DEBUG=12\n"
    )
    file.write_bytes("It is größe-0123456789.".encode("cp1252"))
    assert "0123456789" not in await agent.does(read(file))


@pytest.mark.parametrize("agent_anywhere", ["local"], indirect=True)
async def test_an_attachment_lasts_but_cannot_be_turned_into_a_link(agent, machine, file):
    write_files(machine.home, {"given/a": "GIVEN", "notes/a": "PRIVATE"})
    file.touch()
    agent.options = {"attachments": (str(machine.home / "given"), str(file))}
    await agent.does(bash(f"ln -sf {machine.home}/notes a.txt"))
    agent.options = {}
    results = await agent.results(read("~/given/a"), read("~/notes/a"))
    assert [each.is_error for each in results] == [False, True]
    (machine.home / "given").rename(machine.home / "gone")
    await agent.does(bash("true"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc", b"a\nX\nY\nc"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfa\r\nX\r\nY\r\nc\r\n"),
        (b"0\n1\n2\na\r\nb\r\n", b"0\n1\n2\na\r\nX\r\nY\r\n"),
        (b"caf\xe9 a\nb", b"caf\xe9 a\nX\nY"),
    ],
)
async def test_an_edit_keeps_line_ends_other_bytes_and_mode(agent, file, before, after):
    file.write_bytes(before)
    file.chmod(0o751)
    await agent.results(read(file), edit(file, "a\nb", "a\nX\nY"))
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o751)


async def test_an_edit_must_match_once(agent, file):
    file.write_text("a a")
    _, twice, never, empty = await agent.results(
        read(file), *(edit(file, old, "\\1") for old in ("a", "b", ""))
    )
    assert ("2 times" in twice.text, "0 times" in never.text, empty.is_error) == (True, True, True)
    await agent.does(edit(file, "a", "\\1", all=True))
    assert file.read_text() == "\\1 \\1"


async def test_a_write_is_atomic_and_follows_a_link(agent, machine, file):
    file.write_bytes(b"\xef\xbb\xbfold\r\n")
    (link := machine.workspace / "link").symlink_to("a.txt")
    agent.options["umask"] = 0o027
    with file.open("rb") as reader:
        await agent.results(read(link), write(link, "one\ntwo\n"), write("new/deep/b.txt"))
        assert reader.read().endswith(b"old\r\n")
    assert (link.is_symlink(), file.read_bytes()) == (True, b"\xef\xbb\xbfone\r\ntwo\r\n")
    made = machine.workspace / "new/deep/b.txt"
    assert [each.stat().st_mode & 0o777 for each in (made, made.parent)] == (
        [0o644, 0o755] if agent.on else [0o640, 0o750]
    )
    file.chmod(0o444)
    assert "read-only" in await agent.fails(write(file))
    assert sorted(os.listdir(machine.workspace)) == ["a.txt", "link", "new"]


async def test_a_secret_in_a_file_is_neither_shown_in_halves_nor_guessed_nor_overwritten(agent, file):
    masking.register_secrets([secret := "marker-file-secret"])
    file.write_text(f"KEY={secret}\nA=1\nend")
    results = await agent.results(
        read(file, end=12),
        use("grep_files", pattern="marker"),
        edit(file, "KEY=marker", "x"),
        edit(file, "KEY=wrong", "x"),
        write(file, "KEY=[secret]\nA=2\n"),
        edit(file, "A=1", "A=3"),
    )
    assert not any("marker" in each.text for each in results)
    assert (results[2].text, file.read_text()) == (results[3].text, f"KEY={secret}\nA=3\nend")


@pytest.mark.parametrize("separator", ["\n", '","'])
@pytest.mark.parametrize("length", [40, 1500, 10_000])
async def test_no_cut_in_a_long_text_leaves_half_of_a_secret(agent, machine, file, separator, length):
    masking.register_secrets([secret := "Q" * length + "Z" * 43])
    file.write_text(text := separator.join([secret] * (120_000 // length) + ["the end"]))
    write_files(machine.workspace, {"AGENTS.md": text})
    calls = read(file, start=3), use("grep_files", pattern="the end"), bash("cat a.txt; cat a.txt >&2")
    texts = [each.text for each in await agent.results(*calls)] + [agent.model.briefing_of("").system]
    assert [(masking.MASK in each or "the end" in each, re.findall("QQ+|ZZ+", each)) for each in texts] == [
        (True, [])
    ] * 4


@pytest.mark.parametrize("secret", ["QQQQ horse battery ZZZZ", "QQQQ\nhorse\nbattery\nZZZZ"])
@pytest.mark.parametrize("rest", ["y" * 9, "y\n" * 9, "\x01" * 99, "\u754c" * 9], ids=lambda text: text[:2])
async def test_no_cut_divides_a_secret_of_several_words(agent, machine, file, secret, rest):
    masking.register_secrets([secret])
    file.write_text(text := f"{secret}{rest}" * (120_000 // len(secret + rest)))
    write_files(machine.workspace, {"AGENTS.md": text})
    sizes = [15_000, 15_007, 15_014, 60_000, 60_007, 60_014]
    starts = [0, 7, 14] * 2
    whole = [text[: text.rindex("ZZZZ", 0, size) + 4] for size in sizes]
    write_files(
        machine.workspace, {f"{n}.txt": f"{'x' * at}{whole[n]}{'x' * at}" for n, at in enumerate(starts)}
    )
    results = await agent.results(*(bash(f"cat {n}.txt; cat {n}.txt >&2") for n in range(len(sizes))))
    texts = [*(each.text for each in results), agent.model.briefing_of("").system]
    assert {(masking.MASK in each, *re.findall("QQ|horse|battery|ZZ", each)) for each in texts} == {(True,)}


async def test_no_cut_divides_a_secret_that_is_printed_in_colours(agent, file):
    masking.register_secrets(["QQQQQQQQZZZZZZZZ"])
    file.write_text("QQQQQQQQ\x1b[31mZZZZZZZZ" * 5000)
    text = await agent.does(bash("cat a.txt"))
    assert (masking.MASK in text, re.findall("QQ|ZZ", text)) == (True, [])


async def test_a_search_for_a_mask_finds_the_line_or_says_how_to(agent, file):
    masking.register_secrets([secret := "marker-file-secret"])
    file.write_text(f"a={secret};\n")
    whole, beside = await agent.results(
        *(use("grep_files", pattern=each) for each in (r"a=\[secret\];", "a="))
    )
    assert beside.text == "a.txt:1@0: a=[secret];"
    assert whole.text.endswith("Search for the text beside it.]" if agent.on else beside.text)


async def test_a_value_of_a_key_file_is_not_edited_in_another_file(agent, machine, file):
    write_files(machine.workspace, {".env": "TOKEN=marker-of-a-key-file"})
    file.write_text("name=marker-of-a-key-file\nA=1\n")
    results = await agent.results(read(file), edit(file, "name=marker", "x"), write(file, "name=[secret]\n"))
    assert [each.is_error for each in results] == [False, True, True]
    await agent.does(edit(file, "A=1", "A=2"))
    assert file.read_text() == "name=marker-of-a-key-file\nA=2\n"


async def test_a_secret_is_masked_whole_whatever_it_holds(agent, machine, file):
    write_files(machine.workspace, {".env": "TOKEN=value-of-a-key-file"})
    masking.register_secrets(secrets := ["marker1:value-of-a-key-file:marker2", "marker3\r\nmarker4"])
    file.write_bytes(" and ".join(secrets).encode())
    results = await agent.results(
        read(file), bash("cat a.txt"), use("grep_files", pattern="and", path="a.txt")
    )
    assert [("[secret] and [secret]" in each.text, "marker" in each.text) for each in results] == [
        (True, False)
    ] * 3


async def test_matches_inside_secrets_do_not_use_up_a_search(agent, machine):
    masking.register_secrets([secret := "marker-file-secret"])
    write_files(machine.workspace, {"a": f"use {secret}\n" * 300, "z": "a marker here"})
    assert await agent.does(use("grep_files", pattern="marker")) == "z:1@0: a marker here"
    write_files(machine.workspace, {"a": f"{secret} {'x ' * 200}marker"})
    assert (await agent.does(use("grep_files", pattern="marker", path="a"))).startswith("a:1@")


async def test_a_key_that_a_search_learns_is_masked_in_its_earlier_lines(agent, machine):
    key = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7marker"
    block = f"-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n"
    write_files(machine.workspace, {"a.log": f"PRIVATE part: {key}", "z.txt": block})
    assert (await agent.does(use("grep_files", pattern="PRIVATE"))).startswith(
        "a.log:1@0: PRIVATE part: [secret]"
    )


async def test_a_search_goes_on_past_large_files_and_ends_at_its_limit(agent, machine):
    write_files(machine.workspace, {f"{n}.log": "filler\n" * 100_000 + "found\n" * 50 for n in range(6)})
    *lines, note = (await agent.does(use("grep_files", pattern="found"))).splitlines()
    assert (len(lines), lines[-1][:13], "more than these 200" in note) == (200, "3.log:100050@", True)


async def test_the_file_tools_stay_inside_the_sandbox(agent, machine):
    make_repo(machine.workspace, {"a": ""})
    write_files(machine.home, {".ssh/id": "PRIVATE", "notes/a.txt": "PRIVATE"})
    (machine.workspace / "out").symlink_to(machine.home / "notes")
    (machine.workspace / "key").symlink_to(machine.home / ".ssh/id")
    os.mkfifo(machine.workspace / "pipe")
    hidden = ["~/.ssh/id", "key", "out/a.txt", "../home/notes/a.txt", machine.folders.conversations]
    guarded = [".git/hooks/pre-commit", ".git/config", ".mcp.json", "new/.git/config", "out/b", "~/.bashrc"]
    looks = [
        use("grep_files", pattern="P", path="out"),
        use("stat_file", path="out"),
        use("search_files", pattern="~/notes/*"),
    ]
    results = await agent.results(*map(read, [*hidden, "pipe"]), *map(write, guarded), *looks)
    assert all(each.is_error and "PRIVATE" not in each.text for each in results)
    assert (await agent.does(use("grep_files", pattern="PRIVATE"))).startswith("No lines match.")

    command = re.search(r"orkas (grants add .*)", results[2].text)[1]
    machine.orkas(*command.split())
    assert await agent.does(read("out/a.txt")) == "PRIVATE"
    assert "--write" in await agent.fails(write("out/a.txt"))


async def test_the_file_tools_and_the_shell_share_a_temp_folder(agent):
    await agent.does(write("/tmp/orkas-test-private/a", "shared"))
    assert "shared" in await agent.does(bash('cat "$TMPDIR/orkas-test-private/a"'))
    assert not os.path.exists("/tmp/orkas-test-private")
    (beside := agent.machine.root / "beside.txt").touch()
    assert "outside the workspace" in await agent.fails(read(beside))


async def test_stat_glob_and_grep_respect_gitignore(agent, machine):
    ignores = {
        ".gitignore": "\ufeff*.log\r\nbuild/\r\n!keep.log\r\nbad\\\r\n",
        "src/.gitignore": "/gen.py\n!own.log",
    }
    names = (
        "a.py a.log keep.log build/b.py src/c.ts src/gen.py src/own.log src/x.log src/deep/gen.py local.py"
    )
    make_repo(machine.workspace, {"first": ""})
    write_files(machine.workspace, {**ignores, **dict.fromkeys(names.split(), "周\nfind me\n")})
    write_files(machine.workspace, {".git/info/exclude": "local.py", "image.py": "find me\0"})
    by_git = machine.run("git", "ls-files", "-co", "--exclude-standard").stdout.split()

    async def found(tool, **arguments):
        return (await agent.does(use(tool, **arguments))).splitlines()

    assert sorted(await found("search_files", pattern="*")) == sorted(by_git)
    assert await found("search_files", pattern="src/**/*.{py,ts}") == ["src/c.ts", "src/deep/gen.py"]
    assert await found("search_files", pattern="*.log", path="src") == ["src/own.log"]
    assert await found("search_files", pattern=f"{machine.workspace}/*.py") == ["a.py", "image.py"]
    assert await found("grep_files", pattern="(?i)^FIND", glob="*.py") == [
        "a.py:2@2: find me",
        "src/deep/gen.py:2@2: find me",
        "[1 file not searched, being binary, a document or over 64 MiB: image.py]",
    ]
    for named in ({"path": "build"}, {"glob": "build/*.py"}, {"glob": f"{machine.workspace}/build/*"}):
        assert await found("grep_files", pattern="me", **named) == ["build/b.py:2@2: find me"]
    assert (await found("stat_file", path="src"))[1:] == [".gitignore", "c.ts", "deep/", "own.log"]
    assert "ignored by git" in (await found("stat_file", path="a.log"))[0]


@pytest.mark.parametrize(
    ("glob", "paths"),
    [
        ("*.js", "chart.js/a.js"),
        ("test*", "src/test_a"),
        ("src/*", "src/test_a"),
        ("src/", "src/deep/b src/test_a"),
        ("./src/**", "src/deep/b src/test_a"),
        ("deep/", "src/deep/b"),
        ("src/deep/", "src/deep/b"),
        ("!{*.js,src}", "tests/c"),
        ("!*.{js,md}", "src/deep/b src/test_a tests/c"),
    ],
)
async def test_a_glob_matches_the_file_and_not_a_folder_above_it(agent, machine, glob, paths):
    names = ("chart.js/a.js", "chart.js/README.md", "src/test_a", "src/deep/b", "tests/c")
    write_files(machine.workspace, dict.fromkeys(names, ""))
    assert sorted((await agent.does(use("search_files", pattern=glob))).split()) == paths.split()


@pytest.mark.slow
async def test_a_slow_pattern_in_gitignore_is_named(agent, machine):
    make_repo(machine.workspace, {"first": ""})
    write_files(machine.workspace, {".gitignore": "**/*a*/" * 200 + "[bc]", "aaaaaaaaaa/" * 200 + "a": ""})
    assert "takes too long" in await agent.fails(use("search_files", pattern="*"))


async def test_a_search_ends_whatever_its_pattern(agent, file, monkeypatch):
    monkeypatch.setattr("orkas_host.tools.files.listing.SECONDS", 0.05)
    file.write_text("a" * 80 + "!")
    assert "stopped after" in await agent.does(use("grep_files", pattern="(a|aa)+$"))
    assert "no regular expression" in await agent.fails(use("grep_files", pattern="("))


async def test_a_rule_on_reading_holds_for_searching_too(agent, machine):
    write_files(machine.workspace, {"sub/.env": "COUNT=1", "b": "COUNT=2"})
    (machine.workspace / "link").symlink_to("sub/.env")
    write_rules(machine, '[[rules]]\naction = "deny"\ntool = "read_file"\narguments = { path = ".env" }')
    assert "rule 1" in await agent.fails(read("./sub/../sub/.env"))
    found, note = (await agent.does(use("grep_files", pattern="COUNT"))).splitlines()
    assert (found, "a rule keeps read_file from them: sub/.env" in note) == ("b:1@0: COUNT=2", True)
