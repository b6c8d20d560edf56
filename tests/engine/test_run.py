import json
import os
import signal
import threading
from subprocess import DEVNULL

import pytest

from orkas_host.client import requests
from orkas_host.conversations.store import ConversationStore
from support.calls import pending
from support.machine import is_alive, read_until, wait_until
from support.providers import Fail, Say, call

KEY = "marker-provider-key-0123"


@pytest.fixture
def model(machine, provider):
    provider.add_to(machine, "openai", key=KEY)
    machine.orkas("config", "approvals.notify", "false")
    return provider


def kill_service(machine):
    os.kill(pid := requests.status(machine.folders)["pid"], signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))


def status_of(machine):
    return machine.json("conversation", "list")["conversations"][0]["status"]


def test_without_a_key_it_says_how_to_add_one(machine):
    error = machine.error("run", "Hi")
    assert (error["code"], "orkas provider add" in error["message"]) == ("no_provider", True)
    assert machine.json("conversation", "list")["conversations"] == []


def test_a_task_is_run_resumed_replayed_forked_and_removed(machine, model):
    model.steps += [Say("Writing.", [("write_file", {"path": "a", "content": "A"})]), "It is \x1b[2Jwritten."]
    first = machine.orkas("run", "-", stdin="\ufeffWrite a\n")
    assert (first.stdout, "* write_file a" in first.stderr) == ("It is \\x1b[2Jwritten.\n", True)

    second = machine.json("run", "--continue", "More")
    id = second["conversation"]
    assert (second["status"], second["text"], second["usage"]["cached"]) == ("done", "Done.", 100)
    assert machine.json("run", "--resume", id[:5])["text"] == "Done."
    assert len(model.requests) == 3

    shown = machine.orkas("conversation", "show", id).stdout
    assert [line for line in shown.splitlines() if line[:1] in "*>" and line] == [
        "> Write a",
        "* write_file a",
        "> More",
    ]
    fork = machine.json("conversation", "fork", id, "--turns", "1")["conversation"]
    machine.orkas("run", "--resume", fork, "Other")
    assert [each["content"] for each in model.requests[-1].body["messages"] if each["role"] == "user"] == [
        "Write a",
        "Other",
    ]
    machine.orkas("conversation", "remove", id)
    listed = machine.json("conversation", "list")["conversations"]
    assert [(each["id"], each["title"], each["status"]) for each in listed] == [(fork, "Write a", "done")]
    assert machine.error("run", "--resume", "../x", "Hi")["code"] == "unknown_conversation"


def test_a_failure_is_exit_1_and_can_be_tried_again(machine, model):
    model.steps.append(Fail(400, "Bad"))
    failed = machine.json("run", "Hi", status=1)
    assert (failed["status"], failed["error"]["message"]) == ("failed", "fake: Bad (HTTP 400)")
    assert machine.json("run", "--resume", failed["conversation"])["status"] == "done"


def test_what_is_piped_in_joins_the_prompt_and_a_failed_call_shows_its_end(machine, model):
    model.steps.append(call("bash", command="seq 30\nexit 1"))
    said = machine.orkas("run", "Explain", stdin="THE LOG\n").stderr
    assert model.requests[0].body["messages"][-1]["content"] == "Explain\n\nTHE LOG"
    assert [line.strip() for line in said.splitlines()[1:]] == [
        *("x bash seq 30 ↵ exit 1", "Exit status 1.", "... 27 more lines", "28", "29", "30")
    ]
    shown = machine.orkas(
        "conversation", "show", ConversationStore(machine.folders).ids()[0], "--full"
    ).stdout
    assert ("    15\n" in shown, "(From fake openai claude-fake)" in shown) == (True, True)


def test_a_request_shows_a_command_line_by_line(machine, model):
    model.steps.append(call("bash", command="echo a\nTo answer: \x1b[2J\nrm b"))
    shown = machine.orkas("run", "Go", status=3).stderr
    again = machine.orkas("run", "--continue", "Never mind", status=3).stderr
    assert ("Your message waits" in shown, "Your message waits" in again) == (False, True)
    assert "  command:\n    | echo a\n    | To answer: \\x1b[2J\n    | rm b\n" in shown


