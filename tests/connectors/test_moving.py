"""`setup`, `mcp import --move`, `mcp export` and `uninstall`."""

import json
import shutil
import tomllib

import pytest

from orkas_host.connectors.importing.config_files import entries_in
from orkas_host.connectors.importing.entries import config_of
from support.calls import pending, waiting
from support.connectors import CALL, SERVER, free_port, peer, use
from support.machine import read_until
from support.repos import skill, write_files

pytestmark = pytest.mark.anyio

TOKEN = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
ENTRY = {"command": SERVER[0], "args": SERVER[1:], "env": {"API_TOKEN": TOKEN}}
ONE = json.dumps({"mcpServers": {"one": ENTRY}}, indent=2)


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def servers_in(file):
    return {entry.name: entry.fields for entry in entries_in(file)}


def moved(machine, text=ONE, name=".claude.json"):
    write_files(machine.home, {name: text})
    assert machine.json("mcp", "import", "--move", "--yes")["moved"]
    return machine.home / name


@pytest.mark.slow
async def test_two_agents_go_through_setup_their_work_and_uninstall(machine):
    real = {name: str(peer(f"mcp-server-{name}")) for name in ("filesystem", "memory", "everything")}
    memory = {"command": real["memory"], "env": {"MEMORY_FILE_PATH": "~/graph/memory.jsonl"}}
    claude = {
        "numStartups": 3,
        "mcpServers": {"filesystem": {"command": real["filesystem"]}, "memory": memory},
    }
    codex = (
        f'model = "x"\n\n# Mine\n[mcp_servers.everything]\ncommand = "{real["everything"]}"\n'
        f'[mcp_servers.everything.env]\nAPI_TOKEN = "{TOKEN}" # Mine too\n\n'
        f'[mcp_servers.filesystem]\ncommand = "{real["filesystem"]}"\n\n[features]\napps = false\n'
    )
    home = {
        ".claude.json": json.dumps(claude, indent=2),
        ".claude/settings.json": '{"permissions": {"deny": ["mcp__filesystem__move_file"]}}',
        ".claude/skills/notes/SKILL.md": skill("notes"),
        ".codex/config.toml": codex,
        ".zshrc": "alias l=ls",
        "graph/memory.jsonl": "",
    }
    write_files(machine.home, home)
    machine.env["SHELL"], before = "/bin/zsh", files_in(machine.home)
    assert "with a secret in plain text" in machine.error("doctor")["message"]
    assert machine.json("setup", "--no-model", status=3)["proposed"]["found"] == ["claude", "codex"]
    assert files_in(machine.home) == before

    done = machine.json("setup", "--yes", "--no-model")
    assert (done["connected"], len(done["moved"]), done["problems"]) == (["claude", "codex"], 4, [])
    assert [[*servers_in(machine.home / name)] for name in (".claude.json", ".codex/config.toml")] == [
        ["orkas"]
    ] * 2
    assert not any(
        TOKEN.encode() in data
        for root in (machine.home, machine.folders.data)
        for data in files_in(root).values()
    )
    assert machine.run("zsh", "-ic", "echo $PATH").stdout.strip().endswith(str(machine.folders.bin))
    after = files_in(machine.home)
    machine.orkas("setup", "--no-model")
    assert files_in(machine.home) == after

    work = [
        use("write_file", "filesystem", path="note.txt", content="hello"),
        use("read_graph", "memory"),
        use("echo", "everything", message="hi"),
    ]
    more = [use("read_text_file", "filesystem", path="note.txt"), use("get-sum", "everything", a=1, b=2)]
    async with machine.bridge("--agent", "claude") as first, machine.bridge("--agent", "codex") as second:
        for arguments in work:
            async with waiting(machine, first, arguments, CALL) as call:
                machine.orkas("approvals", "allow", call.id, "--always", "--all-tools", "--all-agents")
            assert not call.failed
        for agent in (first, second):
            assert [(await agent.call_tool(CALL, each)).is_error for each in (*work, *more)] == [False] * 5
        rename = use("move_file", "filesystem", source="note.txt", destination="renamed.txt")
        assert [(await each.call_tool(CALL, rename)).is_error for each in (first, second)] == [True, False]
        assert (pending(machine), "notes" in second.instructions) == ([], True)

    machine.orkas("skill", "link", "notes", "--agent", "codex")
    machine.orkas("uninstall", status=3)
    machine.orkas("uninstall", "--yes")
    assert files_in(machine.home) == before


