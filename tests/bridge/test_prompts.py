"""A plugin's slash commands and subagents, and the skills that only the user may invoke."""

import pytest
from mcp import MCPError

from orkas_skills.prompts import Template
from support.calls import write_rules
from support.machine import call
from support.plugins import plugin, prompt
from support.repos import skill

pytestmark = pytest.mark.anyio

USER_ONLY = {
    "skills/deploy/SKILL.md": skill(
        "deploy", body="Deploy $ARGUMENTS.", extra="disable-model-invocation: true\n"
    ),
    "skills/deploy/go.sh": "echo deployed",
}


def install(machine, more=USER_ONLY):
    machine.install("kit", plugin() | more, "--no-deps")


async def names(agent):
    return [each.name for each in (await agent.list_prompts()).prompts]


async def test_commands_and_user_only_skills_are_prompts(machine):
    install(machine)
    async with machine.bridge() as agent:
        deploy, ship = (await agent.list_prompts()).prompts
        assert (deploy.name, ship.name, ship.description) == ("deploy", "ship", "Ships it")
        assert [(each.name, each.description, each.required) for each in ship.arguments] == [
            ("arguments", "<parcel>", False)
        ]
        assert (await prompt(agent, "kit:ship", "a box")).endswith("Ship <a box> now.")
        with pytest.raises(MCPError, match="Unknown prompt"):
            await prompt(agent, "weigh")


async def test_a_user_only_skill_opens_to_the_run_in_which_it_was_invoked(machine):
    install(machine)
    async with machine.bridge() as agent, machine.bridge() as other:
        await call(agent, "run_skill", fails=True, skill="deploy", script="go.sh")
        assert "Deploy now." in await prompt(agent, "deploy", "now")
        assert "deployed" in await call(agent, "run_skill", skill="deploy", script="go.sh")
        await call(other, "run_skill", fails=True, skill="deploy", script="go.sh")


async def test_a_template_opens_nothing_until_the_model_has_read_it(machine):
    install(machine)
    async with machine.embedded() as agent:
        text = await prompt(agent, "deploy", "$1")
        assert "Deploy $ARGUMENTS." in text
        await call(agent, "read_skill", fails=True, skill="deploy")
        await call(agent, "read_skill", fails=True, skill="deploy#00000000")
        await call(agent, "read_skill", skill=text.partition("call it ")[2].partition(".")[0])


async def test_only_a_template_has_its_marks_spaced(machine):
    text = 'Use "@/ui", `println!` and me@example.invalid.'
    install(machine, {"commands/style.md": text})
    async with machine.embedded() as agent:
        assert (await prompt(agent, "style")).endswith(text)
        assert (await prompt(agent, "style", "$1")).endswith(
            'Use "@ /ui", `println! ` and me@example.invalid.'
        )


async def test_prompts_obey_allow_lists_rules_and_disabling(machine):
    install(machine, USER_ONLY | {"commands/stop.md": "Stop."})
    async with machine.embedded() as agent:
        machine.orkas("skill", "disable", "stop")
        assert await names(agent) == ["deploy", "ship"]
        write_rules(machine, '[[rules]]\naction = "deny"\narguments = { skill = "deploy" }')
        assert await names(agent) == ["ship"]
        machine.orkas("agent", "limit", "tester", "--skill", "weigh")
        assert await names(agent) == []


async def test_a_subagent_is_read_like_a_skill_and_every_text_says_what_is_inactive(machine):
    install(machine, {"commands/audit.md": "Have the clerk look."})
    async with machine.embedded() as agent:
        assert "clerk" in await call(agent, "search_skills", query="checks parcels")
        texts = [await call(agent, "read_skill", skill=name) for name in ("clerk", "weigh")]
        texts.append(await prompt(agent, "audit"))
    assert ("Check it." in texts[0], "kit:clerk" in texts[2]) == (True, True)
    assert all("hooks are NOT active" in text for text in texts)
    assert "Not activated (hooks): SessionStart" in machine.orkas("pkg", "info", "kit").stdout


def test_a_subagent_becomes_a_member_with_its_tools(machine, provider):
    install(machine)
    provider.add_to(machine, "openai", "local")
    made = machine.json("agent", "new", "clerk", "--from", "kit:clerk")
    assert (made["description"], made["instructions"][:9]) == ("Checks parcels", "Check it.")
    machine.orkas("run", "@clerk Go")
    tools = {each["function"]["name"] for each in provider.requests[-1].body["tools"]}
    assert ({"read_file", "grep_files"} <= tools, tools & {"bash", "write_file", "edit_file"}) == (
        True,
        set(),
    )


def test_a_command_works_in_the_chat_and_as_a_link(machine, provider):
    install(machine)
    provider.add_to(machine, "openai", "local")
    machine.orkas("run", "/ship the red one")
    assert "Ship <the red one> now." in str(provider.requests[-1].body)
    machine.orkas("skill", "link", "ship", "--agent", "claude")
    assert "`kit:ship`" in (machine.home / ".claude/skills/ship/SKILL.md").read_text()
    assert machine.error("skill", "adopt", "ship")["code"] == "needs_its_package"


@pytest.mark.parametrize(
    ("text", "typed", "filled"),
    [
        ("$1 into $2, $3", 'old "new one"', "old into new one, $3"),
        ("$0 and $1", "a b", "a and b"),
        ("$ARGUMENTS[1] of $ARGUMENTS", "a b", "b of a b"),
        ("---\narguments: [issue, branch]\n---\n$issue on $branch, $issues", "7 main", "7 on main, $issues"),
        ("$1 costs $1.50 or $1,000", "it's", "it's costs $1.50 or $1,000"),
        ('Say "$ARGUMENTS"', r"\1 $1", r'Say "\1 $1"'),
        ("No placeholder", "more", "No placeholder\n\nARGUMENTS: more"),
        ("Find {{args}}: !{grep {{args}} .}", "a; b", "Find a; b: !{grep 'a; b' .}"),
        ('```!\nrun "$ARGUMENTS" $1\n```', "$(x) y", "```!\nrun '$(x) y' '$(x)'\n```"),
        ("$0 $1 $ARGUMENTS", None, "$1 $2 $ARGUMENTS"),
    ],
)
def test_arguments_are_filled_in(text, typed, filled):
    assert Template.of(text).filled(typed, is_command=True) == filled


def test_a_skill_without_arguments_keeps_its_shell_variables():
    assert Template.of("awk '{print $1}'").filled("x", is_command=False) == "awk '{print $1}'\n\nARGUMENTS: x"
