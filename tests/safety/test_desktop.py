"""Requests on a desktop: zenity on an X server, and notifications on a session bus, both the test's own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

from orkas_host.desktop import macos
from support.connectors import CALL, add, diary, use
from support.machine import program, wait_until

NAME = "org.freedesktop.Notifications"


@pytest.fixture(autouse=True)
def server(machine):
    add(machine, grant=False)


@pytest.fixture
def bus(machine):
    """The notification service's end of the bus."""
    (config := machine.root / "bus.conf").write_text(
        f"<busconfig><listen>unix:abstract=orkas-test-{os.getpid()}</listen><policy context='default'>"
        "<allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>"
    )
    with machine.start(program("dbus-daemon"), f"--config-file={config}", "--print-address") as daemon:
        machine.env["DBUS_SESSION_BUS_ADDRESS"] = address = daemon.stdout.readline().strip()
        with open_dbus_connection(address) as service:
            service.send_and_get_reply(message_bus.RequestName(NAME))
            yield service


@pytest.fixture
def display(machine):
    program("zenity")
    # By default the server resets whenever its last client leaves, and drops one that is connecting.
    with machine.start(program("Xvfb"), "-noreset", "-displayfd", "1", "-nolisten", "tcp") as server:
        machine.env["DISPLAY"] = f":{server.stdout.readline().strip()}"
        yield
        server.terminate()
        server.wait()


def next_call(service, wanted, seconds=30):
    replies = {"GetCapabilities": ("as", (["actions", "body", "body-markup"],)), "Notify": ("u", (7,))}
    while True:
        if (message := service.receive(timeout=seconds)).header.message_type == MessageType.method_call:
            service.send(
                new_method_return(
                    message, *replies.get(name := message.header.fields[HeaderFields.member], ())
                )
            )
            if name == wanted:
                return message.body


@contextmanager
def calling(machine, change="pass", **arguments):
    """The agent runs `change` on its variables before it starts the bridge."""
    code = (
        f"import os, runpy, sys; {change}; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    with machine.start(
        sys.executable, "-c", code, *machine.agent(CALL, use("echo", **arguments))[1:]
    ) as agent:
        yield agent


def test_a_notification_shows_the_call_and_its_button_answers_it(machine, bus):
    with calling(machine, "del os.environ['DBUS_SESSION_BUS_ADDRESS']", text="<b>hi</b>") as agent:
        summary, body, actions = next_call(bus, "Notify")[3:6]
        assert (summary, actions[1::2]) == (
            "tester calls echo of custom-quirky",
            ["Allow once", "Always", "Deny"],
        )
        assert 'text: "&lt;b&gt;hi&lt;/b&gt;"' in body
        bus.send(
            new_signal(
                DBusAddress("/org/freedesktop/Notifications", interface=NAME), "ActionInvoked", "us", (7, "a")
            )
        )
        assert json.loads(agent.stdout.read()) == {"text": "<b>hi</b>"}
    assert [grant["tool"] for grant in machine.json("grants", "list")["grants"]] == ["echo"]


def test_a_notification_goes_when_its_call_does(machine, bus):
    with calling(machine):
        next_call(bus, "Notify")
    assert next_call(bus, "CloseNotification") == (7,)


@pytest.mark.slow
def test_a_call_that_a_notification_would_cut_has_no_buttons(machine, bus):
    with calling(machine, text="x" * 400) as agent:
        assert next_call(bus, "Notify")[4:6] == ("To answer: orkas approvals watch", [])
        assert "Tell the user" in agent.stdout.read()


@pytest.mark.slow
def test_an_agent_cannot_have_its_request_shown_on_a_desktop_of_its_own(machine, bus):
    address = machine.env.pop("DBUS_SESSION_BUS_ADDRESS")
    with calling(machine, f"os.environ['DBUS_SESSION_BUS_ADDRESS'] = {address!r}") as agent:
        assert "Tell the user" in agent.stdout.read()
    with pytest.raises(TimeoutError):
        next_call(bus, "Notify", seconds=0)


def window(machine, title):
    def find():
        search = [program("xdotool"), "search", "--onlyvisible", "--name", title]
        return subprocess.run(search, env=machine.env, capture_output=True, text=True).stdout.split()

    return wait_until(find)[0]


def press(machine, title, *keys):
    machine.run(program("xdotool"), "windowfocus", "--sync", window(machine, title), "key", *keys)


@pytest.mark.slow
def test_a_dialog_allows_a_call_and_a_stray_key_never_does(machine, display):
    with calling(machine) as agent:
        press(machine, "tester is waiting", "space", "Return", "Escape")
        assert ("{}" in agent.stdout.read(), "echo" in diary(machine)) == (False, False)
    with calling(machine) as agent:
        press(machine, "tester is waiting", "Tab", "Tab", "Tab", "space")
        assert agent.stdout.read() == "{}\n"


def test_a_text_stays_text_in_a_macos_script(machine, monkeypatch):
    stand_in = "const Application = {currentApplication: () => ({activate() {}, chooseFromList: %s})};"
    choose = "(labels, {withPrompt}) => withPrompt === process.argv[1] && [labels[1]]"
    text = '"]); process.exit(1) // \\ `${x}` %s \u2028\n'

    def in_node(_command, script):
        return 0, machine.run(program("node"), "-p", stand_in % choose + script.decode(), text).stdout

    monkeypatch.setattr(macos, "run_dialog", in_node)
    assert macos.choose_answer("title", text, ["Allow once", "Deny"]) == 1
