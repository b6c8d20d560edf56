import json
import re

import pytest

from orkas_host.connectors import catalogue
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import redacted, secrets_of
from support.connectors import SERVER, about, add, allow
from support.machine import COMMANDS, read_until

URL = "https://wiki.example.com/mcp"


def listed(machine):
    return {
        each["id"]: (each["transport"], each["enabled"]) for each in machine.json("mcp", "list")["connectors"]
    }


@pytest.mark.slow
def test_a_connector_is_added_listed_disabled_and_removed(machine):
    said = machine.orkas("mcp", "add", "My Notes", "--", "notes", "--dir", "a b", "\x1b[2J").stdout
    assert "command: notes --dir 'a b' '\\x1b[2J'" in said
    machine.orkas("mcp", "add", "wiki", "--url", URL)
    machine.orkas("mcp", "add", "custom-old", "--url", "http://localhost:1/sse")
    machine.orkas("mcp", "disable", "wiki")
    assert listed(machine) == {
        "custom-my-notes": ("stdio", True),
        "custom-wiki": ("http", False),
        "custom-old": ("sse", True),
    }
    assert machine.error("mcp", "call", "wiki", "x")["code"] == "disabled"
    allow(machine, "wiki")
    machine.orkas("mcp", "remove", "wiki")
    assert "custom-wiki" not in listed(machine)
    assert machine.json("grants", "list")["grants"] == []
    assert "custom-old" in machine.error("mcp", "show", "wiki")["message"]


def test_a_users_connector_cannot_pose_as_the_catalogues(machine):
    add(machine, "time")
    assert "uvx mcp-server-time@" in machine.orkas("mcp", "add", "time", "--catalog").stdout
    assert set(listed(machine)) == {"custom-time", "time"}
    assert machine.json("mcp", "show", "time")["command"][0] == "uvx"
    assert "fetch" in machine.error("mcp", "add", "nothing", "--catalog")["message"]
    assert {"fetch", "filesystem", "git", "time"} <= catalogue.catalogue_entries().keys()


@pytest.mark.parametrize(
    ("options", "status", "says"),
    [
        (["--url", "http://example.com/mcp"], 1, "https"),
        (["--url", "http://localhost.example.com/mcp"], 1, "https"),
        (["--url", "http://127.0.0.1@example.com/mcp"], 1, "https"),
        (["--url", "example.com/mcp"], 1, "not one like"),
        (["--url", "https://example.com:port/"], 1, "not one like"),
        (["--url", URL, "--header", "A: b\r\nC: hunter22"], 1, "line break"),
        (["--url", URL, "--header", "hunter22"], 2, "Name: value"),
        (["--url", URL, "--env", "A=hunter22"], 2, "local server"),
        (["--url", URL, "--client-secret", "hunter22"], 1, "client id"),
        (["--url", URL, "--", "server"], 2, "one of"),
        (["--env", "hunter22!", "--", "server"], 2, "NAME=VALUE"),
        ([URL], 1, "--url"),
        (["--", "KEY=hunter22", "server"], 1, "--env"),
        (["npx", "-y", "server"], 2, "put -- before"),
        ([], 2, "one of"),
    ],
)
def test_a_bad_config_is_refused_without_quoting_it(machine, options, status, says):
    message = json.loads(machine.orkas("mcp", "add", "--json", "x", *options, status=status).stdout)["error"][
        "message"
    ]
    assert (says in message, "hunter22" in message, listed(machine)) == (True, False, {})


@pytest.mark.parametrize("base", ["http://example.invalid", "http://${@example.invalid"])
def test_a_placeholder_cannot_turn_a_url_into_plain_http(machine, base):
    machine.orkas("mcp", "add", "wiki", "--url", "${BASE}/mcp")
    machine.env["BASE"] = base
    assert "https" in machine.error("mcp", "tools", "wiki")["message"]


