"""Each agent's module provides the functions of one of these protocols."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from orkas_host.engine.events import ExternalEvent

SERVER = "orkas"
"""This is the bridge's name in every agent, so that one run's entry overrides a permanent one."""
WORKSPACE_OPTION = ("--workspace", "${workspaceFolder}")

Environment = Mapping[str, str]
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class BridgeCommand:
    """An agent starts the bridge with this. Nothing here is secret."""

    program: str
    arguments: tuple[str, ...]
    variables: Mapping[str, str]
    tools: tuple[str, ...]
    timeout_seconds: int
    """This timeout is long enough for the user to answer, and for the call then to run."""

    @property
    def entry(self) -> dict[str, Any]:
        """Return the config fields that nearly all agents share."""
        variables = {"env": dict(self.variables)} if self.variables else {}
        return {"command": self.program, "args": list(self.arguments), **variables}


@dataclass(frozen=True)
class ConfigEntry:
    """`orkas connect` puts this in a config file. A string is an item for the list at `path`."""

    file: Path
    path: tuple[str, ...]
    value: dict[str, Any] | str


@dataclass(frozen=True)
class Injection:
    options: Sequence[str] = ()
    """These go before the user's own options."""
    variables: Mapping[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """These are shown to the user once the run has ended."""


class ExternalAgent(Protocol):
    def config_entries(self, bridge: BridgeCommand, environment: Environment) -> Sequence[ConfigEntry]:
        """Return what `orkas connect` adds to the agent's configs, starting with the bridge's entry."""


class CommandLineAgent(ExternalAgent, Protocol):
    def injected(
        self, bridge: BridgeCommand, environment: Environment, run_folder: Path
    ) -> AbstractContextManager[Injection]:
        """Give the bridge to one run, and pre-approve its tools alone. Files go in `run_folder`."""

    def headless(self, options: Sequence[str], session: str | None) -> list[str]:
        """Return the arguments for one turn, with its task on stdin and lines of JSON on stdout."""

    def events(self, line: Fields) -> Iterator[ExternalEvent]:
        """Translate a line of output. An unknown one may raise `LookupError` or `TypeError`."""


def text_of(content: object) -> str:
    """Return the text of MCP content blocks, or of a plain string in their place."""
    if isinstance(content, list):
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in content)
    return str(content or "")
