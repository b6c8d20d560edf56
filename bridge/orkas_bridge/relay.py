"""Passes messages between an agent and the service, which it outlives. It uses the standard library alone."""

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO

from orkas_bridge.envelope import EDGE_BYTES, MAX_MESSAGE, TOO_LONG, RequestId, read_edges, read_envelope
from orkas_bridge.errors import BridgeError
from orkas_bridge.roots import RootsRequester
from orkas_bridge.session import SessionState

_READ_BYTES = 1 << 16
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603
_INITIALIZED = b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n'
_UNKNOWN = (
    "so the outcome of this call is unknown: it may have run in full, in part or not at all. "
    "Check before you repeat it."
)
_STOPPED = f"The orkas service stopped before it answered, {_UNKNOWN} The next call starts the service again."
_MOVED = f"The folders that are open changed before the call had ended, {_UNKNOWN}"

Connect = Callable[[], socket.socket]
"""This returns a new connection to the run, starting the service if need be, or raises `BridgeError`."""
MoveRun = Callable[[list[str]], bool]
"""This gets the agent's roots, and returns True if `Connect` leads to another run from now on."""


def relay(connect: Connect, move_run: MoveRun | None = None) -> None:
    """Join stdin and stdout to a run, until stdin ends."""
    with open(0, "rb", _READ_BYTES, closefd=False) as source, open(1, "wb", closefd=False) as output:
        _Relay(connect, output, move_run).serve(source)


class _Relay:
    """The main thread reads from the agent, and one thread for each connection reads from the service."""

    def __init__(self, connect: Connect, output: BinaryIO, move_run: MoveRun | None) -> None:
        self._connect = connect
        self._move_run = move_run
        self._output = output
        self._sending = threading.Lock()
        self._writing = threading.Lock()
        self._session = SessionState()
        self._why_unanswered = _STOPPED
        self._open()

    def serve(self, source: BinaryIO) -> None:
        roots = RootsRequester(self._forward, self._reply, self._follow_roots)
        handle = roots.handle if self._move_run else self._forward
        while line := source.readline(MAX_MESSAGE + 1):
            if line.endswith(b"\n"):
                handle(line)
            elif len(line) > MAX_MESSAGE:
                edges = line[:EDGE_BYTES] + _skip_line(source, line[-EDGE_BYTES:])
                self._reply(read_edges(edges).id, _error(_INVALID_REQUEST, TOO_LONG))
        roots.release()
        self._session.take_unanswered()  # The agent has left, and the service cancels its calls.
        self._disconnect()

    def _forward(self, line: bytes) -> None:
        if not self._send(line):
            self._handle_unsent(line)

    def _follow_roots(self, roots: list[str]) -> None:
        self._why_unanswered = _MOVED
        if self._move_run and self._move_run(roots):
            self._disconnect()  # The next request connects again, and repeats the handshake.
        self._why_unanswered = _STOPPED

    def _disconnect(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        self._reader.join()

    def _send(self, line: bytes) -> bool:
        """Return False if the service has not got the whole line, and so cannot have acted on it."""
        with self._sending:
            self._session.record(line)
            try:
                self._connection.sendall(line)
            except OSError:
                self._session.parse_recorded()
                self._session.forget(read_envelope(line).id)
                return False
            self._session.parse_recorded()
        return True

    def _handle_unsent(self, line: bytes) -> None:
        """Reconnect only for a request that needs the service, so that one that was stopped stays stopped."""
        id, method, *_ = read_envelope(line)
        if id is None or method is None:
            return
        self._reader.join()
        if method == "ping":
            self._reply(id, {"result": {}})
            return
        if method == "initialize":
            self._session.handshake = None
        try:
            self._open()
            if not self._send(line):
                raise _stopped_again()
        except (BridgeError, OSError) as error:
            self._fail(id, method, f"This call was not made. {error}")

    def _open(self) -> None:
        connection = self._connect()
        replies = _whole_lines(connection)
        if (handshake := self._session.handshake) and not _repeat_handshake(handshake, connection, replies):
            connection.close()
            raise _stopped_again()
        self._connection = connection
        self._reader = threading.Thread(target=self._receive, args=(connection, replies), daemon=True)
        self._reader.start()

    def _receive(self, connection: socket.socket, replies: Iterator[bytearray]) -> None:
        for line in replies:
            self._session.record(line)
            self._write(line)
            self._session.parse_recorded()
        with self._sending:
            connection.close()
            unanswered = self._session.take_unanswered()
        for id, method in unanswered.items():
            self._fail(id, method, self._why_unanswered)

    def _fail(self, id: RequestId, method: str, message: str) -> None:
        """Send an error. A tool call gets it as a result, which every agent shows to its model."""
        if method != "tools/call":
            self._reply(id, _error(_INTERNAL_ERROR, message))
            return
        result = {"content": [{"type": "text", "text": message}], "isError": True}
        if self._session.handshake is None:  # The stateless protocol requires this field.
            result["resultType"] = "complete"
        self._reply(id, {"result": result})

    def _reply(self, id: RequestId | None, fields: Mapping[str, object]) -> None:
        self._write(json.dumps({"jsonrpc": "2.0", "id": id, **fields}).encode() + b"\n")

    def _write(self, line: bytes | bytearray) -> None:
        with self._writing, suppress(BrokenPipeError):  # The agent has gone, and stdin is about to end.
            self._output.write(line)
            self._output.flush()


def _whole_lines(connection: socket.socket) -> Iterator[bytearray]:
    """Yield complete lines only, since an agent may give up on a server whose output does not parse."""
    line = bytearray()
    with suppress(OSError):
        while data := connection.recv(_READ_BYTES):
            start = 0
            while end := data.find(b"\n", start) + 1:
                line += data[start:end]
                yield line  # Not a copy, which would take a tenth of a large reply's time.
                line, start = bytearray(), end
            line += data[start:]


def _repeat_handshake(handshake: bytes, connection: socket.socket, replies: Iterator[bytearray]) -> bool:
    with suppress(OSError, StopIteration):
        connection.sendall(handshake)
        next(replies)  # The agent has had its answer.
        connection.sendall(_INITIALIZED)
        return True
    return False


def _skip_line(source: BinaryIO, tail: bytes) -> bytes:
    """Read past the rest of a line, and return its last bytes."""
    while not tail.endswith(b"\n") and (more := source.readline(_READ_BYTES)):
        tail = (tail + more)[-EDGE_BYTES:]
    return tail


def _error(code: int, message: str) -> Mapping[str, object]:
    return {"error": {"code": code, "message": message}}


def _stopped_again() -> BridgeError:
    return BridgeError("service_stopped", "The orkas service stopped again as soon as it had started.")
