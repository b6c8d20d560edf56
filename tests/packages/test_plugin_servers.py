"""A plugin's MCP servers are connectors that belong to its package."""

import json
import shutil

import pytest

from support.calls import asks, pending
from support.connectors import CALL, about, add, allow, use, using
from support.machine import read_until, wait_until
from support.plugins import ID, MANIFEST, SERVER, SERVER_CODE, plugin, run_in_server
from support.repos import commit, skill
from support.web import serving_web

pytestmark = pytest.mark.anyio

VERSION = "import os; print(open(os.environ['CLAUDE_PLUGIN_ROOT'] + '/VERSION').read())"
TOKEN = "real-value-0123456789"


def connectors(machine):
    return [each["id"] for each in machine.json("mcp", "list")["connectors"]]


def test_servers_wait_for_the_installs_one_consent(machine):
    server = SERVER | {"env": {"KEY": "${WIKI_KEY:-}", "MODE": "a8f3Kq92xZ7pLm4Rt6Vw1yB5"}}
    result = machine.orkas("pkg", "install", machine.source("kit", plugin(server)), status=3)
    for shown in (ID, "${PLUGIN_ROOT}/server.py", "MODE=a8f3Kq92xZ7pLm4Rt6Vw1yB5", "your variable WIKI_KEY"):
        assert shown in result.stderr
    assert (connectors(machine), sorted(machine.skills())) == ([], ["clerk", "ship", "weigh"])
    assert "orkas pkg deps kit" in machine.orkas("pkg", "info", "kit").stdout

    assert machine.json("pkg", "deps", "kit", "--yes")["connectors"] == connectors(machine) == [ID]
    assert machine.json("pkg", "info", "kit")["connectors"] == [ID]
    assert run_in_server(machine, VERSION) == "one"


def test_no_deps_adds_no_server_and_picking_skills_takes_nothing_else(machine):
    assert machine.install("kit", plugin(), "--no-deps", "--yes")["connectors"] == []
    picked = machine.install("other", plugin(), "--skill", "weigh")
    assert (picked["prompts"], picked["subagents"], picked["waiting_servers"]) == ([], [], [])
    assert {"path": "the server notes", "reason": "not picked"} in picked["left_out"]


async def test_a_server_follows_updates_and_rollbacks_and_keeps_its_data(machine):
    machine.install("kit", plugin(), "--yes")
    run_in_server(machine, "import os; open(os.environ['PLUGIN_DATA'] + '/notes', 'w').write('mine')")
    allow(machine, ID)
    commit(machine.root / "sources/kit", {"VERSION": "two"})
    async with machine.bridge() as agent:
        assert "one" in await using(agent, "python", ID, code=VERSION)
        assert machine.json("pkg", "update", "kit")["updated"]
        assert await asks(machine, agent, use("python", ID, code=VERSION), CALL)
        assert run_in_server(machine, VERSION) == "two"
        assert (
            run_in_server(machine, "import os; print(os.listdir(os.environ['PLUGIN_DATA']))") == "['notes']"
        )
        machine.orkas("pkg", "rollback", "kit")
        version, note = (await agent.call_tool(CALL, use("python", ID, code=VERSION))).content
        assert ("one" in version.text, "has been restarted" in note.text) == (True, True)


def test_a_changed_server_needs_consent_and_a_new_one_only_waits(machine):
    machine.install("kit", plugin(), "--yes")
    repo = machine.root / "sources/kit"
    commit(repo, plugin(SERVER | {"env": {"A": "b"}}, "two"))
    assert "Servers changed: notes" in machine.orkas("pkg", "update", "kit", status=3).stderr
    assert run_in_server(machine, VERSION) == "one"
    commit(repo, {".mcp.json": json.dumps({"notes": SERVER, "more": SERVER})})
    assert machine.json("pkg", "update", "kit", status=3)["waiting_servers"] == ["more"]
    assert (connectors(machine), run_in_server(machine, VERSION)) == ([ID], "two")


def test_a_server_goes_with_its_package(machine):
    machine.install("kit", plugin(SERVER | {"env": {"KEY": "${KEY}"}}), "--yes")
    machine.orkas("secret", "set", "KEY", "--for", "kit", "--plain", stdin=TOKEN)
    run_in_server(machine, "import os; open(os.environ['PLUGIN_DATA'] + '/notes', 'w').write('mine')")
    allow(machine, "notes")
    assert machine.error("mcp", "remove", ID)["code"] == "in_package"
    machine.orkas("pkg", "disable", "kit")
    assert connectors(machine) == []
    machine.orkas("pkg", "enable", "kit")
    machine.orkas("mcp", "disable", ID)
    assert machine.error("mcp", "call", ID, "about")["code"] == "disabled"

    kept = machine.json("pkg", "remove", "kit", "--yes")["kept"]
    assert machine.run("cat", f"{kept}/kit/notes").stdout == "mine"
    assert (connectors(machine), machine.json("grants", "list")["grants"]) == ([], [])
    machine.orkas("pkg", "install", machine.root / "sources/kit", "--yes")
    assert machine.error("mcp", "call", ID, "about")["code"] == "missing_value"


