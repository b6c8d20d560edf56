"""The operations refuse an agent, whichever face it comes through, before they ask for anything."""

import pytest

from orkas_host.safety.permissions.runs import RUN_VARIABLE
from support.machine import REPO

ACTIONS = {
    "agent show x": "see a member's instructions",
    "approvals allow x": "approve a call",
    "console --no-open": "open the console",
    "conversation show x": "use the conversations",
    "embeddings use x --provider x": "choose the embedding model",
    "kb list": "list the knowledge base",
    "kb remove x": "remove from the knowledge base",
    "mcp edit x": "change a connector",
    "mcp enable x": "enable a connector",
    "mcp export --to claude": "export connectors",
    "mcp import": "import connectors",
    "mcp login x": "log in to a connector",
    "mcp logout x": "log out of a connector",
    "memory erase": "use the memory",
    "memory export": "use the memory",
    "project uninstall": "uninstall a project",
    "provider add x --api openai --model x --key-stdin": "add a provider",
    "reflect log": "use self-evolution",
    "secret reset": "reset the vault",
    "secret rotate-key": "change the vault's key",
    "secret set X --for x": "set a secret",
    "secret unlock": "unlock the vault",
    "setup --yes": "set up the agents",
    "sync now": "sync",
    "sync init x": "sync",
    "uninstall --yes": "uninstall",
}


@pytest.mark.parametrize("command", ACTIONS)
def test_an_agent_is_refused_before_any_question_or_lookup(machine, command):
    machine.env[RUN_VARIABLE] = "another"
    assert f"Only the user can {ACTIONS[command]}," in machine.orkas(*command.split(), status=1).stderr


def test_no_face_has_a_check_of_its_own():
    files = [file for face in ("cli", "console") for file in (REPO / "orkas_host" / face).rglob("*.py")]
    assert files
    assert [file for file in files if "require_user" in file.read_text()] == []
