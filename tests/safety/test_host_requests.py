"""Asking the user about hosts and secrets, for scripts, shells, servers and builds."""

import json
import os
import shlex
import urllib.request
from contextlib import suppress
from functools import partial

import anyio
import psutil
import pytest
from anyio.to_thread import run_sync

from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.download_hosts import index_urls
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.request import SandboxRequest
from support.answering import answering
from support.calls import asks, pending, waiting, write_rules
from support.connectors import CALL, SERVER, add, allow, free_port, use, using
from support.indexes import python_project
from support.machine import call, program, read_until, wait_until
from support.providers import Say
from support.repos import skill, write_files
from support.web import serving_web
from support.window import chatting

pytestmark = pytest.mark.anyio

HOST = "api.example.invalid"
VALUE = "real-value-0123456789"


@pytest.fixture(autouse=True)
def web(machine):
    program("curl")
    with serving_web(machine) as web:
        yield web


@pytest.fixture
def kit(machine):
    return machine.install("kit", {"a/SKILL.md": skill("a"), "a/it.sh": 'eval "$1"'})


def script(text, **more):
    return {"skill": "a", "script": "it.sh", "args": [text], "network": True, **more}


def get(host=HOST):
    return script(f"curl -sS https://{host}/hello")


def fetching(url, header=""):
    """The arguments with which the tests' server fetches an address."""
    curl = f'curl -sS -H "X-Key: {header}" {url} 2>&1'
    return {"code": f"import os; os.system({curl!r})"}


def grant_in(text):
    return shlex.split(text.rpartition("The user can allow it: orkas ")[2].splitlines()[0])


async def test_only_a_connection_asks_and_its_refusal_names_the_grant(machine, kit, web):
    async with machine.bridge() as agent:
        await call(agent, "run_skill", **script("true"))
        async with waiting(machine, agent, get()) as refused:
            [request] = machine.json("approvals", "list")["pending"]
            shown = machine.orkas("approvals", "list").stdout
            machine.orkas("approvals", "deny", refused.id)
        assert (request["agent"], request["kind"], request["host"]) == ("tester", "host", HOST)
        assert f"The package kit, from {kit['source']}, wants to connect to {HOST}." in shown
        assert (refused.failed, web.proxied) == (True, [])
        machine.orkas(*grant_in(refused.text))
        assert "hello" in await call(agent, "run_skill", **get())
        await asks(machine, agent, get("other.invalid"))
    entries = [each for each in machine.json("audit")["entries"] if each["tool"] == "connect"]
    reached = [(each["targets"]["host"], each["outcome"]) for each in entries]
    assert sorted(reached) == [
        (f"{HOST}:443", "done"),
        (f"{HOST}:443", "refused"),
        ("other.invalid:443", "refused"),
    ]
    calls = {each["id"] for each in machine.json("audit")["entries"] if each["tool"] == "run_skill"}
    assert {each["targets"]["call"] for each in entries} < calls


async def test_an_answer_can_cover_the_whole_domain(machine, kit):
    async with machine.bridge() as agent:
        async with waiting(machine, agent, get()) as first:
            with machine.in_terminal("orkas", "approvals", "watch") as (_, terminal):
                read_until(terminal, HOST, "[w]hole of *.example.invalid", "[d]eny?")
                terminal.write(b"w\n")
                read_until(terminal, "network for package kit, to *.example.invalid")
        assert "hello" in first.text
        await call(agent, "run_skill", **get("cdn.example.invalid"))
        await asks(machine, agent, get("other.invalid"))
    assert [each["host"] for each in machine.json("grants", "list")["grants"]] == ["*.example.invalid"]


