"""The checklist of the Agent Plugins standard, version 1.0.0."""

import json

import pytest

from support.connectors import about
from support.plugins import SERVER_CODE
from support.repos import Executable, Link, skill

SCHEMAS = "https://agent-plugins.org/schemas/1.0.0"
REMOTE = {"type": "streamable-http", "url": "https://wiki.invalid/mcp"}
LOCAL = {"type": "stdio", "command": "./bin/serve"}


def standard(servers=None, **manifest):
    return {
        "plugin.json": json.dumps({"$schema": f"{SCHEMAS}/plugin.schema.json", "name": "kit"} | manifest),
        "mcp.json": json.dumps({"$schema": f"{SCHEMAS}/mcp.schema.json", "mcpServers": servers or {}}),
        "skills/weigh/SKILL.md": skill("weigh"),
    }


def left_out(report):
    return {each["path"]: each["reason"] for each in report["left_out"]}


def test_a_server_gets_the_two_placeholders_and_no_others(machine):
    server = LOCAL | {
        "args": ["${PLUGIN_DATA}/x", "${HOME}", "$PATH"],
        "env": {"A": "${PLUGIN_ROOT}", "B": "${HOME}"},
    }
    program = {"bin/serve": Executable(f"#!/usr/bin/env python3\n{SERVER_CODE}")}
    machine.install(
        "kit", standard({"notes": server, "inside": LOCAL | {"cwd": "${PLUGIN_DATA}"}}) | program, "--yes"
    )
    found = about(machine, "notes")
    root, data = found["env"]["PLUGIN_ROOT"], found["env"]["PLUGIN_DATA"]
    assert found["argv"] == [f"{data}/x", "${HOME}", "$PATH"]
    assert (found["cwd"], found["env"]["A"], found["env"]["B"]) == (root, root, "${HOME}")
    assert about(machine, "inside")["cwd"] == data


def test_an_invalid_server_is_skipped_and_the_rest_loads(machine):
    invalid = {
        "untyped": {"url": REMOTE["url"]},
        "unknown-type": REMOTE | {"type": "websocket"},
        "unknown-field": LOCAL | {"timeout": 1},
        "mixed": LOCAL | {"url": REMOTE["url"]},
        "command-line": LOCAL | {"command": "node server.js"},
        "absolute": LOCAL | {"command": "/bin/sh"},
        "escaping": LOCAL | {"command": "./../serve"},
        "bare-cwd": LOCAL | {"cwd": "data"},
        "escaping-cwd": LOCAL | {"cwd": "${PLUGIN_DATA}/../other"},
        "reserved": LOCAL | {"env": {"PLUGIN_ROOT": "/"}},
        "plain-http": REMOTE | {"url": "http://wiki.invalid"},
        "login": REMOTE | {"url": "https://me:pw@wiki.invalid"},
        "fragment": REMOTE | {"url": "https://wiki.invalid/#x"},
        "header-twice": REMOTE | {"headers": {"A": "1", "a": "2"}},
    }
    report = machine.install(
        "kit", standard(invalid | {"wiki": REMOTE | {"headers": {"A": "${KEY}"}}}), "--yes"
    )
    assert (report["skills"], report["connectors"]) == (["weigh"], ["plugin-kit-wiki"])
    assert left_out(report).keys() == {f"the server {name}" for name in invalid}
    assert machine.json("mcp", "show", "wiki")["needs"] == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"name": "My--Plugin"}, "its name must be"),
        ({"$schema": "https://agent-plugins.org/schemas/2.0.0/plugin.schema.json"}, "2.0.0"),
        ({"author": {"handle": "x"}}, "author.handle"),
        ({"keywords": "one"}, "keywords should be a list"),
    ],
)
def test_an_invalid_manifest_rejects_the_plugin(machine, fault, cause):
    assert (
        cause
        in machine.install("kit", standard({"wiki": REMOTE}, **fault), "--yes", status=1)["error"]["message"]
    )


def test_unknown_fields_and_a_bad_server_file_are_reported_and_do_not_stop_the_skills(machine):
    files = standard(commands="./commands", extensions=[]) | {
        "mcp.json": json.dumps({"mcpServers": {"wiki": REMOTE}})
    }
    report = machine.install("kit", files | {"commands/ship.md": "Ship it."}, "--yes")
    assert (report["skills"], report["prompts"], report["connectors"]) == (["weigh"], [], [])
    assert left_out(report).keys() == {"commands in plugin.json", "extensions in plugin.json", "mcp.json"}


def test_only_the_skills_folder_inside_the_plugin_has_skills(machine):
    files = standard(extensions={"com.example": 1}) | {
        "skills/group/deep/SKILL.md": skill("deep"),
        "skills/linked/SKILL.md": Link("../../../shared.md"),
    }
    report = machine.install(
        "kit", {f"kit/{path}": text for path, text in files.items()} | {"shared.md": skill("linked")}
    )
    assert (report["skills"], [*left_out(report)]) == (
        ["weigh"],
        ["kit/skills/group/deep", "kit/skills/linked"],
    )


def test_another_programs_plugin_json_is_no_plugin(machine):
    report = machine.install(
        "kit", {"plugin.json": '{"id": "panel"}', "a/SKILL.md": skill("a"), "agents/b.md": "B."}
    )
    assert (report["skills"], report["subagents"], report["left_out"]) == (["a"], [], [])
