"""No secret of a workspace's key files reaches a model or a log."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from orkas_host.base import masking
from orkas_host.engine.events import Told
from orkas_host.safety.key_files.workspace import KeyFiles
from orkas_host.safety.permissions.runs import Run
from support.calls import write_rules
from support.connectors import add, using
from support.machine import call
from support.repos import Executable, make_repo, skill, write_files
from support.scripted import bash, use

pytestmark = pytest.mark.anyio

ENV = "PORT=3000\nDB_PASSWORD=MARKER-db-7\nPOSTGRES_PASSWORD=postgres\n"
SHOWN = "PORT=3000\nDB_PASSWORD=[secret]\nPOSTGRES_PASSWORD=[secret]\n"


def read(path, **range):
    return use("read_file", path=path, **range)


@pytest.fixture(autouse=True)
def workspace(machine):
    """Nothing that the host has stored may hold a marker."""
    make_repo(machine.workspace, {".gitignore": ".env\n", "compose.yml": "image: postgres\n"})
    yield write_files(machine.workspace, {".env": ENV})
    files = (each for each in Path(machine.env["ORKAS_HOME"]).rglob("*") if each.is_file())
    assert [each for each in files if b"MARKER-" in each.read_bytes()] == []


async def test_opening_a_key_file_asks_and_shows_it_masked(agent, workspace):
    assert "denied" in await agent.fails(read(".env"), "deny")
    assert "[secret] in place of each value" in agent.asked[0].needs[0].question
    assert await agent.does(read(".env"), "once") == SHOWN
    assert await agent.does(use("grep_files", pattern="DB_", path=".env"), "always") == (
        ".env:2@10: DB_PASSWORD=[secret]"
    )
    write_files(workspace, {".env.example": "DB_PASSWORD=example-one\n"})
    assert [each.text for each in await agent.results(read(".env"), read(".env.example"))] == [
        SHOWN,
        "DB_PASSWORD=example-one\n",
    ]


async def test_only_a_rule_that_names_the_path_allows_it(agent, machine):
    write_rules(machine, '[[rules]]\naction = "allow"\nagent = "commander"\n')
    await agent.fails(read(".env"), "deny")
    write_rules(machine, '[[rules]]\naction = "allow"\narguments = { path = ".env" }\n')
    assert await agent.does(read(".env")) == SHOWN


async def test_a_search_names_the_key_files_that_it_leaves_out(agent, workspace):
    write_files(workspace, {"secrets.yaml": "PASSWORD: MARKER-y1", "local.conf": "A_PASSWORD=MARKER-c2\n"})
    assert await agent.does(use("grep_files", pattern="PASSWORD|MARKER")) == (
        "No lines match.\n"
        "[2 files not searched, holding keys (to give one as the path asks the user): "
        "local.conf, secrets.yaml]"
    )
    await agent.fails(read("local.conf"), "deny")


async def test_the_shell_its_saved_output_and_its_jobs_are_masked(agent, workspace):
    write_files(workspace, {"a/b/.env.local": "API_TOKEN=MARKER-deep-1\n"})
    found = await agent.does(bash("grep -rh -e PASSWORD -e TOKEN -e image . --exclude-dir=.git | sort"))
    assert found.splitlines()[2:] == [
        "API_TOKEN=[secret]",
        "DB_PASSWORD=[secret]",
        "POSTGRES_PASSWORD=[secret]",
        "image: postgres",
    ]
    assert "are saved in" in await agent.does(bash("for n in $(seq 900); do cat .env; done"))
    since = await agent.send("Go.", bash("cat .env", background=True))
    with agent.host.conversations.following(agent.id, since) as events:
        while not (isinstance(event := await anext(events), Told) and "has ended" in event.text):
            pass
    assert Path(event.text.partition("output is in ")[2]).read_text() == SHOWN


@pytest.mark.parametrize("has_inotify", [True, False])
async def test_a_key_file_that_is_made_or_changed_meanwhile_is_masked(
    agent, workspace, monkeypatch, has_inotify
):
    if not has_inotify:
        monkeypatch.setattr("orkas_host.base.folder_watcher._libc", None)
    await agent.does(bash("true"))
    (workspace / "draft").write_text("A_TOKEN=MARKER-saved-1\n")
    os.replace(workspace / "draft", workspace / ".env")
    commands = [
        "cat .env",
        "echo B_TOKEN=$(echo MARKER)-added-2 >>.env; tail -n1 .env",
        "mkdir -p new/deep; echo C_TOKEN=$(echo MARKER)-made-3 >new/deep/.env; cat new/deep/.env",
        "echo D_TOKEN=$(echo MARKER)-teed-4 | tee prod.env",
        "mv .env plain; head -n1 plain",
    ]
    for result in await agent.results(*map(bash, commands)):
        assert result.text.endswith("_TOKEN=[secret]\n")


async def test_a_key_file_that_is_reached_by_a_link(agent, machine, workspace):
    shared = write_files(
        machine.root / "shared", {"vars": "A_TOKEN=MARKER-a1\n", "d/.env": "B_TOKEN=MARKER-b2"}
    )
    machine.orkas("grants", "add", "--folder", shared)
    write_files(machine.home, {".ssh/hidden": "C_TOKEN=guess-me-1"})
    links = {
        "a.env": shared / "vars",
        "conf": shared / "d",
        "notes": ".env",
        "c.env": machine.home / ".ssh/hidden",
    }
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe.env")
    assert (await agent.does(bash("echo guess-me-1; cat a.env conf/.env"))).endswith(
        "guess-me-1\nA_TOKEN=[secret]\nB_TOKEN=[secret]"
    )
    (shared / "vars").write_text("A_TOKEN=MARKER-a3\n")
    assert (await agent.does(bash("cat a.env"))).endswith("A_TOKEN=[secret]\n")
    for path in ("notes", "a.env", str(shared / "vars")):
        await agent.fails(read(path), "deny")


async def test_instructions_and_prompts_are_masked(agent, workspace):
    write_files(workspace, {"AGENTS.md": "Log in with MARKER-db-7."})
    agent.options = {"material": ENV}
    await agent.turn(text="Why does MARKER-db-7 fail?")
    assert agent.model.heard_by("") == f"Why does [secret] fail?\n\n{SHOWN.strip()}"
    assert "Log in with [secret]." in str(agent.model.briefing_of(""))


async def test_no_tool_writes_a_mask_over_a_value(agent, workspace):
    await agent.does(read(".env"), "once")
    for attempt in (
        use("write_file", path=".env", content=SHOWN),
        use("edit_file", path=".env", old="DB_PASSWORD=[secret]", new="DB_PASS=[secret]"),
        use("edit_file", path=".env", old="PORT=3000", new="PORT=1\nDB_PASSWORD=[secret]"),
        bash(f"cat >.env <<EOF\n{SHOWN}EOF"),
    ):
        assert "[secret]" in await agent.fails(attempt)
    await agent.does(use("edit_file", path=".env", old="PORT=3000", new="PORT=1"))
    assert (workspace / ".env").read_text() == ENV.replace("3000", "1")


async def test_scripts_and_connectors_over_the_bridge_are_masked(machine, workspace):
    files = {
        "kit/SKILL.md": skill("kit"),
        "kit/a.sh": "cat .env",
        "bin/show": Executable("#!/bin/sh\ncat .env"),
    }
    machine.install("kit", files, "--yes")
    add(machine)
    fields = {"POSTGRES_PASSWORD": "postgres", "POSTGRES_USER": "postgres", "any": "MARKER-db-7"}
    async with machine.bridge() as agent:
        assert SHOWN in await call(agent, "run_skill", skill="kit", script="a.sh")
        assert SHOWN in await call(agent, "run_command", command="show")
        arguments = {"result": json.dumps({"content": [], "structuredContent": fields})}
        result = await agent.call_tool(
            "call_connector_tool", {"connector": "quirky", "tool": "raw", "arguments": arguments}
        )
        shown = fields | {"POSTGRES_PASSWORD": "[secret]", "any": "[secret]"}
        assert (result.structured_content, json.loads(result.content[0].text)) == (shown, shown)
        assert "key file" in await using(agent, "echo", fails=True, path=".env", content=SHOWN)


async def test_so_are_the_progress_and_the_log_of_a_server_that_the_user_has_started(machine):
    add(machine, "quirky", "see MARKER-db-7")
    machine.orkas("mcp", "tools", "quirky")
    reported = []

    async def on_progress(*progress):
        reported.append(str(progress))

    async with machine.bridge() as agent:
        arguments = {"connector": "quirky", "tool": "leak"}
        await agent.call_tool("call_connector_tool", arguments, progress_callback=on_progress)
    machine.orkas("service", "stop")
    assert "MARKER-" not in reported[0]


async def test_a_workspaces_values_touch_neither_another_workspace_nor_the_vaults_secrets(agent, machine):
    masking.register_secrets(["the-vaults-0wn"])
    many = {f"{n}.env": "".join(f"T{at}_TOKEN=v4lue-{n}-{at}\n" for at in range(1500)) for n in range(4)}
    write_files(machine.workspace, many | {"x.env": "A_TOKEN=handbook-2027\nB_TOKEN=is the-vaults"})
    text = "handbook-2027 is the-vaults-0wn"
    docs = write_files(machine.root / "docs", {"a.md": "Nothing yet."})
    machine.orkas("kb", "add", docs)
    write_files(docs, {"a.md": text})
    ours = Run("tester", machine.workspace, machine.env)
    for run, shown in (
        (ours, "[secret] [secret]"),
        (replace(ours, workspace=docs), "handbook-2027 is [secret]"),
    ):
        with agent.host.open_run(run) as pipeline:
            result = await pipeline.call("read_knowledge", {"path": f"{docs}/a.md"})
            assert result.text.replace(" is ", " ") == shown.replace(" is ", " ")


async def test_a_call_looks_at_no_folder_that_has_not_changed(agent, machine, monkeypatch):
    write_files(machine.workspace, {"src/a/b.py": "", "node_modules/a/.env": "A_TOKEN=fixture-t0ken"})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    with agent.host.open_run(Run("tester", machine.workspace, machine.env)) as pipeline:
        for _ in range(3):
            await pipeline.call("search_skills", {"query": "a"})
    ours = [os.path.relpath(each, machine.workspace) for each in listed if str(machine.workspace) in each]
    assert ours == [".", "src", "src/a"]


async def test_without_inotify_a_key_file_in_any_folder_is_masked_in_the_output_of_its_writer(
    agent, machine, monkeypatch
):
    monkeypatch.setattr("orkas_host.base.folder_watcher._libc", None)
    write_files(machine.workspace, {f"{number}/a.txt": "" for number in range(150)})
    command = "for n in {0..149}; do echo A_TOKEN=$(echo MARKER)-in-$n-x >$n/.env; cat $n/.env; done"
    assert (await agent.does(bash(command))).count("A_TOKEN=[secret]") == 150


@pytest.mark.parametrize("max_folders", [20_000, 152])
async def test_without_inotify_a_call_sees_a_new_key_file_in_any_folder(machine, monkeypatch, max_folders):
    monkeypatch.setattr("orkas_host.base.folder_watcher._libc", None)
    monkeypatch.setattr("orkas_host.safety.key_files.workspace.MAX_FOLDERS", max_folders)
    write_files(machine.workspace, {f"{number}/a.txt": "" for number in range(150)})
    key_files = KeyFiles(machine.folders, Run("tester", machine.workspace, machine.env))
    async with key_files.masking():
        write_files(machine.workspace, {f"{n}/.env": f"A_TOKEN=MARKER-in-{n}-x\n" for n in range(150)})
    async with key_files.masking():
        assert {masking.masked(f"MARKER-in-{n}-x") for n in range(150)} == {"[secret]"}
