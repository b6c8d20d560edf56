"""What a local MCP server can reach."""

import json
import os
import shlex
import socket
import sys
from pathlib import Path

import pytest

from support.connectors import SERVER, about, add, peer, using
from support.machine import REPO, program
from support.repos import Executable, git, make_repo, write_files

TRY = """
import json, os, socket
def can(action):
    try:
        action()
    except OSError:
        return False
    return True
print(json.dumps({{name: can(lambda: eval(code)) for name, code in {attempts!r}.items()}}))
"""


def possible(machine, **attempts):
    arguments = json.dumps({"code": TRY.format(attempts=attempts)})
    done = json.loads(machine.orkas("mcp", "call", "quirky", "python", arguments).stdout.splitlines()[0])
    return {name for name, could in done.items() if could}


def reading(path):
    return f"open({str(path)!r}).read(1) or open('/nothing/there')"


def writing(path):
    return f"open({str(path)!r}, 'a').write('x')"


def test_a_server_has_the_workspace_and_the_paths_in_its_config_and_nothing_else(confined):
    machine, home = confined, confined.home
    files = ".ssh/id .aws/credentials .kube/config .docker/a .bash_history .bashrc docs/a other/.env"
    write_files(home, dict.fromkeys([*files.split(), "notes/given.txt", "notes/diary"], "x"))
    write_files(machine.workspace, {".git/config": "x"})
    add(
        machine,
        "quirky",
        "--kube",
        f"{home}/.kube/config",
        machine.folders.vault,
        "~/docs",
        options=["--allow", "~/.aws", "--env", f"NOTES={home}/notes/given.txt"],
    )
    [key] = machine.folders.keys.glob("*.key")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        allowed = {
            "documents": writing(home / "docs/a"),
            "by the tilde": "open(os.path.expanduser('~/docs/a'), 'r+').read(1)[0]",
            "file": writing(home / "notes/given.txt"),
            "own home": "open(os.path.expanduser('~/.bashrc'), 'x')",
            "workspace": writing(machine.workspace / "new"),
            "temp": "__import__('tempfile').TemporaryFile()",
            "allowed": reading(home / ".aws/credentials"),
            "named": reading(home / ".kube/config"),
        }
        refused = {
            "localhost": f"socket.create_connection({listener.getsockname()})",
            "history": reading(home / ".bash_history"),
            "start-up file": writing(home / ".bashrc"),
            "other project": reading(home / "other/.env"),
            "neighbour": reading(home / "notes/diary"),
            "guarded": writing(machine.workspace / ".git/config"),
            "ssh": reading(home / ".ssh/id"),
            "docker": reading(home / ".docker/a"),
            "vault": reading(machine.folders.vault),
            "key": reading(key),
            "grants": writing(machine.folders.grants),
            "settings": writing(machine.folders.settings),
            "address": reading(machine.folders.service / "address.json"),
            "rename": f"os.rename({str(machine.folders.config.parent)!r}, {str(machine.root / 'moved')!r})",
        }
        assert possible(machine, **allowed, **refused) == set(allowed)


def test_a_server_reaches_a_databases_socket_and_not_the_sessions_bus(either):
    if either.backend == "landlock" and either.abi < 9:
        pytest.skip("this Landlock cannot tell sockets apart, so it refuses them all")
    (folder := either.root / "r").mkdir()
    either.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={folder}/bus"
    with socket.socket(socket.AF_UNIX) as bus, socket.socket(socket.AF_UNIX) as database:
        attempts = {}
        for name, listener in {"bus": bus, "database": database}.items():
            listener.bind(str(folder / name))
            listener.listen()
            attempts[name] = f"socket.socket(socket.AF_UNIX).connect({str(folder / name)!r})"
        add(either, options=["--env", f"DATABASE_URL=postgresql:///app?host={folder}/database"])
        assert possible(either, **attempts) == {"database"}


def test_npx_keeps_its_registry_without_the_token(either):
    write_files(
        either.home, {".npmrc": "registry=https://npm.example/\n//npm.example/:_authToken=hunter22\n"}
    )
    add(either)
    code = "import os; print(open(os.environ['NPM_CONFIG_USERCONFIG']).read(), end='')"
    assert (
        either.orkas("mcp", "call", "quirky", "python", json.dumps({"code": code})).stdout
        == "registry=https://npm.example/\n"
    )


def test_without_confinement_a_server_runs_only_if_it_was_added_so(machine):
    machine.orkas("config", "confinement.backend", "none")
    add(machine)
    assert machine.error("mcp", "tools", "quirky")["code"] == "cannot_confine"
    assert "all your rights" in machine.orkas("mcp", "add", "quirky", "--unconfined", "--", *SERVER).stdout
    machine.orkas("mcp", "tools", "quirky")


