"""The Host, as the bridge sees it for one run."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from mcp import MCPError
from mcp.types import INTERNAL_ERROR

from orkas_bridge.capabilities import Reply, SkillCard, SkillFiles, ToolCard
from orkas_host.app.host import Host, explain
from orkas_host.base.errors import OrkasError
from orkas_host.base.text import inert
from orkas_host.safety.runs import Run
from orkas_host.tools.catalogue import catalogue
from orkas_skills import files, frontmatter, manifest
from orkas_skills.errors import SkillError
from orkas_skills.resolver import AgentSkills


class Bridged:
    def __init__(self, host: Host, run: Run) -> None:
        self._skills = host.skills
        self._pipeline = host.pipeline_for(run)

    def tools(self) -> list[ToolCard]:
        tools = self._pipeline.tools.values()
        return [ToolCard(tool.name, tool.description, tool.schema, tool.read_only) for tool in tools]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        result = await self._pipeline.call(name, arguments)
        return Reply(result.text, result.is_error)

    def instructions(self, room: int) -> str:
        try:
            return catalogue(self._skills.current().listed, room)
        except (OrkasError, OSError) as error:
            return inert(f"The user's skills are unavailable. {explain(error)}")

    def skills(self) -> list[SkillCard]:
        return [SkillCard(skill.id, inert(skill.description)) for skill in self._current().listed]

    def skill_files(self, id: str, most: int) -> SkillFiles | None:
        skills = self._current()
        try:
            skill = skills.get(id)
            _, body = frontmatter.split(manifest.read_text(skill.file))
        except SkillError:
            return None
        found = dict(islice(files.walk(skills, skill, skill.folder), most + 1))
        if len(found) > most or found.pop(skill.file.name, None) is None:
            return None
        return SkillFiles(skill.file.read_bytes(), body, found)

    def _current(self) -> AgentSkills:
        try:
            return self._skills.current()
        except (OrkasError, OSError) as error:
            raise MCPError(code=INTERNAL_ERROR, message=explain(error)) from error
