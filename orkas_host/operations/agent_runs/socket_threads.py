"""Serving a socket in threads, for a command that has no event loop."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

RETRY_SECONDS = 0.1


@contextmanager
def accepting(listener: socket.socket, serve: Callable[[socket.socket], None]) -> Iterator[None]:
    def accept() -> None:
        while not has_ended.is_set():
            try:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
            except OSError:  # As when descriptors have run out, which may pass.
                has_ended.wait(RETRY_SECONDS)

    has_ended = threading.Event()
    listener.listen()
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        with suppress(OSError):  # Linux wakes `accept` on a shutdown. macOS refuses one, and does on close.
            listener.shutdown(socket.SHUT_RDWR)
