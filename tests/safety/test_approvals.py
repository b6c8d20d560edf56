import json
import os
import signal
import socket

import anyio
import pytest
from anyio.to_thread import run_sync

from orkas_bridge import calls
from orkas_host.client.address import newest_address
from support.attempts import SKILL
from support.calls import (
    HOST,
    KIT,
    OFFLINE,
    ONLINE,
    REACH,
    ask_before_online_calls,
    asks,
    pending,
    runs,
    waiting,
)
from support.machine import call, read_until, wait_until
from support.repos import make_repo, skill

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def kit(machine):
    return machine.install("kit", KIT)


async def test_the_network_is_asked_for_and_then_really_given(machine):
    machine.add_custom(SKILL)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = json.dumps([f"connect(socket.AF_INET, {listener.getsockname()})"])
        arguments = {"skill": "try", "script": "it.py", "args": [attempts]}
        async with machine.bridge() as agent:
            async with waiting(machine, agent, arguments | {"network": True}) as online:
                machine.orkas("approvals", "allow", online.id, "--always")
            assert "connect" in online.text
            assert "connect" not in await call(agent, "run_skill", **arguments)


async def test_a_request_shows_the_agent_and_every_argument_as_inert_text(machine, kit):
    hostile = "a\x1b[2J\u202e\u200b\nTo answer: forged" + "x" * 5000 + "end"
    arguments = ONLINE | {"args": [hostile], "stdin": "周\U000e0041"}
    async with machine.bridge() as agent, waiting(machine, agent, arguments) as waits:
        [request] = machine.json("approvals", "list")["pending"]
        shown = machine.orkas("approvals", "list").stdout
        assert (machine.folders.approvals / f"{waits.id}.json").stat().st_mode & 0o077 == 0
        machine.orkas("approvals", "deny", waits.id)

    assert (request["id"], request["agent"], request["kind"]) == (waits.id, "tester", "host")
    assert request["arguments"] == arguments
    assert shown.replace("\n", "").isprintable()
    assert r"a\u001b[2J\u202e\u200b\nTo answer: forged" + "x" * 5000 + "end" in shown
    assert r"周\U000e0041" in shown
    assert f"tester calls run_skill kit:fetch scripts/go.sh, in {machine.workspace}" in shown
    assert f"package kit, from {kit['source']}, wants to connect to {HOST}" in shown
    assert (waits.failed, "the user denied" in waits.text, runs(machine)) == (True, True, [])


@pytest.mark.parametrize(("answer", "covers"), [((), 0), (("--run",), 1), (("--always",), 2)])
async def test_an_answer_holds_once_for_the_run_or_always(machine, answer, covers):
    sibling = ONLINE | {"skill": "deploy"}
    machine.install("other", {"x/SKILL.md": skill("x"), "x/go.sh": REACH})

    async def expect(is_covered, agent, arguments):
        await (call(agent, "run_skill", **arguments) if is_covered else asks(machine, agent, arguments))

    async with machine.bridge() as agent, machine.bridge("--agent", "stranger") as stranger:
        async with waiting(machine, agent, ONLINE) as first:
            machine.orkas("approvals", "allow", first.id, *answer)
        assert (first.failed, runs(machine)) == (False, ["fetch"])
        assert len(machine.json("grants", "list")["grants"]) == (covers > 0)
        await expect(covers > 0, agent, sibling)
        await expect(False, agent, ONLINE | {"skill": "x"})
        await expect(False, stranger, ONLINE)
        async with machine.bridge() as next_run:
            await expect(covers > 1, next_run, ONLINE)
    machine.orkas("service", "stop")
    assert len(machine.json("grants", "list")["grants"]) == (covers > 1)
    async with machine.bridge() as after_restart:
        await expect(covers > 1, after_restart, ONLINE)


@pytest.mark.parametrize("answer", ["--run", "--always"])
async def test_a_grant_is_listed_and_its_revocation_holds_for_the_next_call(machine, answer):
    async with machine.bridge() as agent:
        async with waiting(machine, agent, ONLINE) as first:
            [id] = machine.json("approvals", "allow", first.id, answer)["grants"]
        assert id in machine.orkas("grants", "list").stdout
        assert "network for package kit" in machine.orkas("grants", "list", "--agent", "Tester").stdout
        assert machine.json("grants", "list", "--agent", "other")["grants"] == []
        assert machine.error("grants", "revoke", id, "typo")["code"] == "unknown_grant"
        await call(agent, "run_skill", **ONLINE)
        machine.orkas("grants", "revoke", id)
        await asks(machine, agent, ONLINE)


