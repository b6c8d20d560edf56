"""The placeholders by which skills refer to their own folders."""

import os
import re
from pathlib import Path

from orkas_skills.skill import Skill, Tier

PLACEHOLDER = re.compile(
    r"(?P<name>\$?\{baseDir\}|\$\{CLAUDE_(?:SKILL_DIR|PLUGIN_ROOT)\}|\$CLAUDE_(?:SKILL_DIR|PLUGIN_ROOT)\b)"
    r"(?P<rest>(?:/[\w.-]*\w|/\.\.(?=/))*)"
)


def plugin_root(skill: Skill[Tier]) -> Path:
    """The folder that `${CLAUDE_PLUGIN_ROOT}` means. Outside a package, that is the skill's own."""
    if skill.shelf.places is None:
        return skill.folder
    above = [skill.shelf.root / path for path in (Path(skill.place), *Path(skill.place).parents)]
    marked = (folder for folder in above if any(folder.glob(".*-plugin/plugin.json")))
    by_layout = (folder.parent for folder in above[:-1] if folder.name == "skills")
    return next(marked, None) or next(by_layout, skill.shelf.root)


class Placeholders:
    def __init__(self, skill: Skill[Tier]) -> None:
        self.folder = skill.folder
        self.plugin_root = plugin_root(skill)

    def in_path(self, text: str) -> str:
        """For a path, or an argument such as `--config={baseDir}/x`. Any other text is left alone."""
        match = PLACEHOLDER.search(text)
        if match and re.fullmatch(r"(--?[\w-]+=)?", text[: match.start()]):
            return text[: match.start()] + self.meaning(match) + text[match.end() :]
        return text

    def in_prose(self, text: str) -> str:
        """Some skills teach the variables, so those are replaced only where they lead to a real file."""

        def replacement(match: re.Match[str]) -> str:
            path = self.meaning(match)
            return (
                path if "baseDir" in match["name"] or (match["rest"] and os.path.exists(path)) else match[0]
            )

        return PLACEHOLDER.sub(replacement, text)

    def meaning(self, match: re.Match[str]) -> str:
        """Authors use each placeholder for both folders, so the one that has the file wins."""
        bases = (
            (self.plugin_root, self.folder) if "PLUGIN" in match["name"] else (self.folder, self.plugin_root)
        )
        paths = [f"{base}{match['rest']}" for base in bases]
        return next(filter(os.path.exists, paths), paths[0])
