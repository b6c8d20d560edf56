"""Markdown for a terminal, from which no character of a name or a command goes missing."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table

from orkas_host.base.text import escape_controls

_parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"])
_parser.disable(["reference", "text_join"])
_CODE = re.compile(r"`[^`]+`")


class _FoldingTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in part.columns if isinstance(part, Table) else ():
                column.overflow = "fold"
            yield part


class TerminalMarkdown(Markdown):
    elements = Markdown.elements | {"table_open": _FoldingTable}

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)  # A link's address stays in sight.
        self.parsed = _parser.parse(_escape_cell_pipes(text))
        _make_literal(self.parsed)


def block_starts(text: str) -> list[int]:
    """Return the line number at which each top-level block starts."""
    return [token.map[0] for token in _parser.parse(text) if token.level == 0 and token.map]


def _escape_cell_pipes(text: str) -> str:
    """Escape the pipes in a table cell's code, which would start an extra cell that the parser drops."""
    lines = re.split(r"\r\n?|\n", text)
    for token in _parser.parse(text) if "|" in text else ():
        if token.type == "tr_open" and token.map:
            row = token.map[0]
            lines[row] = _CODE.sub(lambda code: re.sub(r"\\?\|", r"\\|", code[0]), lines[row])
    return "\n".join(lines)


def _make_literal(tokens: Sequence[Token]) -> None:
    opened = []
    for index, token in enumerate(tokens):
        if token.tag in ("em", "strong") and token.nesting > 0:
            opened.append(index)
        elif token.tag in ("em", "strong") and not _is_emphasis(tokens, start := opened.pop(), index):
            for mark in (tokens[start], token):
                mark.type, mark.tag, mark.nesting, mark.content = "text", "", 0, mark.markup
        elif token.type == "text_special":  # A backslash or an entity.
            token.type, token.content = "text", token.markup
        elif token.type == "softbreak":
            token.type = "hardbreak"
        token.content = escape_controls(token.content)  # An address can spell a control character, too.
        _make_literal(token.children or ())


def _is_emphasis(tokens: Sequence[Token], start: int, end: int) -> bool:
    """Tell real emphasis from the marks in `__init__`, `2*3*4` and `a/*/b/*.c`."""
    before = tokens[start - 1].content if start else ""
    inside = "".join(token.content for token in tokens[start:end])
    is_in_a_name = re.search(r"[A-Za-z0-9/._=*-]\Z", before[-1:]) or "/" in (inside[:1], inside[-1:])
    return "_" not in tokens[start].markup and not is_in_a_name
