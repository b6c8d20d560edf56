"""A long line is written in pieces, so that other agents' calls go on meanwhile."""

import asyncio
import socket

from orkas_bridge.lines import BUFFER_BYTES, MessageWriter, read_line

LONG = b"x" * (40 * BUFFER_BYTES + 1)


async def lines_after(interrupt):
    """Start a long line and a short one, and call `interrupt` while nobody reads."""
    ours, theirs = socket.socketpair()
    _, stream = await asyncio.open_connection(sock=ours)
    writer = MessageWriter(stream)
    senders = [asyncio.create_task(writer.send_line(line)) for line in (LONG, b"short")]
    await asyncio.sleep(0)
    assert 0 < stream.transport.get_write_buffer_size() <= 2 * BUFFER_BYTES
    interrupt(senders[0])
    reader, other_end = await asyncio.open_connection(sock=theirs, limit=BUFFER_BYTES)
    lines = [await read_line(reader, len(LONG)) for _ in senders]
    await asyncio.gather(*senders, return_exceptions=True)
    for each in (stream, other_end):
        each.close()
        await each.wait_closed()
    return lines


def test_a_line_is_not_copied_whole_and_the_next_waits_for_its_end():
    assert asyncio.run(lines_after(lambda _sender: None)) == [LONG + b"\n", b"short\n"]


def test_a_sender_that_is_cancelled_leaves_no_half_of_a_line():
    assert asyncio.run(lines_after(lambda sender: sender.cancel())) == [LONG + b"\n", b"short\n"]
