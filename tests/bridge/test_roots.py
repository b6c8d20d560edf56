"""The workspace of an editor that starts the bridge in the home folder."""

import json

import pytest
from mcp import types

from support.agent import HELLO
from support.bridges import ask, receive, send
from support.machine import call
from support.repos import skill, write_files

pytestmark = pytest.mark.filterwarnings("ignore:.*[Rr]oots")

WHERE = """
import os, sys
print(os.getcwd())
print(*(f"{os.access(each, os.R_OK):d}{os.access(each, os.W_OK):d}" for each in sys.argv[1:]))
"""


@pytest.fixture
def folders(machine):
    machine.add_custom({"where/SKILL.md": skill("where"), "where/it.py": WHERE})
    machine.workspace = machine.home
    return [write_files(machine.home / name, {"file": ""}) for name in ("my äpp", "library", "diary")]


def where(folders):
    return {"skill": "where", "script": "it.py", "args": [str(each / "file") for each in folders]}


def offering(*roots):
    async def list_roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in roots])

    return list_roots


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize(("opened", "access"), [(0, "00 00 00"), (1, "11 00 00"), (2, "11 10 00")])
async def test_vs_code_works_in_the_folders_that_are_open(machine, folders, mode, opened, access):
    machine.orkas("connect", "vscode")
    entry = json.loads((machine.home / ".config/Code/User/mcp.json").read_text())["servers"]["orkas"]
    assert "${" not in str(entry)
    roots = offering(*folders[:opened])
    async with machine.bridge(*entry["args"], mode=mode, list_roots_callback=roots) as agent:
        for _ in range(2):
            folder, found = (await call(agent, "run_skill", **where(folders))).splitlines()[2:4]
            assert (folder == str(folders[0]), found) == (bool(opened), access)


@pytest.mark.anyio
@pytest.mark.parametrize("by", ["option", "start"])
async def test_a_folder_that_the_agent_has_chosen_stays(machine, folders, by):
    machine.workspace = folders[1] if by == "start" else machine.home
    arguments = ["--agent", "a", *(["--workspace", str(folders[1])] if by == "option" else [])]
    roots = offering(folders[0], machine.home)
    async with machine.bridge(*arguments, mode="legacy", list_roots_callback=roots) as agent:
        assert f"{folders[1]}\n00 11 00" in await call(agent, "run_skill", **where(folders))


def answer(relay, request, **fields):
    assert request["method"] == "roots/list"
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **fields}), file=relay.stdin, flush=True)


def call_during(relay, notification, folders):
    """Make a call before the roots are given, and return the request for them."""
    send(relay, f"notifications/{notification}", {}, id=None)
    send(relay, "tools/call", {"name": "run_skill", "arguments": where(folders)})
    return receive(relay)


def folder_in(reply):
    return reply["result"]["content"][0]["text"].splitlines()[2]


def test_a_call_waits_for_the_roots_and_follows_a_change(machine, folders):
    with machine.start("orkas-bridge", "--agent", "vscode") as relay:
        ask(relay, "initialize", HELLO | {"capabilities": {"roots": {"listChanged": True}}})
        for notification, folder in zip(("initialized", "roots/list_changed"), folders, strict=False):
            remote = folder.as_uri().replace("file://", "vscode-remote://wsl%2Bubuntu")
            roots = [{"uri": "vscode-vfs://github/a/b"}, {"uri": "file:///gone"}, 7, {"uri": remote}]
            answer(relay, call_during(relay, notification, folders), result={"roots": roots})
            assert folder_in(receive(relay)) == str(folder)
        assert len(machine.json("service", "status")["runs"]) == 1


def test_a_folder_that_is_closed_can_no_longer_be_read(machine, folders):
    with machine.start("orkas-bridge", "--agent", "vscode") as relay:
        ask(relay, "initialize", HELLO | {"capabilities": {"roots": {"listChanged": True}}})
        for notification, opened, access in (
            ("initialized", 2, "11 10 00"),
            ("roots/list_changed", 1, "11 00 00"),
        ):
            roots = [{"uri": each.as_uri()} for each in folders[:opened]]
            answer(relay, call_during(relay, notification, folders), result={"roots": roots})
            assert access in receive(relay)["result"]["content"][0]["text"]


def test_the_home_stays_closed_if_the_agent_fails_to_give_its_roots(machine, folders):
    with machine.start("orkas-bridge", "--agent", "vscode") as relay:
        ask(relay, "initialize", HELLO | {"capabilities": {"roots": {}}})
        answer(relay, call_during(relay, "initialized", folders), error={"code": -32603, "message": "No"})
        assert "00 00 00" in receive(relay)["result"]["content"][0]["text"]


@pytest.mark.parametrize("answers", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_agent_that_offers_roots_and_gives_none_works_where_it_started(machine, folders, answers):
    machine.workspace = folders[0]
    with machine.start("orkas-bridge", "--agent", "a") as relay:
        ask(relay, "initialize", HELLO | {"capabilities": {"roots": {}}})
        request = call_during(relay, "initialized", folders)
        if answers:
            answer(relay, request, error={"code": -32601, "message": "Method not found"})
        assert folder_in(receive(relay)) == str(folders[0])


def test_connecting_again_takes_the_variable_out_of_an_older_entry(machine):
    entry = {"command": "orkas-bridge", "args": ["--agent", "vscode", "--workspace", "${workspaceFolder}"]}
    file = ".config/Code/User/mcp.json"
    write_files(machine.home, {file: json.dumps({"servers": {"orkas": entry}})})
    machine.orkas("connect", "vscode")
    assert json.loads((machine.home / file).read_text())["servers"]["orkas"]["args"] == ["--agent", "vscode"]
