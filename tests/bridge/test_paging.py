"""No result of ours is longer than the strictest agent passes on."""

import json
import re

import pytest

from support.connectors import add, define
from support.machine import call
from support.repos import skill, write_files

pytestmark = pytest.mark.anyio

TEXTS = {
    "prose": "".join(f"Step {number}: do the next thing, and then check it.\n" for number in range(2_000)),
    "short lines": "".join(f"{number}\n" for number in range(5_000)),
    "one line": "周报😀" * 12_000,
    "quotes": '"\\' * 30_000,
}


def within_limits(text):
    assert len(json.dumps(text, ensure_ascii=False).encode()) < 40_000
    assert text.count("\n") < 2_000
    return text


async def pages(ask):
    """Follows the notice at the top of each page."""
    found, offset = [], 0
    while True:
        text = within_limits(await ask(offset))
        if not (notice := re.match(r"\[This is a part.*offset.(\d+).*\]\n", text)):
            return [*found, text]
        found.append(text[notice.end() :])
        offset = int(notice[1])


async def read_all(agent, **arguments):
    return "".join(await pages(lambda at: call(agent, "read_skill", skill="a", offset=at, **arguments)))


@pytest.mark.parametrize("kind", TEXTS)
async def test_instructions_and_files_come_whole_in_pages(machine, kind):
    text = skill("a", body=TEXTS[kind])
    machine.add_custom({"a/SKILL.md": text, "a/long.txt": TEXTS[kind]})
    async with machine.embedded() as agent:
        header, _, rest = (await read_all(agent)).partition("\n\n")
        assert (header.splitlines()[0], rest) == ("Skill: a", text)
        assert await read_all(agent, path="long.txt") == TEXTS[kind]
        assert "nothing at offset" in await call(agent, "read_skill", skill="a", offset=10**30)


async def test_a_page_is_measured_as_it_is_shown(machine):
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/grows.md": "\x1b pin123 {baseDir}\n" * 3_000})
    machine.orkas("secret", "set", "PIN", "--for", "kit", "--plain", stdin="pin123")
    async with machine.embedded() as agent:
        lines = (await read_all(agent, path="grows.md")).splitlines()
    assert (len(lines), len(set(lines))) == (3_000, 1)
    assert re.fullmatch(r"\\x1b \[secret\] /.+/a", lines[0])


async def test_a_folder_and_a_saved_output_come_whole_in_pages(machine):
    names = [f"record-{number:04}.json" for number in range(2_500)]
    files = {f"a/data/{name}": "" for name in names}
    machine.add_custom(files | {"a/SKILL.md": skill("a"), "a/long.sh": "seq 9000"})
    async with machine.bridge() as agent:
        assert (await read_all(agent, path="data")).splitlines()[1:] == names
        preview = await call(agent, "run_skill", skill="a", script="long.sh")
        saved = await read_all(agent, path=re.search(r"saved in (.+) \.\.\.\]", preview)[1])
    assert saved.split() == [str(number) for number in range(1, 9_001)]


async def test_a_listing_of_skills_starts_with_its_cursor(machine):
    machine.add_custom({f"s{n}/SKILL.md": skill(f"s{n}", "😀" * 300) for n in range(60)})
    seen, cursor = [], ""
    async with machine.embedded() as agent:
        while cursor is not None:
            page = json.loads(within_limits(await call(agent, "search_skills", cursor=cursor)))
            seen += [each["id"] for each in page["skills"]]
            cursor = page.get("next_cursor")
            assert next(iter(page)) == ("next_cursor" if cursor else "skills")
    assert len(seen) == len(set(seen)) == 62


async def test_a_huge_schema_comes_whole_in_pages(machine):
    fields = {f"field_{n}": {"type": "string", "description": "周报 " * 20} for n in range(600)}
    add(machine)
    define(machine, {"name": "huge", "inputSchema": {"type": "object", "properties": fields}})
    async with machine.embedded() as agent:
        parts = await pages(lambda at: call(agent, "search_connector_tools", query=f"huge offset:{at}"))
    assert json.loads("".join(parts))["tools"][0]["inputSchema"]["properties"] == fields


async def test_the_knowledge_base_keeps_within_the_limits(machine):
    swelling = {f"{n}.txt": "walrus " + "\U000e0041" * 1_000 for n in range(8)}
    docs = write_files(machine.root / "docs", swelling | {"numbers.txt": TEXTS["short lines"]})
    machine.orkas("kb", "add", docs)
    async with machine.embedded() as agent:
        assert within_limits(await call(agent, "search_knowledge", query="walrus")).startswith(
            '{"note": "Only'
        )
        page = within_limits(await call(agent, "read_knowledge", path="numbers.txt"))
    notice, _, text = page.partition("\n")
    assert notice.endswith(f"To go on: start={len(text)}]")
