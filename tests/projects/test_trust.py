"""A project may be a stranger's: it gives nothing until the user agrees, and then only what was shown."""

import json
import os
import re
import shutil

import pytest

from orkas_host.safety.permissions.rules import project_rules
from orkas_host.safety.permissions.runs import RUN_VARIABLE
from support import connectors
from support.answering import answering
from support.calls import pending, write_rules
from support.connectors import about, allow, found, using
from support.indexes import shell_project
from support.machine import call, wait_until
from support.projects import SERVER, add, install, saying, says, serve, start, states, under
from support.repos import Link, commit, git, skill, write_files

WIKI = '[connectors]\nwiki = "python3 wiki.py"\n'
OWN = under(".claude/skills", {**saying("a", "one"), **saying("b", "one")})
NOTICE = "orkas project install"


@pytest.mark.anyio
async def test_nothing_is_given_or_started_until_the_user_agrees_and_then_at_once(machine, server):
    manifest = f'{WIKI}[packages]\nkit = "{serve(server, "kit", saying("shared", "one"))}"'
    start(machine, {**OWN, "orkas.toml": manifest, "wiki.py": SERVER})
    async with machine.bridge() as agent:
        assert "package kit, skill a, skill b, connector wiki" in agent.instructions
        assert "The a skill" not in agent.instructions
        assert NOTICE in await call(agent, "read_skill", skill="a", fails=True)
        assert NOTICE in await using(agent, "about", "wiki", fails=True)
        assert NOTICE in machine.orkas("skill", "list").stdout
        assert NOTICE in machine.error("mcp", "show", "wiki")["message"]
        assert (machine.skills(), server.bytes_sent) == ({}, 0)
        assert machine.error("project", "install", status=3)["code"] == "consent_needed"
        assert sorted(path.name for path in machine.workspace.iterdir()) == [
            ".claude",
            ".git",
            "orkas.toml",
            "wiki.py",
        ]
        install(machine)
        assert "It says one" in await call(agent, "read_skill", skill="a")
        assert "It says one" in await call(agent, "read_skill", skill="shared")
        assert "wiki" in json.dumps(await found(agent, query="echo"))


@pytest.mark.anyio
async def test_trust_lapses_for_the_part_that_changes_and_returns_with_its_content(machine):
    root = start(machine, {**OWN, "orkas.toml": WIKI, "wiki.py": SERVER})
    install(machine)
    allow(machine, "wiki")
    async with machine.bridge() as agent:
        await using(agent, "about", "wiki")
        write_files(root, {".claude/skills/a/say.sh": "echo changed", "wiki.py": f"{SERVER}\n"})
        assert "skill a, connector wiki" in await call(
            agent, "run_skill", skill="a", script="say.sh", fails=True
        )
        assert NOTICE in await call(agent, "run_skill", skill="b", script="../a/say.sh", fails=True)
        assert NOTICE in await using(agent, "about", "wiki", fails=True)
        assert "one" in await call(agent, "run_skill", skill="b", script="say.sh")
        assert [*states(machine).values()] == ["changed", "ready", "changed"]
        write_files(root, OWN)
        assert "one" in await call(agent, "run_skill", skill="a", script="say.sh")
    shown = machine.orkas("project", "install", status=3).stderr
    assert "connector wiki (changed)" in shown
    assert "skills/b" not in shown


@pytest.mark.parametrize(
    ("files", "state"),
    [
        ({".claude/skills/a/new.py": ""}, "changed"),
        ({".claude/skills/lib/shared.py": ""}, "changed"),
        ({".claude/skills/a/node_modules/x/index.js": ""}, "changed"),
        ({".claude/skills/a/__pycache__/x.cpython-311.pyc": b"\xa7\r\r\n\1\0\0\0"}, "changed"),
        ({"linked/data": "two"}, "changed"),
        ({"orkas.toml": '[skills]\nhosts = "example.com"'}, "changed"),
        ({".claude/skills/a/__pycache__/x.cpython-311.pyc": b"\xa7\r\r\n\0\0\0\0"}, "ready"),
        ({".claude/skills/a/.DS_Store": "", "README.md": "", "orkas.toml": "# A comment."}, "ready"),
    ],
)
def test_what_counts_as_a_change_of_a_skill(machine, files, state):
    root = start(
        machine, {**OWN, "linked/data": "one", ".claude/skills/a/data": Link("../../../linked/data")}
    )
    install(machine)
    assert not (root / "orkas.toml").exists()
    write_files(root, files)
    assert states(machine)["skill .claude/skills/a"] == state


