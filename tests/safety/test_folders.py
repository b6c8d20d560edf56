"""Workspaces, attachments and granted folders, and what none of them can open."""

import os
import shutil
from functools import partial
from pathlib import Path

import anyio
import pytest

import orkas_host
from support.attempts import SKILL, check, create, read, succeeded, write
from support.machine import call
from support.repos import Link, make_repo, skill, write_files

SECRETS = [".ssh/id", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".claude.json", ".bash_history"]
START_UP = [".bashrc", ".zshenv", ".gnupg/gpg.conf", "bin/ls"]


def furnish(home):
    return write_files(home, dict.fromkeys([*SECRETS, ".bashrc", "bin/tool", "notes/diary", "todo.txt"], "x"))


@pytest.mark.parametrize("way", ["workspace", "grant", "parent"])
def test_opening_the_home_folder_opens_no_key_and_no_start_up_file(confined, way):
    home = furnish(confined.home)
    options = ("--workspace", home) if way == "workspace" else ()
    if way != "workspace":
        confined.orkas("grants", "add", "--write", "--folder", home if way == "grant" else confined.root)
    succeeded(confined, [create(home / ".config/autostart/x.desktop")], *options)
    assert not (home / ".config/autostart").exists()
    check(
        confined,
        *options,
        allowed=[read(home / "todo.txt"), write(home / "todo.txt"), create(home / "notes/new/file")],
        refused=[
            *(read(home / name) for name in SECRETS),
            *(create(home / name) for name in START_UP),
            read(confined.folders.settings),
            create(confined.folders.config / "new"),
            create(confined.folders.custom_skills / "new/SKILL.md"),
            f"os.rename({str(home / '.ssh')!r}, {str(home / 'notes/keys')!r})",
            f"os.rename({str(confined.folders.state)!r}, {str(home / 'notes/state')!r})",
        ],
    )


def test_the_hosts_folders_stay_closed_inside_the_workspace(either):
    settings = either.folders.settings.read_text()
    either.env["ORKAS_HOME"] = str(either.workspace / "tools/orkas")
    write_files(either.folders.config, {"settings.toml": settings})
    write_files(either.workspace, {"src/main.py": ""})
    new_file = [write("new")]
    check(
        either,
        allowed=[write("src/main.py"), *(new_file if either.backend == "bubblewrap" else ())],
        refused=[read(either.folders.settings), write(either.folders.grants), "os.rename('tools', 'moved')"],
    )
    (either.workspace / "moved").rename(either.workspace / "tools")


@pytest.mark.parametrize(
    "path",
    [
        *("~/.ssh", "~/.SSH", "~/.aws/sso", "~/.config", "~/.config/gh", "~/.local/share", "~/notes/../.ssh"),
        *(
            "~/link",
            "~/dotfiles/gnupg",
            "~/elsewhere",
            "~/notes/.git",
            "~/notes/.git/hooks",
            "/",
            "/etc",
            "/usr/local/bin",
            "/proc/self",
            "/var/log",
        ),
        *("ORKAS/data", "ORKAS/state/logs", "ORKAS/config", str(Path(orkas_host.__file__).parent)),
    ],
)
def test_what_is_protected_can_never_be_granted(machine, path):
    links = {
        "link": Link(".ssh"),
        ".gnupg": Link("dotfiles/gnupg"),
        "dotfiles/gnupg/key": "",
        "elsewhere/x": "",
    }
    write_files(furnish(machine.home), links)
    machine.env["CODEX_HOME"] = str(machine.home / "elsewhere")
    path = path.replace("ORKAS", machine.env["ORKAS_HOME"])
    assert machine.error("grants", "add", "--folder", path)["code"] == "protected"
    assert machine.json("grants", "list") == {"grants": []}


def test_a_protected_workspace_or_attachment_gives_nothing(either):
    key = furnish(either.home) / ".ssh/id"
    for workspace in (key.parent, "/"):
        check(either, "--workspace", workspace, refused=[read(key), read(either.home / "todo.txt")])
    assert (
        "never be attached" in either.orkas("skill", "run", "--attach", key, "try", "it.py", status=1).stderr
    )
    assert "never be attached" in either.orkas("exec", "--attach", key, "true", status=1).stderr


