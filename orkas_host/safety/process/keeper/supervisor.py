"""Answering the system calls that a child's seccomp filter passes to the keeper, in a thread of its own."""

import _thread
import errno
import fcntl
import time

from orkas_host.safety.guard.rule import RefusedError
from orkas_host.safety.process.keeper import TYPE_CHECKING, descendants, notifications, os, signal
from orkas_host.safety.process.keeper.calling_thread import AT_FDCWD, CallingThread
from orkas_host.safety.process.keeper.change_log import ChangeLog
from orkas_host.safety.process.keeper.file_calls import AT_REMOVEDIR, FileCalls, WouldBlockError
from orkas_host.safety.process.keeper.notifications import Notification, OpenedFile

if TYPE_CHECKING:
    from collections.abc import Callable

    from orkas_host.safety.guard.write_guard import WriteGuard
    from orkas_host.safety.process.keeper.main import KeeperConfig

MAX_REFUSALS = 20
FIFO_SECONDS = 0.005

_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_INT, _POINTER = "int", "pointer"
_AT, _HERE = (_INT, _POINTER), (AT_FDCWD, _POINTER)
# Each call as one of `FileCalls`, with the arguments for that. A type stands for the call's next argument.
_FORMS: dict[str, tuple[str, tuple[int | str, ...]]] = {
    "chmod": ("fchmodat", (*_HERE, _INT)),
    "close": ("close", (_INT,)),
    "creat": ("openat", (*_HERE, _CREAT, _INT)),
    "fchmod": ("fchmod", (_INT, _INT)),
    "fchmodat": ("fchmodat", (*_AT, _INT)),
    "link": ("linkat", (*_HERE, *_HERE, 0)),
    "linkat": ("linkat", (*_AT, *_AT, _INT)),
    "mkdir": ("mkdirat", (*_HERE, _INT)),
    "mkdirat": ("mkdirat", (*_AT, _INT)),
    "mknod": ("mknodat", (*_HERE, _INT, _INT)),
    "mknodat": ("mknodat", (*_AT, _INT, _INT)),
    "open": ("openat", (*_HERE, _INT, _INT)),
    "openat": ("openat", (*_AT, _INT, _INT)),
    "rename": ("renameat2", (*_HERE, *_HERE, 0)),
    "renameat": ("renameat2", (*_AT, *_AT, 0)),
    "renameat2": ("renameat2", (*_AT, *_AT, _INT)),
    "rmdir": ("unlinkat", (*_HERE, AT_REMOVEDIR)),
    "symlink": ("symlinkat", (_POINTER, *_HERE)),
    "symlinkat": ("symlinkat", (_POINTER, *_AT)),
    "truncate": ("truncate", (_POINTER, _POINTER)),
    "unlink": ("unlinkat", (*_HERE, 0)),
    "unlinkat": ("unlinkat", (*_AT, _INT)),
    "utimensat": ("utimensat", _AT),
}


