"""The spares of the vault and the grants, and taking rights away on a full disk."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx2
import pytest

from orkas_host.base.errors import describe_error
from orkas_host.packages.registry import secrets_hook
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.vault.store import Vault
from support.calls import KIT, ONLINE, ask_before_online_calls, pending, waiting
from support.connectors import add
from support.console import running_console
from support.machine import REPO, program, wait_until
from support.providers import Say
from support.repos import write_files

pytestmark = pytest.mark.anyio

DAMAGE = {"torn": lambda file: file.write_text("{ torn"), "missing": Path.unlink}


def grant(machine, name):
    return machine.json("grants", "add", "--folder", write_files(machine.root / name, {}))["id"]


def granted(machine):
    return [each.id for each in Grants(machine.folders).all()]


def stored(machine):
    vault = Vault(machine.folders, {})
    return sorted(name for name in vault.entries("") if vault.get(name))


def spare_of(file):
    return file.with_suffix(".spare.json")


def restore(machine):
    Grants(machine.folders).file.repair()
    Vault(machine.folders, {}).repair()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_reported_kept_and_restored_without_what_was_taken_away(machine, damage):
    kept, revoked = grant(machine, "a"), grant(machine, "b")
    for name in ("quirky", "removed"):
        add(machine, name, grant=False)
    for command in (["grants", "revoke", revoked], ["mcp", "remove", "removed"], ["secret", "rotate-key"]):
        machine.orkas(*command)
    for file in (machine.folders.grants, machine.folders.vault):
        DAMAGE[damage](file)
    for command in ("grants list", "mcp list", "mcp add new -- x"):
        assert "doctor --repair" in machine.orkas(*command.split(), status=1).stderr
    assert len(machine.json("doctor", status=1)["problems"]) == 2
    assert len(machine.json("doctor", "--repair")["repaired"]) == 2
    assert (granted(machine), stored(machine)) == ([kept], ["connector/custom-quirky"])
    damaged = [each.read_text() for each in machine.folders.data.glob("*-damaged-*")]
    assert damaged == (["{ torn"] * 2 if damage == "torn" else [])


def test_a_damaged_entry_or_spare_is_restored_and_a_newer_format_is_left_alone(machine):
    add(machine, grant=False)
    vault, sound = machine.folders.vault, machine.folders.vault.read_text()
    for file, text in (vault, sound.replace('"sealed": "', '"sealed": "AAAA')), (spare_of(vault), ""):
        file.write_text(text)
        assert "doctor --repair" in machine.error("doctor")["message"]
        machine.orkas("doctor", "--repair")
        assert (vault.read_text(), spare_of(vault).read_text()) == (sound, sound)
    vault.write_text(newer := '{"format": 99}')
    assert "Upgrade" in machine.error("doctor", "--repair")["message"]
    assert vault.read_text() == newer


def test_a_file_without_a_spare_gets_one_and_a_grant_removed_by_hand_stays_removed(machine):
    add(machine)
    for file in (machine.folders.grants, machine.folders.vault):
        spare_of(file).unlink()
    machine.orkas("grants", "list")
    machine.folders.grants.write_text(json.dumps({"format": 1, "grants": []}))
    machine.orkas("grants", "list")
    for file in (machine.folders.grants, machine.folders.vault):
        file.unlink()
    restore(machine)
    assert (granted(machine), stored(machine)) == ([], ["connector/custom-quirky"])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mcp remove quirky", "secret rotate-key", "secret reset --yes"])
def test_after_a_kill_at_any_step_the_spare_opens_and_brings_nothing_back(machine, command):
    files = (machine.folders.grants, machine.folders.vault)
    for step in count(1):
        if not (granted(machine) and stored(machine)):
            add(machine)
        argv = [sys.executable, REPO / "tests/support/interrupted.py", str(step), *command.split()]
        status = subprocess.run(argv, env=machine.env, capture_output=True).returncode
        spares = {file: file.read_bytes() for file in map(spare_of, files) if file.exists()}
        before = set(granted(machine) + stored(machine))
        for file in (each for each in files if spare_of(each) in spares):
            spare_of(file).write_bytes(spares[spare_of(file)])  # As the kill has left it.
            file.unlink()
        restore(machine)
        assert set(granted(machine) + stored(machine)) <= before
        if status != -signal.SIGKILL:
            break
    assert (status, step > 4, bool(stored(machine))) == (0, True, "rotate" in command)
    assert list(machine.folders.data.glob(".*.json.*")) == []


@pytest.fixture
def fill(machine):
    """Takes each free block of the disk that has the host's folders."""
    disk = write_files(Path(machine.env["ORKAS_HOME"]), {})
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]).returncode:
        pytest.skip("a file system cannot be mounted")

    def fill():
        with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))
        assert os.statvfs(disk).f_bavail == 0

    yield fill
    (disk / "filler").unlink(missing_ok=True)
    try:
        machine.shut_down()
    finally:
        subprocess.run([program("umount"), "--lazy", disk], check=True)


