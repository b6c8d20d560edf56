import json
import shutil

import pytest

from support.indexes import python_project
from support.repos import commit, git, make_repo, skill

LISTING = ".claude-plugin/marketplace.json"


def listing(*plugins, name="acme", **more):
    return {LISTING: json.dumps({"name": name, "plugins": plugins, **more})}


def marketplace_skills(machine):
    skills = machine.json("skill", "list")["skills"]
    return [
        each["id"] for each in skills if each["tier"] == "marketplace" and not each["id"].startswith("orkas-")
    ]


@pytest.fixture
def market(machine, server):
    def add(files, name="market"):
        repo = make_repo(server.root / name, files)
        return repo, machine.json("market", "add", f"{server.url}/{name}")

    return add


def test_a_plugin_is_installed_into_the_marketplace_tier_and_starts_nothing(machine, market):
    touch = {"command": "touch", "args": [str(machine.root / "activated")]}
    entry = {
        "name": "charts",
        "source": "./plugins/charts",
        "description": "Draws plots",
        "lspServers": {"lsp": touch},
    }
    files = {
        "plugins/charts/skills/plot/SKILL.md": skill("plot"),
        "plugins/charts/.mcp.json": json.dumps({"bare": touch}),
        "plugins/charts/.claude-plugin/plugin.json": json.dumps({"mcpServers": "./more.json"}),
        "plugins/charts/more.json": json.dumps({"mcpServers": {"wrapped": touch}}),
        "plugins/charts/hooks/hooks.json": json.dumps(
            {"description": "x", "hooks": {"SessionStart": [touch]}}
        ),
        "plugins/maps/skills/map/SKILL.md": skill("map"),
    }
    market(files | listing({"name": "maps", "source": "./plugins/maps", "keywords": ["plot"]}, entry))
    machine.install("older", {"SKILL.md": skill("plot")})

    assert [each["id"] for each in machine.json("market", "search", "draw", "plots")["plugins"]] == [
        "charts@acme"
    ]
    said = machine.orkas("market", "install", "charts", "--yes").stdout

    assert "Connectors: plugin-charts-bare, plugin-charts-wrapped" in said
    assert "(hooks): SessionStart\nNot activated (LSP servers): lsp" in said
    assert marketplace_skills(machine) == ["plot"]
    assert [each["installed"] for each in machine.json("market", "search")["plugins"]] == [False, True]
    assert not (machine.root / "activated").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["github", "url", "git-subdir"])
def test_an_entry_pinned_in_another_repo_follows_its_pin(machine, server, market, kind):
    (machine.home / ".gitconfig").write_text(f'[url "{server.url}/"]\ninsteadOf = https://github.com/\n')
    other = make_repo(server.root / "acme/other", {"sub/skills/a/SKILL.md": skill("a")})
    pins = [git(other, "rev-parse", "HEAD"), *(commit(other, {f"sub/{n}/SKILL.md": skill(n)}) for n in "bc")]
    where = {
        "github": {"repo": "acme/other"},
        "url": {"url": f"{server.url}/acme/other"},
        "git-subdir": {"url": "acme/other", "path": "sub"},
    }

    def pinned(sha):
        return listing({"name": "far", "source": {"source": kind, **where[kind], "ref": "main", "sha": sha}})

    repo, _ = market(pinned(pins[0]))
    assert machine.json("market", "install", "far@acme")["commit"] == pins[0]
    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "current"

    commit(repo, pinned(pins[1]))
    assert machine.json("pkg", "outdated")["packages"][0]["latest"] == pins[1]
    machine.orkas("pkg", "update", "far")
    assert marketplace_skills(machine) == ["a", "b"]

    commit(repo, listing())
    assert machine.json("pkg", "outdated", status=1)["packages"][0]["status"] == "failed"
    assert machine.json("market", "remove", "acme")["installed"] == ["far"]
    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "pinned"


@pytest.mark.slow
def test_plugins_that_share_a_repo_take_their_own_skills(machine, market):
    files = {f"skills/{name}/SKILL.md": skill(name) for name in "abc"} | {
        "plugins/short/SKILL.md": skill("d")
    }
    entries = [
        {"name": "first", "source": "./", "skills": ["./skills/a", "./skills/b/"]},
        {"name": "second", "source": "./", "skills": "./skills/c"},
        {"name": "third", "source": "short"},
    ]
    market(files | listing(*entries, metadata={"pluginRoot": "./plugins"}, renames={"old": "third"}))
    installed = [machine.json("market", "install", name)["skills"] for name in ("first", "second", "old")]
    assert installed == [["a", "b"], ["c"], ["d"]]

    machine.orkas("market", "remove", "second", "--yes")
    machine.orkas("pkg", "lock")
    shutil.rmtree(machine.env["ORKAS_HOME"])
    machine.orkas("pkg", "sync")
    assert marketplace_skills(machine) == ["a", "b", "d"]
    assert [each["name"] for each in machine.json("market", "list")["markets"]] == ["acme"]


