"""A local server: its process, and the messages on its stdin and stdout."""

import asyncio
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    nullcontext,
    suppress,
)
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import anyio
from anyio.abc import ObjectReceiveStream
from anyio.to_thread import run_sync
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from orkas_bridge.lines import BUFFER_BYTES, LineTooLongError, MessageWriter, read_line
from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.installed_packages import InstalledPackages
from orkas_host.base.paths import is_within
from orkas_host.connectors.catalogue import bundled_folders
from orkas_host.connectors.config_paths import paths_for_plugin, paths_in_config
from orkas_host.connectors.containers import default_engine_address
from orkas_host.connectors.failures import connector_error, innermost
from orkas_host.connectors.log import ServerLog
from orkas_host.connectors.placeholders import expand_home
from orkas_host.connectors.plugin_servers import prepare_folders, server_variables
from orkas_host.connectors.resolved import MAX_REPLY_BYTES, ResolvedConnector, Serve, Streams
from orkas_host.connectors.sandbox_hints import hint_for
from orkas_host.connectors.server_network import ServerNetwork
from orkas_host.connectors.stand_ins import with_stand_ins
from orkas_host.engine.pipeline import running_call
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.permissions.file_requests import ChangeOrigin, ask_to_use_skills, is_held_skills_folder
from orkas_host.safety.permissions.runs import RUN_VARIABLE, Run
from orkas_host.safety.process.changed_paths import ServerChanges, change_log
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import Command, find_program, start_server
from orkas_host.safety.process.tree import ProcessTree
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.paths import PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.server import build_server_spec
from orkas_host.safety.sandbox.server_home import copy_npx_package
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec

MAX_JUDGED = 4000
"""This many characters of an error are searched for a path that the sandbox has refused."""
EXIT_SECONDS = 1
"""A server gets this long to exit by itself, once its stdin has closed."""

_PATH_NAME = re.compile(r"(?i)(paths?|dir|directory|folder)$|^(source|destination)$")
_FOR_AN_EXTRA_SERVER = {"PLAYWRIGHT_MCP_ISOLATED": "true"}
"""Playwright keeps one browser profile for each workspace, which two browsers cannot use at once."""

# A flood is read at these paces, which leave the service free for other servers.
_SECONDS_PER_BYTE, _SECONDS_PER_LINE, _SECONDS_PER_NOTIFICATION = 2e-8, 2e-5, 5e-4
_SHORTEST_PAUSE = 0.005


