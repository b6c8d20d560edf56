"""The manifest as people write it, the commands that edit it, and other tools' files."""

import json
import re
import tomllib

import pytest
import yaml

from orkas_host.base.errors import OrkasError
from orkas_host.dependencies.locked import LockedDependencies
from orkas_host.projects.lock import PackagePin, ProjectLock, parse_lock
from orkas_host.projects.manifest import ConnectorEntry, parse_manifest
from orkas_host.safety.permissions.rules import parse_project_rules
from orkas_host.tools.signatures import ALL_SIGNATURES
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.servers import checked_config
from support.connectors import about
from support.indexes import python_project
from support.machine import REPO
from support.plugins import plugin, run_in_server
from support.projects import SERVER, add, install, lock_of, saying, says, serve, start, states, under
from support.repos import commit, git, write_files

CLEAN = """[packages.kit]
source = "./tools"
skills = ["a"]
hosts = ["example.com"]

[connectors.wiki]
command = ["node", "my wiki.js", "8080"]
env = { DEBUG = "true" }
"""
SPELLINGS = {
    "windows": CLEAN.replace("\n", "\r\n").replace("./tools", ".\\\\tools\\\\").encode("utf-8-sig"),
    "powershell": CLEAN.encode("utf-16"),
    "texts for lists": CLEAN.replace('["a"]', '"a"')
    .replace('["example.com"]', '"https://Example.com/"')
    .encode(),
    "one line": CLEAN.replace('["node", "my wiki.js", "8080"]', "\"node 'my wiki.js' 8080\"").encode(),
    "args": CLEAN.replace('["node", "my wiki.js", "8080"]', '"node"\nargs = ["my wiki.js", 8080]').encode(),
    "boolean": CLEAN.replace('"true"', "true").encode(),
}
COMMENTED = """# Our tools.

[packages.one] # The first.
source = "a/one" # Ask Sam.

# The second.
[packages.two]
source = "a/two"

# Servers.
[connectors]
# The wiki.
wiki = "https://example.com/mcp"
"""


def manifest_of(machine):
    return tomllib.loads((machine.workspace / "orkas.toml").read_text())


@pytest.mark.cheap
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_manifest_as_people_save_it_means_the_same(tmp_path, spelling):
    assert parse_manifest(tmp_path, SPELLINGS[spelling]) == parse_manifest(tmp_path, CLEAN.encode())


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[package]\na = "b/c"', "package is not a field"),
        ('[packages.a]\nsorce = "b/c"', "packages.a.sorce is not a field"),
        ('[packages]\na = "/srv/tools"', "nor a folder within the project"),
        ('[packages]\na = "./x/../../tools"', "nor a folder within the project"),
        ('[packages]\n"a b" = "b/c"', "cannot name"),
        ('[packages]\nKit = "b/c"\nkit = "d/e"', "is taken"),
        ('[skills]\nsecrets = ["KEY=sk-1"]', "never a value"),
        ('[skills]\nsecrets = { KEY = "sk-1" }', "never a value"),
        ('[connectors]\na = "node \'x"', "bad command"),
        ("[connectors.a]\ncommand = 3", "bad command"),
        ("format = 2", "newer"),
        ('[skills]\nsecrets = "PATH"', "decides how programs run"),
        ('[packages]\na = "./tools\\u0000"', "NUL"),
        ("packages = [", "Invalid"),
    ],
)
def test_a_fault_in_the_manifest_is_named(tmp_path, text, cause):
    with pytest.raises(OrkasError, match=cause) as raised:
        parse_manifest(tmp_path, text.encode())
    assert "sk-1" not in str(raised.value)


def test_the_manuals_manifest_is_valid(tmp_path):
    [text] = re.findall(r"```toml\n(.*?)```", (REPO / "docs/projects.md").read_text(), re.DOTALL)
    manifest = parse_manifest(tmp_path, text.encode())
    assert [checked_config(entry).transport for entry in manifest.connectors.values()] == [
        "stdio",
        "http",
        "stdio",
    ]
    assert [rule.action for rule in parse_project_rules(manifest.rules, ALL_SIGNATURES)] == ["ask"]