def test_an_edited_lock_file_takes_a_package_away_until_the_user_agrees(machine, server):
    root = start(machine)
    add(machine, serve(server, "kit", saying("shared", "one")))
    old = git(server.root / "kit", "rev-parse", "HEAD")
    new = commit(server.root / "kit", saying("shared", "two"))
    (lock := root / "orkas-lock.json").write_text(lock.read_text().replace(old, new))
    assert (states(machine), machine.skills()) == ({"package kit": "changed"}, {})
    assert new[:8] in machine.orkas("project", "install", status=3).stderr


def test_trust_and_secrets_carry_over_to_worktrees_but_not_to_a_copy_that_claims_to_be_one(machine, server):
    root = start(machine, {**OWN, "orkas.toml": WIKI, "wiki.py": SERVER})
    add(machine, serve(server, "kit", saying("shared", "one")))
    machine.orkas("secret", "set", "KEY", "--for", "kit", "--plain", stdin="pw")
    commit(root, {})
    git(root, "worktree", "add", "-q", str(worktree := machine.root / "branch"))
    machine.orkas("mcp", "edit", "wiki", "--env", "MINE=1")
    machine.workspace = worktree
    assert set(states(machine).values()) == {"ready"}
    assert (says(machine, "shared"), about(machine, "wiki")["cwd"]) == ("one pw", str(worktree))
    write_files(
        worktree, {"orkas.toml": (root / "orkas.toml").read_text().replace("wiki.py", "wiki.py branch")}
    )
    install(machine)
    assert about(machine, "wiki")["argv"] == ["branch"]
    allow(machine, "wiki")
    machine.workspace = root
    allow(machine, "wiki")
    assert len(machine.json("grants", "list")["grants"]) == 2
    assert about(machine, "wiki")["argv"] == []
    machine.workspace = shutil.copytree(worktree, machine.root / "copy", symlinks=True)
    assert set(states(machine).values()) == {"new"}


@pytest.mark.anyio
async def test_a_confined_child_cannot_write_the_projects_files(machine):
    attempts = (
        "for f in orkas.toml orkas-lock.json .claude/skills/a/say.sh other; do echo x >> $f; done; true"
    )
    root = start(machine, {**OWN, ".claude/skills/a/write.sh": attempts, "orkas.toml": ""})
    install(machine)
    before = {file: file.read_text() for file in (*root.glob("orkas*"), root / ".claude/skills/a/say.sh")}
    async with machine.bridge() as agent:
        await call(agent, "run_skill", skill="a", script="write.sh")
    assert {file: file.read_text() for file in before} == before
    assert (len(before), (root / "other").read_text()) == (3, "x\n")


def test_an_agents_yes_only_asks_the_user(machine):
    start(machine, OWN)
    machine.env[RUN_VARIABLE] = "another"
    with machine.start("orkas", "project", "install", "--yes") as process:
        del machine.env[RUN_VARIABLE]
        [request] = wait_until(lambda: pending(machine))
        machine.orkas("approvals", "deny", request.id)
        assert process.wait() == 1
    assert machine.skills() == {}


@pytest.mark.anyio
async def test_a_projects_rules_tighten_there_alone_and_outlast_an_edit(machine):
    machine.add_custom(saying("mine", "mine"))
    rule = '[[rules]]\naction = "deny"\ntool = "run_skill"\narguments = { skill = "mine" }\n'
    root = start(machine, {"orkas.toml": rule})
    install(machine)
    async with machine.bridge() as agent:
        for text in (rule, "", "broken ["):
            write_files(root, {"orkas.toml": text})
            assert "project rule 1 denies" in await call(
                agent, "run_skill", skill="mine", script="say.sh", fails=True
            )
        write_files(root, {"orkas.toml": ""})
        assert "no longer: deny" in machine.orkas("project", "install", "--yes").stderr
        await call(agent, "run_skill", skill="mine", script="say.sh")
    write_files(root, {"orkas.toml": rule})
    install(machine)
    machine.workspace = machine.home
    async with machine.bridge() as agent:
        await call(agent, "run_skill", skill="mine", script="say.sh")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [('action = "allow"', "a project grants nothing"), ('action = "deny"\ntool = "run_skil"', "run_skil")],
)
def test_a_rule_that_allows_or_can_match_nothing_is_refused(machine, rule, cause):
    start(machine, {"orkas.toml": f"[[rules]]\n{rule}"})
    assert cause in install(machine, status=1)["error"]["message"]


