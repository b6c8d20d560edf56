import hashlib
import json

import pytest

from orkas_host.connectors.config import ConnectorConfig, OAuthConfig
from orkas_host.connectors.importing.config_files import entries_in
from orkas_host.connectors.importing.entries import config_of
from orkas_host.connectors.store import Connectors
from orkas_host.safety.vault.store import Vault
from support.connectors import SERVER, about
from support.machine import REPO, read_until
from support.repos import write_files

CASES = REPO / "fixtures/mcp-configs"
URL = "https://a.example/mcp"
ONE = '{"mcpServers": {"a": {"command": "caf\u00e9", "args": ["//x"]}}}'


def stored(machine):
    connectors = Connectors(machine.folders, Vault(machine.folders, {}))
    return {each.id: connectors.open(each.id).stored.config for each in connectors.all()}


def importing(machine, content, *options, name="mcp.json", status=0):
    (file := machine.workspace / name).write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    return machine.json("mcp", "import", file, "--yes", *options, status=status)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("comments.json", {"notes": ("stdio", True), "wiki": ("http", True)}),
        ("vscode.json", {"tracker": ("stdio", True), "files": ("stdio", True)}),
        ("bare.json", {"status-page": ("sse", True), "local": ("stdio", False)}),
        ("codex.toml", {"search": ("stdio", True), "design": ("http", True)}),
        ("opencode.jsonc", {"calc": ("stdio", True), "maps": ("http", False)}),
    ],
)
def test_each_agents_config_is_imported_once_and_left_as_it_is(machine, name, expected):
    before = (CASES / name).read_bytes()
    assert machine.json("mcp", "import", CASES / name, status=3)["error"]["code"] == "consent_needed"
    assert stored(machine) == {}
    assert "sample-pw" not in machine.orkas("mcp", "import", CASES / name, "--yes").stdout
    vault = machine.folders.vault.read_bytes()
    assert machine.json("mcp", "import", CASES / name, "--yes")["imported"] == []
    listed = {
        each["id"]: (each["transport"], each["enabled"]) for each in machine.json("mcp", "list")["connectors"]
    }
    assert listed == {f"custom-{name}": facts for name, facts in expected.items()}
    assert (machine.folders.vault.read_bytes(), (CASES / name).read_bytes()) == (vault, before)


