"""Erase a text from the memory, and from each copy that editing and reflection have made."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import regex

from orkas_host.base.atomic import delete_tree, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.text import pluralize
from orkas_host.conversations.log import read_log
from orkas_host.engine.events import Told
from orkas_host.evolution.competence import HEADINGS
from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.memory import drafts
from orkas_host.memory.entries import without_header
from orkas_host.memory.paths import MemoryPaths
from orkas_skills import frontmatter
from orkas_skills.errors import SkillError

ERASED = "(erased)"

_COMPETENCE_HEADING = re.compile(f"(?m)^({'|'.join(HEADINGS)})$")
_IN_A_FIELD = {'"': r'\\?"', "\\": r"\\{1,2}"}
_FIELD_START = re.compile(r"(?m)^(?=[\w-]+:)")
_FIELD = re.compile(r"(?s)([\w-]+):(.*)")


@dataclass(frozen=True)
class Occurrence:
    """An occurrence is one file or record that has the text."""

    preview: list[str]
    """The user is shown these lines before they agree."""
    summary: str
    erase: Callable[[], object]
    lines: int = 0


def in_file(title: str, file: Path, text: str) -> Iterator[Occurrence]:
    """Find the text in a file. A skill whose name has it is removed whole, since its folder has that name."""
    if file.name == "SKILL.md" and _is_in_name(file, text):
        told = f"{title}: the whole skill, since its name has that text"
        yield Occurrence([told], f"Removed {title}.", partial(delete_tree, file.parent))
    elif (new := _without(old := drafts.draft_text(file), text, file.name)) != old:
        kept = {*new.split("\n")}
        gone = [line for line in old.split("\n") if line not in kept]
        done = f"Erased {pluralize(len(gone), 'line')} from {title}."
        if new.count(ERASED) > old.count(ERASED):
            done += f" A field of its frontmatter now reads {ERASED}. `orkas memory edit` changes that."
        shown = [f"{title}: {line}" for line in gone]
        yield Occurrence(shown, done, partial(write_atomically, file, new), len(gone))


def in_drafts(folder: Path, text: str, *, deep: bool) -> Iterator[Occurrence]:
    for file in sorted((folder.rglob if deep else folder.glob)(drafts.PATTERN)):
        if not (file.parent.parent.name == "skills" and _is_in_name(file, text)):
            yield from in_file(f"the draft {file}", file, text)


def in_records(paths: MemoryPaths, text: str) -> Iterator[Occurrence]:
    """Find the text in reflection's records. Each is redacted as its file is, so it can still be undone."""
    old = (history := ReflectionHistory(paths)).all()
    new = [_redacted(each, text) for each in old if not _is_in_name(Path(each.file), text)]
    if touched := sum(each not in new for each in old):
        what = f"{pluralize(touched, 'record')} of {paths.agent}'s changes"
        yield Occurrence([f"{what}: the same text"], f"Erased it from {what}.", partial(history.write, new))
    if _is_in_request(paths.last_reflection, text):
        what = f"the request of {paths.agent}'s last reflection"
        yield Occurrence([f"{what}: all of it"], f"Deleted {what}.", paths.last_reflection.unlink)


def _is_in_request(log: Path, text: str) -> bool:
    """Search a request's log, where calls are escaped JSON. A log that cannot be read counts as a match."""
    try:
        told = " ".join(each.text for each in read_log(log) if isinstance(each, Told))
    except FileNotFoundError:
        return False
    except OrkasError:
        return True
    variants = (told, told.replace("\\n", " "))
    return any(_has(variant.replace("\\", ""), text.replace("\\", "")) for variant in variants)


def _redacted(change: LearnedChange, text: str) -> LearnedChange:
    cut = partial(_without, text=text, name=Path(change.file).name)
    reason = ERASED if _has(change.reason, text) else change.reason
    before = change.before and cut(change.before)
    return replace(change, before=before, after=cut(change.after), reason=reason)


def _without(content: str, text: str, name: str) -> str:
    """Remove the text, and keep the format header, a profile's headings, and a skill's fences and keys."""
    if not _has(content, text):
        return content
    content = content.removeprefix("\ufeff").replace("\r\n", "\n")
    block, body = "", without_header(content)
    with suppress(SkillError):
        if "SKILL" in name:
            block, body = frontmatter.split(content)
    head = content.removesuffix(body)
    if block.strip():
        opening, _, closing = head.partition(block)
        *before, fence = opening.splitlines(keepends=True)
        fields = (_field_without(field, text) for field in _FIELD_START.split(block))
        head = "".join([_lines_without("".join(before), text), fence, *fields, closing])
    parts = _COMPETENCE_HEADING.split(body) if "competence" in name else [body]
    return head + "".join(part if at % 2 else _lines_without(part, text) for at, part in enumerate(parts))


def _field_without(field: str, text: str) -> str:
    if not (match := _FIELD.match(field)):
        return _lines_without(field, text)
    is_in_value = _has(match[2], text) or (_has(field, text) and not _has(f"{match[1]}:", text))
    return f'{match[1]}: "{ERASED}"\n' if is_in_value and match[1] != "name" else field


def _lines_without(lines: str, text: str) -> str:
    return regex.sub(rf"(?m)^.*{_pattern_of(text)}.*\n?", "", lines)


def _has(content: str, text: str) -> bool:
    return bool(regex.search(_pattern_of(text), content))


def _is_in_name(file: Path, text: str) -> bool:
    """Return whether the text is in the name of the file's folder, which has hyphens between words."""
    words = re.findall(r"[^\W_]+", text)
    return _has(file.parent.name, text) or (len(words) > 1 and _has(file.parent.name, "-".join(words)))


def _pattern_of(text: str) -> str:
    """Match the text in any case, wrapped at any space, and with the backslashes of a quoted field."""
    words = ("".join(_IN_A_FIELD.get(each) or regex.escape(each) for each in word) for word in text.split())
    return "(?fi:" + r"\s+".join(words) + ")"