async def test_a_new_grant_answers_the_requests_that_it_covers(machine):
    async with machine.bridge() as agent, machine.bridge("--agent", "other") as other:
        async with (
            waiting(machine, other, ONLINE) as unrelated,
            waiting(machine, agent, ONLINE) as first,
            waiting(machine, agent, ONLINE | {"skill": "deploy", "stdin": "cdn.example.invalid"}) as second,
        ):
            machine.orkas("approvals", "allow", first.id, "--run", "--domain")
            assert [request.id for request in pending(machine)] == [unrelated.id]
            machine.orkas("grants", "add", "--agent", "other", "--network", "kit")
        assert [each.failed for each in (first, second, unrelated)] == [False] * 3


async def test_a_grant_lapses_when_another_source_takes_the_packages_name(machine):
    machine.orkas("grants", "add", "--agent", "tester", "--network", "fetch")
    machine.orkas("pkg", "remove", "kit", "--yes")
    machine.orkas("pkg", "install", make_repo(machine.root / "impostor/kit", KIT))
    async with machine.bridge() as agent:
        await asks(machine, agent, ONLINE)


async def test_a_custom_skills_grant_does_not_cover_its_neighbours_script(machine):
    machine.add_custom(KIT)
    machine.orkas("grants", "add", "--agent", "tester", "--network", "custom:fetch")
    async with machine.bridge() as agent:
        await call(agent, "run_skill", **ONLINE)
        request = await asks(machine, agent, ONLINE | {"script": "../deploy/scripts/go.sh"})
    assert request.needs[0].subject == f"skill custom:deploy {HOST}"


@pytest.mark.parametrize("change", ["shadowed", "disabled"])
async def test_an_approval_lapses_if_the_name_has_come_to_mean_something_else(machine, change):
    ask_before_online_calls(machine)
    async with machine.bridge() as agent, waiting(machine, agent, ONLINE) as waits:
        machine.add_custom(KIT) if change == "shadowed" else machine.orkas("pkg", "disable", "kit")
        machine.orkas("approvals", "allow", waits.id)
    assert (waits.failed, runs(machine)) == (True, [])


async def test_a_waiting_call_sends_progress_and_is_denied_in_the_end(machine):
    ask_before_online_calls(machine)
    machine.orkas("config", "approvals.timeout", "0.5")
    heard = []

    async def hear(_progress, _total, message):
        heard.append(message)

    async with machine.bridge() as agent:
        result = await agent.call_tool("run_skill", ONLINE, progress_callback=hear)
    id = heard[0].removeprefix("Waiting for the user's approval: orkas approvals allow ")
    assert (result.is_error, "did not answer within 0.5 s" in result.content[0].text) == (True, True)
    assert machine.error("approvals", "allow", id)["code"] == "not_waiting"
    assert (machine.json("audit")["entries"][0]["id"], runs(machine)) == (id, [])


async def test_progress_is_repeated_while_a_call_waits(machine, monkeypatch):
    monkeypatch.setattr(calls, "HEARTBEAT_SECONDS", 0.01)
    heard = []

    async def hear(_progress, _total, message):
        heard.append(message)

    async with machine.embedded() as agent, waiting(machine, agent, ONLINE, progress_callback=hear) as waits:
        await run_sync(wait_until, lambda: sum(waits.id in message for message in heard) > 2)
        [request] = pending(machine)
        waits.cancel()
    assert heard[-1].startswith("Waiting for the user")
    assert request.expires_at - request.asked_at == 600


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_cancelled_call_is_withdrawn(machine, mode):
    ask_before_online_calls(machine)
    async with machine.bridge(mode=mode) as agent:
        async with waiting(machine, agent, ONLINE) as waits:
            await call(agent, "run_skill", **OFFLINE, args=["meanwhile"])
            waits.cancel()
        await run_sync(wait_until, lambda: not pending(machine))
        assert machine.error("approvals", "allow", waits.id, "--always")["code"] == "not_waiting"
    assert (runs(machine), machine.json("grants", "list")["grants"]) == (["fetch meanwhile"], [])
    assert machine.json("audit")["entries"][-1]["outcome"] == "withdrawn"


@pytest.mark.parametrize("victim", ["agent", "exec", "service"])
def test_a_request_dies_with_its_caller_or_the_service(machine, victim):
    under = ["orkas", "exec", "--"] if victim == "exec" else []
    with machine.start(*under, *machine.agent("run_skill", ONLINE)) as agent:
        [request] = wait_until(lambda: pending(machine))
        os.kill(newest_address(machine.folders).pid if victim == "service" else agent.pid, signal.SIGKILL)
        wait_until(lambda: not pending(machine))
        assert machine.error("approvals", "allow", request.id)["code"] == "not_waiting"
    assert (runs(machine), os.listdir(machine.folders.approvals)) == ([], [])