@pytest.mark.cheap
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("kind", "name"), [("package", "one"), ("package", "two"), ("connector", "wiki")])
def test_edits_keep_the_comments_and_the_line_ends(tmp_path, kind, name, ending):
    draft = ProjectDraft.read(write_files(tmp_path, {"orkas.toml": COMMENTED.replace("\n", ending)}))
    edited = draft.with_entry("package", "three", {"source": "a/three"}).with_entry(
        "connector", "x", {"url": "u"}
    )
    edited = edited.with_entry("package", "one", {"source": "a/one", "skills": ("s",)}).without_entry(
        kind, name
    )
    text, manifest = edited.data.decode(), edited.manifest
    assert {*manifest.packages, *manifest.connectors} == {"one", "two", "three", "wiki", "x"} - {name}
    own = ("# The first.", "# Ask Sam.") if name == "one" else ()
    assert all(comment in text for comment in re.findall("#.*", COMMENTED) if comment not in own)
    assert text.count("\n") == text.count(ending)
    assert name == "two" or f"# The second.{ending}[packages.two]" in text
    assert f"# Servers.{ending}[connectors]" in text


@pytest.mark.cheap
@pytest.mark.parametrize(
    "text",
    [
        '[connectors]\nwiki = "node w.js"',
        '[connectors]\nwiki = { command = "node w.js", env = { A = "1" } }',
        '[connectors]\nwiki.command = "node w.js"\nwiki.cwd = "src"',
        'connectors = { wiki = "node w.js" }',
        '[connectors.wiki]\ncommand = """\nnode\n[w.js]\n"""\n[connectors.wiki.env]\nA = "1"',
    ],
)
def test_every_way_to_write_an_entry_can_be_edited(tmp_path, text):
    draft = ProjectDraft.read(write_files(tmp_path, {"orkas.toml": text}))
    edited = draft.with_entry("connector", "wiki", {"command": ("x",), "env": {"B": "2"}, "cwd": ""})
    edited = edited.with_entry("connector", "new.one", {"url": "u"})
    assert edited.manifest.connectors["wiki"] == ConnectorEntry(("x",), env={"B": "2"})
    assert [*edited.without_entry("connector", "wiki").manifest.connectors] == ["new.one"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('command = "node /home/sam/wiki.js"', "outside the project"),
        ('command = "node w.js"\ncwd = "../x"', "outside the project"),
        ('url = "https://example.com"\nheaders = { X = "${file:~/.netrc}" }', "outside the project"),
        ('command = "x"\nenv = { API_KEY = "sk-proj-1234567890abcdefghij" }', "a secret: API_KEY"),
        (
            'command = "x --token ghp_1234567890abcdefghijABCDEFGHIJ123456"',
            "a secret: the one in its command",
        ),
        (
            'url = "https://example.com/mcp?api_key=sk-ant-api03-1234567890abcdefghij"',
            "a secret: the one in its URL",
        ),
        (
            'command = "x"\nenv = { DATABASE_URL = "postgres://u:hunter2secret@db/x" }',
            "a secret: DATABASE_URL",
        ),
        ('command = "docker run -v /home/sam/data:/data image"', "outside the project"),
        ('command = "x ../../home"', "outside the project"),
        ('url = "http://example.com/mcp"', "https://"),
        ('catalogue = "nothing"', "The catalogue has no"),
        ("", "no command"),
    ],
)
def test_a_connector_with_a_secret_or_a_machines_path_is_not_installed(machine, entry, cause):
    start(machine, {"orkas.toml": f"[connectors.wiki]\n{entry}"})
    assert cause in install(machine, status=1)["error"]["message"]
    assert machine.json("mcp", "list")["connectors"] == []


def test_an_add_that_fails_or_is_not_agreed_to_writes_nothing(machine, server):
    root, url = start(machine), serve(server, "kit", saying("a", "one"))
    outside = write_files(machine.root / "outside", saying("a", "one"))
    assert add(machine, f"{server.url}/gone", status=1)["error"]["code"] == "repo_not_found"
    assert add(machine, url, "--skill", "a", "--skill", "b", status=1)["error"]["code"] == "unknown_skill"
    assert "for every machine" in add(machine, str(outside), status=1)["error"]["message"]
    assert machine.error("project", "add", url, status=3)["code"] == "consent_needed"
    assert [path.name for path in root.iterdir()] == [".git"]


