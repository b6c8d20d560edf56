"""Cut a long text into pages that every agent passes on whole to its model."""

import io
import json
from collections.abc import Callable
from typing import BinaryIO

MAX_BYTES = 36_000
"""Gemini CLI cuts a result at 40,000 characters, and the others at 48,000 or more, some counting bytes."""
MAX_LINES = 1_900
"""OpenCode cuts a result at 2,000 lines."""

Convert = Callable[[str], str]
Continuation = Callable[[int], str]
"""This describes the argument that asks for the page at an offset."""

_BREAKS = (b"\n", b" ", b",")


def _by_offset(offset: int) -> str:
    return f"offset {offset}"


def size_of(text: str) -> int:
    """Return the size of `text` in bytes once it is escaped as JSON, as it may be for the model."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace"))


def fits(text: str) -> bool:
    return _share_of_a_page(text) <= 1


def fitting_count(count: int, render: Callable[[int], str]) -> int:
    """Return about how many of `count` items `render` can put on one page. The first always goes there."""
    while count > 1 and (share := _share_of_a_page(render(count))) > 1:
        count = max(int(count / share), 1)
    return count


def page_of_text(text: str, offset: int, convert: Convert, how: Continuation = _by_offset) -> str:
    return page_of(io.BytesIO(text.encode(errors="backslashreplace")), offset, convert, how)


def page_of(stream: BinaryIO, offset: int, convert: Convert, how: Continuation = _by_offset) -> str:
    """Return the page that starts at byte `offset`. It is measured after `convert` has been applied.

    The way to read on comes first, where an agent that still cuts the page will keep it.
    """
    size = stream.seek(0, io.SEEK_END)
    if size and offset >= size:
        return f"[There is nothing at offset {offset}: the text has {size:,} bytes.]"
    stream.seek(offset)
    data = stream.read(MAX_BYTES)

    def render(length: int) -> str:
        return convert(data[:length].decode("utf-8-sig", errors="replace"))

    length = fitting_count(len(data), render)
    if offset + length >= size:
        return render(length)
    length = _last_break(data, length)
    end = offset + length
    notice = f"[This is a part, and {size - end:,} more bytes follow. Read on with {how(end)}]"
    return f"{notice}\n{render(length)}"


def _share_of_a_page(text: str) -> float:
    return max(size_of(text) / MAX_BYTES, text.count("\n") / MAX_LINES)


def _last_break(data: bytes, length: int) -> int:
    """Return where to end a page of at most `length` bytes: after a line, a word, or at least a character."""
    for mark in _BREAKS:
        if end := data.rfind(mark, length // 2, length) + 1:
            return end
    starts = (at for at in range(length - 1, max(length - 5, 0), -1) if data[at] & 0xC0 != 0x80)
    return next(starts, length)
