import base64
import json
import os
import re
from contextlib import suppress

import psutil
import pytest

from orkas_host.cli.mcp.command import mcp
from orkas_host.cli.secret import secret
from support.calls import waiting
from support.connectors import CALL, SERVER, allow, use, using
from support.machine import call, read_until
from support.repos import Executable, skill

pytestmark = pytest.mark.anyio

SHOW = """#!/bin/sh
printf "%s" "$API_KEY" >seen
echo "out $API_KEY"
echo "err $API_KEY" >&2
exit "${1:-0}"
"""
LONG = 'yes "$API_KEY" | head -n 20000'


def kit(name):
    return {
        f"{name}/SKILL.md": skill(name),
        f"{name}/show.sh": SHOW,
        f"{name}/long.sh": LONG,
        f"bin/{name}": Executable(SHOW),
    }


def seen(machine):
    return (machine.workspace / "seen").read_text()


@pytest.fixture
def kits(machine):
    for name in ("mine", "theirs"):
        machine.install(name, kit(name), "--yes")
    machine.orkas("secret", "set", "API_KEY", "--for", "mine", "--plain", stdin="\ufeffkey-of-mine\r\n")


@pytest.mark.slow
async def test_a_secret_reaches_its_packages_processes_alone_and_is_masked(machine, kits):
    async with machine.bridge() as agent:
        for name, expected in [("mine", "key-of-mine"), ("theirs", "")]:
            ways = [
                lambda name=name: machine.orkas("skill", "run", name, "show.sh"),
                lambda name=name: machine.run(machine.folders.bin / name, 7, status=7),
            ]
            for way in ways:
                result, shown = way(), expected and "[secret]"
                assert (seen(machine), result.stdout, result.stderr) == (
                    expected,
                    f"out {shown}\n",
                    f"err {shown}\n",
                )
            for tool, arguments in [
                ("run_skill", {"skill": name, "script": "show.sh"}),
                ("run_command", {"command": name}),
            ]:
                assert "key-of" not in await call(agent, tool, **arguments)
                assert seen(machine) == expected


def test_a_shim_gives_a_started_agent_the_secrets_effect_but_not_its_value(machine, kits):
    result = machine.orkas("exec", "--", "mine")
    assert (seen(machine), "key-of-mine" in result.stdout + result.stderr) == ("key-of-mine", False)


def test_in_the_users_terminal_a_command_keeps_its_streams(machine, kits):
    with machine.in_terminal("sh", "-c", 'exec "$0" >&0 2>&0', machine.folders.bin / "mine") as (_, terminal):
        assert "out key-of-mine" in read_until(terminal, "out", "\n")


GUESS = """#!/bin/sh
printf "first\\nt=%s" "$1"
until [ -e go ]; do sleep 0.01; done
"""


@pytest.fixture
def guesser(machine, kits):
    machine.install("guesser", {"guesser/SKILL.md": skill("guesser"), "guesser/guess.sh": GUESS}, "--yes")
    machine.orkas("secret", "set", "OWN", "--for", "guesser", "--plain", stdin="own-secret")
    return "orkas", "skill", "run", "guesser", "guess.sh"


@pytest.mark.parametrize("guess", ["key-of-m", "key-of-x"])
def test_what_a_pipe_gets_confirms_no_guess_at_another_packages_secret(machine, guesser, guess):
    with machine.start(*guesser, guess) as process:
        assert os.read(process.stdout.fileno(), 100) == b"first\n"
        (machine.workspace / "go").touch()
        assert process.stdout.read() == f"t={guess}"


@pytest.mark.parametrize(
    ("guess", "shown"), [("key-of-m", "t=key-of-m"), ("key-of-x", "t=key-of-x"), ("own-s", "t=")]
)
def test_a_terminal_gets_a_prompt_at_once_except_the_start_of_the_scripts_own_secret(
    machine, guesser, guess, shown
):
    with machine.in_terminal("sh", "-c", 'exec "$@" >&0 2>&0', "sh", *guesser, guess) as (process, terminal):
        assert read_until(terminal, "first", "t=").endswith(shown)
        (machine.workspace / "go").touch()
        assert process.wait() == 0


def test_a_secret_ends_with_its_removal_or_its_packages(machine, kits):
    assert machine.json("secret", "list")["secrets"] == [{"name": "API_KEY", "for": "mine", "hosts": None}]
    machine.orkas("secret", "remove", "API_KEY")
    assert machine.shim("mine") == "out"
    machine.orkas("secret", "set", "API_KEY", "--for", "mine", stdin="another-key")
    machine.orkas("pkg", "remove", "mine", "--yes")
    assert machine.json("secret", "list")["secrets"] == []


