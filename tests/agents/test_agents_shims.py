"""A shim or `pkg exec` is confined and audited if an agent's shell starts it, and not if the user does."""

import shlex
import shutil

import pytest

from support.machine import wait_until
from support.repos import Executable, skill, write_files

PEEK = '#!/bin/sh\ncat ../top; cat ~/diary; echo "<$SHOP_KEY>"; exit 7'
CONNECTED = """mkfifo in; orkas-bridge --agent tester < in & exec 3> in
until ls "$ORKAS_HOME"/state/runs/*.json; do sleep 0.01; done"""


@pytest.fixture(autouse=True)
def kit(machine):
    machine.install("kit", {"bin/peek": Executable(PEEK), "a/SKILL.md": skill("a")}, "--yes")
    write_files(machine.home, {"diary": "PRIVATE"})
    write_files(machine.workspace, {"top": "TOP", "sub/file": ""})


def as_agent(machine, way, *words, status):
    line = f"cd sub; {shlex.join(map(str, words))}"
    if way == "exec":
        return machine.orkas("exec", "--agent", "tester", "--", "sh", "-c", line, status=status)
    return machine.run("sh", "-c", f"{{ {CONNECTED}; }} > /dev/null 2>&1; {line}; exit $?", status=status)


@pytest.mark.parametrize("has_secrets", [False, True])
@pytest.mark.parametrize("way", ["exec", "connected"])
def test_an_agents_shim_is_confined_and_audited(machine, way, has_secrets):
    if has_secrets:
        machine.orkas("secret", "set", "SHOP_KEY", "--for", "kit", "--plain", stdin="k3y-of-the-shop")
    result = as_agent(machine, way, machine.folders.bin / "peek", status=7)
    assert result.stdout == f"TOP<{'[secret]' * has_secrets}>\n"
    [entry] = machine.json("audit", "--agent", "tester")["entries"]
    assert (entry["tool"], entry["targets"]) == ("run_command", {"command": "kit:peek"})


def test_an_agent_gains_no_folder_by_starting_a_shim_in_it(machine):
    line = f"cd ~; {shlex.quote(str(machine.folders.bin / 'peek'))}"
    assert "outside the workspace" in as_agent(machine, "connected", "sh", "-c", line, status=1).stderr


def test_a_package_from_before_the_hooks_is_confined_too(machine):
    shutil.rmtree(machine.folders.secret_hooks)
    assert "PRIVATE" not in as_agent(machine, "connected", machine.folders.bin / "peek", status=7).stdout


@pytest.mark.parametrize("way", ["exec", "connected"])
def test_an_agents_pkg_exec_is_confined_and_gets_no_secret(machine, index, way):
    machine.orkas("pkg", "deps", "kit", "--add", "leftpad", "--yes")
    machine.orkas("secret", "set", "SHOP_KEY", "--for", "kit", "--plain", stdin="k3y-of-the-shop")
    line = "python -c 'import leftpad' && echo \"<$SHOP_KEY>\" && cat ~/diary"
    assert (
        as_agent(machine, way, "orkas", "pkg", "exec", "kit", "--", "sh", "-c", line, status=1).stdout
        == "<>\n"
    )


def test_the_users_own_shim_stays_unconfined_while_an_agent_is_connected(machine):
    with machine.start("sh", "-c", "cat | orkas-bridge --agent tester"):
        wait_until(lambda: [*machine.folders.runs.glob("*.json")])
        assert "PRIVATE" in machine.shim("peek", status=7)
    assert machine.json("audit")["entries"] == []
