import os
import signal
import sys
import time
from datetime import datetime
from unittest import mock

import pytest

from orkas_host.base import diagnostics
from orkas_host.client.address import newest_address
from orkas_host.engine.tools import Call, Decision, ResolvedArgument
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.runs import Run
from support.calls import HOST, KIT, OFFLINE, ONLINE, asks, waiting, write_rules
from support.machine import call, wait_until
from support.repos import skill


def audited(machine, *options):
    return machine.json("audit", *options)["entries"]


@pytest.mark.anyio
async def test_the_audit_shows_who_called_what_and_who_decided_but_no_argument(machine):
    machine.install("kit", KIT)
    write_rules(machine, '[[rules]]\naction = "deny"\narguments.skill = "deploy"')
    secret = {"args": ["--key=marker"], "stdin": "marker"}
    async with machine.bridge() as agent:
        await call(agent, "search_skills", query="marker")
        await call(agent, "run_skill", skill="deploy", script="go.sh", fails=True)
        await call(agent, "run_skill", **OFFLINE, args="marker", fails=True)
        await call(agent, "run_skill", skill="fetch", script="marker", fails=True)
        await asks(machine, agent, ONLINE | secret)
        async with waiting(machine, agent, ONLINE | secret) as waits:
            [grant] = machine.json("approvals", "allow", waits.id, "--always")["grants"]
        await call(agent, "run_skill", **ONLINE)
    machine.orkas("skill", "run", "fetch", "go.sh", "marker")

    assert [(e["agent"], e["tool"], e["outcome"], e["decided_by"]) for e in audited(machine)] == [
        ("tester", "search_skills", "done", "default"),
        ("tester", "run_skill", "refused", "rule 1"),
        ("tester", "run_skill", "invalid", None),
        ("tester", "run_skill", "failed", None),
        ("tester", "connect", "refused", "user"),
        ("tester", "run_skill", "failed", "default"),
        ("tester", "connect", "done", "user: always"),
        ("tester", "run_skill", "done", "default"),
        ("tester", "connect", "done", f"grant {grant}"),
        ("tester", "run_skill", "done", "default"),
        ("user", "run_skill", "done", "user"),
    ]
    shown = machine.orkas("audit").stdout
    assert ("run_skill kit:fetch scripts/go.sh" in shown, f"connect {HOST}:443 kit" in shown) == (True, True)
    logs = {log.stem: log.read_text() for log in machine.folders.logs.iterdir()}
    assert "opened a run of tester" in logs["client"]
    assert "of tester has opened" in logs["service"]
    assert "of tester to 'run_skill': refused" in logs["tools"]
    assert f"request {waits.id} is allowed" in logs["permissions"]
    for file in (*machine.folders.logs.iterdir(), *machine.folders.audit.iterdir()):
        assert ("marker" in file.read_text(), file.stat().st_mode & 0o077) == (False, 0)


def test_a_call_is_on_record_even_if_the_service_is_killed_during_it(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "touch began; sleep 300"})
    with machine.start(*machine.agent("run_skill", {"skill": "a", "script": "it.sh"})):
        wait_until((machine.workspace / "began").exists)
        os.kill(newest_address(machine.folders).pid, signal.SIGKILL)
    assert [entry["outcome"] for entry in audited(machine)] == ["started"]


