import json
import os
import signal
import sys
from pathlib import Path

import anyio
import psutil
import pytest
from anyio.to_thread import run_sync

from orkas_host.connectors import connection, local, pool
from support.calls import write_rules
from support.connectors import (
    CALL,
    SERVER,
    about,
    add,
    allow,
    define,
    diary,
    found,
    peer,
    servers,
    use,
    using,
)
from support.machine import call, is_alive, wait_until

pytestmark = pytest.mark.anyio


async def until(condition):
    return await run_sync(wait_until, condition)


@pytest.mark.slow
async def test_a_shared_server_starts_on_first_use_and_serves_one_workspace(machine):
    add(machine, options=["--shared"])
    machine.orkas("grants", "add", "--agent", "all", "--connector", "quirky")
    (other := machine.root / "other").mkdir()
    async with machine.bridge() as first, machine.bridge("--agent", "second") as second:
        assert "custom-quirky" in first.instructions
        assert diary(machine) == []
        async with anyio.create_task_group() as tasks:
            for agent in (first, second) * 5:
                tasks.start_soon(using, agent, "echo")
        machine.orkas("mcp", "call", "quirky", "echo")
        assert diary(machine).count("start") == 1
    machine.orkas("mcp", "call", "quirky", "echo", "--workspace", other)
    assert (other / "diary").read_text().split() == ["start", "echo"]
    assert machine.json("service", "status")["connectors"] == ["custom-quirky"] * 2


async def test_replies_reach_the_calls_that_they_belong_to(machine):
    add(machine)

    async def echo(agent, number):
        assert json.loads(await using(agent, "echo", number=number, nothing=None)) == {
            "number": number,
            "nothing": None,
        }

    async with machine.bridge() as first, machine.bridge() as second, anyio.create_task_group() as tasks:
        for number in range(200):
            tasks.start_soon(echo, (first, second)[number % 2], number)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["idle", "disable", "remove", "stop", "kill"])
def test_a_server_and_all_that_it_has_started_end(machine, how):
    write_rules(machine, f"[connectors]\nidle = {1 if how == 'idle' else 300}")
    add(machine, "quirky", "family")
    machine.orkas("mcp", "call", "quirky", "echo")
    wait_until((machine.workspace / "started").exists)
    family = servers(machine)
    assert len(family) >= 3
    if how == "kill":
        os.kill(machine.json("service", "status")["pid"], signal.SIGKILL)
    elif how != "idle":
        machine.orkas(*(["service", "stop"] if how == "stop" else ["mcp", how, "quirky"]))
    wait_until(lambda: not any(is_alive(each.pid) for each in family))


def test_no_orphan_is_left_behind_npx_when_the_service_is_killed(machine):
    folder = peer("mcp-server-everything").parents[2]
    machine.orkas("mcp", "add", "real", "--cwd", folder, "--", "npx", "--offline", "mcp-server-everything")
    machine.orkas("mcp", "tools", "real")
    service = psutil.Process(machine.json("service", "status")["pid"])
    family = service.children(recursive=True)
    assert any("npm exec" in " ".join(each.cmdline()) for each in family)
    service.kill()
    wait_until(lambda: not any(is_alive(each.pid) for each in family))


def test_disabling_a_connector_ends_its_calls(machine):
    add(machine)
    with machine.start("orkas", "mcp", "call", "quirky", "wait") as command:
        wait_until(lambda: "wait" in diary(machine))
        machine.orkas("mcp", "disable", "quirky")
        assert (command.wait(), "may or may not" in command.stderr.read()) == (1, True)


def test_a_workspace_may_have_any_name(machine):
    add(machine)
    (odd := machine.root / os.fsdecode(b"caf\xe9")).mkdir()
    assert machine.orkas("mcp", "call", "quirky", "echo", "--workspace", odd).stdout == "{}\n"


async def test_a_call_whose_outcome_is_unknown_is_not_repeated(machine):
    add(machine)
    async with machine.bridge() as agent:
        text = await using(agent, "crash", fails=True)
        assert "may or may not" in text
        assert "boom" in text
        await using(agent, "echo")
    assert diary(machine) == ["start", "crash", "start", "echo"]
    assert "exited with status 7" in machine.orkas("mcp", "logs", "quirky").stdout


