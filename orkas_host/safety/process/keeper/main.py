"""Start a command, adopt its orphans, and end them all when it exits or the control socket closes.

The control socket leads to the host. It brings the config, and after that each byte is a signal to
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
    KeeperConfig,
    descendants,
    limits,
    lockdown,
    os,
    signal,
    sockets,
    struct,
)

if TYPE_CHECKING:
    from orkas_host.safety.process.keeper.supervisor import Supervisor

LINGER_SECONDS = 0.5
GRACE_SECONDS = 2.0
SKILLS_GRACE_SECONDS = 2.0
"""A server or a job gets this long to finish writing a new folder's skills."""
SIZE_BYTES = 8
INTERIM_REPORT = b"!"
"""This byte comes before the size and the text of a report that is not the last."""
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Keeper:
    def __init__(self, config: KeeperConfig) -> None:
        self.status: int | None = None
        self._own_group = config.own_group
        self._wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGCHLD, *ENDING_SIGNALS):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it.
                signal.signal(number, lambda *_: None)
        self.exceeded: str | None = None
        self._limits = limits.LimitWatcher(**config.limits) if config.limits else None
        self._config = config
        self._channels = [config.socket_channel] if config.socket_channel else []
        for port in config.ports:
            sockets.send_listener(config.socket_channel, port)
        for port in config.proxy_ports:
            sockets.send_proxy_listener(config.proxy_channel, port)
        self._child, self._listeners = _fork_command(config)
        self._supervisor: Supervisor | None = None
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def monitor(self, control_socket: int, *, until_all_exit: bool = False) -> None:
        """Enforce limits and pass on signals, until the command exits or the control socket closes."""
        while self._reap() and (until_all_exit or self.status is None):
            if self._limits and (exceeded := self._limits.exceeded()):
                self.exceeded = exceeded
                return
            is_lasting = until_all_exit or self._config.is_lasting
            self.poll_supervisor(SKILLS_GRACE_SECONDS if is_lasting else float("inf"))
            if self._wait(self._limits.pause if self._limits else None, control_socket):
                request = os.read(control_socket, 1)
                if not request:
                    return
                descendants.send_signal(-self._child if self._own_group else self._child, request[0])

    def still_running_after(self, seconds: float) -> bool:
        """Wait for every descendant to exit. Return whether some still run after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._reap() and (remaining := deadline - time.monotonic()) > 0:
            self._wait(remaining)
        return self._reap()

    def end_all(self) -> None:
        if not self.exceeded:
            self._signal_all(signal.SIGTERM)
            self.still_running_after(GRACE_SECONDS)
        elif self._own_group:  # Kill the group, since they may multiply faster than they can be listed.
            descendants.send_signal(-self._child, signal.SIGKILL)
        # A process that became another user's, as under sudo, cannot be ended or waited for.
        while self._signal_all(signal.SIGKILL) and self._reap():
            self._wait(0.05)

    def poll_supervisor(self, skills_older_than: float) -> None:
        if self._supervisor:
            self._supervisor.poll(skills_older_than)

    def finish(self) -> None:
        if self._supervisor:
            self._supervisor.finish()

    def report(self, left_running: bool) -> bytes:
        refusals, skills, has_altered = self._supervisor.report() if self._supervisor else ([], [], False)
        exceeded = self.exceeded or (self._limits.exceeded_on_disk() if self._limits else None)
        return marshal.dumps((left_running, refusals, exceeded, skills, has_altered))

    def _signal_all(self, number: int) -> bool:
        if self._own_group and sys.platform != "linux":
            return descendants.send_signal(-self._child, number)
        if not self._reap():
            return False
        pids = descendants.descendants() if sys.platform == "linux" else [self._child]
        return sum(descendants.send_signal(pid, number) for pid in pids) > 0

    def _reap(self) -> bool:
        """Collect the children that have exited, and return whether any remain."""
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
        """Sleep until something happens. Return whether one of `descriptors` became readable."""
        poll = select.poll()
        for descriptor in (self._wakeups, *descriptors, *self._listeners, *self._channels):
            poll.register(descriptor, select.POLLIN)
        ready = dict(poll.poll(None if seconds is None else seconds * 1000))
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        for channel in ready.keys() & self._channels:
            if not sockets.send_requested_socket(channel):
                self._channels.remove(channel)
        for listener in ready.keys() & self._listeners:
            self._listeners.remove(listener)
            if ready[listener] & select.POLLIN:
                self._start_supervisor(listener)
        return not ready.keys().isdisjoint(descriptors)

    def _start_supervisor(self, listener: int) -> None:
        """Start the supervisor at the first call, so that a child that changes no file skips its imports."""
        from orkas_host.safety.process.keeper.supervisor import Supervisor

        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # Stopped, it could hold the lock of all keepers.
        self._supervisor = Supervisor(listener, self._config)


def _fork_command(config: KeeperConfig) -> tuple[int, list[int]]:
    """Return the child's id, and the descriptor on which its supervised calls arrive, if it has any."""
    keeper_end, child_end = _socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            _exec_command(config, child_end)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            program = config.argv[0].decode(errors="replace")
            print(f"Cannot start {program!r}: {cause}", file=sys.stderr, flush=True)
            os._exit(127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            os._exit(126)
    child_end.close()
    passed = keeper_end.recvmsg(1, _socket.CMSG_SPACE(4))[1]
    keeper_end.recv(1)  # From here on the child has its group, and obeys signals.
    keeper_end.close()
    return child, [struct.unpack("i", data)[0] for _, _, data in passed]


def _exec_command(config: KeeperConfig, keeper: "_socket.socket") -> None:
    if config.own_group:
        os.setpgid(0, 0)
    if config.hiding:
        from orkas_host.safety.process.keeper.hiding import hide

        hide(*config.hiding)
    os.chdir(config.folder)
    if config.seccomp:
        _confine(config)
        if config.tcp_ruleset is not None:
            lockdown.enter_landlock(config.tcp_ruleset)
        calls = config.supervised_calls
        listener = lockdown.install_seccomp(config.seccomp_call, config.seccomp, listen=bool(calls))
        if calls:
            keeper.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    if config.inherited:
        limits.inherit(*config.inherited)
    if config.limits:
        limits.cap_tasks(config.limits["processes"])
    for number in (signal.SIGPIPE, signal.SIGXFSZ, *filter(_is_handled, ENDING_SIGNALS)):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.execve(config.argv[0], config.argv, config.environment)


def _confine(config: KeeperConfig) -> None:
    """Drop privileges and enter Landlock. A supervising keeper does so too, out of its child's reach."""
    lockdown.drop_privileges()
    if config.ruleset is not None:
        lockdown.enter_landlock(config.ruleset)


def _is_handled(number: int) -> bool:
    return callable(signal.getsignal(number))


def _read_config(control_socket: int) -> KeeperConfig:
    config = KeeperConfig()
    size = int.from_bytes(_read_exactly(control_socket, SIZE_BYTES))
    vars(config).update(marshal.loads(_read_exactly(control_socket, size)))
    return config


def _read_exactly(control_socket: int, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (more := os.read(control_socket, size - len(data))):
            os._exit(128 + signal.SIGKILL)
        data += more
    return data


def _run(control_socket: int) -> int:
    config = _read_config(control_socket)
    if config.announces_start:
        _send(control_socket, b".")
    for descriptor in config.spent:
        os.closerange(descriptor, descriptor + 1)  # Unlike `close`, this accepts a closed one.
    for descriptor in (control_socket, *config.private):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        lockdown.adopt_orphans()
    if config.limits:
        limits.raise_oom_score()
    if config.seccomp:
        lockdown.refuse_inspection()
    if config.guard:
        _confine(config)
    keeper = Keeper(config)
    os.closerange(0, 3)  # The streams are the command's: they must close when it closes them.
    try:
        keeper.monitor(control_socket)
        # A `tee` that the command wrote through needs a moment to finish.
        left_running = keeper.status is not None and keeper.still_running_after(LINGER_SECONDS)
        if left_running and config.stays:
            keeper.poll_supervisor(skills_older_than=0)
            report = marshal.dumps((keeper.status, keeper.report(left_running)))
            _send(control_socket, INTERIM_REPORT + len(report).to_bytes(SIZE_BYTES) + report)
            keeper.monitor(control_socket, until_all_exit=True)
            left_running = False
    finally:
        keeper.end_all()
    keeper.finish()
    _send(control_socket, keeper.report(left_running))
    return 128 + signal.SIGKILL if keeper.status is None else keeper.status


def _send(control_socket: int, data: bytes) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import.
        os.write(control_socket, data)
    except OSError:
        pass


def main() -> None:
    os._exit(_run(int(sys.argv[1])))
