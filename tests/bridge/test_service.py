import json
import os
import shutil
import signal
import socket
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import anyio
import psutil
import pytest

import orkas_host
from orkas_bridge import calls
from orkas_host.client.address import newest_address
from orkas_host.safety.permissions.runs import open_runs
from support.agent import HELLO
from support.bridges import ask, connected, exec_run, kill_service, send, status
from support.machine import call, is_alive, wait_until
from support.repos import FAMILY, skill


def test_exec_passes_on_streams_status_and_environment(machine):
    machine.env["MY_KEY"] = "mine"
    script = "cat; echo $MY_KEY $PWD >&2; exit 9"
    result = machine.orkas(
        "exec", "--workspace", machine.home, "--", "sh", "-c", script, stdin="in", status=9
    )
    assert (result.stdout, result.stderr) == ("in", f"mine {machine.home}\n")
    assert "not on the PATH" in machine.orkas("exec", "absent-agent", status=1).stderr
    assert "cannot name an agent" in machine.orkas("exec", "--agent", "commander", "true", status=1).stderr


def test_under_exec_the_token_alone_decides_the_run(machine):
    with exec_run(machine) as (_, bridge_file):
        machine.env["ORKAS_BRIDGE_FILE"] = str(bridge_file)
        with connected(machine), connected(machine, "--agent", "impostor"):
            assert status(machine)["runs"] == ["writer"]


def test_secrets_are_private_and_no_port_is_open(machine):
    with exec_run(machine) as (run, bridge_file), exec_run(machine) as (_, other_file):
        ticket = json.loads(bridge_file.read_text())
        service = psutil.Process(status(machine)["pid"])
        ours = [service, psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]

        assert len(ticket["token"]) >= 43
        assert ticket["token"] != json.loads(other_file.read_text())["token"]
        assert not any(ticket["token"] in str([each.cmdline(), each.environ()]) for each in ours)
        for path in (
            bridge_file,
            bridge_file.parent,
            Path(ticket["socket"]),
            Path(newest_address(machine.folders).socket),
            machine.folders.service / "address.json",
        ):
            assert path.stat().st_mode & 0o077 == 0
        assert service.net_connections("inet") == []


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_token_dies_with_its_run(machine, ending):
    with exec_run(machine) as (run, bridge_file):
        machine.env["ORKAS_BRIDGE_FILE"] = str(shutil.copy(bridge_file, machine.root))
        with connected(machine) as relay:
            print("", file=run.stdin, flush=True) if ending == "exit" else run.kill()
            run.wait()
            wait_until(lambda: status(machine)["runs"] == [])
            assert "has ended" in ask(relay, "tools/list", {})["error"]["message"]
            machine.orkas("service", "stop")
            assert "has ended" in ask(relay, "tools/list", {})["error"]["message"]

    assert machine.run("orkas-bridge", "--agent", "fallback", status=1).stdout == ""
    assert (status(machine)["running"], open_runs(machine.folders)) == (False, [])


def test_a_wrong_token_or_key_gets_nothing(machine):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
    with exec_run(machine) as (_, bridge_file):
        ticket = json.loads(bridge_file.read_text())
        hellos = [{"token": each} for each in ("", ticket["token"][:-1], "é", None, [ticket["token"]])]
        hellos += [
            {"do": "status"},
            {"key": ticket["token"], "do": "stop"},
            {"token": newest_address(machine.folders).key},
        ]
        hellos += [{"do": "attach", "run": open_runs(machine.folders)[0].id}]
        addresses = (ticket["socket"], newest_address(machine.folders).socket)
        for address, line in product(addresses, (*map(json.dumps, hellos), request, "[]", "{")):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(address)
                connection.sendall(f"{line}\n{request}\n".encode())
                with connection.makefile() as replies:
                    assert [list(json.loads(reply)) for reply in replies] == [["error"]]
        assert status(machine)["runs"] == ["writer"]


@pytest.mark.parametrize("victim", ["relay", "service", "stop"])
def test_no_script_outlives_its_relay_or_the_service(machine, victim):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/family": FAMILY})
    with connected(machine, "--agent", "a") as relay:
        send(relay, "tools/call", {"name": "run_skill", "arguments": {"skill": "a", "script": "family"}})
        pids = wait_until(machine.family)
        assert len(pids) == 3
        if victim == "stop":
            assert machine.json("service", "stop") == {"stopped": True}
            assert not any(map(is_alive, pids))
        else:
            os.kill(relay.pid if victim == "relay" else status(machine)["pid"], signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, pids)))


def test_a_killed_service_is_replaced_and_its_files_cleared(machine):
    with exec_run(machine):
        first = newest_address(machine.folders)
        kill_service(machine)
    assert status(machine)["running"] is False
    with connected(machine, "--agent", "a"):
        assert status(machine)["pid"] != first.pid
    assert not Path(first.socket).parent.exists()