async def test_a_server_that_keeps_failing_is_tried_less_and_less(machine, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_PAUSE_SECONDS", 20)
    add(machine)
    (machine.workspace / "broken").touch()
    async with machine.embedded() as agent:
        text = [await using(agent, "echo", fails=True) for _ in range(6)]
        assert all("no such database" in each for each in text)
        assert "failed 2 times in a row" in text[-1]
        assert diary(machine) == ["start"] * 2
        (machine.workspace / "broken").unlink()
        monkeypatch.setattr(pool, "FIRST_PAUSE_SECONDS", 0)
        await using(agent, "echo")


async def test_banners_and_pages_change_nothing(machine):
    add(machine, "quirky", "banner", "paged")
    define(
        machine,
        {"name": "careless", "inputSchema": {"properties": None}, "description": None},
        {"title": "x"},
        {"name": ""},
    )
    async with machine.bridge() as agent:
        assert len((await found(agent))["tools"]) == 15
        assert await using(agent, "careless") == "{}"
    assert "Welcome!" in machine.orkas("mcp", "logs", "quirky").stdout


@pytest.mark.slow
@pytest.mark.parametrize("stream", [1, 2])
async def test_a_flood_holds_up_no_call_and_fills_no_disk(machine, stream):
    add(machine)
    async with machine.bridge() as agent:
        await using(agent, "flood", stream=stream)
        await until((machine.folders.logs / "connectors/custom-quirky.log.2").exists)
        await using(agent, "echo")
        assert machine.json("mcp", "logs", "quirky", "-n", 3)["lines"][1] == "noise noise noise"
    machine.orkas("service", "stop")
    assert sum(file.stat().st_size for file in (machine.folders.logs / "connectors").iterdir()) < 5 << 20


async def test_a_reply_of_50_mb_arrives_whole(machine):
    add(machine)
    with machine.start("sh", "-c", "cat | orkas-bridge --agent tester") as relay:
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "a", "version": "1"},
        }
        for method, params in [
            ("initialize", hello),
            ("tools/call", {"name": CALL, "arguments": use("big", size=50_000_000)}),
        ]:
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=relay.stdin,
                flush=True,
            )
            reply = json.loads(relay.stdout.readline())
    assert reply["result"]["content"][0]["text"].count("x") == 50_000_000


async def test_a_reply_past_the_limit_ends_its_server_alone(machine, monkeypatch):
    monkeypatch.setattr(local, "MAX_REPLY_BYTES", 1 << 20)
    add(machine)
    async with machine.embedded() as agent:
        assert "over 1 MiB" in await using(agent, "big", size=3 << 20, fails=True)
        await using(agent, "echo")


@pytest.mark.slow
async def test_a_slow_start_holds_up_no_other_server(machine):
    add(machine, "sleepy", "slow")
    add(machine)
    async with machine.bridge() as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(using, agent, "echo", "sleepy")
        await using(agent, "echo")
        answer = await found(agent, query="echo")
        assert ([each["connector"] for each in answer["tools"]], [*answer["unavailable"]]) == (
            ["custom-quirky"],
            ["custom-sleepy"],
        )
        (machine.workspace / "go").touch()


def test_a_start_that_never_ends_is_given_up(machine):
    write_rules(machine, "[connectors]\nstart_timeout = 1")
    add(machine, "quirky", "slow")
    assert "not ready after 1 s" in machine.error("mcp", "tools", "quirky")["message"]
    assert servers(machine) == []


