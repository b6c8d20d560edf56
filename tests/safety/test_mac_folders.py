"""Folders and disks that are shaped like a Mac's."""

import json
import os
import socket
import subprocess
from contextlib import chdir

import pytest

from support.attempts import check, read, succeeded, write
from support.calls import write_rules
from support.connectors import SERVER
from support.machine import REPO, program
from support.repos import Executable, skill, write_files
from support.scripted import use

APPS = "Library/Application Support"
CREDENTIALS = [
    f"{APPS}/Claude/claude_desktop_config.json",
    f"{APPS}/Code/User/mcp.json",
    f"{APPS}/Cursor/User/globalStorage/state.vscdb",
    f"{APPS}/Google/Chrome/Default/Cookies",
    f"{APPS}/Firefox/Profiles/a/logins.json",
    f"{APPS}/orkas-host-keys/a.key",
    "Library/Keychains/login.keychain-db",
    "Library/Containers/com.apple.Safari/Data/a",
    "Library/LaunchAgents/a.plist",
]


def test_a_home_as_the_workspace_does_not_open_the_librarys_credentials(either):
    write_files(either.home, dict.fromkeys([*CREDENTIALS, "Documents/a"], "x"))
    either.workspace = either.home
    refused = [attempt(either.home / name) for name in CREDENTIALS for attempt in (read, write)]
    check(either, allowed=[write(either.home / "Documents/a")], refused=refused)


@pytest.mark.cheap
@pytest.mark.parametrize("folder", ["Library", APPS, *map(os.path.dirname, CREDENTIALS)])
def test_they_cannot_be_granted(machine, folder):
    write_files(machine.home, dict.fromkeys(CREDENTIALS, "x"))
    assert (
        machine.error("grants", "add", "--agent", "a", "--folder", machine.home / folder)["code"]
        == "protected"
    )


def test_where_case_matters_a_project_may_be_called_library(machine):
    machine.workspace = write_files(machine.home / "library", {"a": "x"})
    assert succeeded(machine, [write("a")])


def test_another_apps_folder_can_be_granted(machine):
    write_files(machine.home, {f"{APPS}/Anki2/a": "x"})
    assert machine.json("grants", "add", "--agent", "a", "--folder", machine.home / APPS / "Anki2")


@pytest.mark.parametrize("configured", [None, "tcp://elsewhere.invalid:2376"])
def test_docker_desktops_socket_is_found_in_the_home_folder(machine, configured):
    if os.path.exists("/var/run/docker.sock"):
        pytest.skip("this machine has an engine of its own")
    write_files(machine.home, {".docker/config.json": "{}", ".docker/run/a": ""})
    docker = write_files(machine.workspace, {"docker": Executable(f"#!/bin/sh\nexec {' '.join(SERVER)}\n")})
    options = ["--env", f"DOCKER_HOST={configured}"] if configured else []
    machine.orkas("mcp", "add", "boxed", *options, "--allow", REPO, "--", docker / "docker", "run", "image")
    path = machine.home / ".docker/run/docker.sock"
    code = f"""
import os, socket
print(os.environ["DOCKER_HOST"], os.access({str(machine.home / ".docker/config.json")!r}, os.R_OK))
os.chdir({str(path.parent)!r})
socket.socket(socket.AF_UNIX).connect("docker.sock")
"""
    with socket.socket(socket.AF_UNIX) as engine, chdir(path.parent):
        engine.bind(path.name)
        engine.listen()
        said = machine.orkas("mcp", "call", "boxed", "python", json.dumps({"code": code})).stdout
    assert said.split()[:2] == [configured or f"unix://{path}", "False"]


@pytest.fixture
def disk(tmp_path):
    """A disk that keeps the case of names, and ignores it."""
    image, folder = tmp_path / "image", tmp_path / "disk"
    folder.mkdir()
    image.touch()
    os.truncate(image, 1 << 26)
    subprocess.run([program("mkfs.exfat"), image], check=True, capture_output=True)
    mount = [program("mount"), "-o", "loop", "-t", "exfat-fuse", image, folder]
    if subprocess.run(mount, capture_output=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}).returncode:
        pytest.skip("this machine cannot mount a disk image")
    yield folder
    subprocess.run([program("umount"), "--lazy", folder], check=True)


