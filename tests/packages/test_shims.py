import signal

import pytest

from support.calls import REACH, asks, write_rules
from support.indexes import python_project, shell_project
from support.machine import call
from support.repos import Executable, skill, write_files

ECHO = """
import os, sys, time
def main():
    print(os.getpid(), sys.argv[1:], sys.stdin.readline(), end="", flush=True)
    print("to stderr", file=sys.stderr)
    time.sleep(300) if sys.argv[1] == "wait" else sys.exit(7)
"""


@pytest.mark.parametrize("kind", ["entry point", "executable"])
def test_a_shim_is_the_command_itself_from_any_path(machine, index, kind):
    machine.env["ORKAS_HOME"] = str(machine.root / """it's "my" $HOME `x` é""")
    files = {"bin/greet": Executable(f"#!/usr/bin/env python3{ECHO}main()")}
    machine.install(
        "kit", python_project() | {"src/greeter.py": ECHO} if kind == "entry point" else files, "--yes"
    )
    shim, arguments = machine.folders.bin / "greet", ["a b", "", "'\"$(x)", "*", "--", "\n"]

    result = machine.run(shim, *arguments, stdin="typed\n", status=7)
    assert (result.stdout.partition(" ")[2], result.stderr) == (f"{arguments} typed\n", "to stderr\n")

    with machine.start(shim, "wait") as process:
        print(file=process.stdin, flush=True)
        assert int(process.stdout.readline().split()[0]) == process.pid
        process.terminate()
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize(("name", "holder"), [("git", "/git"), ("cd", "shell"), ("orkas", "orkas-host's")])
def test_a_system_command_is_not_shadowed(machine, name, holder):
    said = machine.orkas("pkg", "install", machine.source("kit", shell_project(command=name))).stdout

    assert machine.shims() == []
    [line] = [line for line in said.splitlines() if line.startswith(f"No shim for {name}")]
    assert holder in line
    machine.run(*line.partition("run: ")[2].split())
    assert machine.shim(f"kit-{name}") == "one"


def test_only_force_takes_a_system_commands_name(machine):
    machine.install("kit", shell_project())
    assert machine.error("pkg", "alias", "kit", "greet", "git")["code"] == "name_taken"
    assert machine.error("pkg", "alias", "kit", "greet", "../up")["code"] == "bad_name"
    assert machine.error("pkg", "alias", "kit", "absent", "x")["code"] == "unknown_command"
    machine.orkas("pkg", "alias", "kit", "greet", "git", "--force")
    assert [link.name for link in machine.folders.bin.iterdir()] == ["git"]
    assert any("shim git has the name of" in note for note in machine.json("pkg", "doctor")["notes"])


def test_another_packages_shim_is_not_taken_even_while_that_is_disabled(machine):
    machine.install("first", shell_project("first"))
    machine.orkas("pkg", "disable", "first")
    assert machine.shims() == []

    [clash] = machine.install("second", shell_project("second", "GREET"))["clashes"]
    assert "the package first" in clash["reason"]
    assert machine.error("pkg", "alias", "second", "GREET", "greet", "--force")["code"] == "name_taken"
    machine.install("third", shell_project("third"), "--alias", "greet=hail")
    machine.orkas("pkg", "enable", "first")
    assert [machine.shim(name) for name in machine.shims()] == ["first", "third"]


def test_the_users_own_file_in_the_shim_folder_is_left_alone(machine):
    write_files(machine.folders.bin, {"greet": "mine"})
    assert "already there" in machine.install("kit", shell_project())["clashes"][0]["reason"]
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert (machine.folders.bin / "greet").read_text() == "mine"


def test_the_advice_on_the_path_works_and_is_given_only_while_needed(machine):
    machine.env["ORKAS_HOME"] = str(machine.root / "it's mine")
    said = machine.orkas("pkg", "install", machine.source("kit", shell_project())).stdout
    assert machine.run("sh", "-c", f"{said.splitlines()[-1]}; greet you").stdout == "one you\n"

    machine.env["PATH"] += f":{machine.folders.bin}"
    assert "PATH" not in machine.orkas("pkg", "info", "kit").stdout
    assert machine.json("pkg", "doctor")["notes"] == []


def test_an_agent_has_the_shims_on_its_path(machine):
    machine.install("kit", shell_project())
    assert machine.orkas("exec", "--", "sh", "-c", "greet agent").stdout == "one agent\n"


def test_a_skills_script_has_its_own_packages_commands(machine):
    machine.install("kit", shell_project() | {"a/SKILL.md": skill("a"), "a/go.sh": "greet script"})
    assert machine.orkas("skill", "run", "a", "go.sh").stdout == "one script\n"


@pytest.mark.anyio
async def test_run_command(machine, index):
    machine.install("kit", python_project(), "--yes")
    machine.install("twin", shell_project("twin") | {"bin/copy": Executable("#!/bin/sh\ncat; exit 4")})
    machine.install("later", python_project(commands=["later"]), "--no-deps")

    async with machine.embedded() as agent:
        assert "greet, copy, twin:greet" in agent.instructions
        assert "one 1.0 a b" in await call(agent, "run_command", command="greet", args=["a b"])
        assert "twin" in await call(agent, "run_command", command="twin:greet")
        assert (
            await call(agent, "run_command", command="copy", stdin="in", fails=True)
            == "Exit status 4.\nstdout:\nin"
        )
        assert "orkas pkg deps later" in await call(agent, "run_command", command="later", fails=True)
        assert "Installed commands: " in await call(agent, "run_command", command="sh", fails=True)
        machine.orkas("pkg", "disable", "kit")
        assert "orkas pkg enable kit" in await call(agent, "run_command", command="greet", fails=True)


@pytest.mark.anyio
async def test_run_command_passes_the_same_gates_as_a_script(machine):
    machine.install("kit", {"bin/greet": Executable(f"#!/bin/sh\n{REACH}\n")})
    async with machine.bridge() as agent:
        request = await asks(machine, agent, {"command": "greet", "network": True}, "run_command")
        assert (request.kind, request.targets) == ("host", {"command": "kit:greet"})
        machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
        await call(agent, "run_command", command="greet", network=True)

        write_rules(machine, '[[rules]]\naction = "deny"\narguments = { command = "greet" }')
        assert "denies" in await call(agent, "run_command", command="kit:greet", fails=True)
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert machine.json("grants", "list")["grants"] == []
