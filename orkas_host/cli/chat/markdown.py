"""Markdown for a terminal, from which no character of a name or a command goes missing."""

from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table

from orkas_host.base.text import inert

_parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"])


class _FoldingTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in part.columns if isinstance(part, Table) else ():
                column.overflow = "fold"
            yield part


class Page(Markdown):
    elements = Markdown.elements | {"table_open": _FoldingTable}

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)  # A link's address stays in sight.
        self.parsed = _parser.parse(text)
        _make_literal(self.parsed)


def block_starts(text: str) -> list[int]:
    """As line numbers."""
    return [token.map[0] for token in _parser.parse(text) if token.level == 0 and token.map]


def _make_literal(tokens: Sequence[Token]) -> None:
    """`__init__` and `2*3*4` are no emphasis, and an entity or an address can spell a control character."""
    are_literal = []
    for at, token in enumerate(tokens):
        if token.tag in ("em", "strong"):
            if token.nesting > 0:
                before = tokens[at - 1].content[-1:] if at else ""
                are_literal.append("_" in token.markup or (before.isascii() and before.isalnum()))
            if are_literal[-1] if token.nesting > 0 else are_literal.pop():
                token.type, token.tag, token.nesting, token.content = "text", "", 0, token.markup
        if token.type == "softbreak":
            token.type = "hardbreak"
        token.content = inert(token.content)
        _make_literal(token.children or ())
