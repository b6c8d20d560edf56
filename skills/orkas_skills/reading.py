"""Render a skill's instructions and files for an agent or the user to read."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from orkas_skills import files, frontmatter, manifest, paging
from orkas_skills.errors import ManifestError, SkillError
from orkas_skills.file_summary import printable, summarise
from orkas_skills.paging import Convert
from orkas_skills.placeholders import Placeholders
from orkas_skills.prompts import SHELL_LINE, Template
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

MAX_LISTED = 10_000

_HOOKS_WARNING = (
    "This skill's hooks are NOT active: orkas runs none. Nothing that the text below says they check, block "
    "or do by themselves will happen. Do not announce or rely on it, and tell the user."
)
_INACTIVE_WARNING = (
    "This plugin's {} are NOT active: orkas runs none. Do not rely on what the text below says that they do, "
    "and tell the user if the task needs them."
)
_CONNECTORS = "This plugin's MCP servers are the connectors {}. search_connector_tools finds their tools."
_CONTEXT = "This plugin's general instructions apply too. read_skill gives them: {}."
_SUBAGENTS = "read_skill gives the instructions of the subagents that it names: {}."
_SHELL_LINES = (
    "The commands marked with ! below have NOT been run. Run each first, and use its output in its place. "
    "If you have run_shell, use that, with `skill` set to {}."
)
_KIND_NOTES = {
    "command": "This is a slash command. Its placeholders for arguments mean what the user has asked for.",
    "subagent": "These are a subagent's instructions. Give them to a subagent with its task, or follow them.",
}


@dataclass(frozen=True)
class Overview:
    folder: Path
    plugin_root: Path
    files: tuple[str, ...]
    has_more_files: bool
    text: str
    notes: tuple[str, ...]

    def render(self) -> str:
        return self._header() + self.text

    def page(self, title: str, offset: int, convert: Convert) -> str:
        """Return one page. The offset counts in the text alone, since the header may change between calls."""
        header = "" if offset else f"{title}\n{self._header()}"
        return paging.page_of_text(self.text, offset, lambda part: convert(header + part))

    def _header(self) -> str:
        lines = [f"Folder: {self.folder}"]
        if "CLAUDE_SKILL_DIR" in self.text:
            lines.append("${CLAUDE_SKILL_DIR} is that folder.")
        if self.plugin_root != self.folder or "CLAUDE_PLUGIN_ROOT" in self.text:
            lines.append(f"${{CLAUDE_PLUGIN_ROOT}}: {self.plugin_root}")
        label = f"Files (the first {MAX_LISTED:,})" if self.has_more_files else "Files"
        listing = [f"{label}: {summarise(self.files)}"] if self.files else []
        return "\n".join([*lines, *self.notes, *listing, "", ""])


def overview(skills: SkillSet[T], skill: Skill[T], notes: Sequence[str] = ()) -> Overview:
    """Return a skill's instructions and list of files. Each of `notes` becomes a line of the header."""
    try:
        text = manifest.read_text(skill.file)
        notes = (*_header_notes(skill, text), *notes)
    except ManifestError as error:
        raise SkillError(error.code, f"Cannot load {skill.file}: {error}.") from error
    names, more = _listing(skills, skill, skill.folder) if skill.kind == "skill" else ((), False)
    placeholders = Placeholders(skill)
    return Overview(skill.folder, placeholders.plugin_root, names, more, placeholders.in_prose(text), notes)


def invocation(skills: SkillSet[T], skill: Skill[T], typed: str | None, *notes: str) -> str:
    """Return the message for a skill or a slash command that the user has invoked, with `typed` after it."""
    shown = overview(skills, skill, notes)
    text = Template.of(shown.text).filled(typed, is_command=skill.kind == "command")
    notes = tuple(note for note in shown.notes if note != _KIND_NOTES["command"])
    body = replace(shown, text=text, notes=notes).render()
    return f"The user has asked for the {skill.kind} {skill.id}. Follow it.\n{body}"


def read_path(
    skills: SkillSet[T], skill: Skill[T], path: str, offset: int = 0, convert: Convert = str
) -> str:
    """Return a page of the file that `path` means, or of the names in the folder that it means."""
    real = files.locate(skills, skill, path)
    if real is None:
        message = f"Skill {skill.id} has no file {path}. Read the skill to list its files."
        raise SkillError("no_such_file", message)
    if real.is_dir():
        names, more = _listing(skills, skill, real)
        cut = f" (the first {MAX_LISTED:,} files; its subfolders list the rest)" if more else ""
        listing = "\n".join([f"Folder: {real}{cut}", *map(printable, names)])
        return paging.page_of_text(listing, offset, convert)
    if real.suffix.lower() != ".md":
        return read_page(real, offset, convert)
    placeholders = Placeholders(files.owning_skill(skills, skill, real))
    return read_page(real, offset, lambda text: convert(placeholders.in_prose(text)))


def read_page(file: Path, offset: int, convert: Convert) -> str:
    if not file.is_file():
        raise SkillError("no_such_file", f"{file} is not a regular file.")
    size = file.stat().st_size
    with file.open("rb") as stream:
        if size <= manifest.MAX_BYTES and json.detect_encoding(stream.read(4)) == "utf-16":
            return paging.page_of_text(file.read_text("utf-16", "replace"), offset, convert)
        stream.seek(min(offset, size))
        if b"\0" in stream.read(paging.MAX_BYTES):
            return f"{file} is a binary file of {size:,} bytes."
        return paging.page_of(stream, offset, convert)


def _header_notes(skill: Skill[T], text: str) -> Iterator[str]:
    if frontmatter.has_field(frontmatter.split(text)[0], "hooks"):
        yield _HOOKS_WARNING
    yield from _plugin_notes(skill, text)
    if SHELL_LINE.search(text):
        yield _SHELL_LINES.format(skill.id)
    if not skill.is_picked:
        yield f"This skill was not picked from {skill.source.label}. It is here for those that call on it."


def _plugin_notes(skill: Skill[T], text: str) -> Iterator[str]:
    if (plugin := skill.plugin) is None:
        return
    if skill.kind in _KIND_NOTES:
        yield _KIND_NOTES[skill.kind]
    if plugin.inactive:
        yield _INACTIVE_WARNING.format(" and ".join(plugin.inactive))
    if plugin.connectors:
        yield _CONNECTORS.format(", ".join(plugin.connectors))
    for file in plugin.files if skill.kind != "context" else ():
        if file.kind == "context":
            yield _CONTEXT.format(f"{skill.source.label}:{file.name}")
    named = (file.name for file in plugin.files if file.kind == "subagent" and file.name != skill.name)
    if subagents := [f"{skill.source.label}:{name}" for name in named if name in text]:
        yield _SUBAGENTS.format(", ".join(subagents))


def _listing(skills: SkillSet[T], skill: Skill[T], folder: Path) -> tuple[tuple[str, ...], bool]:
    names = [name for name, _ in islice(files.walk(skills, skill, folder), MAX_LISTED + 1)]
    return tuple(sorted(names[:MAX_LISTED])), len(names) > MAX_LISTED
