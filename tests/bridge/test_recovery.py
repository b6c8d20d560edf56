"""A bridge outlives the service."""

import json
import os
import select
import shlex
import signal
import socket
import sys
from contextlib import contextmanager, suppress
from subprocess import DEVNULL

import psutil
import pytest
from anyio.to_thread import run_sync
from hypothesis import given
from hypothesis import strategies as st

from orkas_bridge.envelope import MAX_MESSAGE, read_edges, read_envelope
from orkas_host.client.address import newest_address
from support.agent import HELLO
from support.bridges import ask, connected, kill_service, receive, send, shake_hands, status
from support.calls import KIT, OFFLINE, ONLINE, pending, runs
from support.connectors import add
from support.machine import REPO, call, is_alive, read_until, wait_until
from support.repos import Executable, write_files

WAITING = KIT | {"fetch/scripts/wait.sh": 'echo "$1" >> ran; sleep 300'}
LIST_TOOLS = """
import sys
sys.path.append(sys.argv[1])
from support.agent import connect, send
with connect("orkas-bridge") as bridge:
    send(bridge, id=2, method="tools/list")
    bridge.stdout.readline()
"""
EXEC = ["orkas", "exec", "--agent", "tester", "--"]
WAYS = {
    "connected": ["sh", "-c", "cat | orkas-bridge --agent tester"],
    "exec": [*EXEC, "orkas-bridge"],
    "exec without variables": [*EXEC, "env", "-u", "ORKAS_BRIDGE_FILE", "orkas-bridge", "--agent", "other"],
    "exec in exec": [*EXEC, "orkas", "exec", "--agent", "other", "--", "orkas-bridge"],
}


def stop_service(machine):
    machine.orkas("service", "stop")


def tool_call(**arguments):
    return {"name": "run_skill", "arguments": OFFLINE | arguments}


def failure_in(reply):
    assert reply["result"]["isError"]
    return reply["result"]["content"][0]["text"]


def assert_works(relay):
    assert ask(relay, "tools/call", tool_call())["result"]["isError"] is False


def fake_codex(machine, steps):
    fakes = write_files(machine.root / "fakes", {"codex": Executable("\n".join(["#!/bin/sh", *steps]))})
    machine.env["PATH"] = f"{fakes}:{machine.env['PATH']}"


@pytest.fixture(autouse=True)
def skills(machine):
    machine.add_custom(WAITING)


@pytest.mark.parametrize(
    ("way", "end"),
    [*((way, kill_service) for way in WAYS), ("connected", stop_service), ("exec", stop_service)],
)
def test_calls_in_flight_have_an_unknown_outcome_and_the_next_one_works(machine, way, end):
    with machine.start(*WAYS[way]) as relay:
        shake_hands(relay)
        for id in (7, "7b"):
            send(relay, "tools/call", tool_call(script="wait.sh", args=[str(id)], stdin="x" * 9000), id)
        wait_until(lambda: len(runs(machine)) == 2)
        end(machine)
        replies = [receive(relay), receive(relay)]
        assert {each["id"] for each in replies} == {7, "7b"}
        assert all("outcome of this call is unknown" in failure_in(each) for each in replies)
        assert_works(relay)
        assert (sorted(runs(machine)), status(machine)["runs"]) == (["7", "7b", "fetch"], ["tester"])
        relay.stdin.close()
        assert (relay.wait(), relay.stdout.read(), relay.stderr.read()) == (0, "", "")


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_client_of_either_protocol_generation_goes_on(machine, mode):
    async def kill(*_):
        await run_sync(kill_service, machine)

    async with machine.bridge(mode=mode) as agent:
        assert (agent.protocol_version >= "2026") == (mode == "auto")
        for _ in range(2):
            result = await agent.call_tool("run_skill", ONLINE, progress_callback=kill)
            assert (result.is_error, "is unknown" in result.content[0].text) == (True, True)
            await call(agent, "run_skill", **OFFLINE)
        assert (await agent.list_tools()).tools
    assert runs(machine) == ["fetch", "fetch"]


def test_only_a_request_that_needs_the_service_starts_it(machine):
    with connected(machine, "--agent", "a") as relay:
        send(relay, "tools/call", tool_call(script="wait.sh", args=["cancelled"]), 5)
        wait_until(lambda: runs(machine))
        send(relay, "notifications/cancelled", {"requestId": 5}, id=None)
        assert "result" in ask(relay, "ping", {})
        stop_service(machine)
        send(relay, "notifications/roots/list_changed", {}, id=None)
        assert ask(relay, "ping", {}) == {"jsonrpc": "2.0", "id": 1, "result": {}}
        assert status(machine)["running"] is False
        assert_works(relay)


