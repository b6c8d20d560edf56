"""List the keeper's descendants, and decide which signals they may send."""

import errno

from orkas_host.safety.process.keeper import os


def send_signal(pid: int, signal: int) -> bool:
    try:
        os.kill(pid, signal)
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


def open_files(pid: int) -> dict[int, tuple[int, int]]:
    """Return the device and inode behind each of a process's descriptors."""
    found: dict[int, tuple[int, int]] = {}
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return found
    for name in names:
        try:
            status = os.stat(f"/proc/{pid}/fd/{name}")
        except OSError:  # It has been closed since.
            continue
        found[int(name)] = status.st_dev, status.st_ino
    return found


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _parent(pid: int) -> int:
    """Return the parent's id, or 0 if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def signal_refusal(caller: int, target: int) -> int:
    """Return the errno that refuses a signal, or 0 if it reaches only the keeper's descendants."""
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
