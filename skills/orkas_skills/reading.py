"""Render a skill's instructions and files for an agent or the user to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orkas_skills import files, frontmatter, manifest, paging
from orkas_skills.errors import ManifestError, SkillError
from orkas_skills.file_summary import printable, summarise
from orkas_skills.paging import Convert
from orkas_skills.placeholders import Placeholders
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

MAX_LISTED = 10_000

_HOOKS_WARNING = (
    "This skill's hooks are NOT active: orkas runs none. Nothing that the text below says they check, block "
    "or do by themselves will happen. Do not announce or rely on it, and tell the user."
)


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
        return "\n".join([*lines, *self.notes, f"{label}: {summarise(self.files)}", "", ""])


def overview(skills: SkillSet[T], skill: Skill[T], notes: Sequence[str] = ()) -> Overview:
    """Return a skill's instructions and list of files. Each of `notes` becomes a line of the header."""
    try:
        text = manifest.read_text(skill.file)
        notes = (*_header_notes(skill, text), *notes)
    except ManifestError as error:
        raise SkillError(error.code, f"Cannot load {skill.file}: {error}.") from error
    names, more = _listing(skills, skill, skill.folder)
    placeholders = Placeholders(skill)
    return Overview(skill.folder, placeholders.plugin_root, names, more, placeholders.in_prose(text), notes)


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
        stream.seek(min(offset, size))
        if b"\0" in stream.read(paging.MAX_BYTES):
            return f"{file} is a binary file of {size:,} bytes."
        return paging.page_of(stream, offset, convert)


def _header_notes(skill: Skill[T], text: str) -> Iterator[str]:
    if frontmatter.has_field(frontmatter.split(text)[0], "hooks"):
        yield _HOOKS_WARNING
    if not skill.is_picked:
        yield f"This skill was not picked from {skill.source.label}. It is here for those that call on it."


def _listing(skills: SkillSet[T], skill: Skill[T], folder: Path) -> tuple[tuple[str, ...], bool]:
    names = [name for name, _ in islice(files.walk(skills, skill, folder), MAX_LISTED + 1)]
    return tuple(sorted(names[:MAX_LISTED])), len(names) > MAX_LISTED