def test_a_bridge_that_was_reniced_goes_on(machine):
    with connected(machine, "--agent", "a") as relay:
        os.setpriority(os.PRIO_PROCESS, relay.pid, os.nice(0) + 1)
        stop_service(machine)
        assert_works(relay)


def test_a_handshake_that_is_cut_off_can_be_made_again(machine):
    with machine.start("orkas-bridge", "--agent", "a") as relay:
        assert "result" in ask(relay, "ping", {})
        os.kill(newest_address(machine.folders).pid, signal.SIGSTOP)
        send(relay, "initialize", HELLO)
        # The relay answers this itself, and so shows that it has passed on the line before.
        print("x" * (MAX_MESSAGE + 1), file=relay.stdin, flush=True)
        assert receive(relay)["id"] is None
        kill_service(machine)
        assert "is unknown" in receive(relay)["error"]["message"]
        assert_works(shake_hands(relay))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["connected", "exec"])
def test_while_the_service_cannot_start_each_request_says_why(machine, way):
    with machine.start(*WAYS[way]) as relay:
        assert_works(shake_hands(relay))
        stop_service(machine)
        write_files(machine.folders.config, {"settings.toml": "[service]\nidle = 'soon'"})
        said = failure_in(ask(relay, "tools/call", tool_call()))
        assert ("was not made" in said, "service.idle is a number" in said) == (True, True)
        assert "service.idle is a number" in ask(relay, "tools/list", {})["error"]["message"]
        machine.folders.settings.unlink()
        assert_works(relay)


@contextmanager
def relay_to_a_socket_of_ours(machine):
    code = "import socket; from orkas_bridge.relay import relay; relay(lambda: socket.socket(fileno={}))"
    ours, theirs = socket.socketpair()
    with (
        ours,
        machine.start(
            sys.executable, "-c", code.format(theirs.fileno()), pass_fds=[theirs.fileno()]
        ) as relay,
    ):
        theirs.close()
        yield relay, ours


def test_half_a_reply_never_reaches_the_agent(machine):
    with relay_to_a_socket_of_ours(machine) as (relay, service):
        send(relay, "tools/call", tool_call())
        select.select([service], [], [])
        service.sendall(b'{"jsonrpc": "2.0", "id": 1, "result": {"content": "' + b"x" * 1_000_000)
        service.close()
        assert "is unknown" in failure_in(receive(relay))


@pytest.mark.parametrize("place", ["first", "last", "absent"])
def test_an_oversized_message_is_refused_by_its_id_and_other_calls_go_on(machine, place):
    body = {"jsonrpc": "2.0", "method": "tools/call", "params": {"id": 3, "x": "x" * (MAX_MESSAGE + 999_999)}}
    message = {"first": {"id": "big"} | body, "last": body | {"id": "big"}, "absent": body}[place]
    with machine.start(*WAYS["connected"]) as relay:
        send(shake_hands(relay), "tools/call", tool_call(network=True), 5)
        [request] = wait_until(lambda: pending(machine))
        print(json.dumps(message), file=relay.stdin, flush=True)
        refusal = receive(relay)
        assert (refusal["id"], "64 MiB" in refusal["error"]["message"]) == (message.get("id"), True)
        machine.orkas("approvals", "allow", request.id)
        assert receive(relay)["result"]["isError"] is False
        assert_works(relay)


TEXTS = st.text('",:{}\\id 1é', max_size=12) | st.sampled_from(['","id":9}', ',"id":9}', '{"id":9,'])


@given(st.integers() | TEXTS, TEXTS, st.permutations(["jsonrpc", "id", "method", "params"]), st.booleans())
def test_a_long_messages_id_is_found_whatever_its_body_holds(id, text, order, is_compact):
    params = {"id": text, "method": "x" * 5000 + text, "last": {"a": 1, "id": 9}}
    fields = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
    line = json.dumps({key: fields[key] for key in order}, separators=(",", ":") if is_compact else None)
    assert read_edges(f"{line}\n".encode())[:2] == (id, "tools/call")
    assert read_envelope(f'{{"a": [], {line[1:-1]}, "z": []}}\n'.encode())[:2] == (id, "tools/call")


