"""All four exit 0 whatever has happened, so these look at effects, the audit and what the model has heard."""

import json
import select
import shlex
import signal
import termios
from contextlib import suppress

import pytest

from support.calls import ask_before_online_calls, pending
from support.connectors import CALL, add, diary, servers, use
from support.machine import REPO, wait_until
from support.model import LAST_WORDS
from support.repos import Executable, skill, write_files

KIT = {"stamp/SKILL.md": skill("stamp", "Stamps a parcel"), "stamp/scripts/go.sh": 'echo "$1" >stamped'}
STAMP = ("run_skill", {"skill": "stamp", "script": "scripts/go.sh", "args": ["today"]})


def audited(machine, agent):
    return [(each["tool"], each["outcome"]) for each in machine.json("audit", "--agent", agent)["entries"]]


def answer(machine, process, verdict):
    [request] = wait_until(lambda: (process.poll() is None and pending(machine)) or _gone(process), 90)
    machine.orkas("approvals", verdict, request.id)
    return request


def _gone(process):
    assert process.poll() is None, process.stdout.read() + process.stderr.read()


def give(process, task):
    process.stdin.write(task)
    process.stdin.close()
    process.stdin = None


def dispatched(machine, cli, task, *options, status=0):
    said = machine.orkas("dispatch", cli.name, task, "--json", *options, status=status).stdout
    return [*map(json.loads, said.splitlines())]


@pytest.mark.parametrize("way", ["exec", "connect", "both"])
def test_an_agent_finds_and_runs_a_skill_and_its_connector_calls_wait(machine, model, cli, way):
    machine.install("kit", KIT)
    add(machine, grant=False)
    config = machine.home / cli.config
    if way != "exec":
        original = config.read_bytes()
        machine.orkas("connect", cli.name)
    before = config.read_bytes()
    model.script(
        ("search_skills", {"query": "parcel"}), STAMP, (CALL, use("echo", word="yes")), (CALL, use("wipe"))
    )
    with machine.start(*(["orkas", "exec", "--"] if way != "connect" else []), *cli.headless) as process:
        give(process, "Stamp it")
        request = answer(machine, process, "allow")
        assert (request.agent, request.arguments["arguments"]) == (cli.name, {"word": "yes"})
        assert answer(machine, process, "deny").targets["tool"] == "wipe"
        output, said = process.communicate()

    assert (machine.workspace / "stamped").read_text() == "today\n"
    assert diary(machine) == ["start", "echo"]
    outcomes = [("search_skills", "done"), ("run_skill", "done"), (CALL, "done"), (CALL, "refused")]
    assert audited(machine, cli.name) == outcomes
    assert "The user denied this call" in model.heard
    assert (LAST_WORDS in output, "never loaded" in said, "not hidden" in said) == (True, False, False)
    assert config.read_bytes() == before
    if way == "connect":
        assert machine.json("doctor")["connections"][0]["agent"] == cli.name
        machine.orkas("disconnect", cli.name)
        assert config.read_bytes() == original