def test_ten_racing_clients_start_one_service(machine):
    with ExitStack() as stack:
        relays = [stack.enter_context(machine.start("orkas-bridge", "--agent", f"a{n}")) for n in range(10)]
        assert all("result" in ask(relay, "initialize", HELLO) for relay in relays)
        assert status(machine)["runs"] == [f"a{n}" for n in range(10)]
        ours = [
            each
            for each in psutil.process_iter(["cmdline"])
            if str(machine.folders.state) in (each.info["cmdline"] or ())
        ]
        assert len(ours) == 1


def test_the_service_exits_when_idle_and_not_before(machine):
    machine.orkas("config", "service.idle", "0.01")
    with connected(machine, "--agent", "a") as relay:
        pid = status(machine)["pid"]
        machine.add_custom({"a/SKILL.md": skill("a"), "a/slow.sh": "sleep 1"})
        reply = ask(
            relay, "tools/call", {"name": "run_skill", "arguments": {"skill": "a", "script": "slow.sh"}}
        )
        assert reply["result"]["isError"] is False
        relay.stdin.close()
        assert relay.wait() == 0
    wait_until(lambda: not is_alive(pid))


def test_the_service_gives_way_to_a_newer_version_and_finishes_its_runs(machine):
    newer = machine.root / "newer"
    shutil.copytree(Path(orkas_host.__file__).parent, newer / "orkas_host")
    (newer / "orkas_host" / "__init__.py").write_text('__version__ = "99.0.0"')
    older_env = machine.env

    with exec_run(machine) as (_, bridge_file):
        old = status(machine)["pid"]
        machine.env = older_env | {"PYTHONPATH": str(newer)}
        machine.orkas("exec", "true")
        machine.env = older_env
        machine.orkas("exec", "true")
        assert status(machine)["version"] == "99.0.0"

        machine.env["ORKAS_BRIDGE_FILE"] = str(bridge_file)
        with connected(machine):
            assert is_alive(old)
    wait_until(lambda: not is_alive(old))


def test_a_deep_home_keeps_the_socket_short(machine):
    machine.env["ORKAS_HOME"] = machine.env["TMPDIR"] = str(machine.root.joinpath(*["深 deep" * 8] * 5))
    with connected(machine, "--agent", "a"):
        folder = Path(newest_address(machine.folders).socket).parent
        assert folder.stat().st_mode & 0o077 == 0
    machine.orkas("service", "stop")
    assert not folder.exists()


def test_a_short_home_holds_its_own_socket(machine):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        machine.env["ORKAS_HOME"] = home
        machine.orkas("exec", "true")
        assert Path(newest_address(machine.folders).socket).is_relative_to(machine.folders.state)
        machine.orkas("service", "stop")


def test_bad_and_huge_messages_do_not_end_a_connection(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/count.sh": "wc -c"})
    with connected(machine, "--agent", "a") as relay:
        print("\nnot json", file=relay.stdin, flush=True)
        assert json.loads(relay.stdout.readline())["id"] is None
        reply = ask(relay, "tools/call", "not an object")
        assert (reply["id"], reply["error"]["code"]) == (1, -32600)
        arguments = {"skill": "a", "script": "count.sh", "stdin": "x" * 20_000_000}
        assert "20000000" in str(ask(relay, "tools/call", {"name": "run_skill", "arguments": arguments}))


def test_a_bad_setting_is_named_when_the_service_cannot_start(machine):
    machine.folders.config.mkdir(parents=True)
    machine.folders.settings.write_text("[service]\nidle = 'soon'")
    assert "service.idle is a number" in machine.run("orkas-bridge", "--agent", "a", status=1).stderr


@pytest.mark.anyio
async def test_a_long_call_sends_progress(machine, monkeypatch):
    monkeypatch.setattr(calls, "HEARTBEAT_SECONDS", 0.01)
    machine.add_custom({"a/SKILL.md": skill("a"), "a/wait.sh": "until [ -e heard ]; do sleep 0.01; done"})

    async def hear(*_):
        await anyio.Path(machine.workspace / "heard").touch()

    async with machine.embedded() as agent:
        result = await agent.call_tool(
            "run_skill", {"skill": "a", "script": "wait.sh"}, progress_callback=hear
        )
        assert not result.is_error
        assert "wait.sh" in await call(agent, "read_skill", skill="a")


def test_a_script_gets_its_own_runs_umask(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/mask.sh": "umask"})
    for mask in ("0000", "0027"):
        with machine.start("sh", "-c", f"umask {mask}; exec orkas-bridge --agent a") as relay:
            ask(relay, "initialize", HELLO)
            reply = ask(
                relay, "tools/call", {"name": "run_skill", "arguments": {"skill": "a", "script": "mask.sh"}}
            )
            assert mask in reply["result"]["content"][0]["text"]