def test_placeholders_are_filled_for_each_caller_and_never_sent(machine):
    variables = ["A", "B=${B:-${C:-none}}", "OPTIONAL=${OPTIONAL:-}", "TEXT=$${A} $A ${1}", "OWN=mine"]
    add(machine, "quirky", "${workspaceFolder}", "${OWN}", options=[f"--env={each}" for each in variables])
    assert "variable A," in machine.error("mcp", "call", "quirky", "about")["message"]
    machine.env |= {"A": "one", "UNRELATED_KEY": "the user's"}
    seen = about(machine)
    assert seen["argv"] == [str(machine.workspace), "${OWN}"]
    assert [seen["env"].get(name) for name in ("A", "B", "OPTIONAL", "TEXT", "UNRELATED_KEY")] == [
        *("one", "none", None, "${A} $A ${1}", None)
    ]
    machine.env |= {"A": "two", "C": "c"}
    assert [about(machine)["env"][name] for name in "AB"] == ["two", "c"]
    machine.orkas("secret", "set", "A", "--for", "quirky", "--plain", stdin="own\n")
    assert about(machine)["env"]["A"] == "[secret]"
    assert "It has A, B" in machine.error("secret", "set", "Z", "--for", "quirky")["message"]


def test_a_relative_script_is_the_one_that_was_meant_in_any_workspace(machine):
    (machine.workspace / "server.py").symlink_to(SERVER[-1])
    machine.orkas("mcp", "add", "quirky", "--", SERVER[0], "server.py")
    (other := machine.root / "other").mkdir()
    (other / "server.py").write_text("raise SystemExit('planted')")
    seen = json.loads(machine.orkas("mcp", "call", "quirky", "about", "--workspace", other).stdout)
    assert seen["cwd"] == str(machine.workspace)


def test_a_server_is_found_on_the_path_that_it_was_added_under(machine):
    (folder := machine.root / "tools").mkdir()
    (folder / "own-python").symlink_to(SERVER[0])
    usual, machine.env["PATH"] = machine.env["PATH"], f"{folder}:{machine.env['PATH']}"
    machine.orkas("mcp", "add", "quirky", "--", "own-python", *SERVER[1:])
    machine.env["PATH"] = usual
    assert about(machine)["argv"] == []


@pytest.mark.parametrize(
    "command",
    [
        ["mcp", "add", "new", "--", "server"],
        ["mcp", "import", "--yes"],
        ["mcp", "enable", "quirky"],
        ["mcp", "remove", "quirky"],
        ["mcp", "login", "quirky"],
        ["secret", "set", "A", "--for", "quirky"],
        ["secret", "rotate-key"],
        ["secret", "reset", "--yes"],
        ["grants", "add", "--agent", "a", "--connector", "quirky"],
    ],
    ids=" ".join,
)
def test_an_agent_cannot_change_connectors(machine, command):
    add(machine, grant=False)
    assert "Only the user" in machine.orkas("exec", "--agent", "a", "--", "orkas", *command, status=1).stderr


def test_a_secret_is_typed_unseen(machine):
    add(machine, options=["--env", "A"])
    with machine.in_terminal("orkas", "secret", "set", "A", "--for", "quirky", "--plain") as (
        process,
        terminal,
    ):
        read_until(terminal, "The value of A: ")
        terminal.write(b"typed\n")
        assert process.wait() == 0
    assert about(machine)["env"]["A"] == "[secret]"


