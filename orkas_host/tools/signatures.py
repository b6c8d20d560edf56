"""The tools' names and arguments. Commands check the user's rules against these, so this stays light."""

from typing import Any

from orkas_host.engine.tools import Signature

_TEXT = {"type": "string"}
_POSITION = {"type": "integer", "minimum": 0}


def _text(description: str) -> dict[str, str]:
    return {**_TEXT, "description": description}


def _switch(description: str) -> dict[str, str]:
    return {"type": "boolean", "description": description}


_SKILL = _text("The skill's id.")
_FOR_A_PROCESS: dict[str, dict[str, Any]] = {
    "args": {"type": "array", "items": _TEXT, "description": "No shell reads these."},
    "cwd": _text("By default, the workspace."),
    "stdin": _TEXT,
    "background": _switch("True to start it as a job."),
    "network": _switch("True if it needs the network or localhost. Each new host asks the user."),
}

SEARCH_SKILLS = Signature(
    "search_skills",
    "Find the installed skills that fit a task, best first. Without a query, lists them all.",
    {
        "query": _text("Keywords or a description of the task, in any language."),
        "cursor": _text("The next_cursor of the previous page."),
    },
    read_only=True,
)
READ_SKILL = Signature(
    "read_skill",
    "Load a skill's instructions, folder and file list. With a path, reads one of its files.",
    {
        "skill": _SKILL,
        "path": _text("A file or folder, as the skill refers to it."),
        "offset": {**_POSITION, "description": "Where to go on, as the top of a page says."},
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
        "script": _text("The script's path alone, such as scripts/convert.py."),
        **_FOR_A_PROCESS,
    },
    required=("skill", "script"),
)
RUN_COMMAND = Signature(
    "run_command",
    "Run a command that one of the user's packages provides, in the workspace, and get its output. "
    "It is confined: keep its input and output files in the workspace, not in /tmp.",
    {"command": _text("The command's name alone."), **_FOR_A_PROCESS},
    required=("command",),
)
_FOR_A_SHELL: dict[str, dict[str, Any]] = {
    "command": _TEXT,
    "skill": _text("Run with this skill's packages, modules, secrets and commands."),
    **{name: each for name, each in _FOR_A_PROCESS.items() if name != "args"},
}
RUN_SHELL = Signature(
    "run_shell",
    "Run a bash command, confined to the workspace. Use it, with `skill`, for a skill's command lines as "
    "they stand and for code that you write for a skill. Missing packages get installed.",
    _FOR_A_SHELL,
    required=("command",),
)
READ_JOB = Signature(
    "read_job", "Get a job's state and its new output.", {"job": _TEXT}, required=("job",), read_only=True
)
STOP_JOB = Signature("stop_job", "End a background job.", {"job": _TEXT}, required=("job",))
SEARCH_CONNECTOR_TOOLS = Signature(
    "search_connector_tools",
    "Find tools in the user's connectors (MCP servers). A query gives the best matches with their input "
    "schemas. Without one, lists the tools.",
    {
        "query": _text("Keywords, or a tool's name."),
        "connector": _text("Only this connector's."),
    },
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
)

SEARCH_KNOWLEDGE = Signature(
    "search_knowledge",
    "Find passages in the documents that the user has added to their knowledge base, best first.",
    {"query": _TEXT},
    required=("query",),
    read_only=True,
)
READ_KNOWLEDGE = Signature(
    "read_knowledge",
    "Read a document that search_knowledge has found.",
    {"path": _TEXT, "start": {**_POSITION, "description": "In characters, as a search gives it."}},
    required=("path",),
    read_only=True,
)

BRIDGE_SIGNATURES = (
    *(SEARCH_SKILLS, READ_SKILL, RUN_SKILL, RUN_COMMAND, RUN_SHELL, READ_JOB, STOP_JOB),
    *(SEARCH_CONNECTOR_TOOLS, CALL_CONNECTOR_TOOL, SEARCH_KNOWLEDGE, READ_KNOWLEDGE),
)
"""The bridge offers these."""

_PATH = _text("Absolute, or from the workspace.")
_TEXTS = {"type": "array", "items": _TEXT}
_VALUES = {"type": "object", "additionalProperties": _TEXT}

