"""The part of a passage that a terminal shows."""

import textwrap

from rich.cells import cell_len

from orkas_host.search.line_matches import best_line

ROWS = 6
ROWS_BEFORE = 2
CUT = "..."


def excerpt(text: str, columns: str, query: str, width: int) -> tuple[int, list[str]]:
    """How many of the passage's lines it skips, and its rows. `columns` is the header of a sheet."""
    rows = [(at, row) for at, line in enumerate(text.split("\n")) for row in _wrapped(line, width)]
    if not rows:
        return 0, []
    best = best_line([row for _, row in rows], query)
    first = max(min(best - ROWS_BEFORE, len(rows) - ROWS), 0)
    shown = [row for _, row in rows[first : first + ROWS]]
    header = _wrapped(columns, width)
    above = header if header and header[0] not in shown else []
    return rows[first][0], [*above, *[CUT] * (first > 0), *shown, *[CUT] * (first + ROWS < len(rows))]


def _wrapped(line: str, width: int) -> list[str]:
    """Tabs that indent become spaces, and those between cells a bar, which survives wrapping."""
    content = line.lstrip()
    line = line.removesuffix(content).expandtabs(4) + content.replace("\t", " | ")
    is_wide = any(cell_len(character) > 1 for character in line)
    return textwrap.wrap(line, width // 2 if is_wide else width, break_on_hyphens=False)
