"""A server's own questions go to the user, and never to the agent."""

import json
import sys
from pathlib import Path

import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.safety.permissions import approver
from orkas_host.safety.permissions.forms import filled_in
from support.calls import pending, waiting, write_rules
from support.connectors import CALL, add, allow, define, peer, use
from support.machine import read_until, wait_until

pytestmark = pytest.mark.anyio

FORM = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "title": "Your name"},
        "age": {"type": "integer", "minimum": 0, "default": 30},
        "agree": {"type": "boolean"},
        "size": {
            "type": "string",
            "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}],
        },
        "pets": {"type": "array", "items": {"type": "string", "enum": ["cat", "dog"]}},
        "mail": {"type": "string", "format": "email"},
    },
    "required": ["name"],
}
PAGE = {"mode": "url", "message": "Log in", "url": "https://login.example.invalid/?s=1", "elicitationId": "1"}


def asking(params):
    return use("request", method="elicitation/create", params=params)


QUESTION = asking({"message": "Who\nare you?\x1b[2J", "requestedSchema": FORM})


@pytest.fixture(autouse=True)
def server(machine):
    define(machine, {"name": "request"}, {"name": "refuse"})
    add(machine)


def reply(machine):
    return json.loads((machine.workspace / "reply.json").read_text())


async def test_the_user_fills_in_a_form_of_which_the_agent_learns_nothing(machine):
    write_rules(machine, "[connectors]\ntimeout = 0.5")
    progress = []

    async def never(*_):
        raise AssertionError("the agent was asked")

    async def on_progress(_done, _total, message):
        progress.append(message)

    async with (
        machine.bridge(elicitation_callback=never) as agent,
        waiting(machine, agent, QUESTION, CALL, progress_callback=on_progress) as call,
    ):
        shown = machine.orkas("approvals", "list").stdout
        assert "  | Who\n  | are you?\\x1b[2J\nField name: Your name\n" in shown
        assert "needs a value" in machine.error("approvals", "allow", call.id)["message"]
        assert (
            machine.error("approvals", "allow", call.id, "--always", "--field=name=x")["code"] == "once_only"
        )
        machine.orkas("approvals", "allow", call.id, "--field", "name=Marguerite", "--field", "agree=no")
    assert reply(machine)["result"] == {
        "action": "accept",
        "content": {"name": "Marguerite", "age": 30, "agree": False},
    }
    assert call.text == "done"
    kept = [file.read_text() for file in machine.folders.state.rglob("*") if file.is_file()]
    assert not any("Marguerite" in text for text in (*kept, *progress))


def test_the_users_own_call_asks_for_each_field_in_its_terminal(machine):
    arguments = json.dumps(QUESTION["arguments"])
    with machine.in_terminal("orkas", "mcp", "call", "quirky", "request", arguments) as (process, terminal):
        answers = {"[d]eny? ": "y", "name: ": "Al", "30): ": "x", "whole number": "4", "no. optional": ""}
        answers |= {"Large": "large", "commas": "dog, cat", "email": ""}
        for prompt, typed in answers.items():
            read_until(terminal, prompt)
            terminal.write(f"{typed}\n".encode())
        assert process.wait() == 0
    assert reply(machine)["result"]["content"] == {
        "name": "Al",
        "age": 4,
        "size": "l",
        "pets": ["dog", "cat"],
    }


@pytest.mark.parametrize(
    "typed",
    [
        {"age": "-1"},
        {"age": "1.5"},
        {"agree": "maybe"},
        {"size": "m"},
        {"pets": "[1"},
        {"mail": "x"},
        {"x": "1"},
    ],
)
def test_a_value_that_does_not_fit_names_its_field(typed):
    with pytest.raises(OrkasError, match=f"field {next(iter(typed))}"):
        filled_in(FORM, {"name": "Al", **typed})


async def test_a_denial_declines_and_a_cancelled_call_withdraws_its_question(machine):
    async with machine.bridge() as agent:
        async with waiting(machine, agent, QUESTION, CALL) as call:
            machine.orkas("approvals", "deny", call.id)
        assert reply(machine)["result"] == {"action": "decline"}
        async with waiting(machine, agent, QUESTION, CALL) as call:
            call.cancel()
        wait_until(lambda: not pending(machine))


async def test_with_nobody_to_answer_the_server_and_the_agent_are_told(machine, monkeypatch):
    monkeypatch.setattr(approver, "UNSEEN_SECONDS", 0.05)
    async with machine.embedded() as agent:
        result = await agent.call_tool(CALL, QUESTION)
    assert "orkas approvals watch" in result.content[1].text
    assert reply(machine)["result"] == {"action": "cancel"}


async def test_a_page_opens_only_with_consent_and_its_address_stays_from_the_agent(machine):
    (browser := machine.root / "browser").write_text(f'#!/bin/sh\necho "$1" >> {machine.root}/opened')
    browser.chmod(0o755)
    required = use("refuse", code=-32042, message=PAGE["url"], data={"elicitations": [PAGE]})
    opened = machine.root / "opened"
    async with machine.bridge(env={"BROWSER": str(browser)}) as agent:
        async with waiting(machine, agent, asking(PAGE), CALL) as call:
            assert "a page of login.example.invalid" in machine.orkas("approvals", "list").stdout
            machine.orkas("approvals", "deny", call.id)
        async with waiting(machine, agent, required, CALL) as call:
            assert not opened.exists()
            machine.orkas("approvals", "allow", call.id)
        assert (call.failed, "example.invalid" in call.text) == (True, False)
        await agent.call_tool(CALL, asking(PAGE | {"url": "file:///etc/passwd"}))
    assert "Only an http" in reply(machine)["error"]["message"]
    assert wait_until(lambda: opened.exists() and opened.read_text()) == f"{PAGE['url']}\n"


async def test_real_servers_of_both_generations_get_their_answer(machine):
    modern = Path(__file__).parents[1] / "support/modern_server.py"
    machine.orkas("mcp", "add", "modern", "--", sys.executable, modern)
    machine.orkas("mcp", "add", "real", "--", peer("mcp-server-everything"))
    async with machine.bridge() as agent:
        for name, tool, said in (
            ("modern", "greet", "3 letters"),
            ("real", "trigger-elicitation-request", "provided"),
        ):
            allow(machine, name)
            async with waiting(machine, agent, use(tool, name), CALL) as call:
                machine.orkas("approvals", "allow", call.id, "--field", "name=Ada")
            assert said in call.text
