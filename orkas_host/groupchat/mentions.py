"""Find the user's `@name` and a member's `<handback />`. Neither counts in code or in a quotation."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from orkas_host.base.errors import OrkasError
from orkas_host.groupchat.members import closest_name

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_PARSED = 100_000
"""A mention counts only within this many characters from the start of a message."""

_AT = r"(?<![A-Za-z0-9_./\\:=+-])[@\N{FULLWIDTH COMMERCIAL AT}]"
_END = r"(?![A-Za-z0-9_/(]|[-.#@][A-Za-z0-9])"
_SEPARATOR = r"[\s,:;\N{FULLWIDTH COMMA}\N{FULLWIDTH COLON}\N{IDEOGRAPHIC COMMA}]*"
_LEADING = re.compile(rf"{_AT}([\w#-]+){_END}")
_QUOTED = re.compile(r'"[^"\n]*"|\N{LEFT DOUBLE QUOTATION MARK}.*?\N{RIGHT DOUBLE QUOTATION MARK}')
_LITERAL_HTML = re.compile(r"\s*<(!--|pre|code|blockquote)", re.IGNORECASE)
_MARKER = re.compile(r"<handback\s{0,9}/>\Z", re.IGNORECASE)


def parse_mentions(text: str, names: Iterable[str]) -> tuple[list[str], str]:
    """Return who is mentioned, and the text after any leading mentions. If some lead, only those count."""
    known = sorted(names, key=len, reverse=True)
    pattern = f"{_AT}(?:{'|'.join(f'({re.escape(name)})' for name in known)}){_END}"
    mention = re.compile(pattern, re.IGNORECASE)
    leading = re.compile(f"(?:{pattern}(?:{_SEPARATOR}and(?= @))?{_SEPARATOR})*", re.IGNORECASE)
    start = leading.match(text := text.strip())
    rest = text[start.end() if start else 0 :]
    if (unknown := _LEADING.match(rest)) and (near := closest_name(unknown[1], known)):
        problem = f"Nobody here is called {unknown[1]}, so nothing was sent. Did you mean @{near}?"
        raise OrkasError("unknown_agent", f"{problem} If it is not a mention, put it in backticks.")
    if rest != text:
        parts: Iterable[str] = [text.removesuffix(rest)]
    else:
        parts = _prose_in(text[:MAX_PARSED]) if mention.search(text, 0, MAX_PARSED) else ()
    found = (known[(match.lastindex or 0) - 1] for part in parts for match in mention.finditer(part))
    return [*dict.fromkeys(found)], rest


def strip_handback(reply: str) -> str:
    """Remove a `<handback />` from the end of a reply, unless it is code or a quotation."""
    text = reply.rstrip()
    if not (marker := _MARKER.search(text, max(len(text) - 30, 0))):
        return reply
    last = next(token for token in reversed(_parser().parse(text)) if token.nesting == 0)
    if last.type == "html_block":
        is_real = not _LITERAL_HTML.match(last.content)
    else:
        is_real = last.type == "inline" and (last.children or [last])[-1].type == "html_inline"
    line = text[text.rfind("\n") + 1 : marker.start()]
    is_quoted = line.lstrip(" \t-*+.)0123456789").startswith(">") or line.endswith(("'", '"', "`", "<code>"))
    return text[: marker.start()].rstrip() if is_real and not is_quoted else reply


def _prose_in(text: str) -> Iterator[str]:
    depth = 0
    for token in _parser().disable("html_block").parse(text):
        if token.type.startswith("blockquote"):
            depth += token.nesting
        if token.type == "inline" and not depth:
            yield _QUOTED.sub(" ", "".join(map(_token_text, token.children or ())))


def _token_text(token: "Token") -> str:
    return token.content if token.type == "text" else "\\" if token.type == "text_special" else " "


def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # It is slow to import, and few texts need it.

    return MarkdownIt().disable("text_join")
