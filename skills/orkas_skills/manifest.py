"""Load one `SKILL.md`."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orkas_skills import frontmatter, stubs
from orkas_skills.errors import ManifestError
from orkas_skills.names import normalise
from orkas_skills.plugin import Kind

FILE_NAME = "SKILL.md"
MAX_BYTES = 1024 * 1024
MAX_DERIVED_DESCRIPTION = 300

_USER_ONLY = "disable-model-invocation"
_FIELDS = frozenset({"name", "description", _USER_ONLY})
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0", "")
_NOT_PROSE = re.compile(r"^```.*?(?:^```|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^(?:#+ .*|.+\n(?:=+|-+) *|-{3,})$", re.MULTILINE)


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    user_only: bool
    digest: bytes
    is_stub: bool
    kind: Kind = "skill"


def pick_file(names: Iterable[str]) -> str | None:
    """Return which of a folder's files is its manifest. `SKILL.md` wins over other spellings."""
    return min((name for name in names if name.lower() == "skill.md"), default=None)


def load(file: str | Path, folder_name: str, kind: Kind = "skill") -> Manifest:
    """A slash command or a context file is always called `folder_name`."""
    return parse(_read_bytes(file), file, folder_name, kind)


def parse(data: bytes, file: str | Path, folder_name: str, kind: Kind = "skill") -> Manifest:
    block, body = frontmatter.split(_as_markdown(file, data))
    fields = frontmatter.read_fields(block, _FIELDS)
    given = fields.get("name", "") if kind in ("skill", "subagent") else ""
    name = normalise(_without_comment(given)) or normalise(folder_name)
    if not name:
        raise ManifestError("it has no name, and its folder's name has no letter or digit")
    description = " ".join(fields.get("description", "").split()) or _first_paragraph(body)
    if not description:
        raise ManifestError("it has no description, and its body is empty")
    flag = _without_comment(fields.get(_USER_ONLY, "")).lower()
    if flag not in _TRUE + _FALSE:
        raise ManifestError(f"`{_USER_ONLY}` is true or false, not {flag[:40]!r}")
    return Manifest(
        name, description, flag in _TRUE, hashlib.sha256(data).digest(), stubs.is_stub(data), kind
    )


def read_text(file: str | Path) -> str:
    return _as_markdown(file, _read_bytes(file))


def _as_markdown(file: str | Path, data: bytes) -> str:
    """Gemini CLI's slash commands are TOML files, and all others Markdown with frontmatter."""
    if not str(file).endswith(".toml"):
        return _decode(data)
    import tomllib

    try:
        fields = tomllib.loads(_decode(data))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ManifestError(f"it is not valid TOML: {error}") from error
    if not isinstance(prompt := fields.get("prompt"), str):
        raise ManifestError("it has no `prompt` text")
    description = json.dumps(str(fields.get("description", "")), ensure_ascii=False)
    return f"---\ndescription: {description}\n---\n{prompt}"


def _read_bytes(file: str | Path) -> bytes:
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            raise ManifestError("it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise ManifestError(f"it is too large: over {MAX_BYTES >> 20} MiB")
        with open(file, "rb", buffering=0) as stream:
            return stream.readall()
    except OSError as error:
        raise ManifestError(f"it cannot be read: {error.strerror}") from error


def _decode(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ManifestError("it is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    if "\0" in text:
        raise ManifestError("it holds NUL bytes; save it as UTF-8")
    if not text or text.isspace():
        raise ManifestError("it is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n") if b"\r" in data else text


def _without_comment(value: str) -> str:
    """Return the first line of a name or a flag, in which, unlike in prose, any ` #` starts a comment."""
    return value.partition("\n")[0].partition(" #")[0].strip()


def _first_paragraph(body: str) -> str:
    prose = _NOT_PROSE.sub("", body)
    text = _HEADING.sub("", prose).strip() or prose.strip().strip("#=-")
    return " ".join(re.split(r"\n[^\S\n]*\n", text, maxsplit=1)[0].split())[:MAX_DERIVED_DESCRIPTION]