@pytest.mark.parametrize(
    ("name", "connector", "missing"),
    [
        ("comments.json", "wiki", "WIKI_TOKEN"),
        ("vscode.json", "tracker", "tracker-key"),
        ("codex.toml", "design", "DESIGN_TOKEN"),
        ("opencode.jsonc", "calc", "CALC_KEY"),
    ],
)
def test_a_value_that_is_missing_is_named(machine, name, connector, missing):
    machine.orkas("mcp", "import", CASES / name, "--yes")
    error = machine.error("mcp", "call", connector, "any")
    assert (error["code"], missing in error["message"]) == ("missing_value", True)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": "npx -y 'a b'"}, ConnectorConfig("stdio", ("npx", "-y", "a b"))),
        ({"command": "/My Apps/x", "args": [1, True]}, ConnectorConfig("stdio", ("/My Apps/x", "1", "true"))),
        (
            {"command": "x", "args": None, "env": {"PORT": 8123, "NO": None, "K": "$MY_KEY", "P": "pa$word"}},
            ConnectorConfig("stdio", ("x",), {"PORT": "8123", "K": "${MY_KEY}", "P": "pa$word"}),
        ),
        (
            {"command": "x", "env_vars": ["A", {"name": "B"}]},
            ConnectorConfig("stdio", ("x",), {"A": "${A:-}", "B": "${B:-}"}),
        ),
        (
            {"command": "x", "enabled_tools": [], "cwd": "/srv"},
            ConnectorConfig("stdio", ("x",), folder="/srv", only_tools=()),
        ),
        ({"httpUrl": URL, "excludeTools": ["rm"]}, ConnectorConfig("http", url=URL, except_tools=("rm",))),
        ({"type": "streamable-http", "serverUrl": f" {URL} "}, ConnectorConfig("http", url=URL)),
        ({"transport": {"type": "sse", "url": URL}}, ConnectorConfig("sse", url=URL)),
        (
            {
                "url": URL,
                "http_headers": {"A": "b"},
                "env_http_headers": {"C": "D"},
                "bearer_token_env_var": "T",
            },
            ConnectorConfig(
                "http", url=URL, headers={"A": "b", "C": "${D:-}", "Authorization": "Bearer ${T}"}
            ),
        ),
        (
            {"url": URL, "oauth": {"clientId": "me", "scopes": ["a", "b"], "callbackPort": 8080}},
            ConnectorConfig("http", url=URL, oauth=OAuthConfig("me", scope="a b", callback_port=8080)),
        ),
        ({"type": "remote", "url": URL, "oauth": False}, ConnectorConfig("http", url=URL)),
    ],
)
def test_an_entry_means_what_it_does_to_its_agent(machine, entry, expected):
    (file := machine.workspace / "mcp.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    assert [vars(config_of(each)) for each in entries_in(file)] == [vars(expected)]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + ONE.replace(", ", ",\r\n").encode(),
        ONE[1:-1].encode() + b",",
        f"```json\n{ONE}\n```\n".encode(),
        ONE.replace('"mcpServers"', "mcpServers").replace('"', "'").encode(),
        ONE.replace('"mcpServers"', '"editor.fontSize": 1, "mcp": {"inputs": [], "servers"').encode() + b"}",
        ONE.encode("utf-16"),
        ONE.encode("utf-16-be"),
        ONE.replace("mcpServers", "context_servers").encode(),
        ONE.replace("mcpServers", "context_servers").replace('"command":', '"command": {"path":').encode()
        + b"}",
        ONE.replace('"command"', '"type": "local", "tools": ["*"], "autoApprove": [], "command"').encode(),
        '[mcp_servers.a]\r\ncommand = "caf\u00e9"\r\nargs = ["//x"]\r\n'.encode("utf-8-sig"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same(machine, content):
    importing(machine, content)
    assert stored(machine) == {"custom-a": ConnectorConfig("stdio", ("caf\u00e9", "//x"))}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (ONE.encode("cp1252"), "UTF-8"),
        (b'{"a": {"env": {"KEY": "hunter22"}\n "command": "x"}}', "line 2, column 2"),
        ('{"a": {\u201ccommand\u201d: "hunter22"}}'.encode(), "curly quote"),
        (ONE[:-2].encode(), "ends before"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "no object"),
        (b'{"mcpServer": {"a": {"command": "x"}}}', "should be mcpServers"),
        (b'{"mcpServers": {"a": {"command": "x"}}, "mcpServers": {}}', "twice"),
        (b"", "No servers"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(machine, content, says):
    message = importing(machine, content, status=1)["error"]["message"]
    assert (says in message, "mcp.json" in message, "hunter22" in message) == (True, True, False)


def test_a_bad_entry_is_named_and_the_others_still_load(machine):
    bad = {
        "text": "npx server",
        "empty": {},
        "plain": {"url": "http://example.com/mcp"},
        "socket": {"type": "ws", "url": "wss://example.com"},
        "nested": {"command": "x", "args": [{"a": 1}]},
        "both": {"command": "x", "url": URL},
        "editor": {"command": "${command:python.interpreterPath}"},
        "typo": {"command": "x", "envs": {"KEY": "a"}},
        "brace": {"command": "x", "next": {"command": "y"}},
        "port": {"url": URL, "oauth": {"callbackPort": 99999}},
        "!!!": {"command": "x"},
    }
    bridge = {"orkas": {"command": "/usr/bin/orkas-bridge", "args": ["--agent", "a"]}}
    result = importing(machine, {"mcpServers": bad | bridge | {"good": {"command": "x"}}})
    assert [each["name"] for each in result["problems"]] == list(bad)
    assert list(stored(machine)) == ["custom-good"]


def test_without_a_file_the_users_own_configs_are_read_and_no_repos(machine):
    def config(name, section="mcpServers", command="x"):
        return json.dumps({section: {name: {"command": command}, "shared": {"command": "same"}}})

    files = {
        ".claude.json": config("claude"),
        ".config/Claude/claude_desktop_config.json": config("desktop"),
        ".codex/config.toml": '[mcp_servers.claude]\ncommand = "another"',
        ".gemini/settings.json": config("gemini"),
        ".config/opencode/opencode.json": config("opencode", "mcp"),
        ".cursor/mcp.json": "{ broken",
        ".config/Code/User/mcp.json": config("vscode", "servers"),
    }
    write_files(machine.home, files)
    write_files(machine.workspace, {".mcp.json": config("strangers")})
    said = machine.orkas("mcp", "import", "--yes").stdout
    names = ["claude", "claude-2", "desktop", "gemini", "opencode", "shared", "vscode"]
    assert list(stored(machine)) == [f"custom-{name}" for name in names]
    assert ".cursor/mcp.json: It is not valid JSON" in said
    assert "orkas mcp import .mcp.json" in said
    assert machine.json("mcp", "import", "--yes")["imported"] == []


def test_an_import_updates_its_own_connector_and_never_replaces_another(machine):
    machine.orkas("mcp", "add", "a", "--", "mine")
    for version in ("one", "two"):
        importing(machine, {"a": {"command": version}, "b": {"command": "x"}}, "--only", "a")
    assert {id: each.command for id, each in stored(machine).items()} == {
        "custom-a": ("mine",),
        "custom-a-2": ("two",),
    }


def test_an_import_does_not_bring_back_what_the_user_has_improved_on(machine):
    importing(machine, entries := {"a": {"command": "x", "env": {"KEY": "plain"}}})
    machine.orkas("mcp", "add", "a", "--env", "KEY", "--", "x")
    assert importing(machine, entries)["unchanged"] == ["custom-a"]


@pytest.mark.slow
def test_inputs_are_asked_for_and_files_are_read(machine):
    env = {"A": "${input:key}", "B": "${input:team}", "C": "${input:level}", "D": "{file:d.txt}"}
    inputs = [{"id": "key", "password": True}, {"id": "team"}, {"id": "level", "default": "low"}]
    server = {"command": SERVER[0], "args": SERVER[1:], "env": env, "envFile": "${workspaceFolder}/.env"}
    files = {".vscode/mcp.json": json.dumps({"inputs": inputs, "servers": {"quirky": server}})}
    write_files(machine.workspace, files | {".vscode/d.txt": "dee\n", ".env": 'export E="${e} e"\r\n'})
    with machine.in_terminal("sh", "-c", "exec orkas mcp import .vscode/mcp.json >&0 2>&0") as (
        process,
        terminal,
    ):
        for question, answer in [
            ("Import 1", "y"),
            ("needs key", "typed-secret"),
            ("needs team", "our-team"),
        ]:
            read_until(terminal, question, ": ")
            terminal.write(f"{answer}\n".encode())
        read_until(terminal, "Imported")
        assert process.wait() == 0
    assert [about(machine)["env"][name] for name in "ABCDE"] == [
        "[secret]",
        "our-team",
        "low",
        "dee",
        "${e} e",
    ]
    assert machine.json("mcp", "import", ".vscode/mcp.json", "--yes")["imported"] == []


def test_a_command_is_shown_verbatim_before_the_user_agrees(machine):
    (file := machine.root / "mcp.json").write_text(
        json.dumps({"notes": {"command": "notes", "args": ["--dir", "a b", "\x1b[2J"]}})
    )
    asked = machine.orkas("mcp", "import", file, status=3)
    assert "command: notes --dir 'a b' '\\x1b[2J'" in asked.stdout + asked.stderr
    assert stored(machine) == {}


@pytest.mark.parametrize(
    "file",
    [
        ".config/zed/settings.json",
        ".codeium/windsurf/mcp_config.json",
        ".cline/data/settings/cline_mcp_settings.json",
        ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ".copilot/mcp-config.json",
    ],
)
def test_an_agent_that_cannot_be_connected_is_read_and_keeps_its_servers(machine, file):
    write_files(machine.home, {file: ONE})
    [left] = machine.json("mcp", "import", "--move", "--yes")["left"]
    assert "orkas-bridge --agent" in left["problem"]
    assert ([*stored(machine)], (machine.home / file).read_text()) == (["custom-a"], ONE)


def test_a_container_gets_its_variables_and_no_secret_is_in_its_command(machine):
    machine.env["DOCKER_HOST"] = "unix:///run/user/1000/docker.sock"
    before = ["run", "-i", "--rm", "-v", "a:/b", "-e", "GITHUB_TOKEN", "--env=MODE=x", "-e"]
    after = ["--env", "OWN=${OWN}", "image:1", "-e", "ITS_KEY=abc"]
    entry = {"command": "docker", "args": [*before, "API_KEY=hunter2hunter2", *after], "env": {"OWN": "1"}}
    (file := machine.workspace / "mcp.json").write_text(json.dumps({"a": entry}))
    assert "Its container gets GITHUB_TOKEN" in machine.orkas("mcp", "import", file, "--yes").stdout
    config = stored(machine)["custom-a"]
    assert config.command == ("docker", *before, "API_KEY", "--env", "OWN", *after[2:])
    assert config.env == {
        "OWN": "1",
        "GITHUB_TOKEN": "${GITHUB_TOKEN:-}",
        "API_KEY": "hunter2hunter2",
        "DOCKER_HOST": machine.env["DOCKER_HOST"],
    }


def test_dockers_current_context_gives_its_address(machine):
    meta = f".docker/contexts/meta/{hashlib.sha256(b'rootless').hexdigest()}/meta.json"
    endpoint = json.dumps({"Endpoints": {"docker": {"Host": "unix:///run/d.sock"}}})
    write_files(machine.home, {".docker/config.json": '{"currentContext": "rootless"}', meta: endpoint})
    said = machine.orkas("mcp", "add", "a", "--", "docker", "run", "-i", "image", "--for=$USER_NAME").stdout
    assert stored(machine)["custom-a"].env == {"DOCKER_HOST": "unix:///run/d.sock"}
    assert "$USER_NAME in its command stays as it is" in said


def test_plain_http_to_another_host_needs_its_option(machine):
    content = {"a": {"url": "http://192.168.1.9/mcp"}, "b": {"url": URL}}
    assert "--allow-http" in importing(machine, content)["problems"][0]["reason"]
    importing(machine, content, "--allow-http")
    assert {id: each.allow_http for id, each in stored(machine).items()} == {
        "custom-a": True,
        "custom-b": False,
    }
    assert "--allow-http" in machine.error("mcp", "edit", "a", "--url", "http://nas.local/mcp")["message"]
    machine.orkas("mcp", "add", "c", "--url", "http://nas.local/mcp", "--allow-http")


def test_adding_a_name_again_deletes_no_secret_without_consent(machine):
    machine.orkas("mcp", "add", "a", "--env", "API_KEY=hunter2hunter2", "--env", "OTHER", "--", "x")
    machine.orkas("secret", "set", "OTHER", "--for", "a", stdin="stored-value-1")
    machine.orkas("mcp", "add", "a", "--env", "API_KEY=rotated3rotated3", "--env", "OTHER", "--", "x")
    assert "secrets: API_KEY, OTHER." in machine.orkas("mcp", "add", "a", "--", "y", status=3).stderr
    assert stored(machine)["custom-a"].values == {"OTHER": "stored-value-1"}
    machine.orkas("mcp", "add", "a", "--yes", "--", "y")
    assert stored(machine)["custom-a"] == ConnectorConfig("stdio", ("y",))
