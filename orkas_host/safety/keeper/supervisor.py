"""Answering the system calls that a child's seccomp filter passes to the keeper, in a thread of its own."""

import _thread
import errno
import fcntl

from orkas_host.safety.guard.rule import RefusedError
from orkas_host.safety.keeper import TYPE_CHECKING, family, notices, os, signal
from orkas_host.safety.keeper.caller import AT_FDCWD, Caller
from orkas_host.safety.keeper.change_log import ChangeLog
from orkas_host.safety.keeper.file_calls import FileCalls, WouldBlockError
from orkas_host.safety.keeper.notices import Notice, Opened

if TYPE_CHECKING:
    from collections.abc import Callable

    from orkas_host.safety.guard.write_guard import WriteGuard
    from orkas_host.safety.keeper.main import Orders

MAX_REFUSALS = 20

_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_HERE = (AT_FDCWD,)
# Each call as one of `FileCalls`. In its arguments, `i` takes the call's next as an int and `p` as a pointer.
_FORMS: dict[str, tuple[str, tuple[int | str, ...]]] = {
    "chmod": ("fchmodat", (*_HERE, *"pi")),
    "close": ("close", (*"i",)),
    "creat": ("openat", (*_HERE, "p", _CREAT, "i")),
    "fchmod": ("fchmod", (*"ii",)),
    "fchmodat": ("fchmodat", (*"ipi",)),
    "link": ("linkat", (*_HERE, "p", *_HERE, "p", 0)),
    "linkat": ("linkat", (*"ipipi",)),
    "mkdir": ("mkdirat", (*_HERE, *"pi")),
    "mkdirat": ("mkdirat", (*"ipi",)),
    "mknod": ("mknodat", (*_HERE, *"pii")),
    "mknodat": ("mknodat", (*"ipii",)),
    "open": ("openat", (*_HERE, *"pii")),
    "openat": ("openat", (*"ipii",)),
    "rename": ("renameat2", (*_HERE, "p", *_HERE, "p", 0)),
    "renameat": ("renameat2", (*"ipip", 0)),
    "renameat2": ("renameat2", (*"ipipi",)),
    "rmdir": ("unlinkat", (*_HERE, "p", 0x200)),
    "symlink": ("symlinkat", ("p", *_HERE, "p")),
    "symlinkat": ("symlinkat", (*"pip",)),
    "truncate": ("truncate", (*"pp",)),
    "unlink": ("unlinkat", (*_HERE, "p", 0)),
    "unlinkat": ("unlinkat", (*"ipi",)),
}


class Supervisor:
    def __init__(self, listener: int, orders: "Orders") -> None:
        self._listener = listener
        self._orders = orders
        self._files = FileCalls(
            self._load_guard, orders.single_files, orders.temp, ChangeLog(orders.change_log)
        )
        self._refusals: dict[str, str] = {}
        self._interrupted: dict[int, tuple[object, int | Opened]] = {}
        self._working = _thread.allocate_lock()
        notices.speed_up(listener)
        _thread.start_new_thread(self._serve, ())

    def finish(self) -> list[tuple[str, str]]:
        """Let a change that is under way end. Return each path that was refused, with the reason."""
        self._working.acquire(timeout=5)
        unclosed = {
            draft.path: "it was not closed, so it was not stored"
            for draft in self._files.drafts.open.values()
        }
        return [*(unclosed | self._refusals).items()]

    def _load_guard(self) -> "WriteGuard":
        from orkas_host.safety.guard.write_guard import WriteGuard

        return WriteGuard(**self._orders.guard)

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while notice := notices.receive(self._listener):
            # Before Linux 5.19 a signal restarts a call that has been made already.
            call, result = self._interrupted.pop(notice.thread, (None, None))
            try:
                self._respond(
                    notice, result if call == (notice.call, notice.arguments) else self._make(notice)
                )
            except WouldBlockError as fifo:
                _thread.start_new_thread(self._open_fifo, (notice, fifo))

    def _make(self, notice: Notice) -> int | Opened | None:
        name = self._orders.supervised_calls[notice.call]
        if name not in _FORMS:
            return -family.signal_refusal(notice.thread, _as_int(notice.arguments[0])) or None
        method, form = _FORMS[name]
        given = iter(notice.arguments)
        arguments = [
            _as_int(next(given)) if each == "i" else next(given) if each == "p" else each for each in form
        ]
        with self._working:
            return self._locked(getattr(self._files, method), Caller(notice.thread), arguments)

    def _locked(
        self, method: "Callable[..., int | Opened | None]", caller: Caller, arguments: list[int | str]
    ) -> int | Opened | None:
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

    def _respond(self, notice: Notice, result: int | Opened | None) -> None:
        try:
            result = notice.hand_over(result) if isinstance(result, Opened) else result
            is_delivered = notice.respond(result)
        except InterruptedError:
            is_delivered = False
        if not is_delivered and result is not None:
            self._interrupted[notice.thread] = (notice.call, notice.arguments), result

    def _open_fifo(self, notice: Notice, fifo: WouldBlockError) -> None:
        result: int | Opened
        try:
            result = Opened(os.open(f"/proc/self/fd/{fifo.handle}", fifo.flags & ~os.O_NOFOLLOW), fifo.flags)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        os.close(fifo.handle)
        self._respond(notice, result)


def _as_int(word: int) -> int:
    """The kernel ignores a register's upper half for an argument of this type."""
    return (word + (1 << 31)) % (1 << 32) - (1 << 31)
