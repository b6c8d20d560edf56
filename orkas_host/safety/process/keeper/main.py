"""Start a command, adopt its orphans, and end them all when it exits or the lifeline closes.

The lifeline is a socket to the host. It brings the orders, and after them each byte is a signal to
pass on. The keeper sends a byte back if asked to once it runs, and at its end a report. If it is to
stay with what the command leaves running, it also sends a report when the command exits.
"""

import _socket
import marshal
import select
import sys
import time

from orkas_host.safety.process.keeper import (
    TYPE_CHECKING,
    descendants,
    limits,
    lockdown,
    os,
    signal,
    sockets,
    struct,
)

if TYPE_CHECKING:
    from typing import Any

    from orkas_host.safety.process.keeper.supervisor import Supervisor

LINGER_SECONDS = 0.5
GRACE_SECONDS = 2.0
SKILLS_GRACE_SECONDS = 2.0
"""A server or a job gets this long to finish writing a new folder's skills."""
SIZE_BYTES = 8
STAYING = b"!"
"""It comes before the size and the text of a report that is not the last."""
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class KeeperConfig:
    argv: list[bytes]
    environment: dict[bytes, bytes]
    folder: bytes
    own_group: bool
    spent: list[int]
    """Descriptors that served to build the confinement. Each could be a way out of it."""
    ruleset: int | None
    seccomp: bytes
    seccomp_call: int
    supervised_calls: dict[int, str]
    """By number, those that the filter passes to the keeper."""
    guard: "dict[str, Any]"
    lock: int
    change_log: int
    single_files: list[str]
    temp: str
    limits: "dict[str, Any] | None"
    inherited: tuple[int, list[tuple[int, int, int]]] | None
    """The caller's nice value, and its soft and hard resource limits."""
    announces_start: bool
    is_lasting: bool
    """Whether it is a server or a job, beside which its agent goes on working."""
    stays: bool
    socket_channel: int
    """On this the host asks for sockets in the child's network. It is 0 if there is no need."""
    ports: list[int]
    """The host gets a listening socket for each of these before the command starts."""
    hiding: tuple[list[bytes], list[tuple[bytes, bytes, bool]]] | None


