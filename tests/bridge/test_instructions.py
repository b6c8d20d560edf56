"""The catalogue in the server's instructions."""

import json
import re

import pytest

from orkas_host.service.host_capabilities import HostCapabilities
from orkas_host.tools.skills.keywords import Abridger
from support.connectors import add
from support.indexes import shell_project
from support.repos import skill, write_files

pytestmark = pytest.mark.anyio

WORDY = (
    "Use this skill any time a {0} is the primary input or output. This means any task where the user "
    "wants to open, read, edit or fix an existing .{1} file, or to create a new one from scratch. "
    "Do NOT trigger for podcasts."
)


async def introduction(machine):
    """Returns the instructions, once it has checked their size together with the tool list as it is sent."""
    async with machine.embedded() as agent:
        tools = (await agent.list_tools()).model_dump(by_alias=True, exclude_none=True)
        assert len(json.dumps([tools, agent.instructions])) < 10_000
        return agent.instructions


@pytest.mark.parametrize(
    ("count", "named", "described"), [(25, 25, True), (250, 250, False), (3000, 250, False)]
)
async def test_the_introduction_stays_small_and_names_skills(machine, count, named, described):
    machine.add_custom({f"s{n}/SKILL.md": skill(f"task-{n}", 'Does "周报" ' * 100) for n in range(count)})
    machine.install("kit", {"zebra/SKILL.md": skill("zebra")})
    text = await introduction(machine)
    assert len(re.findall(r"task-\d+", text)) >= named
    assert ("zebra" in text, "周报" in text) == (True, described)


async def test_the_room_goes_to_the_words_that_tell_skills_apart(machine):
    machine.add_custom(
        {f"s{n}/SKILL.md": skill(f"task-{n}", WORDY.format(f"ledger{n}", f"ext{n}")) for n in range(33)}
    )
    text = await introduction(machine)
    assert re.findall(r"- task-(\d+): ledger\1\b.*\.ext\1\b", text) == sorted(map(str, range(33)))
    assert ("any time" in text, "podcasts" in text) == (False, False)


async def test_the_room_follows_from_the_tool_list(machine, monkeypatch):
    machine.add_custom({f"s{n}/SKILL.md": skill(f"task-{n}") for n in range(900)})
    before, tools = await introduction(machine), HostCapabilities.tools
    monkeypatch.setattr(HostCapabilities, "tools", lambda self: [*tools(self), tools(self)[2]])
    assert len(await introduction(machine)) < len(before) - 500


async def test_commands_connectors_and_documents_stand_in_the_first_two_kilobytes(machine):
    machine.add_custom({f"s{n}/SKILL.md": skill(f"task-{n}", WORDY) for n in range(40)})
    machine.install("kit", shell_project(command="greet"), "--yes")
    add(machine)
    names = [f"{n:03}-季度报告.md" for n in range(200)]
    docs = write_files(machine.root / "docs", dict.fromkeys(names, "Words"))
    machine.orkas("kb", "add", *(docs / name for name in names))
    opening = (await introduction(machine)).encode()[:2048].decode(errors="ignore")
    for said in (
        "run_command: greet",
        "custom-quirky",
        names[0],
        "...\n\nSkills:",
        "run_shell and the `skill`",
    ):
        assert said in opening


async def test_no_tool_is_named_that_the_agent_lacks(machine):
    machine.orkas("agent", "limit", "tester", "--tool", "*_skill*")
    text = await introduction(machine)
    assert ("run_skill" in text, "run_shell" in text) == (True, False)


@pytest.mark.parametrize(
    ("description", "abridged"),
    [
        ("Use when the user wants to merge PDFs", "merge PDFs"),
        ("Use this skill", "Use this skill"),
        ("把会议记录整理成每周的工作报告" * 4, ("把会议记录整理成每周的工作报告" * 2)[:27] + "..."),
    ],
)
def test_a_description_is_kept_where_words_cannot_be_chosen_or_need_not_be(description, abridged):
    assert Abridger([description]).abridge("a", description, 30) == abridged