READ_FILE = Signature(
    "read_file",
    "Read a text file, an image, or the text of a PDF, docx, xlsx or pptx. A long one comes in parts. "
    "A key file, such as .env, asks the user.",
    {
        "path": _PATH,
        "start": {**_POSITION, "description": "The first character to read, from 0. Not a line."},
        "end": {**_POSITION, "description": "The character to stop before."},
    },
    required=("path",),
    read_only=True,
)
EDIT_FILE = Signature(
    "edit_file",
    "Replace an exact piece of a file that you have read.",
    {
        "path": _PATH,
        "old": _text("It must occur once, so give enough of what is around it."),
        "new": _TEXT,
        "all": _switch("True to replace it wherever it occurs."),
    },
    required=("path", "old", "new"),
)
WRITE_FILE = Signature(
    "write_file",
    "Create a text file and its folders, or replace one that you have read.",
    {"path": _PATH, "content": _TEXT},
    required=("path", "content"),
)
STAT_FILE = Signature(
    "stat_file",
    "Get a file's size, time and mode, or a folder's entries.",
    {"path": _PATH},
    required=("path",),
    read_only=True,
)
SEARCH_FILES = Signature(
    "search_files",
    "Find files by name. What git ignores is left out.",
    {
        "pattern": _text("A glob, such as src/**/*.{js,ts}. Without a slash, at any depth."),
        "path": _text("The folder to search. By default, the workspace."),
    },
    required=("pattern",),
    read_only=True,
)
GREP_FILES = Signature(
    "grep_files",
    "Find lines in text files, as PATH:LINE@CHARACTER: TEXT. What git ignores is left out.",
    {
        "pattern": _text("A regular expression. Start it with (?i) to ignore case."),
        "path": _text("A file or folder. By default, the workspace."),
        "glob": _text("Only such files, as with *.py, or all others, as with !*.md."),
    },
    required=("pattern",),
    read_only=True,
)
BASH = Signature(
    "bash",
    "Run a command in a new, confined shell in the workspace. It has no terminal. "
    "The user is asked before one that deletes, publishes, uploads or cannot be read.",
    {
        **_FOR_A_SHELL,
        "background": _switch(
            "True for a job, which logs to a file. You are told when it ends: do not poll."
        ),
        "package": _text("Run with this package's dependencies."),
    },
    required=("command",),
)
INSTALL_PACKAGE = Signature(
    "install_package",
    "Install a repo of skills or commands, without its dependencies. The user is asked.",
    {
        "source": _text("owner/repo on GitHub, a URL or a path."),
        "ref": _text("A branch, tag or commit."),
        "skills": {**_TEXTS, "description": "Only these."},
    },
    required=("source",),
)
INSTALL_DEPENDENCIES = Signature(
    "install_dependencies",
    "Install what a package declares, as `orkas pkg deps` does. The user is asked.",
    {"package": _TEXT, "add": {**_TEXTS, "description": "More that it needs, such as pypdf or npm:docx."}},
    required=("package",),
)
ADD_CONNECTOR = Signature(
    "add_connector",
    "Add an MCP server, by its command or its URL. The user is asked. For a secret write ${NAME}, "
    "and have the user run `orkas secret set NAME --for CONNECTOR`.",
    {"name": _TEXT, "command": _TEXTS, "env": _VALUES, "url": _TEXT, "headers": _VALUES},
    required=("name",),
)
SAVE_SKILL = Signature(
    "save_skill",
    "Save a way of doing a task as a custom skill, for all the user's agents. The user is asked.",
    {
        "name": _TEXT,
        "description": _text("What it does, and when to use it."),
        "instructions": _text("The steps, in Markdown."),
        "scripts": {**_TEXTS, "description": "Files that you have tried. Each is copied to scripts/."},
    },
    required=("name", "description", "instructions"),
)

_AGENT = _text("A member's name.")
_TASK = _text("All that it needs to know, since it sees nothing of your conversation.")
_WORKTREE = _switch("True for a git worktree of its own, from the last commit. You get back a branch.")

DISPATCH_TO = Signature(
    "dispatch_to",
    "Have a member do a task, and get its result. The user sees it work. Dispatches in one reply run "
    "side by side. A member remembers its earlier tasks.",
    {"agent": _AGENT, "task": _TASK, "worktree": _WORKTREE},
    required=("agent", "task"),
    delegates=True,
)
RUN_WORKER = Signature(
    "run_worker",
    "Have a subtask of your own done in a fresh context, with your tools, and get only its result. "
    "Workers in one reply run side by side. The user does not see one that has no agent.",
    {
        "task": _TASK,
        "agent": _text("A member, whose instructions and model the worker is to have."),
        "worker": _text("An earlier worker's id, to go on in its context."),
        "background": _switch("True to go on meanwhile. It reports when it ends: do not poll."),
        "worktree": _WORKTREE,
    },
    required=("task",),
    delegates=True,
)
HAND_OFF_TO = Signature(
    "hand_off_to",
    "Give a member the floor: it talks with the user directly until it hands back. This ends your turn.",
    {
        "agent": _AGENT,
        "task": _text("All that it needs to know. By default, the user's last message."),
        "then": _text("What is left for you to do afterwards. You will be reminded."),
    },
    required=("agent",),
    delegates=True,
)
HAND_BACK = Signature(
    "hand_back",
    "Give the floor back to the commander, once you have finished with the user or cannot help them.",
    {"summary": _text("What was done and decided, and what is left.")},
    required=("summary",),
)

_KIND = {
    "enum": ["notes", "profile"],
    "description": "notes are your own: how to work here. profile is about the user, for all agents.",
}

REMEMBER = Signature(
    "remember",
    "Keep one short fact for later conversations. Leave out secrets, short-lived details, and what "
    "the files already say.",
    {
        "kind": _KIND,
        "text": _TEXT,
        "replaces": {**_TEXTS, "description": "A piece of each entry that this one corrects or sums up."},
    },
    required=("kind", "text"),
)
FORGET = Signature(
    "forget",
    "Take an entry out of your prompt. search_memory still finds it, until the user erases it.",
    {"kind": _KIND, "entry": _text("A piece of it.")},
    required=("kind", "entry"),
)
SEARCH_MEMORY = Signature(
    "search_memory",
    "Search your notes and the user's profile, with the older entries that are not in your prompt.",
    {"query": _TEXT},
    required=("query",),
    read_only=True,
)

ALL_SIGNATURES = (
    *BRIDGE_SIGNATURES,
    *(READ_FILE, EDIT_FILE, WRITE_FILE, STAT_FILE, SEARCH_FILES, GREP_FILES, BASH),
    *(INSTALL_PACKAGE, INSTALL_DEPENDENCIES, ADD_CONNECTOR, SAVE_SKILL),
    *(DISPATCH_TO, RUN_WORKER, HAND_OFF_TO, HAND_BACK, REMEMBER, FORGET, SEARCH_MEMORY),
)
"""This adds the tools that only agents in a conversation have."""
