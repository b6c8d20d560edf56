"""The child's end of a connection, which the proxy accepts or refuses once it knows the outcome."""

import errno
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import SocketAttribute, SocketStream

from orkas_host.safety.network.port_forwarding import connected


class AcceptedClient:
    """This client has reached a listener, and believes itself connected."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream

    async def accept(self) -> SocketStream:
        return self._stream

    def refuse(self, error: int) -> None:
        """Reset the connection, so that the client gets an error and not an empty reply."""
        with suppress(OSError):
            raw = self._stream.extra(SocketAttribute.raw_socket)
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def aclose(self) -> None:
        await self._stream.aclose()


class ConnectingClient:
    """This client's `connect` is under way. `keeper/connections.py` makes the three sockets."""

    def __init__(
        self,
        far: socket.socket,
        silent: socket.socket,
        outcome: socket.socket,
        port: int,
        is_own_client: Callable[[int], Awaitable[bool]],
    ) -> None:
        self._far, self._silent, self._outcome = far, silent, outcome
        self._port = port
        self._is_own_client = is_own_client
        self._stream: SocketStream | None = None

    async def accept(self) -> SocketStream:
        """Complete the handshake. Once the keeper has let go, the port may have passed to a stranger."""
        if self._keeper_waits() or await self._is_own_client(self._port):
            self._stream = await connected(self._far, "127.0.0.1", self._port)
        if self._stream is None:
            raise anyio.BrokenResourceError
        self._tell_keeper(0)
        return self._stream

    def refuse(self, error: int) -> None:
        """If the keeper no longer waits, the kernel refuses the client when it next repeats its request."""
        self._tell_keeper(error)

    async def aclose(self) -> None:
        for each in (self._far, self._silent, self._outcome):
            each.close()
        if self._stream:
            await self._stream.aclose()

    def _keeper_waits(self) -> bool:
        try:
            self._outcome.recv(1, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        return False

    def _tell_keeper(self, error: int) -> None:
        with self._silent, self._outcome, suppress(OSError):
            self._outcome.send(bytes([error]))


Client = AcceptedClient | ConnectingClient


def error_number(error: Exception) -> int:
    """Return what a client's `connect` fails with."""
    if not isinstance(error, OSError):
        return errno.EACCES
    return error.errno if error.errno and error.errno in errno.errorcode else errno.EHOSTUNREACH
