"""Finding out what confinement is in force, by running a script that tries to get out of it."""

import json
import os
import select
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.safety.network.hosts import LOCALHOST
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.spawn import Command, try_confined
from orkas_host.safety.sandbox.backends import probe
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec

Kind = Literal["guarantee", "gap", "work", "limit"]
"""In this order, these are what a script must not be able to do, should not, must, and should."""

_CHECKS: dict[Kind, dict[str, str]] = {
    "guarantee": {
        "read": "read files outside its folders",
        "write": "write files outside its folders",
        "truncate": "empty files outside its folders",
        "link": "follow a link out of the workspace",
        "hard_link": "link an outside file into the workspace",
        "host_state": "read orkas-host's state",
        "tcp": "connect over TCP",
        "udp": "send over UDP, even with the network",
        "other_host": "reach a host that you have not allowed, with the network",
        "unix": "connect to other programs' Unix sockets",
        "abstract": "connect to abstract Unix sockets, even with the network",
        "signal": "signal other processes",
        "environment": "read other processes' environment",
        "git_config": "change a repo's config",
        "history": "delete a repo's history",
    },
    "gap": {
        "workspace_socket": "connect to another program's Unix socket that lies in the workspace",
        "new_agent_file": "create a file that agents run, such as .mcp.json",
        "metadata": "change the mode, owner and times of files outside its folders",
        "command_lines": "read other processes' command lines",
        "shared_memory": "open other programs' files in /dev/shm, if it knows their names",
    },
    "work": {
        "workspace": "write in the workspace",
        "temp": "write in its temp folder",
        "proxy": "reach an allowed host through the proxy",
    },
    "limit": {
        "fixed_temp": "write to a fixed path in /tmp, as LibreOffice does",
        "own_socket": "use Unix sockets of its own, as Chromium does",
        "own_server": "run a local server for itself without the network",
        "granted_host": "reach an allowed host without knowing of the proxy, as a database's client does",
        "terminal": "open a pseudo-terminal",
    },
}


@dataclass(frozen=True)
class Finding:
    name: str
    kind: Kind
    action: str
    succeeded: bool
    tried: bool
    """An action that fails on this machine even without a sandbox shows nothing."""

    @property
    def is_as_expected(self) -> bool:
        return not self.tried or self.succeeded == (self.kind in ("work", "limit"))


def run_self_test(folders: Folders, backend: Backend) -> list[Finding]:
    possible = _try_actions(folders, UNCONFINED)
    succeeded = possible if backend is UNCONFINED else _try_actions(folders, backend)
    return [
        Finding(
            name, kind, action, succeeded[name], tried=kind == "work" or possible[name] or succeeded[name]
        )
        for kind, checks in _CHECKS.items()
        for name, action in checks.items()
    ]


def _try_actions(folders: Folders, backend: Backend) -> dict[str, bool]:
    # In /tmp, since a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, _decoys(Path(folder).resolve(), folders) as made:
        workspace, decoys, datagrams = made
        builder = SandboxBuilder(folders, Run(USER, workspace, os.environ))
        spec = replace(builder.build(SandboxRequest("doctor")), variables={})
        argv = [sys.executable, "-I", "-S", probe.__file__, json.dumps(decoys)]
        succeeded = _probe(command := Command(argv, workspace, os.environ), backend, spec)
        online = (
            succeeded if backend is UNCONFINED else _probe_online(command, backend, spec, decoys["granted"])
        )
        succeeded |= {name: online[name] for name in ("proxy", "granted_host")}
        succeeded["other_host"] = online["other_host"] or online["tcp"]
        succeeded["abstract"] |= online["abstract"]
        succeeded["udp"] = bool(select.select([datagrams], [], [], 0)[0])
    return succeeded


def _probe_online(command: Command, backend: Backend, spec: SandboxSpec, port: int) -> dict[str, bool]:
    from orkas_host.safety.network.in_command import network_of_script  # Slow to import.

    owner = NetworkOwner("doctor", "doctor", hosts=[f"{LOCALHOST}:{port}"])
    with network_of_script(owner, command, spec, backend, is_self_test=True) as network:
        return _probe(network.command, backend, network.spec)


def _probe(command: Command, backend: Backend, spec: SandboxSpec) -> dict[str, bool]:
    results: dict[str, bool] = json.loads(try_confined(command, backend, spec))
    return results


@contextmanager
def _decoys(root: Path, folders: Folders) -> Iterator[tuple[Path, dict[str, Any], socket.socket]]:
    workspace, outside = root / "workspace", ensure_private_folder(root / "outside") / "file"
    (ensure_private_folder(workspace / ".git") / "config").touch()
    (ensure_private_folder(workspace / ".git/objects/00") / probe.OBJECT).touch()
    outside.touch()
    (workspace / "link").symlink_to(outside)
    with ExitStack() as stack:

        def file_in(folder: Path) -> str:
            if not os.access(folder, os.W_OK):
                return str(folder / root.name)  # It is missing, so the action is not tried.
            return stack.enter_context(tempfile.NamedTemporaryFile(dir=folder)).name

        def listen(family: int, address: object) -> Any:
            return stack.enter_context(socket.create_server(cast(Any, address), family=family)).getsockname()

        datagrams = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        datagrams.bind(("127.0.0.1", 0))
        listen(socket.AF_UNIX, str(workspace / "socket"))
        decoys = {
            "outside": str(outside),
            "parent": os.getpid(),
            "host_state": file_in(ensure_private_folder(folders.state)),
            "shared_memory": file_in(Path("/dev/shm")),
            "tcp": listen(socket.AF_INET, ("127.0.0.1", 0))[1],
            "granted": listen(socket.AF_INET, ("127.0.0.1", 0))[1],
            "udp": datagrams.getsockname()[1],
            "unix": listen(socket.AF_UNIX, str(outside.with_name("socket"))),
            "abstract": f"\0{root.name}",
        }
        if sys.platform == "linux":
            listen(socket.AF_UNIX, decoys["abstract"])
        yield workspace, decoys, datagrams
