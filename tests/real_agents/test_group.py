"""The real agents as members. `model` is theirs, and `provider` is the engine's."""

import json
from subprocess import DEVNULL

import psutil
import pytest

from orkas_host.client import requests
from support.calls import pending
from support.connectors import CALL, add, diary, use
from support.group import by_role, make
from support.machine import wait_until
from support.model import LAST_WORDS
from support.providers import Say, call
from support.repos import make_repo, skill

KIT = {"stamp/SKILL.md": skill("stamp", "Stamps a parcel"), "stamp/scripts/go.sh": 'echo "$1" >stamped'}
STAMP = ("run_skill", {"skill": "stamp", "script": "scripts/go.sh", "args": ["today"]})


@pytest.fixture
def outsider(machine, provider, cli):
    provider.add_to(machine, "openai")
    machine.install("kit", KIT)
    machine.orkas("agent", "new", "outsider", "--cli", cli.name, "--instructions", "MIND THE PARCELS")


def results_for_commander(provider):
    return [each["content"] for each in provider.requests[-1].body["messages"] if each["role"] == "tool"]


def test_fan_out_hand_off_restart_and_hand_back(machine, model, provider, outsider):
    make(machine, "coder")
    orders = [("dispatch_to", {"agent": name, "task": f"TASK OF {name}"}) for name in ("coder", "outsider")]
    passing = call("hand_off_to", agent="outsider", task="ASK FOR THE ADDRESS", then="POST IT")
    by_role(
        provider,
        commander=[Say("Both of you.", orders), passing, "Posted."],
        coder=[call("write_file", path="label", content="x"), "LABELLED"],
    )
    model.script(STAMP)

    first = machine.json("run", "PRIVATE PLAN")

    assert (first["status"], first["text"], first["floor"]) == ("done", LAST_WORDS, "outsider")
    assert ((machine.workspace / "stamped").read_text(), (machine.workspace / "label").read_text()) == (
        "today\n",
        "x",
    )
    assert [each["tool"] for each in machine.json("audit", "--agent", "outsider")["entries"]] == ["run_skill"]
    to_commander = [each.body for each in provider.requests if "LABELLED" in json.dumps(each.body)][-1]
    assert [each["content"] for each in to_commander["messages"][-2:]] == ["LABELLED", LAST_WORDS]

    psutil.Process(requests.status(machine.folders)["pid"]).kill()
    wait_until(lambda: not requests.status(machine.folders))
    model.script(("hand_back", {"summary": "IT GOES TO OSLO"}))

    last = machine.json("run", "--continue", "To Oslo, please")

    assert (last["text"], last["floor"]) == ("Posted.", "commander")
    heard = json.dumps(provider.requests[-1].body["messages"][-3:])
    assert all(each in heard for each in ("To Oslo, please", "IT GOES TO OSLO", "POST IT"))
    own = next(each for each in reversed(model.requests) if "To Oslo" in each)
    assert [own.count(each) for each in ("MIND THE PARCELS", "TASK OF outsider", "ASK FOR THE ADDRESS")] == [
        1
    ] * 3
    assert not any(each in model.heard for each in ("PRIVATE PLAN", "TASK OF coder", "LABELLED", "POST IT"))
    events = machine.json("conversation", "show", first["conversation"])["events"]
    assert len({each["session"] for each in events if each["type"] == "started"}) == 1


def test_its_requests_are_the_conversations_and_a_stop_ends_it_with_them(machine, model, provider, outsider):
    add(machine, grant=False)
    model.script((CALL, use("echo", word="yes")), (CALL, use("wipe")))
    waiting = machine.json("run", "@outsider Echo", status=3)
    [request], id = waiting["pending"], waiting["conversation"]
    assert (request["agent"], request["conversation"]) == ("outsider", id)
    machine.orkas("approvals", "allow", request["id"])
    wait_until(lambda: [each for each in pending(machine) if each.targets["tool"] == "wipe"])
    service = psutil.Process(requests.status(machine.folders)["pid"])
    [keeper] = [
        each for each in service.children() if "dispatch" in str([p.cmdline() for p in each.children()])
    ]
    tree = keeper.children(recursive=True)
    assert (len(tree) > 3, requests.status(machine.folders)["runs"]) == (True, ["outsider"])

    machine.orkas("conversation", "stop", id)

    assert [each for each in tree if each.is_running()] == []
    assert (requests.status(machine.folders)["runs"], pending(machine), diary(machine)) == (
        [],
        [],
        ["start", "echo"],
    )
    assert not [*machine.folders.staging.iterdir()]


def test_its_failure_is_data_and_a_lost_session_is_replayed_from_the_log(machine, model, provider, outsider):
    by_role(provider, commander=[call("dispatch_to", agent="outsider", task="BREAK"), "It has failed."])
    id = machine.json("run", "@outsider REMEMBER THIS")["conversation"]
    log = machine.folders.conversations / id / "events.jsonl"
    session = next(
        each for each in map(json.loads, log.read_text().splitlines()) if each["type"] == "started"
    )["session"]
    log.write_text(log.read_text().replace(session, session[:-4] + "0000"))
    machine.orkas("run", "--continue", "@outsider AND NOW")
    assert "REMEMBER THIS" in next(each for each in reversed(model.requests) if "AND NOW" in each)

    model.refuses = True
    assert machine.json("run", "--continue", "Go")["text"] == "It has failed."
    [report] = results_for_commander(provider)
    assert (report.startswith("outsider has not finished."), "refuses" in report) == (True, True)
    assert (
        len(
            {
                each["session"]
                for each in machine.json("conversation", "show", id)["events"]
                if "session" in each
            }
        )
        == 2
    )


def test_it_works_in_a_worktree_and_is_taken_up_after_a_kill(machine, model, provider, outsider):
    make_repo(machine.workspace, {"file": "x"})
    machine.folders.settings.write_text('[[rules]]\naction = "ask"\ntool = "search_skills"')
    by_role(
        provider, commander=[call("dispatch_to", agent="outsider", task="Stamp", worktree=True), "Merged."]
    )
    model.script(STAMP, ("search_skills", {}))
    id = machine.json("run", "Go", status=3)["conversation"]
    psutil.Process(requests.status(machine.folders)["pid"]).kill()
    wait_until(lambda: not pending(machine))
    model.script()
    with machine.start("orkas", "run", "--resume", id, stdin=DEVNULL) as run:
        assert run.stdout.read() == "Merged.\n"
    assert "been interrupted" in model.heard
    assert machine.run("git", "show", f"orkas/{id}-1:stamped").stdout == "today\n"