class LocalServer:
    OUTPUT_HEADING = "\nIts last output"

    def __init__(self, target: ResolvedConnector, log: ServerLog, *, is_extra: bool) -> None:
        self._target = target
        self._variables = _FOR_AN_EXTRA_SERVER if is_extra else {}
        self._log = log
        self._spec: SandboxSpec | None = None
        self._changes: ServerChanges | None = None
        self._network = ServerNetwork(target)

    async def connect(self, serve: Serve, is_starting: Callable[[], bool]) -> None:
        self._network.is_starting = is_starting
        await serve(self._streams())

    async def note_ready(self) -> None:
        """A runner such as `uv run` installs packages itself as it starts."""
        if self._target.plugin and self._target.plugin.loads:
            await run_sync(lambda: self._installed_packages().accept())

    def _installed_packages(self) -> InstalledPackages:
        plugin = self._target.plugin
        return InstalledPackages(self._target.folders, plugin.loads if plugin else ())

    def work_for(self, run: Run) -> None:
        """Ask about hosts in the name of the call that is now being made."""
        self._network.access.work_for(Requester(run, running_call.get()))

    async def explain(self, error: Exception, what: str) -> OrkasError:
        has_exited = isinstance(innermost(error), ConnectionClosedError)
        failure = connector_error(id := self._target.id, EOFError("it exited") if has_exited else error, what)
        words = self._log.last_output
        hint = await self._hint(f"{words}\n{failure}" if has_exited else str(failure))
        hint = " ".join(filter(None, (hint, *self._network.remarks(has_failed=True))))
        output = f"{self.OUTPUT_HEADING} (orkas mcp logs {id}):\n{words}" if words else ""
        return OrkasError(failure.code, f"{failure}{f' {hint}' if hint else ''}{output}")

    def logging_changes(self) -> AbstractContextManager[None]:
        """List what the server changes meanwhile in the current call's change log, if it has one."""
        return self._changes.copying() if self._changes and change_log.get() else nullcontext()

    def _ask_if_held(self, folder: str) -> None:
        """Ask now about a skill that the guard holds back. The keeper reports only at the server's end."""
        if self._spec and is_held_skills_folder(folder):
            with suppress(OSError):
                ask_to_use_skills(self._spec.folders, ChangeOrigin.of(self._spec.run), folder)

    def with_full_paths(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Expand a `~` that leads into a root, since the server would take it for its private home."""

        def full(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(full, value)]
            if not (isinstance(value, str) and value.startswith("~")):
                return value
            path = expand_home(value, self._target.environment.get("HOME", "~"))
            return path if any(is_within(path, str(root)) for root in self._target.roots) else value

        return {name: full(value) if _PATH_NAME.search(name) else value for name, value in arguments.items()}

    async def hints_for(self, result: dict[str, Any]) -> list[str]:
        """Say what the sandbox or the proxy has refused, which a server may report without failing."""
        hints = self._network.remarks(has_failed=bool(result.get("isError")))
        if result.get("isError") and isinstance(blocks := result.get("content"), list):
            texts = (str(each.get("text", ""))[-MAX_JUDGED:] for each in blocks[:3] if isinstance(each, dict))
            hints += filter(None, [await self._hint("\n".join(texts))])
        return hints

    async def _hint(self, output: str) -> str | None:
        if self._spec is None or not self._target.has_same_workspace:
            return None
        return await run_sync(hint_for, self._target.id, output, self._spec)

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Streams]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(_close_in_thread, resources := ExitStack())
            changes = stack.enter_context(closing(ServerChanges(self._ask_if_held)))
            (loop := asyncio.get_running_loop()).add_reader(changes.source, changes.read)
            stack.callback(loop.remove_reader, changes.source)
            try:
                tree, monitor = await run_sync(self._start, resources, changes)
            finally:
                await stack.enter_async_context(self._network.serving())
            stdin, stdout, stderr = tree.process.stdin, tree.process.stdout, tree.process.stderr
            assert stdin is not None
            assert stdout is not None
            assert stderr is not None
            draining = asyncio.create_task(_drain(stderr, self._log))
            stack.push_async_callback(_end, tree, monitor, draining, self._log)
            messages = _ServerMessages(await _reader(stdout, stack), self._log)
            yield messages, MessageWriter(await _writer(stdin, stack))

    def _start(self, resources: ExitStack, changes: ServerChanges) -> tuple[ProcessTree, Monitor | None]:
        self._installed_packages().require_unchanged()
        config, secrets = with_stand_ins(self._target.config)
        target = replace(self._target, config=replace(config, env=self._variables | config.env))
        own = prepare_folders(target.folders, target.id, target.plugin) if target.plugin else []
        command = replace(_command_for(target), proxied=secrets)
        if target.config.unconfined:
            temp = command.environment.get("TMPDIR", "/tmp")
            protected = ProtectedPaths(target.folders, command.environment)
            spec = SandboxSpec(target.folders, target.run, protected, PathRules(), temp)
            return start_server(command, UNCONFINED, spec), None
        backend = _confining_backend(target)
        self._spec = spec = _build_spec(target, command, own, resources)
        monitor = resources.enter_context(Monitor(spec, backend))
        self._changes = changes if backend.supervises and spec.guard else None
        spec = replace(monitor.spec, change_log=changes.descriptor, is_long_running=True)
        command, spec = self._network.prepare(command, spec, backend)
        self._network.attach((tree := start_server(command, backend, spec)).process.pid)
        return tree, monitor


def _confining_backend(target: ResolvedConnector) -> Backend:
    if (backend := choose_backend(target.folders).backend) is UNCONFINED:
        raise OrkasError(
            "cannot_confine",
            "Nothing can confine it here (`orkas doctor` says why). To run it with all their rights, "
            f"the user can run: orkas mcp edit {target.id} --unconfined",
        )
    return backend


def _build_spec(
    target: ResolvedConnector, command: Command, own: list[str], resources: ExitStack
) -> SandboxSpec:
    # In /tmp, since the path of a socket such as Chromium's must be short.
    resources.callback(
        delete_tree, temp := Path(tempfile.mkdtemp(prefix="orkas-server-", dir="/tmp")).resolve()
    )
    program = find_program(command.argv[0], command) or command.argv[0]
    config = replace(target.config, command=(program, *target.config.command[1:]))
    home = command.environment.get("HOME", "/")
    given = paths_in_config(config, target.raw_config, str(command.folder), home)
    if target.plugin:
        given = paths_for_plugin(given, target.config, target.plugin.config, home)
    if target.plugin and target.plugin.is_from_manifest:
        given = replace(given, data=[*given.data, target.plugin.project])
    run = replace(target.run, environment=command.environment)
    spec = build_server_spec(target.folders, target.id, run, given, str(temp), own)
    spec = replace(spec, variables={**default_engine_address(config, home), **spec.variables})
    if cache := spec.variables.get("npm_config_cache"):
        copy_npx_package(config.command, home, Path(cache))
    if (
        target.plugin and target.plugin.loads
    ):  # Python would trust bytecode that a script has left in the project.
        spec = replace(
            spec,
            variables={
                **spec.variables,
                "PYTHONPYCACHEPREFIX": f"{spec.variables['XDG_CACHE_HOME']}/bytecode",
            },
        )
    return spec


def _command_for(target: ResolvedConnector) -> Command:
    config, environment = target.config, target.environment
    home = environment.get("HOME", "")
    search_path = [
        *target.search_path.split(os.pathsep),
        *os.get_exec_path(environment),
        str(target.folders.bin),
        *bundled_folders(config.command[0]),
    ]
    path = config.env.get("PATH") or os.pathsep.join(dict.fromkeys(filter(os.path.isabs, search_path)))
    folders = server_variables(target.folders, target.id, target.plugin) if target.plugin else {}
    return Command(
        [expand_home(config.command[0], home), *config.command[1:]],
        Path(expand_home(config.folder, home)) if config.folder else target.workspace,
        {**environment, "PATH": path},
        {**config.env, **folders, RUN_VARIABLE: target.id},
        target.run.umask,
    )


async def _close_in_thread(resources: ExitStack) -> None:
    with anyio.CancelScope(shield=True):
        await run_sync(resources.close)


async def _reader(pipe: IO[bytes], stack: AsyncExitStack) -> asyncio.StreamReader:
    protocol = asyncio.StreamReaderProtocol(reader := asyncio.StreamReader(BUFFER_BYTES))
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    stack.callback(transport.close)
    return reader


async def _writer(pipe: IO[bytes], stack: AsyncExitStack) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, pipe)
    stack.callback(_abort, transport)
    return asyncio.StreamWriter(transport, protocol, None, loop)


def _abort(transport: asyncio.WriteTransport) -> None:
    """Drop the pipe, since `close` would wait for a server that no longer reads."""
    if not transport.is_closing():
        transport.abort()


async def _drain(stderr: IO[bytes], log: ServerLog) -> None:
    while True:
        await anyio.wait_readable(stderr.fileno())
        log.add_stderr(data := os.read(stderr.fileno(), 1 << 16))
        if not data:
            return
        await anyio.sleep(len(data) * _SECONDS_PER_BYTE)


async def _end(
    tree: ProcessTree, monitor: Monitor | None, draining: asyncio.Task[None], log: ServerLog
) -> None:
    with anyio.CancelScope(shield=True):
        with anyio.move_on_after(EXIT_SECONDS):
            await anyio.wait_readable(tree.control_socket)
        tree.ask_to_end()
        await anyio.wait_readable(tree.control_socket)
        with suppress(TimeoutError):
            await asyncio.wait_for(draining, EXIT_SECONDS)
        exit_status = tree.close()
        if reason := monitor and monitor.why_stopped(exit_status):
            log.add_output(f"It was stopped, because {reason}.")
        for remark in await run_sync(monitor.remarks_after, exit_status) if monitor else ():
            log.add_output(remark)
        log.add_event(f"exited with status {exit_status.status}")


class _ServerMessages(ObjectReceiveStream[SessionMessage | Exception]):
    """The server's messages. A line that is no message, such as a banner, goes to the log."""

    def __init__(self, reader: asyncio.StreamReader, log: ServerLog) -> None:
        self._reader = reader
        self._log = log
        self._pause = 0.0

    async def receive(self) -> SessionMessage:
        while True:
            if self._pause > _SHORTEST_PAUSE:
                self._pause, seconds = 0, self._pause
                await anyio.sleep(seconds)
            line = await self._next_line()
            if message := _message_in(line):
                if hasattr(message, "method"):
                    self._pause += _SECONDS_PER_NOTIFICATION
                return SessionMessage(message)
            self._pause += _SECONDS_PER_LINE + len(line) * _SECONDS_PER_BYTE
            if line.strip():
                self._log.add_output(line.decode(errors="replace").rstrip())

    async def aclose(self) -> None:
        """The pipe is closed with the process."""

    async def _next_line(self) -> bytearray:
        try:
            return await read_line(self._reader, MAX_REPLY_BYTES)
        except asyncio.IncompleteReadError as error:
            if error.partial.strip():
                self._log.add_output(error.partial.decode(errors="replace"))
        except LineTooLongError:
            self._log.add_output(f"It sent a reply of over {MAX_REPLY_BYTES >> 20} MiB, and was stopped.")
        raise anyio.EndOfStream


def _message_in(line: bytearray) -> types.JSONRPCMessage | None:
    """Parse a line with `json`, since pydantic refuses the half emoji that JavaScript's `slice` leaves."""
    if (start := line.find(b"{")) < 0:  # A banner may lack its line end.
        return None
    try:
        fields = json.loads(str(memoryview(line)[start:], errors="replace"), parse_constant=str)
        return types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
    except ValidationError:
        if "jsonrpc" in fields and "method" not in fields and isinstance(fields.get("id"), int | str):
            error = types.ErrorData(code=types.INTERNAL_ERROR, message="The reply is not valid JSON-RPC.")
            return types.JSONRPCError(jsonrpc="2.0", id=fields["id"], error=error)
    except (ValueError, RecursionError):
        pass
    return None