@pytest.mark.slow
def test_a_plugins_dependencies_and_a_new_source_need_consent(machine, server, market, index):
    def entry(repo):
        make_repo(server.root / repo, python_project(repo))
        return listing({"name": "tool", "source": {"source": "url", "url": f"{server.url}/{repo}"}})

    repo, _ = market(entry("first"))
    machine.orkas("market", "install", "tool", status=3)
    machine.orkas("market", "install", "tool", "--yes")
    commit(repo, entry("second"))
    assert "/second, no longer" in machine.orkas("pkg", "update", "tool", status=3).stderr
    assert machine.shim("greet") == "first 1.0"


def test_a_bad_entry_is_named_and_none_reaches_the_users_own_folders(machine, market):
    private = machine.source("private", {"SKILL.md": skill("secret")})
    sources = [
        "../outside",
        str(private),
        {"source": "url", "url": private.as_uri()},
        {"source": "url", "url": str(private)},
        {"source": "git-subdir", "url": "acme/x", "path": "../up"},
        {"source": "npm", "package": "x"},
        None,
    ]
    entries = [{"name": f"bad{number}", "source": source} for number, source in enumerate(sources)]
    good = {"name": "good", "source": "./"}
    _, added = market(listing(*entries, 7, {"name": "../x", "source": "./"}, good, good))

    assert (added["plugins"], len(added["left_out"])) == (["good"], len(sources) + 3)
    assert "npm, not a git repo" in machine.error("market", "install", "bad5")["message"]


def test_a_plugin_with_only_a_server_installs_and_one_with_only_hooks_says_so(machine, market):
    files = {"p/.mcp.json": '{"db": {"command": "x"}}', "h/hooks/hooks.json": '{"hooks": {"Stop": []}}'}
    market(files | listing({"name": "db", "source": "./p"}, {"name": "nag", "source": "./h"}))
    assert machine.json("market", "install", "db", "--yes")["connectors"] == ["plugin-db"]
    assert "Stop (hooks)" in machine.error("market", "install", "nag")["message"]


def test_names_are_never_guessed_or_taken_over(machine, server, market):
    files = {"SKILL.md": skill("a")}
    repo, _ = market(files | listing({"name": "kit", "source": "./"}))
    make_repo(server.root / "twin", files | listing({"name": "kit", "source": "./"}))
    assert machine.error("market", "add", f"{server.url}/twin")["code"] == "name_taken"
    machine.orkas("market", "add", f"{server.url}/twin", "--name", "twin")
    assert "kit@acme or kit@twin" in machine.error("market", "install", "kit")["message"]
    machine.orkas("market", "install", "kit@twin")
    assert machine.error("market", "install", "kit@acme")["code"] == "name_taken"

    commit(repo, listing({"name": "kite", "source": "./"}))
    machine.orkas("market", "update")
    assert "Did you mean kite?" in machine.error("market", "install", "kit@acme")["message"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"SKILL.md": ""}, "has no file"), ({LISTING: "{"}, "line 1"), ({LISTING: "[]"}, "no list")],
)
def test_what_is_no_marketplace(machine, files, cause):
    assert cause in machine.error("market", "add", machine.source("x", files))["message"]


def test_a_damaged_list_is_reported_and_never_overwritten(machine, market):
    _, added = market(listing())
    (stored := machine.folders.markets / "acme.json").write_text("{")
    assert machine.error("market", "add", added["source"])["code"] == "damaged_state"
    assert "damaged" in machine.json("pkg", "doctor", status=1)["problems"][0]
    assert machine.json("market", "remove", "acme")["kept"].endswith("acme.json")
    assert not stored.exists()


def test_a_change_to_the_entry_alone_is_an_update(machine, server, market):
    make_repo(server.root / "other", {f"{name}/SKILL.md": skill(name) for name in "ab"})
    entry = {"name": "far", "source": {"source": "url", "url": f"{server.url}/other"}}
    repo, _ = market(listing(entry | {"skills": ["./a"]}))
    machine.orkas("market", "install", "far")
    commit(repo, listing(entry | {"skills": ["./a", "./b"]}))

    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "outdated"
    assert machine.json("pkg", "update", "far")["changes"]["skills"]["added"] == ["b"]
    assert machine.json("pkg", "outdated")["packages"][0]["status"] == "current"