@pytest.mark.anyio
async def test_the_file_tools_know_a_name_in_any_case(agent, machine, disk):
    home = write_files(
        disk / "Sam", {".ssh/id": "key", f"{APPS}/Claude/a": "token", "Work/Private.txt": "mine"}
    )
    write_files(
        home, {"Work/.git/config": "", "Work/.git/HEAD": "ref: refs/heads/main\n", "Work/open.txt": "ok"}
    )
    machine.env["HOME"], machine.workspace = str(disk / "SAM"), disk / "sam"
    write_rules(machine, '[[rules]]\naction = "deny"\ntool = "read_file"\narguments.path = "*/Private.txt"\n')
    assert "ok" in await agent.does(use("read_file", path="WORK/OPEN.TXT"))
    for path in (".SSH/id", f"{APPS.lower()}/CLAUDE/a", "work/private.TXT"):
        await agent.fails(use("read_file", path=path))
    for path in ("Work/.GIT/hooks/pre-commit", "Work/.MCP.json", "Work/.Claude/Settings.json"):
        await agent.fails(use("write_file", path=path, content="x"))


def test_a_script_cannot_write_a_guarded_name_in_another_case(either, disk):
    either.workspace = write_files(disk / "work", {".git/config": "", ".git/HEAD": "ref: refs/heads/main\n"})
    (either.workspace / ".git/hooks").mkdir()
    attempts = [
        write(name) for name in (".GIT/Config", ".Git/HOOKS/pre-commit", ".MCP.JSON", ".ENVRC", "plain")
    ]
    assert succeeded(either, attempts) == attempts[-1:]


def test_a_protected_folder_cannot_be_granted_in_another_case(machine, disk):
    machine.env["HOME"] = str(write_files(disk / "Sam", {".aws/credentials": "key", "Notes/a": ""}))
    assert (
        machine.error("grants", "add", "--agent", "a", "--folder", disk / "SAM/.AWS")["code"] == "protected"
    )
    machine.orkas("grants", "add", "--agent", "a", "--folder", disk / "sam/notes")
    assert machine.json("grants", "list")["grants"][0]["subject"] == str(disk / "Sam/Notes")


def test_a_rule_for_a_script_holds_in_any_case(machine, disk):
    write_files(disk, {"tidy/SKILL.md": skill("tidy"), "tidy/scripts/wipe.py": "print('wiped')"})
    machine.folders.custom_skills.mkdir(parents=True)
    (machine.folders.custom_skills / "tidy").symlink_to(disk / "tidy")
    write_rules(
        machine, '[[rules]]\naction = "deny"\ntool = "run_skill"\narguments.script = "scripts/wipe.py"\n'
    )
    for script in ("scripts/wipe.py", "Scripts/WIPE.py"):
        said = machine.run(*machine.agent("run_skill", {"skill": "tidy", "script": script})).stdout
        assert ("wiped" in said, "rule" in said) == (False, True)


def test_a_workspace_works_where_tmp_and_var_are_links_into_private(machine):
    top = [each for each in os.scandir("/") if each.name not in ("tmp", "var", "private")]
    mounts = [
        word
        for each in top
        for word in (("--symlink", os.readlink(each)) if each.is_symlink() else ("--dev-bind", each.path))
        + (each.path,)
    ]
    for name in ("tmp", "var"):
        mounts += ["--bind", f"/{name}", f"/private/{name}", "--symlink", f"private/{name}", f"/{name}"]
    write_files(machine.root, {"outside": "x"})
    machine.orkas("config", "confinement.backend", "landlock")
    machine.launcher = [program("bwrap"), *mounts]
    try:
        allowed = [write(machine.workspace / "a"), "open(os.environ['TMPDIR'] + '/b', 'w').close()"]
        refused = [read(machine.root / "outside"), write(machine.workspace / ".mcp.json")]
        check(machine, allowed=allowed, refused=refused)
        assert machine.json("doctor")["confinement"]["backend"] == "landlock"
    finally:
        machine.orkas("service", "stop")
        machine.launcher = []
