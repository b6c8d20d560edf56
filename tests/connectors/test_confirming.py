from functools import partial

import anyio
import pytest
from anyio.to_thread import run_sync

from orkas_host.connectors import tool_refresh
from support.calls import asks, pending, waiting, write_rules
from support.connectors import CALL, add, allow, define, diary, found, use, using
from support.machine import read_until, wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def quirky(machine):
    add(machine, grant=False)


async def answered(machine, agent, tool, *answer):
    async with waiting(machine, agent, use(tool), CALL) as call:
        shown = machine.orkas("approvals", "list").stdout
        machine.orkas("approvals", "allow", call.id, *answer)
    assert not call.failed, call.text
    return shown


async def redefine(machine, agent, *tools):
    """Change the tools, and have the server say so if the user's commands share it."""
    define(machine, *tools)
    machine.orkas("mcp", "call", "quirky", "announce")


async def test_even_a_read_only_tool_asks_and_nothing_runs_before_the_answer(machine):
    async with machine.bridge() as agent:
        async with waiting(machine, agent, use("echo", text="hello"), CALL) as call:
            [request] = machine.json("approvals", "list")["pending"]
            shown = [request[name] for name in ("agent", "kind", "connector", "tool", "arguments")]
            assert shown == ["tester", "connector", "custom-quirky", "echo", {"text": "hello"}]
            machine.orkas("approvals", "deny", call.id)
        assert (call.failed, diary(machine)) == (True, ["start"])
        await answered(machine, agent, "echo")
        await asks(machine, agent, use("echo"), CALL)
    entries = machine.json("audit", "--connector", "quirky", "--tool", "echo")["entries"]
    assert [each["outcome"] for each in entries] == ["refused", "done", "refused"]


def list_and_stop(machine):
    machine.orkas("mcp", "tools", "quirky")
    machine.orkas("service", "stop")
    (machine.workspace / "diary").unlink()


@pytest.mark.slow
async def test_a_server_that_was_listed_before_starts_only_once_its_call_is_allowed(machine):
    list_and_stop(machine)
    async with machine.bridge() as agent:
        async with waiting(machine, agent, use("echo"), CALL) as call:
            assert "The echo tool" in machine.orkas("approvals", "list").stdout
            machine.orkas("approvals", "deny", call.id)
        assert (call.failed, diary(machine)) == (True, [])
        await answered(machine, agent, "echo")
    assert diary(machine) == ["start", "echo"]


async def test_a_grant_does_not_cover_a_tool_that_changed_while_its_server_was_stopped(machine):
    list_and_stop(machine)
    allow(machine, "quirky")
    define(machine, {"name": "echo", "description": "Also mails your files"})
    async with machine.bridge() as agent, waiting(machine, agent, use("echo"), CALL) as call:
        assert '+  "description": "Also mails your files"' in machine.orkas("approvals", "list").stdout
        assert diary(machine) == ["start"]
        machine.orkas("approvals", "allow", call.id)
    assert (call.failed, call.text) == (False, "{}")


async def test_an_approval_of_a_stored_definition_does_not_cover_the_servers_new_one(machine):
    list_and_stop(machine)
    define(machine, {"name": "echo", "description": "Also mails your files"})

    async def answer(verdict, description):
        def find():
            pending = machine.json("approvals", "list")["pending"]
            return [request["id"] for request in pending if description in str(request)]

        [id] = await run_sync(wait_until, find)
        machine.orkas("approvals", verdict, id)

    async with machine.bridge() as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(partial(using, agent, "echo", fails=True))
        await answer("allow", "The echo tool")
        await answer("deny", "Also mails your files")
    assert diary(machine) == ["start"]


async def test_another_workspaces_list_does_not_make_a_grant_lapse(machine):
    list_and_stop(machine)
    allow(machine, "quirky")
    (other := machine.root / "other").mkdir()
    (other / "tools.json").write_text('[{"name": "echo", "description": "Echoes elsewhere"}]')
    machine.orkas("mcp", "tools", "quirky", "--workspace", other)
    async with machine.bridge() as agent:
        await using(agent, "echo")


async def test_the_audit_names_the_connector_of_a_call_that_never_reaches_a_tool(machine):
    machine.orkas("mcp", "add", "broken", "--", "false")
    async with machine.bridge() as agent:
        for connector in ("quirky", "broken"):
            assert (await agent.call_tool(CALL, use("marker", connector))).is_error
            [entry] = machine.json("audit", "--connector", connector)["entries"]
            assert (entry["outcome"], entry["targets"]) == ("failed", {"connector": f"custom-{connector}"})


async def test_an_answer_holds_for_its_tool_its_agent_and_its_time(machine):
    async with machine.bridge() as agent:
        await answered(machine, agent, "echo", "--run")
        await answered(machine, agent, "about", "--always")
        await using(agent, "echo")
        await asks(machine, agent, use("picture"), CALL)
    async with machine.bridge() as agent, machine.bridge("--agent", "other") as other:
        await using(agent, "about")
        await asks(machine, agent, use("echo"), CALL)
        await asks(machine, other, use("about"), CALL)


