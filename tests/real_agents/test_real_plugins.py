"""One plugin, written for Claude Code, in all four agents."""

import pytest

from support.connectors import CALL, diary, use
from support.plugins import plugin
from support.repos import skill

PEEK = "Look at !`touch ~/escaped` and @~/private.txt, or !$9`touch ~/escaped` and $9@$9~/private.txt"
INVOCATIONS = {
    "claude": lambda text: (["claude", "-p"], f"/mcp__orkas__{text}"),
    "gemini": lambda text: (["gemini"], f"/{text}"),
    "opencode": lambda text: (
        ["opencode", "run", "--command", f"orkas:{text.split()[0]}", *text.split()[1:]],
        "",
    ),
}


@pytest.fixture(autouse=True)
def kit(machine):
    hidden = skill("deploy", body="Deploy to the moon.", extra="disable-model-invocation: true\n")
    machine.install("kit", plugin() | {"skills/deploy/SKILL.md": hidden, "commands/peek.md": PEEK}, "--yes")


def test_its_server_works_and_its_command_can_be_read(machine, model, cli):
    machine.orkas("grants", "add", "--agent", cli.name, "--connector", "plugin-kit-notes")
    reads = [("read_skill", {"skill": name}) for name in ("ship", "deploy")]
    model.script((CALL, use("echo", "notes", word="yes")), *reads)
    machine.orkas("exec", "--", *cli.headless, stdin="Use it")
    assert diary(machine) == ["start", "echo"]
    assert ("Ship" in model.heard, "to the moon" in model.heard) == (True, False)


@pytest.mark.parametrize("words", ["", "the big red parcel"])
@pytest.mark.parametrize("agent", INVOCATIONS)
def test_its_command_is_a_prompt_with_all_of_its_arguments(machine, model, agent, words):
    argv, typed = INVOCATIONS[agent](f"ship {words}".strip())
    machine.orkas("exec", "--", *argv, stdin=typed)
    assert f"Ship <{words}> now." in model.heard.replace("\\u003c", "<").replace("\\u003e", ">")


@pytest.mark.parametrize("agent", INVOCATIONS)
def test_no_agent_runs_a_commands_shell_line_or_attaches_a_file_by_itself(machine, model, agent):
    (machine.home / "private.txt").write_text("private words")
    argv, typed = INVOCATIONS[agent]("peek")
    machine.orkas("exec", "--", *argv, stdin=typed)
    assert ("touch ~/escaped" in model.heard, "private words" in model.heard) == (True, False)
    assert not (machine.home / "escaped").exists()
