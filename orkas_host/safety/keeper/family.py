"""The keeper's descendants, and the signals that they may send."""

import errno
import select

from orkas_host.safety.keeper import os, struct

_RECEIVE, _RESPOND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("=QI20xi44x")  # Its id, the caller, and the first argument.
_RESPONSE = struct.Struct("=QqiI")
_GO_ON = 1


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in _all_pids():
        children.setdefault(_parent(pid), []).append(pid)
    found = [os.getpid()]
    for ancestor in found:
        found += children.pop(ancestor, [])
    return found[1:]


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _parent(pid: int) -> int:
    """0 if `pid` is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


class Screen:
    """Where Landlock is too old to, this keeps signals in the family: seccomp asks it about each one."""

    def __init__(self) -> None:
        import socket

        self.listeners: list[int] = []
        self._keepers_end, self._childs_end = socket.socketpair()

    def give_listener(self, listener: int) -> None:
        import socket

        socket.send_fds(self._childs_end, [b"."], [listener])

    def take_listener(self) -> None:
        import socket

        self._childs_end.close()
        with self._keepers_end:
            self.listeners = socket.recv_fds(self._keepers_end, 1, 1)[1]

    def answer(self, events: dict[int, int]) -> None:
        import fcntl

        for listener in events.keys() & self.listeners:
            if not events[listener] & select.POLLIN:
                self.listeners.remove(listener)
                continue
            try:
                id, caller, target = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
                refusal = _refusal(caller, target)
                fcntl.ioctl(listener, _RESPOND, _RESPONSE.pack(id, 0, -refusal, 0 if refusal else _GO_ON))
            except OSError:
                continue  # The caller has died meanwhile.


def _refusal(caller: int, target: int) -> int:
    """The error for a signal to `target`, which is a process, a thread or a group. 0 lets it go."""
    if target > 0:
        return 0 if _is_descendant(target) else errno.EPERM if _parent(target) else errno.ESRCH
    group = -target or os.getpgid(caller)
    members = [pid for pid in _all_pids() if _group(pid) == group]
    if target == -1 or not all(_is_descendant(pid) or _group(pid) is None for pid in members):
        return errno.EPERM
    return 0 if members else errno.ESRCH


def _is_descendant(pid: int) -> bool:
    while pid := _parent(pid):
        if pid == os.getpid():
            return True
    return False


def _group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
