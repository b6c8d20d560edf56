import pytest
from mcp import MCPError

from support.calls import KIT
from support.connectors import add, found, using
from support.indexes import shell_project
from support.machine import call, search
from support.repos import skill

pytestmark = pytest.mark.anyio


async def test_a_skill_that_is_left_out_is_absent_and_refused_by_every_way(machine):
    machine.install("kit", KIT | {"fetch/peek.sh": 'cat "$CLAUDE_SKILL_DIR/../deploy/SKILL.md"'})
    machine.install("tool", shell_project(), "--yes")
    machine.add_custom({f"s{n}/SKILL.md": skill(f"fetch-{n}", "fetch fetch fetch") for n in range(30)})
    assert "typo matches nothing" in machine.orkas("agent", "limit", "Tester", "--skill", "fetch,typo").stdout
    assert list(machine.skills("--agent", "tester")) == ["fetch"]
    async with machine.bridge() as agent, machine.bridge("--agent", "other") as other:
        assert ("deploy" in agent.instructions, "greet" in agent.instructions) == (False, False)
        assert [await search(agent, query) for query in ("", "fetch", "deploy")] == [["fetch"], ["fetch"], []]
        assert [each.name for each in (await agent.list_resources()).resources] == ["fetch"]
        with pytest.raises(MCPError):
            await agent.read_resource("skill://deploy/SKILL.md")
        for name in ("deploy", "kit:deploy", "DEPLOY"):
            assert "allow-list" in await call(agent, "read_skill", skill=name, fails=True)
        await call(agent, "run_skill", skill="deploy", script="go.sh", fails=True)
        await call(agent, "read_skill", skill="fetch", path="../deploy/SKILL.md", fails=True)
        await call(agent, "run_skill", skill="fetch", script="../deploy/scripts/go.sh", fails=True)
        await call(agent, "run_skill", skill="fetch", script="peek.sh", fails=True)
        await call(agent, "run_command", command="greet", fails=True)
        await call(other, "read_skill", skill="deploy")

        machine.orkas("agent", "limit", "tester", "--skill", "tool", "--skill", "kit:*")
        await call(agent, "run_command", command="greet")
        await call(agent, "run_skill", skill="deploy", script="go.sh")


async def test_a_connector_that_is_left_out_is_absent_and_refused_despite_a_grant(machine):
    add(machine)
    add(machine, "twin")
    async with machine.bridge() as agent:
        await using(agent, "echo", "twin")
        machine.orkas("agent", "limit", "tester", "--connector", "quirky")
        assert {each["connector"] for each in (await found(agent))["tools"]} == {"custom-quirky"}
        assert "allow-list" in await using(agent, "echo", "twin", fails=True)
        assert "twin" not in await using(agent, "echo", "absent", fails=True)
        machine.orkas("agent", "unlimit", "tester")
        await using(agent, "echo", "twin")


@pytest.mark.slow
def test_an_agents_shell_is_held_to_its_lists_and_cannot_change_them(machine):
    machine.install("kit", KIT)
    add(machine)
    machine.orkas("agent", "limit", "tester", "--skill", "fetch", "--no-connectors")

    def typed(command, status=0):
        result = machine.orkas("exec", "--agent", "tester", "--", "orkas", *command.split(), status=status)
        return result.stdout + result.stderr

    assert "deploy" not in typed("skill list --all") + typed("skill search deploy --agent other")
    assert "quirky" not in typed("mcp list")
    machine.orkas("config", "confinement.agents", "false")
    assert "allow-list" in typed("exec --agent other -- orkas skill run deploy go.sh", 1)
    for command in (
        *(f"skill {verb} deploy" for verb in ("show", "why", "adopt", "disable", "check")),
        "skill run deploy go.sh",
        "mcp call quirky echo",
    ):
        assert "allow-list" in typed(command, 1)
    assert "Only the user" in typed("agent unlimit tester", 1)
    listed = {"name": "tester", "connected": False, "skills": ["fetch"], "connectors": []}
    assert machine.json("agent", "list")["agents"] == [listed | {"member": None, "tools": None}]
