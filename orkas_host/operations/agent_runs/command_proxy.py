"""Running the `orkas` commands of an agent that cannot see the host's folders. They count as its own."""

import json
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from orkas_bridge.tokens import matches_secret, new_secret
from orkas_host.base.command_forwarding import FORMAT, ProxyAddress
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.paths import is_within
from orkas_host.base.stored import write_stored
from orkas_host.operations.agent_runs.socket_threads import accepting
from orkas_host.safety.process.spawn import Command, start_orkas
from orkas_host.safety.process.tree import readable
from orkas_host.safety.sandbox.hidden_state import leads_into_hidden
from orkas_host.safety.sandbox.spec import HiddenFolders

MAX_REQUEST = 4 << 20


class CommandProxy:
    def __init__(self, file: Path, bridge_file: str, agent: str, environment: Mapping[str, str]) -> None:
        """Commands get the user's `environment`, since the agent's could load the agent's own code."""
        self._address = ProxyAddress(f"orkas-{os.urandom(8).hex()}", new_secret(), bridge_file, agent)
        self._environment = environment
        write_stored(file, FORMAT, self._address._asdict())

    @contextmanager
    def serving(self, hidden: HiddenFolders) -> Iterator[None]:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{self._address.address}")
            with accepting(listener, lambda connection: self._serve(connection, hidden)):
                yield

    def _serve(self, connection: socket.socket, hidden: HiddenFolders) -> None:
        with connection, ExitStack() as stack, suppress(OSError, ValueError, LookupError, TypeError):
            key, streams, *_ = socket.recv_fds(connection, len(self._address.key), 3)
            for stream in streams:
                os.set_inheritable(stream, False)
                stack.callback(os.close, stream)
            if not matches_secret(key.decode(), self._address.key):
                return
            request = json.loads(stack.enter_context(connection.makefile("rb")).readline(MAX_REQUEST))
            try:
                _refuse_hidden_paths(request["arguments"], request["folder"], hidden)
                status = self._run(request["arguments"], Path(request["folder"]), streams, connection)
            except OrkasError as error:
                os.write(streams[2], os.fsencode(f"Error: {describe_error(error)}\n"))
                status = 1
            connection.sendall(str(status).encode())

    def _run(self, arguments: Sequence[str], folder: Path, streams: list[int], client: socket.socket) -> int:
        with start_orkas(Command(arguments, folder, self._environment), *streams) as tree:
            readable([tree.control_socket, client], None)
            return tree.close().status


def _refuse_hidden_paths(arguments: Sequence[str], folder: str, hidden: HiddenFolders) -> None:
    subcommand = [word for word in arguments if word[:1] != "-"][:2]
    copies = subcommand in (["pkg", "install"], ["market", "add"], ["pkg", "market"])
    named = [unquote(argument.rpartition("=")[2].removeprefix("file://")) for argument in arguments]
    for word in ("", *arguments, *named):
        real = os.path.realpath(os.path.join(folder, os.path.expanduser(word)))
        holds_state = copies and word and any(is_within(path, real) for path in hidden.folders)
        if holds_state or leads_into_hidden(hidden, real):
            message = f"{word or folder} leads to orkas-host's own folders, which are hidden."
            raise OrkasError("refused", message)