def test_setup_shows_its_plan_and_asks_in_a_terminal(machine):
    write_files(machine.home, {".claude.json": ONE, ".claude/skills/notes/SKILL.md": skill("notes")})
    with machine.in_terminal("orkas", "setup", "--no-path") as (process, terminal):
        assert TOKEN not in read_until(terminal, "Connect claude", "custom-one", "Set this up?")
        for answer, then in (("y", "Copy 1 skill"), ("n", "Download the model"), ("n", "orkas uninstall")):
            terminal.write(f"{answer}\n".encode())
            read_until(terminal, then)
        assert process.wait() == 0
    assert ([*servers_in(machine.home / ".claude.json")], machine.skills()["notes"]["tier"]) == (
        ["orkas"],
        "global",
    )


def test_only_a_server_that_works_here_is_taken_out(machine, guarded):
    staying = {
        "hosted": {"type": "http", "url": guarded.url},
        "gone": {"type": "http", "url": f"http://localhost:{free_port()}/mcp"},
        "off": ENTRY | {"disabled": True},
    }
    write_files(machine.home, {".cursor/mcp.json": json.dumps({"mcpServers": {"one": ENTRY, **staying}})})
    said = machine.orkas("mcp", "import", "--move", "--yes").stdout
    assert ("Connect cursor" in said, "orkas mcp login custom-hosted" in said) == (True, True)
    left = servers_in(machine.home / ".cursor/mcp.json")
    assert (bool(left.pop("orkas")), left) == (True, staying)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            ".claude.json",
            json.dumps({"mcpServers": {"one": ENTRY, "two": ENTRY, "three": ENTRY}}, indent="\t"),
        ),
        (
            ".gemini/settings.json",
            f'\ufeff{{"mcpServers": {{\r\n // a\r\n "one": {json.dumps(ENTRY)}, // b\r\n}}}}',
        ),
        (
            ".codex/config.toml",
            f'mcp_servers."a.b" = {{ command = "{SERVER[0]}", args = {json.dumps(SERVER[1:])} }}\n',
        ),
    ],
)
def test_uninstall_gives_each_file_its_exact_text(machine, name, text):
    file = moved(machine, text, name)
    machine.orkas("uninstall", "--yes")
    assert file.read_bytes() == text.encode()


def test_uninstall_keeps_what_has_changed_since(machine):
    file = moved(machine, json.dumps({"mcpServers": {"one": ENTRY | {"disabledTools": ["wipe"]}}}))
    data = json.loads(file.read_text())
    data["mcpServers"]["later"] = {"command": "x"}
    file.write_text(json.dumps({"numStartups": 9, **data}))
    machine.orkas("secret", "set", "API_TOKEN", "--for", "one", stdin="rotated-token-value")
    machine.orkas("uninstall", "--yes")
    rotated = {
        "type": "stdio",
        **ENTRY,
        "env": {"API_TOKEN": "rotated-token-value"},
        "disabledTools": ["wipe"],
    }
    assert json.loads(file.read_text()) == {
        "numStartups": 9,
        "mcpServers": {"one": rotated, "later": {"command": "x"}},
    }


def test_an_entry_that_cannot_go_back_is_kept_and_so_is_the_bridge(machine):
    file = moved(machine)
    text = file.read_text()
    file.write_text(text.replace('"mcpServers": {', '"mcpServers": {"one": {"command": "other"},'))
    assert "another server called one" in machine.error("uninstall", "--yes")["message"]
    assert [*servers_in(file)] == ["one", "orkas"]
    file.write_text(text)
    machine.orkas("uninstall", "--yes")
    assert file.read_text() == ONE