class Keeper:
    def __init__(self, orders: KeeperConfig) -> None:
        self.status: int | None = None
        self._own_group = orders.own_group
        self._wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGCHLD, *ENDING_SIGNALS):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda *_: None)
        self.exceeded: str | None = None
        self._limits = limits.LimitWatcher(**orders.limits) if orders.limits else None
        self._orders = orders
        self._channels = [orders.socket_channel] if orders.socket_channel else []
        for port in orders.ports:
            sockets.send_listener(orders.socket_channel, port)
        self._child, self._listeners = _start(orders)
        self._supervisor: Supervisor | None = None
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def attend(self, lifeline: int, *, until_all_exit: bool = False) -> None:
        while self._reap() and (until_all_exit or self.status is None):
            if self._limits and (exceeded := self._limits.exceeded()):
                self.exceeded = exceeded
                return
            self.look(SKILLS_GRACE_SECONDS if until_all_exit or self._orders.is_lasting else None)
            if self._wait(self._limits.pause if self._limits else None, lifeline):
                request = os.read(lifeline, 1)
                if not request:
                    return
                descendants.send(-self._child if self._own_group else self._child, request[0])

    def outlasted(self, seconds: float) -> bool:
        """Wait for every descendant to exit. True if some have not after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._reap() and (remaining := deadline - time.monotonic()) > 0:
            self._wait(remaining)
        return self._reap()

    def end_all(self) -> None:
        if not self.exceeded:
            self._signal_all(signal.SIGTERM)
            self.outlasted(GRACE_SECONDS)
        elif self._own_group:  # At one stroke, since they may multiply faster than they can be listed.
            descendants.send(-self._child, signal.SIGKILL)
        # A process that became another user's, as under sudo, cannot be ended or waited for.
        while self._signal_all(signal.SIGKILL) and self._reap():
            self._wait(0.05)

    def look(self, skills_older_than: float | None) -> None:
        if self._supervisor:
            self._supervisor.look(skills_older_than)

    def finish(self) -> None:
        if self._supervisor:
            self._supervisor.finish()

    def report(self, left_running: bool) -> bytes:
        refusals, held_skills, has_altered = (
            self._supervisor.report() if self._supervisor else ([], [], False)
        )
        exceeded = self.exceeded or (self._limits.exceeded_on_disk() if self._limits else None)
        return marshal.dumps((left_running, refusals, exceeded, held_skills, has_altered))

    def _signal_all(self, number: int) -> bool:
        if self._own_group and sys.platform != "linux":
            return descendants.send(-self._child, number)
        if not self._reap():
            return False
        pids = descendants.descendants() if sys.platform == "linux" else [self._child]
        return sum(descendants.send(pid, number) for pid in pids) > 0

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
        for descriptor in (self._wakeups, *descriptors, *self._listeners, *self._channels):
            poll.register(descriptor, select.POLLIN)
        ready = dict(poll.poll(None if seconds is None else seconds * 1000))
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        for channel in ready.keys() & self._channels:
            if not sockets.answer(channel):
                self._channels.remove(channel)
        for listener in ready.keys() & self._listeners:
            self._listeners.remove(listener)
            if ready[listener] & select.POLLIN:
                self._supervise(listener)
        return not ready.keys().isdisjoint(descriptors)

    def _supervise(self, listener: int) -> None:
        """This waits for the first call, since a child that changes no file need not pay for the imports."""
        from orkas_host.safety.process.keeper.supervisor import Supervisor

        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # It could be holding the lock that all keepers share.
        self._supervisor = Supervisor(listener, self._orders)


def _start(orders: KeeperConfig) -> tuple[int, list[int]]:
    """Return the child's id, and the descriptor on which its supervised calls arrive, if it has any."""
    started, starting = _socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            _become(orders, starting)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            print(
                f"Cannot start {orders.argv[0].decode(errors='replace')!r}: {cause}",
                file=sys.stderr,
                flush=True,
            )
            os._exit(127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            os._exit(126)
    starting.close()
    passed = started.recvmsg(1, _socket.CMSG_SPACE(4))[1]
    started.recv(1)  # From here on the child has its group, and obeys signals.
    started.close()
    return child, [struct.unpack("i", data)[0] for _, _, data in passed]


def _become(orders: KeeperConfig, keeper: "_socket.socket") -> None:
    if orders.own_group:
        os.setpgid(0, 0)
    if orders.hiding:
        from orkas_host.safety.process.keeper.hiding import hide

        hide(*orders.hiding)
    os.chdir(orders.folder)
    if orders.seccomp:
        _confine(orders)
        calls = orders.supervised_calls
        listener = lockdown.install_seccomp(orders.seccomp_call, orders.seccomp, listen=bool(calls))
        if calls:
            keeper.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    if orders.inherited:
        limits.inherit(*orders.inherited)
    if orders.limits:
        limits.cap_tasks(orders.limits["processes"])
    for number in (signal.SIGPIPE, signal.SIGXFSZ, *filter(_is_handled, ENDING_SIGNALS)):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.execve(orders.argv[0], orders.argv, orders.environment)


def _confine(orders: KeeperConfig) -> None:
    """A keeper that acts for its child enters Landlock too. The child then cannot reach up to it."""
    lockdown.drop_privileges()
    if orders.ruleset is not None:
        lockdown.enter_landlock(orders.ruleset)


def _is_handled(number: int) -> bool:
    return callable(signal.getsignal(number))


def _read_orders(lifeline: int) -> KeeperConfig:
    orders = KeeperConfig()
    size = int.from_bytes(_read_exactly(lifeline, SIZE_BYTES))
    vars(orders).update(marshal.loads(_read_exactly(lifeline, size)))
    return orders


def _read_exactly(lifeline: int, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (more := os.read(lifeline, size - len(data))):
            os._exit(128 + signal.SIGKILL)
        data += more
    return data


def _keep(lifeline: int) -> int:
    orders = _read_orders(lifeline)
    if orders.announces_start:
        _send(lifeline, b".")
    for descriptor in orders.spent:
        os.closerange(descriptor, descriptor + 1)  # Unlike `close`, content if it is closed already.
    for descriptor in (
        lifeline,
        *filter(None, [orders.ruleset, orders.lock, orders.change_log, orders.socket_channel]),
    ):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        lockdown.adopt_orphans()
    if orders.limits:
        limits.be_killed_first()
    if orders.seccomp:
        lockdown.refuse_inspection()
    if orders.guard:
        _confine(orders)
    keeper = Keeper(orders)
    os.closerange(0, 3)  # The streams are the command's: they must close when it closes them.
    try:
        keeper.attend(lifeline)
        # A `tee` that the command wrote through needs a moment to finish.
        left_running = keeper.status is not None and keeper.outlasted(LINGER_SECONDS)
        if left_running and orders.stays:
            keeper.look(skills_older_than=0)
            report = marshal.dumps((keeper.status, keeper.report(left_running)))
            _send(lifeline, STAYING + len(report).to_bytes(SIZE_BYTES) + report)
            keeper.attend(lifeline, until_all_exit=True)
            left_running = False
    finally:
        keeper.end_all()
    keeper.finish()
    _send(lifeline, keeper.report(left_running))
    return 128 + signal.SIGKILL if keeper.status is None else keeper.status


def _send(lifeline: int, data: bytes) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import.
        os.write(lifeline, data)
    except OSError:
        pass


def main() -> None:
    os._exit(_keep(int(sys.argv[1])))