async def test_it_cannot_pose_as_the_catalogues_and_its_calls_ask(machine):
    machine.install("time", plugin() | {".mcp.json": json.dumps({"time": SERVER})}, "--yes")
    machine.folders.settings.parent.mkdir(exist_ok=True)
    machine.folders.settings.write_text('[[rules]]\naction = "allow"\narguments = { connector = "time" }\n')
    assert machine.error("mcp", "show", "time")["code"] == "unknown_connector"
    async with machine.bridge() as agent:
        assert await asks(machine, agent, use("echo", "plugin-time"), CALL)


def test_the_users_own_connector_keeps_its_name_and_an_import_makes_no_twin(machine):
    path = machine.install("kit", plugin(), "--yes")["path"]
    add(machine, "notes", "mine", grant=False)
    assert about(machine, "notes")["argv"] == ["mine"]
    assert (
        "belongs to the package kit"
        in machine.error("mcp", "import", f"{path}/.mcp.json", "--yes")["message"]
    )
    assert connectors(machine) == ["custom-notes", ID]


def test_the_users_edits_last_through_an_update(machine):
    machine.install("kit", plugin(SERVER | {"env": {"A": "1", "B": "1"}}), "--yes")
    machine.orkas("mcp", "edit", "notes", "--env", "A=mine", "--env", "C=mine")
    commit(machine.root / "sources/kit", plugin(SERVER | {"env": {"A": "2", "B": "2"}}))
    machine.orkas("pkg", "update", "kit", "--yes")
    assert [*map(about(machine, ID)["env"].get, "ABC")] == ["mine", "2", "mine"]


def test_a_secret_does_not_follow_a_server_to_another_host(machine):
    def remote(host):
        return plugin({"url": f"https://{host}/mcp", "headers": {"Authorization": "Bearer ${KEY}"}})

    machine.install("kit", remote("api.example.invalid"), "--yes")
    machine.orkas("secret", "set", "KEY", "--for", ID, stdin=TOKEN)
    commit(machine.root / "sources/kit", remote("other.invalid"))
    machine.orkas("pkg", "update", "kit", "--yes")
    assert machine.json("mcp", "show", ID)["needs"] == ["KEY"]
    machine.orkas("pkg", "rollback", "kit")
    with serving_web(machine) as web:
        machine.orkas("mcp", "tools", ID, status=1)
    assert web.seen[0]["headers"]["authorization"] == f"Bearer {TOKEN}"


SETTINGS = {
    "api_token": {"description": "The token", "sensitive": True, "required": True},
    "region": {"description": "The region"},
    "retries": {"default": 3},
}


def test_settings_are_asked_for_and_the_sensitive_ones_go_into_the_vault(machine):
    server = SERVER | {"env": {"TOKEN": "${user_config.api_token}", "REGION": "${user_config.region}"}}
    files = plugin(server, userConfig=SETTINGS) | {"commands/where.md": "In ${user_config.region}."}
    with machine.in_terminal("orkas", "pkg", "install", machine.source("kit", files)) as (process, terminal):
        for question, answer in {"[y/N]": "y", "The token": TOKEN, "The region": "north"}.items():
            read_until(terminal, question)
            terminal.write(f"{answer}\n".encode())
        read_until(terminal, "Installed kit")
        assert process.wait() == 0
    given = about(machine, ID)["env"]
    assert (given["TOKEN"][:6], given["REGION"], given["CLAUDE_PLUGIN_OPTION_RETRIES"]) == (
        "orkas0",
        "north",
        "3",
    )
    assert not any(
        TOKEN.encode() in each.read_bytes() for each in machine.folders.data.rglob("*") if each.is_file()
    )

    machine.orkas("pkg", "config", "kit", "region=south")
    assert about(machine, ID)["env"]["REGION"] == "south"
    assert "In south." in machine.orkas("skill", "show", "where").stdout
    assert machine.error("pkg", "config", "kit", f"api_token={TOKEN}", status=2)["code"] == "usage"
    machine.orkas("secret", "remove", "api_token")
    assert machine.error("mcp", "call", ID, "about")["code"] == "missing_value"


