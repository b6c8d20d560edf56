import json
import shlex
import sys

import pytest

from support.calls import KIT, OFFLINE, runs
from support.connectors import add
from support.indexes import shell_project
from support.machine import wait_until
from support.repos import Executable, write_files


def inside(machine, script, **options):
    return machine.orkas("exec", "--agent", "tester", "--", "sh", "-c", script, **options)


def fake(machine, name, script):
    folder = write_files(machine.root / "fakes", {name: Executable(f"#!/bin/sh\n{script}")})
    machine.env["PATH"] = f"{folder}:{machine.env['PATH']}"


def test_any_command_finds_a_standard_config_and_nothing_is_left(machine):
    machine.install("kit", KIT)
    start = """
import json, os
entry = json.load(open(os.environ["ORKAS_MCP_CONFIG"]))["mcpServers"]["orkas"]
os.execve(entry["command"], [entry["command"], *entry["args"]], entry["env"])
"""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    result = machine.orkas("exec", "--", sys.executable, "-c", start, stdin=f"{request}\n")
    assert ("fetch" in result.stdout, result.stderr) == (True, "")
    assert list(machine.folders.staging.iterdir()) == []


@pytest.mark.parametrize("user", ["own", "ordinary"])
def test_the_hosts_state_is_hidden_and_all_else_is_as_it_was(machine, user):
    add(machine)
    machine.install("kit", shell_project(), "--yes")
    (dotfile := machine.home / "settings.toml").write_text("")
    machine.folders.settings.symlink_to(dotfile)
    if user == "ordinary":
        machine.become_ordinary_user()
    folders = machine.folders
    refused = [
        *(
            f"cat {path}"
            for path in (folders.vault, folders.grants, f"{folders.keys}/*", folders.service / "address.json")
        ),
        *(
            f"echo >{path}"
            for path in (
                folders.settings,
                dotfile,
                folders.grants,
                folders.bin / "new",
                folders.packages / "new",
            )
        ),
        f"umount -l {folders.data}",
        f"cat /proc/$PPID/root{folders.vault}",
        f"ls {folders.locks}",
    ]
    allowed = [
        "greet you",
        f"touch ~/new && ln ~/new . && mkdir {folders.custom_skills}/new",
        "kill -0 $PPID",
        "unshare -U true",
    ]
    script = "\n".join(
        f"({each}) >/dev/null 2>&1 && echo {shlex.quote(each)}" for each in (*refused, *allowed)
    )
    result = inside(machine, script)
    assert (result.stdout.splitlines(), result.stderr) == (allowed, "")


def test_an_agents_commands_are_run_outside_as_its_own(machine):
    machine.install("kit", KIT)
    assert "fetch" in inside(machine, "env -i PATH=$PATH ORKAS_HOME=$ORKAS_HOME orkas-pkg info kit").stdout
    inside(machine, "mkdir deep && cd deep && orkas skill run fetch go.sh add 6 / 2")
    assert (machine.workspace / "deep/ran").exists()
    assert machine.json("audit")["entries"][0]["agent"] == "tester"
    assert "No such option" in inside(machine, "orkas skill list --bad", status=2).stderr
    assert "started by tester" in inside(machine, "orkas connect codex", status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "orkas exec --agent other -- cat $VAULT",
        "orkas -- exec -- cat $VAULT",
        "orkas pkg -- exec kit cat $VAULT",
        "orkas pkg lock $VAULT",
        "ln -s $VAULT link; orkas pkg lock link",
        "orkas pkg install $ORKAS_HOME",
        "orkas pkg install file://$ORKAS_HOME/config",
    ],
)
def test_no_command_brings_the_state_within_reach(machine, command):
    add(machine)
    machine.env["VAULT"], before = str(machine.folders.vault), machine.folders.vault.read_bytes()
    assert inside(machine, command, status=1).stdout == ""
    assert (machine.folders.vault.read_bytes(), machine.json("pkg", "list")["packages"]) == (before, [])


def test_a_command_ends_with_the_agent_that_gave_it(machine):
    machine.add_custom({"a/SKILL.md": KIT["fetch/SKILL.md"], "a/wait.sh": "touch started; sleep 300"})
    script = "orkas skill run fetch wait.sh & read go; kill $!; read go"
    with machine.start("orkas", "exec", "--", "sh", "-c", script) as process:
        wait_until(machine.family)
        print(file=process.stdin, flush=True)
        wait_until(lambda: not machine.family())


