"""Answer, in a thread of its own, the system calls that a child's seccomp filter passes to the keeper."""

import _thread
import errno
import fcntl
import time

from orkas_host.safety.guard.rule import RefusedError
from orkas_host.safety.process.keeper import TYPE_CHECKING, KeeperConfig, connections, descendants, os, signal
from orkas_host.safety.process.keeper.calling_thread import AT_FDCWD, CallingThread
from orkas_host.safety.process.keeper.change_log import ChangeLog
from orkas_host.safety.process.keeper.file_calls import AT_REMOVEDIR, FileCalls, WouldBlockError
from orkas_host.safety.process.keeper.notifications import Notification, OpenedFile, receive, use_sync_wakeup

if TYPE_CHECKING:
    from collections.abc import Callable

    from orkas_host.safety.guard.write_guard import WriteGuard

MAX_REFUSALS = 20
FIFO_SECONDS = 0.005

_Result = int | OpenedFile | None
_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_INT, _POINTER = "int", "pointer"
_AT, _CWD = (_INT, _POINTER), (AT_FDCWD, _POINTER)
# This maps a call to a method of `FileCalls` and its arguments. A type stands for the call's next argument.
_HANDLERS: dict[str, tuple[str, tuple[int | str, ...]]] = {
    "chmod": ("fchmodat", (*_CWD, _INT)),
    "close": ("close", (_INT,)),
    "creat": ("openat", (*_CWD, _CREAT, _INT)),
    "fchmod": ("fchmod", (_INT, _INT)),
    "fchmodat": ("fchmodat", (*_AT, _INT)),
    "link": ("linkat", (*_CWD, *_CWD, 0)),
    "linkat": ("linkat", (*_AT, *_AT, _INT)),
    "mkdir": ("mkdirat", (*_CWD, _INT)),
    "mkdirat": ("mkdirat", (*_AT, _INT)),
    "mknod": ("mknodat", (*_CWD, _INT, _INT)),
    "mknodat": ("mknodat", (*_AT, _INT, _INT)),
    "open": ("openat", (*_CWD, _INT, _INT)),
    "openat": ("openat", (*_AT, _INT, _INT)),
    "rename": ("renameat2", (*_CWD, *_CWD, 0)),
    "renameat": ("renameat2", (*_AT, *_AT, 0)),
    "renameat2": ("renameat2", (*_AT, *_AT, _INT)),
    "rmdir": ("unlinkat", (*_CWD, AT_REMOVEDIR)),
    "symlink": ("symlinkat", (_POINTER, *_CWD)),
    "symlinkat": ("symlinkat", (_POINTER, *_AT)),
    "truncate": ("truncate", (_POINTER, _POINTER)),
    "unlink": ("unlinkat", (*_CWD, 0)),
    "unlinkat": ("unlinkat", (*_AT, _INT)),
    "utimensat": ("utimensat", _AT),
}