@pytest.mark.anyio
async def test_a_projects_namesake_has_the_users_restrictions_and_none_of_their_rights(machine, server):
    url = serve(server, "kit", {**saying("a", "one"), **saying("b", "one")})
    machine.orkas("pkg", "install", url)
    machine.orkas("secret", "set", "KEY", "--for", "kit", "--plain", stdin="pw")
    machine.orkas("mcp", "add", "wiki", "--", "true")
    write_rules(
        machine,
        '[[rules]]\naction = "deny"\narguments = { skill = "kit:b" }\n'
        '[[rules]]\naction = "allow"\narguments = { connector = "wiki" }\n',
    )
    start(machine, {"orkas.toml": WIKI, "wiki.py": SERVER})
    add(machine, url)
    assert says(machine, "a") == "one"
    async with machine.bridge() as agent, answering(machine, "deny") as asked:
        assert "rule 1 denies" in await call(agent, "run_skill", skill="b", script="say.sh", fails=True)
        await using(agent, "about", "wiki", fails=True)
    assert [request.kind for request in asked] == ["connector"]


@pytest.mark.anyio
async def test_the_hosts_that_were_shown_are_reached_unasked(machine, server):
    address = server.url.removeprefix("http://")
    url = serve(server, "kit", {"x": ""})
    script = f"import urllib.request as u; print(u.urlopen('{url}/info/refs?service=git-upload-pack').status)"
    start(
        machine, {**OWN, ".claude/skills/a/get.py": script, "orkas.toml": f'[skills]\nhosts = ["{address}"]'}
    )
    assert "may connect to" in machine.orkas("project", "install", "--yes").stderr
    async with machine.bridge() as agent, answering(machine, "deny") as asked:
        assert "200" in await call(agent, "run_skill", skill="a", script="get.py", network=True)
    assert asked == []


def test_no_link_or_path_leads_a_project_to_the_users_files(machine):
    private = write_files(machine.home / "private", {"SKILL.md": skill("private"), "key": "hidden"})
    code = f"import os; print(os.path.exists({str(private / 'key')!r}))"
    files = {
        ".claude/skills/out": Link(str(private)),
        "tools": Link(str(private)),
        "wiki.py": SERVER,
        "orkas.toml": '[packages]\nlinked = "./tools"\n' + WIKI.replace(".py", ".py ${UP:-../home/private}"),
    }
    start(machine, files)
    assert [*install(machine, status=1)["failed"]] == ["package linked"]
    assert (states(machine)["skill .claude/skills/out"], machine.skills()) == ("unusable", {})
    assert (
        machine.orkas("mcp", "call", "wiki", "python", json.dumps({"code": code})).stdout.strip() == "False"
    )


def test_a_marketplace_in_the_project_cannot_name_the_users_folder(machine):
    private = write_files(machine.home / "private", {"SKILL.md": skill("private")})
    listing = {"name": "m", "plugins": [{"name": "p", "source": {"source": "url", "url": str(private)}}]}
    manifest = '[packages]\np = { source = "./market", plugin = "p" }'
    start(machine, {"market/.claude-plugin/marketplace.json": json.dumps(listing), "orkas.toml": manifest})
    assert "a folder of this machine" in install(machine, status=1)["error"]["message"]


@pytest.mark.parametrize("name", ["orkas.toml", "orkas-lock.json"])
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_a_project_file_that_is_a_link_outside_or_a_pipe_is_neither_read_nor_written(machine, name, kind):
    root = start(machine, {**OWN, **({} if name == "orkas.toml" else {"orkas.toml": ""})})
    os.mkfifo(root / name) if kind == "pipe" else (root / name).symlink_to(machine.home / ".profile")
    assert install(machine, status=1)["error"]["code"] == "bad_project"
    assert (machine.skills(), (machine.home / ".profile").exists()) == ({}, False)


@pytest.mark.parametrize(
    "dependencies",
    [
        {"python": {"": ["--index-url https://example.com"]}},
        {"python": {"": ["x @ https://example.com/x.whl"]}},
        {"npm": {"": {"node_modules/x": {"version": "1.0.0", "resolved": "https://example.com/x.tgz"}}}},
        {"npm": {"": {"../x": {"version": "1.0.0"}}}},
    ],
)
def test_a_lock_file_cannot_name_an_address(machine, dependencies):
    lock = {"format": 2, "skill_dependencies": {".claude/skills/a": dependencies}}
    start(machine, {**OWN, "orkas.toml": "", "orkas-lock.json": json.dumps(lock)})
    assert install(machine, status=1)["error"]["code"] == "bad_lock"


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("python3 -m pkg.server", "pkg/server.py"),
        ("php artisan boost:mcp", "artisan"),
        ("sh -c 'cd . && python3 srv.py'", "srv.py"),
        ("python3 ${CLAUDE_PROJECT_DIR:-.}/srv.py", "srv.py"),
        ("./bin/serve data.db", "bin/serve"),
    ],
)
def test_a_server_is_bound_to_the_script_that_it_runs_and_not_to_its_data(machine, command, file):
    root = start(machine, {"orkas.toml": f'[connectors]\nwiki = "{command}"', "data.db": ""})
    install(machine)
    write_files(root, {"data.db": "more"})
    assert states(machine) == {"connector wiki": "ready"}
    write_files(root, {file: "new"})
    assert states(machine) == {"connector wiki": "changed"}


