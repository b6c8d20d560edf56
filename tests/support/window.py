"""`orkas chat` in a pseudo-terminal, as a terminal emulator draws it."""

import fcntl
import select
import struct
import termios
from contextlib import contextmanager

import pyte
import pytest

from support.machine import wait_until

COLUMNS, ROWS = 100, 60


class Window:
    def __init__(self, terminal):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self._terminal = terminal
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)

    def type(self, text):
        self._terminal.write(text.encode())

    @property
    def text(self):
        while select.select([self._terminal], [], [], 0)[0]:
            self._stream.feed(self._terminal.read(1 << 16))
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def shows(self, *texts, then=""):
        """Return the first frame that has all this. The next may be drawn only in part."""

        def matching_frame():
            text = self.text
            return all(each in text for each in texts) and text.endswith(then) and text

        try:
            return wait_until(matching_frame)
        except AssertionError:
            pytest.fail(f"{texts}, then {then!r}, are not on:\n{self.text}")

    def says(self, text):
        self.shows(then=">")
        self.type(f"{text}\r")

    def style_of(self, text):
        row, line = next((row, line) for row, line in enumerate(self.screen.display) if text in line)
        return self.screen.buffer[row][line.index(text)]


@contextmanager
def chatting(machine, *options):
    machine.env["TERM"] = "xterm-256color"
    with machine.in_terminal("orkas", "chat", *options) as (process, terminal):
        (window := Window(terminal)).process = process
        yield window