def test_an_agent_that_drops_its_variables_still_joins_the_run(machine):
    machine.install("kit", KIT)
    call = shlex.join(map(str, machine.agent("run_skill", OFFLINE)))
    machine.orkas("exec", "--agent", "outer", "--", "sh", "-c", f"unset ORKAS_BRIDGE_FILE; {call}")
    assert (runs(machine), machine.json("audit")["entries"][0]["agent"]) == (["fetch"], "outer")


def test_where_nothing_can_be_hidden_the_user_is_told(machine):
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    output = machine.run("unshare", "-Ur", "sh", "-c", forbid, "sh", "orkas", "exec", "true").stderr
    assert "are not hidden from true" in output


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_an_agent_gets_no_token_and_one_that_ignores_the_bridge_is_reported(machine, name):
    fake(machine, name, 'cat "$ORKAS_BRIDGE_FILE"; echo; echo "$@"; env; cat "${ORKAS_MCP_CONFIG%/*}"/*.json')
    result = machine.orkas("exec", "--", name, "a prompt")
    ticket, arguments, rest = result.stdout.split("\n", 2)
    assert json.loads(ticket)["token"] not in arguments + rest
    assert (arguments.endswith("a prompt"), f"{name} never loaded the bridge" in result.stderr) == (
        True,
        True,
    )
    assert machine.orkas("exec", "--", name, "--version").stderr == ""


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("claude", '"timeout": 7980000'),
        ("codex", "tool_timeout_sec = 7980"),
        ("gemini", '"timeout": 7980000'),
        ("opencode", '"timeout": 7980000'),
    ],
)
def test_an_agent_waits_as_long_as_the_user_may_take(machine, name, says):
    machine.orkas("config", "approvals.timeout", "7200")
    fake(
        machine, name, 'echo "$@" "$OPENCODE_CONFIG_CONTENT"; grep -rh timeout "${ORKAS_MCP_CONFIG%/*}"; true'
    )
    assert says in machine.orkas("exec", "--", name).stdout


def test_what_gemini_saves_for_the_user_is_kept_without_the_bridge(machine):
    settings = write_files(
        machine.home / ".gemini", {"settings.json": '{\n  "theme": "dark" // mine\n}', "GEMINI.md": "notes"}
    )
    fake(
        machine,
        "gemini",
        'cd "$GEMINI_CLI_HOME/.gemini"; cat GEMINI.md; '
        "echo login >oauth_creds.json; sed -i s/dark/light/ settings.json",
    )
    assert machine.orkas("exec", "gemini").stdout == "notes"
    assert (settings / "oauth_creds.json").read_text() == "login\n"
    assert (settings / "settings.json").read_text() == '{\n  "theme": "light" // mine\n}'


def test_what_gemini_saves_replaces_nothing_that_has_changed_meanwhile(machine):
    real = write_files(machine.home / ".gemini", {"settings.json": "{}", "oauth_creds.json": "login"})
    steps = [
        'cd "$GEMINI_CLI_HOME/.gemini"; rm oauth_creds.json; mkfifo pipe',
        "mkdir ../.agents; touch ../.agents/new",
        "echo ours >GEMINI.md; echo theirs >~/.gemini/GEMINI.md",
        """echo '{"a": 1}' >settings.json; echo '{"b": 1}' >~/.gemini/settings.json""",
    ]
    fake(machine, "gemini", "\n".join(steps))
    assert machine.orkas("exec", "gemini").stderr.count("was left as it is") == 2
    kept = [file.read_text().strip() for file in sorted(real.iterdir()) if file.is_file()]
    assert (kept, (machine.home / ".agents/new").exists()) == (
        ["theirs", "ours", '{"b": 1}', '{"a": 1}'],
        True,
    )


def test_a_dispatch_passes_over_lines_that_it_does_not_know(machine):
    lines = [
        "Welcome",
        "[]",
        '{"type": "thread.started"}',
        '{"type": "item.completed", "item": {"type": "agent_message", "text": null}}',
        '{"type": "thread.started", "thread_id": "t"}',
    ]
    fake(machine, "codex", f"cat >task; printf '%s\\n' {shlex.join(lines)}; echo out of luck >&2")
    output = machine.orkas("dispatch", "codex", "-", "--json", stdin="--the task", status=1).stdout
    finished = {"type": "finished", "status": "failed", "text": "out of luck"}
    assert [*map(json.loads, output.splitlines())] == [{"type": "started", "session": "t"}, finished]
    assert (machine.workspace / "task").read_text() == "--the task"