@pytest.mark.parametrize(
    ("words", "value", "status"),
    [
        (["PATH", "--for", "mine"], "hunter22", 1),
        (["KEY=hunter22", "--for", "mine"], "x", 1),
        (["KEY", "hunter22", "--for", "mine"], "x", 2),
        (["KEY", "--for", "nothing"], "hunter22", 1),
        (["KEY", "--for", "mine"], "\n", 1),
        (["KEY", "--for", "mine"], "hunter22" * 20_000, 1),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_secret_is_refused_without_quoting_it(machine, kits, words, value, status):
    assert "hunter22" not in machine.orkas("secret", "set", *words, stdin=value, status=status).stderr
    assert len(machine.json("secret", "list")["secrets"]) == 1


@pytest.mark.slow
async def test_no_file_output_or_command_line_of_ours_holds_a_marker(machine, guarded, browser):
    outputs, used = [], set()

    def orkas(*words, stdin="", status=0):
        used.add(words[:2])
        for form in ([], ["--json"]):
            result = machine.orkas(*words[:2], *form, *words[2:], stdin=stdin, status=status)
            outputs.append(result.stdout + result.stderr)
            if words[1] in ("remove", "logout", "allow"):
                break

    machine.env["FROM_SHELL_TOKEN"] = "MARKER-of-the-shell"
    machine.install("mine", kit("mine"), "--yes")
    orkas("secret", "set", "API_KEY", "--for", "mine", "--plain", stdin="MARKER-of-a-package")
    variables = ['--env=A_TOKEN=MARKER "in/a" variable', "--env=FROM_SHELL_TOKEN", "--env=STORED"]
    variables += ["--plain=A_TOKEN", "--plain=FROM_SHELL_TOKEN"]
    orkas(
        "mcp",
        "add",
        "quirky",
        *variables,
        "--",
        *SERVER,
        "--api-key",
        "MARKER-in-args",
        "db://me:MARKER%2Fpw@db/x",
    )
    orkas("secret", "set", "STORED", "--for", "quirky", "--plain", stdin="MARKER-stored")
    orkas(
        "mcp",
        "add",
        "remote",
        "--url",
        f"{guarded.url}?key=MARKER-in-a-url",
        "--header",
        "X-Key: MARKER-header",
    )
    orkas("mcp", "add", "gone", "--", "no-such-program", "--token=MARKER-of-a-failure")
    entries = {"imported": {"url": "https://a.invalid", "headers": {"Authorization": "Bearer MARKER-import"}}}
    (theirs := machine.root / "mcp.json").write_text(
        json.dumps(entries | {"bad": {"env": {"KEY": "MARKER-bad"}}})
    )
    orkas("mcp", "import", theirs, "--yes")
    theirs.unlink()
    orkas("mcp", "disable", "imported")
    orkas("mcp", "login", "remote")
    allow(machine, "remote")
    async with machine.bridge() as agent:

        async def hear(*progress):
            outputs.append(str(progress))

        arguments = use("leak")
        async with waiting(machine, agent, arguments, CALL) as waits:
            orkas("approvals", "list")
            orkas("approvals", "allow", waits.id, "--always", "--connector")
        leaked = await agent.call_tool(CALL, arguments, progress_callback=hear)
        outputs += [leaked.model_dump_json(), base64.b64decode(leaked.content[1].resource.blob).decode()]
        assert leaked.content[0].text.count("[secret]") == 5
        guarded.access = "expired"
        outputs += [await using(agent, "who", "remote"), await call(agent, "search_connector_tools")]
        outputs.append(await call(agent, "run_skill", skill="mine", script="long.sh"))
        service = psutil.Process(machine.json("service", "status")["pid"])
        for process in (service, *service.children(recursive=True)):
            with suppress(psutil.Error):
                if SERVER[-1] not in process.cmdline():  # The server's own arguments are the user's choice.
                    outputs.append(str(process.cmdline()))
                    with suppress(psutil.AccessDenied):
                        outputs.append(str(process.environ()))
        outputs.append(await using(agent, "crash", fails=True))
    for name in ("quirky", "remote", "gone", "imported"):
        orkas("mcp", "show", name)
        orkas("mcp", "logs", name)
    orkas("mcp", "tools", "quirky")
    orkas("mcp", "tools", "gone", status=1)
    orkas("mcp", "call", "quirky", "leak")
    for words in (
        "mcp list",
        "mcp catalog",
        "secret list",
        "secret unlock",
        "secret rotate-key",
        "grants list",
        "audit --limit=99",
    ):
        orkas(*words.split())
    outputs += [machine.orkas("doctor").stdout, machine.orkas("skill", "run", "mine", "long.sh").stdout]
    files = [
        file
        for root in (machine.home, machine.folders.data.parent)
        for file in root.rglob("*")
        if file.is_file()
    ]
    outputs += [f"{file}: {file.read_text(errors='replace')}" for file in files]
    for words in (
        "mcp enable imported",
        "mcp export imported --to claude",
        "mcp edit quirky --env MODE=fast",
        "mcp logout remote",
        "secret remove API_KEY",
        "mcp remove quirky",
        "secret reset --yes",
    ):
        orkas(*words.split())

    assert {(group.name, name) for group in (mcp, secret) for name in group.list_commands(None)} <= used
    markers = re.compile("|".join(["MARKER", *guarded.issued]))
    assert [
        text[max(found.start() - 200, 0) : found.end()] for text in outputs if (found := markers.search(text))
    ] == []
