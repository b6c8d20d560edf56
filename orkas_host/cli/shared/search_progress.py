"""What a command that searches or indexes shows meanwhile."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from orkas_host.base.folders import Folders
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.text import one_line
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.search.embedding import SearchOptions

LINE_SECONDS = 5
"""This is the time between two lines of progress, where there is no terminal to redraw one."""


@contextmanager
def search_with_progress(folders: Folders, *, is_quiet: bool = True) -> Iterator[SearchOptions]:
    """Yield search options that show progress, then print any warnings. `is_quiet` hides quick work."""
    progress, last = ProgressDisplay(), time.monotonic()

    def report(work: str, done: int, total: int) -> None:
        nonlocal last
        progress.detail(line := f"{work}: {done:,} of {total:,}")
        is_due = not os.isatty(2) and time.monotonic() > last + LINE_SECONDS
        if is_due or (done == total and not is_quiet):
            last = time.monotonic()
            progress.step(line)

    options = SearchOptions(embedder_for(folders, os.environ), report_progress=report)
    try:
        yield options
    finally:
        progress.clear()
    for warning in dict.fromkeys(options.warnings):
        click.echo(one_line(warning), err=True)
