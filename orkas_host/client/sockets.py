"""Where one instance of the service, or of `orkas exec`, keeps its socket."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from orkas_bridge.client import connect_and_handshake
from orkas_bridge.errors import BridgeError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.client.address import ServiceAddress, instances, remove_instance

MAX_SOCKET_PATH = 100  # Linux allows 107 bytes, and macOS 103.

_INSTANCE = "orkas-"
_SOCKET = "socket"

log = logging.getLogger("orkas_host.service")


def instance_socket(folders: Folders) -> AbstractContextManager[Path]:
    for address in instances(folders):
        _clear_if_dead(folders, address)
    return temporary_socket(folders.service)


@contextmanager
def temporary_socket(preferred: Path) -> Iterator[Path]:
    """Yield a path in a private folder, which is under `preferred` unless that would make it too long."""
    is_too_deep = len(bytes(preferred / f"{_INSTANCE}12345678" / _SOCKET)) > MAX_SOCKET_PATH
    parent = "/tmp" if is_too_deep else ensure_private_folder(preferred)
    with tempfile.TemporaryDirectory(prefix=_INSTANCE, dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, _SOCKET)


def _clear_if_dead(folders: Folders, address: ServiceAddress) -> None:
    """Remove the socket and the address that a killed service has left."""
    try:
        connect_and_handshake(address.socket, {"key": address.key, "do": "status"})[0].close()
    except (ConnectionRefusedError, FileNotFoundError):
        remove_instance(folders, address)
        if (folder := Path(address.socket).parent).name.startswith(_INSTANCE):
            shutil.rmtree(folder, ignore_errors=True)
    except (OSError, BridgeError):
        log.warning("The service that this one replaces does not answer")
