"""Drawing a chat. What is complete scrolls away above the prompt, and the rest is drawn with it."""

import io
import shutil
import sys
import threading

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from orkas_host.base.text import differences, inert
from orkas_host.cli.cards import Cards, gist_of, remark_on, title_of
from orkas_host.cli.chat.markdown import Page, block_starts
from orkas_host.engine.events import (
    Began,
    Event,
    Finished,
    Replied,
    Returned,
    Running,
    Said,
    Stepped,
    Told,
    ToolCall,
)

ROWS_KEPT_FREE = 6
MAX_CHANGED_LINES = 12
MAX_REPARSED_LINES = 50


class Screen:
    """Events come from one thread, and the prompt is drawn by another."""

    def __init__(self) -> None:
        self.is_busy = False
        self._cards = Cards()
        self._running: dict[str, ToolCall] = {}
        self._unfinished = ""
        self._has_streamed = False
        self._lock = threading.Lock()

    def show(self, event: Event) -> None:
        with self._lock:
            self._take(event)
            if remark := remark_on(event):
                self.print(Text(remark, "dim"))
            if card := self._cards.take(event):
                self._running.pop(card[1].id, None)
                self._print_card(*card)

    def print(self, *parts: RenderableType) -> None:
        sys.stdout.write(_rendered(*parts))
        sys.stdout.flush()

    def in_progress(self) -> str:
        with self._lock:
            text, running = self._unfinished, [*self._running.values()]
        rows = max(shutil.get_terminal_size().lines - ROWS_KEPT_FREE - len(running), 1)
        lines = (
            _rendered(Page(_last_of(text, rows))).splitlines(keepends=True)[-rows:] if text.strip() else []
        )
        return "".join(lines) + _rendered(*(Text(f"○ {title_of(call)}", "yellow") for call in running))

    def _take(self, event: Event) -> None:
        match event:
            case Told(text, "user"):
                self.print(Text(inert("> " + text.replace("\n", "\n  ")), "bold cyan"), "")
            case Began() | Stepped():
                self.is_busy = True
            case Said(piece):
                self._has_streamed = True
                self._unfinished += piece
                if "\n" in piece:
                    self._print_markdown(_complete_length(self._unfinished))
            case Replied(text):
                self._unfinished = self._unfinished if self._has_streamed else text
                self._print_markdown(len(self._unfinished))
                self._has_streamed = False
            case Running(id) if id in self._cards.open:
                self._running[id] = self._cards.open[id]
            case Finished(status, text):
                self.is_busy, self._running, self._has_streamed = False, {}, False
                self._print_markdown(len(self._unfinished))
                if status != "done":
                    self.print(Text(inert(f"Error: {text}"), "red") if text else Text("Stopped.", "dim"), "")

    def _print_markdown(self, length: int) -> None:
        complete, self._unfinished = self._unfinished[:length], self._unfinished[length:]
        if complete.strip():
            self.print(Page(complete), "")

    def _print_card(self, call: ToolCall, result: Returned) -> None:
        mark = ("✗ ", "red") if result.is_error else ("● ", "green")
        lines = [*_change_in(call, result), *(Text(line, "dim") for line in gist_of(call, result))]
        self.print(
            Text.assemble(mark, (title_of(call), "bold")),
            *(Padding(each, (0, 0, 0, 2), expand=False) for each in lines),
            "",
        )


def _change_in(call: ToolCall, result: Returned) -> list[Text]:
    if call.tool != "edit_file" or result.is_error:
        return []
    lines = differences(*(inert(call.arguments[name]).splitlines() for name in ("old", "new")))[
        :MAX_CHANGED_LINES
    ]
    return [Text(line[2:], {"-": "red", "+": "green"}.get(line[2], "dim")) for line in lines]


def _complete_length(text: str) -> int:
    """Up to the start of the last block, which more text could still change."""
    lines = text.split("\n")[:-1]
    if len(lines) > MAX_REPARSED_LINES and lines[-1].strip() and lines[-2].strip():
        return 0
    starts = block_starts("\n".join(lines))
    return sum(len(line) + 1 for line in lines[: max(starts, default=0)])


def _last_of(text: str, rows: int) -> str:
    """Of a long block, the first line, which may open a fence, and the end."""
    first, *rest = text.split("\n")
    return "\n".join([first[-200 * rows :], *rest[-rows:]])


def _rendered(*parts: RenderableType) -> str:
    width = shutil.get_terminal_size().columns - 1
    console = Console(
        file=(page := io.StringIO()), force_terminal=True, width=width, markup=False, emoji=False
    )
    for part in parts:
        console.print(part)
    return page.getvalue()
