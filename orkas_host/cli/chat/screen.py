"""Drawing a chat. What is complete scrolls away above the prompt, and the rest is drawn with it."""

import io
import shutil
import sys
import threading

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from orkas_host.base.text import diff_lines, escape_controls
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
    actor_label,
    call_title,
    event_label,
    is_shown_as_message,
    summarize_result,
)

ROWS_KEPT_FREE = 6
MAX_CHANGED_LINES = 12
MAX_REPARSED_LINES = 50

_NOBODY = "@"


class Screen:
    """Events come from one thread, and the prompt is drawn by another."""

    def __init__(self) -> None:
        self._renderer = EventRenderer()
        self._running_titles: dict[str, str] = {}
        self._drafts: dict[str, str] = {}
        """This holds, by actor, the part of a streamed reply that has not been printed yet."""
        self._speaker = LEAD
        self._is_disconnected = False
        self._lock = threading.Lock()

    @property
    def floor(self) -> str:
        return self._renderer.room.floor

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(self._renderer.room.busy) and not self._is_disconnected

    def show(self, event: Event) -> None:
        with self._lock:
            self._is_disconnected = False
            if not self._renderer.apply(event):
                return
            self._handle(event)
            if handoff := self._renderer.describe_handoff(event):
                self.print(Text(f"→ {handoff}", "magenta"), "")
                self._speaker = _NOBODY
            if notice := self._renderer.notice_for(event):
                self.print(Text(event_label(event) + notice, "dim"))
            if finished_call := self._renderer.finished_call(event):
                self._print_call(*finished_call)

    def disconnect(self, reason: str) -> None:
        with self._lock:
            self._is_disconnected = True
            self._end_turn(Finished("failed", reason))

    def print(self, *parts: RenderableType) -> None:
        sys.stdout.write(_rendered(*parts))
        sys.stdout.flush()

    def in_progress(self) -> str:
        """Render the end of the reply that is streaming, and a line for each running call or busy member."""
        with self._lock:
            unprinted = ((id, draft) for id, draft in self._drafts.items() if draft.strip())
            speaker, text = next(unprinted, ("", ""))
            thinking = [actor for actor in self._renderer.busy_actors if actor.id and not actor.state.running]
            titles = [*self._running_titles.values(), *(f"{actor.id} is at work" for actor in thinking)]
            titles = [] if self._is_disconnected else titles
            heading = self._heading_for(speaker) if text else []
        height = shutil.get_terminal_size().lines - ROWS_KEPT_FREE
        titles = titles[-max(height // 2, 1) :]
        rows = max(height - len(titles) - len(heading), 1)
        reply = _rendered(TerminalMarkdown(_tail_of(text, rows))) if text else ""
        status = _rendered(*(Text(f"○ {title}", "yellow") for title in titles))
        return _rendered(*heading) + "".join(reply.splitlines(keepends=True)[-rows:]) + status

    def _handle(self, event: Event) -> None:
        match event:
            case Told(text, "user"):
                holder = self.floor if event.actor == self.floor else ""
                self.print(Text(escape_controls(f"{holder}> " + text.replace("\n", "\n  ")), "bold cyan"), "")
                self._speaker = _NOBODY if len(self._renderer.room.actors) > 1 else LEAD
            case Said(piece):
                draft = self._drafts.get(event.actor, "") + piece
                if "\n" in piece and self._renderer.is_only_speaker(event.actor):
                    length = _complete_length(draft)
                    self._print_reply(event.actor, draft[:length])
                    draft = draft[length:]
                self._drafts[event.actor] = draft
            case Replied(text) | Used(text):
                rest = self._drafts.pop(event.actor, text)
                self._print_reply(event.actor, self._renderer.room.actors[event.actor].visible_text(rest))
            case Running(id) if not is_shown_as_message(self._renderer.call_of(event.actor, id)):
                title = call_title(self._renderer.call_of(event.actor, id))
                self._running_titles[id] = actor_label(event.actor) + title
            case Returned(id):
                self._running_titles.pop(id, None)
            case Finished() if not event.goes_on:
                self._end_turn(event)

    def _end_turn(self, finished: Finished) -> None:
        for actor, draft in self._drafts.items():
            self._print_reply(actor, draft)
        self._running_titles = {}
        self._drafts.clear()
        if finished.status == "failed":
            self.print(
                Text(escape_controls(f"{actor_label(finished.actor)}Error: {finished.text}"), "red"), ""
            )
        elif finished.status == "aborted":
            self.print(Text("Stopped.", "dim"), "")

    def _print_reply(self, actor: str, text: str) -> None:
        if text.strip():
            self.print(*self._heading_for(actor), TerminalMarkdown(text), "")
            self._speaker = actor

    def _heading_for(self, actor: str) -> list[Text]:
        name = self._renderer.room.actors[actor].name
        return [] if actor == self._speaker else [Text(name, "bold magenta")]

    def _print_call(self, call: ToolCall, result: Returned) -> None:
        mark = ("✗ ", "red") if result.is_error else ("● ", "green")
        lines = [*_edit_diff(call, result), *(Text(line, "dim") for line in summarize_result(call, result))]
        self.print(
            Text.assemble(mark, (actor_label(result.actor), "magenta"), (call_title(call), "bold")),
            *(Padding(line, (0, 0, 0, 2), expand=False) for line in lines),
            "",
        )


def _edit_diff(call: ToolCall, result: Returned) -> list[Text]:
    if call.tool != "edit_file" or result.is_error or not {"old", "new"} <= call.arguments.keys():
        return []
    old, new = (escape_controls(call.arguments[name]).splitlines() for name in ("old", "new"))
    shown = diff_lines(old, new)[:MAX_CHANGED_LINES]
    return [Text(line[2:], {"-": "red", "+": "green"}.get(line[2], "dim")) for line in shown]


def _complete_length(text: str) -> int:
    """Return the length of the text before its last block, which more text could still change."""
    lines = text.split("\n")[:-1]
    if len(lines) > MAX_REPARSED_LINES and lines[-1].strip() and lines[-2].strip():
        return 0
    starts = block_starts("\n".join(lines))
    return sum(len(line) + 1 for line in lines[: max(starts, default=0)])


def _tail_of(text: str, rows: int) -> str:
    """Shorten a long block to its first line, which may open a code fence, and its last rows."""
    first, *rest = text.split("\n")
    return "\n".join([first[-200 * rows :], *rest[-rows:]])


def _rendered(*parts: RenderableType) -> str:
    width = shutil.get_terminal_size().columns - 1
    output = io.StringIO()
    console = Console(file=output, force_terminal=True, width=width, markup=False, emoji=False)
    for part in parts:
        console.print(part)
    return output.getvalue()