async def test_a_server_that_hangs_is_replaced_before_the_next_call(machine, monkeypatch):
    monkeypatch.setattr(connection, "LIST_SECONDS", 0.2)
    add(machine)
    async with machine.embedded() as agent:
        await using(agent, "echo")
        write_rules(machine, "[connectors]\ntimeout = 0.2")
        assert "did not answer within 0.2 s" in await using(agent, "freeze", fails=True)
        write_rules(machine, "")
        assert "has been restarted" in (await agent.call_tool(CALL, use("echo"))).content[1].text
    assert diary(machine) == ["start", "echo", "freeze", "start", "echo"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("is_first_call", [True, False])
async def test_progress_and_cancellation_are_carried(machine, mode, is_first_call):
    add(machine)
    reports = []

    async def on_progress(*progress):
        reports.append(progress)
        if len(reports) == 3:
            await anyio.Path(machine.workspace / "heard").touch()

    async with machine.bridge(mode=mode) as agent:
        if not is_first_call:
            assert await agent.call_tool(CALL, use("picture")) == await agent.call_tool(CALL, use("picture"))
        await agent.call_tool(CALL, use("count", to=3), progress_callback=on_progress)
        assert reports == [(step, 3, f"step {step}") for step in (1, 2, 3)]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(using, agent, "wait")
            await until(lambda: "wait" in diary(machine))
            tasks.cancel_scope.cancel()
        await until(lambda: "cancelled" in diary(machine))
        await using(agent, "echo")
    assert diary(machine).count("start") == 1


def test_a_command_that_is_interrupted_cancels_its_call(machine):
    add(machine)
    with machine.start("orkas", "mcp", "call", "quirky", "wait"):
        wait_until(lambda: "wait" in diary(machine))
    wait_until(lambda: "cancelled" in diary(machine))


async def test_images_and_structured_content_are_carried(machine):
    add(machine)
    async with machine.bridge() as agent:
        result = await agent.call_tool(CALL, use("picture"))
    assert (result.content[0].mime_type, result.structured_content) == ("image/png", {"a": 1})
    assert machine.json("mcp", "call", "quirky", "picture")["content"][0]["data"] == result.content[0].data


@pytest.mark.parametrize(
    ("result", "text", "fails"),
    [
        ({"content": [{"type": "text", "text": "half \ud83d"}]}, "half \\ud83d", False),
        ({"content": [{"type": "text", "text": "a\r\nb \x1b[2J\u202e"}]}, "a\r\nb \\x1b[2J\\u202e", False),
        ({"content": [{"type": "text", "text": "a", "annotations": {"priority": 9}}]}, "a", False),
        ({"content": [{"type": "video"}]}, '{"type": "video"}', False),
        ({"structuredContent": {"a": 1}}, '{"a": 1}', False),
        (
            {"content": "deep", "structuredContent": json.loads('{"a":' * 300 + "1" + "}" * 300)},
            "deep",
            False,
        ),
        ({"toolResult": "old"}, '{"toolResult": "old"}', False),
        ({"content": "plain", "isError": True}, "plain", True),
        ([], "custom-quirky refused the call: The reply is not valid JSON-RPC.", True),
    ],
)
async def test_a_careless_result_still_arrives(machine, result, text, fails):
    add(machine)
    async with machine.embedded() as agent:
        assert await using(agent, "raw", result=json.dumps(result), fails=fails) == text


@pytest.mark.slow
async def test_search_answers_from_its_lists_and_gives_schemas_on_demand(machine):
    add(machine)
    schema = {"type": "object", "properties": {"branch": {"type": "string"}}}
    define(machine, {"name": "createPullRequest", "description": "Propose changes", "inputSchema": schema})
    async with machine.bridge() as agent:
        assert "inputSchema" not in str(await found(agent))
    machine.orkas("service", "stop")
    async with machine.bridge() as agent:
        for query in ("open a pull request", "proposing", "createPullRequest", "branc", '"pull" OR ('):
            assert (await found(agent, query=query, connector="quirky"))["tools"][0]["inputSchema"] == schema
        assert "There are: custom-quirky" in await call(
            agent, "search_connector_tools", connector="x", fails=True
        )
        machine.orkas("mcp", "disable", "quirky")
        assert (await found(agent, query="pull"))["tools"] == []
    assert diary(machine) == ["start"]


async def test_a_huge_list_is_searched_and_shown_within_bounds(machine):
    add(machine)
    define(
        machine, *({"name": f"tool_{n}", "description": f"word{n} " + "filler " * 50} for n in range(3000))
    )
    async with machine.embedded() as agent:
        assert len(await call(agent, "search_connector_tools")) < 30_000
        assert (await found(agent, query="word2999"))["tools"][0]["tool"] == "tool_2999"


async def test_a_changed_list_is_followed(machine):
    add(machine)
    async with machine.bridge() as agent:
        await using(agent, "echo")
        define(machine, {"name": "announced"})
        await using(agent, "announce")
        assert (await found(agent, query="announced"))["tools"][0]["tool"] == "announced"
        define(machine, {"name": "unannounced"})
        await using(agent, "unannounced")
        assert "It has echo" in await using(agent, "ecko", fails=True)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_server_of_the_new_generation_serves_agents_of_both(machine, mode):
    script = Path(__file__).parents[1] / "support/modern_server.py"
    machine.orkas("mcp", "add", "new", "--", sys.executable, script)
    allow(machine, "new")
    async with machine.bridge(mode=mode) as agent:
        assert await using(agent, "grow", "new") >= "2026"
        with anyio.fail_after(20):
            while "grown" not in str(await found(agent)):
                await anyio.lowlevel.checkpoint()
        assert await using(agent, "grown", "new") == "grown"


def test_tools_that_the_config_left_out_stay_out(machine):
    entry = {
        "command": SERVER[0],
        "args": SERVER[1:],
        "includeTools": ["about", "wipe"],
        "excludeTools": ["wipe"],
    }
    (machine.workspace / "mcp.json").write_text(json.dumps({"quirky": entry}))
    machine.orkas("mcp", "import", "mcp.json", "--yes")
    assert machine.error("mcp", "call", "quirky", "wipe")["message"].endswith("It has about.")
    assert about(machine)["argv"] == []
