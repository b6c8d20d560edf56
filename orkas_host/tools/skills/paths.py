"""Which of a skill's files a path in a command line means.

Authors write it for the skill's own folder, or for the place where some agent would have installed that.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from orkas_host.tools.skills.scripts import SCRIPT_SUFFIXES
from orkas_skills.placeholders import plugin_root
from orkas_skills.skill import Skill, Tier

MAX_PATH = 1000

_VARIABLE = r"CLAUDE_SKILL_DIR|CLAUDE_PLUGIN_ROOT|SKILL_(?:DIR|PATH|ROOT)"
_PLACEHOLDER = (
    rf"\$\{{(?:{_VARIABLE})\}}|\$(?:{_VARIABLE})\b|\$?\{{baseDir\}}"
    r"|(?i:(?<!\$)\{[\w-]*skill[\w-]*\}|(?<!<)<[\w-]*skill[\w-]*>)"
)
_OTHER_HOSTS = r"(?<![\w./])(?:(?:~|\$\{?(?:CODEX_)?HOME\}?|/root)(?:/\.[\w-]+)*/skills|/mnt/skills/\w+)"
# What a line writes out or passes on as text must stay as it is.
_TEXT = re.compile(
    r"""(<<-? *+['"\\]?(\w++)['"]?)([^\n]*+)(\n.*?^\s*\2$)"""
    r"|\b(?:echo|printf|sed|grep) [^\n;&|]*+|'[^'\n]*+'",
    re.MULTILINE | re.DOTALL,
)


class SkillPaths:
    def __init__(self, skill: Skill[Tier], cwd: Path, workspace: Path) -> None:
        self._folder = skill.folder
        self._plugin = plugin_root(skill)
        self._root = skill.source.root
        self._names = (skill.name, skill.folder.name)
        self._cwd = cwd
        self._workspace = workspace
        names = "|".join(map(re.escape, self._names))
        self._placeholder = re.compile(
            rf"({_PLACEHOLDER}|{_OTHER_HOSTS}/(?:{names})(?![\w.-]))((?:/[\w.-]*\w|/\.\.(?=/))*)"
        )

    def without_placeholders(self, line: str) -> str:
        """Fill in the placeholders, since some are no valid shell and others would hide a command's name."""
        if re.search(rf"\b(?:{_VARIABLE})=", line):
            return line
        parts, at = [], 0
        for text in _TEXT.finditer(line):
            kept = f"{text[1]}{self._filled(text[3])}{text[4]}" if text[1] else text[0]
            parts += [self._filled(line[at : text.start()]), kept]
            at = text.end()
        return "".join([*parts, self._filled(line[at:])])

    def script(self, typed: str) -> Path | None:
        """Return the skill's script that a word means, if it is run."""
        if typed.startswith(f"{self._root}/"):
            return Path(typed) if os.path.isfile(typed) else None
        is_path = "/" in typed or typed.endswith(SCRIPT_SUFFIXES)
        return next(filter(os.path.isfile, self._paths_meant(typed, is_run=True)), None) if is_path else None

    def argument(self, typed: str) -> Path | None:
        """Return the skill's file or folder that a word means, if it is read."""
        return next(filter(os.path.exists, self._paths_meant(typed, is_run=False)), None)

    def readable(self, typed: str, suffixes: tuple[str, ...]) -> Path | None:
        """Return the file if the host may read it unconfined: a plain one of the workspace or the package."""
        if not typed.endswith(suffixes) or "\0" in typed:
            return None
        real = Path(os.path.realpath(self.script(typed) or self.argument(typed) or self._cwd / typed))
        roots = (self._folder.resolve(), self._root.resolve(), self._workspace)
        inside = next((real.relative_to(each) for each in roots if real.is_relative_to(each)), None)
        is_plain = inside and not any(each.startswith(".") for each in inside.parts)
        return real if is_plain and real.name.endswith(suffixes) and os.path.isfile(real) else None

    def _filled(self, text: str) -> str:
        return self._placeholder.sub(self._path_for, text)

    def _path_for(self, placeholder: re.Match[str]) -> str:
        """Return a placeholder's path. One that would need quotes gets a form that is rewritten later."""
        name, rest = placeholder.groups()
        bases = (self._plugin, self._folder) if "PLUGIN" in name else (self._folder, self._plugin)
        base = next((each for each in bases if os.path.exists(f"{each}{rest}")), None)
        if base is None and re.search(_VARIABLE, name):
            return placeholder[0]
        base = base or self._folder
        if shlex.quote(str(base)) == str(base):
            return f"{base}{rest}"
        return f"skills/{self._names[0]}/{os.path.relpath(base, self._folder)}{rest}"

    def _paths_meant(self, typed: str, *, is_run: bool) -> Iterator[Path]:
        """Yield the skill's paths that a word may mean. There are none if it names a file as it is."""
        if re.search(r"[\n\0*?`]|\$\(", typed) or len(typed) > MAX_PATH or os.path.lexists(self._cwd / typed):
            return
        for candidate in self._candidates(typed, is_run):
            path = Path(os.path.normpath(candidate))
            if path.is_relative_to(self._root) or path.is_relative_to(self._folder):
                yield path

    def _candidates(self, typed: str, is_run: bool) -> Iterator[Path]:
        """Yield the places to try. Only a script gets them all, since another path may be for a new file."""
        parts = typed.rstrip("/").split("/")
        for at, name in enumerate(parts):
            follows_skills = parts[at - 1 : at] == ["skills"]
            if name in self._names and (follows_skills or is_run):
                yield self._folder.joinpath(*parts[at + 1 :])
            elif follows_skills and parts[at + 1 :]:
                yield self._folder.parent.joinpath(*parts[at:])
        if not typed.startswith(("/", "~", "$", "-")):
            yield self._folder / typed
            if is_run:
                yield from (base / typed for base in (self._folder / "scripts", self._plugin, self._root))
