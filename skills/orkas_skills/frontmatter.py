"""Parse frontmatter as people type it.

Much of it is not YAML (`description: Use when: ...`), and some is YAML that means something else
(`description: Closes #12`). So each field is read by itself, and plain text is taken as written.
"""

import re
import textwrap
from collections.abc import Iterator, Set

from orkas_skills.errors import ManifestError

MAX_FRONTMATTER = 64 * 1024

# A licence, a title or the code fence of a pasted answer may stand before the frontmatter.
_OPENING = re.compile(r"(?:\s++|<!--(?s:.*?)-->|```\w*|(?P<title>#.*))*+-{3,}[^\S\n]*(?:\n|\Z)")
_STARTS_FIELD = re.compile(r"(?:name|description):", re.IGNORECASE)
_FENCE = re.compile(r"^( *+)(?:-{3,}|\.\.\.)[^\S\n]*(?:\n|\Z)", re.MULTILINE)
_FIELD = re.compile(r"""["']?([^\s#"'-][^:\uff1a"']{0,63})["']?[:\uff1a](.*)""")
_USER_ONLY_LINE = re.compile(r"\s+disable.model.invocation *:", re.IGNORECASE)
_BLOCK_HEADER = re.compile(r"[|>][-+\d]{0,2}(?:\s+#.*)?")
_COMMENT = re.compile(r"(?:^|(?<=\s))#(?:\s.*|$)")
_ALIAS = re.compile(r"(?<![^\s\[{,])[&*][\w-]")


def split(text: str) -> tuple[str, str]:
    """Return the frontmatter, which may be empty, and the body."""
    opening = _OPENING.match(text)
    if not opening or (opening["title"] and not _STARTS_FIELD.match(text, opening.end())):
        if _STARTS_FIELD.match(text.lstrip()):
            reason = "its frontmatter is never opened; put a `---` line before and after the fields"
            raise ManifestError(reason)
        return "", text
    # A rule that is indented further than the opening fence is part of a value.
    indent = opening[0].rstrip().rpartition("\n")[2].find("---")
    closing = next((each for each in _FENCE.finditer(text, opening.end()) if len(each[1]) <= indent), None)
    if not closing:
        raise ManifestError("its frontmatter is never closed; add a `---` line after the last field")
    if closing.start() - opening.end() > MAX_FRONTMATTER:
        raise ManifestError(f"its frontmatter is too large: over {MAX_FRONTMATTER:,} characters")
    return text[opening.end() : closing.start()], text[closing.end() :]


def read_fields(block: str, wanted: Set[str]) -> dict[str, str]:
    """Return the text of each `wanted` field that `block` has."""
    whole = _as_one_document(block)
    fields: dict[str, str] = {}
    for key, lines in _split_fields(block, wanted):
        if key in wanted:
            value = whole[key] if key in whole and _ALIAS.match(lines[0]) else _value(lines)
            if fields.setdefault(key, value) != value:
                raise ManifestError(f"it gives `{key}` twice, with different values")
    return {key: whole[key] for key in wanted & whole.keys()} | fields


def has_field(block: str, key: str) -> bool:
    """Return whether `block` gives `key` a value that is not empty, of whatever shape."""
    values = (_value(lines) for name, lines in _split_fields(block, {key}) if name == key)
    return any(value not in ("", "{}", "[]", "false") for value in values)


def _as_one_document(block: str) -> dict[str, str]:
    """Parse the block as YAML if it has aliases or JSON-style braces, which make sense only as a whole."""
    if not (block.lstrip().startswith("{") or ("&" in block and _ALIAS.search(block))):
        return {}
    from orkas_skills.safe_yaml import load_texts

    document = load_texts(block)
    items = document.items() if isinstance(document, dict) else ()
    return {_key(key): value for key, value in items if isinstance(value, str)}


def _split_fields(block: str, wanted: Set[str]) -> Iterator[tuple[str, list[str]]]:
    key = ""
    lines: list[str] = []
    for line in (textwrap.dedent(block) if block[:1].isspace() else block).split("\n"):
        # Indented by mistake or under `metadata`, this one must still keep agents away.
        field = _FIELD.match(line.lstrip() if _USER_ONLY_LINE.match(line) else line)
        if field and (_key(field[1]) in wanted or _is_other_field(field)):
            yield key, lines
            key, lines = _key(field[1]), [field[2].strip()]
        elif not line.startswith("#"):
            lines.append(line)
    yield key, lines


def _is_other_field(field: re.Match[str]) -> bool:
    """`version:1` is a field, but a wrapped line such as `see https://...` is not."""
    return not field[2][:1].strip() or not (" " in field[1] or field[2].startswith("/"))


def _key(text: str) -> str:
    return text.strip().lower().replace("_", "-")


def _value(lines: list[str]) -> str:
    if _BLOCK_HEADER.fullmatch(lines[0]):
        return "\n".join(lines[1:]).strip()
    text = "\n ".join(lines).strip()
    if text.startswith(('"', "'")) and (unquoted := _unquoted(text)) is not None:
        return unquoted.strip()
    text = "\n".join(_COMMENT.sub("", line) if "#" in line else line for line in lines).strip()
    if len(text) > 1 and text[0] + text[-1] in ('""', "''", "\u201c\u201d", "\u2018\u2019"):
        return text[1:-1]
    return "" if text in ("~", "null") else text


def _unquoted(text: str) -> str | None:
    """Return a quoted value, or None if the quotes are not YAML's, as in `"Tidy" means sorted`."""
    if text.count(text[0]) == 2 and text[-1] == text[0] and "\\" not in text:
        return text[1:-1]
    from orkas_skills.safe_yaml import load_texts

    document = load_texts(f"value: {text}\n")
    return document["value"] if isinstance(document, dict) and isinstance(document["value"], str) else None
