"""The parent of every third-party process: `python -I -S keeper.py LIFELINE GROUP COMMAND...`.

It adopts the command's orphans, so that not even a daemon gets away, and ends them all when the
command exits or the lifeline closes, as it does when the host is killed. A byte on the lifeline is
a signal to pass on; one sent back says that the command left processes running. It runs as a script,
without site-packages, so it imports nothing of ours.
"""

import contextlib
import os
import select
import signal
import sys
import time

LINGER_SECONDS = 0.5
GRACE_SECONDS = 2.0
_PR_SET_CHILD_SUBREAPER = 36
_HANDLED = (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Keeper:
    def __init__(self, command: list[str], *, own_group: bool) -> None:
        self.status: int | None = None
        self._own_group = own_group
        self._wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in _HANDLED:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda *_: None)
        self._child = os.posix_spawn(
            command[0],
            command,
            os.environ,
            setpgroup=0 if own_group else os.getpgrp(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )

    def attend(self, lifeline: int) -> None:
        while self._reap() and self.status is None:
            if self._wait(None, lifeline):
                request = os.read(lifeline, 1)
                if not request:
                    return
                _send(-self._child if self._own_group else self._child, request[0])

    def outlasted(self, seconds: float) -> bool:
        """Wait for every descendant to exit. True if some have not after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._reap() and (remaining := deadline - time.monotonic()) > 0:
            self._wait(remaining)
        return self._reap()

    def end_all(self) -> None:
        self._signal_all(signal.SIGTERM)
        self.outlasted(GRACE_SECONDS)
        # A process that became another user's, as under sudo, cannot be ended or waited for.
        while self._signal_all(signal.SIGKILL) and self._reap():
            self._wait(0.05)

    def _signal_all(self, number: int) -> bool:
        if self._own_group and sys.platform != "linux":
            return _send(-self._child, number)
        if not self._reap():
            return False
        pids = _descendants() if sys.platform == "linux" else [self._child]
        return sum(_send(pid, number) for pid in pids) > 0

    def _reap(self) -> bool:
        """Collect the children that have exited, and say whether any remain."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._child:
                code = os.waitstatus_to_exitcode(status)
                self.status = code if code >= 0 else 128 - code

    def _wait(self, seconds: float | None, *descriptors: int) -> bool:
        """Sleep until a signal arrives. True if one of `descriptors` became readable instead."""
        poll = select.poll()
        for descriptor in (self._wakeups, *descriptors):
            poll.register(descriptor, select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000)}
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        return not ready.isdisjoint(descriptors)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(pid))
    found = [os.getpid()]
    for ancestor in found:
        found += children.pop(ancestor, [])
    return found[1:]


def main(lifeline: int, group: str, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        keeper = Keeper(command, own_group=group == "own")
    except OSError as error:
        print(f"Cannot start {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    os.closerange(0, 3)  # The streams are the command's: they must close when it closes them.
    try:
        keeper.attend(lifeline)
        # A `tee` that the command wrote through needs a moment to finish.
        left_running = keeper.status is not None and keeper.outlasted(LINGER_SECONDS)
    finally:
        keeper.end_all()
    if left_running:
        with contextlib.suppress(OSError):
            os.write(lifeline, b"!")
    return 128 + signal.SIGKILL if keeper.status is None else keeper.status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
