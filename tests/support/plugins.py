"""A plugin with one of each part, whose server is the tests' own."""

import json
from pathlib import Path

from support.repos import skill

SERVER_CODE = Path(__file__).with_name("mcp_server.py").read_text()
SERVER = {"command": "python3", "args": ["-I", "-S", "${CLAUDE_PLUGIN_ROOT}/server.py"]}
MANIFEST = ".claude-plugin/plugin.json"


def plugin(server=SERVER, version="one", **manifest):
    return {
        MANIFEST: json.dumps({"name": "kit", **manifest}),
        ".mcp.json": json.dumps({"notes": server}),
        "server.py": SERVER_CODE,
        "VERSION": version,
        "commands/ship.md": "---\ndescription: Ships it\nargument-hint: <parcel>\n---\nShip <$ARGUMENTS> now.",
        "agents/clerk.md": "---\nname: clerk\ndescription: Checks parcels\ntools: Read, Grep\n---\nCheck it.",
        "skills/weigh/SKILL.md": skill("weigh"),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": []}}),
    }