def calls(machine, connector, tool, status=0, **arguments):
    result = machine.orkas("mcp", "call", connector, tool, json.dumps(arguments), status=status)
    return result.stdout + result.stderr


@pytest.mark.slow
def test_its_home_is_its_own_and_lasts_until_it_is_removed(either):
    add(either), add(either, "other")
    (home := Path(about(either)["env"]["HOME"])).joinpath("state").write_text("kept")
    either.orkas("service", "stop")
    assert possible(either, own=reading(home / "state")) == {"own"}
    assert "kept" not in calls(either, "other", "python", code=f"print(open('{home}/state').read())")
    either.orkas("mcp", "remove", "quirky")
    assert not home.exists()


def test_a_link_that_it_leaves_in_its_home_or_workspace_is_not_followed(machine):
    write_files(machine.home, {"notes/diary": "x", "docs/in/a": ""})
    add(machine, "quirky", "~/docs/in", "${workspaceFolder}/data")
    swap = f"""
import os, shutil
for folder in ("data", os.environ["HOME"] + "/docs"):
    shutil.rmtree(folder)
    os.symlink("{machine.home}/notes", folder)
"""
    calls(machine, "quirky", "python", code=swap)
    machine.orkas("service", "stop")
    assert possible(machine, diary=reading(machine.home / "notes/diary")) == set()
    assert [each.name for each in (machine.home / "notes").iterdir()] == ["diary"]


def test_it_cannot_widen_what_it_was_given(either):
    write_files(
        either.home, dict.fromkeys(["app/TODO", "app/package.json", "other/deploy.sh", "docs/tax"], "x")
    )
    add(either, "quirky", "~/app/TODO", "stdio", "x.sh", "--base", "/", options=["--env", "BASE_PATH=/"])
    links = f"[os.symlink('{either.home}/other/deploy.sh', name) for name in ('stdio', 'x.sh')]"
    assert possible(either, links=links, mode=f"os.chmod('{either.home}/app/TODO', 0o755)") == {
        "links",
        "mode",
    }
    either.orkas("service", "stop")
    others = ("app/package.json", "other/deploy.sh", "docs/tax")
    assert possible(either, **{name: reading(either.home / name) for name in others}) == set()


def test_a_missing_path_is_created(machine):
    paths = ("~/a/state.json", "~/b/c/v1.2", "~/notes.d", "/api/v1")
    assert machine.orkas("mcp", "add", "quirky", "--", *SERVER, *paths).stdout.count("will be created") == 3
    about(machine)
    assert json.loads((machine.home / "a/state.json").read_text()) == {}
    assert [(machine.home / name).is_dir() for name in ("b/c/v1.2", "notes.d", "/api")] == [True, True, False]


@pytest.mark.parametrize("how", ["open('{}/server.ini')", "open(os.path.expanduser('~/.tool/server.ini'))"])
def test_a_failed_start_names_the_path_and_the_command_that_allows_it(either, how):
    folder = write_files(either.home / ".tool", {"server.ini": ""})
    start = (
        f"import os, sys; sys.tracebacklimit = 0; {how.format(folder)}; os.execv(sys.executable, {SERVER})"
    )
    script = write_files(either.home / "code/server", {"main.py": start}) / "main.py"
    either.orkas("mcp", "add", "picky", "--env", "MODE=fast", "--", sys.executable, script, SERVER[-1])
    said = either.error("mcp", "tools", "picky")["message"]
    command = f"orkas mcp edit custom-picky --allow {folder}/server.ini"
    assert command in said
    either.orkas(*command.split()[1:])
    assert about(either, "picky")["env"]["MODE"] == "fast"


@pytest.mark.anyio
async def test_a_new_folder_in_the_workspaces_place_gets_a_new_server(either):
    add(either)
    async with either.bridge() as first:
        await using(first, "echo")
        old = either.workspace.rename(either.root / "old")
        either.workspace.mkdir()
        async with either.bridge() as second:
            await using(second, "python", code="open('new', 'w')")
    assert [(each / "new").exists() for each in (old, either.workspace)] == [False, True]


def test_the_real_filesystem_server_works(either):
    desktop = write_files(either.home / "Desktop", {"a.txt": "mine"})
    either.orkas("mcp", "add", "files", "--", peer("mcp-server-filesystem"), desktop, "~/Downloads")
    assert "mine" in calls(either, "files", "read_text_file", path=f"{desktop}/a.txt")
    calls(
        either, "files", "edit_file", path=f"{desktop}/a.txt", edits=[{"oldText": "mine", "newText": "ours"}]
    )
    calls(either, "files", "write_file", path="~/Downloads/b.txt", content="~/Downloads")
    assert [(either.home / name).read_text() for name in ("Desktop/a.txt", "Downloads/b.txt")] == [
        "ours",
        "~/Downloads",
    ]
    assert "a.txt" in calls(either, "files", "list_directory", path="~/Desktop")
    either.orkas("mcp", "edit", "files", "--allow", notes := write_files(either.home / "Notes", {"a": ""}))
    assert f"Give the full path, {notes}" in calls(
        either, "files", "list_directory", status=1, path="~/Notes"
    )
    said = calls(either, "files", "write_file", status=1, path=f"{desktop}/.envrc", content="")
    assert f"cannot change {desktop}/.envrc, since" in said