@pytest.mark.parametrize("end", [kill_service, stop_service])
@pytest.mark.parametrize("way", ["connected", "exec", "exec without hiding"])
def test_while_no_service_runs_an_agents_commands_are_still_its_own(machine, way, end):
    if way == "exec without hiding":
        machine.orkas("config", "confinement.agents", "false")
    command = "env -u ORKAS_BRIDGE_FILE orkas grants add --folder ."
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    script = f"(echo '{ping}'; sleep 300) | orkas-bridge --agent tester & read go; {command}"
    with machine.start(*([] if way == "connected" else EXEC), "sh", "-c", f"{script}; read go") as agent:
        assert "result" in receive(agent)
        family = psutil.Process(agent.pid).children(recursive=True)
        try:
            end(machine)
            print(file=agent.stdin, flush=True)
            assert select.select([agent.stderr, agent.stdout], [], [])[0] == [agent.stderr]
            assert "started by tester" in agent.stderr.readline()
            assert status(machine)["running"] is False
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_a_bridge_that_starts_after_the_kill_joins_the_run_and_exec_still_asks_in_its_terminal(machine):
    late_call = shlex.join(map(str, machine.agent("run_skill", ONLINE)))
    with machine.in_terminal(*EXEC, "sh", "-c", f"echo ready; read go; {late_call}") as (process, terminal):
        read_until(terminal, "ready")
        kill_service(machine)
        terminal.write(b"\n")
        read_until(terminal, "tester", "[d]eny?")
        terminal.write(b"o\n")
        assert (process.wait(), runs(machine)) == (0, ["fetch"])


@pytest.mark.parametrize("loads", ["before", "after", "never"])
def test_dispatch_knows_across_a_kill_whether_the_bridge_was_loaded(machine, loads):
    ending = json.dumps({"type": "turn.completed", "usage": {"input_tokens": 1, "output_tokens": 1}})
    steps = ["touch ready; until [ -e go ]; do sleep 0.01; done", f"echo '{ending}'"]
    if loads != "never":
        steps.insert(
            int(loads == "after"), shlex.join([sys.executable, "-c", LIST_TOOLS, str(REPO / "tests")])
        )
    fake_codex(machine, steps)
    with machine.start("orkas", "dispatch", "codex", "Go", "--json") as dispatch:
        wait_until((machine.workspace / "ready").exists)
        kill_service(machine)
        (machine.workspace / "go").touch()
        ending = json.loads(dispatch.stdout.readlines()[-1])
    expected = ("failed", True) if loads == "never" else ("done", False)
    assert (ending["status"], "never loaded" in ending["text"]) == expected


@pytest.mark.parametrize("swapped", ["workspace", "attachment"])
def test_a_link_that_is_planted_before_a_restart_does_not_widen_the_run(machine, swapped):
    paths = {
        name: write_files(machine.root / name, {"a": ""}) for name in ("workspace", "attachment", "private")
    }
    options = ["--workspace", paths["workspace"], "--attach", paths["attachment"]]
    with machine.start("orkas", "exec", *options, "--", "orkas-bridge") as relay:
        assert_works(shake_hands(relay))
        paths[swapped].rename(machine.root / "old")
        paths[swapped].symlink_to(paths["private"])
        kill_service(machine)
        assert "leads elsewhere" in failure_in(ask(relay, "tools/call", tool_call()))


STUBBORN_MEMBER = """
import json, signal, sys
sys.path.append(sys.argv[1])
from support.agent import connect, send
signal.signal(signal.SIGTERM, signal.SIG_IGN)
bridge = connect("orkas-bridge")
for script in ("wait.sh", "go.sh"):
    arguments = {"skill": "fetch", "script": script, "args": [script]}
    send(bridge, id=script, method="tools/call", params={"name": "run_skill", "arguments": arguments})
    bridge.stdout.readline()
"""


def test_a_member_of_a_conversation_does_not_go_on_without_it(machine, provider):
    provider.add_to(machine, "openai")
    fake_codex(machine, [shlex.join([sys.executable, "-c", STUBBORN_MEMBER, str(REPO / "tests")])])
    machine.orkas("agent", "new", "outsider", "--cli", "codex", "--instructions", "Go")
    with machine.start("orkas", "run", "--agent", "outsider", "Go", stdin=DEVNULL):
        wait_until(lambda: runs(machine))
        family = psutil.Process(newest_address(machine.folders).pid).children(recursive=True)
        kill_service(machine)
        wait_until(lambda: not any(is_alive(each.pid) for each in family))
    assert runs(machine) == ["wait.sh"]
    assert (machine.folders.logs / "service.log").read_text().count("has started") == 1


def test_a_service_that_an_agents_command_starts_does_not_end_with_that_command(machine):
    add(machine)
    script = "echo ready; read go; orkas mcp tools quirky >/dev/null; echo $?; read go"
    with machine.start(*EXEC, "sh", "-c", script) as agent:
        agent.stdout.readline()
        kill_service(machine)
        print(file=agent.stdin, flush=True)
        assert (agent.stdout.readline(), status(machine)["running"]) == ("0\n", True)
