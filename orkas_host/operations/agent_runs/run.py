"""Starting an agent in a run of its own: with the bridge, and without sight of the host's state."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from orkas_bridge.names import FILE_VARIABLE
from orkas_host.base.atomic import staging_folder
from orkas_host.base.command_forwarding import FORWARDED_VARIABLE, proxy_address, refuse_if_forwarded
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.settings import HIDE_STATE
from orkas_host.client import requests
from orkas_host.external_agents import bridge_command
from orkas_host.external_agents.dispatch import Dispatch
from orkas_host.external_agents.protocol import SERVER, CommandLineAgent, Injection
from orkas_host.external_agents.registry import COMMAND_LINE_AGENTS
from orkas_host.operations.agent_runs.bridge_socket import serving_bridges
from orkas_host.operations.agent_runs.command_proxy import CommandProxy
from orkas_host.operations.grant_changes import checked_attachments
from orkas_host.safety.permissions.callers import calling_run
from orkas_host.safety.process.spawn import Command, as_stdin, run_agent, start_agent
from orkas_host.safety.sandbox.hidden_state import hidden_folders_for, why_cannot_hide
from orkas_host.safety.sandbox.spec import HiddenFolders
from orkas_host.safety.vault.keys import environment_without_passphrases

CONFIG_VARIABLE = "ORKAS_MCP_CONFIG"

_FLAGS = frozenset({"--help", "-h", "--version", "-v", "-V"})
_SUBCOMMANDS = frozenset({"auth", "doctor", "help", "login", "logout", "mcp", "update"})
_NOT_LOADED = (
    "{0} never loaded the bridge, so it had none of your skills and connectors. It may have stopped early, "
    "not trust this folder, or have MCP servers switched off. See `{0} mcp list` and `orkas doctor`."
)

Warn = Callable[[str], None]


@dataclass(frozen=True)
class AgentRunOptions:
    agent: str
    """The run belongs to this agent name."""
    program: str
    workspace: Path
    attached: Sequence[Path] = ()

    @property
    def kind(self) -> CommandLineAgent | None:
        return COMMAND_LINE_AGENTS.get(os.path.basename(self.program))


class AgentRun:
    """Enter it to open the run. What the user should know goes to `warn`."""

    def __init__(self, folders: Folders, options: AgentRunOptions, warn: Warn) -> None:
        self._folders = folders
        self._options = options
        self._warn = warn
        self._stack = ExitStack()
        self._handle: requests.RunHandle | None = None
        self._hidden: HiddenFolders | None = None

    def __enter__(self) -> "AgentRun":
        with ExitStack() as self._stack:
            self._open()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        for note in self._injection.warnings:
            self._warn(note)

    def execute(self, arguments: Sequence[str]) -> int:
        """Run the agent on this process's streams, and return its exit status."""
        status = run_agent(self._command(arguments), self._hidden)
        only_informs = _SUBCOMMANDS.intersection(arguments[:1]) or _FLAGS.intersection(arguments[:2])
        if not only_informs and (fault := self._missing_bridge_error()):
            self._warn(fault)
        return status

    @contextmanager
    def dispatch(self, task: str, arguments: Sequence[str], session: str | None) -> Iterator[Dispatch]:
        """Leaving the block cancels a turn that has not ended."""
        kind = self._options.kind
        assert kind
        command = self._command(kind.headless(arguments, session))
        with (
            as_stdin(task.encode(errors="replace")) as given,
            tempfile.TemporaryFile() as errors,
            start_agent(command, self._hidden, given, errors) as tree,
        ):
            yield Dispatch(kind, tree, errors, self._missing_bridge_error)

    def _missing_bridge_error(self) -> str | None:
        is_missing = self._options.kind and self._handle and not self._handle.has_been_loaded()
        return _NOT_LOADED.format(os.path.basename(self._options.program)) if is_missing else None

    def _open(self) -> None:
        folders, options, enter = self._folders, self._options, self._stack.enter_context
        refuse_if_forwarded()
        attached = checked_attachments(folders, os.environ, options.attached)
        search_path = os.pathsep.join([*os.get_exec_path(), str(folders.bin)])
        self._environment = environment_without_passphrases() | {"PATH": search_path}
        outer = calling_run(folders)
        if proxy := proxy_address(folders):  # An agent that an agent starts acts for that one.
            bridge_file, folder = proxy.bridge_file, Path(enter(tempfile.TemporaryDirectory()))
        else:
            agent = outer.agent if outer else options.agent
            self._handle = enter(requests.open_run(folders, agent, options.workspace, attached))
            work = enter(staging_folder(folders))
            bridge_file, folder = str(work / "bridge.json"), ensure_private_folder(work / "own")
            socket = enter(serving_bridges(Path(bridge_file), self._handle.connect))
            self._hide_state(bridge_file, socket, folder, work / "door.json")
        bridge = bridge_command.for_one_run(folders, bridge_file)
        config = folder / "mcp.json"
        config.write_text(json.dumps({"mcpServers": {SERVER: bridge.entry}}, indent=2))
        self._environment |= {FILE_VARIABLE: bridge_file, CONFIG_VARIABLE: str(config)}
        kind = options.kind
        self._injection = enter(kind.injected(bridge, os.environ, folder)) if kind else Injection()

    def _hide_state(self, bridge_file: str, socket: Path, folder: Path, proxy_file: Path) -> None:
        if not HIDE_STATE.read(self._folders):
            return
        environment = os.environ | {FILE_VARIABLE: bridge_file, FORWARDED_VARIABLE: "1"}
        proxy = CommandProxy(proxy_file, bridge_file, self._options.agent, environment)
        hidden = hidden_folders_for(self._folders, bridge_file, socket, folder, proxy_file)
        if reason := why_cannot_hide(hidden):
            advice = f"To silence this: orkas config {HIDE_STATE.key} false"
            self._warn(f"orkas-host's folders are not hidden from {self._options.agent}: {reason}. {advice}")
        else:
            self._stack.enter_context(proxy.serving(hidden))
            self._hidden = hidden

    def _command(self, arguments: Sequence[str]) -> Command:
        argv = [self._options.program, *self._injection.options, *arguments]
        return Command(argv, self._options.workspace, self._environment, self._injection.variables)
