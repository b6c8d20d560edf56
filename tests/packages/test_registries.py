"""Command-line tools from npm's and Python's registries."""

import json

import pytest

from support.calls import pending
from support.machine import call, wait_until


def publish(index, registry, version, **fields):
    if registry == "npm":
        program = f"#!/usr/bin/env node\nconsole.log({version!r}, require('leftpad'))"
        fields = {
            "bin": {"greet": "cli.js"},
            "dependencies": {"leftpad": "1"},
            "description": "Greets llamas",
            **fields,
        }
        index.add_npm("greeter", version, {"cli.js": program, "README.md": "Use it kindly."}, **fields)
        return
    info = f"greeter-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: greeter\nVersion: {version}\nSummary: Greets llamas\n"
    files = {
        "greeter.py": f"import leftpad\ndef main(): print({version!r}, leftpad.VERSION)",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
        f"{info}/METADATA": f"{metadata}Requires-Dist: leftpad\n\nUse it kindly.",
    }
    index.add_wheel("greeter", version, files)


@pytest.fixture(params=["npm", "pypi"])
def registry(request, index):
    publish(index, request.param, "1.0.0")
    return request.param


def version_of_shim(machine):
    return machine.shim("greet").split()[0]


@pytest.mark.anyio
async def test_it_waits_for_consent_and_then_has_a_shim_and_a_companion_skill(machine, index, registry):
    assert "from the registry" in machine.orkas("pkg", "install", f"{registry}:greeter", status=3).stderr
    assert (index.server.requests, machine.shims()) == ([], [])
    built = machine.json("pkg", "deps", "greeter", "--yes")
    assert (built["version"], built["commands"], version_of_shim(machine)) == ("1.0.0", ["greet"], "1.0.0")
    assert "Greets llamas" in machine.skills()["greeter"]["description"]
    async with machine.embedded() as agent:
        assert "Use it kindly." in await call(agent, "read_skill", skill="greeter")
        assert "1.0.0" in await call(agent, "run_command", command="greet")
    assert "already installed" in machine.orkas("pkg", "install", f"{registry}:greeter").stdout


def test_update_rollback_lock_and_repair_keep_to_their_versions(machine, index, registry):
    machine.orkas("pkg", "install", f"{registry}:greeter", "--yes")
    machine.orkas("pkg", "lock")
    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "current"
    publish(index, registry, "2026.10.19")
    assert "1.0.0 -> 2026.10.19" in machine.orkas("pkg", "outdated").stdout
    machine.orkas("pkg", "deps", "greeter", "--rebuild")
    assert version_of_shim(machine) == "1.0.0"
    machine.orkas("pkg", "update")
    assert version_of_shim(machine) == "2026.10.19"
    machine.orkas("pkg", "rollback", "greeter")
    assert version_of_shim(machine) == "1.0.0"
    machine.orkas("pkg", "remove", "greeter", "--yes")
    machine.orkas("pkg", "sync", "--yes")
    assert version_of_shim(machine) == "1.0.0"


def test_a_version_pins_it_and_a_range_limits_its_updates(machine, index, registry):
    for version in ("1.1.0", "2.0.0"):
        publish(index, registry, version)
    exact, below_two = {"npm": ("@1.0.0", "^1"), "pypi": ("==1.0.0", "<2")}[registry]
    machine.orkas("pkg", "install", f"{registry}:greeter{exact}", "--yes")
    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "pinned"
    assert "--ref 2.0.0" in machine.error("pkg", "install", f"{registry}:greeter@2.0.0")["message"]
    assert machine.json("pkg", "update", "greeter", "--ref", below_two, "--yes")["version"] == "1.1.0"


def test_a_library_or_an_unknown_name_installs_nothing(machine, registry):
    assert "has no command" in machine.error("pkg", "install", f"{registry}:leftpad", "--yes")["message"]
    assert machine.error("pkg", "install", f"{registry}:nothing", "--yes")["code"] == "build_failed"
    assert machine.json("pkg", "list")["packages"] == []


def test_an_install_script_is_confined_and_cannot_lead_the_host_to_a_file(machine, index):
    (private := machine.home / "private").write_text("private words")
    script = f"cat {private} > stolen; ln -sf {private} README.md"
    publish(index, "npm", "1.0.0", scripts={"postinstall": script})
    environment = machine.json("pkg", "install", "npm:greeter", "--yes")["environment"]
    assert machine.run("cat", f"{environment}/node_modules/greeter/stolen").stdout == ""
    assert "private words" not in machine.orkas("skill", "show", "greeter").stdout


def test_an_agents_install_waits_for_the_user(machine, index, registry):
    command = [
        "exec",
        "--agent",
        "bot",
        "--",
        "orkas",
        "pkg",
        "install",
        f"{registry}:greeter",
        "--yes",
        "--json",
    ]
    with machine.start("orkas", *command) as process:
        [request] = wait_until(lambda: pending(machine))
        assert index.server.requests == []
        machine.orkas("approvals", "allow", request.id)
        assert json.loads(process.communicate()[0])["shims"] == {"greet": "greet"}
