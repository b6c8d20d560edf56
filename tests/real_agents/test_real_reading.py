"""What the real agents pass on to their models of a long skill, and of a linked one."""

import re

import pytest
from anyio import run

from support.machine import call
from support.repos import skill

LINES = {
    "prose": (900, 'Line {:05}: do the "next" thing, and then check that it has worked as it should.'),
    "short": (4_500, "L{:05}"),
    "chinese": (700, "第{:05}行" + "把会议记录整理成每周的工作报告" * 2),
}


async def offsets_of(machine, name):
    offsets = [0]
    async with machine.embedded() as agent:
        while notice := re.match(
            r"\[.*offset (\d+)\]", await call(agent, "read_skill", skill=name, offset=offsets[-1])
        ):
            offsets.append(int(notice[1]))
    return offsets


@pytest.mark.parametrize("kind", LINES)
def test_the_model_hears_every_line_of_a_long_skill(machine, model, cli, kind):
    count, line = LINES[kind]
    body = "\n".join(line.format(70_000 + number) for number in range(count))
    machine.install("kit", {"long/SKILL.md": skill("long", body=body)})
    offsets = run(offsets_of, machine, "long")
    model.script(*(("read_skill", {"skill": "long", "offset": offset}) for offset in offsets))
    machine.orkas("exec", "--", *cli.headless, stdin="Read it")
    heard = model.heard
    assert len(offsets) > 1
    assert [offset for offset in offsets[1:] if f"Read on with offset {offset}]" not in heard] == []
    assert set(range(70_000, 70_000 + count)) - set(map(int, re.findall(r"7\d{4}", heard))) == set()


def test_a_linked_skill_leads_the_model_to_the_bridge(machine, model, cli):
    description = 'Stamps "parcels": fragile ones #1'
    machine.install("kit", {"a/SKILL.md": skill("stamper", description, "PRESS FIRMLY")})
    machine.orkas("connect", cli.name)
    machine.orkas("skill", "link", "stamper", "--agent", cli.name)
    stub = machine.json("skill", "link")["links"][0]["path"] + "/SKILL.md"
    load = {
        "claude": ("Skill", {"skill": "stamper"}),
        "codex": ("exec_command", {"cmd": f"cat {stub}"}),
        "gemini": ("activate_skill", {"name": "stamper"}),
        "opencode": ("skill", {"name": "stamper"}),
    }
    options = {"codex": ["-m", "plain"], "gemini": ["--allowed-tools", "activate_skill"]}.get(cli.name, [])
    model.script(load[cli.name], ("read_skill", {"skill": "kit:stamper"}))
    machine.run(*cli.headless, *options, stdin="Stamp it")
    assert "with `skill` set to `kit:stamper`" in model.heard
    assert "PRESS FIRMLY" in model.heard
