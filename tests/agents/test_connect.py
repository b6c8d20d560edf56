import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base import jsonc
from orkas_host.external_agents.config_files import ConfigFile
from support.machine import COMMANDS
from support.repos import write_files

FILES = {
    "claude": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
}


def everything(machine):
    return {path: path.is_file() and path.read_bytes() for path in machine.home.rglob("*")}


def parsed(file):
    text = file.read_text(encoding="utf-8-sig")
    return tomllib.loads(text) if file.suffix == ".toml" else jsonc.parse(text)


@pytest.mark.parametrize("agent", FILES)
def test_connect_is_repeatable_and_disconnect_leaves_no_trace(machine, agent):
    name, section = FILES[agent]
    assert machine.json("connect", agent)["path"] == str(machine.home / name)
    entry, connected = parsed(machine.home / name)[section]["orkas"], everything(machine)
    assert str(COMMANDS / "orkas-bridge") in str(entry["command"])
    assert (entry.get("env") or entry["environment"]) == {"ORKAS_HOME": machine.env["ORKAS_HOME"]}
    assert (machine.json("connect", agent)["changed"], everything(machine)) == ([], connected)
    machine.orkas("disconnect", agent)
    assert everything(machine) == {}
    assert machine.json("disconnect", agent)["changed"] == []


@pytest.mark.parametrize(
    ("agent", "content"),
    [
        ("gemini", ""),
        ("gemini", "// Nothing yet"),
        ("gemini", "{}"),
        ("gemini", '\ufeff{\r\n\t// "mcpServers": {\r\n\t"a": "}", /* { */\r\n\t"mcpServers": {},\r\n}\r\n'),
        (
            "gemini",
            '{"big": 12345678901234567890.10, "mcpServers": {"mine": {"env": {"K": "\\u00e9"}} // last\n}}',
        ),
        ("codex", "model = 'a'  # no line end"),
        ("codex", "\ufeff# mine\r\n[mcp_servers.mine]\r\ncommand = 'x'\r\n\r\n[tui]\r\na = 1\r\n"),
        ("codex", "[mcp_servers]\n"),
        ("codex", "mcp_servers = {mine = {command = 'x'}}\n"),
        ("codex", "mcp_servers.mine.command = 'x'\n"),
    ],
)
def test_every_other_byte_stays(machine, agent, content):
    name, section = FILES[agent]
    (real := machine.root / f"dotfile{name[-5:]}").write_bytes(content.encode())
    real.chmod(0o640)
    (file := machine.home / name).parent.mkdir()
    file.symlink_to(real)
    machine.orkas("connect", agent)
    assert "orkas" in parsed(file)[section]
    remaining = iter(real.read_bytes())
    assert all(byte in remaining for byte in content.encode())
    assert b"\n" not in real.read_bytes().replace(b"\r\n", b"") or "\r\n" not in content
    machine.orkas("disconnect", agent)
    assert (real.read_bytes(), real.stat().st_mode & 0o777, file.is_symlink()) == (
        content.encode(),
        0o640,
        True,
    )


