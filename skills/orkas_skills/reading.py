"""What a reader of a skill gets."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orkas_skills import files, manifest
from orkas_skills.errors import ManifestError, SkillError
from orkas_skills.placeholders import Placeholders
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

MAX_LISTED = 200
PAGE_BYTES = 50_000
"""Agents refuse a result of much over 25,000 tokens."""


@dataclass(frozen=True)
class Overview:
    folder: Path
    plugin_root: Path
    files: tuple[str, ...]
    has_more_files: bool
    text: str
    remark: str = ""

    def render(self) -> str:
        lines = [f"Folder: {self.folder}"]
        if "CLAUDE_SKILL_DIR" in self.text:
            lines.append("${CLAUDE_SKILL_DIR} is that folder.")
        if self.plugin_root != self.folder or "CLAUDE_PLUGIN_ROOT" in self.text:
            lines.append(f"${{CLAUDE_PLUGIN_ROOT}}: {self.plugin_root}")
        lines += filter(None, [self.remark])
        more = ", ... (read a subfolder for more)" if self.has_more_files else ""
        return "\n".join([*lines, f"Files: {', '.join(map(_shown, self.files))}{more}", "", self.text])


def overview(skills: SkillSet[T], skill: Skill[T]) -> Overview:
    try:
        text = manifest.read_text(skill.file)
    except ManifestError as error:
        raise SkillError(error.code, f"Cannot load {skill.file}: {error}.") from error
    names, more = _listing(skills, skill, skill.folder)
    places = Placeholders(skill)
    return Overview(
        skill.folder, places.plugin_root, names, more, places.in_prose(text), _on_environment(skill)
    )


def _on_environment(skill: Skill[T]) -> str:
    """Many skills have their reader write code that imports what they need."""
    if not (skill.shelf.runtime and skill.shelf.runtime.environment):
        return ""
    command = f"orkas pkg exec {skill.shelf.label} -- COMMAND"
    return f"For code of your own to import its dependencies, start it in a shell as: {command}"


def read_path(skills: SkillSet[T], skill: Skill[T], path: str, offset: int = 0) -> str:
    """A page of the file that `path` means, or the names in the folder that it means."""
    real = files.locate(skills, skill, path)
    if real is None:
        raise SkillError(
            "no_such_file", f"Skill {skill.id} has no file {path}. Read the skill to list its files."
        )
    if real.is_dir():
        names, more = _listing(skills, skill, real)
        return "\n".join([f"Folder: {real}", *map(_shown, names), *(["..."] if more else [])])
    text = read_page(real, offset)
    return Placeholders(skill).in_prose(text) if real.suffix.lower() == ".md" else text


def read_page(file: Path, offset: int) -> str:
    if not file.is_file():
        raise SkillError("no_such_file", f"{file} is not a regular file.")
    size = file.stat().st_size
    with file.open("rb") as stream:
        stream.seek(min(offset, size))
        page = stream.read(PAGE_BYTES) + stream.readline(PAGE_BYTES // 5)
        end = stream.tell()
    if b"\0" in page:
        return f"{file} is a binary file of {size:,} bytes."
    text = page.decode("utf-8-sig", errors="replace")
    return text if end >= size else f"{text}\n[{size - end:,} more bytes: read on with offset {end}]"


def _listing(skills: SkillSet[T], skill: Skill[T], folder: Path) -> tuple[tuple[str, ...], bool]:
    names = [name for name, _ in islice(files.walk(skills, skill, folder), MAX_LISTED + 1)]
    return tuple(sorted(names[:MAX_LISTED])), len(names) > MAX_LISTED


def _shown(name: str) -> str:
    """A file's name may hold a line break, and must not pass for the next line."""
    return name if name.isprintable() else repr(name)
