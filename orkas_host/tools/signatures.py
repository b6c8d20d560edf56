"""The tools' names and arguments. Commands check the user's rules against these, so this stays light."""

from typing import Any

from orkas_host.engine.tools import Signature

_TEXT = {"type": "string"}
_SKILL = {**_TEXT, "description": "The skill's id."}
_FOR_A_PROCESS: dict[str, dict[str, Any]] = {
    "args": {"type": "array", "items": _TEXT, "description": "No shell reads these."},
    "stdin": _TEXT,
    "network": {
        "type": "boolean",
        "description": "True if it needs the network or localhost. The user may be asked.",
    },
}

SEARCH_SKILLS = Signature(
    "search_skills",
    "Find the installed skills that fit a task, best first. Without a query, lists them all.",
    {
        "query": {**_TEXT, "description": "Keywords or a description of the task, in any language."},
        "cursor": {**_TEXT, "description": "The next_cursor of the previous page."},
    },
    required=(),
    read_only=True,
)
READ_SKILL = Signature(
    "read_skill",
    "Load a skill's instructions, folder and file list. With a path, reads one of its files.",
    {
        "skill": _SKILL,
        "path": {**_TEXT, "description": "A file or folder, as the skill refers to it."},
        "offset": {"type": "integer", "minimum": 0, "description": "Where to go on in a long file."},
    },
    required=("skill",),
    read_only=True,
)
RUN_SKILL = Signature(
    "run_skill",
    "Run one of a skill's scripts in the workspace, and get its output. Read the skill first. "
    "The script is confined: keep its input and output files in the workspace, not in /tmp.",
    {
        "skill": _SKILL,
        "script": {**_TEXT, "description": "The script's path alone, such as scripts/convert.py."},
        **_FOR_A_PROCESS,
    },
    required=("skill", "script"),
    read_only=False,
)
RUN_COMMAND = Signature(
    "run_command",
    "Run a command that one of the user's packages provides, in the workspace, and get its output. "
    "It is confined: keep its input and output files in the workspace, not in /tmp.",
    {"command": {**_TEXT, "description": "The command's name alone."}, **_FOR_A_PROCESS},
    required=("command",),
    read_only=False,
)
SEARCH_CONNECTOR_TOOLS = Signature(
    "search_connector_tools",
    "Find tools in the user's connectors (MCP servers). A query gives the best matches with their input "
    "schemas. Without one, lists the tools.",
    {
        "query": {**_TEXT, "description": "Keywords, or a tool's name."},
        "connector": {**_TEXT, "description": "Only this connector's."},
    },
    required=(),
    read_only=True,
)
CALL_CONNECTOR_TOOL = Signature(
    "call_connector_tool",
    "Call a tool that search_connector_tools has found. The user may be asked first.",
    {
        "connector": _TEXT,
        "tool": _TEXT,
        "arguments": {
            "type": "object",
            "additionalProperties": True,
            "description": "As the tool's input schema says.",
        },
    },
    required=("connector", "tool"),
    read_only=False,
)

SIGNATURES = (SEARCH_SKILLS, READ_SKILL, RUN_SKILL, RUN_COMMAND, SEARCH_CONNECTOR_TOOLS, CALL_CONNECTOR_TOOL)