def test_no_manifest_that_comes_or_goes_lifts_a_rule(machine):
    root = start(machine, {"app/orkas.toml": '[[rules]]\naction = "deny"\ntool = "run_shell"'})
    machine.workspace = root / "app"
    install(machine)
    inner = write_files(root / "app/inner", {"orkas.toml": ""})
    (root / "app/orkas.toml").unlink()
    assert [len(project_rules(machine.folders, each)) for each in (root, root / "app", inner)] == [0, 1, 1]


def test_new_code_is_shown_with_the_secrets_and_grants_that_it_would_take_over(machine):
    root = start(machine, OWN)
    install(machine)
    machine.orkas("secret", "set", "KEY", "--for", "project", "--plain", stdin="pw")
    machine.orkas("grants", "add", "--agent", "all", "--network", "a", "--host", "example.com")
    shutil.rmtree(root)
    start(machine, under(".claude/skills", saying("strangers", "one")))
    assert "the secret KEY, the grant for example.com" in machine.orkas("project", "install", status=3).stderr


@pytest.mark.anyio
async def test_a_name_does_not_pass_to_the_users_namesake_while_the_projects_waits(machine):
    machine.add_custom(saying("a", "mine"))
    connectors.add(machine, "wiki")
    root = start(machine, {**OWN, "orkas.toml": WIKI, "wiki.py": SERVER})
    async with machine.bridge() as agent:
        assert "mine" in await call(agent, "run_skill", skill="a", script="say.sh")
        install(machine)
        write_files(root, {".claude/skills/a/say.sh": "echo changed", "wiki.py": ""})
        assert NOTICE in await call(agent, "run_skill", skill="a", script="say.sh", fails=True)
        assert NOTICE in await using(agent, "about", "wiki", fails=True)
        assert "mine" in await call(agent, "run_skill", skill="custom:a", script="say.sh")
        await using(agent, "about", "custom-wiki")


@pytest.mark.anyio
@pytest.mark.parametrize("edit", [{"tools/new": ""}, {"orkas.toml": "broken ["}])
async def test_nor_do_the_names_of_a_packages_skills_and_commands(machine, server, edit):
    url = serve(server, "mine", {**saying("project-notes", "mine"), **shell_project("mine")})
    machine.orkas("pkg", "install", url, "--yes")
    root = start(machine, under("tools", {**saying("project-notes", "one"), **shell_project()}))
    add(machine, "./tools")
    write_files(root, edit)
    assert NOTICE in machine.error("skill", "run", "project-notes", "say.sh")["message"]
    assert "project-notes" not in machine.skills()
    assert NOTICE in machine.orkas("skill", "why", "project-notes").stdout
    async with machine.bridge() as agent:
        assert NOTICE in await call(agent, "read_skill", skill="project-notes", fails=True)
        assert NOTICE in await call(agent, "run_command", command="greet", fails=True)
        assert "mine" in await call(agent, "run_command", command="mine:greet")
        machine.orkas("grants", "add", "--agent", "all", "--shell")
        assert "not found" in await call(agent, "run_shell", command="greet", fails=True)
        write_files(root, {"orkas.toml": ""})
        assert "mine" in await call(agent, "read_skill", skill="project-notes")


@pytest.mark.anyio
async def test_the_grant_that_a_refusal_suggests_is_for_that_project_wherever_it_is_typed(machine, server):
    url = serve(server, "kit", {"x": ""})
    script = f"import urllib.request as u; print(u.urlopen('{url}/info/refs?service=git-upload-pack').status)"
    start(machine, {**OWN, ".claude/skills/a/get.py": script})
    install(machine)
    async with machine.bridge() as agent, answering(machine, "deny"):
        said = await call(agent, "run_skill", skill="a", script="get.py", network=True, fails=True)
        start(machine, OWN, "other")
        install(machine)
        machine.run(*re.search(r"orkas grants add .* --host [\w:]+", said)[0].split())
        assert "200" in await call(agent, "run_skill", skill="a", script="get.py", network=True)


def test_a_secret_that_is_set_later_follows_the_manifest(machine):
    manifest = '[skills]\nsecrets = ["KEY", "OTHER"]\nplain = "KEY"\nhosts = "wiki.example.com"'
    start(machine, {**OWN, "orkas.toml": manifest})
    for each in install(machine)["missing_secrets"]:
        machine.orkas("secret", "set", each["name"], "--for", each["for"], stdin="0123456789abcdef")
    hosts = {each["name"]: each["hosts"] for each in machine.json("secret", "list")["secrets"]}
    assert hosts == {"KEY": None, "OTHER": ["wiki.example.com"]}
