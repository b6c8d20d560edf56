"""`fixtures/home` was written by version 0.1.0, with dummy secrets. Every later version must open all of it.

Do not write it anew. A new format gets a migration, and a fixture of its own.
"""

import os
import re
import shutil

import pytest

from orkas_host.base.masking import masked
from orkas_host.safety.vault.store import Vault
from support.machine import REPO, call
from support.repos import write_files
from support.web import serving_web

WRITTEN_IN = "/home/me"


@pytest.fixture(autouse=True)
def stored(machine):
    """With the paths of this machine, and the modes that git does not keep."""
    home = shutil.copytree(REPO / "fixtures/home", machine.root / "orkas", symlinks=True)
    for path in home.rglob("*"):
        if path.parent == machine.folders.bin:  # It was absolute, which a source archive cannot hold.
            target = os.path.normpath(path.parent / path.readlink())
            path.unlink()
            path.symlink_to(target)
        elif path.is_file() and not path.is_relative_to(machine.folders.packages):
            path.write_text(re.sub(f"(?<!file://){WRITTEN_IN}", str(machine.root), path.read_text()))
            path.chmod(0o600)
    write_files(machine.root, {"docs/leave.md": "Thirty days.", "project/README": ""})


def column(machine, command, key, *fields):
    report = machine.json(*command.split())
    assert not (report.get("problems"))
    assert not (report.get("unreadable"))
    return sorted(" ".join(str(row[field]) for field in fields) for row in report[key])


def test_packages_and_skills(machine):
    assert column(machine, "pkg verify", "packages", "name", "intact") == ["kit True"]
    assert column(machine, "market list", "markets", "name", "plugins") == ["shop ['plot']"]
    assert column(machine, "skill link", "links", "agent", "skill") == ["claude kit:greet"]
    skills = machine.skills("--all")
    assert {name: each["state"] for name, each in skills.items() if each["tier"] != "global"} == {
        "greet": "active",
        "notes": "active",
        "kit:spare": "disabled",
    }
    assert (skills["greet"]["description"], machine.shims()) == ("Greets warmly", ["greet"])
    machine.orkas("pkg", "rollback", "kit", "--yes")
    assert machine.skills()["greet"]["description"] == "Greets"


def test_the_vault(machine):
    assert column(machine, "mcp list", "connectors", "id") == ["custom-tracker", "time"]
    assert machine.json("mcp", "show", "tracker")["url"] == "http://127.0.0.1:9/mcp"
    assert column(machine, "provider list", "providers", "name", "model", "key") == ["local small stored"]
    assert "KIT_TOKEN kit" in column(machine, "secret list", "secrets", "name", "for")
    Vault(machine.folders, {}).learn_secrets()
    assert "dummy" not in masked("dummy-package-secret dummy-connector-secret dummy-key-0123456789")


def test_settings_agents_and_grants(machine):
    config = machine.json("config")
    assert (config["settings"]["skills.timeout"], len(config["rules"])) == (90, 1)
    assert [row["config"]["stop"] for row in config["profile"] if row["id"] == "repeats"] == [10]
    assert {"codex None ['greet']", "writer engine None"} <= {
        *column(machine, "agent list", "agents", "name", "member", "skills")
    }
    assert column(machine, "grants list", "grants", "kind", "agent") == ["folder None", "network claude"]
    assert [each["agent"] for each in machine.json("doctor", status=1)["connections"]] == ["claude"]
    assert column(machine, "audit", "entries", "tool") == ["bash", "hand_off_to"]


@pytest.mark.anyio
async def test_a_grant_for_the_whole_network_covers_every_public_host(machine):
    machine.orkas("grants", "add", "--agent", "claude", "--shell")
    (machine.workspace / "get.sh").write_text("curl -sS https://other.invalid/hello")
    with serving_web(machine):
        async with machine.bridge("--agent", "claude") as agent:
            assert "hello" in await call(agent, "run_shell", command="sh get.sh", skill="greet", network=True)


def test_conversations_are_shown_and_go_on(machine, provider):
    listed = {each["title"]: each["id"] for each in machine.json("conversation", "list")["conversations"]}
    assert "Added a flag." in machine.orkas("conversation", "show", listed["Write the notes"]).stdout
    assert machine.json("conversation", "show", id := listed["Get the writer"])["floor"] == "writer"
    machine.orkas("provider", "remove", "local")
    machine.orkas("embeddings", "off")
    provider.add_to(machine, "openai", "local")
    assert machine.json("run", "--resume", id, "Go on")["text"] == "Done."
    assert "At your service." in str(provider.requests[-1].body)


def test_knowledge_and_memory(machine):
    assert machine.json("embeddings", "show")["model"] == "vectors"
    machine.orkas("embeddings", "off")
    assert column(machine, "kb search thirty", "results", "text") == ["Thirty days."]
    shown = machine.orkas("memory", "show").stdout
    assert all(text in shown for text in ("Likes tea", "on Mondays", "notes: tense", "the past tense"))
    assert column(machine, "reflect log", "changes", "file") == [
        "competence.md",
        "skills/release-notes/SKILL.md",
    ]
    assert "no new turn" in machine.orkas("reflect").stdout
