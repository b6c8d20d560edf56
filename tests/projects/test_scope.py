"""Who sees what a project brings, what projects share, and what is pruned."""

import json
import shutil

import pytest

from support import providers
from support.connectors import about, allow, found, using
from support.indexes import shell_project
from support.machine import call, search
from support.plugins import plugin, prompt
from support.projects import SERVER, add, install, saying, says, serve, start, states, stored, under
from support.repos import Link, commit, git, write_files


def test_two_projects_and_the_user_have_three_commits_of_one_package(machine, server):
    url = serve(server, "kit", {**saying("a", "users"), **saying("b", "users")})
    machine.orkas("pkg", "install", url)
    roots = {}
    for name in ("first", "second"):
        serve(server, "kit", saying("a", name))
        roots[name] = start(machine, folder=name)
        add(machine, url, "--skill", "a")
    for expected, root in {**roots, "users": machine.home}.items():
        machine.workspace = root
        assert (says(machine, "a"), says(machine, "kit:a"), says(machine, "b")) == (
            expected,
            expected,
            "users",
        )
    machine.workspace = roots["first"]
    why = machine.json("skill", "why", "a")
    assert (why["winner"]["qualified_id"], why["winner"]["tier"]) == ("project:kit:a", "project")
    assert [(each["qualified_id"], each["state"]) for each in why["shadows"]] == [("kit:a", "shadowed")]
    assert says(machine, "package:kit:a") == "users"


def test_projects_share_an_identical_package_but_no_secret_and_the_last_one_takes_it_along(machine, server):
    url = serve(server, "kit", saying("a", "one"))
    first = start(machine, folder="first")
    add(machine, url)
    machine.orkas("secret", "set", "KEY", "--for", "kit", "--plain", stdin="pw")
    machine.orkas("skill", "disable", "a")
    second, sent = (
        start(machine, {file.name: file.read_text() for file in first.glob("orkas*")}, "second"),
        server.bytes_sent,
    )
    install(machine)
    assert (stored(machine), server.bytes_sent, says(machine, "a")) == (["kit"], sent, "one")
    machine.workspace = first
    machine.orkas("project", "remove", "kit")
    assert (stored(machine), machine.json("secret", "list")["secrets"]) == (["kit"], [])
    machine.workspace = machine.home
    shutil.rmtree(second)
    assert machine.json("project", "prune", "--yes")["forgotten"] == [str(second)]
    assert stored(machine) == []


def test_pruning_spares_what_a_worktree_uses_and_keeps_the_users_edits(machine, server):
    root = start(machine)
    add(machine, serve(server, "kit", saying("a", "one")))
    commit(root, {})
    git(root, "worktree", "add", "-q", str(worktree := machine.root / "branch"))
    [script] = machine.folders.packages.glob("kit@*/versions/*/tree/a/say.sh")
    script.write_text("echo edited")
    serve(server, "kit", saying("a", "two"))
    machine.orkas("project", "update", "--yes")
    assert stored(machine) == ["kit", "kit"]
    git(root, "worktree", "remove", str(worktree))
    [kept] = machine.json("project", "prune")["kept"]
    assert (stored(machine), (machine.root / kept / "a/say.sh").read_text()) == (["kit"], "echo edited")


def test_replacing_a_damaged_package_keeps_the_users_edits(machine, server):
    start(machine)
    add(machine, serve(server, "kit", saying("a", "one")))
    [folder] = machine.folders.packages.glob("kit@*")
    [script] = folder.glob("versions/*/tree/a/say.sh")
    script.write_text("echo edited")
    (folder / "current").unlink()
    output = machine.orkas("project", "install", "--yes").stdout
    copies = sorted(each.read_text() for each in machine.root.rglob("a/say.sh"))
    assert (says(machine, "a"), copies.count("echo edited")) == ("one", 1)
    assert "Your edits to kit are kept in" in output


