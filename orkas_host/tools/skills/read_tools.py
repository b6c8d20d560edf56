"""The tools `search_skills` and `read_skill`."""

import json
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base.text import escape_controls, shorten
from orkas_host.dependencies.messages import describe_readiness
from orkas_host.dependencies.readiness import Readiness
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.search.embedding import SearchOptions
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.allowed import AllowedSkills
from orkas_skills import files, paging, reading
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

RESULTS_PER_SEARCH = 10
RESULTS_PER_LISTING = 50
DESCRIPTION_ROOM = 10_000
"""The results of one page share this many characters."""


@dataclass(frozen=True)
class SkillReader:
    skills: AllowedSkills[Tier]
    saved_outputs: Set[str]
    search_options: Callable[[], SearchOptions]
    readiness: Callable[[], Readiness]

    async def plan_search(self, query: str = "", cursor: str = "") -> Plan:
        return Plan(lambda _progress: self._search(query, cursor))

    async def plan_read(self, skill: str, path: str = "", offset: int = 0) -> Plan:
        def planned() -> Plan:
            skills = self.skills.current()
            found = skills.get(skill)
            file: Path | None = found.folder.resolve() / found.file_name
            if path:
                file = None if path in self.saved_outputs else files.locate(skills, found, path)
            _, resolved = permissions.resolve_arguments(skills, found, "path", file)
            return Plan(lambda _progress: run_sync(self._read, skills, found, path, int(offset)), resolved)

        return await run_sync(planned)

    async def _search(self, query: str, cursor: str) -> ToolResult:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            message = "That cursor is not from search_skills. Leave it out to start again."
            return ToolResult(message, is_error=True)
        start = int(cursor or 0)
        size = RESULTS_PER_SEARCH if query.strip() else RESULTS_PER_LISTING
        if query.strip():
            found = await run_sync(self.skills.search, query, start + size + 1, self.search_options())
        else:
            found = (await run_sync(self.skills.current)).listed
        entries = [
            {
                "id": skill.id,
                "description": shorten(escape_controls(skill.description), DESCRIPTION_ROOM // size),
            }
            for skill in found[start : start + size]
        ]

        def page(count: int) -> str:
            more = {"next_cursor": str(start + count)} if len(found) > start + count else {}
            return json.dumps({**more, "skills": entries[:count]}, ensure_ascii=False)

        return ToolResult(page(paging.fitting_count(len(entries), lambda count: sanitize_text(page(count)))))

    def _read(self, skills: SkillSet[Tier], skill: Skill[Tier], path: str, offset: int) -> ToolResult:
        if path in self.saved_outputs:
            return ToolResult(reading.read_page(Path(path), offset, sanitize_text))
        if path:
            return ToolResult(reading.read_path(skills, skill, path, offset, sanitize_text))
        notes = (
            () if offset else describe_readiness(skill, self.readiness().unmet_by_skill([skill])[skill.key])
        )
        overview = reading.overview(skills, skill, notes)
        return ToolResult(overview.page(f"Skill: {skill.id}", offset, sanitize_text))