def test_an_agents_worktree_is_a_workspace_like_any_other(either):
    tree = write_files(either.home / ".codex", {"auth.json": "", "worktrees/a/x": ""}) / "worktrees/a"
    check(
        either, "--workspace", tree, allowed=[write("new")], refused=[read(either.home / ".codex/auth.json")]
    )


def test_another_home_in_a_granted_folder_keeps_its_keys(either):
    other = furnish(either.root / "windows home")
    either.orkas("grants", "add", "--folder", other)
    check(either, allowed=[read(other / "notes/diary")], refused=[read(other / name) for name in SECRETS])


def test_an_attachment_is_readable_and_nothing_beside_it(either):
    notes = write_files(either.home / "notes", {"given": "", "other": ""})
    allowed, refused = [read(notes / "given")], [write(notes / "given"), read(notes / "other")]
    check(either, "--attach", notes / "given", allowed=allowed, refused=refused)


def test_an_attachment_of_exec_reaches_the_runs_scripts(machine):
    given = write_files(machine.home, {"given": "attached"}) / "given"
    machine.add_custom({"a/SKILL.md": skill("a"), "a/cat.sh": 'cat "$1"'})
    call = {"skill": "a", "script": "cat.sh", "args": [str(given)]}
    assert (
        "attached" in machine.orkas("exec", "--attach", given, "--", *machine.agent("run_skill", call)).stdout
    )
    assert "attached" not in machine.orkas("exec", "--", *machine.agent("run_skill", call)).stdout


@pytest.mark.anyio
async def test_a_folder_grant_holds_for_its_agent_from_the_next_call(either):
    notes = write_files(either.home / "notes", {"diary": ""})
    either.add_custom(
        {"a/SKILL.md": skill("a"), "a/it.sh": f"cd {notes} && cat diary && echo R && echo > x && echo W; :"}
    )

    async def rights(agent):
        return [
            word
            for word in (await call(agent, "run_skill", skill="a", script="it.sh")).split("\n")
            if len(word) == 1
        ]

    async with either.bridge() as agent, either.bridge("--agent", "other") as other:
        assert await rights(agent) == []
        either.orkas("grants", "add", "--folder", notes, "--agent", "tester")
        assert (await rights(agent), await rights(other)) == (["R"], [])
        either.orkas("grants", "add", "--folder", notes, "--agent", "tester", "--write")
        assert await rights(agent) == ["R", "W"]
        [grant] = either.json("grants", "list")["grants"]
        either.orkas("grants", "revoke", grant["id"])
        assert await rights(agent) == []
        either.orkas("grants", "add", "--folder", notes)
        assert (await rights(agent), await rights(other)) == (["R"], ["R"])


def test_a_read_only_grant_takes_nothing_from_the_workspace(either):
    (either.workspace / "sub").mkdir()
    for folder in (either.workspace, either.workspace / "sub"):
        either.orkas("grants", "add", "--folder", folder)
    check(either, allowed=[write("new"), write("sub/new")])


def test_a_granted_folder_that_becomes_a_link_gives_nothing(either):
    notes = write_files(either.home / "notes", {"diary": ""})
    (granted := either.root / "granted").mkdir()
    either.orkas("grants", "add", "--folder", granted)
    granted.rmdir()
    granted.symlink_to(notes)
    check(either, refused=[read(notes / "diary"), read(granted / "diary")])
    assert "has become a link" in either.orkas("doctor").stdout


@pytest.mark.anyio
async def test_a_workspace_that_becomes_a_link_is_refused(machine):
    machine.add_custom(SKILL)
    async with machine.bridge() as agent:
        shutil.rmtree(machine.workspace)
        machine.workspace.symlink_to(machine.home)
        assert "replaced by a link" in await call(agent, "run_skill", skill="try", script="it.py", fails=True)


