"""Receive and answer seccomp's user notifications. A child's system call waits for the answer."""

import errno
import fcntl
import select

from orkas_host.safety.process.keeper import os, struct

REVIEWED_RANGES = (1000, 240)
"""Eight descriptors from each number have a supervised `close`. The second serves a low `ulimit -n`."""
REVIEWED_DESCRIPTORS = [first + offset for first in REVIEWED_RANGES for offset in range(8)]

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_IS_VALID = 0x40082102
_NOTIFICATION = struct.Struct("=QI4xi12x6q")
_RESPONSE = struct.Struct("=QqiI")
_DESCRIPTOR = struct.Struct("=Q4I")
_CONTINUE = _AT_NUMBER = _WAKE_ON_SAME_PROCESSOR = 1


class OpenedFile:
    """The caller gets this file under the first of `numbers` that it can take, or under any if None."""

    def __init__(self, descriptor: int, flags: int, numbers: list[int] | None = None) -> None:
        self.descriptor = descriptor
        self.flags = flags
        self.numbers = numbers


class Notification:
    def __init__(self, listener: int, data: bytes) -> None:
        self._listener = listener
        self._id, self.thread, self.call, *self.arguments = _NOTIFICATION.unpack(data)

    def respond(self, result: int | None) -> bool:
        """Send a result, a negative errno, or None to let the call go on. Return whether the caller waits."""
        fields = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        try:
            fcntl.ioctl(self._listener, _RESPOND, _RESPONSE.pack(self._id, *fields))
        except FileNotFoundError:
            return False
        return True

    def install_file(self, opened: OpenedFile) -> int | None:
        """Give the caller a file. Return its number there, a negative errno, or None if nobody waits."""
        for number in [0] if opened.numbers is None else opened.numbers:
            flags = 0 if opened.numbers is None else _AT_NUMBER
            fields = _DESCRIPTOR.pack(self._id, flags, opened.descriptor, number, opened.flags & os.O_CLOEXEC)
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


def use_sync_wakeup(listener: int) -> None:
    """Ask the kernel to wake the keeper and the caller on the same processor, which is faster."""
    try:  # noqa: SIM105 - contextlib is slow to import.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_PROCESSOR)
    except OSError:  # Linux before 6.6 lacks this.
        pass


def receive(listener: int) -> Notification | None:
    """Wait for the next call. Return None once no process is left to make one."""
    while True:
        try:
            return Notification(listener, fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size)))
        except (FileNotFoundError, InterruptedError):
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            if not poll.poll()[0][1] & select.POLLIN:
                return None
