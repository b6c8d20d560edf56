"""Cut a file's text into passages. Put end to end, they are the whole text."""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from orkas_host.knowledge import html
from orkas_host.search.index import Passage
from orkas_host.search.tokenizer import with_split_names

SIZE = 900
"""A small embedding model reads about this many characters."""
MIN_SIZE = 200
MAX_HEADER = 400
SAMPLE_ROWS = 50

_SECTION_MARK = re.compile(r"^\[((?:Page|Slide) \d+|Sheet .{1,100})\]$", re.MULTILINE)
_HEADING = re.compile(r"^(?:(```|~~~)[^\n]*|#{1,6} +(.{1,200}))$", re.MULTILINE)
_BREAKS = ("\n\n", "\n", ". ", "\N{IDEOGRAPHIC FULL STOP}", " ")
_WITH_HEADINGS = (".md", ".markdown", ".mdx", ".docx", *html.SUFFIXES)
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Position:
    start: int
    end: int
    line: int
    place: str
    """This names the page, slide, sheet or heading."""
    columns: str = ""
    """This is the header row of the sheet."""


def passages_of(path: str, text: str, *, is_document: bool) -> Iterator[Passage]:
    stem, suffix = os.path.splitext(os.path.basename(path))
    name, line = re.sub(r"[-_]+", " ", with_split_names(stem)), 1
    has_headings = suffix.lower() in _WITH_HEADINGS
    sections = _headings_in(text) if has_headings else _section_marks_in(text) if is_document else {}
    starts = [0, *(at for at in sections if at)]
    for first, last in zip(starts, [*starts[1:], len(text)], strict=True):
        place = sections.get(first, "")
        columns = "" if has_headings else _header_in(text[first:last], suffix.lower(), place)
        for start, end in _pieces(text, first, last):
            position, piece = Position(start, end, line, place, columns), text[start:end]
            about = place if has_headings else columns
            yield Passage(name, about, piece, piece, json.dumps(asdict(position)))
            line += piece.count("\n")


def _header_in(text: str, suffix: str, place: str) -> str:
    """Return a table's header: the first row that is about as full as most, and so no title or note."""
    lines = text[: MAX_HEADER * SAMPLE_ROWS].split("\n")[:SAMPLE_ROWS]
    if place.startswith("Sheet "):
        lines = lines[1:]
        tables = [[_width(line.split("\t")[1:]) for line in lines]]  # Each starts with its number.
    elif suffix in _TABLES:
        tables = [[_width(_cells(line, delimiter)) for line in lines] for delimiter in "\t;,|"]
    else:
        return ""
    widths = max(tables, key=lambda widths: _usual(widths)[::-1])
    usual = _usual(widths)[0]
    full = (
        line for line, width in zip(lines, widths, strict=True) if width >= min(usual, max(2, usual * 0.7))
    )
    return next(full, "")[:MAX_HEADER]


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.replace("\r", "")], delimiter=delimiter), [])


def _width(cells: list[str]) -> int:
    """Count the filled cells. A header's first is often empty, above the rows' names."""
    filled = sum(bool(cell.strip()) for cell in cells)
    return filled + (filled > 1 and not cells[0].strip())


def _usual(widths: list[int]) -> tuple[int, int]:
    """Return the commonest width of the rows that have several cells, and how many have it."""
    counts = Counter(width for width in widths if width > 1)
    return max(counts.items(), key=lambda each: each[::-1], default=(1, 0))


def _section_marks_in(text: str) -> dict[int, str]:
    return {match.start(): match[1] for match in _SECTION_MARK.finditer(text)}


def _headings_in(text: str) -> dict[int, str]:
    """Return the headings by offset. Those with nothing between them start one passage, under the last."""
    headings: dict[int, str] = {}
    fence, start, end = "", 0, 0
    for match in _HEADING.finditer(text):
        if match[1]:
            fence = "" if fence == match[1] else fence or match[1]
        elif not fence:
            start = match.start() if text[end : match.start()].strip() else start
            headings[start], end = match[2].strip(" #"), match.end()
    return headings


def _pieces(text: str, start: int, last: int) -> Iterator[tuple[int, int]]:
    while start < last:
        end = last
        if last - start > SIZE + MIN_SIZE:
            found = ((text.rfind(mark, start + MIN_SIZE, start + SIZE), mark) for mark in _BREAKS)
            end = next((at + len(mark) for at, mark in found if at >= 0), start + SIZE)
        yield start, end
        start = end
