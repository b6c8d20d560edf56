"""An agent cannot approve itself."""

import shlex
import sys

import pytest

from support.calls import KIT, ONLINE, pending, runs, write_rules
from support.machine import REPO, call, program, read_until, wait_until
from support.repos import skill

# It connects a bridge, and then runs each line that it is given, as an agent's shell tool would.
AGENT = """
import json, subprocess, sys
from support.agent import connect, send
with connect(*sys.argv[2:]) as bridge:
    call = {"name": "run_skill", "arguments": json.loads(sys.argv[1])}
    send(bridge, id=2, method="tools/call", params=call)
    for line in sys.stdin:
        said = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        print(json.dumps(said.stdout + said.stderr), flush=True)
"""
WAYS = {
    "connected": ([], ["orkas-bridge", "--agent", "tester"]),
    "wrapped": ([], ["sh", "-c", "orkas-bridge --agent tester; true"]),
    "exec": (["orkas", "exec", "--agent", "tester", "--"], ["orkas-bridge"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_commands_that_widen_rights_refuse_an_agent(machine, way, request):
    machine.install("kit", KIT)
    under, bridge = WAYS[way]
    code = f"import sys; sys.path.append({str(request.config.rootpath / 'tests')!r})\n{AGENT}"
    with machine.start(*under, sys.executable, "-c", code, machine.agent("", ONLINE)[-1], *bridge) as agent:
        [waiting] = wait_until(lambda: pending(machine))

        def shell(line):
            print(line, file=agent.stdin, flush=True)
            return agent.stdout.readline()

        in_terminal = shlex.join([sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        lines = [
            f"orkas approvals allow {waiting.id}",
            f"env -u ORKAS_BRIDGE_FILE sh -c 'setsid -w orkas approvals allow {waiting.id} --always; true'",
            f"{in_terminal} orkas approvals watch",
            "orkas grants add --agent tester --network kit",
            "orkas grants add --folder .",
            "orkas config confinement.backend none",
            "orkas config confinement.landlock 1",
            "orkas skill run --host localhost:1 fetch go.sh",
            "orkas skill run --attach . fetch go.sh",
            "orkas exec --attach . true",
        ]
        if way == "exec":  # The run's keeper adopts what its parent has left.
            lines.append(f"(env -u ORKAS_BRIDGE_FILE setsid orkas approvals allow {waiting.id} &) | cat")
        for line in lines:
            assert "this command was started by tester" in shell(line), line
        assert waiting.id in shell("orkas approvals list")
        assert (runs(machine), machine.json("grants", "list")["grants"]) == ([], [])

        machine.orkas("approvals", "allow", waiting.id)
        wait_until(lambda: runs(machine))


def test_an_agent_gets_no_prompt_by_starting_a_run_of_its_own(machine):
    machine.install("kit", KIT)
    machine.orkas("config", "confinement.agents", "false")  # Or it would have no run of its own.
    argv = ["orkas", "exec", "--", "orkas", "exec", "--", *machine.agent("run_skill", ONLINE)]
    with machine.in_terminal(*argv) as (_, terminal):
        [waiting] = wait_until(lambda: pending(machine))
        machine.orkas("doctor")  # It takes longer than a prompt would to come.
        machine.orkas("approvals", "deny", waiting.id)
        assert "Request" not in read_until(terminal, "the user denied")


@pytest.mark.anyio
async def test_a_script_cannot_grant_itself_anything(machine):
    grant = f"ORKAS_HOME={machine.env['ORKAS_HOME']} orkas grants add --folder ."
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": f"{grant}; unset ORKAS_RUN; {grant}"})
    machine.orkas("grants", "add", "--folder", REPO)
    async with machine.bridge() as agent:
        said = await call(agent, "run_skill", skill="a", script="it.sh", fails=True)
    assert ("Only the user can" in said, "Read-only file system" in said) == (True, True)
    assert len(machine.json("grants", "list")["grants"]) == 1


@pytest.mark.parametrize("variable", ["ORKAS_RUN", "ORKAS_BRIDGE_FILE"])
def test_a_runs_variables_mark_a_caller_whose_ancestors_are_out_of_sight(machine, variable):
    machine.env[variable] = "x"
    assert machine.error("grants", "add", "--folder", ".")["code"] == "not_the_user"


@pytest.mark.slow
def test_a_script_that_an_agent_runs_by_command_takes_that_agents_rules_and_grants(machine):
    machine.install("kit", KIT)
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    argv = ["--", "orkas", "skill", "run", "--network", "fetch", "go.sh"]
    machine.orkas("exec", "--agent", "tester", *argv)
    machine.orkas("config", "approvals.timeout", "0.1")
    assert "did not answer" in machine.orkas("exec", "--agent", "other", *argv, status=1).stderr
    write_rules(machine, '[[rules]]\naction = "deny"')
    assert "rule 1 denies" in machine.orkas("exec", "--agent", "tester", *argv, status=1).stderr
    write_rules(machine, '[confinement]\nbackend = "none"')
    machine.orkas("exec", "--agent", "tester", *argv, "--yes", status=1)

    entries = [(entry["agent"], entry["outcome"]) for entry in machine.json("audit")["entries"]]
    of_other = [("other", "refused"), ("other", "failed")]
    assert entries == [*[("tester", "done")] * 2, *of_other, *[("tester", "refused")] * 2]
    assert runs(machine) == ["fetch"]


def test_an_agents_denial_is_not_put_down_to_the_user(machine):
    machine.install("kit", KIT)
    with machine.start(*machine.agent("run_skill", ONLINE)) as agent:
        [waiting] = wait_until(lambda: pending(machine))
        machine.orkas("exec", "--agent", "other", "--", "orkas", "approvals", "deny", waiting.id)
        assert "since other denied it" in agent.stdout.read()


def test_an_orphaned_bridge_does_not_make_everything_an_agent(machine):
    """Its new parent is process 1 of a namespace, from which the user's command descends too."""
    script = """
        mkfifo input
        (sh -c 'until [ -e orphaned ]; do :; done; exec orkas-bridge --agent a' <> input &)
        : > orphaned
        until orkas service status | grep -q 'Runs: a'; do :; done
        orkas grants add --folder .
    """
    namespace = [
        program("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--unshare-pid",
        "--proc",
        "/proc",
        "--die-with-parent",
    ]
    assert "Granted" in machine.run(*namespace, "sh", "-c", script).stdout