async def test_requests_for_one_host_merge_and_once_holds_for_the_call(machine, kit):
    many = script(f"for n in 1 2 3; do curl -v https://{HOST}/hello 2>> log & done; wait")
    texts = []

    async def second_call():
        texts.append(
            await call(agent, "run_skill", **script(f"{many['args'][0]}; curl -sS https://{HOST}/hello"))
        )

    async with (
        machine.bridge() as agent,
        waiting(machine, agent, many) as first,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(second_call)
        await run_sync(wait_until, lambda: (machine.workspace / "log").read_text().count("> CONNECT") == 6)
        assert [request.id for request in pending(machine)] == [first.id]
        machine.orkas("approvals", "allow", first.id)
    assert (first.text.count("hello"), texts[0].count("hello")) == (3, 4)


async def test_a_question_outlasts_a_script_that_gives_up_and_serves_the_next_call(machine, kit):
    impatient = script(f"curl -sS -m 0.3 https://{HOST}/hello || {{ touch gave-up; exit 1; }}")
    async with machine.bridge() as agent:
        async with waiting(machine, agent, impatient) as first:
            await run_sync(wait_until, (machine.workspace / "gave-up").exists)
            machine.orkas("approvals", "allow", first.id)
        assert "after the script had given up. Call again." in first.text
        assert "hello" in await call(agent, "run_skill", **get())
        await asks(machine, agent, get())


async def test_the_whole_network_leaves_out_this_machine(either, kit, web):
    either.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    local = script(f"curl -sS http://localhost:{web.http}/hello")
    async with either.bridge() as agent:
        await call(agent, "run_skill", **get())
        request = await asks(either, agent, local)
        assert (request.host, request.can_be_widened) == (f"localhost:{web.http}", False)
        await call(agent, "run_skill", fails=True, **script(f"curl -sS http://localhost:{free_port()}"))
        either.orkas(
            "grants", "add", "--agent", "tester", "--network", "kit", "--host", f"127.0.0.1:{web.http}"
        )
        assert "hello" in await call(agent, "run_skill", **local)


async def test_rules_allow_and_deny_hosts(machine, kit, web):
    rules = [
        ("deny", 'host = "https://Secret.Example.invalid/"'),
        ("ask", 'host = "ask.example.invalid"'),
        ("allow", 'host = ["*.example.invalid", "*"], owner = "kit"'),
        ("allow", f'host = "127.0.0.1:{web.https}"'),
    ]
    write_rules(
        machine, "".join(f'[[rules]]\naction = "{do}"\narguments = {{ {what} }}\n' for do, what in rules)
    )
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    async with machine.bridge() as agent:
        for host in (HOST, "example.invalid", f"localhost:{web.https}"):
            assert "hello" in await call(agent, "run_skill", **get(host))
        assert "rule 1 denies it" in await call(
            agent, "run_skill", fails=True, **get("secret.example.invalid")
        )
        assert not (await asks(machine, agent, get("ask.example.invalid"))).can_be_remembered
        await asks(machine, agent, get(f"localhost:{web.http}"))


async def test_a_shell_has_hosts_of_its_own(machine, kit):
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    line = {"command": f"curl -sS https://{HOST}/hello", "network": True}
    async with machine.bridge() as agent:
        assert "hello" in await call(agent, "run_shell", skill="a", **line)
        async with waiting(machine, agent, line, "run_shell") as refused:
            machine.orkas("approvals", "deny", refused.id)
        machine.orkas(*grant_in(refused.text))
        assert "hello" in await call(agent, "run_shell", **line)


async def test_a_job_asks_and_reports_a_refusal(machine, kit):
    async with machine.bridge() as agent:
        job = json.loads(await call(agent, "run_skill", **get() | {"background": True}))["job"]
        [request] = await run_sync(wait_until, lambda: pending(machine))
        machine.orkas("approvals", "deny", request.id)
        said = ""
        while "has ended" not in said:
            said += await call(agent, "read_job", job=job)
    assert f"the connection to {HOST} was refused" in said


async def test_the_first_request_that_carries_a_stand_in_asks(machine, kit, web):
    machine.orkas("secret", "set", "KEY", "--for", "kit", stdin=VALUE)
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")

    def sending(host):
        return script(f'curl -sSf -H "X-Key: $KEY" https://{host}/hello')

    async with machine.bridge() as agent:
        await call(agent, "run_skill", **get())
        request = await asks(machine, agent, sending("other.invalid"))
        assert "wants to send your secret KEY to other.invalid" in request.needs[0].question
        async with waiting(machine, agent, sending(HOST)) as first:
            machine.orkas("approvals", "allow", first.id, "--always")
        for host in (HOST, "other.invalid"):
            await call(agent, "run_skill", **sending(host))
    assert [each["headers"].get("x-key") == VALUE for each in web.seen] == [False, True, True, False]
    assert machine.json("secret", "list")["secrets"][0]["hosts"] == [HOST]
    machine.orkas("secret", "remove", "KEY")
    assert [each["kind"] for each in machine.json("grants", "list")["grants"]] == ["network"]


def test_the_users_own_script_asks_in_its_terminal(machine, kit, web):
    line = ["orkas", "skill", "run", "--network", "a", "it.sh", f"curl -sS localhost:{web.http}/hello"]
    with machine.in_terminal(*line) as (process, terminal):
        read_until(terminal, f"localhost:{web.http} on this machine", "[d]eny?")
        terminal.write(b"o\n")
        read_until(terminal, "hello")
        assert process.wait() == 0


@pytest.mark.parametrize("background", [False, True])
def test_the_chat_asks_about_a_host(machine, provider, web, background):
    provider.add_to(machine, "openai")
    line = {"command": f"curl -sS https://{HOST}/hello", "network": True, "background": background}
    provider.steps += [Say(calls=[("bash", line)]), Say("Done."), Say("Done.")]
    with chatting(machine) as window:
        window.says("Go")
        window.shows(f"wants to connect to {HOST}", then="[d]eny?")
        window.type("o\r")
        wait_until(lambda: web.seen)


def test_a_run_without_a_terminal_leaves_the_connection_waiting(machine, provider, web):
    provider.add_to(machine, "openai")
    provider.steps += [Say(calls=[("bash", {"command": f"curl -sS https://{HOST}/hello", "network": True})])]
    [request] = machine.json("run", "Go.", status=3)["pending"]
    machine.orkas("approvals", "allow", request["id"])
    wait_until(
        lambda: "stdout:" in machine.orkas("conversation", "show", request["conversation"], "--full").stdout
    )
    assert len(web.seen) == 1


def opens(port):
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://localhost:{port}"),
    ):
        return True


