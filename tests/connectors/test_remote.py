import json
from urllib.parse import urlencode

import anyio
import pytest

from support.connectors import CALL, allow, free_port, listening, peer, use, using
from support.machine import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def logged_in(machine, guarded, browser):
    machine.orkas("mcp", "add", "remote", "--url", guarded.url)
    allow(machine, "remote")
    assert machine.error("mcp", "tools", "remote")["code"] == "needs_login"
    assert f"{guarded.origin}/authorization?" in machine.orkas("mcp", "login", "remote").stderr
    return guarded


@pytest.mark.slow
async def test_one_login_serves_every_agent_until_the_logout(machine, logged_in):
    machine.orkas("service", "stop")
    async with machine.bridge() as agent:
        assert "Authorization: Bearer [secret]" in await using(agent, "who", "remote")
        assert machine.json("mcp", "logout", "remote")["revoked"]
        assert "orkas mcp login custom-remote" in await using(agent, "who", "remote", fails=True)
    assert logged_in.refresh in logged_in.revoked


@pytest.mark.slow
async def test_calls_that_race_refresh_once_even_from_two_hosts(machine, logged_in):
    (other := machine.root / "other").mkdir()
    async with (
        machine.bridge() as first,
        machine.bridge("--agent", "tester", "--workspace", other) as second,
        machine.embedded() as third,
    ):
        for round in (1, 2):
            logged_in.access = "expired"
            async with anyio.create_task_group() as tasks:
                for agent in (first, second, third) * 4:
                    tasks.start_soon(using, agent, "who", "remote")
            assert (logged_in.refreshes, len(logged_in.calls)) == (round, 12 * round)
    machine.orkas("service", "stop")
    logged_in.access = "expired"
    machine.orkas("mcp", "call", "remote", "who")


@pytest.mark.slow
@pytest.mark.parametrize("stops_service", [False, True])
def test_a_token_is_saved_even_if_the_call_that_refreshed_it_is_given_up(machine, logged_in, stops_service):
    logged_in.access = "expired"
    logged_in.may_refresh.clear()
    with machine.start("orkas", "mcp", "call", "remote", "who"):
        wait_until(lambda: logged_in.refreshes)
    with machine.start("orkas", "service", "stop" if stops_service else "status") as command:
        wait_until(lambda: not machine.json("service", "status")["running"] or not stops_service)
        logged_in.may_refresh.set()
        command.wait()
    machine.orkas("mcp", "call", "remote", "who")
    assert logged_in.refreshes == 1


@pytest.mark.slow
def test_a_login_that_the_server_has_ended_asks_for_another(machine, logged_in):
    logged_in.access = logged_in.refresh = "gone"
    assert machine.error("mcp", "call", "remote", "who")["code"] == "needs_login"
    machine.orkas("mcp", "login", "remote")
    machine.orkas("mcp", "call", "remote", "who")


def test_a_login_does_not_pass_to_another_address(machine, logged_in):
    machine.orkas("mcp", "add", "remote", "--url", f"{logged_in.url}?other", "--yes")
    assert machine.error("mcp", "tools", "remote")["code"] == "needs_login"


@pytest.mark.slow
def test_a_forgotten_session_is_renewed_and_a_lost_reply_is_not_asked_for_again(machine, logged_in):
    logged_in.session = None
    machine.orkas("mcp", "call", "remote", "who")
    assert "may or may not" in machine.error("mcp", "call", "remote", "drop")["message"]
    machine.orkas("mcp", "call", "remote", "who")
    assert "No page" in machine.error("mcp", "call", "remote", "missing")["message"]
    assert logged_in.calls == ["who", "drop", "who", "missing"]


def test_headers_take_the_callers_variables(machine, guarded):
    guarded.access = "the-right-token"
    machine.orkas("mcp", "add", "remote", "--url", guarded.url, "--header", "Authorization: Bearer ${TOKEN}")
    machine.env["TOKEN"] = "a-wrong-token"
    assert "401" in machine.error("mcp", "tools", "remote")["message"]
    assert machine.error("mcp", "login", "remote")["code"] == "no_login"
    machine.env["TOKEN"] = guarded.access
    assert "Bearer [secret]" in machine.orkas("mcp", "call", "remote", "who").stdout


def test_a_server_that_is_down_is_named(machine):
    machine.orkas("mcp", "add", "remote", "--url", f"http://127.0.0.1:{free_port()}/mcp?key=hunter22")
    message = machine.error("mcp", "tools", "remote")["message"]
    assert ("cannot be reached" in message, "hunter22" in message) == (True, False)