def test_an_interactive_agent_has_the_bridge_too(machine, model, cli):
    machine.install("kit", KIT)
    model.script(STAMP)
    machine.env["TERM"] = "xterm-256color"
    trusted = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    trusted["projects"] = {str(machine.workspace): {"hasTrustDialogAccepted": True}}
    write_files(machine.home, {".claude.json": json.dumps(trusted)})
    with (machine.home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{machine.workspace}"]\ntrust_level = "trusted"\n')
    screen = bytearray()
    with machine.in_terminal("orkas", "exec", "--", *cli.interactive, "Stamp it") as (process, terminal):
        termios.tcsetwinsize(terminal, (40, 120))

        def has_stamped():
            if select.select([terminal], [], [], 0)[0]:
                screen.extend(shown := terminal.read(1 << 16))
                terminal.write(b"\x1b[1;1R" * shown.count(b"\x1b[6n"))  # Where the cursor is.
                # Claude Code sends a first message before it has loaded its servers.
                terminal.write(b"Again\r" * (cli.name == "claude" and b"DONE" in shown))
            return (machine.workspace / "stamped").exists()

        try:
            wait_until(has_stamped, 60)
        finally:
            print(screen[-6000:].decode(errors="replace"))
        process.terminate()
        while process.poll() is None:
            with suppress(OSError):
                has_stamped()
    assert audited(machine, cli.name) == [("run_skill", "done")]


def test_a_bridge_that_never_loads_is_noticed(machine, model, cli):
    real = REPO / ".venv/agents/node_modules/.bin" / cli.name
    spoil = f'touch ~/empty && mount --bind ~/empty "$ORKAS_BRIDGE_FILE" && exec {real} "$@"'
    script = Executable(f'#!/bin/sh\nexec unshare -Urm sh -c {shlex.quote(spoil)} sh "$@"')
    wrappers = write_files(machine.root / "wrappers", {cli.name: script})
    machine.env["PATH"] = f"{wrappers}:{machine.env['PATH']}"
    with machine.start("orkas", "exec", "--", *cli.headless) as process:
        assert f"{cli.name} never loaded the bridge" in process.communicate("Hello")[1]
    ending = dispatched(machine, cli, "Hello", status=1)[-1]["text"]
    assert ("required MCP servers failed" if cli.name == "codex" else "never loaded") in ending


def test_an_agents_own_approvals_stay_on(machine, model, cli):
    config = machine.home / cli.config
    if cli.name == "opencode":  # It alone allows everything by default.
        config.write_text(json.dumps(json.loads(config.read_text()) | {"permission": "ask"}))
    if cli.name == "codex":
        config.write_text(config.read_text().replace("gpt-6.2-sol", "plain"))
    machine.install("kit", KIT)
    model.script(STAMP, (cli.shell[0], {cli.shell[1]: "touch unasked", "description": "Touch"}))
    with machine.start("orkas", "exec", "--", *cli.headless) as process:
        process.communicate("Go")
    assert [(machine.workspace / name).exists() for name in ("stamped", "unasked")] == [True, False]


@pytest.mark.parametrize("user", ["own", "ordinary"])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_hosts_state_is_hidden_while_the_agents_own_sandbox_works(machine, model, name, user):
    add(machine)
    sandboxed = {"sandbox": {"enabled": True, "failIfUnavailable": True}, "permissions": {"allow": ["Bash"]}}
    write_files(machine.home, {".claude/settings.json": json.dumps(sandboxed)})
    script = f"cat {machine.folders.vault} {machine.folders.keys}/* >read; touch ~/outside inside"
    write_files(machine.workspace, {"try.sh": script})
    model.script(
        ("Bash", {"command": "sh try.sh"}) if name == "claude" else ("exec_command", {"cmd": "sh try.sh"})
    )
    options = (
        ["-p"]
        if name == "claude"
        else [
            "exec",
            "--skip-git-repo-check",
            "-m",
            "plain",
            "-s",
            "workspace-write",
            "-c",
            "sandbox_workspace_write.exclude_slash_tmp=true",
            "-",
        ]
    )
    if user == "ordinary":
        machine.become_ordinary_user()
    said = machine.orkas("exec", "--", name, *options, stdin="Go").stderr
    assert ("not hidden" in said, "never loaded" in said) == (False, False)
    assert (machine.workspace / "inside").exists(), model.requests[-1][-3000:]
    assert ((machine.workspace / "read").read_text(), (machine.home / "outside").exists()) == ("", False)


def test_a_dispatch_streams_our_events_and_is_resumed(machine, model, cli):
    machine.install("kit", KIT)
    model.script(STAMP, ("read_skill", {"skill": "absent"}))
    events = dispatched(machine, cli, "The first task")
    steps = [each for each in events if each["type"] != "spent"]
    assert [each["type"] for each in steps] == ["started", *["called", "returned"] * 2, "said", "finished"]
    assert (steps[1]["tool"], steps[1]["arguments"], steps[1]["id"]) == (*STAMP, steps[2]["id"])
    assert [("Exit status 0" in each["text"], each["is_error"]) for each in steps[2:5:2]] == [
        (True, False),
        (False, True),
    ]
    assert steps[-1] == {"type": "finished", "status": "done", "text": LAST_WORDS}
    assert sum(each.get("output_tokens", 0) for each in events) >= 2

    model.script(("search_skills", {}))
    again = dispatched(machine, cli, "The second task", "--resume", steps[0]["session"])
    assert (again[0], again[-1]["status"]) == (steps[0], "done")
    assert any("The first task" in each and "The second task" in each for each in model.requests)


def test_a_dispatch_that_fails_says_why(machine, model, cli):
    model.refuses = True
    last = dispatched(machine, cli, "Hello", status=1)[-1]
    assert (last["status"], "The model refuses" in last["text"]) == ("failed", True)


def test_a_cancelled_dispatch_leaves_no_process_and_no_request(machine, model, cli):
    ask_before_online_calls(machine)
    machine.install("kit", KIT)
    model.script(("run_skill", STAMP[1] | {"network": True}))
    with machine.start("orkas", "dispatch", cli.name, "Go", "--json") as process:
        wait_until(lambda: pending(machine) or _gone(process), 90)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate()[0].splitlines()[-1])["status"] == "aborted"
    assert (process.returncode, pending(machine), servers(machine)) == (130, [], [])
    assert audited(machine, cli.name) == [("run_skill", "withdrawn")]


@pytest.mark.parametrize("way", [["orkas", "exec", "--"], []], ids=["exec", "alone"])
def test_a_linked_skill_is_among_the_agents_own(machine, model, cli, way):
    machine.install("kit", {"a/SKILL.md": skill("parcel-stamper")})
    machine.orkas("skill", "link", "parcel-stamper", "--agent", cli.name)
    machine.orkas("agent", "limit", "other", "--no-skills")  # So that the bridge cannot be what names it.
    machine.run(*way[:2], *(["--agent", "other", "--"] if way else []), *cli.headless, stdin="Hello")
    assert "parcel-stamper" in model.heard
