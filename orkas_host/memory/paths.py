"""Name the files and folders of an agent's memory."""

from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION
from orkas_skills.skill import HostedTier, SkillSource


@dataclass(frozen=True)
class MemoryPaths:
    folders: Folders
    agent: str

    @property
    def folder(self) -> Path:
        return self.folders.memory / "agents" / self.agent.casefold()

    @property
    def competence(self) -> Path:
        return self.folder / "competence.md"

    @property
    def skills(self) -> Path:
        return self.folder / "skills"

    @property
    def changes(self) -> Path:
        return self.folder / "changes.json"

    @property
    def last_reflection(self) -> Path:
        return self.folder / "reflection.jsonl"

    @property
    def skill_sources(self) -> list[SkillSource[HostedTier]]:
        """Return the source of the agent's private skills, while evolution is on."""
        is_there = self.skills.is_dir() and EVOLUTION.read(self.folders)
        return [SkillSource("private", "@private", self.skills)] if is_there else []

    def skill(self, name: str) -> Path:
        return self.skills / name / "SKILL.md"


def all_agent_paths(folders: Folders) -> list[MemoryPaths]:
    agents = filter(Path.is_dir, sorted(folders.memory.glob("agents/*")))
    return [MemoryPaths(folders, folder.name) for folder in agents]