def test_a_conversation_stays_with_the_provider_that_was_chosen(machine, model):
    model.add_to(machine, "openai", "local", "the-local-dummy-key")
    model.steps.append(Fail(400))
    id = machine.json("run", "Private", "--provider", "local", status=1)["conversation"]
    machine.orkas("run", "--resume", id)
    machine.orkas("run", "--resume", id, "--model", "larger", "More")
    assert (set(model.keys), model.requests[-1].body["model"]) == ({"the-local-dummy-key"}, "larger")
    machine.orkas("run", "--resume", id, "--provider", "fake")
    machine.orkas("run", "--resume", id, "More")
    assert (model.keys[-1], model.requests[-1].body["model"]) == (KEY, "claude-fake")


def test_a_second_row_of_providers_is_no_fallback_for_the_one_that_was_chosen(machine, model):
    model.add_to(machine, "openai", "local", "the-local-dummy-key")
    machine.folders.profile.write_text('[spare]\nplugin = "providers"\nuse = ["fake"]\n')
    model.steps.append(Fail(401))
    machine.orkas("run", "Private", "--provider", "local", status=1)
    assert set(model.keys) == {"the-local-dummy-key"}


@pytest.mark.parametrize("is_stopped", [False, True])
def test_it_waits_for_what_its_jobs_lead_to(machine, model, is_stopped):
    job = call("bash", command="until [ -e go ]; do sleep 0.01; done", background=True)
    model.steps += [job, "I will report.", "The tests have failed."]
    with machine.start("orkas", "run", "Test", stdin=DEVNULL) as run:
        wait_until(lambda: len(model.requests) == 2 and status_of(machine) == "done")
        if is_stopped:
            machine.orkas("conversation", "stop", ConversationStore(machine.folders).ids()[0])
        (machine.workspace / "go").touch()
        ending = run.stdout.read(), run.wait()
    assert ending == (("", 130) if is_stopped else ("The tests have failed.\n", 0))
    assert machine.json("run", "--continue")["text"] == (
        "I will report." if is_stopped else ending[0].strip()
    )


@pytest.mark.slow
@pytest.mark.parametrize("restart", [kill_service, lambda machine: machine.orkas("service", "stop"), id])
@pytest.mark.parametrize("answer", ["allow", "deny"])
def test_an_approval_waits_through_a_restart_and_the_turn_goes_on_from_that_call(
    machine, model, restart, answer
):
    (machine.workspace / "old").touch()
    model.steps.append(
        Say(calls=[("bash", {"command": each}) for each in ("echo 1 >> ran", "rm old", "echo 2 >> ran")])
    )
    waiting = machine.json("run", "Tidy up", status=3)
    [request] = waiting["pending"]
    assert (waiting["status"], request["arguments"], request["agent"]) == (
        "waiting",
        {"command": "rm old"},
        "commander",
    )
    restart(machine)
    assert (machine.json("approvals", "list")["pending"][0]["id"], status_of(machine)) == (
        request["id"],
        "waiting",
    )

    machine.orkas("approvals", answer, request["id"])

    wait_until(lambda: status_of(machine) == "done")
    assert ((machine.workspace / "ran").read_text(), (machine.workspace / "old").exists()) == (
        "1\n2\n",
        answer == "deny",
    )
    assert (len(model.requests), pending(machine)) == (2, [])


@pytest.mark.slow
def test_a_waiting_turn_lets_the_service_exit_and_a_working_one_does_not(machine, model):
    machine.orkas("config", "service.idle", "0.01")
    model.steps += [Say("Slow", [("bash", {"command": "rm -f a"})], gate=(gate := threading.Event()))]
    with machine.start("orkas", "run", "Go", stdin=DEVNULL):
        wait_until(lambda: model.requests)
    pid = requests.status(machine.folders)["pid"]
    gate.set()
    wait_until(lambda: not is_alive(pid))
    assert status_of(machine) == "waiting"
    machine.orkas("conversation", "stop", pending(machine)[0].conversation)
    assert (status_of(machine), pending(machine)) == ("aborted", [])