@pytest.mark.cheap
@pytest.mark.parametrize(
    "config",
    [
        *(
            ConnectorConfig("stdio", ("npx", "server", *words))
            for words in [
                ["--api-key", "SECRET"],
                ["--token=SECRET"],
                ["-e", "GITHUB_TOKEN=SECRET"],
                ["postgresql://app:SECRET@db/app"],
                ["--header", "Authorization: Bearer SECRET"],
                ["Server=db;User Id=sa;Password=SECRET;"],
                ["--config", '{"apiKey": "SECRET"}'],
                ["-c", "server --password SECRET | tee log"],
                ["--dsn", "root:SECRET@tcp(localhost:3306)/db"],
                ["--user", "me:SECRET"],
                ["-pSECRET"],
            ]
        ),
        ConnectorConfig("stdio", ("server",), {"DB_PASSWORD": "SECRET"}),
        ConnectorConfig("stdio", ("server",), {"DB_PASSWORD": "${DB_PASSWORD:-SECRET}"}),
        ConnectorConfig("stdio", ("server",), {"HEADERS": '{"Authorization": "Bearer SECRET"}'}),
        ConnectorConfig("stdio", ("server",), {"ORACLE": "scott/SECRET@db:1521/orcl"}),
        ConnectorConfig("stdio", ("server",), {"UNTOLD": "SECRET"}),
        ConnectorConfig("http", url="https://example.com/mcp?team=a&apiKey=SECRET"),
        ConnectorConfig("http", url="https://me:SECRET@example.com/mcp"),
        ConnectorConfig("http", url=URL, headers={"X-Api-Key": "SECRET"}),
    ],
    ids=lambda config: str(vars(config))[:80],
)
@pytest.mark.parametrize("secret", ["hunter22", "pL4in.text/with+signs=="])
def test_a_secret_is_known_by_where_it_stands(config, secret):
    if re.search("(root:|scott/)SECRET", str(vars(config))):
        secret = secret.replace("/", "%2F")
    config = config.with_each_text(lambda text: text.replace("SECRET", secret))
    assert secret in secrets_of(config)
    assert secret not in str(vars(redacted(config)))


@pytest.mark.parametrize(
    "secret", ["Ab3(kLm9pQzz", "k9,Zt81mmQpw77", "Xy7$kLm9pQw2", "/JalrXUtnFEMI/K7MDENG"]
)
def test_a_secret_is_known_whole_whatever_its_characters(secret):
    for word in ("--password={}", "X-Api-Key: {}", "Server=db;Password={};", "AWS_SECRET_ACCESS_KEY={}"):
        config = ConnectorConfig("stdio", ("npx", "server", word.format(secret)))
        assert (secret in secrets_of(config), redacted(config).command[2]) == (True, word.format("[secret]"))


@pytest.mark.parametrize(
    "text",
    ["a=" * 50_000, "/" * 100_000 + "!", "://a:" * 20_000, "a-" * 50_000, "${a:-" * 20_000],
    ids=lambda text: text[:5],
)
def test_a_long_text_of_no_secret_is_shown_as_it_is(text):
    assert redacted(ConnectorConfig("stdio", ("npx", "server", text))).command[2] == text


@pytest.mark.parametrize(
    ("words", "folder", "last"),
    [
        (["--env", "API_KEY", "--", "npx", "server", "."], "/", "${workspaceFolder}/."),
        (["--", "python3", "-m", "server", "--token", "hunter22"], "/", "[secret]"),
        (["--", "npx", "server"], "", "server"),
        (["--env", "API_KEY", "--", "server"], "", "server"),
    ],
)
def test_a_server_with_secrets_takes_no_code_from_a_workspace(machine, words, folder, last):
    machine.orkas("mcp", "add", "a", *words)
    shown = machine.json("mcp", "show", "a")
    assert (shown["folder"], shown["command"][-1]) == (folder, last)


def test_a_paste_of_several_lines_is_not_cut_to_its_first(machine):
    add(machine, options=["--env", "A"])
    with machine.in_terminal("orkas", "secret", "set", "A", "--for", "quirky", "--plain") as (
        process,
        terminal,
    ):
        read_until(terminal, "The value of A: ")
        terminal.write(b"-----BEGIN KEY-----\nabc")
        read_until(terminal, "several lines")
        assert process.wait() == 1


@pytest.mark.parametrize("token", ["ghp_a1B2c3D4e5F6g7H8i9J0", "3f9c21ab-7d10-4c55-9e21-0b7a66c1d2e3"])
def test_a_token_is_known_by_its_looks(token):
    for config in (
        ConnectorConfig("stdio", ("npx", "server", token)),
        ConnectorConfig("http", url=f"https://a.example/{token}/mcp"),
    ):
        assert secrets_of(config)[0] == token


