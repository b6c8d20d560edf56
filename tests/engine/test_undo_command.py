"""`orkas conversation undo`, through the service."""

import os
import signal
import subprocess

from orkas_host.client import requests
from orkas_host.conversations.store import ConversationStore
from support.machine import is_alive, wait_until
from support.providers import Say
from support.repos import write_files


def running(provider, *commands):
    steps = [Say("", [("bash", {"command": command})]) for command in commands]
    provider.otherwise = lambda _body: steps.pop(0) if steps else Say("Done.")


def test_it_says_what_it_has_done_and_is_for_the_user_alone(machine, provider):
    provider.add_to(machine, "openai")
    write_files(machine.workspace, {"draft.txt": "draft", "notes": "old"})
    running(provider, ": > draft.txt; : > notes; touch $'new\\e[2J'")
    id = machine.json("run", "Tidy up")["conversation"]
    write_files(machine.workspace, {"notes": "mine"})
    refused = machine.run("env", "ORKAS_RUN=1", "orkas", "conversation", "undo", id, status=1)
    assert "Only the user" in refused.stderr

    said = machine.orkas("conversation", "undo", id[:4]).stdout

    assert "Tidy up\nRestored:\n  draft.txt\nRemoved:\n  new\\x1b[2J\nKept with" in said
    assert (machine.workspace / "draft.txt").read_text() == "draft"
    assert "has undone" in machine.orkas("conversation", "show", id).stdout
    assert machine.error("conversation", "undo", id)["code"] == "nothing_to_undo"
    assert machine.json("run", "--resume", id)["text"] == "Done."
    machine.orkas("conversation", "remove", id)
    assert [*machine.folders.undone.iterdir()] == []


def test_an_ordinary_user_gets_past_folders_that_the_turn_has_closed(machine, provider):
    provider.add_to(machine, "openai")
    write_files(machine.workspace, {"a/b": "old", "c/d": "old"})
    machine.become_ordinary_user()
    running(provider, "chmod 0 a; echo x > c/d; chmod 500 c; mkdir e; touch e/f; chmod 500 e")
    report = machine.json("conversation", "undo", machine.json("run", "Go")["conversation"])
    assert (report["removed"], report["restored"]) == (["e", "e/f"], ["a", "c", "c/d"])
    assert [(machine.workspace / name).read_text() for name in ("a/b", "c/d")] == ["old", "old"]


def test_a_turn_that_goes_on_after_a_kill_is_undone_whole_but_for_what_the_user_has_done(machine, provider):
    provider.add_to(machine, "openai")
    write_files(machine.workspace, dict.fromkeys(("before", "during", "after", "users"), "old"))
    running(provider, "echo x > before", ": > during; sleep 300", "echo x > after")
    with machine.start("orkas", "run", "Go", stdin=subprocess.DEVNULL) as run:
        wait_until(lambda: not (machine.workspace / "during").read_text())
        os.kill(pid := requests.status(machine.folders)["pid"], signal.SIGKILL)
        run.wait()
    wait_until(lambda: not is_alive(pid))
    [id] = ConversationStore(machine.folders).ids()
    write_files(machine.workspace, {"users": "mine"})
    assert machine.error("conversation", "undo", id)["code"] == "conversation_busy"
    machine.orkas("run", "--resume", id)

    report = machine.json("conversation", "undo", id)

    assert (report["restored"], report["uncertain"]) == (["after", "before", "during"], [])
    assert [*machine.folders.locks.glob("recording-*")] == []