class Supervisor:
    def __init__(self, listener: int, orders: "KeeperConfig") -> None:
        self._listener = listener
        self._orders = orders
        self._log = ChangeLog(orders.change_log)
        self._files = FileCalls(self._load_guard, orders.single_files, orders.temp, self._log)
        self._refusals: dict[str, str] = {}
        self._interrupted: dict[int, tuple[object, int | OpenedFile]] = {}
        self._working = _thread.allocate_lock()
        notifications.speed_up(listener)
        _thread.start_new_thread(self._serve, ())

    def look(self, skills_older_than: float | None) -> None:
        """Note the files that were closed, and hold back new skills of that age.

        The wait is short, since the keeper must go on attending while a change is held up.
        """
        if self._working.acquire(timeout=0.01 if skills_older_than != 0 else 5):
            try:
                if skills_older_than is not None:
                    self._hold_back_skills(skills_older_than)
                self._log.note_closed()
            finally:
                self._working.release()

    def _hold_back_skills(self, older_than: float) -> None:
        try:
            self._files.hold_back_skills(older_than)
        except OSError as error:
            self._refusals[error.filename or ""] = f"its skills could not be held back ({error.strerror})"

    def finish(self) -> None:
        """Let a change that is under way end, and allow no other."""
        self._working.acquire(timeout=5)
        self._files.remove_locks()
        self._hold_back_skills(0)
        self._log.note_closed(at_once=True)
        for draft in self._files.drafts.open.values():
            self._refusals.setdefault(draft.path, "it was not closed, so it was not stored")

    def report(self) -> tuple[list[tuple[str, str]], list[str], bool]:
        """Return the refused paths with why, the held skills, and whether a file was altered."""
        return [*self._refusals.items()], self._files.held_skills, self._files.has_altered

    def _load_guard(self) -> "WriteGuard":
        from orkas_host.safety.guard.write_guard import WriteGuard

        return WriteGuard(**self._orders.guard)

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while notice := notifications.receive(self._listener):
            # Before Linux 5.19 a signal restarts a call that has been made already.
            call, result = self._interrupted.pop(notice.thread, (None, None))
            is_restart = call == (notice.call, notice.arguments)
            try:
                self._respond(notice, result if is_restart else self._make(notice))
            except WouldBlockError as fifo:
                _thread.start_new_thread(self._open_fifo, (notice, fifo))

    def _make(self, notice: Notification) -> int | OpenedFile | None:
        name = self._orders.supervised_calls[notice.call]
        if name not in _FORMS:
            return -descendants.signal_refusal(notice.thread, _as_int(notice.arguments[0])) or None
        method, form = _FORMS[name]
        given = iter(notice.arguments)
        arguments = [
            _as_int(next(given)) if each == _INT else next(given) if each == _POINTER else each
            for each in form
        ]
        with self._working:
            return self._locked(getattr(self._files, method), CallingThread(notice.thread), arguments)

    def _locked(
        self,
        method: "Callable[..., int | OpenedFile | None]",
        caller: CallingThread,
        arguments: list[int | str],
    ) -> int | OpenedFile | None:
        """All keepers share the lock, so that no script moves a folder between a check and its change."""
        fcntl.flock(self._orders.lock, fcntl.LOCK_EX)
        try:
            return method(caller, *arguments)
        except OSError as error:
            if isinstance(error, RefusedError) and len(self._refusals) < MAX_REFUSALS:
                self._refusals[error.filename] = error.strerror or ""
            return -(error.errno or errno.EIO)
        except WouldBlockError:
            raise
        except Exception:  # Without an answer, the child would wait for ever.
            return -errno.EIO
        finally:
            fcntl.flock(self._orders.lock, fcntl.LOCK_UN)
            caller.close()

    def _respond(self, notice: Notification, result: int | OpenedFile | None) -> None:
        """Of the files that a caller has not taken, only a new one could not be opened again."""
        if isinstance(result, OpenedFile):
            if (number := notice.hand_over(result)) is None and result.flags & os.O_EXCL:
                self._interrupted[notice.thread] = (notice.call, notice.arguments), result
                return
            os.close(result.descriptor)  # Before the caller goes on, or a new program would be "busy".
            if number is None:
                return
            result = number
        if not notice.respond(result) and result is not None:
            self._interrupted[notice.thread] = (notice.call, notice.arguments), result

    def _open_fifo(self, notice: Notification, fifo: WouldBlockError) -> None:
        """It does not block, since a reader must not meet a writer whose caller has been killed."""
        flags = fifo.flags & ~os.O_NOFOLLOW | os.O_NONBLOCK
        while notice.is_waiting():
            try:
                os.set_blocking(descriptor := os.open(f"/proc/self/fd/{fifo.handle}", flags), True)
                self._respond(notice, OpenedFile(descriptor, fifo.flags))
            except OSError as error:
                if error.errno == errno.ENXIO:
                    time.sleep(FIFO_SECONDS)
                    continue
                self._respond(notice, -(error.errno or errno.EIO))
            break
        os.close(fifo.handle)


def _as_int(word: int) -> int:
    """The kernel ignores a register's upper half for an argument of this type."""
    return (word + (1 << 31)) % (1 << 32) - (1 << 31)
