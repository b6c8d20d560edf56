"""Choose the part of a passage that a terminal shows."""

import textwrap

from rich.cells import cell_len

from orkas_host.search.line_matches import best_line

ROWS = 6
ROWS_BEFORE = 2
CUT = "..."


def excerpt(text: str, columns: str, query: str, width: int) -> tuple[int, list[str]]:
    """Return how many of the passage's lines are skipped, and the rows. `columns` is a sheet's header."""
    rows = [(at, row) for at, line in enumerate(text.split("\n")) for row in _wrapped(line, width)]
    if not rows:
        return 0, []
    best = best_line([row for _, row in rows], query)
    first = max(min(best - ROWS_BEFORE, len(rows) - ROWS), 0)
    shown = [row for _, row in rows[first : first + ROWS]]
    header = _wrapped(columns, width)
    above = header if header and header[0] not in shown else []
    cut_before = [CUT] if first > 0 else []
    cut_after = [CUT] if first + ROWS < len(rows) else []
    return rows[first][0], [*above, *cut_before, *shown, *cut_after]


def _wrapped(line: str, width: int) -> list[str]:
    """Wrap a line. Tabs that indent become spaces, and those between cells a bar, which survives that."""
    content = line.lstrip()
    line = line.removesuffix(content).expandtabs(4) + content.replace("\t", " | ")
    is_wide = any(cell_len(character) > 1 for character in line)
    return textwrap.wrap(line, width // 2 if is_wide else width, break_on_hyphens=False)