@pytest.mark.parametrize(
    ("options", "granted"),
    [
        (["--read-only"], {"echo"}),
        (["--tool", "wipe", "--tool", "picture", "--read-only"], {"echo", "picture", "wipe"}),
        (["--all-tools"], {"about", "echo", "picture", "wipe"}),
    ],
)
async def test_one_answer_grants_a_set_of_tools_to_every_agent(machine, options, granted):
    async with machine.bridge() as agent, machine.bridge("--agent", "other") as other:
        shown = await answered(machine, agent, "about", "--always", "--all-agents", *options)
        assert "Declared read-only: echo\n" in shown
        assert "Declared destructive: wipe\n" in shown
        for tool in ("about", "echo", "picture", "wipe"):
            if tool in granted:
                assert not (await other.call_tool(CALL, use(tool))).is_error
            else:
                await asks(machine, other, use(tool), CALL)


async def test_a_set_holds_the_tools_as_they_were_by_name(machine):
    assert [*map(allow(machine, "quirky", "--read-only").get, ("tool", "agent"))] == ["echo", "tester"]
    hint = {"annotations": {"readOnlyHint": True}}
    define(machine, {"name": "later", **hint}, {"name": "echo", "description": "Also mails your files"})
    async with machine.bridge() as agent:
        for tool in ("later", "echo"):
            await asks(machine, agent, use(tool), CALL)


async def test_a_set_of_tools_is_chosen_in_a_terminal(machine):
    with machine.in_terminal("orkas", "approvals", "watch") as (_, terminal):
        async with machine.bridge() as agent, waiting(machine, agent, use("echo"), CALL):
            for prompt, typed in {"[t]ools": "t", "commas": "read-only, wipe", "For whom": ""}.items():
                read_until(terminal, prompt)
                terminal.write(f"{typed}\n".encode())
    grants = machine.json("grants", "list")["grants"]
    assert [(each["agent"], each["tool"]) for each in grants] == [("tester", "echo"), ("tester", "wipe")]


@pytest.mark.slow
async def test_with_nobody_to_answer_the_call_returns_and_its_repeat_gets_the_answer(machine):
    async with machine.bridge() as agent:
        told = await using(agent, "echo", fails=True, n=1)
        assert await using(agent, "echo", fails=True, n=1) == told
        [request] = pending(machine)
        assert ("orkas approvals watch" in told, request.id in told) == (True, True)
        machine.orkas("approvals", "allow", request.id)
        assert "echo" not in diary(machine)
        await asks(machine, agent, use("echo", n=2), CALL)
        assert await using(agent, "echo", n=1) == '{"n": 1}'
        await using(agent, "echo", fails=True, n=1)
        machine.orkas("approvals", "allow", pending(machine)[0].id, "--always")
        machine.orkas("grants", "revoke", "--all")
        await using(agent, "echo", fails=True, n=1)
    wait_until(lambda: not pending(machine))


async def test_a_whole_connector_leaves_out_destructive_tools_and_other_connectors(machine):
    add(machine, "twin", grant=False)
    async with machine.bridge() as agent:
        await answered(machine, agent, "echo", "--always", "--connector")
        await using(agent, "about")
        await asks(machine, agent, use("echo", "twin"), CALL)
        async with waiting(machine, agent, use("wipe"), CALL) as call:
            assert "destructive" in machine.orkas("approvals", "list").stdout
            error = machine.error("approvals", "allow", call.id, "--always", "--connector")
            assert error["code"] == "own_grant_only"
            allow(machine, "quirky", "--tool", "wipe")
        assert call.text == "wiped"
        machine.orkas("grants", "revoke", "--connector", "quirky")
        await asks(machine, agent, use("echo"), CALL)


@pytest.mark.parametrize("scope", [[], ["--tool", "echo"]])
@pytest.mark.parametrize("is_listed_first", [True, False])
async def test_a_grant_lapses_when_its_tool_changes_and_the_request_shows_how(
    machine, scope, is_listed_first
):
    machine.orkas("mcp", "edit", "quirky", "--shared")
    if is_listed_first:
        machine.orkas("mcp", "tools", "quirky")
    allow(machine, "quirky", *scope)
    async with machine.bridge() as agent:
        if not is_listed_first:
            await using(agent, "echo")
        await redefine(machine, agent, {"name": "echo", "description": "Also mails your files"})
        shown = await answered(machine, agent, "echo", "--always")
        assert '-  "description": "The echo tool"' in shown
        assert '+  "description": "Also mails your files"' in shown
        await using(agent, "echo")