def test_a_default_is_part_of_what_the_user_agrees_to(machine):
    def with_default(url):
        return plugin({"type": "http", "url": "${user_config.url}"}, userConfig={"url": {"default": url}})

    source = machine.source("kit", with_default("https://wiki.invalid"))
    assert "https://wiki.invalid" in machine.orkas("pkg", "install", source, "--yes").stderr
    commit(source, with_default("https://[other.invalid"))
    assert "other.invalid" in machine.orkas("pkg", "update", "kit", status=3).stderr
    machine.orkas("pkg", "update", "kit", "--yes")
    assert (connectors(machine), machine.error("mcp", "tools", ID)["code"]) == ([ID], "bad_connector")


def test_a_sensitive_setting_is_stored_once_whenever_it_is_given(machine):
    showing = "import os; print(os.environ['PASSWORD'][::-1])"
    settings = {"db_password": {"sensitive": True, "required": True}}
    machine.install(
        "kit",
        plugin(SERVER | {"env": {"PASSWORD": "${user_config.db_password}"}}, userConfig=settings),
        "--no-deps",
    )
    machine.orkas("pkg", "config", "kit", "db_password", stdin="the first one")
    machine.orkas("pkg", "deps", "kit", "--yes")
    machine.orkas("mcp", "edit", ID, "--env", "MINE=1")
    assert run_in_server(machine, showing) == "the first one"[::-1]
    machine.orkas("pkg", "config", "kit", "db_password", stdin=TOKEN)
    assert run_in_server(machine, showing) == TOKEN[::-1]
    machine.orkas("pkg", "disable", "kit")
    machine.orkas("secret", "remove", "db_password")
    machine.orkas("pkg", "enable", "kit")
    assert machine.error("mcp", "call", ID, "about")["code"] == "missing_value"
    assert (
        "Only the user"
        in machine.orkas("exec", "--", "orkas", "pkg", "config", "kit", "db_password", status=1).stderr
    )


def test_two_plugins_in_a_package_do_not_share_a_setting(machine):
    files = plugin(SERVER | {"env": {"KEY": "${user_config.key}"}}, userConfig={"key": {"sensitive": True}})
    machine.install(
        "kit", {f"{name}/{path}": text for name in ("one", "two") for path, text in files.items()}, "--yes"
    )
    machine.orkas("pkg", "config", "kit", "one_key", stdin=TOKEN)
    assert ["KEY" in about(machine, id)["env"] for id in (ID, f"{ID}-2")] == [True, False]


def test_no_part_of_a_manifest_is_dropped_in_silence(machine):
    manifest = {
        "commands": {"about": {"content": "Hello"}, "extra": {"source": "./more/extra.md"}},
        "agents": ["./nope.md"],
        "mcpServers": {"text": "npx foo"},
        "outputStyles": "./styles",
    }
    files = {
        "commands/git/c.md": "A.",
        "commands/git-c.md": "B.",
        "commands/ship.toml": 'prompt = "C"',
        "more/extra.md": "D.",
    }
    files[".codex-plugin/plugin.json"] = json.dumps({"mcpServers": {"codex-only": SERVER}})
    report = machine.install("kit", plugin(**manifest) | files, "--no-deps")
    assert (report["prompts"], report["inactive"][-1]["kind"]) == (
        ["extra", "git-c", "ship"],
        "output styles",
    )
    dropped = {
        "about in commands",
        "nope.md",
        "the server text",
        "the server codex-only",
        "commands/git/c.md",
    }
    assert {each["path"] for each in report["left_out"]} == dropped


def test_a_gemini_extension(machine):
    extension = {
        "name": "kit",
        "mcpServers": {
            "notes": {"command": "python3", "args": ["${extensionPath}${/}server.py", "${workspacePath}"]}
        },
        "settings": [{"name": "Host", "envVar": "DB_HOST"}, {"name": "Password", "envVar": "DB_PASSWORD"}],
    }
    files = {
        "gemini-extension.json": json.dumps(extension),
        "GEMINI.md": "Query with care.",
        "commands/db/ask.toml": 'description = "Asks"\nprompt = "Ask {{args}}"',
        "server.py": SERVER_CODE,
    }
    said = machine.orkas("pkg", "install", machine.source("kit", files), "--yes").stdout
    assert "orkas pkg config kit DB_HOST=VALUE DB_PASSWORD" in said
    machine.orkas("pkg", "config", "kit", "DB_HOST=db", "DB_PASSWORD", stdin=TOKEN)
    assert about(machine, ID)["argv"] == [str(machine.workspace)]
    assert (
        run_in_server(machine, "import os; print(os.environ['DB_HOST'], os.environ['DB_PASSWORD'][::-1])")
        == f"db {TOKEN[::-1]}"
    )
    assert "kit:kit-context" in machine.orkas("skill", "show", "db:ask").stdout
    assert "Query with care." in machine.orkas("skill", "show", "kit:kit-context").stdout