def test_what_is_no_secret_is_shown_and_not_masked_in_results():
    words = "npx -y server-a8f3k2l9x0q7 --auth-type oauth --key-file /etc/a/b.pem"
    words += " --no-auth start mcp/x@sha256:3f9c21ab7d104c55 --max-tokens 100000 -c TOKEN=$(curl${IFS}x|sh)"
    env = {
        "NODE_OPTIONS": "--require /tmp/x.js",
        "MODEL": "claude-sonnet-4-5-20250929",
        "GOOGLE_APPLICATION_CREDENTIALS": "${HOME}/keys/gcp.json",
        "AUTH_ENABLED": "true",
        "AUTH_PROVIDER": "google",
        "JIRA_PROJECT_KEY": "PLATFORM",
        "SORT_KEY": "description",
        "CLIENT_ID": "3f9c21ab-7d10-4c55-9e21-0b7a66c1d2e3",
        "SEARCH_KEY": "${SEARCH_KEY:-}",
        "API_URL": "https://api.example.com/v1",
    }
    config = ConnectorConfig("stdio", tuple(words.split()), env)
    assert (redacted(config), secrets_of(config)) == (config, [])
    settings = {
        "CACHE_KEY_PREFIX": "production",
        "API_KEY_HEADER": "Authorization",
        "TOKEN_ENCODING": "cl100k_base",
        "TZ": "America/New_York",
    }
    assert secrets_of(ConnectorConfig("stdio", ("server",), settings)) == []
    everyday = ConnectorConfig("stdio", ("server", "postgresql://postgres:postgres@db/app"))
    assert redacted(everyday).command[1] == "postgresql://postgres:[secret]@db/app"
    assert "postgres" not in secrets_of(everyday)


def test_uv_comes_with_the_host_although_it_is_not_on_the_path(machine):
    (exposed := machine.home / "bin").mkdir()
    (exposed / "orkas").symlink_to(COMMANDS / "orkas")
    machine.env["PATH"] = f"{exposed}:/usr/bin:/bin"
    added = machine.orkas("mcp", "add", "ours", "--", "uv", "run", "--no-project", "--offline", *SERVER)
    assert "PATH" not in added.stdout
    assert "echo" in machine.orkas("mcp", "tools", "ours").stdout


def test_edit_changes_what_it_is_given_and_keeps_the_rest(machine):
    machine.orkas("mcp", "add", "notes", "-e", "A=1", "-e", "KEY", "--allow", "~/a", "--", "server", "--flag")
    machine.orkas("secret", "set", "KEY", "--for", "notes", stdin="stored-value")
    machine.orkas("mcp", "edit", "notes", "-e", "B=2", "--allow", "~/b", "--drop", "A", "--unconfined")
    machine.orkas("mcp", "edit", "notes", "--drop", "~/a")
    shown = machine.json("mcp", "show", "notes")
    assert [shown[name] for name in ("command", "env", "allow", "unconfined", "needs")] == [
        ["server", "--flag"],
        {"KEY": "${KEY}", "B": "2"},
        [f"{machine.home}/b"],
        True,
        [],
    ]
    machine.orkas("mcp", "edit", "notes", "--confined", "--", "other")
    assert [machine.json("mcp", "show", "notes")[name] for name in ("command", "unconfined")] == [
        ["other"],
        False,
    ]
    for wrong in ([], ["--url", "https://example.com"], ["--catalog"], ["--drop", "NONE"]):
        assert machine.error("mcp", "edit", "notes", *wrong, status=2)["code"] == "usage"


def test_edit_of_a_remote_or_a_catalogues_connector(machine):
    machine.orkas("mcp", "add", "wiki", "--url", "https://example.com/a", "-H", "Accept: a", "-H", "Mode: b")
    machine.orkas("mcp", "edit", "wiki", "-H", "accept: c", "--scope", "read")
    shown = machine.json("mcp", "show", "wiki")
    assert (shown["url"], shown["headers"]) == ("https://example.com/a", {"Mode": "b", "accept": "c"})
    assert shown["oauth"]["scope"] == "read"
    machine.orkas("mcp", "add", "time", "--catalog")
    machine.orkas("mcp", "edit", "time", "--", "--local-timezone=UTC")
    assert machine.json("mcp", "show", "time")["command"][::2] == ["uvx", "--local-timezone=UTC"]