class Supervisor:
    def __init__(self, listener: int, config: KeeperConfig) -> None:
        self._listener = listener
        self._config = config
        self._log = ChangeLog(config.change_log)
        self._files = FileCalls(self._load_guard, config.single_files, config.temp, self._log)
        self._sockets = connections.UnusedSockets()
        self._refusals: dict[str, str] = {}
        self._interrupted: dict[int, tuple[object, int | OpenedFile]] = {}
        self._busy_lock = _thread.allocate_lock()
        use_sync_wakeup(listener)
        _thread.start_new_thread(self._serve, ())

    def poll(self, skills_older_than: float) -> None:
        """Log the files that were closed, and hold back new skills of that age.

        The wait for the lock is short, since the keeper must go on monitoring while a change is held up.
        """
        if self._busy_lock.acquire(timeout=0.01 if skills_older_than != 0 else 5):
            try:
                self._hold_back_skills(skills_older_than)
                self._log.note_closed()
            finally:
                self._busy_lock.release()

    def _hold_back_skills(self, older_than: float, *, has_ended: bool = False) -> None:
        try:
            self._files.hold_back_skills(older_than, has_ended=has_ended)
        except OSError as error:
            self._refusals[error.filename or ""] = f"its skills could not be held back ({error.strerror})"

    def finish(self) -> None:
        """Let a change that is under way end, and allow no other."""
        self._busy_lock.acquire(timeout=5)
        self._files.remove_locks()
        self._hold_back_skills(0, has_ended=True)
        self._log.note_closed(at_once=True)
        for pending in self._files.pending_writes.open.values():
            self._refusals.setdefault(pending.path, "it was not closed, so it was not stored")

    def report(self) -> tuple[list[tuple[str, str]], list[str], bool]:
        """Return the refused paths with their reasons, the held skills, and whether a file was altered."""
        return [*self._refusals.items()], self._files.held_skills, self._files.has_altered

    def _load_guard(self) -> "WriteGuard":
        from orkas_host.safety.guard.write_guard import WriteGuard

        return WriteGuard(**self._config.guard, skills_record=self._config.skills_record)

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while request := receive(self._listener):
            if (name := self._config.supervised_calls[request.call]) in ("bind", "connect", "listen"):
                self._use_socket(request, name)
                continue
            # Before Linux 5.19 a signal restarts a call that has been made already.
            call, result = self._interrupted.pop(request.thread, (None, None))
            is_restart = call == (request.call, request.arguments)
            try:
                self._respond(request, result if is_restart else self._handle(request))
            except WouldBlockError as fifo:
                _thread.start_new_thread(self._open_fifo, (request, fifo))

    def _use_socket(self, request: Notification, call: str) -> None:
        """Let a `connect` go on only where the kernel would stop TCP, as the caller can still change it."""
        config, sock = self._config, self._sockets.take(request)
        may_go_on = call != "connect" or config.has_own_network or config.tcp_ruleset is not None
        try:
            if call == "connect" and (address := connections.outward_address(request, config)):
                _thread.start_new_thread(connections.connect, (request, sock, address, config.proxy_channel))
                return
        except (OSError, OverflowError, RuntimeError):  # The kernel knows which error a bad argument gets.
            pass
        if sock:
            sock.close()
        request.respond(None if may_go_on else -errno.EINVAL)

    def _handle(self, request: Notification) -> _Result:
        name = self._config.supervised_calls[request.call]
        if name == "socket":
            return self._sockets.create(*map(_as_int, request.arguments[:2]))
        if name not in _HANDLERS:
            return -descendants.signal_refusal(request.thread, _as_int(request.arguments[0])) or None
        method, template = _HANDLERS[name]
        registers = iter(request.arguments)
        arguments = [
            _as_int(next(registers)) if slot == _INT else next(registers) if slot == _POINTER else slot
            for slot in template
        ]
        with self._busy_lock:
            return self._call_locked(getattr(self._files, method), CallingThread(request.thread), arguments)

    def _call_locked(
        self, method: "Callable[..., _Result]", caller: CallingThread, arguments: list[int | str]
    ) -> _Result:
        """Hold the lock of all keepers, so that no script moves a folder between a check and its change."""
        fcntl.flock(self._config.lock, fcntl.LOCK_EX)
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
            fcntl.flock(self._config.lock, fcntl.LOCK_UN)
            caller.close()

    def _respond(self, request: Notification, result: _Result) -> None:
        """Answer a call. If it was interrupted, keep for its restart a result that cannot be had again."""
        if isinstance(result, OpenedFile):
            if (number := request.install_file(result)) is None and result.flags & os.O_EXCL:
                self._interrupted[request.thread] = (request.call, request.arguments), result
                return
            os.close(result.descriptor)  # Close it first, or running a new program would give ETXTBSY.
            if number is None:
                return
            result = number
        if not request.respond(result) and result is not None:
            self._interrupted[request.thread] = (request.call, request.arguments), result

    def _open_fifo(self, request: Notification, fifo: WouldBlockError) -> None:
        """Poll for a reader. A blocking open could connect one to a writer whose caller has been killed."""
        flags = fifo.flags & ~os.O_NOFOLLOW | os.O_NONBLOCK
        while request.is_waiting():
            try:
                os.set_blocking(descriptor := os.open(f"/proc/self/fd/{fifo.handle}", flags), True)
                self._respond(request, OpenedFile(descriptor, fifo.flags))
            except OSError as error:
                if error.errno == errno.ENXIO:
                    time.sleep(FIFO_SECONDS)
                    continue
                self._respond(request, -(error.errno or errno.EIO))
            break
        os.close(fifo.handle)


def _as_int(register: int) -> int:
    """Return a register as a C int. The kernel ignores its upper half for such an argument."""
    return (register + (1 << 31)) % (1 << 32) - (1 << 31)
