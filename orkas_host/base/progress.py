"""Show progress on stderr: a line per step, and on a terminal a running detail beside it."""

import sys
import time

from orkas_host.base.text import one_line

_REDRAW_SECONDS = 0.1


class ProgressDisplay:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._drawn_at = time.monotonic()

    def step(self, text: str) -> None:
        self.clear()
        print(one_line(text), file=sys.stderr)

    def detail(self, text: str) -> None:
        if self._is_terminal and time.monotonic() - self._drawn_at > _REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            print(f"\r\x1b[K  {text}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