def test_what_the_user_or_the_agent_changes_meanwhile_stays(machine):
    write_files(machine.home, {".claude/settings.json": '{"permissions": {"allow": ["Read"]}}'})
    machine.orkas("connect", "Claude Code")
    state, settings = machine.home / ".claude.json", machine.home / ".claude/settings.json"
    assert parsed(settings) == {"permissions": {"allow": ["mcp__orkas", "Read"]}}
    rewritten = parsed(state) | {"numStartups": 3}
    rewritten["mcpServers"]["orkas"] |= {"timeout": 5, "mine": 1, "command": "/old/orkas-bridge"}
    rewritten["mcpServers"]["orkas"]["env"]["MINE"] = "the user's value"
    state.write_text(json.dumps(rewritten, indent=4))
    assert "/old/orkas-bridge, which is gone" in machine.json("doctor", status=1)["problems"][0]
    machine.orkas("connect", "claude")
    assert parsed(state)["mcpServers"]["orkas"].items() >= {"timeout": 3_600_000, "mine": 1}.items()
    assert "the user's value" not in machine.folders.connections.read_text()
    assert machine.json("doctor")["connections"] == [
        {"agent": "claude", "path": str(state), "fault": None, "runs_as": "claude"}
    ]
    machine.orkas("disconnect", "claude")
    assert (parsed(state), parsed(settings)) == ({"numStartups": 3}, {"permissions": {"allow": ["Read"]}})


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({".claude.json": '{"mcpServers": {"orkas": {"command": "other"}}}'}, "another server"),
        ({".claude.json": '{"mcpServers": []}'}, "not an object"),
        ({".claude.json": '{"a": 1'}, "not valid JSON"),
        ({".claude.json": "{}", ".claude/settings.json": '{"permissions": {"allow": "all"}}'}, "not a list"),
    ],
)
def test_a_file_that_cannot_take_it_is_left_alone_with_all_the_others(machine, files, says):
    write_files(machine.home, files)
    before = everything(machine)
    assert says in machine.error("connect", "claude")["message"]
    assert everything(machine) == before


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("required = true", "enabled = false", "switched off"),
        ("[mcp_servers.orkas]", "[other]", "no longer"),
        ('HOME = "', 'HOME = "/x', "another ORKAS_HOME"),
    ],
)
def test_doctor_names_a_connection_that_has_broken_and_connect_mends_it(machine, old, new, says):
    machine.orkas("connect", "codex")
    file = machine.home / FILES["codex"][0]
    file.write_text(file.read_text().replace(old, new))
    assert says in machine.json("doctor", status=1)["problems"][0]
    machine.orkas("connect", "codex")
    machine.orkas("doctor")


@pytest.mark.parametrize(
    ("agent", "old", "new"),
    [
        (
            "codex",
            '"deferred"]\n',
            '"deferred"]\n# inside\nenabled = false\n\n# [mcp_servers.old]\n[mcp_servers.db]\n',
        ),
        ("vscode", '"orkas": {', '// "old": {},\n    "orkas": {\n/* inside */ "disabled": true,'),
    ],
)
def test_comments_in_and_around_the_entry_stay(machine, agent, old, new):
    machine.orkas("connect", agent)
    file = machine.home / FILES[agent][0]
    file.write_text(file.read_text().replace(old, new))
    for command, has_entry in (("connect", True), ("disconnect", False)):
        assert machine.json(command, agent)["changed"] == [str(file)]
        assert ("inside" in file.read_text(), "old" in file.read_text()) == (True, True)
        assert ("orkas" in parsed(file)[FILES[agent][1]]) == has_entry


def test_a_file_that_has_become_a_link_stays_one(machine):
    machine.orkas("connect", "cursor")
    file = machine.home / FILES["cursor"][0]
    file.symlink_to(file.rename(machine.home / "dotfile.json"))
    machine.orkas("disconnect", "cursor")
    assert (file.is_symlink(), json.loads(file.read_text())) == (True, {})


KEYS = st.sampled_from(["a", "b", "servers", "}", "//"])
VALUES = st.recursive(
    st.sampled_from([1, "x,", None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(
    st.dictionaries(KEYS, VALUES, max_size=3),
    st.sampled_from([None, 0, 2, "\t"]),
    st.booleans(),
    st.booleans(),
)
def test_any_json_gets_the_entry_and_loses_it_again(tmp_path_factory, data, indent, is_item, is_remembered):
    path, value = ("servers", "orkas"), "item" if is_item else {"command": "x"}
    data |= {} if isinstance(data.get("servers", {}), dict) else {"servers": {}}
    file = ConfigFile(tmp_path_factory.getbasetemp() / "absent.json")
    file.text = before = json.dumps(data, indent=indent)
    new_keys = len(path) - file.depth_of(path)
    added = file.insert(path, value)
    assert json.loads(file.text)["servers"]["orkas"] == ([value] if is_item else value)
    file.remove(path, value if is_item else None, prune=new_keys, added=added * is_remembered)
    assert json.loads(file.text) == data
    assert file.text == before or not is_remembered