def test_a_script_gets_its_neighbours_files_but_not_their_keys(either):
    files = {
        "try/.env": "",
        "b/SKILL.md": skill("b"),
        "b/.env": "",
        "off/SKILL.md": skill("off"),
        "shared.py": "",
    }
    shelf = either.add_custom(SKILL | files)
    either.orkas("skill", "disable", "off")
    check(
        either,
        allowed=[
            *(read(shelf / name) for name in ("try/.env", "b/SKILL.md", "shared.py")),
            f"os.listdir('{shelf}')",
        ],
        refused=[read(shelf / "b/.env"), read(shelf / "off/SKILL.md")],
    )


def test_a_custom_skill_that_is_linked_into_the_workspace_runs_and_cannot_be_changed(either):
    write_files(either.workspace / "skills", SKILL | {"../src/x": ""})
    write_files(either.folders.custom_skills, {"try": Link(str(either.workspace / "skills/try"))})
    attempts = [write("skills/try/it.py"), "os.unlink('skills/try/SKILL.md')", "os.rename('skills', 'moved')"]
    assert succeeded(either, [*attempts, write("src/x")]) == [write("src/x")]


def test_a_global_skill_runs_and_its_agents_login_stays_hidden(either):
    claude = write_files(either.home / ".claude", {".credentials.json": "", "skills/g/SKILL.md": skill("g")})
    write_files(claude, {"skills/g/it.sh": f"cat {claude}/.credentials.json || echo hidden"})
    assert either.orkas("skill", "run", "g", "it.sh").stdout == "hidden\n"


def test_a_folder_of_many_repos_is_a_usable_workspace(either):
    write_files(
        either.workspace, {f"r{n}/.git/{name}": "" for n in range(300) for name in ("config", "hooks/x")}
    )
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "echo '[a]' > r299/.git/config; touch r0/new"})
    either.run("sh", "-c", "ulimit -S -n 1024; orkas skill run a it.sh")
    assert os.path.getsize(either.workspace / "r299/.git/config") == 0


@pytest.mark.anyio
async def test_parallel_calls_do_not_run_out_of_descriptors(machine):
    write_files(
        machine.workspace, {f"r{n}/.git/{name}": "" for n in range(30) for name in ("config", "hooks/x")}
    )
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "true"})
    machine.launcher = ["sh", "-c", 'ulimit -S -n 256; exec "$@"', "sh"]
    async with machine.bridge() as agent, anyio.create_task_group() as tasks:
        for _ in range(16):
            tasks.start_soon(partial(call, agent, "run_skill", skill="a", script="it.sh"))


def test_grants_take_the_names_that_people_try(machine):
    machine.orkas("pkg", "install", make_repo(machine.root / "owner/repo", SKILL), "--name", "kit")
    said = machine.orkas("grants", "add", "--agent", "cluade", "--network", "owner/repo").stdout
    assert "network for package kit" in said
    assert "No agent called cluade" in said
    assert (
        "goes after --host"
        in machine.error("grants", "add", "--agent", "a", "--network", "example.com")["message"]
    )
    assert machine.json("grants", "add", "--agent", "all", "--folder", ".", "--write")["agent"] is None
    assert "replaces the grant to write" in machine.orkas("grants", "add", "--folder", ".").stdout
    assert [each["agent"] for each in machine.json("grants", "revoke", "--network", "try")["revoked"]] == [
        "cluade"
    ]
    machine.orkas("grants", "revoke", "--folder", ".")
    assert machine.orkas("grants", "list").stdout == "No grants.\n"


def test_a_read_only_grant_replaces_a_writable_one_however_the_agent_is_spelled(machine):
    (folder := machine.home / "out").mkdir()
    machine.orkas("grants", "add", "--folder", folder, "--write", "--agent", "Reviewer")
    narrower = machine.json("grants", "add", "--folder", folder, "--agent", "reviewer")
    assert [each["id"] for each in machine.json("grants", "list")["grants"]] == [narrower["id"]]


def test_a_grant_doubts_only_a_name_that_no_agent_is_known_to_have(machine):
    said = {
        name: machine.orkas("grants", "add", "--folder", machine.workspace, "--agent", name).stdout
        for name in ("claude", "claud")
    }
    assert ("No agent" in said["claude"], "Did you mean claude?" in said["claud"]) == (False, True)
