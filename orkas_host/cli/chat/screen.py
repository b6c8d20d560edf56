"""Drawing a chat. What is complete scrolls away above the prompt, and the rest is drawn with it."""

import io
import shutil
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from orkas_host.base.text import differences, inert
from orkas_host.cli.chat.markdown import TerminalMarkdown, block_starts
from orkas_host.engine.events import (
    LEAD,
    Event,
    Finished,
    Replied,
    Returned,
    Running,
    Said,
    Told,
    ToolCall,
    Used,
)
from orkas_host.rendering.events import (
    EventRenderer,
    gist_of,
    is_shown_as_message,
    label_for,
    label_of,
    title_of,
)

ROWS_KEPT_FREE = 6
MAX_CHANGED_LINES = 12
MAX_REPARSED_LINES = 50

_NOBODY = "@"


@dataclass
class _Draft:
    """What is left to print of a reply."""

    text: str = ""
    has_streamed: bool = False


class Screen:
    """Events come from one thread, and the prompt is drawn by another."""

    def __init__(self) -> None:
        self._view = EventRenderer()
        self._running: dict[str, str] = {}
        """The calls' titles."""
        self._drafts: dict[str, _Draft] = defaultdict(_Draft)
        self._speaker = LEAD
        self._is_cut_off = False
        self._lock = threading.Lock()

    @property
    def floor(self) -> str:
        return self._view.room.floor

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(self._view.room.busy) and not self._is_cut_off

    def show(self, event: Event) -> None:
        with self._lock:
            self._is_cut_off = False
            if not self._view.follow(event):
                return
            self._take(event)
            if passing := self._view.passing_in(event):
                self.print(Text(f"→ {passing}", "magenta"), "")
                self._speaker = _NOBODY
            if remark := self._view.remark_on(event):
                self.print(Text(label_for(event) + remark, "dim"))
            if card := self._view.card(event):
                self._print_card(*card)

    def cut_off(self, why: str) -> None:
        with self._lock:
            self._is_cut_off = True
            self._end(Finished("failed", why))

    def print(self, *parts: RenderableType) -> None:
        sys.stdout.write(_rendered(*parts))
        sys.stdout.flush()

    def in_progress(self) -> str:
        """The end of one reply, and a line for each call and for each member that is in none."""
        with self._lock:
            speaker, text = next(
                ((id, each.text) for id, each in self._drafts.items() if each.text.strip()), ("", "")
            )
            thinking = [each for each in self._view.at_work if each.id and not each.state.running]
            titles = [*self._running.values(), *(f"{each.id} is at work" for each in thinking)] * (
                not self._is_cut_off
            )
            heading = self._heading_for(speaker) * bool(text)
        height = shutil.get_terminal_size().lines - ROWS_KEPT_FREE
        titles = titles[-max(height // 2, 1) :]
        rows = max(height - len(titles) - len(heading), 1)
        lines = (
            _rendered(TerminalMarkdown(_last_of(text, rows))).splitlines(keepends=True)[-rows:]
            if text
            else []
        )
        return (
            _rendered(*heading)
            + "".join(lines)
            + _rendered(*(Text(f"○ {each}", "yellow") for each in titles))
        )

    def _take(self, event: Event) -> None:
        match event:
            case Told(text, "user"):
                holder = self.floor * (event.actor == self.floor)
                self.print(Text(inert(f"{holder}> " + text.replace("\n", "\n  ")), "bold cyan"), "")
                self._speaker = _NOBODY if len(self._view.room.actors) > 1 else LEAD
            case Said(piece):
                draft = self._drafts[event.actor]
                draft.text, draft.has_streamed = draft.text + piece, True
                if "\n" in piece and self._view.has_the_stage(event.actor):
                    length = _complete_length(draft.text)
                    self._print_words(event.actor, draft.text[:length])
                    draft.text = draft.text[length:]
            case Replied(text) | Used(text):
                draft = self._drafts.pop(event.actor, _Draft())
                rest = draft.text if draft.has_streamed else text
                self._print_words(event.actor, self._view.room.actors[event.actor].spoken(rest))
            case Running(id) if not is_shown_as_message(self._view.call_of(event.actor, id)):
                self._running[id] = label_of(event.actor) + title_of(self._view.call_of(event.actor, id))
            case Returned(id):
                self._running.pop(id, None)
            case Finished() if not event.goes_on:
                self._end(event)

    def _end(self, ending: Finished) -> None:
        for actor, draft in self._drafts.items():
            self._print_words(actor, draft.text)
        self._running = {}
        self._drafts.clear()
        if ending.status == "failed":
            self.print(Text(inert(f"{label_of(ending.actor)}Error: {ending.text}"), "red"), "")
        elif ending.status == "aborted":
            self.print(Text("Stopped.", "dim"), "")

    def _print_words(self, actor: str, text: str) -> None:
        if text.strip():
            self.print(*self._heading_for(actor), TerminalMarkdown(text), "")
            self._speaker = actor

    def _heading_for(self, actor: str) -> list[Text]:
        return [Text(self._view.room.actors[actor].name, "bold magenta")] * (actor != self._speaker)

    def _print_card(self, call: ToolCall, result: Returned) -> None:
        mark = ("✗ ", "red") if result.is_error else ("● ", "green")
        lines = [*_change_in(call, result), *(Text(line, "dim") for line in gist_of(call, result))]
        self.print(
            Text.assemble(mark, (label_of(result.actor), "magenta"), (title_of(call), "bold")),
            *(Padding(each, (0, 0, 0, 2), expand=False) for each in lines),
            "",
        )


def _change_in(call: ToolCall, result: Returned) -> list[Text]:
    if call.tool != "edit_file" or result.is_error or not {"old", "new"} <= call.arguments.keys():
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