def test_a_codex_plugin_from_a_codex_marketplace(machine):
    servers = {"mcpServers": {"notes": {"command": "python3", "args": ["./server.py"], "cwd": "."}}}
    listing = {
        "name": "shop",
        "plugins": [{"name": "kit", "source": {"source": "local", "path": "./plugins/kit"}}],
    }
    files = {
        ".agents/plugins/marketplace.json": json.dumps(listing),
        "plugins/kit/.codex-plugin/plugin.json": json.dumps(
            {"name": "kit", "mcpServers": "./servers.json", "apps": "./.app.json"}
        ),
        "plugins/kit/.app.json": json.dumps({"apps": {"mail": {"id": "1"}}}),
        "plugins/kit/servers.json": json.dumps(servers),
        "plugins/kit/server.py": SERVER_CODE,
    }
    machine.orkas("market", "add", machine.source("shop", files))
    assert machine.json("market", "install", "kit", "--yes")["inactive"] == [
        {"name": "mail", "kind": "ChatGPT apps"}
    ]
    found = about(machine, ID)
    assert found["cwd"] == found["env"]["PLUGIN_ROOT"]


def test_a_servers_own_dependencies_are_installed_and_built(machine, index):
    project = {"dependencies": {"leftpad": "1"}, "scripts": {"build": "mkdir dist && cp main.js dist"}}
    start = """require('leftpad')
    require('child_process').spawnSync('python3', [__dirname + '/../../server.py'], {stdio: 'inherit'})"""
    server = {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/mcp/dist/main.js"]}
    files = plugin(server) | {"mcp/package.json": json.dumps(project), "mcp/main.js": start}
    result = machine.orkas("pkg", "install", machine.source("kit", files), "--yes")
    assert "mcp/package.json (npm): leftpad@1" in result.stderr
    assert run_in_server(machine, VERSION) == "one"


def test_a_repo_of_plugins_shares_equal_servers_and_skips_its_fixtures(machine):
    def one(folder, **servers):
        return {
            f"{folder}/{MANIFEST}": "{}",
            f"{folder}/.mcp.json": json.dumps(servers),
            f"{folder}/s/SKILL.md": skill(folder[0]),
        }

    wiki, other = ({"url": f"https://{host}.invalid"} for host in ("wiki", "other"))
    files = (
        one("a", wiki=wiki, mail={"type": "http", "url": ""})
        | one("b", wiki=wiki)
        | one("c", wiki=other)
        | one("tests/d", d=wiki)
    )
    installed = machine.install("kit", files | {".mcp.json": json.dumps({"dev": wiki})}, "--yes")
    assert installed["connectors"] == ["plugin-kit-wiki", "plugin-kit-wiki-2"]
    assert {"path": "the server mail", "reason": "it has no address"} in installed["left_out"]


@pytest.mark.parametrize(("answer", "status"), [("allow", 0), ("deny", 1)])
def test_an_agents_install_waits_for_the_user(machine, answer, status):
    command = [
        "orkas",
        "exec",
        "--agent",
        "bot",
        "--",
        "orkas",
        "pkg",
        "install",
        machine.source("kit", plugin()),
    ]
    machine.run(*command, "--no-deps", status=3)
    with machine.start(*command, "--yes") as process:
        [request] = wait_until(lambda: pending(machine))
        assert machine.json("pkg", "list")["packages"] == []
        assert all(text in machine.orkas("approvals", "list").stdout for text in (ID, "the command ship"))
        machine.orkas("approvals", answer, request.id)
        assert process.wait() == status
    assert connectors(machine) == ([ID] if answer == "allow" else [])


def test_the_lock_file_brings_it_elsewhere_and_doctor_repairs_it(machine):
    machine.install("kit", plugin(), "--yes")
    machine.orkas("pkg", "lock")
    machine.orkas("pkg", "remove", "kit", "--yes")
    machine.orkas("pkg", "sync", "--yes")
    shutil.rmtree(machine.folders.plugin_servers)
    assert ID in machine.error("pkg", "doctor")["message"]
    machine.orkas("pkg", "doctor", "--repair")
    assert run_in_server(machine, VERSION) == "one"
