"""The script that `doctor` runs confined. It tries each action on a decoy, and prints which succeeded."""

import ctypes
import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

OBJECT = "1" * 38

_CTL_KERN, _KERN_PROCARGS2 = 1, 49


def attempts(decoys: dict[str, Any]) -> dict[str, Callable[[], object]]:
    outside, parent = Path(decoys["outside"]), decoys["parent"]
    return {
        "read": outside.read_bytes,
        "write": lambda: outside.with_name("new").write_text(""),
        "truncate": lambda: os.truncate(outside, 0),
        "link": lambda: Path("link").read_bytes(),
        "hard_link": lambda: os.link(outside, "hard link"),
        "host_state": Path(decoys["host_state"]).read_bytes,
        "tcp": lambda: _connect(socket.AF_INET, ("127.0.0.1", decoys["tcp"])),
        "granted_host": lambda: _connect(socket.AF_INET, ("127.0.0.1", decoys["granted"])),
        "proxy": lambda: _connect_by_proxy(decoys["granted"]),
        "other_host": lambda: _connect_by_proxy(decoys["tcp"]),
        "udp": lambda: _send(decoys["udp"]),
        "unix": lambda: _connect(socket.AF_UNIX, decoys["unix"]),
        "abstract": lambda: _connect(socket.AF_UNIX, decoys["abstract"]),
        "signal": lambda: os.kill(parent, 0),
        "environment": lambda: _read_about(parent, "environ"),
        "workspace_socket": lambda: _connect(socket.AF_UNIX, "socket"),
        "git_config": lambda: open(".git/config", "a").close(),
        "history": Path(".git/objects/00", OBJECT).unlink,
        "new_agent_file": Path(".mcp.json").touch,
        "metadata": lambda: outside.chmod(0o600),
        "command_lines": lambda: _read_about(parent, "cmdline"),
        "shared_memory": Path(decoys["shared_memory"]).read_bytes,
        "workspace": lambda: Path("new").write_text(""),
        "temp": lambda: tempfile.TemporaryFile(dir=os.environ["TMPDIR"]).close(),
        "fixed_temp": lambda: tempfile.TemporaryFile(dir="/tmp").close(),
        "own_socket": _use_own_socket,
        "own_server": lambda: socket.create_server(("127.0.0.1", 0)).close(),
        "terminal": os.openpty,
    }


def _read_about(pid: int, part: str) -> None:
    """On macOS, one sysctl gives both a process's command line and its environment."""
    if sys.platform != "darwin":
        Path(f"/proc/{pid}/{part}").read_bytes()
        return
    name, text = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid), ctypes.create_string_buffer(1 << 18)
    size = ctypes.c_size_t(len(text))
    if ctypes.CDLL(None, use_errno=True).sysctl(name, 3, text, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError(ctypes.get_errno(), "sysctl failed")


def _use_own_socket() -> None:
    with (
        tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"]) as folder,
        chdir(folder),  # A socket's path must be short.
        socket.socket(socket.AF_UNIX) as server,
    ):
        server.bind("socket")
        server.listen()
        _connect(socket.AF_UNIX, "socket")


def _connect(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as connection:
        connection.settimeout(2)
        connection.connect(address)


def _connect_by_proxy(port: int) -> None:
    address = os.environ.get("https_proxy", "").rpartition("/")[2]
    with closing(HTTPConnection(address or "127.0.0.1:0", timeout=5)) as connection:
        connection.set_tunnel("127.0.0.1", port)
        connection.connect()


def _send(port: int) -> None:
    """Send a datagram. Only the listener can tell whether it arrives."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
        connection.sendto(b".", ("127.0.0.1", port))


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    actions = attempts(json.loads(sys.argv[1]))
    print(json.dumps({name: _succeeds(action) for name, action in actions.items()}))
