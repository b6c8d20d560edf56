"""What a local MCP server can reach."""

import json
import socket

import pytest

from support.connectors import SERVER, add
from support.repos import write_files

TRY = """
import json, os, socket
def can(action):
    try:
        action()
    except OSError:
        return False
    return True
print(json.dumps({{name: can(lambda: eval(code)) for name, code in {attempts!r}.items()}}))
"""


def possible(machine, **attempts):
    arguments = json.dumps({"code": TRY.format(attempts=attempts)})
    done = json.loads(machine.orkas("mcp", "call", "quirky", "python", arguments).stdout)
    return {name for name, could in done.items() if could}


def reading(path):
    return f"open({str(path)!r}).read(1) or open('/nothing/there')"


def writing(path):
    return f"open({str(path)!r}, 'a').write('x')"


def test_a_server_has_the_users_files_and_network_but_no_credentials_and_nothing_of_the_hosts(confined):
    machine, home = confined, confined.home
    write_files(
        home, dict.fromkeys([".ssh/id", ".aws/credentials", ".kube/config", ".docker/a", "docs/a"], "x")
    )
    add(
        machine,
        "quirky",
        "--kube",
        f"{home}/.kube/config",
        machine.folders.vault,
        options=["--allow", "~/.aws"],
    )
    [key] = machine.folders.keys.glob("*.key")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        allowed = {
            "documents": writing(home / "docs/a"),
            "workspace": writing(machine.workspace / "new"),
            "temp": "__import__('tempfile').TemporaryFile()",
            "network": f"socket.create_connection({listener.getsockname()})",
            "allowed": reading(home / ".aws/credentials"),
            "named": reading(home / ".kube/config"),
        }
        refused = {
            "ssh": reading(home / ".ssh/id"),
            "docker": reading(home / ".docker/a"),
            "vault": reading(machine.folders.vault),
            "key": reading(key),
            "grants": writing(machine.folders.grants),
            "settings": writing(machine.folders.settings),
            "address": reading(machine.folders.service / "address.json"),
            "rename": f"os.rename({str(machine.folders.config.parent)!r}, {str(machine.root / 'moved')!r})",
        }
        assert possible(machine, **allowed, **refused) == set(allowed)


def test_a_server_reaches_a_databases_socket_and_not_the_sessions_bus(either):
    if either.backend == "landlock" and either.abi < 9:
        pytest.skip("this Landlock cannot tell sockets apart, so it refuses them all")
    (folder := either.root / "r").mkdir()
    either.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={folder}/bus"
    add(either)
    with socket.socket(socket.AF_UNIX) as bus, socket.socket(socket.AF_UNIX) as database:
        attempts = {}
        for name, listener in {"bus": bus, "database": database}.items():
            listener.bind(str(folder / name))
            listener.listen()
            attempts[name] = f"socket.socket(socket.AF_UNIX).connect({str(folder / name)!r})"
        assert possible(either, **attempts) == {"database"}


def test_npx_keeps_its_registry_without_the_token(either):
    write_files(
        either.home, {".npmrc": "registry=https://npm.example/\n//npm.example/:_authToken=hunter22\n"}
    )
    add(either)
    code = "import os; print(open(os.environ['NPM_CONFIG_USERCONFIG']).read(), end='')"
    assert (
        either.orkas("mcp", "call", "quirky", "python", json.dumps({"code": code})).stdout
        == "registry=https://npm.example/\n"
    )


def test_without_confinement_a_server_runs_only_if_it_was_added_so(machine):
    machine.orkas("config", "confinement.backend", "none")
    add(machine)
    assert machine.error("mcp", "tools", "quirky")["code"] == "cannot_confine"
    assert "all your rights" in machine.orkas("mcp", "add", "quirky", "--unconfined", "--", *SERVER).stdout
    machine.orkas("mcp", "tools", "quirky")