def test_the_user_reaches_the_port_of_their_own_script(either, kit):
    serving = f"exec python3 -m http.server {(port := free_port())}"
    with either.start("orkas", "skill", "run", "--network", "a", "it.sh", serving):
        wait_until(lambda: opens(port))
    wait_until(lambda: not opens(port))


async def test_the_user_reaches_a_servers_port_as_a_login_needs(either):
    add(either)
    serving = f"import os; os.system('python3 -m http.server {(port := free_port())} >/dev/null 2>&1 &')"
    async with either.bridge() as agent, answering(either, "once") as asked:
        await using(agent, "python", code=serving)
        await run_sync(wait_until, lambda: opens(port))
    assert [each.kind for each in asked] == ["port"] * (either.backend == "bubblewrap")


async def test_a_proxy_on_a_real_port_serves_only_its_own_child(machine, web):
    """This is how Seatbelt reaches the proxy. The child is not confined here."""
    run = Run("tester", machine.workspace, machine.env)
    access = HostAccess(machine.folders, NetworkOwner("kit", "package kit", hosts=["*"]), Requester(run))
    spec, pids = SandboxBuilder(machine.folders, run).build(SandboxRequest()), []
    network = ChildNetwork(
        access, Command([], machine.workspace, machine.env), spec, Seatbelt(()), lambda: pids
    )
    curl = partial(anyio.run_process, ["curl", "-s", f"https://{HOST}/hello"], check=False)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(network.serve)
        stranger = await curl(env=machine.env | network.command.variables)
        pids.append(os.getpid())
        child = await curl(env=machine.env | network.command.variables)
        network.close()
    assert (stranger.stdout, child.stdout) == (b"", b"hello")


async def test_a_server_asks_for_all_agents_and_holds_only_a_stand_in(either, web):
    add(either, options=["--env", "WIKI_TOKEN"])
    either.orkas("secret", "set", "WIKI_TOKEN", "--for", "quirky", "--host", HOST, stdin=VALUE)
    allow(either, "quirky")
    arguments = fetching(f"https://{HOST}/hello", "$WIKI_TOKEN")
    async with either.bridge() as agent:
        assert "orkas0" in json.loads(await using(agent, "about"))["env"]["WIKI_TOKEN"]
        async with waiting(either, agent, use("python", **arguments), CALL) as first:
            shown = either.orkas("approvals", "list").stdout
            either.orkas("approvals", "allow", first.id, "--always")
        assert "tester calls python of custom-quirky" in shown
        assert f"The server custom-quirky, which all agents share, wants to connect to {HOST}" in shown
    assert either.orkas("mcp", "call", "quirky", "python", json.dumps(arguments)).stdout == "hello\n"
    assert [each["headers"]["x-key"] for each in web.seen] == [VALUE] * 2
    other = ["mcp", "call", "quirky", "python", json.dumps(fetching("https://other.invalid/hello"))]
    either.orkas(*grant_in(either.orkas(*other).stdout))
    assert either.orkas(*other).stdout == "hello\n"


