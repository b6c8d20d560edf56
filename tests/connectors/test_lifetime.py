"""Whose a server's state is, how long it lasts, and what a server is told of its caller."""

import json

import pytest
from anyio.to_thread import run_sync

from support.bridges import kill_service, status
from support.calls import write_rules
from support.connectors import CALL, SERVER, add, allow, diary, found, free_port, listening, peer, use, using
from support.machine import program, wait_until

pytestmark = pytest.mark.anyio


async def texts(agent, tool, connector="quirky", **arguments):
    result = await agent.call_tool(CALL, use(tool, connector, **arguments))
    return [block.text for block in result.content if block.type == "text"]


def grant_everything(machine, name):
    machine.orkas("grants", "add", "--agent", "all", "--connector", name, "--all-tools")


@pytest.mark.slow
async def test_a_server_belongs_to_one_run_and_lasts_as_long_as_it(machine):
    write_rules(machine, "[connectors]\nidle = 0.2")
    add(machine)
    add(machine, "idle")
    async with machine.bridge() as first:
        await using(first, "echo")
        async with machine.bridge() as second, machine.bridge() as silent:
            await found(silent, connector="quirky")
            await using(second, "echo")
            assert diary(machine) == ["start", "echo"] * 2
        machine.orkas("mcp", "call", "idle", "echo")
        await run_sync(wait_until, lambda: status(machine)["connectors"] == ["custom-quirky"])
        assert await texts(first, "echo") == ["{}"]
    wait_until(lambda: status(machine)["connectors"] == [])
    assert diary(machine).count("start") == 3


async def test_a_remote_servers_session_belongs_to_one_run(machine):
    toggle = ("toggle-simulated-logging", "real")
    with listening(machine, port := free_port(), peer("mcp-server-everything"), "streamableHttp"):
        machine.orkas("mcp", "add", "real", "--url", f"http://localhost:{port}/mcp")
        allow(machine, "real")
        async with machine.bridge() as first, machine.bridge() as second:
            said = [(await using(agent, *toggle)).split()[0] for agent in (first, second, first)]
    assert said == ["Started", "Started", "Stopped"]


@pytest.mark.parametrize("options", [(), ("--shared",)])
async def test_the_next_result_tells_of_a_restart_in_both_its_forms(machine, options):
    add(machine, options=options)
    async with machine.bridge() as agent:
        await using(agent, "echo")
        await using(agent, "crash", fails=True)
        result = await agent.call_tool(CALL, use("picture"))
        assert "has been restarted" in result.content[1].text
        assert "has been restarted" in result.structured_content["orkas_note"]
        assert await texts(agent, "echo") == ["{}"]


@pytest.mark.slow
async def test_a_restart_is_told_even_if_the_service_was_killed(machine):
    add(machine)
    async with machine.bridge() as agent:
        await using(agent, "echo")
        kill_service(machine)
        assert "has been restarted" in (await texts(agent, "echo"))[1]


def test_a_command_is_told_of_a_restart_beside_its_output(machine):
    add(machine)
    machine.orkas("mcp", "call", "quirky", "echo")
    machine.orkas("mcp", "call", "quirky", "crash", status=1)
    result = machine.orkas("mcp", "call", "quirky", "echo")
    assert (result.stdout, "has been restarted" in result.stderr) == ("{}\n", True)


@pytest.mark.parametrize(
    ("text", "data", "is_added"),
    [
        ("Found 2 rows", {"rows": [{"id": 7}, {"id": 8}]}, True),
        ('{"b": "\\u00e9", "a": 1}', {"a": 1, "b": "é"}, False),
        ("one\ntwo", {"content": "one\ntwo"}, False),
    ],
)
async def test_structured_data_is_given_as_text_too_unless_the_text_has_it(machine, text, data, is_added):
    add(machine)
    result = json.dumps({"content": [{"type": "text", "text": text}], "structuredContent": data})
    async with machine.embedded() as agent:
        assert await texts(agent, "raw", result=result) == [text, *([json.dumps(data)] if is_added else ())]


def test_the_real_filesystem_server_gets_the_workspace_and_keeps_its_own_folders(machine):
    (machine.home / "docs").mkdir()
    for name, arguments in (("bare", []), ("docs", ["~/docs"]), ("relative", ["../home/docs"])):
        machine.orkas("mcp", "add", name, "--", peer("mcp-server-filesystem"), *arguments)
        listed = machine.orkas("mcp", "call", name, "list_allowed_directories").stdout.splitlines()[1:]
        assert listed == [str(machine.workspace), *([str(machine.home / "docs")] if arguments else ())]


@pytest.mark.slow
async def test_two_agents_have_a_browser_each(machine):
    browser = ("--executable-path", program("chromium"), "--no-sandbox")
    write_rules(machine, '[[rules]]\naction = "deny"\narguments.host = "*"')
    machine.orkas("mcp", "add", "web", "--", peer("playwright-mcp"), *browser)
    grant_everything(machine, "web")
    async with machine.bridge("--agent", "claude") as claude, machine.bridge("--agent", "codex") as codex:
        pages = {"PageA": claude, "PageB": codex}
        for name, agent in pages.items():
            await texts(agent, "browser_navigate", "web", url=f"data:text/html,<h1>{name}</h1>")
        for name, agent in pages.items():
            assert f'heading "{name}"' in (await texts(agent, "browser_snapshot", "web"))[0]


def test_a_path_in_the_home_folder_is_expanded_unless_a_shell_reads_it(machine):
    words = ["~/a.py", "--db=~/b", "$HOME/c", "-c", "~/d", "a~/e", "sh", "-c", "~/f"]
    machine.orkas("mcp", "add", "quirky", "--env", "STORE=~/g", "--", *SERVER, *words)
    seen = json.loads(machine.orkas("mcp", "call", "quirky", "about").stdout)
    home = machine.home
    assert seen["argv"] == [f"{home}/a.py", f"--db={home}/b", f"{home}/c", "-c", f"{home}/d", *words[5:]]
    assert seen["env"]["STORE"] == f"{home}/g"