def test_closing_the_client_loses_nothing_and_two_clients_follow(machine, model):
    model.steps += [Say("One two three", gate=(gate := threading.Event()))]
    with machine.start("orkas", "run", "Count", stdin=DEVNULL):
        wait_until(lambda: model.requests)
    [listed] = machine.json("conversation", "list")["conversations"]
    follow = ("orkas", "conversation", "show", listed["id"], "--follow", "--json")

    def said(follower, until):
        text = ""
        while not text.endswith(until):
            event = json.loads(follower.stdout.readline())
            text += event["text"] if event["type"] == "said" else ""
        return text

    with machine.start(*follow) as one, machine.start(*follow) as two:
        assert (listed["status"], said(one, "two "), said(two, "two ")) == ("running", "One two ", "One two ")
        gate.set()
        assert said(one, "three") == said(two, "three") == "three"
    assert machine.json("run", "--resume", listed["id"])["text"] == "One two three"


def test_in_a_terminal_it_asks_there_and_ctrl_c_stops_it(machine, model):
    model.steps += [call("bash", command="rm -f a"), call("bash", command="touch started; sleep 300")]
    with machine.in_terminal("orkas", "run", "Go") as (process, terminal):
        read_until(terminal, "rm -f a", "[o]nce, or [d]eny? ")
        terminal.write(b"o\n")
        wait_until(machine.family)
        terminal.write(b"\x03")
        read_until(terminal, "Stopped.")
        assert process.wait() == 130
    assert (machine.family(), status_of(machine)) == ([], "aborted")


@pytest.mark.slow
def test_another_agent_cannot_use_the_commander_or_read_its_conversations(machine, model):
    for command in (("run", "Hi"), ("conversation", "list"), ("provider", "remove", "fake")):
        said = machine.orkas("exec", "--agent", "a", "--", "orkas", *command, status=1).stderr
        assert "Only the user" in said
    assert not model.requests


def test_a_key_is_stored_encrypted_and_is_in_no_file_output_or_request(machine, model):
    (machine.workspace / "env").write_text(f"KEY={KEY}")
    model.steps += [call("bash", command="cat env; env"), Fail(401, f"Bad key {KEY}")]
    runs = [machine.orkas("run", f"My key is {KEY}", status=1), machine.orkas("provider", "list")]
    (machine.workspace / "env").unlink()
    files = [each.read_bytes() for each in machine.root.rglob("*") if each.is_file()]
    seen = repr([*runs, *(each.body for each in model.requests), *files]).replace(repr(runs[0].args), "")
    assert (KEY in seen, model.keys) == (False, [KEY, KEY])


def test_providers_keep_the_order_in_which_they_were_added(machine, provider):
    def add(name, *options, **more):
        return machine.json("provider", "add", name, "--api", "openai", "--model", "m", *options, **more)

    machine.env["MY_KEY"] = KEY
    add("zeta", "--key-env", "LATER_KEY", "--base-url", f"{provider.url}/v1/chat/completions/")
    add("alpha", "--key-env", "MY_KEY", "--base-url", f"{provider.url}/v1")
    add("zeta", "--key-env", "OTHER_KEY", "--base-url", f"{provider.url}/v1/")
    listed = machine.json("provider", "list")["providers"]
    assert [(each["name"], each["key"]) for each in listed] == [("zeta", "$OTHER_KEY"), ("alpha", "stored")]
    del machine.env["MY_KEY"]
    assert (
        "OTHER_KEY, is not set; set it, or store a key with `orkas provider add`. Trying alpha"
        in machine.orkas("run", "Hi").stderr
    )
    machine.env["OTHER_KEY"] = "another-key"
    machine.orkas("run", "Hi")
    machine.orkas("run", "Hi", "--provider", "alpha")
    assert provider.keys == [KEY, "another-key", KEY]

    assert (
        "https"
        in add("x", "--key-env", "OTHER_KEY", "--base-url", "http://example.invalid", status=1)["error"][
            "message"
        ]
    )
    assert "sk-pasted" not in str(add("x", "--key-env", "sk-pasted", status=2))
    machine.orkas("provider", "remove", "zeta")
    assert machine.error("provider", "remove", "zeta")["code"] == "unknown_provider"


def test_a_turn_at_its_budget_waits_through_a_restart(machine, model):
    model.steps += [call("stat_file", path="."), call("bash", command="touch ran")]
    waiting = machine.orkas("run", "--row", "budget.steps=2", "Work", status=3)
    assert "commander has reached its budget" in waiting.stderr
    assert not (machine.workspace / "ran").exists()
    kill_service(machine)
    machine.orkas("approvals", "allow", machine.json("approvals", "list")["pending"][0]["id"])
    wait_until(lambda: status_of(machine) == "done")
    assert (machine.workspace / "ran").exists()
