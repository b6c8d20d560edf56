"""Frontmatter as people type it.

Much of it is not YAML (`description: Use when: ...`), and some is YAML that means something else
(`description: Closes #12`). So each field is read by itself, and plain text is taken as written.
"""

import re
import textwrap
from collections.abc import Iterator, Set

from orkas_skills.errors import ManifestError

MAX_FRONTMATTER = 64 * 1024

_OPENING = re.compile(r"\s*+(?:<!--(?>.*?-->)\s*+)*+-{3,}[^\S\n]*(?:\n|\Z)", re.DOTALL)
_CLOSING = r"^ {{0,{indent}}}(?:-{{3,}}|\.\.\.)[^\S\n]*(?:\n|\Z)"
_FIELD = re.compile(r"""["']?([^\s#"'-][^:\uff1a"']{0,63})["']?(:(?=\s|$)|[:\uff1a])(.*)""")
_COMMENT = re.compile(r"(?:^|(?<=\s))#(?:\s.*|$)")
_ALIAS = re.compile(r"(?<![^\s\[{,])[&*][\w-]")


def split(text: str) -> tuple[str, str]:
    """The frontmatter, which may be empty, and the body."""
    opening = _OPENING.match(text)
    if not opening:
        return "", text
    fence = opening[0].rstrip().rpartition("\n")[2]
    indent = min(len(fence) - len(fence.lstrip()), 16)
    closing = re.compile(_CLOSING.format(indent=indent), re.MULTILINE).search(text, opening.end())
    if not closing:
        raise ManifestError("its frontmatter is never closed; add a `---` line after the last field")
    if closing.start() - opening.end() > MAX_FRONTMATTER:
        raise ManifestError(f"its frontmatter is too large: over {MAX_FRONTMATTER:,} characters")
    return text[opening.end() : closing.start()], text[closing.end() :]


def read_fields(block: str, wanted: Set[str]) -> dict[str, str]:
    """The text of each `wanted` field that `block` has."""
    whole = _as_one_document(block)
    fields: dict[str, str] = {}
    for key, lines in _split_fields(block, wanted):
        if key in wanted:
            value = whole[key] if key in whole and _ALIAS.match(lines[0]) else _value(lines)
            if fields.setdefault(key, value) != value:
                raise ManifestError(f"it gives `{key}` twice, with different values")
    return {key: whole[key] for key in wanted & whole.keys()} | fields


def _as_one_document(block: str) -> dict[str, str]:
    """Aliases and JSON-style braces only make sense in the whole block."""
    if not (block.lstrip().startswith("{") or ("&" in block and _ALIAS.search(block))):
        return {}
    from orkas_skills.safe_yaml import load_texts

    document = load_texts(block)
    items = document.items() if isinstance(document, dict) else ()
    return {_key(key): value for key, value in items if isinstance(value, str)}


def _split_fields(block: str, wanted: Set[str]) -> Iterator[tuple[str, list[str]]]:
    key = ""
    lines: list[str] = []
    for line in textwrap.dedent(block).split("\n"):
        field = _FIELD.match(line)
        # `name:tidy` is a field, but a wrapped line that starts with `https:` is not.
        if field and (_key(field[1]) in wanted or (field[2] == ":" and not field[3][:1].strip())):
            yield key, lines
            key, lines = _key(field[1]), [field[3].strip()]
        elif not line.startswith("#"):
            lines.append(line)
    yield key, lines


def _key(text: str) -> str:
    return text.strip().lower().replace("_", "-")


def _value(lines: list[str]) -> str:
    text = "\n ".join(lines).strip()
    if text.startswith(('"', "'", "|", ">")):
        from orkas_skills.safe_yaml import load_texts

        document = load_texts(f"value: {text}\n")
        if isinstance(document, dict) and isinstance(value := document["value"], str):
            return value.strip()
        if re.fullmatch(r"[|>][-+]?", lines[0]):
            return "\n".join(lines[1:]).strip()
    text = "\n".join(_COMMENT.sub("", line) for line in lines).strip()
    if len(text) > 1 and text[0] + text[-1] in ('""', "''", "\u201c\u201d", "\u2018\u2019"):
        return text[1:-1]
    return "" if text in ("~", "null") else text
