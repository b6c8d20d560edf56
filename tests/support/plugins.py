"""A plugin with one of each part, whose server is the tests' own."""

import json
from pathlib import Path

from support.repos import skill

SERVER_CODE = Path(__file__).with_name("mcp_server.py").read_text()
SERVER = {"command": "python3", "args": ["-I", "-S", "${CLAUDE_PLUGIN_ROOT}/server.py"]}
SHIP = "---\ndescription: Ships it\nargument-hint: <parcel>\n---\nShip <$ARGUMENTS> now."
ID = "plugin-kit-notes"
MANIFEST = ".claude-plugin/plugin.json"


def plugin(server=SERVER, version="one", **manifest):
    return {
        MANIFEST: json.dumps({"name": "kit", **manifest}),
        ".mcp.json": json.dumps({"notes": server}),
        "server.py": SERVER_CODE,
        "VERSION": version,
        "commands/ship.md": SHIP,
        "agents/clerk.md": "---\nname: clerk\ndescription: Checks parcels\ntools: Read, Grep\n---\nCheck it.",
        "skills/weigh/SKILL.md": skill("weigh"),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": []}}),
    }


def run_in_server(machine, code, connector=ID):
    return machine.orkas("mcp", "call", connector, "python", json.dumps({"code": code})).stdout.strip()


async def prompt(agent, name, typed=""):
    [message] = (await agent.get_prompt(name, {"arguments": typed})).messages
    return message.content.text