def test_a_version_that_was_agreed_to_before_is_installed_again_without_a_question(machine, server):
    root = start(machine)
    add(machine, serve(server, "kit", saying("a", "one")))
    commit(root, {})
    serve(server, "kit", saying("a", "two"))
    machine.orkas("project", "update", "--yes")
    git(root, "checkout", ".")
    assert states(machine) == {"package kit": "not installed"}
    machine.orkas("project", "install")
    assert says(machine, "a") == "one"


def test_uninstall_deletes_trust_packages_secrets_and_grants_and_leaves_the_files(machine, server):
    root = start(machine, {"wiki.py": SERVER})
    add(machine, serve(server, "kit", saying("a", "one")))
    result = add(machine, "--connector", "wiki", "--secret", "DB_PASSWORD", "--", "python3", "wiki.py")
    [missing] = result["missing_secrets"]
    machine.orkas("secret", "set", missing["name"], "--for", missing["for"], stdin="a-long-password")
    assert machine.json("project", "status")["missing_secrets"] == []
    allow(machine, "wiki")
    machine.orkas("grants", "add", "--agent", "all", "--network", "kit", "--host", "example.com")
    machine.orkas("project", "uninstall", "--yes")
    assert (stored(machine), machine.json("grants", "list")["grants"]) == ([], [])
    assert "connector/" not in machine.folders.vault.read_text()
    assert (set(states(machine).values()), len([*root.glob("orkas*")])) == ({"new"}, 2)


def test_a_skill_that_each_agents_folder_links_or_copies_is_listed_once(machine):
    files = {
        **under(".agents/skills", saying("a", "one")),
        **under(".cursor/skills", saying("a", "one")),
        **under(".claude/skills/group", saying("b", "one")),
        ".claude/skills/a": Link("../../.agents/skills/a"),
    }
    root = start(machine, files)
    machine.add_custom(saying("a", "custom"))
    install(machine)
    assert {id: each["path"] for id, each in machine.skills().items()} == {
        "a": str(root / ".agents/skills/a"),
        "b": str(root / ".claude/skills/group/b"),
    }


def test_the_home_folders_skills_are_no_project(machine):
    machine.workspace = machine.home
    start(machine, under(".claude/skills", saying("a", "one")))
    machine.workspace = write_files(machine.home / "notes", {})
    assert machine.skills()["a"]["tier"] == "global"
    assert machine.error("project", "install")["code"] == "no_project"


def test_its_own_skills_get_the_secrets_that_it_names(machine):
    start(
        machine, {**under(".claude/skills", saying("a", "one")), "orkas.toml": '[skills]\nsecrets = ["KEY"]'}
    )
    assert [each["name"] for each in install(machine)["missing_secrets"]] == ["KEY"]
    machine.orkas("secret", "set", "KEY", "--for", "project", "--plain", stdin="pw")
    assert says(machine, "a") == "one pw"


@pytest.mark.anyio
async def test_an_agent_elsewhere_gets_nothing_while_one_in_the_project_gets_its_versions(machine, server):
    machine.install("greeter", shell_project("users"))
    machine.env["PATH"] = f"{machine.folders.bin}:{machine.env['PATH']}"
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    machine.orkas("mcp", "add", "wiki", "--", "true")
    start(machine, {**under(".claude/skills", saying("llamas", "one")), "wiki.py": SERVER})
    add(machine, serve(server, "greeter", shell_project("projects")))
    add(machine, "--connector", "wiki", "--", "python3", "wiki.py")
    _, connector = machine.json("mcp", "list")["connectors"]
    allow(machine, "wiki")
    async with machine.bridge() as inside:
        machine.workspace = write_files(machine.root / "elsewhere", {})
        async with machine.bridge() as outside:
            for agent, expected in ((inside, "projects"), (outside, "users")):
                assert expected in await call(agent, "run_command", command="greet")
                assert expected in await call(agent, "run_shell", command="greet")
                assert ("llamas" in await search(agent, "llamas")) == (agent is inside)
                assert (connector["id"] in json.dumps(await found(agent))) == (agent is inside)
            assert "custom-wiki" not in inside.instructions
            await using(inside, "about", "wiki")
            assert "another project" in await using(outside, "about", connector["id"], fails=True)