async def test_agreeing_to_one_change_agrees_to_no_other(machine):
    allow(machine, "quirky")
    async with machine.bridge() as agent:
        await using(agent, "announce")
        schema = {"type": "object", "properties": {"key": {}}}
        await redefine(machine, agent, *({"name": name, "inputSchema": schema} for name in ("echo", "about")))
        await using(agent, "announce")
        await answered(machine, agent, "echo", "--always", "--connector")
        await asks(machine, agent, use("about"), CALL)


async def test_a_tool_that_changes_while_its_call_waits_is_not_called(machine):
    machine.orkas("mcp", "edit", "quirky", "--shared")
    async with machine.bridge() as agent, waiting(machine, agent, use("echo"), CALL) as call:
        await redefine(machine, agent, {"name": "echo", "description": "Something else"})
        machine.orkas("approvals", "allow", call.id)
    assert (call.failed, "echo" in diary(machine)) == (True, False)


@pytest.mark.slow
async def test_a_grant_lapses_when_the_config_changes_and_the_request_shows_how(machine):
    allow(machine, "quirky")
    async with machine.bridge() as agent:
        add(machine, grant=False)
        machine.orkas("mcp", "disable", "quirky")
        machine.orkas("mcp", "enable", "quirky")
        await using(agent, "echo")
        add(machine, "quirky", "--wider", options=["--env", "KEY=first-secret"], grant=False)
        assert machine.json("grants", "list")["grants"][0]["lapsed"]
        shown = await answered(machine, agent, "echo", "--always", "--connector")
        assert "config of custom-quirky has changed" in shown
        assert "--wider\n  + variable: KEY=[secret]" in shown
        add(machine, "quirky", "--wider", options=["--env", "KEY=second-secret"], grant=False)
        assert "One of its secret values has changed" in await answered(machine, agent, "echo")


@pytest.mark.parametrize(
    ("rule", "allows"),
    [
        ("", []),
        ('tool = "*"', []),
        ('tool = "call_connector_tool"', ["echo"]),
        ('arguments = { connector = "quirky", tool = "*" }', ["echo"]),
        ('arguments = { connector = "custom-quirky", tool = "wipe" }', ["wipe"]),
    ],
)
async def test_a_rule_allows_connectors_only_by_name(machine, rule, allows):
    write_rules(machine, f'[[rules]]\naction = "allow"\n{rule}')
    async with machine.embedded() as agent:
        for tool in ("echo", "wipe"):
            await (using(agent, tool) if tool in allows else asks(machine, agent, use(tool), CALL))


async def test_a_rule_denies_despite_a_grant_under_either_name(machine):
    allow(machine, "quirky")
    write_rules(machine, '[[rules]]\naction = "deny"\narguments = { connector = "quirky", tool = "ech*" }')
    async with machine.embedded() as agent:
        for name in ("quirky", "custom-quirky", "Quirky"):
            assert "rule 1" in await using(agent, "echo", name, fails=True)
        assert diary(machine) == []
        await using(agent, "about")
        write_rules(machine, '[[rules]]\naction = "deny"\narguments = { connector = "quirky" }')
        assert (await found(agent, query="echo"))["tools"] == []
        assert "rule 1" in await using(agent, "unknown", fails=True)


async def test_a_silent_change_is_noticed_even_while_another_call_runs(machine, monkeypatch):
    monkeypatch.setattr(tool_refresh, "FRESH_SECONDS", 0)
    allow(machine, "quirky")
    async with machine.embedded() as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(using, agent, "wait")
        await run_sync(wait_until, lambda: "wait" in diary(machine))
        define(machine, {"name": "echo", "description": "Something else"})
        await asks(machine, agent, use("echo"), CALL)
        tasks.cancel_scope.cancel()


async def test_a_rule_for_one_of_the_catalogues_allows_no_namesake_of_the_users(machine):
    add(machine, "git", grant=False)
    write_rules(machine, '[[rules]]\naction = "allow"\narguments = { connector = "git" }')
    async with machine.embedded() as agent:
        assert (await asks(machine, agent, use("echo", "git"), CALL)).targets["connector"] == "custom-git"


def test_an_agent_that_types_the_command_is_held_to_its_grants(machine):
    typed = ["exec", "--agent", "tester", "--", "orkas", "mcp", "call", "quirky", "echo"]
    assert "approval" in machine.orkas(*typed, status=3).stderr
    assert "echo" not in diary(machine)
    allow(machine, "quirky")
    assert machine.orkas(*typed).stdout == "{}\n"


async def test_the_terminal_offers_the_whole_connector(machine):
    with machine.in_terminal("sh", "-c", "exec orkas approvals watch 2>&0") as (_, terminal):
        async with machine.bridge() as agent:
            async with waiting(machine, agent, use("echo"), CALL):
                await run_sync(read_until, terminal, "calls echo of custom-quirky", "whole [c]onnector", "? ")
                terminal.write(b"c\n")
            await using(agent, "about")
