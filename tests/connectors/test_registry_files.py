"""`mcp import` of an MCP Registry's `server.json`."""

import json

import pytest

TOKEN = {"name": "NOTES_TOKEN", "isRequired": True, "isSecret": True}
NPM = {
    "registryType": "npm",
    "identifier": "@acme/notes",
    "version": "1.2.0",
    "runtimeArguments": [{"type": "positional", "value": "-y"}],
    "packageArguments": [
        {"type": "positional", "valueHint": "folder", "isRequired": True},
        {"type": "named", "name": "--mode", "default": "fast"},
        {"type": "named", "name": "--log"},
    ],
    "environmentVariables": [TOKEN, {"name": "LEVEL", "default": "info"}, {"name": "REGION"}],
}
IMAGE = {
    "registryType": "oci",
    "identifier": "images.invalid/notes:${VERSION}",
    "runtimeArguments": [
        {"type": "positional", "value": "run"},
        {"type": "named", "name": "-i", "value": "true", "format": "boolean"},
        {
            "type": "named",
            "name": "-e",
            "value": "NOTES_TOKEN={token}",
            "variables": {"token": {"isSecret": True}},
        },
        {"type": "positional", "value": "images.invalid/notes"},
    ],
}
REMOTE = {
    "type": "streamable-http",
    "url": "https://{tenant}.example.invalid/mcp",
    "variables": {"tenant": {"default": "eu"}},
    "headers": [{"name": "Authorization", "value": "Bearer {key}", "isSecret": True}],
}
PLAIN = {"registryType": "pypi", "identifier": "notes", "version": "1"}


def named(name, **fields):
    return {"type": "named", "name": name, **fields}


def imported(machine, *options, status=0, **ways):
    (file := machine.workspace / "server.json").write_text(json.dumps({"name": "io.example/notes", **ways}))
    return machine.orkas("mcp", "import", file, "--yes", *options, status=status).stdout


@pytest.mark.parametrize(
    ("package", "command", "needs"),
    [
        (NPM, "npx -y @acme/notes@1.2.0 ${input:folder} --mode fast", ["folder", "NOTES_TOKEN"]),
        (IMAGE, "docker run -i --rm -e NOTES_TOKEN images.invalid/notes", ["token"]),
        ({"registry_name": "pypi", "name": "notes", "version": "0.3"}, "uvx notes@0.3", []),
        (
            PLAIN | {"registryBaseUrl": "https://own.invalid"},
            "uvx --default-index https://own.invalid notes@1",
            [],
        ),
        (PLAIN | {"runtimeArguments": [named("--from", value="notes")]}, "uvx --from notes@1 notes", []),
        (
            PLAIN | {"packageArguments": [named("--read-only", isRequired=True)]},
            "uvx notes@1 --read-only",
            [],
        ),
        (
            PLAIN
            | {
                "registryType": "oci",
                "identifier": "localhost:5000/notes",
                "runtimeArguments": [named("--name", value="run")],
            },
            "docker run -i --rm --name run localhost:5000/notes:1",
            [],
        ),
    ],
)
def test_a_package_becomes_a_command(machine, package, command, needs):
    imported(machine, packages=[package])
    shown = machine.json("mcp", "show", "notes")
    assert (" ".join(shown["command"]), shown["needs"]) == (command, needs)


def test_the_remote_comes_first_and_the_others_are_named(machine):
    assert "--only notes-npm" in imported(machine, packages=[NPM], remotes=[REMOTE])
    shown = machine.json("mcp", "show", "notes")
    assert (shown["url"], shown["needs"]) == ("https://${input:tenant:-eu}.example.invalid/mcp", ["key"])
    assert "Imported custom-notes-npm." in imported(
        machine, "--only", "notes-npm", packages=[NPM], remotes=[REMOTE]
    )


def test_what_cannot_run_is_named(machine):
    assert "type mcpb" in imported(machine, status=1, packages=[{"registryType": "mcpb", "identifier": "x"}])
    assert "serves HTTP" in imported(machine, status=1, packages=[NPM | {"transport": {"type": "sse"}}])
