"""Expand the placeholders by which skills refer to their own folders."""

import os
import re
from pathlib import Path

from orkas_skills.skill import Skill, Tier

PLACEHOLDER = re.compile(
    r"(?P<name>\$?\{baseDir\}|\$\{(?:CLAUDE_SKILL_DIR|(?:CLAUDE_)?PLUGIN_ROOT|extensionPath)\}"
    r"|\$CLAUDE_(?:SKILL_DIR|PLUGIN_ROOT)\b)"
    r"(?P<rest>(?:/[\w.-]*\w|/\.\.(?=/))*)"
)
_PLUGIN_VALUE = re.compile(r"\$\{(?:(?:CLAUDE_)?PLUGIN_DATA|user_config\.(?P<key>\w+))\}")


def plugin_root(skill: Skill[Tier]) -> Path:
    """Return the folder that `${CLAUDE_PLUGIN_ROOT}` means. Outside a package, that is the skill's own."""
    if skill.source.places is None:
        return skill.folder
    if plugin := skill.plugin:
        return skill.source.root / plugin.place
    above = [skill.source.root / path for path in (Path(skill.place), *Path(skill.place).parents)]
    marked = (folder for folder in above if any(folder.glob(".*-plugin/plugin.json")))
    by_layout = (folder.parent for folder in above[:-1] if folder.name == "skills")
    return next(marked, None) or next(by_layout, skill.source.root)


class Placeholders:
    def __init__(self, skill: Skill[Tier]) -> None:
        self.folder = skill.folder
        self.plugin_root = plugin_root(skill)
        self._plugin = skill.plugin

    def in_path(self, text: str) -> str:
        """Expand a path, or an argument such as `--config={baseDir}/x`. Any other text is left alone."""
        text = _PLUGIN_VALUE.sub(self._plugin_value, text)
        match = PLACEHOLDER.search(text)
        if match and re.fullmatch(r"(--?[\w-]+=)?", text[: match.start()]):
            return text[: match.start()] + self.resolve(match) + text[match.end() :]
        return text

    def in_prose(self, text: str) -> str:
        """Expand instructions. Some skills teach the variables, so those must lead to a real file."""

        def replacement(match: re.Match[str]) -> str:
            path = self.resolve(match)
            should_expand = "baseDir" in match["name"] or (match["rest"] and os.path.exists(path))
            return path if should_expand else match[0]

        return _PLUGIN_VALUE.sub(self._plugin_value, PLACEHOLDER.sub(replacement, text))

    def _plugin_value(self, match: re.Match[str]) -> str:
        if self._plugin is None:
            return match[0]
        values = {each.name: each.value for each in self._plugin.settings}
        return values.get(match["key"], match.group()) if match["key"] else str(self._plugin.data)

    def resolve(self, match: re.Match[str]) -> str:
        """Return a placeholder's path. Authors use each for both folders, so the one with the file wins."""
        bases = [self.folder, self.plugin_root]
        if re.search("PLUGIN|extension", match["name"]):
            bases.reverse()
        paths = [f"{base}{match['rest']}" for base in bases]
        return next(filter(os.path.exists, paths), paths[0])