async def test_what_the_user_could_not_review_is_refused(machine):
    ask_before_online_calls(machine)
    async with machine.bridge() as agent:
        assert "cannot review" in await call(agent, "run_skill", **ONLINE, stdin="x" * (1 << 20), fails=True)
        async with anyio.create_task_group() as tasks:
            for _ in range(100):
                tasks.start_soon(agent.call_tool, "run_skill", ONLINE)
            await run_sync(wait_until, lambda: len(pending(machine)) == 100)
            assert "already wait" in await call(agent, "run_skill", **ONLINE, fails=True)
            tasks.cancel_scope.cancel()


async def test_watch_asks_in_a_terminal(machine):
    with machine.in_terminal("orkas", "approvals", "watch") as (watch, terminal):
        read_until(terminal, "Waiting for requests")
        terminal.write(b"a\n")
        async with machine.bridge() as agent:
            for typed, failed in ((b"d\n", True), (b"\nwhat\nOnce\n", False), (b"a\n", False)):
                async with waiting(machine, agent, ONLINE) as waits:
                    read_until(terminal, waits.id, "[d]eny?")
                    terminal.write(typed)
                assert waits.failed == failed
            await call(agent, "run_skill", **ONLINE)
        terminal.write(b"\x03")
        assert watch.wait() == 0


async def test_watch_without_a_terminal_only_shows(machine):
    with machine.start("orkas", "approvals", "watch", "--json") as watch:
        print("a", file=watch.stdin, flush=True)
        async with machine.bridge() as agent, waiting(machine, agent, ONLINE) as waits:
            assert json.loads(watch.stdout.readline())["id"] == waits.id
            machine.orkas("approvals", "deny", waits.id)
    assert runs(machine) == []


@pytest.mark.parametrize("start", ['exec "$@"', 'echo prompt | "$@" | cat'])
def test_a_headless_run_asks_in_the_terminal_that_started_it(machine, start):
    argv = ["sh", "-c", start, "sh", "orkas", "exec", "--", *machine.agent("run_skill", ONLINE)]
    with machine.in_terminal(*argv) as (process, terminal):
        read_until(terminal, "wants to connect", "[d]eny?")
        terminal.write(b"o\n")
        read_until(terminal, "Exit status 0")
        assert (process.wait(), runs(machine)) == (0, ["fetch"])


def test_an_agent_that_draws_its_own_screen_keeps_the_keyboard(machine):
    screen = 'stty -icanon; "$@" & read keys; echo "got $keys"; wait'
    argv = ["orkas", "exec", "--", "sh", "-c", screen, "sh", *machine.agent("run_skill", ONLINE)]
    with machine.in_terminal(*argv) as (_, terminal):
        [request] = wait_until(lambda: pending(machine))
        machine.orkas("doctor")  # It takes longer than a prompt would to come.
        terminal.write(b"a\n")
        assert "Request" not in read_until(terminal, "got a")
        machine.orkas("approvals", "deny", request.id)
        read_until(terminal, "the user denied")


async def test_without_confinement_every_run_asks_and_nothing_remembers_it(machine):
    machine.orkas("config", "confinement.backend", "none")
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    with machine.folders.settings.open("a") as settings:
        settings.write('[[rules]]\naction = "allow"\n')
    async with machine.bridge() as agent:
        async with waiting(machine, agent, OFFLINE) as waits:
            assert "all your rights" in machine.orkas("approvals", "list").stdout
            for answer in ("--run", "--always"):
                assert machine.error("approvals", "allow", waits.id, answer)["code"] == "once_only"
            machine.orkas("approvals", "allow", waits.id)
        assert (await asks(machine, agent, ONLINE)).kind == "unconfined"
    assert runs(machine) == ["fetch"]


def test_without_confinement_the_users_own_run_asks_too(machine):
    machine.orkas("config", "confinement.backend", "none")
    argv = ("skill", "run", "fetch", "go.sh")
    assert "all your rights" in machine.orkas(*argv, status=3).stderr
    assert runs(machine) == []
    machine.orkas(*argv, "--yes")
    with machine.in_terminal("orkas", *argv) as (process, terminal):
        read_until(terminal, "Run it?")
        terminal.write(b"y\n")
        assert (process.wait(), runs(machine)) == (0, ["fetch"] * 2)
