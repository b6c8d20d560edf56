"""What a relay must know when the service goes: the handshake, and the requests without an answer."""

import threading
from collections import deque

from orkas_bridge.envelope import RequestId, read_envelope


class SessionState:
    """A line is recorded before it is passed on, to keep the order, and parsed after, to save time."""

    def __init__(self) -> None:
        self.handshake: bytes | None = None
        """The agent's `initialize` request, once the service has accepted it."""
        self._offered: bytes | None = None
        self._unanswered: dict[RequestId, str] = {}
        self._unparsed: deque[bytes | bytearray] = deque()
        self._lock = threading.Lock()

    def record(self, line: bytes | bytearray) -> None:
        self._unparsed.append(line)

    def update(self) -> None:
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
                self._offered = bytes(line)
        elif id is not None and self._unanswered.pop(id, None) == "initialize" and not is_error:
            self.handshake = self._offered
