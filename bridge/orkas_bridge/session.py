"""Tracks what a relay must know when the service stops: the handshake, and the unanswered requests."""

import threading
from collections import deque

from orkas_bridge.envelope import RequestId, read_envelope


class SessionState:
    """Records a line before it is passed on, to keep the order, and parses it afterwards, to save time."""

    def __init__(self) -> None:
        self.handshake: bytes | None = None
        """This is the agent's `initialize` request, once the service has accepted it."""
        self._pending_handshake: bytes | None = None
        self._unanswered: dict[RequestId, str] = {}
        self._unparsed: deque[bytes | bytearray] = deque()
        self._lock = threading.Lock()

    def record(self, line: bytes | bytearray) -> None:
        self._unparsed.append(line)

    def parse_recorded(self) -> None:
        with self._lock:
            while self._unparsed:
                self._apply(self._unparsed.popleft())

    def forget(self, id: RequestId | None) -> None:
        with self._lock:
            if id is not None:
                self._unanswered.pop(id, None)

    def take_unanswered(self) -> dict[RequestId, str]:
        """Return each request's method by its id, and forget them."""
        with self._lock:
            unanswered, self._unanswered = self._unanswered, {}
        return unanswered

    def _apply(self, line: bytes | bytearray) -> None:
        id, method, is_error, cancels = read_envelope(line)
        if cancels is not None:
            self._unanswered.pop(cancels, None)
        elif id is not None and method is not None:
            self._unanswered[id] = method
            if method == "initialize":
                self._pending_handshake = bytes(line)
        elif id is not None and self._unanswered.pop(id, None) == "initialize" and not is_error:
            self.handshake = self._pending_handshake