def test_add_writes_a_folder_from_the_top_and_a_source_without_its_login(machine, server):
    root = start(machine, under("src/tools", saying("near", "one")))
    machine.workspace = root / "src"
    add(machine, "tools")
    url = serve(server, "kit", saying("a", "one"))
    add(machine, url.replace("//", "//sam:token@") + "#main@a")
    add(machine, "--connector", "time")
    machine.workspace = root
    assert manifest_of(machine) == {
        "packages": {
            "tools": {"source": "./src/tools"},
            "kit": {"source": url, "ref": "main", "skills": ["a"]},
        },
        "connectors": {"time": {"catalogue": "time"}},
    }
    write_files(root, under("src/tools", saying("near", "two")))
    assert states(machine)["package tools"] == "changed"
    assert install(machine, "--frozen")["installed"] == ["package tools"]
    assert says(machine, "near") == "two"


def test_other_tools_files_are_taken_over_in_the_one_question(machine, server):
    skills = serve(server, "kit", {**saying("a", "one"), **saying("b", "one"), **python_project()})
    apm = serve(server, "apm", under("skills", saying("c", "locked")))
    locked = git(server.root / "apm", "rev-parse", "HEAD")
    serve(server, "apm", under("skills", saying("c", "later")))
    listing = {"name": "shop", "plugins": [{"name": name, "source": f"./{name}"} for name in ("box", "lsp")]}
    shop = {
        **under("box", plugin()),
        "lsp/README.md": "",
        ".claude-plugin/marketplace.json": json.dumps(listing),
    }
    settings = {
        "enabledPlugins": {"box@shop": True, "lsp@shop": True, "off@shop": False, "x@unknown": True},
        "extraKnownMarketplaces": {"shop": {"source": {"source": "git", "url": serve(server, "shop", shop)}}},
    }
    root = machine.workspace
    servers = {
        "wiki": {
            "command": "/usr/bin/python3",
            "args": [f"{root}/wiki.py"],
            "env": {"DB_PASSWORD": "a-long-password"},
        },
        "docs": {
            "type": "http",
            "url": "https://example.com/mcp",
            "headers": {"Authorization": "Bearer ${DOCS}"},
        },
        "mine": {"command": "node", "args": ["/home/sam/server.js"]},
    }
    where = {"repo_url": f"{server.server_port}/apm", "virtual_path": "skills/c"}
    entry = {"source": skills, "sourceUrl": skills, "sourceType": "git"}
    files = {
        "skills-lock.json": json.dumps(
            {"skills": {"a": entry, "gone": entry, "web": {"sourceType": "well-known"}}}
        ),
        "apm.yml": yaml.dump(
            {"dependencies": {"apm": [{"git": apm, "path": "skills/c"}], "mcp": ["io.github.x/y"]}}
        ),
        "apm.lock.yaml": yaml.dump({"dependencies": [{**where, "resolved_commit": locked}]}),
        ".claude/settings.json": json.dumps(settings),
        ".mcp.json": json.dumps({"mcpServers": servers}),
        "wiki.py": SERVER,
    }
    start(machine, files)
    assert "would take over" in machine.orkas("project", "install", status=3).stderr
    assert not (root / "orkas.toml").exists()
    result = install(machine)
    assert [each["name"] for each in result["missing_secrets"]] == ["DOCS"]
    assert all(
        any(name in note for note in result["notes"])
        for name in ("gone", "web", "x/y", "lsp", "unknown", "mine")
    )
    assert set(states(machine)) == {
        "package kit",
        "package c",
        "package box",
        "connector wiki",
        "connector docs",
    }
    assert (says(machine, "a"), says(machine, "c"), "b" in machine.skills()) == ("one", "locked", False)
    assert manifest_of(machine)["connectors"]["wiki"] == {
        "command": ["python3", "${workspaceFolder}/wiki.py"],
        "secrets": ["DB_PASSWORD"],
    }
    assert "DB_PASSWORD" in about(machine, "wiki")["env"]
    assert {name: (root / name).read_text() for name in files} == files
    assert machine.json("project", "install", "--frozen")["installed"] == []


def test_a_lock_file_that_pkg_lock_has_written_becomes_the_projects(machine, server):
    root, url = start(machine), serve(server, "kit", saying("a", "locked"))
    pin = {
        "name": "ours",
        "source": url,
        "commit": git(server.root / "kit", "rev-parse", "HEAD"),
        "skills": ["a"],
    }
    commit(server.root / "kit", saying("a", "later"))
    write_files(root, {"orkas-lock.json": json.dumps({"format": 1, "packages": [pin], "markets": []})})
    install(machine)
    assert (says(machine, "a"), lock_of(machine)["packages"]["ours"]["commit"]) == ("locked", pin["commit"])
    assert machine.json("pkg", "list")["packages"] == []


