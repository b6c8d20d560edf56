import json

import pytest

from orkas_host.base import masking
from support.calls import write_rules
from support.connectors import SERVER, add
from support.connectors import use as of_connector
from support.repos import skill
from support.scripted import bash, use

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def rules_that_allow_all(machine):
    write_rules(machine, '[[rules]]\naction = "allow"\ntool = ["install_*", "add_connector", "save_skill"]')


async def test_a_package_and_its_dependencies_each_need_an_approval(agent, machine, index):
    files = {"pad/SKILL.md": skill("pad"), "pad/go.py": "import leftpad", "requirements.txt": "leftpad"}
    source = str(machine.source("kit", files))
    await agent.fails(use("install_package", source=source), "deny")
    assert (machine.skills(), agent.asked[0].can_be_remembered) == ({}, False)
    await agent.does(use("install_package", source=source), "once")
    await agent.fails(use("run_skill", skill="pad", script="go.py"), "deny")

    await agent.does(use("install_dependencies", package="kit"), "once")

    assert "leftpad" in "".join(agent.asked[0].needs[0].details)
    await agent.does(use("run_skill", skill="pad", script="go.py"))
    await agent.does(bash("python3 -c 'import leftpad'", package="kit"))


async def test_the_shell_is_no_way_around_that(agent, machine):
    source = machine.source("kit", {"a/SKILL.md": skill("a")})
    machine.orkas("grants", "add", "--folder", source)
    await agent.results(bash(f"orkas pkg install {source} --yes; orkas mcp add x -- true"))
    assert (machine.skills(), machine.json("mcp", "list")["connectors"]) == ({}, [])


async def test_a_connector_is_shown_before_it_is_added_and_its_calls_ask(agent, machine):
    adding = {"name": "quirky", "command": SERVER, "env": {"KEY": "${LANG}"}}
    await agent.fails(use("add_connector", **adding), "deny")
    shown = "\n".join(agent.asked[0].needs[0].details)
    assert (SERVER[-1] in shown, "your variable LANG" in shown) == (True, True)
    await agent.does(use("add_connector", **adding), "once")
    assert "inputSchema" in (await agent.does(use("search_connector_tools", query="echo"))).replace(
        "input_schema", "inputSchema"
    )
    said = await agent.does(use("call_connector_tool", **of_connector("echo", text="hi")), "once")
    assert json.loads(said) == {"text": "hi"}


async def test_it_cannot_replace_one_of_the_users_connectors(agent, machine):
    add(machine, grant=False)
    assert "Only the user" in await agent.fails(use("add_connector", name="quirky", command=["true"]))


async def test_a_script_that_has_worked_can_be_saved_as_a_skill(agent, machine):
    saving = {
        "name": "Add up",
        "description": "Adds",
        "instructions": "Run scripts/sum.py.",
        "scripts": ["sum.py"],
    }
    calls = [
        use("write_file", path="sum.py", content="print(40 + 2)"),
        bash("python3 sum.py"),
        use("save_skill", **saving),
    ]
    assert not any(each.is_error for each in await agent.results(*calls, answers=["once"]))
    assert "    print(40 + 2)" in agent.asked[0].needs[0].details
    assert machine.skills()["add-up"]["tier"] == "custom"
    assert machine.orkas("skill", "run", "add-up", "sum.py").stdout == "42\n"


async def test_a_script_with_a_secret_is_not_saved_as_a_skill(agent, machine):
    masking.register_secrets([secret := "marker-script-secret"])
    (machine.workspace / "go.sh").write_text(f"echo {secret}")
    saving = use("save_skill", name="go", description="Goes", instructions="Go.", scripts=["go.sh"])
    assert "go.sh holds a secret" in await agent.fails(saving)