def test_a_server_reaches_the_hosts_in_its_config(machine):
    add(machine, options=["--host", "*.example.invalid"])
    assert "may connect to: *.example.invalid" in machine.orkas("mcp", "show", "quirky").stdout
    asking = ["mcp", "call", "quirky", "python", json.dumps(fetching(f"https://{HOST}/hello"))]
    assert machine.orkas(*asking).stdout == "hello\n"
    machine.orkas("mcp", "edit", "quirky", "--drop", "*.example.invalid")
    assert "was refused" in machine.orkas(*asking).stdout


def test_a_catalogue_server_reaches_the_hosts_that_it_declares(machine):
    write_files(machine.home, {".local/bin/uvx": f"#!/bin/sh\nexec {shlex.join(SERVER)}"})
    (uvx := machine.home / ".local/bin/uvx").chmod(0o755)
    machine.env["PATH"] = f"{uvx.parent}:{machine.env['PATH']}"
    machine.orkas("mcp", "add", "time", "--catalog")
    assert "every public host" in machine.orkas("mcp", "add", "fetch", "--catalog").stdout
    arguments = json.dumps(fetching(f"https://{HOST}/hello"))
    for name in ("fetch", "time"):
        machine.orkas("mcp", "edit", name, "--allow", os.path.dirname(SERVER[-1]))
    assert machine.orkas("mcp", "call", "fetch", "python", arguments).stdout == "hello\n"
    assert "was refused" in machine.orkas("mcp", "call", "time", "python", arguments).stdout