@pytest.fixture(params=["stdio", "streamableHttp", "sse", "sse, unannounced"])
def everything(request, machine):
    program, kind = peer("mcp-server-everything"), request.param.partition(",")[0]
    if kind == "stdio":
        machine.orkas("mcp", "add", "everything", "--", program)
        yield
        return
    with listening(machine, port := free_port(), program, kind):
        options = ["--transport", "http"] * (kind != request.param)
        machine.orkas(
            "mcp",
            "add",
            "everything",
            "--url",
            f"http://localhost:{port}/{'sse' if kind == 'sse' else 'mcp'}",
            *options,
        )
        yield


async def test_the_real_everything_server_works_through_the_bridge(machine, everything):
    allow(machine, name := "custom-everything")
    heard = []

    async def hear(progress, total, _message):
        heard.append((progress, total))

    async with machine.bridge() as agent:

        async def result(tool, **arguments):
            result = await agent.call_tool(CALL, use(tool, name, **arguments), progress_callback=hear)
            assert not result.is_error, result.content
            return result

        best = await agent.call_tool("search_connector_tools", {"query": "sum of two numbers"})
        assert json.loads(best.content[0].text)["tools"][0]["inputSchema"]["required"] == ["a", "b"]
        assert "is 5" in await using(agent, "get-sum", name, a=2, b=3)
        assert "expected number" in await using(agent, "get-sum", name, a="two", fails=True)
        assert "image" in [block.type for block in (await result("get-tiny-image")).content]
        assert (
            "temperature" in (await result("get-structured-content", location="Chicago")).structured_content
        )
        await result("trigger-long-running-operation", duration=0.3, steps=3)
        assert heard[:2] == [(1, 3), (2, 3)]
        resources = json.loads(await using(agent, "resources/list", name))
        assert resources["resourceTemplates"]
        assert (await result("resources/read", uri=resources["resources"][0]["uri"])).content[0].resource.text
        assert "args-prompt" in await using(agent, "prompts/list", name)
        prompt = await agent.call_tool(
            CALL,
            {
                "connector": name,
                "tool": "prompts/get",
                "arguments": {"name": "args-prompt", "arguments": {"city": "Oslo"}},
            },
        )
        assert "Oslo" in prompt.content[1].text


async def test_the_real_filesystem_server_works_through_the_bridge(machine):
    machine.orkas(
        "mcp", "add", "files", "--", peer("mcp-server-filesystem"), "${workspaceFolder}", machine.root
    )
    allow(machine, "files")
    allow(machine, "files", "--tool", "write_file")
    note = str(machine.workspace / "note.txt")
    async with machine.bridge() as agent:
        await using(agent, "write_file", "files", path=note, content="caf\u00e9\r\n")
        assert await using(agent, "read_text_file", "files", path=note) == "caf\u00e9\r\n"
        await using(agent, "read_text_file", "files", path=str(machine.folders.vault), fails=True)


@pytest.mark.parametrize(
    "address", ["localhost:{}/oauth/callback", "127.0.0.1:{}/mcp/oauth/callback", "localhost:{}"]
)
def test_an_imported_client_logs_in_at_the_address_that_was_registered(machine, guarded, browser, address):
    uri = f"http://{address.format(free_port())}"
    entry = {"httpUrl": guarded.url, "oauth": {"clientId": "mine", "redirectUri": uri}}
    (file := machine.root / "settings.json").write_text(json.dumps({"mcpServers": {"remote": entry}}))
    machine.orkas("mcp", "import", file, "--yes")
    assert urlencode({"redirect_uri": uri}) + "&" in machine.orkas("mcp", "login", "remote").stderr
    assert "who" in machine.orkas("mcp", "tools", "remote").stdout


@pytest.mark.parametrize("uri", ["cursor://app/callback", "http://localhost/a", "http://localhost:${PORT}/a"])
def test_an_import_drops_a_redirect_uri_that_only_its_agent_can_use(machine, guarded, browser, uri):
    entry = {"httpUrl": guarded.url, "oauth": {"redirectUri": uri}}
    (file := machine.root / "settings.json").write_text(json.dumps({"mcpServers": {"remote": entry}}))
    machine.orkas("mcp", "import", file, "--yes")
    machine.orkas("mcp", "login", "remote")
    assert "who" in machine.orkas("mcp", "tools", "remote").stdout


def test_a_redirect_uri_leads_to_this_machine_and_replaces_a_port(machine, guarded):
    machine.orkas("mcp", "add", "remote", "--url", guarded.url, "--client-id", "a", "--callback-port", "7777")
    for uri in (
        "https://app.invalid/callback",
        "http://localhost/callback",
        "http://localhost:1@app.invalid/",
    ):
        assert "on this machine" in machine.error("mcp", "edit", "remote", "--redirect-uri", uri)["message"]
    machine.orkas("mcp", "edit", "remote", "--redirect-uri", "http://localhost:8/a")
    oauth = machine.json("mcp", "show", "remote")["oauth"]
    assert (oauth["callback_port"], oauth["redirect_uri"]) == (0, "http://localhost:8/a")
