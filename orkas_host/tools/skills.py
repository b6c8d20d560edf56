"""`search_skills`, `read_skill` and `run_skill`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base.folders import Folders
from orkas_host.base.settings import SCRIPT_SECONDS
from orkas_host.base.text import inert, shorten
from orkas_host.engine.tools import Tool, ToolResult
from orkas_host.safety.runs import Run
from orkas_host.safety.spawn import Command
from orkas_host.tools.capture import Outcome, capture
from orkas_host.tools.scripts import LEFT_RUNNING, script_command
from orkas_skills import reading
from orkas_skills.live import LiveSkills

RESULTS_PER_SEARCH = 10
RESULTS_PER_LISTING = 50
DESCRIPTION_ROOM = 10_000
"""Shared among the results of one page."""

_TEXT = {"type": "string"}
_SKILL = {**_TEXT, "description": "The skill's id."}


class SkillTools:
    def __init__(self, skills: LiveSkills, run: Run, folders: Folders) -> None:
        self._skills = skills
        self._run = run
        self._folders = folders
        self._saved_outputs: set[str] = set()

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "search_skills",
                "Find the installed skills that fit a task, best first. Without a query, lists them all.",
                {
                    "query": {
                        **_TEXT,
                        "description": "Keywords or a description of the task, in any language.",
                    },
                    "cursor": {**_TEXT, "description": "The next_cursor of the previous page."},
                },
                required=(),
                read_only=True,
                execute=self.search,
            ),
            Tool(
                "read_skill",
                "Load a skill's instructions, folder and file list. With a path, reads one of its files.",
                {
                    "skill": _SKILL,
                    "path": {**_TEXT, "description": "A file or folder, as the skill refers to it."},
                    "offset": {
                        "type": "integer",
                        "minimum": 0,
                        "description": "Where to go on in a long file.",
                    },
                },
                required=("skill",),
                read_only=True,
                execute=self.read,
            ),
            Tool(
                "run_skill",
                "Run one of a skill's scripts in the workspace, and get its output. Read the skill first.",
                {
                    "skill": _SKILL,
                    "script": {
                        **_TEXT,
                        "description": "The script's path alone, such as scripts/convert.py.",
                    },
                    "args": {"type": "array", "items": _TEXT, "description": "No shell reads these."},
                    "stdin": _TEXT,
                    "network": {"type": "boolean", "description": "True if the script needs the network."},
                },
                required=("skill", "script"),
                read_only=False,
                execute=self.run,
            ),
        ]

    async def search(self, query: str = "", cursor: str = "") -> ToolResult:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            return ToolResult(
                "That cursor is not from search_skills. Leave it out to start again.", is_error=True
            )
        start = int(cursor or 0)
        size = RESULTS_PER_SEARCH if query.strip() else RESULTS_PER_LISTING
        if query.strip():
            found = await run_sync(self._skills.search, query, start + size + 1)
        else:
            found = (await run_sync(self._skills.current)).listed
        page = [
            {"id": skill.id, "description": shorten(inert(skill.description), DESCRIPTION_ROOM // size)}
            for skill in found[start : start + size]
        ]
        more = {"next_cursor": str(start + size)} if len(found) > start + size else {}
        return ToolResult(json.dumps({"skills": page, **more}, ensure_ascii=False))

    async def read(self, skill: str, path: str = "", offset: int = 0) -> ToolResult:
        def text() -> str:
            skills = self._skills.current()
            found = skills.get(skill)
            if path in self._saved_outputs:
                return reading.read_page(Path(path), int(offset))
            if path:
                return reading.read_path(skills, found, path, int(offset))
            return f"Skill: {found.id}\n{reading.overview(skills, found).render()}"

        return ToolResult(await run_sync(text))

    async def run(
        self, skill: str, script: str, args: Sequence[str] = (), stdin: str = "", network: bool = False
    ) -> ToolResult:
        def plan() -> tuple[Command, float]:
            skills, run = self._skills.current(), self._run
            command = script_command(skills, skills.get(skill), script, args, run.workspace, run.environment)
            return replace(command, umask=run.umask), SCRIPT_SECONDS.read(self._folders)

        command, seconds = await run_sync(plan)
        outcome = await capture(command, stdin, seconds, self._folders.outputs)
        self._saved_outputs.update(str(each.saved) for each in (outcome.stdout, outcome.stderr) if each.saved)
        return _result(outcome)


def _result(outcome: Outcome) -> ToolResult:
    streams = [output for output in (outcome.stdout, outcome.stderr) if output.size]
    stopped = outcome.stopped_because
    parts = [f"Stopped, because {stopped}." if stopped else f"Exit status {outcome.ending.status}."]
    parts += [f"{output.name}:\n{output.preview()}" for output in streams]
    if outcome.ending.left_running:
        parts.append(LEFT_RUNNING)
    if any(output.saved for output in streams):
        parts.append("read_skill takes the path of a saved output.")
    return ToolResult("\n".join(parts), is_error=bool(stopped or outcome.ending.status))
