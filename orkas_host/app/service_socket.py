"""Where one instance of the service keeps its socket and bridge files."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orkas_bridge.errors import BridgeError
from orkas_bridge.handshake import greet
from orkas_host.app.address import Address, announced
from orkas_host.base.folders import Folders, private

MAX_SOCKET_PATH = 100  # Linux allows 107 bytes, and macOS 103.

_INSTANCE = "orkas-"
_SOCKET = "socket"

log = logging.getLogger("orkas_host.service")


@contextmanager
def instance_socket(folders: Folders) -> Iterator[Path]:
    _clear_dead_instance(announced(folders))
    is_too_deep = len(bytes(folders.service / f"{_INSTANCE}12345678" / _SOCKET)) > MAX_SOCKET_PATH
    parent = "/tmp" if is_too_deep else private(folders.service)
    with tempfile.TemporaryDirectory(prefix=_INSTANCE, dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, _SOCKET)


def _clear_dead_instance(address: Address | None) -> None:
    """A service that was killed has left its socket and bridge files."""
    if address is None or not (socket := Path(address.socket)).is_socket():
        return
    try:
        greet(address.socket, {"key": address.key, "do": "status"})[0].close()
    except ConnectionRefusedError:
        if socket.parent.name.startswith(_INSTANCE):
            shutil.rmtree(socket.parent, ignore_errors=True)
    except (OSError, BridgeError):
        log.warning("The service that this one replaces does not answer")