def test_export_puts_a_moved_server_back_and_remove_forgets_it(machine):
    file = moved(machine, json.dumps({"mcpServers": {"one": ENTRY | {"timeout": 5}, "two": ENTRY}}))
    assert "only copy" in machine.error("mcp", "remove", "two", status=3)["message"]
    machine.orkas("mcp", "remove", "two", "--yes")
    assert "orkas mcp export --to claude" in machine.orkas("disconnect", "claude").stdout
    for _ in range(2):
        machine.orkas("mcp", "export", "--to", "claude")
    assert servers_in(file) == {"one": ENTRY | {"timeout": 5}}
    assert machine.json("uninstall")["servers"] == []


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "cursor", "vscode"])
def test_an_exported_entry_reads_back_as_the_same_server(machine, agent):
    machine.orkas("mcp", "add", "local", "--env", "KEY", "--env", "PASSED", "--", "server", "a b")
    machine.orkas("secret", "set", "KEY", "--for", "local", stdin=TOKEN)
    machine.orkas("mcp", "add", "far", "--url", "https://a.example/mcp", "-H", "Authorization: Bearer ${FAR}")
    exported = machine.json("mcp", "export", "--to", agent)["exported"]
    assert TOKEN not in str(exported)
    configs = {each.name: config_of(each) for each in entries_in(machine.home / exported[0]["path"])}
    env = {name: text.replace(":-", "") for name, text in configs["local"].env.items()}
    assert (configs["local"].command, env.pop("KEY")) == (("server", "a b"), TOKEN)
    assert (configs["far"].transport, configs["far"].url) == ("http", "https://a.example/mcp")
    filled = [each.replace("env:", "") for each in (*env.values(), *configs["far"].headers.values())]
    assert filled == ["${PASSED}", "Bearer ${FAR}"]


def test_a_strict_file_stays_strict(machine):
    write_files(machine.home, {".claude.json": '{"mcpServers": {}}'})
    for command in ("mcp add one -- server", "connect claude", "mcp export --to claude", "uninstall --yes"):
        machine.orkas(*command.split())
    assert [*json.loads((machine.home / ".claude.json").read_text())["mcpServers"]] == ["one"]


def test_a_later_entry_never_replaces_a_moved_server(machine):
    (other := machine.root / "other").mkdir()
    projects = {str(folder): {"mcpServers": {"one": ENTRY}} for folder in (machine.workspace, other)}
    moved(machine, json.dumps({"projects": projects}))
    for entry in (ENTRY, {"command": "another"}):
        again = {"projects": {str(machine.workspace): {"mcpServers": {"one": entry}}}}
        write_files(machine.home, {".claude.json": json.dumps(again)})
        machine.orkas("mcp", "import", "--yes")
    shown = machine.json("mcp", "show", "one")
    assert (shown["command"], shown["projects"]) == (SERVER, [*projects])
    assert machine.json("mcp", "show", "one-2")["command"] == ["another"]


def test_uninstall_makes_no_deleted_project_anew(machine):
    write_files(project := machine.root / "project", {".mcp.json": ONE})
    machine.orkas("mcp", "import", project / ".mcp.json", "--move", "--yes")
    shutil.rmtree(project)
    assert "one stays here" in machine.orkas("uninstall", "--yes").stdout
    assert not project.exists()


def test_export_names_what_an_agent_cannot_take(machine):
    machine.orkas("mcp", "add", "odd", "--", "server", "--id=${ID}")
    machine.orkas("mcp", "add", "mine", "--project", machine.workspace, "--", "server")
    result = machine.json("mcp", "export", "--to", "codex", status=1)
    assert "${ID} where codex cannot" in result["error"]["message"]
    assert "limit to certain projects" in result["notes"][0]
    assert [*tomllib.loads((machine.home / ".codex/config.toml").read_text())["mcp_servers"]] == ["mine"]
    machine.orkas("mcp", "export", "mine", "--to", "claude")
    assert [*json.loads((machine.home / ".claude.json").read_text())["projects"]] == [str(machine.workspace)]


def test_uninstall_is_not_taken_for_removing_a_package(machine):
    assert "orkas pkg remove pdf" in machine.orkas("uninstall", "pdf", "--yes", status=2).stderr