def test_a_skill_that_is_committed_is_not_fetched_and_one_that_is_only_installed_is_listed_once(
    machine, server
):
    url = serve(server, "kit", {**saying("kept", "newer"), **saying("ignored", "newer")})
    entries = {name: {"source": url, "sourceType": "git"} for name in ("kept", "ignored")}
    root = start(machine)
    commit(
        root,
        {
            "skills-lock.json": json.dumps({"skills": entries}),
            **under(".agents/skills", saying("kept", "ours")),
        },
    )
    write_files(root, under(".agents/skills", saying("ignored", "ours")))
    install(machine)
    assert manifest_of(machine)["packages"]["kit"]["skills"] == ["ignored"]
    assert {name: says(machine, name) for name in machine.skills()} == {"kept": "ours", "ignored": "ours"}


@pytest.mark.cheap
def test_a_lock_file_has_each_set_of_versions_once_and_reads_back_the_same(tmp_path):
    npm = {
        "node_modules/a": {"version": "1.0.0", "dependencies": {"b": "*"}},
        "node_modules/b": {"version": "2.0.0"},
    }
    one, other = (
        LockedDependencies(("npm:a",), npm={"": each})
        for each in (npm, {"node_modules/a": {"version": "0.1.0"}})
    )
    pin = PackagePin("a/b", commit="0" * 40, skill_dependencies={"x": one, "y": other})
    lock = ProjectLock(packages={"kit": pin}, skill_dependencies={".claude/skills/z": one})
    assert parse_lock(tmp_path, lock.text.encode()) == lock
    assert lock.text.count('"node_modules/b": {"version": "2.0.0"}') == 1


def test_a_config_written_as_a_template_asks_for_its_key_and_for_no_ordinary_variable(machine):
    servers = {
        "tasks": {
            "command": "tasks",
            "args": ["${PWD}/docs"],
            "env": {"ANTHROPIC_API_KEY": "YOUR_ANTHROPIC_API_KEY_HERE"},
        },
        "lan": {"url": "http://mcp.internal:8080/mcp"},
    }
    start(machine, {".mcp.json": json.dumps({"mcpServers": servers})})
    assert [each["name"] for each in install(machine)["missing_secrets"]] == ["ANTHROPIC_API_KEY"]
    assert manifest_of(machine)["connectors"] == {
        "tasks": {"command": ["tasks", "${workspaceFolder}/docs"], "secrets": ["ANTHROPIC_API_KEY"]},
        "lan": {"url": "http://mcp.internal:8080/mcp", "allow_http": True},
    }


def test_a_secret_that_the_user_gives_as_it_is_stays_so_in_the_project(machine):
    start(machine, {"wiki.py": SERVER})
    options = ("--env", "NOTES_TOKEN=0123456789abcdef", "--plain", "NOTES_TOKEN")
    machine.orkas("mcp", "add", "wiki", *options, "--", "python3", "wiki.py")
    add(machine, "--connector", "wiki")
    assert manifest_of(machine)["connectors"]["wiki"]["plain"] == ["NOTES_TOKEN"]
    assert run_in_server(machine, "import os; print(os.environ['NOTES_TOKEN'][:4])", "wiki") == "0123"


def test_a_marketplace_at_the_top_gives_its_plugins_folder_whose_settings_are_checked(machine):
    listing = {"name": "ours", "plugins": [{"name": "kit", "source": "./plugins/kit"}]}
    server = {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", "${user_config.region}"]}
    options = {"region": {"type": "string", "required": True}, "token": {"type": "string", "sensitive": True}}
    files = under("plugins/kit", plugin(server, userConfig=options))
    root = start(machine, {**files, ".claude-plugin/marketplace.json": json.dumps(listing)})
    assert [each["name"] for each in add(machine, ".", "--plugin", "kit")["missing_secrets"]] == ["region"]
    text = (root / "orkas.toml").read_text()
    for key, cause in (("regoin", "no setting regoin"), ("token", "is a secret")):
        write_files(root, {"orkas.toml": f'{text}settings = {{ {key} = "eu" }}'})
        assert cause in install(machine, status=1)["error"]["message"]
    write_files(root, {"orkas.toml": f'{text}settings = {{ region = "eu" }}'})
    assert (install(machine)["missing_secrets"], about(machine, "notes")["argv"]) == ([], ["eu"])