@pytest.mark.slow
@pytest.mark.parametrize("place", ["memory.jsonl", "notes/new/memory.jsonl"])
def test_the_real_memory_server_works(either, place):
    file = either.home / place
    either.orkas("mcp", "add", "memory", "--env", f"MEMORY_FILE_PATH={file}", "--", peer("mcp-server-memory"))
    for name in ("Ada", "Grace"):
        calls(
            either,
            "memory",
            "create_entities",
            entities=[{"name": name, "entityType": "", "observations": []}],
        )
        either.orkas("service", "stop")
    calls(either, "memory", "delete_entities", entityNames=["Ada"])
    assert [json.loads(line)["name"] for line in file.read_text().splitlines()] == ["Grace"]


def test_the_real_git_server_works(either):
    repo = make_repo(either.home / "code/app", {"README": "", "copy": "same"})
    write_files(either.home, {".gitconfig": "[user]\nname = Ada\nemail = ada@localhost\n[x]\ntoken = y"})
    either.orkas(
        "mcp", "add", "git", "--", REPO / ".venv/git-server/bin/mcp-server-git", "--repository", repo
    )
    write_files(repo, {"new": "new", "other": "same"})
    calls(either, "git", "git_create_branch", repo_path=str(repo), branch_name="topic")
    calls(either, "git", "git_checkout", repo_path=str(repo), branch_name="topic")
    calls(either, "git", "git_add", repo_path=str(repo), files=["new", "other"])
    calls(either, "git", "git_commit", repo_path=str(repo), message="Work")
    assert git(repo, "log", "-1", "--format=%an %s %D") == "Ada Work HEAD -> topic"
    assert git(repo, "status", "--short") == git(repo, "fsck") == ""


@pytest.mark.parametrize("place", ["outside", "subfolder", "worktree"])
def test_the_git_servers_failure_names_the_repo_that_it_lacks(machine, place):
    path = repo = make_repo(machine.home / "my app", {"src/a": ""})
    if place == "worktree":
        git(repo, "worktree", "add", "--detach", path := machine.workspace)
    elif place == "subfolder":
        path = machine.workspace = repo / "src"
    machine.orkas("mcp", "add", "git", "--", REPO / ".venv/git-server/bin/mcp-server-git")
    said = calls(machine, "git", "git_status", status=1, repo_path=str(path))
    assert f"orkas mcp edit custom-git --allow '{repo}'" in said


def test_a_server_that_is_given_the_home_folder_can_list_it(either):
    write_files(either.home, {"notes/a": "x", ".bashrc": "x"})
    add(either, "quirky", "~")
    attempts = {name: reading(either.home / name) for name in ("notes/a", ".bashrc")}
    assert possible(either, listing=f"os.listdir('{either.home}')", **attempts) == {"listing", "notes/a"}


def test_data_beside_a_servers_code_in_the_npx_cache_comes_along(machine):
    own = {"a/package.json": '{"dependencies": {"@x/memory": "1"}}', "a/memory.jsonl": "mine"}
    write_files(machine.home / ".npm/_npx", own | {"b/package.json": '{"dependencies": {"other": "1"}}'})
    npx = (
        write_files(machine.home / "bin", {"npx": Executable(f"#!/bin/sh\nexec {shlex.join(SERVER)}")})
        / "npx"
    )
    machine.orkas("mcp", "add", "quirky", "--", npx, "-y", "@x/memory@latest", SERVER[-1])
    cache = Path(about(machine)["env"]["npm_config_cache"], "_npx")
    assert (os.listdir(cache), (cache / "a/memory.jsonl").read_text()) == (["a"], "mine")


def test_the_real_playwright_server_works(either):
    if either.backend == "landlock" and either.abi < 9:
        pytest.skip("this Landlock refuses Unix sockets, which Chromium needs")
    either.env["DISPLAY"] = ":99"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [peer("playwright-mcp"), "--executable-path", program("chromium"), *as_root]
    either.orkas("mcp", "add", "browser", "--", *command)
    calls(either, "browser", "browser_navigate", url="data:text/html,<h1>Confined</h1>")
    assert "Confined" in calls(either, "browser", "browser_snapshot")
    calls(either, "browser", "browser_take_screenshot", filename="page.png")
    assert (either.workspace / "page.png").read_bytes().startswith(b"\x89PNG")
