import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base import masking
from orkas_host.base.folders import Folders
from support.connectors import about, add
from support.machine import program, read_until, wait_until

INTERRUPTED = Path(__file__).parents[1] / "support/interrupted.py"
BUS = """<busconfig><listen>unix:tmpdir=/tmp</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""
SERVICE = "org.freedesktop.secrets"


def add_two(machine):
    for name in ("quirky", "other"):
        add(machine, name, options=["--env", f"WHO={name}"], grant=False)


def opens(machine):
    return all(machine.json("mcp", "show", name)["env"] == {"WHO": name} for name in ("quirky", "other"))


def key_files(machine):
    return list(machine.folders.keys.glob("*.key"))


@pytest.fixture
def bus(machine):
    (config := machine.root / "bus.conf").write_text(BUS)
    with machine.start(program("dbus-daemon"), f"--config-file={config}", "--print-address") as daemon:
        machine.env["DBUS_SESSION_BUS_ADDRESS"] = daemon.stdout.readline().strip()
        yield


def send(machine, destination, path, *words):
    argv = ["dbus-send", "--print-reply", f"--dest={destination}", path, *words]
    return subprocess.run(argv, env=machine.env, capture_output=True, text=True).stdout


@contextmanager
def keyring(machine):
    with machine.start(
        program("gnome-keyring-daemon"), "--foreground", "--unlock", "--components=secrets"
    ) as daemon:
        daemon.stdin.write("password")
        daemon.stdin.close()
        asking = (
            SERVICE,
            "/org/freedesktop/secrets",
            "org.freedesktop.Secret.Service.ReadAlias",
            "string:default",
        )
        wait_until(lambda: "login" in send(machine, *asking))
        yield


def test_without_a_keyring_the_key_is_a_private_file_outside_the_data_folder(machine, bus):
    add_two(machine)
    [key] = key_files(machine)
    assert (key.stat().st_mode & 0o777, machine.folders.vault.stat().st_mode & 0o777) == (0o600, 0o600)
    assert not key.is_relative_to(machine.folders.data)
    as_on_macos = Folders(*[machine.root / "support"] * 4)
    assert not as_on_macos.keys.is_relative_to(as_on_macos.data)


def test_the_key_is_in_the_keyring_where_there_is_one(machine, bus):
    with keyring(machine):
        add_two(machine)
        assert (machine.json("secret", "list")["key"], key_files(machine)) == ("keyring", [])
        machine.orkas("secret", "rotate-key")
        search = ("org.freedesktop.Secret.Service.SearchItems", "dict:string:string:application,orkas-host")
        assert send(machine, SERVICE, "/org/freedesktop/secrets", *search).count("object path") == 1
        del machine.env["DBUS_SESSION_BUS_ADDRESS"]  # As under an agent that passes on few variables.
        assert about(machine)["env"]["WHO"] == "quirky"


@pytest.mark.parametrize("has_entries", [True, False])
def test_a_locked_keyring_is_an_error_and_leads_to_no_other_key(machine, bus, has_entries):
    with keyring(machine):
        if has_entries:
            add_two(machine)
        before = has_entries and machine.folders.vault.read_bytes()
        lock = (
            "org.freedesktop.Secret.Service.Lock",
            "array:objpath:/org/freedesktop/secrets/collection/login",
        )
        send(machine, SERVICE, "/org/freedesktop/secrets", *lock)
        for command in (["mcp", "add", "new", "--url", "https://a.example"], ["secret", "rotate-key"]):
            assert machine.error(*command)["code"] == "vault_locked"
        assert len(machine.json("mcp", "list")["connectors"]) == 2 * has_entries
    if has_entries:
        assert machine.error("mcp", "add", "new", "--url", "https://a.example")["code"] == "no_keyring"
    assert (machine.folders.vault.exists() and machine.folders.vault.read_bytes(), key_files(machine)) == (
        before,
        [],
    )


@pytest.mark.parametrize(
    ("content", "code"), [(None, "key_missing"), ("", "key_missing"), ("ab" * 32, "wrong_key")]
)
def test_a_lost_key_is_an_error_and_leads_to_no_other_key(machine, content, code):
    add_two(machine)
    [key], before = key_files(machine), machine.folders.vault.read_bytes()
    saved = key.read_text()
    key.unlink() if content is None else key.write_text(content)
    for command in (
        ["mcp", "add", "new", "--url", "https://a.example"],
        ["secret", "rotate-key"],
        ["mcp", "tools", "other"],
    ):
        assert machine.error(*command)["code"] == code
    assert str(key) in machine.json("doctor", status=1)["problems"][0]
    assert (machine.folders.vault.read_bytes(), set(key_files(machine)) - {key}) == (before, set())
    key.write_text(saved)
    assert opens(machine)


def test_a_reset_keeps_the_old_vault(machine):
    add_two(machine)
    for file in machine.folders.data.glob("vault*.json"):
        file.write_text("{ torn")
    assert "secret reset" in machine.error("mcp", "list")["message"]
    assert Path(machine.json("secret", "reset", "--yes")["kept"]).read_text() == "{ torn"
    add_two(machine)


def test_an_entry_is_bound_to_its_connector(machine):
    add_two(machine)
    fields = json.loads(machine.folders.vault.read_text())
    fields["entries"]["connector/custom-quirky"]["sealed"] = fields["entries"]["connector/custom-other"][
        "sealed"
    ]
    machine.folders.vault.write_text(json.dumps(fields))
    assert machine.error("mcp", "tools", "quirky")["code"] == "damaged_entry"
    assert about(machine, "other")["env"]["WHO"] == "other"
    add_two(machine)
    assert opens(machine)


@pytest.mark.slow
def test_a_passphrase_opens_the_vault_for_the_service_and_reaches_no_agent(machine):
    add_two(machine)
    with machine.in_terminal("sh", "-c", "exec orkas secret rotate-key --to passphrase 2>&0") as (
        process,
        terminal,
    ):
        for question in ("A new passphrase", "Repeat"):
            read_until(terminal, question, ": ")
            terminal.write(b"correct horse\n")
        assert process.wait() == 0
    assert key_files(machine) == []
    machine.run("env", "ORKAS_PASSPHRASE=correct horse", "orkas", "mcp", "tools", "quirky")
    assert machine.error("mcp", "tools", "quirky")["code"] == "vault_locked"
    assert "does not open" in machine.orkas("secret", "unlock", stdin="wrong", status=1).stderr
    machine.orkas("secret", "unlock", stdin="correct horse\n")
    assert "horse" not in str(about(machine))
    machine.orkas("secret", "unlock", stdin="wrong", status=1)
    machine.env["ORKAS_PASSPHRASE"] = "correct horse"
    assert opens(machine)
    assert "horse" not in machine.orkas("exec", "env").stdout


@pytest.mark.slow
def test_a_rotation_survives_a_kill_at_any_step(machine):
    add_two(machine)
    for step in count(1):
        argv = [sys.executable, INTERRUPTED, str(step), "secret", "rotate-key"]
        status = subprocess.run(argv, env=machine.env, capture_output=True).returncode
        assert opens(machine)
        if status != -signal.SIGKILL:
            break
    assert (status, step > 8, len(key_files(machine))) == (0, True, 1)
    assert len(list(machine.folders.keys.iterdir())) == 2, "a draft of a key is left"


@pytest.mark.slow
def test_a_running_service_follows_a_rotation_and_racing_commands_lose_nothing(machine):
    add_two(machine)
    about(machine)
    commands = [["secret", "rotate-key"], *(["mcp", "add", f"n{n}", "--", "x"] for n in range(4))] * 2
    racing = [
        subprocess.Popen(["orkas", *each], env=machine.env, stdout=subprocess.DEVNULL) for each in commands
    ]
    assert [each.wait() for each in racing] == [0] * 10
    assert len(machine.json("mcp", "list")["connectors"]) == 6
    assert about(machine, "other")["env"]["WHO"] == "other"


@given(
    st.lists(
        st.sampled_from([b"s3cr3t-s3cr3t!", b"s3cr3t-", b"s", b" ", b"!", b"\n", b"x" * 4090]), max_size=12
    ),
    st.integers(1, 9),
    st.sampled_from([masking.unfinished_secret, masking.unfinished_line]),
)
def test_a_stream_is_masked_however_it_is_cut(pieces, size, hold_back):
    masking.register_secrets(["s3cr3t-s3cr3t!"])
    data, stream = b"".join(pieces), masking.MaskedStream(hold_back)
    output = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size)) + stream.feed(
        b""
    )
    assert output == data.replace(b"s3cr3t-s3cr3t!", b"[secret]")


@pytest.mark.parametrize("size", [7, 1000, 4096, 9000])
def test_a_stream_of_lines_shows_no_part_of_a_secret_that_is_longer_than_it_holds_back(size):
    masking.register_secrets([secret := "".join(f"{number:05}" for number in range(2001))])
    data, stream = f"a={secret};b={secret}\n".encode(), masking.MaskedStream(masking.unfinished_line)
    output = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
    assert (output + stream.feed(b"")).replace(b"[secret]", b"") == b"a=;b=\n"
