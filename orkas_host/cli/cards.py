"""A conversation's events as plain lines."""

import json
from collections.abc import Iterator

from orkas_host.base.text import count, inert, one_line, shorten
from orkas_host.engine.events import Compacted, Event, Noted, Replied, Returned, Shortened, Told, ToolCall

WIDTH = 160
RESULT_LINES = 3

_TELLING = ("command", "pattern", "path", "skill", "script", "connector", "tool", "query", "source", "name")


def title_of(call: ToolCall) -> str:
    telling = [str(call.arguments[name]) for name in _TELLING if name in call.arguments]
    about = " ".join(telling) or (json.dumps(call.arguments, ensure_ascii=False) if call.arguments else "")
    about = " ↵ ".join(line.strip() for line in about[: 2 * WIDTH].strip().split("\n"))
    return shorten(one_line(f"{call.tool} {about}".strip()), WIDTH)


def gist_of(call: ToolCall, result: Returned) -> list[str]:
    lines = [
        line
        for line in inert(result.text).splitlines()
        if line.strip() not in ("", "stdout:", "Exit status 0.")
    ]
    if call.tool in ("read_file", "read_skill") and not result.is_error:
        return [count(len(result.text), "character")]
    if len(lines) > RESULT_LINES + 2:
        head, tail = (
            (1, RESULT_LINES) if result.is_error else (RESULT_LINES, 0)
        )  # A failure's cause comes last.
        lines[head : len(lines) - tail] = [f"... {count(len(lines) - head - tail, 'more line')}"]
    return [shorten(line.expandtabs(4), 2 * WIDTH if result.is_error else WIDTH) for line in lines]


def remark_on(event: Event) -> str | None:
    match event:
        case Noted(text):
            return one_line(text)
        case Told(text, "host"):
            return shorten(one_line(text.partition("\n")[0].removesuffix(" Follow it.")), 2 * WIDTH)
        case Compacted(number):
            return f"A summary has replaced {count(number, 'message')}."
        case Shortened():
            return (
                "A message is too long for the model, which gets its start, its end and a file with the rest."
            )
        case Replied(text, ()) if not text.strip():
            return "The model's reply is empty."
    return None


class Cards:
    """Pairs each result with its call."""

    def __init__(self, *, is_full: bool = False) -> None:
        self.open: dict[str, ToolCall] = {}
        self._is_full = is_full

    def take(self, event: Event) -> tuple[ToolCall, Returned] | None:
        if isinstance(event, Replied):
            self.open = {call.id: call for call in event.calls}
        if isinstance(event, Returned):
            return self.open.pop(event.id, ToolCall(event.id, "A call", {})), event
        return None

    def lines(self, event: Event) -> Iterator[str]:
        if remark := remark_on(event):
            yield f"({remark})"
        if card := self.take(event):
            yield f"{'x' if card[1].is_error else '*'} {title_of(card[0])}"
            yield from (
                f"    {line}"
                for line in (inert(card[1].text).splitlines() if self._is_full else gist_of(*card))
            )