@pytest.mark.anyio
async def test_a_marketplaces_plugin_brings_its_server_and_slash_command_at_the_pinned_commit(
    machine, server
):
    listing = {"name": "shop", "plugins": [{"name": "kit", "source": "./plugins/kit"}]}
    url = serve(
        server,
        "shop",
        {**under("plugins/kit", plugin()), ".claude-plugin/marketplace.json": json.dumps(listing)},
    )
    machine.orkas("market", "add", url)
    start(machine)
    add(machine, "kit@shop")
    machine.orkas("market", "remove", "shop")
    machine.orkas("project", "uninstall", "--yes")
    commit(server.root / "shop", {"plugins/kit/commands/ship.md": "Sink it."})
    install(machine, "--frozen")
    assert "PLUGIN_DATA" in about(machine, "notes")["env"]
    async with machine.bridge() as agent:
        assert "Ship <box> now." in await prompt(agent, "ship", "box")
    assert "project remove" in machine.error("mcp", "remove", "notes")["message"]
    machine.orkas("mcp", "disable", "notes")
    assert machine.error("mcp", "call", "notes", "about")["code"] == "disabled"


def test_an_import_in_a_project_does_not_take_the_projects_connector_for_the_users(machine):
    url = "https://example.com/mcp"
    start(machine, {"orkas.toml": f'[connectors]\ndocs = "{url}"'})
    install(machine)
    write_files(
        machine.home, {".claude.json": json.dumps({"mcpServers": {"docs": {"type": "http", "url": url}}})}
    )
    machine.orkas("mcp", "import", "--yes")
    machine.workspace = machine.home
    assert [each["id"] for each in machine.json("mcp", "list")["connectors"]] == ["custom-docs"]


def test_a_monorepos_package_has_its_own_skills_beside_the_tops(machine):
    files = {
        **under(".claude/skills", saying("a", "top")),
        **under("apps/web/.claude/skills", saying("a", "web")),
    }
    root = start(machine, files)
    install(machine)
    machine.workspace = write_files(root / "apps/web/src", {})
    assert "orkas project install" in machine.orkas("skill", "list").stdout
    assert install(machine)["installed"] == ["skill apps/web/.claude/skills/a"]
    assert (says(machine, "a"), says(machine, "project:claude:a")) == ("web", "top")
    machine.workspace = root
    assert (says(machine, "a"), len(states(machine))) == ("top", 2)


def test_a_repo_within_a_project_has_that_project_until_it_has_its_own(machine):
    outer = start(machine, {"orkas.toml": "", **under(".claude/skills", saying("a", "outer"))})
    install(machine)
    inner = start(machine, folder="work space/inner")
    assert says(machine, "a") == "outer"
    add(machine, "--connector", "time")
    assert ((outer / "orkas.toml").read_text(), "time" in (inner / "orkas.toml").read_text()) == ("", True)


def test_the_secret_of_a_connector_that_a_colleague_has_removed_is_listed_until_it_is_pruned(machine):
    root = start(machine, {"orkas.toml": '[connectors.wiki]\ncommand = "wiki"\nsecrets = ["KEY", "OTHER"]'})
    install(machine)
    machine.orkas("secret", "set", "KEY", "--for", "wiki", stdin="a-long-password")
    write_files(root, {"orkas.toml": ""})
    install(machine)
    assert [each["name"] for each in machine.json("secret", "list")["secrets"]] == ["KEY"]
    assert "connector wiki" in machine.orkas("project", "prune", "--yes").stderr
    assert machine.json("secret", "list")["secrets"] == []


def test_the_hosts_own_agent_is_told_what_waits_and_then_has_it(machine, provider):
    provider.add_to(machine)
    start(machine, under(".claude/skills", saying("llamas", "one")))
    provider.steps += ["Hello.", providers.call("run_skill", skill="llamas", script="say.sh"), "Done."]
    machine.orkas("run", "Hi")
    assert "wait for the user" in json.dumps(provider.requests[-1].body)
    install(machine)
    machine.orkas("run", "Go")
    last = json.dumps(provider.requests[-1].body)
    assert ("The llamas skill" in last, "wait for the user" in last, "one \\n" in last) == (True, False, True)