def record(machine, id, moment, agent="a", connector=None, tool="t"):
    resolved = {"connector": ResolvedArgument((connector,))} if connector else {}
    with mock.patch("time.time", return_value=moment):
        Audit(machine.folders).record(
            Run(agent, machine.workspace, {}), Call(id, tool, {}, resolved), Decision(True, "user"), "done"
        )


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ((), "1234"),
        (("--agent", "B"), "2"),
        (("--connector", "git"), "23"),
        (("--connector", "custom-git", "--agent", "a"), "3"),
        (("--tool", "other"), "4"),
        (("--since", "2h"), "4"),
        (("--until", "2 days ago"), "123"),
        (("--since", "2020-03-02"), "234"),
        (("--since", "2020-03-02", "--until", "2020-03-02"), "23"),
        (("--until", "2020-03-02 12:00"), "12"),
        (("--until", "2020-03-01T15:00Z"), "1"),
        (("--limit", "2"), "34"),
    ],
)
def test_the_audit_is_filtered_in_local_time(machine, options, ids):
    machine.env["TZ"] = "JST-9"
    record(machine, "1", datetime.fromisoformat("2020-03-01T23:30+09:00").timestamp())
    record(machine, "2", datetime.fromisoformat("2020-03-02T00:30+09:00").timestamp(), "b", "custom-git")
    record(machine, "3", datetime.fromisoformat("2020-03-02T23:30+09:00").timestamp(), "a", "custom-git")
    record(machine, "4", time.time(), tool="other")
    assert "".join(entry["id"] for entry in audited(machine, *options)) == ids


def test_a_torn_line_is_named_and_costs_no_other(machine):
    record(machine, "1", 1000, tool="\x1b[2J")
    [day] = machine.folders.audit.iterdir()
    day.write_text(day.read_text() + '{"format": 1, "id"')
    record(machine, "2", 2000)
    assert [entry["id"] for entry in audited(machine)] == ["1", "2"]
    shown = machine.orkas("audit").stdout
    assert (f"{day}:2" in shown, "\x1b" in shown) == (True, False)
    assert machine.error("audit", "--since", "03/04/2020", status=2)["code"] == "usage"


def test_diagnostics_are_rotated_and_racing_writers_lose_no_line(machine):
    code = (
        "import sys; from orkas_host.base import diagnostics, folders\n"
        "for n in range(int(sys.argv[2])): diagnostics.write_diagnostic(folders.Folders.for_user(), "
        "'tools', f'{sys.argv[1]}{n} ' + 'x' * 1000)"
    )
    with machine.start(sys.executable, "-c", code, "a", 1200) as first:
        machine.run(sys.executable, "-c", code, "b", 1200)
        assert first.wait() == 0
    lines = [line for log in machine.folders.logs.iterdir() for line in log.read_text().splitlines()]
    assert len({line.split()[2] for line in lines if line}) == 2400

    machine.run(sys.executable, "-c", code, "c", 4000)
    assert sorted(os.listdir(machine.folders.logs)) == ["tools.log", "tools.log.1", "tools.log.2"]
    assert all(log.stat().st_size < 1.1 * diagnostics.MAX_BYTES for log in machine.folders.logs.iterdir())


def fill(machine, calls):
    audit, run = Audit(machine.folders), Run("tester", machine.workspace, {})
    for number in range(calls):
        audit.record(run, Call(str(number), "read_skill", {}), Decision(True, "default"), "done")


def test_the_newest_entries_are_read_without_the_rest_and_a_damaged_line_is_named(machine):
    fill(machine, 1000)
    [day] = machine.folders.audit.glob("*")
    lines = day.read_text().splitlines()
    lines[0], lines[400], lines[402] = "{", "x" * 200_000, "[]"
    day.write_text("\n".join(lines))
    newest = machine.json("audit", "--limit", "2")
    assert ([each["id"] for each in newest["entries"]], newest["unreadable"]) == (["998", "999"], [])
    everything = machine.json("audit", "--limit", "1000")
    assert [each["id"] for each in everything["entries"]] == [
        str(n) for n in range(1000) if n not in (0, 400, 402)
    ]
    assert everything["unreadable"] == [f"{day}:{number}" for number in (403, 401, 1)]


def test_the_log_is_bounded_by_its_setting_and_keeps_the_newest_entries_in_order(machine):
    machine.orkas("config", "audit.size", "1")
    fill(machine, 6000)
    assert 0.8 < sum(file.stat().st_size for file in machine.folders.audit.glob("*")) / 2**20 < 1.1
    ids = [int(each["id"]) for each in audited(machine, "--limit", "6000", "--since", "1h")]
    assert 2000 < len(ids) < 6000
    assert ids == [*range(6000 - len(ids), 6000)]
