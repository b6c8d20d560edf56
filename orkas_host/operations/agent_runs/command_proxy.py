"""Running the `orkas` commands of an agent that cannot see the host's folders. They count as its own."""

import json
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from orkas_bridge.tokens import is_secret, new_secret
from orkas_host.base.command_forwarding import FORMAT, ProxyAddress
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.paths import is_within
from orkas_host.base.stored import write_stored
from orkas_host.operations.agent_runs.socket_threads import accepting
from orkas_host.safety.process.spawn import Command, start_orkas
from orkas_host.safety.process.tree import readable
from orkas_host.safety.sandbox.hidden_state import reaches
from orkas_host.safety.sandbox.spec import HiddenFolders

MAX_REQUEST = 4 << 20


class CommandProxy:
    def __init__(self, file: Path, bridge_file: str, agent: str, environment: Mapping[str, str]) -> None:
        """`environment` is the user's. The agent's could load its own code into a command."""
        self._door = ProxyAddress(f"orkas-{os.urandom(8).hex()}", new_secret(), bridge_file, agent)
        self._environment = environment
        write_stored(file, FORMAT, self._door._asdict())

    @contextmanager
    def serving(self, hiding: HiddenFolders) -> Iterator[None]:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{self._door.address}")
            with accepting(listener, lambda connection: self._serve(connection, hiding)):
                yield

    def _serve(self, connection: socket.socket, hiding: HiddenFolders) -> None:
        with connection, ExitStack() as stack, suppress(OSError, ValueError, LookupError, TypeError):
            key, streams, *_ = socket.recv_fds(connection, len(self._door.key), 3)
            for stream in streams:
                os.set_inheritable(stream, False)
                stack.callback(os.close, stream)
            if not is_secret(key.decode(), self._door.key):
                return
            request = json.loads(stack.enter_context(connection.makefile("rb")).readline(MAX_REQUEST))
            try:
                _check(request["arguments"], request["folder"], hiding)
                status = self._run(request["arguments"], Path(request["folder"]), streams, connection)
            except OrkasError as error:
                os.write(streams[2], os.fsencode(f"Error: {describe(error)}\n"))
                status = 1
            connection.sendall(str(status).encode())

    def _run(self, arguments: Sequence[str], folder: Path, streams: list[int], asker: socket.socket) -> int:
        with start_orkas(Command(arguments, folder, self._environment), *streams) as tree:
            readable([tree.lifeline, asker], None)
            return tree.close().status


def _check(arguments: Sequence[str], folder: str, hiding: HiddenFolders) -> None:
    copies = [word for word in arguments if word[:1] != "-"][:2] in (
        ["pkg", "install"],
        ["market", "add"],
        ["pkg", "market"],
    )
    named = [unquote(each.rpartition("=")[2].removeprefix("file://")) for each in arguments]
    for word in ("", *arguments, *named):
        real = os.path.realpath(os.path.join(folder, os.path.expanduser(word)))
        holds_state = copies and word and any(is_within(each, real) for each in hiding.folders)
        if holds_state or reaches(hiding, real):
            raise OrkasError(
                "refused", f"{word or folder} leads to orkas-host's own folders, which are hidden."
            )
