"""The global tier is made of other agents' own skill folders, which are read in place."""

from collections.abc import Mapping
from pathlib import Path

from orkas_skills.skill import SkillSource, Tier


def global_sources(folders: Mapping[str, Path]) -> list[SkillSource[Tier]]:
    return [SkillSource("global", f"global:{label}", folder) for label, folder in folders.items()]
