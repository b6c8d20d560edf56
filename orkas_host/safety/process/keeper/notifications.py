"""Seccomp's user notifications: a child's system call waits until the keeper has answered it."""

import errno
import fcntl
import select

from orkas_host.safety.process.keeper import os, struct

REVIEWED_RANGES = (1000, 240)
"""Each starts eight descriptors whose `close` is supervised. The second serves under a low `ulimit -n`."""
REVIEWED_DESCRIPTORS = [first + offset for first in REVIEWED_RANGES for offset in range(8)]

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_IS_VALID = 0x40082102
_NOTICE = struct.Struct("=QI4xi12x6q")
_RESPONSE = struct.Struct("=QqiI")
_DESCRIPTOR = struct.Struct("=Q4I")
_CONTINUE = _AT_NUMBER = _WAKE_ON_SAME_PROCESSOR = 1


class OpenedFile:
    """A file to hand to the caller, under the first of `numbers` that it can take, or else under any."""

    def __init__(self, descriptor: int, flags: int, numbers: list[int] | None = None) -> None:
        self.descriptor = descriptor
        self.flags = flags
        self.numbers = numbers


class Notification:
    def __init__(self, listener: int, data: bytes) -> None:
        self._listener = listener
        self._id, self.thread, self.call, *self.arguments = _NOTICE.unpack(data)

    def respond(self, result: int | None) -> bool:
        """A negative result is an error, and None lets the kernel make the call. False if nobody waits."""
        fields = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        try:
            fcntl.ioctl(self._listener, _RESPOND, _RESPONSE.pack(self._id, *fields))
        except FileNotFoundError:
            return False
        return True

    def hand_over(self, opened: OpenedFile) -> int | None:
        """Return the caller's number for it or an error, or None if nobody waits."""
        for number in [0] if opened.numbers is None else opened.numbers:
            how = _AT_NUMBER if number else 0
            fields = _DESCRIPTOR.pack(self._id, how, opened.descriptor, number, opened.flags & os.O_CLOEXEC)
            try:
                return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(fields)))
            except (FileNotFoundError, ProcessLookupError):
                return None
            except OSError:
                continue
        return -errno.EMFILE

    def is_waiting(self) -> bool:
        try:
            fcntl.ioctl(self._listener, _IS_VALID, struct.pack("=Q", self._id))
        except FileNotFoundError:
            return False
        return True


def speed_up(listener: int) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_PROCESSOR)
    except OSError:  # Before Linux 6.6.
        pass


def receive(listener: int) -> Notification | None:
    """Wait for the next call. Return None once no process is left to make one."""
    while True:
        try:
            return Notification(listener, fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
        except (FileNotFoundError, InterruptedError):
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            if not poll.poll()[0][1] & select.POLLIN:
                return None