@pytest.mark.parametrize("has_spares", [True, False])
def test_rights_can_be_taken_away_on_a_full_disk(machine, fill, has_spares):
    machine.install("kit", KIT, "--yes")
    kept, first, second = (grant(machine, name) for name in "abc")
    add(machine, options=["--env", "PW"])
    add(machine, "other")
    for name, owner in ("PW", "quirky"), ("KEY", "kit"):
        machine.orkas("secret", "set", name, "--for", owner, stdin="a-secret-1")
    with running_console(machine) as url:
        for file in () if has_spares else machine.folders.data.glob("*.spare.json"):
            file.unlink()
        fill()
        assert (
            httpx2.post(f"{url}api/grants/revoke", json={"ids": [first]}, trust_env=False).status_code == 200
        )
    commands = [f"grants revoke {second}", "mcp disable quirky", "secret remove PW", "secret remove KEY"]
    for command in (*commands, "mcp remove other", "mcp remove quirky"):
        fill()
        machine.orkas(*command.split())
    for spare in machine.folders.data.glob("*.spare.json"):
        assert json.loads(spare.read_text()) == json.loads(Path(str(spare).replace(".spare", "")).read_text())
    assert (granted(machine), stored(machine)) == ([kept], [])


async def test_a_request_can_be_denied_on_a_full_disk(machine, fill):
    machine.add_custom(KIT)
    async with machine.bridge() as agent, waiting(machine, agent, ONLINE) as call:
        fill()
        machine.orkas("approvals", "deny", call.id)
    assert "denied" in call.text


def test_a_request_whose_service_has_stopped_can_be_denied_on_a_full_disk(machine, provider, fill):
    provider.add_to(machine, "openai")
    ask_before_online_calls(machine)
    provider.steps += [Say(calls=[("bash", {"command": "true", "network": True})])]
    id = machine.json("run", "Go.", status=3)["conversation"]
    machine.orkas("service", "stop")
    fill()
    machine.orkas("approvals", "deny", pending(machine)[0].id)
    assert pending(machine) == []
    wait_until(lambda: "denied this call" in machine.orkas("conversation", "show", id, "--full").stdout)


def test_repairs_are_written_on_a_full_disk(machine, fill):
    machine.install("kit", KIT, "--yes")
    machine.orkas("secret", "set", "KEY", "--for", "kit", stdin="a-secret-1")
    kept = grant(machine, "a")
    package = machine.folders.packages / "kit"
    for file in (machine.folders.grants, machine.folders.vault, package / "current/package.json"):
        file.write_text("{ torn")
    secrets_hook(package).unlink()
    fill()
    assert machine.json("doctor", "--repair")["problems"] == []
    assert (granted(machine), stored(machine), secrets_hook(package).exists()) == (
        [kept],
        ["package/kit/KEY"],
        True,
    )


def test_a_full_disk_is_named_with_the_next_step(machine, fill):
    fill()
    named = f"The disk mounted at {machine.env['ORKAS_HOME']} is full. Free some space"
    for command in ("grants add --folder .", "mcp add a -- x", "config skills.timeout 5", "run Go"):
        assert named in machine.orkas(*command.split(), status=1).stderr
    assert named in describe_error(OSError(28, os.strerror(28)))