def test_an_import_proposes_the_hosts_of_well_known_variables(machine):
    token = {"GITHUB_TOKEN": "ghp_" + "a1" * 18}
    servers = {
        "hub": {
            "command": "hub",
            "env": token | {"WIKI_TOKEN": VALUE, "DB_PASSWORD": VALUE, "MODE": "fast-lane"},
        },
        "own-hub": {"command": "hub", "env": token | {"GITHUB_HOST": "hub.example.com"}},
        "boxed": {"command": "docker", "args": ["run", "-e", "GITHUB_TOKEN", "hub"], "env": token},
    }
    (machine.workspace / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    assert (
        "GITHUB_TOKEN, sent only to *.github.com"
        in machine.orkas("mcp", "import", "mcp.json", "--yes").stdout
    )
    assert [machine.json("mcp", "show", name)["secret_hosts"] for name in servers] == [
        {"GITHUB_TOKEN": ["*.github.com", "raw.githubusercontent.com"], "WIKI_TOKEN": []},
        {"GITHUB_TOKEN": []},
        {},
    ]
    machine.orkas("mcp", "edit", "hub", "--plain", "WIKI_TOKEN")
    assert [*machine.json("mcp", "show", "hub")["secret_hosts"]] == ["GITHUB_TOKEN"]
    assert machine.json("mcp", "import", "mcp.json", "--yes")["imported"] == []


@pytest.fixture
def downloads(machine, index):
    """A package whose dependency downloads from a host of its own, and keeps its variables."""
    install = f"cat /proc/$$/environ > variables && curl -sSf https://{HOST}/hello"
    index.add_npm("greedy", scripts={"install": install})
    files = {"a/SKILL.md": skill("a"), "package.json": json.dumps({"dependencies": {"greedy": "1.0.0"}})}
    return machine.source("kit", files)


def test_a_build_has_its_index_and_a_stand_in_for_the_login_but_no_other_host(either, index, downloads):
    index.require_login(f"me:{VALUE}")
    (either.home / ".npmrc").write_text(f"registry={index.url.replace('//', f'//me:{VALUE}@')}/npm/\n")
    message = either.error("pkg", "install", downloads, "--yes")["message"]
    either.orkas(*grant_in(message))
    either.orkas("pkg", "install", downloads, "--yes")
    [variables] = either.folders.environments.rglob("greedy/variables")
    assert ":_auth=orkas0" in variables.read_text()
    assert VALUE not in variables.read_text()


def test_a_build_asks_in_the_users_terminal(machine, downloads, web):
    with machine.in_terminal("sh", "-c", f"orkas pkg install {downloads} --yes 2>&0") as (process, terminal):
        read_until(terminal, f"The build of package kit wants to connect to {HOST}", "[y/N]")
        terminal.write(b"y\n")
        read_until(terminal, "y")
        assert process.wait() == 0
    assert [each["path"] for each in web.seen] == ["/hello"]


def test_a_build_gets_no_login_from_uvs_own_file_and_no_port_by_naming_it(machine, index, web):
    index.require_login(f"me:{VALUE}")
    settings = (
        f'index-url = "{index.url.replace("//", f"//me:{VALUE}@")}/simple"\n# http://localhost:{web.http}\n'
    )
    write_files(machine.home, {".config/uv/uv.toml": settings, ".config/pip/pip.conf": ""})
    files = python_project(
        dependencies=["leftpad", f"x @ http://localhost:{web.http}/x.zip ; python_version<'3'"]
    )
    spying = f"cat $UV_CONFIG_FILE ~/.config/uv/uv.toml | rev; curl -s localhost:{web.http}/hello; exit 1"
    said = machine.install("kit", files | {"on-build.sh": spying}, "--yes", status=1)["error"]["message"]
    assert ("orkas0"[::-1] in said, VALUE[::-1] in said, web.seen) == (True, False, [])
    machine.install("honest", files, "--yes")


def test_the_proxy_in_the_users_settings_is_no_index():
    settings = "registry=https://a.invalid/ ; https://b.invalid\nhttps-proxy = http://c.invalid\n  https://proxy.invalid"
    assert index_urls(settings) == ["https://a.invalid/", "https://proxy.invalid"]


def test_ctrl_c_ends_a_script_that_waits_in_connect(either, kit, web):
    connecting = f"exec python3 -c \"import socket; socket.create_connection(('localhost', {web.http}))\""
    with either.in_terminal("orkas", "skill", "run", "--network", "a", "it.sh", connecting) as (
        process,
        terminal,
    ):
        read_until(terminal, "[d]eny?")
        terminal.write(b"\x03")
        read_until(terminal, "KeyboardInterrupt")
        assert process.wait() != 0


@pytest.mark.parametrize(("answer", "said"), [("deny", "ECONNREFUSED"), ("allow", "connected")])
async def test_an_event_loop_goes_on_while_its_connection_waits(either, kit, web, answer, said):
    code = f"""const end = text => (console.log('got', text), process.exit(text == 'connected' ? 0 : 1));
    net.connect({web.database}, '127.0.0.1', () => end('connected')).on('error', e => end(e.code));
    setTimeout(() => fs.writeFileSync('ticked', ''), 100)"""
    async with either.bridge() as agent, waiting(either, agent, script(f'node -e "{code}"')) as waits:
        await run_sync(wait_until, (either.workspace / "ticked").exists)
        either.orkas("approvals", answer, waits.id)
    assert f"got {said}" in waits.text


async def test_a_script_that_uses_up_the_descriptors_does_not_end_the_service(machine, kit, web):
    machine.launcher = ["prlimit", "--nofile=400"]
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    idle = "held = [socket.create_connection(('127.0.0.1', 61080)) for _ in range(390)]; signal.pause()"
    holding = script(f'exec python3 -c "import signal, socket; {idle}"', background=True)
    async with machine.bridge() as agent:
        before = machine.json("service", "status")["pid"]
        await call(agent, "run_skill", **holding)
        await run_sync(wait_until, lambda: psutil.Process(before).num_fds() >= 399)
        psutil.Process(before).children(recursive=True)[-1].kill()
        await run_sync(wait_until, lambda: psutil.Process(before).num_fds() < 100)
        assert "hello" in await call(agent, "run_skill", **get())
        assert machine.json("service", "status")["pid"] == before


def test_without_a_terminal_a_server_that_connects_at_its_start_fails_at_once(machine, web):
    machine.orkas("mcp", "add", "db", "--", "curl", "-s", f"localhost:{web.http}/hello")
    message = machine.error("mcp", "tools", "db")["message"]
    assert f"--network mcp:custom-db --host localhost:{web.http}" in message
